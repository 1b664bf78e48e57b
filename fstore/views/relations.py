"""A version as a table of another query, and as what a table operator is given."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from fstore.api.tables import Fitted, Lookup, View
from fstore.engine.fits import revived, stored_operator
from fstore.engine.relation import Relation
from fstore.state.catalog import InputRecord, Version
from fstore.views.bound import BoundView
from fstore.views.outcomes import end_of_data
from fstore.views.row_history import rows_by_time
from fstore.views.session import Session
from fstore.views.versions import Versions
from fstore.windows import WindowJoin


def as_relation(view: BoundView, sql: str, session: Session) -> Relation:
    """A version as a table of another query."""
    tagged = frozenset(map(str.lower, view.columns)) & view.tagged()
    given = replace(as_view(view.version, session), has_trailing_window=view.has_trailing_window)
    if view.query.windows and view.query.events:
        given = replace(given, windows=WindowJoin(view.query.windows, f"({view.events.sql})", session.database))
        given = replace(given, end_of_data=partial(end_of_data, view.events))
    return Relation(sql, view.origins, tagged, view=given, copies=view.query.copies)


def as_joined(view: BoundView, sql: str, record: InputRecord, session: Session) -> Relation:
    """A version as a further table of an operator in a query, which may ask for its rows of earlier times."""
    relation, joined = as_relation(view, sql, session), view.as_joined
    relation = replace(relation, columns=view.columns) if view.query.events else relation
    versions = rows_by_time(joined, record, joined.leaves(), session)
    if versions is None or relation.view is None:
        return relation
    if windows := view.query.windows:
        join = WindowJoin(windows, f"({versions})", session.database, has_versions=True)
        return replace(relation, view=replace(relation.view, windows=join))
    return replace(relation, view=replace(relation.view, versions=f"({versions})"))


def joins_events(record: InputRecord, versions: Versions) -> bool:
    """Whether an input is a window view that a table operator joins. Its rows are then that view's events."""
    return bool(record.secondary and record.upstream and versions.pinned(record.upstream).tags.windows)


def as_view(version: Version, session: Session, online: Lookup | None = None) -> View:
    return View(version.view, version.tags, _LazyCalls(version, session), online)


class _LazyCalls(Sequence[Fitted]):
    def __init__(self, version: Version, session: Session) -> None:
        self._records, self._session = version.calls, session

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> Fitted:  # type: ignore[override]
        record = self._records[index]
        operator = stored_operator(record, self._session.registry)
        return Fitted(operator, tuple(record.inputs), revived(record, operator, record.state))
