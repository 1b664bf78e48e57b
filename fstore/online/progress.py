"""How far a version's rows online have got. It is stored among them, and so changes in the same commit."""

import time
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from fstore.engine.database import Database
from fstore.files import Source
from fstore.online.backend import Backend
from fstore.online.layout import OnlineSchema
from fstore.online.opening import OnlineSettings, owner_name
from fstore.online.packing import pack, unpack
from fstore.rows.seen import save_seen
from fstore.state.catalog import InputRecord, Version
from fstore.state.journal import Journal, SourceState
from fstore.views.inputs import source_of
from fstore.views.session import Session

PROGRESS = pack("progress")
"""Its key. An entity's is a list."""


class Progress(NamedTuple):
    """The fields with defaults are those that an earlier release did not store."""

    newest: int | None
    """The latest `@timestamp` of the rows, in microseconds."""
    as_of: int | None
    """As in the load's revision."""
    pushed: dict[str, int]
    """By source, the sequence number of the last entry of the journal that they reflect."""
    seen: dict[str, str]
    """By source, the name of the copy of its own rows that was loaded."""
    spendings: Mapping[str, int] = MappingProxyType({})
    """By source, how often entries had been spent before the load. Those that were spent later still count here."""
    owner: str | None = None
    """The catalogue whose journal that is."""
    lateness: int = 0
    """How long before the load, in microseconds, reads are exact from."""

    def packed(self) -> bytes:
        return pack([dict(field) if isinstance(field, Mapping) else field for field in self])

    def exact_from(self, layout: OnlineSchema) -> int:
        """The earliest time, in ticks, for which rows that are written now must answer."""
        now = time.time_ns() // 1000 if self.as_of is None else self.as_of
        return (now - self.lateness) * layout.ticks_per_microsecond

    def can_follow(self, name: str, state: SourceState) -> bool:
        """Not if it, or the journal, has gone back in time, as Redis does when it starts from an old snapshot."""
        return state.collected <= self.pushed[name] <= state.last


def read_stored_progress(backend: Backend, identity: str) -> tuple[Progress, bytes] | None:
    """It and its bytes. None if the version is not loaded, or was loaded by a release that kept none."""
    reading = backend.read(identity, [PROGRESS])
    return (Progress(*unpack(stored)), stored) if reading and (stored := reading.values[0]) else None


def read_progress(backend: Backend, identity: str) -> Progress | None:
    found = read_stored_progress(backend, identity)
    return found[0] if found else None


def pushed_sources(version: Version, session: Session) -> dict[str, tuple[Source, InputRecord]]:
    """By name in lower case, the sources with `push = true` that are beneath a version."""
    found = ((source_of(record, session), record) for record, _ in session.versions.inputs(version))
    return {record.base_name: (source, record) for source, record in found if source and source.push}


def starting_progress(version: Version, session: Session, as_of: int | None) -> Progress:
    """That of a load which is about to be made, but for `newest`. Pushes look out for the version from now on."""
    sources, reader = pushed_sources(version, session), session.reader
    if sources:
        session.journal.follow((name, version.identity) for name in sources)
    states = {name: reader.journal_state(source) for name, (source, _) in sources.items()}
    return Progress(
        None,
        as_of,
        {name: state.last for name, state in states.items()},
        {name: save_seen(reader, source, record.columns) for name, (source, record) in sources.items()},
        {name: state.spendings for name, state in states.items()},
        owner_name(session),
        OnlineSettings.of(session).lateness_microseconds,
    )


def is_same_start(loaded: Progress, wanted: Progress, journal: Journal) -> bool:
    """Whether a load that stands, once it has followed the journal, is what the one that is wanted would be."""
    if loaded._replace(newest=None, pushed=wanted.pushed) != wanted:
        return False
    return all(loaded.can_follow(name, journal.state(name)) for name in loaded.pushed)


def newest_in(layout: OnlineSchema, rows: str, database: Database) -> int | None:
    """The latest `@timestamp` of a SELECT of the view's rows, or of `OnlineWindows.events`."""
    if layout.timeline is None:
        return None
    stamped = "stamped" if layout.windows else layout.timeline.stamped
    [(newest,)] = database.rows(f"SELECT max({stamped}) FROM ({rows})")
    return None if newest is None else int(newest) // layout.ticks_per_microsecond
