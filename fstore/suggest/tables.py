"""The tables of a store that features may be made from."""

from collections.abc import Iterator
from typing import Any

from fstore.api import types
from fstore.api.quoting import identifier
from fstore.api.tags import SPLIT
from fstore.engine.database import errors_at
from fstore.frontend.tokens import parse
from fstore.project import Project
from fstore.state.catalog import InputRecord
from fstore.suggest.schema import SourceTable
from fstore.views.applying import on_sources
from fstore.views.fitting import Fitter, for_query
from fstore.views.helpers import create_helpers
from fstore.views.inputs import current_rows
from fstore.views.published import select_reusing
from fstore.views.session import Session


def table_named(name: str, session: Session) -> SourceTable:
    """A source, a frame or a table; or a view, which is computed once."""
    with errors_at(None):
        if session.names.is_view(name):
            view = on_sources(for_query(name, Fitter(session, follow=False)), session)
            return SourceTable(
                name, f"FROM {session.database.keep(select_reusing(view, session))}", session.database, {}
            )
        current_rows(InputRecord(identifier(name), name, "table", False, {}), session)  # it says if there is none
        create_helpers(parse(f"FROM {identifier(name)}"), session)
        return SourceTable(name, f"FROM {identifier(name)}", session.database, _settings(name, session.project))


def other_tables(labels: str, session: Session, notes: list[str]) -> Iterator[SourceTable]:
    """Another table of labels holds the future under a past date, so it is left out."""
    sources = session.project.sources
    created = (name for (name,) in session.database.rows("SHOW TABLES") if not name.startswith("__fe"))
    names = {name.lower(): name for name in (*created, *(source.name or key for key, source in sources.items()))}
    own = sources.get(labels.lower())
    for key, name in sorted(names.items()):
        is_same_file = own and key in sources and (sources[key].path, sources[key].options) == (own.path, own.options)
        if key == labels.lower() or is_same_file:
            continue
        table = table_named(name, session)
        split = next((c for c, type in table.columns.items() if c.lower() == SPLIT and types.is_text(type)), None)
        if split and table.value(f"bool_or(lower({SPLIT}) IN ('train', 'test'))"):
            notes.append(f"Left out {name}: it has a split, as a table of labels does.")
        elif table.count:
            yield table


def _settings(name: str, project: Project) -> dict[str, Any]:
    if (source := project.sources.get(name.lower())) is None:
        return {}
    connector = source.options.get("connector") or {}
    return {**connector, **source.options, "time": source.time, "links": source.links}
