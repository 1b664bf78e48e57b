"""The journal: pushed rows and deletes, in one order, with the queue offsets that they came from.

It is the only copy of them, so each change is synced. Which entries count is for `fstore.rows` to say.
"""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fstore.api.errors import Error
from fstore.state.bounded import BoundedTable
from fstore.state.storage import Storage

PUSH, DELETE, DEAD_ROW, ANY_ROW = range(4)
"""The kinds of entry. The last three are deletes: one that met no row in the source, one whose value is the row that
it met there, and one that could not look, and takes whatever row the next run finds."""

_ENTRIES = "SELECT sequence, key, kind, value, spent FROM rows WHERE source = ?"
_STATE = "last, removals, spendings, collected, seen"
_BEFORE_APPENDING = f"""
SELECT name, key, {_STATE}, identity FROM sources LEFT JOIN followers ON source = name AND source = ?"""
_ADD_SOURCE = "INSERT INTO sources (name, key, last, removals) VALUES (?, '', 0, 0) ON CONFLICT (name) DO NOTHING"
_MOVE_OFFSET = """
INSERT INTO offsets VALUES (?, ?, ?, ?) ON CONFLICT (source, topic, part) DO UPDATE SET next = excluded.next"""


class Entry(NamedTuple):
    sequence: int
    """Above that of every earlier entry, whatever the clocks say. It is no less than the time in microseconds, so
    no number is used twice after a backup is restored."""
    key: int | None
    kind: int
    value: str
    """A JSON object, whose names are in lower case."""
    spent: int | None = None
    """Set once the source has caught up with it, to the source's `spendings` at that run."""


class SourceState(NamedTuple):
    last: int = 0
    """The last entry's sequence number."""
    removals: int = 0
    """Rises when entries are spent, changed or removed. With `last`, it tells any change."""
    spendings: int = 0
    collected: int = 0
    """A reader that has not got to this number can no longer catch up, since entries that it needs are gone."""
    seen: str = ""
    """The name of the copy of the source's own rows that the last run made."""


class Rejected(NamedTuple):
    """A message that could not be pushed."""

    rejected_at: int
    """In microseconds."""
    partition: int
    offset: int
    message: bytes
    reason: str


@dataclass(frozen=True)
class Consumed:
    """Where some entries came from in a topic. It is stored in the same transaction."""

    topic: str
    before: Mapping[int, int | None]
    """By partition, the offset that must still be stored as the next to read. None if none is."""
    after: Mapping[int, int]
    rejected: Sequence[Rejected] = ()
    most_rejected_bytes: float = 100e6


class OffsetsMovedError(Error):
    """Another consumer has stored some of these messages. Go on from `Journal.offsets`."""


@dataclass(frozen=True)
class Tail:
    """The end of one source's entries."""

    source: str
    state: SourceState
    followers: list[str]
    """The identities of the versions whose rows online are made from the source."""
    next: int
    """The sequence number for the next entry."""


class Journal:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        columns = ("source", "rejected_at", "part", "place", "message", "reason")
        self._rejected = BoundedTable(storage, "rejected", columns, ("message", "reason"))

    def tail(self, source: str, key: str) -> Tail:
        """Call it, and then `append`, within one transaction. `key` describes the source's key."""
        rows = self.storage.rows(_BEFORE_APPENDING, [source])
        if not (own := [row for row in rows if row[0] == source]):
            self.storage.rows(_ADD_SOURCE, [source])
            return self.tail(source, key)
        _, old_key, *state, _ = own[0]
        if old_key != key:
            if self.storage.rows("SELECT 1 FROM rows WHERE source = ? LIMIT 1", [source]):
                raise Error(
                    f"its rows were pushed with {old_key or 'no key'}, and it now has {key or 'no key'}. Put the key "
                    "back. It can be changed once the files hold those rows, and fstore gc has dropped them."
                )
            self.storage.rows("UPDATE sources SET key = ? WHERE name = ?", [key, source])
        following = max([time.time_ns() // 1000, *(last + 1 for _, _, last, *_ in rows)])
        return Tail(source, SourceState(*state), [row[-1] for row in own if row[-1]], following)

    def append(self, tail: Tail, entries: Sequence[tuple[int | None, int, str]], consumed: Consumed | None) -> int:
        """Store each key, kind and value, and return the source's last sequence number."""
        if consumed:
            self._store_offsets(tail.source, consumed)
        if not entries:
            return tail.state.last
        rows = [(sequence, tail.source, *entry) for sequence, entry in enumerate(entries, tail.next)]
        self.storage.insert_rows("rows", ("sequence", "source", "key", "kind", "value"), rows)
        self.storage.rows("UPDATE sources SET last = ? WHERE name = ?", [rows[-1][0], tail.source])
        return rows[-1][0]

    def sources(self) -> list[str]:
        return [name for (name,) in self.storage.rows("SELECT name FROM sources")]

    def state(self, source: str) -> SourceState:
        found = self.storage.rows(f"SELECT {_STATE} FROM sources WHERE name = ?", [source])
        return SourceState(*found[0]) if found else SourceState()

    def entries(self, source: str, last: int) -> list[Entry]:
        """The source's entries up to one, in order."""
        return self._entries(f"{_ENTRIES} AND sequence <= ? ORDER BY 1", [source, last])

    def since(self, source: str, sequence: int, most: int) -> list[Entry]:
        return self._entries(f"{_ENTRIES} AND sequence > ? ORDER BY 1 LIMIT ?", [source, sequence, most])

    def count_since(self, source: str, sequence: int) -> int:
        found = self.storage.rows("SELECT count(*) FROM rows WHERE source = ? AND sequence > ?", [source, sequence])
        return int(found[0][0]) if found else 0

    def of_keys(self, source: str, keys: Collection[int]) -> list[Entry]:
        """All the entries of these keys, in order."""
        if not keys:
            return []
        among, parameter = self.storage.among(keys)
        return sorted(self._entries(f"{_ENTRIES} AND key {among}", [source, parameter]))

    def note_seen(self, source: str, seen: str) -> None:
        if self.state(source).seen != seen:
            with self.storage.transaction():
                self.storage.rows(_ADD_SOURCE, [source])
                self.storage.rows("UPDATE sources SET seen = ? WHERE name = ?", [seen, source])

    def spend(self, source: str, sequences: Collection[int]) -> None:
        """These entries count no more, but for the loads that were made before."""
        if sequences:
            among, parameter = self.storage.among(sequences)
            with self.storage.transaction():
                query = "UPDATE sources SET spendings = spendings + 1, removals = removals + 1 WHERE name = ?"
                [(number,)] = self.storage.rows(f"{query} RETURNING spendings", [source])
                self.storage.rows(f"UPDATE rows SET spent = ? WHERE sequence {among}", [number, parameter])

    def amend(self, source: str, entries: Collection[Entry]) -> None:
        """Give the entries with these sequence numbers another kind and value."""
        if entries:
            with self.storage.transaction():
                for entry in entries:
                    query = "UPDATE rows SET kind = ?, value = ? WHERE sequence = ?"
                    self.storage.rows(query, [entry.kind, entry.value, entry.sequence])
                self.storage.rows("UPDATE sources SET removals = removals + 1 WHERE name = ?", [source])

    def remove(self, source: str, sequences: Collection[int], collected: int = 0) -> None:
        """`collected` is how far a reader must have got to do without them."""
        if sequences:
            among, parameter = self.storage.among(sequences)
            with self.storage.transaction():
                self.storage.rows(f"DELETE FROM rows WHERE sequence {among}", [parameter])
                query = "UPDATE sources SET removals = removals + 1, collected = ? WHERE name = ?"
                self.storage.rows(query, [max(collected, self.state(source).collected), source])

    def followers(self) -> list[tuple[str, str]]:
        """Each source, with the identity of a version that follows it."""
        return self.storage.rows("SELECT source, identity FROM followers")

    def followers_of(self, source: str) -> list[str]:
        return [identity for name, identity in self.followers() if name == source]

    def follow(self, pairs: Iterable[tuple[str, str]]) -> None:
        if new := set(pairs).difference(self.followers()):
            with self.storage.transaction():
                for pair in new:
                    self.storage.rows("INSERT INTO followers VALUES (?, ?) ON CONFLICT DO NOTHING", pair)

    def unfollow(self, identities: Collection[str]) -> None:
        if identities := {identity for _, identity in self.followers()}.intersection(identities):
            among, parameter = self.storage.among(identities)
            with self.storage.transaction():
                self.storage.rows(f"DELETE FROM followers WHERE identity {among}", [parameter])

    def offsets(self, source: str, topic: str) -> dict[int, int]:
        """By partition, the offset of the next message to read."""
        return dict(self.storage.rows("SELECT part, next FROM offsets WHERE source = ? AND topic = ?", [source, topic]))

    def rejected(self, source: str) -> dict[int, Rejected]:
        """By id, oldest first."""
        query = "SELECT id, rejected_at, part, place, message, reason FROM rejected WHERE source = ? ORDER BY id"
        return {id: Rejected(*rest) for id, *rest in self.storage.rows(query, [source])}

    def rejections(self, source: str) -> tuple[int, int | None]:
        """How many rejected messages are kept, and when the last came."""
        found = self.storage.rows("SELECT count(*), max(rejected_at) FROM rejected WHERE source = ?", [source])
        return (found[0][0], found[0][1]) if found else (0, None)

    def remove_rejected(self, ids: Collection[int]) -> None:
        if ids:
            with self.storage.transaction():
                self._rejected.remove(ids)

    def _entries(self, query: str, parameters: Sequence[object]) -> list[Entry]:
        return list(map(Entry._make, self.storage.rows(query, parameters)))

    def _store_offsets(self, source: str, consumed: Consumed) -> None:
        stored = self.offsets(source, consumed.topic)
        if any(stored.get(partition) != offset for partition, offset in consumed.before.items()):
            raise OffsetsMovedError("another consumer has stored these messages.")
        for partition, offset in consumed.after.items():
            self.storage.rows(_MOVE_OFFSET, [source, consumed.topic, partition, offset])
        if consumed.rejected:
            self._rejected.add([(source, *one) for one in consumed.rejected], consumed.most_rejected_bytes)
