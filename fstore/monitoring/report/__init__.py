"""The catalogue and its snapshots as one HTML page: a JSON payload, and the scripts that draw it."""

import json
from collections.abc import Sequence
from pathlib import Path
from string import Template

from fstore.api.errors import Error, suggest
from fstore.monitoring.findings import RANK
from fstore.monitoring.report.catalogue import history, neighbours, origins, outline
from fstore.monitoring.report.content import Json, moment, snapshot_content
from fstore.monitoring.settings import settings_of
from fstore.state.catalog import Catalog, Version
from fstore.state.catalog.records import now
from fstore.views.session import Session

_FOLDER = Path(__file__).parent
_SCRIPTS = (
    "base",
    "charts",
    "figures",
    "features",
    "about",
    "view",
    "feature",
    "home",
    "search",
    "graph",
    "forms",
    "requests",
    "status",
    "router",
)
"""In the order of loading. They share one scope, and the router, which draws the first page, comes last."""


def page(session: Session, views: Sequence[str] = ()) -> str:
    """The report on some views, by default all that have a version. It needs no other file."""
    if not (names := _chosen(session, views)):
        raise Error("there is nothing to report on yet. Run fstore materialize.")
    others = [
        neighbours(session.versions, _latest(session.catalog, name))
        for name in _chosen(session, ())
        if name not in names
    ]
    return html(_payload(session, [view_content(session, name) for name in names]) | {"others": others})


def index(session: Session) -> Json:
    """The data of the server's first page. That fetches a view's `view_content` when it is wanted."""
    views = [
        outline(session, _latest(session.catalog, name)) | snapshot_content(session.catalog, name, with_timelines=False)
        for name in _chosen(session, ())
    ]
    return _payload(session, views)


def view_content(session: Session, name: str) -> Json:
    """All that the pages show of one view."""
    version = _latest(session.catalog, name)
    about = outline(session, version) | history(session, version) | origins(session, version)
    return about | snapshot_content(session.catalog, name.lower(), with_timelines=True)


def html(payload: Json) -> str:
    data = json.dumps(payload, separators=(",", ":"), allow_nan=False)
    return Template(_read("page.html")).substitute(
        connect="'self'" if "routes" in payload else "'none'",
        style=_read("page.css"),
        data=data.replace("<", "\\u003c"),  # so that no value can end its <script>
        scripts="\n".join(_read(f"scripts/{name}.js") for name in _SCRIPTS),
    )


def login_page() -> str:
    return _read("login.html")


def _payload(session: Session, views: list[Json]) -> Json:
    settings = settings_of(session.project)
    return {
        "project": session.root.name,
        "made_at": moment(now()),
        "psi": settings.psi,
        "p_value": settings.p_value,
        "statuses": RANK,
        "views": views,
        "others": [],
    }


def _latest(catalog: Catalog, name: str) -> Version:
    return catalog.current(name) or catalog.versions(name)[-1]


def _read(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def _chosen(session: Session, views: Sequence[str]) -> list[str]:
    known = [name for name in session.names.view_names() if session.catalog.has_versions(name)]
    for name in views:
        if name.lower() not in known:
            raise Error(f"no view named {name} has been fitted.{suggest(name, known)}")
    return list(dict.fromkeys(map(str.lower, views))) or known
