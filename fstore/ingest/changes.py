"""The change to a version's entries online that adds some facts and takes away others."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from fstore.api.quoting import identifier, literal
from fstore.engine.database import errors_at
from fstore.ingest.feed import Fact, Feed
from fstore.online.backend import Backend, Update
from fstore.online.layout import OnlineSchema
from fstore.online.load import row_entries
from fstore.online.packing import pack, packer, unpack
from fstore.online.windows import OnlineWindows
from fstore.views.applying import on_sources
from fstore.views.planner import APPLYING
from fstore.views.session import Session
from fstore.windows.pages import Entry, stamp_of

ByKey = dict[bytes, list[Fact]]
"""Facts less their entity, by its packed key."""


def _keyed(layout: OnlineSchema, facts: Sequence[Fact]) -> Iterator[tuple[bytes, Fact]]:
    """Each fact's packed key and the rest of it. One whose key is missing or NaN is left out."""
    width = len(layout.entity)
    if layout.keys_pack_as_given:
        key_of = packer()
    else:
        key_of, facts = layout.key, [fact for fact in facts if all(part == part for part in fact[:width])]
    return ((key_of(entity), fact[width:]) for fact in facts if None not in (entity := fact[:width]))


def by_key(layout: OnlineSchema, facts: Sequence[Fact]) -> ByKey:
    groups: ByKey = defaultdict(list)
    for key, rest in _keyed(layout, facts):
        groups[key].append(rest)
    return groups


def window_update(windows: OnlineWindows, layout: OnlineSchema, new: Sequence[Fact], old: Sequence[Fact]) -> Update:
    """Events are appended unread. Only a key that loses one is read, and written anew."""
    if not old:
        return windows.appending(_keyed(layout, new))
    added, expected, rewritten = by_key(layout, new), {}, {}
    for key, events in by_key(layout, old).items():
        expected[key], kept = windows.stored_events(key)
        for event in events:
            _remove_event(kept, event)
        rewritten[key] = sorted([*kept, *added.pop(key, ())], key=stamp_of)
    update = windows.replacing(rewritten)
    appending = windows.appending((key, event) for key, events in added.items() for event in events)
    return Update(update.identity, update.put, appending.append, expected)


def _remove_event(events: list[Entry], event: Entry) -> None:
    """If none is the same, a table that the view joins has changed since. If none has its time, it was too old."""
    at_time = [at for at, other in enumerate(events) if other[0] == event[0]]
    same = [at for at in at_time if pack(list(events[at])) == pack(list(event))]
    if at_time:
        del events[(same or at_time)[0]]


def row_update(
    feed: Feed, added: ByKey, removed: ByKey, as_of: int | None, reached: int, backend: Backend, session: Session
) -> Update:
    """Each key keeps the rows that a load would give it: the one that counts now, and any that will later.

    `reached` is the number of the last pushed row that the update takes in.
    """
    layout, keys = feed.layout, list(added.keys() | removed.keys())
    if (reading := backend.read(layout.version.identity, keys)) is None:
        return Update(layout.version.identity)  # which is refused, as the version is not loaded
    at = (time.time_ns() // 1000 if as_of is None else as_of) * layout.ticks_per_microsecond
    expected = dict(zip(keys, reading[2], strict=True))
    put: dict[bytes, bytes | None] = {}
    unknown = []
    for key, value in expected.items():
        new = [fact for fact in added.get(key, ()) if fact[1] is not None]
        old = [fact for fact in removed.get(key, ()) if fact[1] is not None]
        rows = [] if value is None or feed.has_row_per_key else unpack(value)
        ranks = {_rank(layout, row) for row in new}
        if not feed.has_row_per_key and any(_rank(layout, row) not in ranks for row in old):
            unknown.append(key)  # the row that it had replaced is not online
        else:
            kept = _still_counting(layout, [*rows, *new], at)
            put[key] = pack(kept) if kept else None
    return Update(
        layout.version.identity, put | _from_sources(layout, unknown, at, reached, session), expected=expected
    )


def _rank(layout: OnlineSchema, row: Sequence[Any]) -> tuple[Any, ...]:
    """What orders stored rows as `Timeline.rank` does."""
    created = (layout.version.tags.created or "").lower()
    return row[0], *(row[3 + at] for at, name in enumerate(layout.columns) if name.lower() == created)


def _still_counting(layout: OnlineSchema, rows: Sequence[list[Any]], at: int) -> list[list[Any]]:
    ranked = {_rank(layout, row): row for row in rows}
    ordered = [ranked[rank] for rank in sorted(ranked)]
    return ordered[max((place for place, row in enumerate(ordered) if row[1] < at), default=0) :]


def _from_sources(
    layout: OnlineSchema, keys: Collection[bytes], at: int, reached: int, session: Session
) -> dict[bytes, bytes | None]:
    if not keys:
        return {}
    version = layout.version
    first = layout.entity[0]
    values = ", ".join(f"CAST({literal(unpack(key)[0])} AS {version.columns[first]})" for key in keys)
    with (
        session.turns,
        session.reader.pushed_until(reached),
        session.database.resources.holding(),
        errors_at(version.ref),
    ):
        rows = f"FROM ({on_sources(version, session, APPLYING).sql}) WHERE {identifier(first)} IN ({values})"
        found = {key: value for batch in row_entries(session, layout, rows, at) for key, value in batch}
    return {key: found.get(key) for key in keys}
