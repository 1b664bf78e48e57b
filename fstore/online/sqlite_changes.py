"""The recent updates of the SQLite online store, which wait in a table of their own.

To change a key in `entries` is to write a page or two, so a push of 1,000 rows would write megabytes. An update is
therefore one row of `changes`. Each process keeps a copy of that table in memory, and lays it over what it reads from
`entries`. Once the table is large, it is merged into `entries` in the order of the keys, and emptied.
"""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping

import msgpack

from fstore.online.backend import Update
from fstore.state.sqlite import insert_many

TABLE = "changes (number INTEGER PRIMARY KEY, updates BLOB)"
"""A number is never used twice, even by another file, since it is the time in nanoseconds."""
MOST_BYTES = 8_000_000

_APPEND = "INSERT INTO entries VALUES {rows} ON CONFLICT DO UPDATE SET value = CAST(value || excluded.value AS BLOB)"
_PUT = "INSERT INTO entries VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value"


class Changes:
    """The copy in memory. It is for one thread at a time."""

    last: int | None
    """The number of the last row."""
    size: int

    def __init__(self) -> None:
        self._clear()

    def catch_up(self, connection: sqlite3.Connection) -> None:
        """Become a copy of the table as the connection's transaction sees it."""
        if not connection.execute("SELECT 1 FROM changes WHERE number = ?", [self.last]).fetchone():
            self._clear()  # they have been merged
        for number, updates in connection.execute("SELECT * FROM changes WHERE number > ?", [self.last or 0]):
            self._take(number, updates)

    def value(self, identity: str, key: bytes, stored: bytes | None) -> bytes | None:
        """A key's value, given the one in `entries`."""
        value = self._put[identity].get(key, stored)
        appended = self._appended[identity].get(key)
        return value if appended is None else (value or b"") + appended

    def add(self, connection: sqlite3.Connection, updates: Iterable[Update]) -> None:
        """Write a row to the table. The copy gets it by catching up, since it may yet be rolled back."""
        number = max(time.time_ns(), (self.last or 0) + 1)
        packed = msgpack.packb([(update.identity, update.put, update.append) for update in updates])
        connection.execute("INSERT INTO changes VALUES (?, ?)", [number, packed])

    def copy(self) -> "Changes":
        """One that stays as it is for as long as no row is added to the table."""
        other = Changes()
        other._put.update(self._put)
        other._appended.update(self._appended)
        return other

    def merge(self, connection: sqlite3.Connection) -> None:
        """Move the changes into `entries`, once this copy has caught up."""
        for identity in {*self._put, *self._appended}:
            put, appended = self._put[identity], self._appended[identity]
            if put or appended:
                load = load_number(connection, identity)
                assert load is not None
                put_entries(connection, load, put)
                rows = [(bytearray(key), appended[key]) for key in sorted(appended)]  # quicker to bind than bytes
                insert_many(connection, _APPEND, f"({load:d}, ?, ?)", rows)
        connection.execute("DELETE FROM changes")

    def _take(self, number: int, packed: bytes) -> None:
        self.last = 0  # which no row has, so that a copy that is interrupted here starts afresh
        for identity, put, append in msgpack.unpackb(packed):
            self._put[identity].update(put)
            appended = self._appended[identity]
            for key in put:
                appended.pop(key, None)
            for key, more in append.items():
                appended[key] += more
        self.last, self.size = number, self.size + len(packed)

    def _clear(self) -> None:
        self.last, self.size = None, 0
        self._put: dict[str, dict[bytes, bytes | None]] = defaultdict(dict)
        self._appended: dict[str, dict[bytes, bytearray]] = defaultdict(lambda: defaultdict(bytearray))
        """What follows the value that was put, or else the stored one."""


def load_number(connection: sqlite3.Connection, identity: str) -> int | None:
    """What a version's rows are filed under in `entries`, if it is loaded."""
    found = connection.execute("SELECT load FROM names WHERE name = ?", [identity]).fetchone()
    return int(found[0]) if found else None


def put_entries(connection: sqlite3.Connection, load: int, values: Mapping[bytes, bytes | None]) -> None:
    """Write straight to `entries`. None removes a key."""
    keys = sorted(values)
    removed = [(load, key) for key in keys if values[key] is None]
    connection.executemany("DELETE FROM entries WHERE load = ? AND key = ?", removed)
    connection.executemany(_PUT, [(load, key, values[key]) for key in keys if values[key] is not None])
