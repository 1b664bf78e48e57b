"""Binding a version to rows that may have lost a column, or have another type in one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from fstore.api.errors import Error
from fstore.files import Source
from fstore.state.catalog import InputRecord, Version
from fstore.views.applying import NewRows, main_input, on_new_rows, select_given
from fstore.views.bound import BoundView
from fstore.views.conform import conform, forced
from fstore.views.inputs import current_rows, file_in_place_of, source_of
from fstore.views.planner import Supply, Tables, bind
from fstore.views.session import Session


@dataclass(frozen=True)
class Fault:
    table: str
    column: str
    status: str
    """`vanished` or `retyped`."""
    message: str

    def is_of(self, feature: str) -> bool:
        return feature.lower() in (self.column.lower(), f"{self.table}.{self.column.lower()}")


@dataclass(frozen=True)
class MonitoredFeed:
    bound: BoundView
    faults: list[Fault]
    """In the columns that the view needs."""
    unneeded: list[Fault]
    with_past: str | None = None
    """A SELECT of its rows, if they look back at the source's."""


def from_sources(version: Version, session: Session, supply: Supply = lambda record, secondary: None) -> MonitoredFeed:
    """On the sources' current rows. What is absent or cannot be read is missing, so that the rest can be looked at."""
    mender = _Mender(session)

    def mended(record: InputRecord, secondary: bool) -> str | None:
        if record.upstream:
            return supply(record, secondary)
        query, count = mender.read(record, source_of(record, session)), len(mender.faults)
        return query if len(mender.faults) > count else None

    return mender.feed(bind(version, session, tables=Tables(mended)))


def from_new_rows(
    version: Version, session: Session, rows: NewRows | None, named: Mapping[str, NewRows]
) -> MonitoredFeed:
    """The same on new rows, given as to `fe_apply`."""
    mender, given = _Mender(session), {name.lower(): value for name, value in named.items()}
    records = {record.base_name: record for record, _ in session.versions.inputs(version, applied=True)}

    def mended(name: str, rows: NewRows) -> NewRows:
        if (record := records.get(name)) is None:
            return rows
        if not isinstance(rows, Path):
            return mender.mend(record, select_given(rows, record, session))
        return mender.read(record, file_in_place_of(record, rows, session))

    if rows is not None:
        rows = mended(main_input(version, session, frozenset(given)), rows)
    tables = {name: mended(name, own) for name, own in given.items()}
    try:
        bound = on_new_rows(version, session, rows, tables, past=True)
    except Error:  # with no source to look back at, the rest can still be looked at
        bound = on_new_rows(version, session, rows, tables)
    return replace(mender.feed(bound.alone or bound), with_past=bound.sql if bound.alone else None)


class _Mender:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.faults: list[Fault] = []

    def read(self, record: InputRecord, source: Source | None) -> str:
        if source is None:
            return self.mend(record, current_rows(record, self._session))
        try:
            return self.mend(record, self._session.reader.select(source, record.columns))
        except Error as error:  # the reader refuses words among what were numbers
            try:
                as_text = self._session.reader.select(source, dict.fromkeys(record.columns, "VARCHAR"))
            except Error:
                raise error from None
            return self.mend(record, as_text)

    def mend(self, record: InputRecord, query: str) -> str:
        rows = conform(query, record.columns, self._session.database)
        if not rows.faults:
            return query
        for name, message in rows.faults.items():
            status = "vanished" if name in rows.absent else "retyped"
            message = f"In {record.name}, {message}"
            self.faults.append(Fault(record.base_name, name, status, message))
        return forced(rows, record.columns)

    def feed(self, bound: BoundView) -> MonitoredFeed:
        if not self.faults:
            return MonitoredFeed(bound, [], [])
        leaves = zip(bound.leaves(), bound.needed(), strict=True)
        used = {(leaf.record.base_name, name) for leaf, names in leaves for name in names}
        faults = list(dict.fromkeys(self.faults))
        needed = [fault for fault in faults if (fault.table, fault.column) in used]
        return MonitoredFeed(bound, needed, [fault for fault in faults if fault not in needed])
