"""The online store in one SQLite file. In WAL mode, readers see the last whole load while the next is written."""

import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from fstore.api.errors import Error
from fstore.online import sqlite_changes
from fstore.online.backend import Load, NotOwnerError, OnlineError, StoredValues, Update
from fstore.state.sqlite import SqliteFile, remedy_for, scrub

_FORMAT = 2
"""Format 1 has no table of changes."""
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS names (name TEXT PRIMARY KEY, identity TEXT, stamp TEXT, load INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS entries (load INTEGER, key BLOB, value BLOB, PRIMARY KEY (load, key)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS {sqlite_changes.TABLE};
PRAGMA user_version = {_FORMAT};
COMMIT;
"""
_OWNER = "CREATE TABLE IF NOT EXISTS owner (name TEXT)"
_NAME = "SELECT identity, stamp, load FROM names WHERE name = ?"
_STORED = "SELECT value FROM entries WHERE load = ? AND key = ?"
_READ_ONE = """
SELECT identity, stamp, value, (SELECT max(number) FROM changes) AS last
FROM names LEFT JOIN entries ON entries.load = names.load AND key = ? WHERE name = ?"""
_TUNING = "PRAGMA cache_size = -32000; PRAGMA wal_autocheckpoint = 10000; PRAGMA journal_size_limit = 64000000"
"""A merge changes pages all over the file, and each checkpoint syncs it twice."""
_TRUSTED_SECONDS = 0.001
"""How long reads of one key go on without asking whether the file was replaced. No load replaces it so quickly."""


class _Opened:
    """One thread's connection, so that a read waits for no other thread's load."""

    def __init__(self, path: Path) -> None:
        self.file = SqliteFile(path)
        self.connection: sqlite3.Connection | None = None
        self.cursor: sqlite3.Cursor
        self.is_synced: bool | None = None
        """Whether its commits are, once that has been set."""
        self.format = _FORMAT
        """Lower for an old file that this process cannot write to."""
        self.trusted_until = 0.0

    def is_current(self, connection: sqlite3.Connection) -> bool:
        """Whether the file has been neither replaced nor upgraded."""
        self.trusted_until = time.monotonic() + _TRUSTED_SECONDS
        return self.file.is_unchanged() and (self.format == _FORMAT or self.format == _format_of(connection))

    def close(self) -> None:
        self.trusted_until = 0.0
        if self.connection:
            self.connection.close()
            self.connection = self.is_synced = None

    __del__ = close


class _Thread(threading.local):
    def __init__(self, path: Path, all_opened: weakref.WeakSet[_Opened]) -> None:
        self.opened = _Opened(path)
        all_opened.add(self.opened)


class SqliteBackend:
    is_remote = False

    def __init__(self, path: Path) -> None:
        self._path = path
        self._opened = weakref.WeakSet[_Opened]()
        self._thread = _Thread(path, self._opened)
        self._changes, self._lock = sqlite_changes.Changes(), threading.Lock()

    def claim(self, owner: str, lease: int, take_over: bool) -> None:
        with self._transaction(synced=True) as connection:
            connection.execute(_OWNER)
            if (found := connection.execute("SELECT name FROM owner").fetchone()) != (owner,):
                if found and not take_over:
                    raise NotOwnerError
                connection.execute("DELETE FROM owner")
                connection.execute("INSERT INTO owner VALUES (?)", [owner])

    def read(self, name: str, keys: Sequence[bytes]) -> StoredValues | None:
        """The usual read is of one key, and takes one statement unless there are changes to catch up with."""
        try:
            opened = self._thread.opened
            if len(keys) == 1 and (time.monotonic() < opened.trusted_until or self._open(create=False)):
                # sqlite3 binds a bytearray faster than bytes
                if (found := opened.cursor.execute(_READ_ONE, (bytearray(keys[0]), name)).fetchone()) is None:
                    return None
                identity, revision, value, last = found
                if last is None:
                    return StoredValues(identity, revision, [value])
                with self._lock:
                    if last == self._changes.last:
                        return StoredValues(identity, revision, [self._changes.value(identity, keys[0], value)])
            if (connection := self._open(create=False)) is None:
                return None
            connection.execute("BEGIN")
            with connection, self._lock:
                self._changes.catch_up(connection)
                if (found := connection.execute(_NAME, [name]).fetchone()) is None:
                    return None
                identity, revision, load = found
                return StoredValues(identity, revision, self._values(connection, identity, load, keys))
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def read_many(self, keys: Mapping[str, Sequence[bytes]]) -> dict[str, StoredValues | None]:
        return {identity: self.read(identity, own) for identity, own in keys.items()}

    def revisions(self, identities: Sequence[str]) -> list[str | None]:
        readings = (self.read(identity, []) for identity in identities)
        return [reading.revision if reading else None for reading in readings]

    def write(self, loads: Sequence[Load]) -> None:
        with self._merged() as connection:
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
                    connection.execute(query, [load.revision, number, load.identity])
                elif load.changes is not None:
                    if (number := sqlite_changes.load_number(connection, load.identity)) is None:
                        raise OnlineError("the online store lost a view while it was being loaded. Run again.")
                    sqlite_changes.put_entries(connection, number, load.changes)
                    connection.execute("UPDATE names SET stamp = ? WHERE identity = ?", [load.revision, load.identity])
                if load.view:
                    query = "REPLACE INTO names SELECT ?, identity, stamp, load FROM names WHERE name = ?"
                    connection.execute(query, [load.view, load.identity])

    def update(self, updates: Sequence[Update]) -> bool:
        # What a power cut takes, the journal gives again.
        with self._transaction(synced=False) as connection, self._lock:
            self._changes.catch_up(connection)
            for update in updates:
                if (number := sqlite_changes.load_number(connection, update.identity)) is None:
                    return False
                if self._values(connection, update.identity, number, update.expected) != [*update.expected.values()]:
                    return False
            self._changes.add(connection, updates)
        if self._changes.size > sqlite_changes.MOST_BYTES:
            with self._merged(synced=False):
                pass
        return True

    def prune(self, kept: Collection[str], known: Collection[str]) -> int:
        if not self._path.exists():
            return 0
        with self._merged() as connection:
            held = {identity for (identity,) in connection.execute("SELECT identity FROM names")}
            for identity in (unused := held.intersection(known).difference(kept)):
                self._remove(connection, identity)
                connection.execute("DELETE FROM names WHERE identity = ?", [identity])
        return len(unused)

    def erase(self, identity: str, is_unwanted: Callable[[bytes, bytes], bool]) -> None:
        with self._merged() as connection:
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

    def _values(
        self, connection: sqlite3.Connection, identity: str, load: int, keys: Iterable[bytes]
    ) -> list[bytes | None]:
        """The copy of the changes must have caught up."""
        rows = ((key, connection.execute(_STORED, (load, key)).fetchone()) for key in keys)
        return [self._changes.value(identity, key, row and row[0]) for key, row in rows]

    def _remove(self, connection: sqlite3.Connection, identity: str) -> None:
        connection.execute("DELETE FROM entries WHERE load = (SELECT load FROM names WHERE name = ?)", [identity])

    @contextmanager
    def _merged(self, synced: bool = True) -> Iterator[sqlite3.Connection]:
        """A transaction in which `entries` has every change."""
        with self._transaction(synced) as connection:
            with self._lock:
                self._changes.catch_up(connection)
                own = self._changes.copy()  # so that readers need not wait
            own.merge(connection)
            yield connection

    @contextmanager
    def _transaction(self, synced: bool) -> Iterator[sqlite3.Connection]:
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
        opened = self._thread.opened
        if opened.connection and opened.is_current(opened.connection):
            return opened.connection
        opened.close()
        if not self._path.exists():
            if not create:
                return None
            for suffix in ("-wal", "-shm"):  # those of a deleted file, which a reader may still hold
                Path(f"{self._path}{suffix}").unlink(missing_ok=True)
        connection = opened.file.connect()
        format = _format_of(connection)
        if format > _FORMAT:
            connection.close()
            raise Error(f"the online store has format {format}, from a newer release. Upgrade fstore.").at(
                str(self._path)
            )
        if not format and not create:
            connection.close()
            return None
        is_read_only = opened.file.is_read_only
        opened.format = format if is_read_only else _FORMAT
        if format < _FORMAT:
            connection.executescript(f"CREATE TEMP TABLE {sqlite_changes.TABLE}" if is_read_only else _SCHEMA)
        connection.executescript(_TUNING)
        opened.connection, opened.cursor = connection, connection.cursor()
        return connection

    def _unusable(self, error: sqlite3.Error) -> Error:
        damaged = not isinstance(error, sqlite3.OperationalError)
        remedy = "Delete it, and run fstore materialize --online." if damaged else remedy_for(error)
        return OnlineError(f"the online store cannot be used: {error}. {remedy}").at(str(self._path))


def _format_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])
