"""Opening an SQLite file in WAL mode, which may be on a read-only disk, or be replaced while it is open."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from fstore.api.errors import Error

_WAIT_SECONDS = 60
_ROWS_AT_ONCE = 100


class StorageError(Error):
    """A file of the project cannot be read or written. What was asked is not at fault."""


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
    if "readonly" in str(error) or "unable to open" in str(error):
        return "Check that its folder exists and can be written to, or work on a copy."
    return "Check that the disk has room."


class SideFile:
    """An SQLite file beside the catalogue, which is made by its first write. It is safe in threads."""

    def __init__(self, path: Path, schema: str, holds: str, synced: bool) -> None:
        """`holds` names it in messages. If `synced`, a commit outlasts a power cut, and not only a crash."""
        self.path, self._schema, self._holds, self._synced = path, schema, holds, synced
        self._file, self._lock = SqliteFile(path), threading.RLock()
        self._connection: sqlite3.Connection | None = None

    def rows(self, query: str, *parameters: object) -> list[Any]:
        with self._lock:
            try:
                return self._open().execute(query, parameters).fetchall() if self.path.exists() else []
            except sqlite3.Error as error:
                raise self._unusable(error) from error

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                with (connection := self._open()):
                    connection.execute("BEGIN IMMEDIATE")
                    yield connection
            except (sqlite3.Error, OSError) as error:
                raise self._unusable(error) from error

    def scrub(self) -> None:
        """Leave no byte of what has been deleted."""
        with self._lock:
            try:
                if self.path.exists():
                    scrub(self._open())
            except sqlite3.Error as error:
                raise self._unusable(error) from error

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def _open(self) -> sqlite3.Connection:
        if self._connection and self._file.is_unchanged():
            return self._connection
        self.close()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        connection = self._file.connect()
        if not connection.execute("PRAGMA user_version").fetchone()[0]:
            _use_wal(connection)
            connection.executescript(f"BEGIN IMMEDIATE; {self._schema} PRAGMA user_version = 1; COMMIT;")
        connection.execute(f"PRAGMA synchronous = {'FULL' if self._synced else 'NORMAL'}")
        self._connection = connection
        return connection

    def _unusable(self, error: Exception) -> StorageError:
        remedy = remedy_for(error) if isinstance(error, sqlite3.OperationalError | OSError) else "Restore a backup."
        return StorageError(f"{self.path}: {self._holds} cannot be used: {error}. {remedy}")


def _use_wal(connection: sqlite3.Connection) -> None:
    """Of two processes that ask at once, SQLite refuses one without waiting."""
    for _ in range(100):
        with suppress(sqlite3.OperationalError):
            connection.execute("PRAGMA journal_mode = WAL")
            return
        time.sleep(0.02)
    connection.execute("PRAGMA journal_mode = WAL")
