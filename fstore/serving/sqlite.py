"""The online store in one SQLite file. In WAL mode, readers see the last whole load while the next is written."""

import sqlite3
import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from fstore.api.errors import Error
from fstore.catalog.sqlite_file import SqliteFile, remedy_for, scrub
from fstore.serving.backend import Load, OnlineError, Reading, Update

_FORMAT = 1
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS names (name TEXT PRIMARY KEY, identity TEXT, stamp TEXT, load INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS entries (load INTEGER, key BLOB, value BLOB, PRIMARY KEY (load, key)) WITHOUT ROWID;
PRAGMA user_version = {_FORMAT};
COMMIT;
"""
_READ = (
    "SELECT identity, stamp, (SELECT value FROM entries WHERE load = names.load AND key = ?) FROM names WHERE name = ?"
)


_VALUE = "SELECT value FROM entries WHERE load = ? AND key = ?"
_PUT = "INSERT INTO entries VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value"
_APPEND = """
INSERT INTO entries VALUES {rows} ON CONFLICT DO UPDATE SET value = CAST(value || excluded.value AS BLOB)
RETURNING key, length(value)"""
_APPENDS_AT_ONCE = 100
_TUNING = "PRAGMA cache_size = -32000; PRAGMA wal_autocheckpoint = 10000; PRAGMA journal_size_limit = 64000000"
"""Pushes change pages all over the file, and each checkpoint syncs it twice."""


class _Opened:
    """One thread's connection, so that a read waits for no other thread's load."""

    def __init__(self, path: Path) -> None:
        self.file = SqliteFile(path)
        self.connection: sqlite3.Connection | None = None
        self.is_synced: bool | None = None
        """Whether its commits are, once that has been set."""

    def close(self) -> None:
        if self.connection:
            self.connection.close()
            self.connection = self.is_synced = None

    __del__ = close


class SqliteBackend:
    is_remote = False

    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = threading.local()
        self._opened = weakref.WeakSet[_Opened]()

    def read(self, name: str, keys: Sequence[bytes]) -> Reading | None:
        try:
            if (connection := self._open(create=False)) is None:
                return None
            if len(keys) <= 1:  # one statement is a transaction by itself
                rows = connection.execute(_READ, (keys[0] if keys else None, name)).fetchall()
                return (rows[0][0], rows[0][1], [rows[0][2]] if keys else []) if rows else None
            connection.execute("BEGIN")
            with connection:
                rows = [row for key in keys for row in connection.execute(_READ, (key, name))]
            return (rows[0][0], rows[0][1], [row[2] for row in rows]) if rows else None
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def stamps(self, identities: Sequence[str]) -> list[str | None]:
        readings = (self.read(identity, []) for identity in identities)
        return [reading[1] if reading else None for reading in readings]

    def write(self, loads: Sequence[Load]) -> None:
        with self._transaction() as connection:
            for load in loads:
                if load.entries is not None:
                    self._remove(connection, load.identity)
                    [(number,)] = connection.execute("SELECT coalesce(max(load), 0) + 1 FROM names")
                    for batch in load.entries:
                        connection.executemany(f"INSERT INTO entries VALUES ({number:d}, ?, ?)", batch)
                    connection.execute(
                        "INSERT OR IGNORE INTO names (name, identity) VALUES (?, ?)", [load.identity] * 2
                    )
                    query = "UPDATE names SET stamp = ?, load = ? WHERE identity = ?"
                    connection.execute(query, [load.stamp, number, load.identity])
                elif load.changes is not None:
                    if (number := self._as_expected(connection, Update(load.identity))) is None:
                        raise OnlineError("the online store lost a view while it was being loaded. Run again.")
                    self._put(connection, number, Update(load.identity, load.changes, stamp=load.stamp))
                if load.view:
                    query = "REPLACE INTO names SELECT ?, identity, stamp, load FROM names WHERE name = ?"
                    connection.execute(query, [load.view, load.identity])

    def update(self, updates: Sequence[Update]) -> list[dict[bytes, int]] | None:
        with self._transaction(synced=False) as connection:  # what a power cut takes, the journal gives again
            numbers = [self._as_expected(connection, update) for update in updates]
            if None in numbers:
                return None
            sizes = []
            for number, update in zip(numbers, updates, strict=True):
                self._put(connection, number, update)
                sizes.append(self._append(connection, number, update.append))
            return sizes

    def _append(
        self, connection: sqlite3.Connection, number: int | None, more: Mapping[bytes, bytes]
    ) -> dict[bytes, int]:
        pairs, sizes = sorted(more.items()), dict[bytes, int]()
        for start in range(0, len(pairs), _APPENDS_AT_ONCE):
            some = pairs[start : start + _APPENDS_AT_ONCE]
            query = _APPEND.format(rows=", ".join([f"({number:d}, ?, ?)"] * len(some)))
            sizes.update(connection.execute(query, list(chain.from_iterable(some))).fetchall())
        return sizes

    def _put(self, connection: sqlite3.Connection, number: int | None, update: Update) -> None:
        for key, value in update.put.items():
            if value is None:
                connection.execute("DELETE FROM entries WHERE load = ? AND key = ?", [number, key])
            else:
                connection.execute(_PUT, [number, key, value])
        if update.stamp:
            connection.execute("UPDATE names SET stamp = ? WHERE identity = ?", [update.stamp, update.identity])

    def _as_expected(self, connection: sqlite3.Connection, update: Update) -> int | None:
        """The number of the load, if the update may be made."""
        found = connection.execute("SELECT load, stamp FROM names WHERE name = ?", [update.identity]).fetchone()
        if found is None or update.expected_stamp not in (None, found[1]):
            return None
        for key, value in update.expected.items():
            if (connection.execute(_VALUE, [found[0], key]).fetchone() or [None])[0] != value:
                return None
        return int(found[0])

    def prune(self, kept: Collection[str], known: Collection[str]) -> int:
        if not self._path.exists():
            return 0
        with self._transaction() as connection:
            held = {identity for (identity,) in connection.execute("SELECT identity FROM names")}
            for identity in (unused := held.intersection(known).difference(kept)):
                self._remove(connection, identity)
                connection.execute("DELETE FROM names WHERE identity = ?", [identity])
        return len(unused)

    def erase(self, identity: str, is_unwanted: Callable[[bytes, bytes], bool]) -> None:
        with self._transaction() as connection:
            query = "SELECT load, key, value FROM entries WHERE load = (SELECT load FROM names WHERE name = ?)"
            rows = connection.execute(query, [identity])
            keys = [(load, key) for load, key, value in rows if is_unwanted(key, value)]
            connection.executemany("DELETE FROM entries WHERE load = ? AND key = ?", keys)

    def scrub(self) -> None:
        try:
            if connection := self._open(create=False):
                scrub(connection)
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def close(self) -> None:
        for opened in list(self._opened):
            opened.close()

    def _remove(self, connection: sqlite3.Connection, identity: str) -> None:
        connection.execute("DELETE FROM entries WHERE load = (SELECT load FROM names WHERE name = ?)", [identity])

    @contextmanager
    def _transaction(self, synced: bool = True) -> Iterator[sqlite3.Connection]:
        try:
            connection = self._open(create=True)
            assert connection is not None
            if self._thread.opened.is_synced != synced:
                connection.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
                self._thread.opened.is_synced = synced
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                yield connection
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def _open(self, create: bool) -> sqlite3.Connection | None:
        opened: _Opened | None = getattr(self._thread, "opened", None)
        if opened is None:
            opened = self._thread.opened = _Opened(self._path)
            self._opened.add(opened)
        if opened.connection and opened.file.is_unchanged():
            return opened.connection
        opened.close()
        if not self._path.exists():
            if not create:
                return None
            for suffix in ("-wal", "-shm"):  # those of a deleted file, which a reader may still hold
                Path(f"{self._path}{suffix}").unlink(missing_ok=True)
        connection = opened.file.connect()
        [(format,)] = connection.execute("PRAGMA user_version")
        if format > _FORMAT:
            connection.close()
            raise Error(f"the online store has format {format}, from a newer release. Upgrade fstore.").at(
                str(self._path)
            )
        if not format and not create:
            connection.close()
            return None
        if not format:
            connection.executescript(_SCHEMA)
        connection.executescript(_TUNING)
        opened.connection = connection
        return connection

    def _unusable(self, error: sqlite3.Error) -> Error:
        damaged = not isinstance(error, sqlite3.OperationalError)
        remedy = "Delete it, and run fstore materialize --online." if damaged else remedy_for(error)
        return OnlineError(f"the online store cannot be used: {error}. {remedy}").at(str(self._path))
