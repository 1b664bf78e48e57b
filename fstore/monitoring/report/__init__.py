"""The recorded snapshots as one HTML page: a JSON payload, and the scripts that draw it."""

import json
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Any

from fstore.api.errors import Error, suggest
from fstore.catalog.records import now
from fstore.monitoring.findings import RANK
from fstore.monitoring.report.content import moment, view_content
from fstore.monitoring.settings import settings_of
from fstore.views.session import Session

_FOLDER = Path(__file__).parent
_SCRIPTS = ("base", "charts", "figures", "features", "view", "home", "router")
"""In the order of loading. They share one scope, and the router, which draws the first page, comes last."""


def page(session: Session, views: Sequence[str] = ()) -> str:
    """The report on some views, by default all that have a version."""
    data = json.dumps(payload(session, views), separators=(",", ":"), allow_nan=False)
    return Template(_read("page.html")).substitute(
        style=_read("page.css"),
        data=data.replace("<", "\\u003c"),  # so that no value can end its <script>
        scripts="\n".join(_read(f"scripts/{name}.js") for name in _SCRIPTS),
    )


def payload(session: Session, views: Sequence[str] = ()) -> dict[str, Any]:
    """All that the page shows."""
    settings = settings_of(session.project)
    return {
        "project": session.root.name,
        "made_at": moment(now()),
        "psi": settings.psi,
        "p_value": settings.p_value,
        "statuses": RANK,
        "views": [view_content(session, name) for name in _chosen(session, views)],
    }


def _read(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def _chosen(session: Session, views: Sequence[str]) -> list[str]:
    known = [name for name in session.names.view_names() if session.catalog.has_versions(name)]
    if not known:
        raise Error("there is nothing to report on yet. Run fstore materialize.")
    for name in views:
        if name.lower() not in known:
            raise Error(f"no view named {name} has been fitted.{suggest(name, known)}")
    return list(dict.fromkeys(map(str.lower, views))) or known
