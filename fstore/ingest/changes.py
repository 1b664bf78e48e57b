"""The change to a version's entries online that adds some facts and takes away others."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

from fstore.api.errors import Error
from fstore.ingest.feed import Fact, Feed
from fstore.online.backend import Backend, OnlineError, Update
from fstore.online.layout import ROW_TIMES, OnlineSchema
from fstore.online.packing import pack, packer, unpack
from fstore.online.progress import PROGRESS, Progress
from fstore.windows.pages import time_of

Rebuild = Callable[[Collection[bytes]], list[Fact]]
"""Gives all the facts that some keys have after the change. It takes a query over the whole source."""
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


def window_update(feed: Feed, new: Sequence[Fact], old: Sequence[Fact], rebuild: Rebuild) -> Update:
    """Events are appended unread. Only a key that loses one is read, and then only the pages that held it."""
    windows, layout = feed.windows, feed.layout
    assert windows is not None
    if not old:
        return windows.appending(_keyed(layout, new))
    added, updates, unknown = by_key(layout, new), [], []
    for key, events in by_key(layout, old).items():
        update, has_all = windows.correcting(key, added.pop(key, ()), events)
        # One that is not there was too old to be loaded, or a table that the view joins has changed since.
        if has_all or feed.is_alone:
            updates.append(update)
        else:
            unknown.append(key)
    if unknown:
        found = by_key(layout, rebuild(unknown))
        updates.append(windows.replacing({key: sorted(found[key], key=time_of) for key in unknown}))
    appending = windows.appending((key, event) for key, events in added.items() for event in events)
    put = {key: value for update in updates for key, value in update.put.items()}
    expected = {key: value for update in updates for key, value in update.expected.items()}
    return Update(appending.identity, put, appending.append, expected)


def row_update(
    feed: Feed, added: ByKey, removed: ByKey, progress: Progress, backend: Backend, rebuild: Rebuild
) -> Update:
    """Each key keeps the rows that a load would give it: the one that counts now, and any that will later."""
    layout, keys = feed.layout, list(added.keys() | removed.keys())
    if (reading := backend.read(layout.version.identity, keys)) is None:
        return Update(layout.version.identity)  # which is refused, as the version is not loaded
    at = progress.exact_from(layout)
    expected = dict(zip(keys, reading.values, strict=True))
    rows, unknown = {}, []
    for key, value in expected.items():
        stored = [] if value is None or feed.has_row_per_key else unpack(value)
        new, old = _known(added.get(key, ())), _known(removed.get(key, ()))
        rows[key] = [*stored, *new]
        gone = {_rank(layout, row) for row in old} - {_rank(layout, row) for row in new}
        if gone.intersection(_rank(layout, row) for row in stored):  # the row that it had replaced is not online
            unknown.append(key)
    if unknown:
        found = by_key(layout, rebuild(unknown))
        rows |= {key: _known(found[key]) for key in unknown}
    put = {key: pack(_still_counting(layout, own, at)) if own else None for key, own in rows.items()}
    return Update(layout.version.identity, put, expected=expected)


class Ties:
    """Holds the facts of a push against others. Two different rows of one entity and rank would stop the next load."""

    def __init__(self, layout: OnlineSchema, added: Sequence[Fact], backend: Backend) -> None:
        self._layout, self._new = layout, by_key(layout, added)
        self._online: ByKey = {}
        self.progress: Progress | None = None
        """How far the rows online had got when they were read."""
        with suppress(OnlineError):  # the rows can then be held only against each other
            if self._new and (reading := backend.read(layout.version.identity, [PROGRESS, *self._new])):
                progress, *values = reading.values
                self.progress = Progress(*unpack(progress)) if progress else None
                self._online = {key: unpack(value) for key, value in zip(self._new, values, strict=True) if value}

    def with_online(self, removed: Sequence[Fact]) -> list[bytes]:
        """The keys that tie within the push, or with a row online that it does not remove."""
        old, layout = by_key(self._layout, removed), self._layout

        def kept(key: bytes) -> list[Fact]:
            gone = {_rank(layout, row) for row in _known(old.get(key, ()))}
            return [row for row in self._online.get(key, ()) if _rank(layout, row) not in gone]

        return [key for key, new in self._new.items() if self._has_tie(key, [*kept(key), *new])]

    def with_others(self, facts: Sequence[Fact]) -> list[bytes]:
        others = by_key(self._layout, facts)
        return [key for key, new in self._new.items() if key in others and self._has_tie(key, [*others[key], *new])]

    def among(self, facts: Sequence[Fact]) -> list[bytes]:
        """Like `with_others`, for facts that include the push's own."""
        rows = by_key(self._layout, facts)
        return [key for key in self._new if self._has_tie(key, rows[key])]

    def _has_tie(self, key: bytes, rows: Sequence[Fact]) -> bool:
        if len(rows) < 2:
            return False
        layout = self._layout
        ranks = {_rank(layout, row) for row in _known(self._new[key])}
        firsts: dict[tuple[Any, ...], Fact] = {}
        return any(
            pack(other[ROW_TIMES + at]) != pack(row[ROW_TIMES + at])
            for row in _known(rows)
            if (rank := _rank(layout, row)) in ranks and (other := firsts.setdefault(rank, row)) is not row
            for at in layout.feature_positions
        )


def tie_error(layout: OnlineSchema, key: bytes) -> Error:
    entity = ", ".join(f"{name} = {part}" for name, part in zip(layout.entity, unpack(key), strict=True))
    tie, tag = (" at one time", "@created") if layout.timeline else ("", "@timestamp")
    return Error(
        f"{layout.version.ref} would have two different rows for {entity}{tie}, which would stop its next load. "
        f"Correct the row, or order the two with {tag}."
    )


def _known(rows: Sequence[Fact]) -> list[Fact]:
    """A row that lacks a time never counts."""
    return [row for row in rows if row[1] is not None]


def _rank(layout: OnlineSchema, row: Sequence[Any]) -> tuple[Any, ...]:
    """What orders stored rows as `Timeline.rank` does."""
    if not (created := layout.version.tags.created):
        return (row[0],)
    return row[0], *(row[ROW_TIMES + at] for at, name in enumerate(layout.columns) if name.lower() == created.lower())


def _still_counting(layout: OnlineSchema, rows: Sequence[list[Any]], at: int) -> list[list[Any]]:
    ranked = {_rank(layout, row): row for row in rows}
    ordered = [ranked[rank] for rank in sorted(ranked)]
    return ordered[max((place for place, row in enumerate(ordered) if row[1] < at), default=0) :]
