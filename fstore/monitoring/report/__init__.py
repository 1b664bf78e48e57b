"""The recorded snapshots as one HTML page."""

from collections.abc import Sequence
from pathlib import Path

from fstore.api.errors import Error, require, suggest
from fstore.catalog.records import now
from fstore.monitoring.findings import RANK, spoken
from fstore.monitoring.report.content import section
from fstore.monitoring.settings import settings_of
from fstore.views.session import Session


def page(session: Session, views: Sequence[str] = ()) -> str:
    """The report on some views, by default all that have a version."""
    try:
        jinja2, plotly = require("jinja2", "report"), require("plotly.offline", "report")
    except Error as error:
        raise error.at("report") from None
    sections = [section(session, name, f"v{at}") for at, name in enumerate(_chosen(session, views))]
    sections.sort(key=lambda own: RANK.index(own.status))
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(
        number=lambda value: "" if value is None else spoken(round(value, 3) if isinstance(value, float) else value),
        percent=lambda value: "" if value is None else f"{value:.1%}",
        moment=lambda value: f"{value:%Y-%m-%d %H:%M} UTC",
    )
    html: str = environment.get_template("page.html").render(
        project=session.root.name,
        made_at=now(),
        sections=sections,
        problems=sorted((p for own in sections for p in own.problems), key=lambda problem: RANK.index(problem.status)),
        data={"psi": settings_of(session.project).psi, "views": {own.id: own.timelines for own in sections}},
        plotly=plotly.get_plotlyjs(),
    )
    return html


def _chosen(session: Session, views: Sequence[str]) -> list[str]:
    known = [name for name in session.view_names() if session.catalog.has_versions(name)]
    if not known:
        raise Error("there is nothing to report on yet. Run fstore materialize.")
    for name in views:
        if name.lower() not in known:
            raise Error(f"no view named {name} has been fitted.{suggest(name, known)}")
    return list(dict.fromkeys(map(str.lower, views))) or known
