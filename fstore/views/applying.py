"""A stored version on its sources' current rows, or on new ones."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from fstore.api.errors import Error, Notice, listed, suggest
from fstore.api.tables import Lookup
from fstore.catalog import InputRecord, Version
from fstore.engine.database import errors_at
from fstore.files import Source
from fstore.views.conform import Conformed, empty
from fstore.views.inputs import source_of
from fstore.views.needs import checked
from fstore.views.plans import Bound, Planner, Supply
from fstore.views.session import Session

NewRows = str | Path
"""A SELECT, or a file."""


def on_sources(version: Version, session: Session) -> Bound:
    """What `FROM v` reads."""
    return checked(Planner(session).bind(version, training=True), session)


def on_new_rows(
    version: Version,
    session: Session,
    rows: NewRows | None,
    named: Mapping[str, NewRows] | None = None,
    beside: Supply | None = None,
    online: Callable[[Version], Lookup] | None = None,
    remote: bool = False,
) -> Bound:
    """What `fe_apply` reads. `beside` may replace the inputs that neither `rows` nor `named` does."""
    named = {name.lower(): value for name, value in (named or {}).items()}
    known = {record.base_name for record, _ in all_inputs(version, session)}
    with errors_at(version.ref):
        for name in named.keys() - known:
            raise Error(f"reads nothing named {name}.{suggest(name, sorted(known))}")
        main = None if rows is None else main_input(version, session, frozenset(named))

    def supply(record: InputRecord, side: bool) -> str | None:
        given = rows if not side and not record.upstream and record.base_name == main else named.get(record.base_name)
        if not isinstance(given, Path):
            return given or (beside(record, side) if beside else None)
        source = source_of(record, session)
        return session.reader.select(source.replaced_by(str(given)) if source else Source(str(given)), record.columns)

    return checked(Planner(session, supply, online=online, remote=remote).bind(version, training=False), session)


def without_rows(version: Version, session: Session, portable: bool = False, temporary: bool = False) -> Bound:
    """A version as it is applied, over empty tables that `Bound.over` can swap for others. It reads no data."""

    def supply(record: InputRecord, side: bool) -> str | None:
        return None if side or record.upstream else empty(record.columns)

    return Planner(session, supply, dry=True, portable=portable, temporary=temporary).bind(version, training=False)


def all_inputs(
    version: Version, session: Session, side: bool = False, stop: frozenset[str] = frozenset()
) -> Iterator[tuple[InputRecord, bool]]:
    """Every input beneath a version, and whether it is read beside the rows. Those in `stop` are left out whole."""
    for record in version.inputs:
        if record.base_name not in stop:
            yield record, side or record.side
            if record.upstream:
                yield from all_inputs(session.pinned(record.upstream), session, side or record.side, stop)


def base_tables(version: Version, session: Session, stop: frozenset[str] = frozenset()) -> list[str]:
    """The tables that new rows could replace."""
    found = all_inputs(version, session, stop=stop)
    return list(dict.fromkeys(record.base_name for record, side in found if not side and not record.upstream))


def main_input(version: Version, session: Session, stop: frozenset[str] = frozenset()) -> str:
    """The one base table that new rows replace."""
    names = base_tables(version, session, stop)
    if not names:
        raise Error("reads no table, so there is nothing for new rows to replace.")
    if len(names) > 1:
        raise Error(
            f"reads {listed(names)}, so say which the rows replace: fe_apply({version.view}, {names[0]} := new_rows), "
            f"or on the command line {names[0]}=FILE."
        )
    return names[0]


def notice_dropped(bound: Bound, session: Session) -> None:
    """Say how many of the supplied rows give no output row."""
    fed = {leaf.rows.sql for leaf in bound.leaves() if leaf.fed and isinstance(leaf.rows, Conformed)}
    if len(fed) != 1 or not bound.drops_rows:
        return
    if any(span.reason in ("GROUP BY", "an aggregate") for span in bound.spans()):
        return
    [(given, kept)] = session.database.rows(
        f"SELECT (SELECT count(*) FROM ({fed.pop()})), (SELECT count(*) FROM ({bound.sql}))"
    )
    say_dropped(bound.version, given, kept)


def say_dropped(version: Version, given: int, kept: int) -> None:
    if kept < given:
        warnings.warn(f"{version.ref} dropped {given - kept:,} of {given:,} rows.", Notice, stacklevel=2)
