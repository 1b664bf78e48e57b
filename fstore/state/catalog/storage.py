"""The catalogue's SQLite file: opening, migrating and transactions."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from fstore.api.errors import Error
from fstore.state.catalog.sqlite_file import SqliteFile, remedy_for, scrub

MIGRATIONS = Path(__file__).with_name("migrations")


class Storage:
    """SQLite in WAL mode, so that a server, a job and a notebook can share it. The first write makes the file."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._file = SqliteFile(path) if path else None
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[sqlite3.Row]:
        """Run a query. A catalogue that does not exist yet has no rows."""
        with self._guard():
            if self._connection is None and not (self.path and self.path.exists()):
                return []
            return self._open().execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Write all or nothing. A transaction inside another is part of it."""
        with self._guard():
            connection = self._open()
            if connection.in_transaction:
                yield connection
                return
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                yield connection

    def scrub(self) -> None:
        """Leave no byte of what has been deleted."""
        with self._guard():
            scrub(self._open())

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    @contextmanager
    def _guard(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
                raise
            except sqlite3.OperationalError as error:
                raise Error(f"the catalogue cannot be used: {error}. {remedy_for(error)}").at(str(self.path)) from error
            except sqlite3.DatabaseError as error:
                raise Error(f"the catalogue is damaged ({error}). Restore it from a backup.").at(
                    str(self.path)
                ) from error

    def _open(self) -> sqlite3.Connection:
        if self._file and self._file.is_read_only and not self._file.is_unchanged():
            self.close()
        if self._connection is None:
            connection = self._connect()
            connection.row_factory = sqlite3.Row
            connection.execute("PRAGMA foreign_keys = ON")
            self._migrate(connection)
            if self._file and self._file.is_read_only:
                connection.execute("PRAGMA query_only = ON")
            self._connection = connection
        return self._connection

    def _connect(self) -> sqlite3.Connection:
        if self.path is None or self._file is None:
            return _in_memory()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Error(f"it cannot be written to: {error.strerror}.").at(str(self.path.parent)) from None
        connection = self._file.connect()
        if not self._file.is_read_only or _format(connection) >= len(list(MIGRATIONS.glob("*.sql"))):
            return connection
        # An older format on a read-only disk is migrated in a copy.
        with closing(connection):
            connection.backup(copy := _in_memory())
        return copy

    def _migrate(self, connection: sqlite3.Connection) -> None:
        steps = sorted(MIGRATIONS.glob("*.sql"))

        def format_number() -> int:
            number = _format(connection)
            if number > len(steps):
                raise Error(
                    f"the catalogue has format {number}, from a newer release; this one reads up to {len(steps)}. "
                    "Upgrade fstore."
                ).at(str(self.path))
            return number

        if format_number() == len(steps):
            return
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("BEGIN IMMEDIATE")
        with connection:
            for step in steps[format_number() :]:  # asked again: another process may have got there first
                for statement in step.read_text(encoding="utf-8").split(";\n"):
                    connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {len(steps)}")


def insert(connection: sqlite3.Connection, table: str, values: Mapping[str, Any]) -> int | None:
    """Add one row, and return its id."""
    query = f"INSERT INTO {table} ({', '.join(values)}) VALUES (:{', :'.join(values)})"
    return connection.execute(query, values).lastrowid


def _in_memory() -> sqlite3.Connection:
    return sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)


def _format(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])
