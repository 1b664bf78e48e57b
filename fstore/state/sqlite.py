"""SQLite files in WAL mode, which may be on a read-only disk, or be replaced while they are open."""

import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from fstore.api.errors import Error
from fstore.state.storage import Storage, StorageError, TableSet

_WAIT_SECONDS = 60
_ROWS_AT_ONCE = 100
_AMONG = "IN (SELECT value FROM json_each(?))"


class SqliteFile:
    def __init__(self, path: Path) -> None:
        self._path, self._log = str(path), f"{path}-wal"
        self.is_read_only = False
        self._is_frozen = False
        self._opened_as: tuple[int, ...] | None = None

    def connect(self) -> sqlite3.Connection:
        path = Path(self._path).absolute()
        self.is_read_only = path.exists() and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK))
        # A reader of a WAL file must create the log, unless a writer has, or it is told that the file cannot change.
        self._is_frozen = self.is_read_only and not os.path.exists(self._log)
        mode = "immutable=1" if self._is_frozen else "mode=ro" if self.is_read_only else "mode=rwc"
        before = self._signature()
        connection = sqlite3.connect(
            f"{path.as_uri()}?{mode}", uri=True, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._opened_as = before or self._signature()
        return connection

    def is_unchanged(self) -> bool:
        """Whether the last connection still shows what is at the path. If not, connect again."""
        return self._signature() == self._opened_as

    def _signature(self) -> tuple[int, ...] | None:
        try:
            stat = os.stat(self._path)
        except OSError:
            return None
        if self._is_frozen:  # its owner may write after all, and SQLite would not look
            return stat.st_dev, stat.st_ino, stat.st_mtime_ns, stat.st_size, os.path.exists(self._log)
        return stat.st_dev, stat.st_ino


def insert_many(connection: sqlite3.Connection, query: str, row: str, rows: Sequence[Sequence[Any]]) -> None:
    """As `executemany`, at about half its cost. Copies of the SQL `row` take the place of `{rows}` in the query."""
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        connection.execute(query.format(rows=", ".join([row] * len(some))), list(chain.from_iterable(some)))


def scrub(connection: sqlite3.Connection) -> None:
    """Write the file anew and empty its log, since both keep the bytes of deleted rows."""
    connection.execute("VACUUM")
    [(is_busy, _, _)] = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    if is_busy:
        raise sqlite3.OperationalError("its log, which holds deleted rows, is locked")


def remedy_for(error: Exception) -> str:
    if "locked" in str(error):
        return "Another process is writing: try again."
    if isinstance(error, PermissionError) or "readonly" in str(error) or "unable to open" in str(error):
        return "Check that its folder exists and can be written to, or work on a copy."
    return "Check that the disk has room."


class SqliteStorage(Storage):
    """A server, a job and a notebook can share the file. With no folder, the tables are in memory."""

    is_remote = False
    _BEGIN_WRITING, _BEGIN_READING = "BEGIN IMMEDIATE", "BEGIN"
    _AMONG = {int: _AMONG, str: _AMONG}  # noqa: RUF012

    def __init__(self, tables: TableSet, folder: Path | None) -> None:
        super().__init__(tables)
        self._path = folder and folder / tables.file
        self._file = SqliteFile(self._path) if self._path else None
        self._connection: sqlite3.Connection | None = None

    def insert_rows(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        assert self._connection is not None
        query, row = f"INSERT INTO {table} ({', '.join(columns)}) VALUES {{rows}}", ", ".join("?" * len(columns))
        try:
            insert_many(self._connection, query, f"({row})", rows)
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def place(self) -> str:
        """A folder that is moved keeps its inodes, and one that is copied does not."""
        return str(self._path.stat().st_ino) if self._path else "memory"

    def scrub(self) -> None:
        with self._lock:
            try:
                if self._open(create=False) and self._connection:
                    scrub(self._connection)
            except sqlite3.Error as error:
                raise self._unusable(error) from error

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def _execute(self, sql: str, parameters: Sequence[Any]) -> tuple[list[str], list[Any]]:
        assert self._connection is not None
        try:
            cursor = self._connection.execute(sql, parameters)
            return [column[0] for column in cursor.description or ()], cursor.fetchall()
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def _open(self, create: bool) -> bool:
        if self._connection and (self._file is None or self._file.is_unchanged()):
            return True
        self.close()
        if not create and not (self._path and self._path.exists()):
            return False
        try:
            self._connection = self._connect()
        except (sqlite3.Error, OSError) as error:
            raise self._unusable(error) from error
        except Error as error:
            raise error.at(str(self._path)) from None
        return True

    def _connect(self) -> sqlite3.Connection:
        if self._path is None or self._file is None:
            return self._migrated(_in_memory())
        self._path.parent.mkdir(parents=True, exist_ok=True)
        connection = self._file.connect()
        if self._file.is_read_only and _format(connection) < self.tables.format:  # so it is migrated in a copy
            with closing(connection):
                connection.backup(copy := _in_memory())
            connection = copy
        self._migrated(connection)
        connection.execute(f"PRAGMA synchronous = {'FULL' if self.tables.is_synced else 'NORMAL'}")
        connection.execute(f"PRAGMA query_only = {self._file.is_read_only}")
        return connection

    def _migrated(self, connection: sqlite3.Connection) -> sqlite3.Connection:
        connection.execute("PRAGMA foreign_keys = ON")
        if self.tables.migration(_format(connection)):
            _use_wal(connection)
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                # Asked again, since another process may have got there first.
                for statement in self.tables.migration(_format(connection)):
                    connection.execute(statement)
                connection.execute(f"PRAGMA user_version = {self.tables.format}")
        return connection

    def _unusable(self, error: Exception) -> Error:
        if type(error) is sqlite3.DatabaseError:
            problem = f"is damaged ({error}). Restore it from a backup."
        else:
            problem = f"cannot be used: {error}. {remedy_for(error)}"
        return StorageError(f"{self.tables.label} {problem}").at(str(self._path))


def _in_memory() -> sqlite3.Connection:
    return sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)


def _format(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _use_wal(connection: sqlite3.Connection) -> None:
    """Of two processes that ask at once, SQLite refuses one without waiting."""
    for _ in range(100):
        with suppress(sqlite3.OperationalError):
            connection.execute("PRAGMA journal_mode = WAL")
            return
        time.sleep(0.02)
    connection.execute("PRAGMA journal_mode = WAL")
