"""How far a version's rows online have got. It is stored among them, and so changes in the same commit."""

from typing import NamedTuple

from fstore.files import Source
from fstore.online.backend import Backend
from fstore.online.layout import OnlineSchema
from fstore.online.packing import pack, unpack
from fstore.online.source_keys import save_file_keys
from fstore.state.catalog import InputRecord, Version
from fstore.views.inputs import source_of
from fstore.views.session import Session

PROGRESS = pack("progress")
"""Its key. An entity's is a list."""


class Progress(NamedTuple):
    newest: int | None
    """The latest `@timestamp` of the rows, in microseconds."""
    as_of: int | None
    """As in the load's stamp."""
    pushed: dict[str, int]
    """By source, the sequence number of the last pushed row that they reflect."""
    file_keys: dict[str, str]
    """By source, the name of the keys that its files held at the load."""

    def packed(self) -> bytes:
        return pack(list(self))


def read_progress(backend: Backend, identity: str) -> Progress | None:
    """None if the version is not loaded, or was loaded by a release that kept none."""
    reading = backend.read(identity, [PROGRESS])
    return Progress(*unpack(reading[2][0])) if reading and reading[2][0] else None


def pushed_sources(version: Version, session: Session) -> dict[str, tuple[Source, InputRecord]]:
    """By name in lower case, the sources with `push = true` that are beneath a version."""
    found = ((source_of(record, session), record) for record, _ in session.versions.inputs(version))
    return {record.base_name: (source, record) for source, record in found if source and source.push}


def follow_pushes(version: Version, session: Session) -> tuple[dict[str, int], dict[str, str]]:
    """Have pushes look out for a version that is about to be loaded, and return its `pushed` and `file_keys`."""
    sources = pushed_sources(version, session)
    if sources:
        session.journal.follow((name, version.identity) for name in sources)
    return (
        {name: session.reader.last_pushed(source) for name, (source, _) in sources.items()},
        {name: save_file_keys(source, record.columns, session) for name, (source, record) in sources.items()},
    )


def newest_in(layout: OnlineSchema, rows: str, session: Session) -> int | None:
    """The latest `@timestamp` of a SELECT of the view's rows, or of `OnlineWindows.events`."""
    if layout.timeline is None:
        return None
    stamped = "stamped" if layout.windows else layout.timeline.stamped
    [(newest,)] = session.database.rows(f"SELECT max({stamped}) FROM ({rows})")
    return None if newest is None else int(newest) // layout.ticks_per_microsecond
