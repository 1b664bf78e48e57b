"""A team's tables, in a schema of PostgreSQL. A connection that is lost is made again by the next statement."""

import re
import select
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import xxhash

from fstore.api.errors import Error, require
from fstore.api.quoting import identifier
from fstore.files.variables import scrubbed
from fstore.state.settings import StoreSettings
from fstore.state.storage import TABLE_SETS, Storage, StorageError, TableSet

_PATIENCE = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 10, "keepalives_interval": 2}
"""Unless the URL says otherwise. By itself, libpq would wait for a vanished server for ever."""
_IN_POSTGRES = {
    r"\bINTEGER\b": "BIGINT",
    r"\bBLOB\b": "BYTEA",
    r" COLLATE NOCASE| WITHOUT ROWID": "",
    r"\bTEXT\b": 'TEXT COLLATE "C"',
}
"""The migrations are written with SQLite's types."""
_OWN_TABLES = """
SELECT relname::text FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE nspname = %s AND relkind = 'r'"""
_WITH_VALUES = {"rows": ("key", "value"), "rejected": ("message", "reason"), "served": ("request", "features")}
"""The planner's statistics would keep samples of these columns, out of reach of `forget`."""
_FEW_ROWS = 8


def lock_number(schema: str, purpose: str) -> int:
    """For an advisory lock, which holds throughout a database."""
    return xxhash.xxh3_64_intdigest(f"fstore {schema} {purpose}".encode()) >> 1


@contextmanager
def postgres_errors(url: str) -> Iterator[None]:
    """Turn the driver's errors into one line with no secret in it."""
    psycopg = require("psycopg", "team")
    try:
        yield
    except psycopg.Error as error:
        if isinstance(error, psycopg.ProgrammingError) and error.sqlstate is None:  # which quotes bits of the URL
            raise Error(
                "[store] catalog is not a URL that PostgreSQL takes. In a password, write % @ / as %XX."
            ) from None
        cause = " ".join(scrubbed(str(error).partition("\n")[0], url).split()).rstrip(".")
        is_denied = isinstance(error, psycopg.errors.InsufficientPrivilege | psycopg.errors.ReadOnlySqlTransaction)
        remedy = "Use a role that may do this." if is_denied else "Check [store] catalog, and that the server is up."
        raise StorageError(f"the catalogue in PostgreSQL cannot be used: {cause}. {remedy}") from None


def connect(settings: StoreSettings, schema: str) -> Any:
    psycopg = require("psycopg", "team")
    options = _PATIENCE | psycopg.conninfo.conninfo_to_dict(settings.catalog) | {"client_encoding": "utf8"}
    connection = psycopg.connect(autocommit=True, **options)
    # A writer that stalls within a transaction must not hold up the others for ever.
    connection.execute(
        f"SET search_path = {identifier(schema)}; SET default_transaction_isolation = 'read committed'; "
        f"SET idle_in_transaction_session_timeout = {int(settings.lease_seconds * 1000)}"
    )
    return connection


class PostgresStorage(Storage):
    is_remote = True
    _BEGIN_READING = (
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0"
    )
    _AMONG = {  # noqa: RUF012
        int: "= ANY(ARRAY(SELECT json_array_elements_text(?::json)::bigint))",
        str: "= ANY(ARRAY(SELECT json_array_elements_text(?::json)))",
    }

    def __init__(self, tables: TableSet, settings: Callable[[], StoreSettings], schema: str) -> None:
        super().__init__(tables)
        self._settings, self._schema = settings, schema
        self._BEGIN_WRITING = f"BEGIN; SELECT pg_advisory_xact_lock({lock_number(schema, tables.name)})"
        self._connection: Any = None
        self._exists = False

    def insert_rows(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        target = f"{table} ({', '.join(columns)})"
        if 0 < len(rows) <= _FEW_ROWS:
            marks = ", ".join([f"({', '.join('?' * len(columns))})"] * len(rows))
            self.rows(f"INSERT INTO {target} VALUES {marks}", [value for row in rows for value in row])
        elif rows:
            with self._errors(), self._connection.cursor().copy(f"COPY {target} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)

    def place(self) -> str:
        return f"{self.rows('SELECT current_database()')[0][0]}.{self._schema}"

    def scrub(self) -> None:
        with self._lock:
            if not self._open(create=False):
                return
            refusals: list[str] = []

            def note(notice: Any) -> None:
                refusals.append(notice.message_primary)

            self._connection.add_notice_handler(note)  # VACUUM only warns of a table that is another role's
            self.rows(f"VACUUM FULL {', '.join(self.tables.tables)}")
            self._connection.remove_notice_handler(note)
        if refusals:
            raise StorageError(
                f"deleted rows stay in PostgreSQL's files: {refusals[0]}. Run this as the tables' owner."
            )

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
            self._connection, self._exists = None, False

    def _errors(self) -> Any:
        return postgres_errors(self._settings().catalog)

    def _execute(self, sql: str, parameters: Sequence[Any]) -> tuple[list[str], list[Any]]:
        try:
            cursor = self._connection.execute(_with_placeholders(sql) if parameters else sql, parameters or None)
            columns = cursor.description
            return ([column.name for column in columns], cursor.fetchall()) if columns else ([], [])
        except Exception:
            with self._errors():
                raise

    def _open(self, create: bool) -> bool:
        if self._connection is not None and _has_ended(self._connection):
            self.close()
        if not self._exists:
            with self._errors():
                self._connection = self._connection or connect(self._settings(), self._schema)
                self._exists = self._migrate(create)
        return self._exists

    def _migrate(self, create: bool) -> bool:
        """All the tables are made at once, so that one GRANT covers them."""
        formats = self._formats()
        if not formats and not create:
            return False
        if not [tables for tables in TABLE_SETS if tables.migration(formats.get(tables.name, 0))]:
            return True
        execute = self._connection.execute
        with self._connection.transaction():
            execute(f"SELECT pg_advisory_xact_lock({lock_number(self._schema, 'migration')})")
            if not (formats := self._formats()):  # asked again, since another process may have got there first
                if not execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", [self._schema]).fetchall():
                    execute(f"CREATE SCHEMA {identifier(self._schema)}")
                execute("CREATE TABLE formats (name TEXT PRIMARY KEY, number BIGINT NOT NULL)")
            for tables in TABLE_SETS:
                for statement in tables.migration(formats.get(tables.name, 0)):
                    execute(_translated(statement))
                query = "INSERT INTO formats VALUES (%s, %s) ON CONFLICT (name) DO UPDATE SET number = excluded.number"
                execute(query, [tables.name, tables.format])
            for table, columns in _WITH_VALUES.items():
                execute(f"ALTER TABLE {table} {', '.join(f'ALTER {name} SET STATISTICS 0' for name in columns)}")
        return True

    def _formats(self) -> dict[str, int]:
        if ("formats",) not in self._connection.execute(_OWN_TABLES, [self._schema]).fetchall():
            return {}
        return dict(self._connection.execute(f"SELECT name, number FROM {identifier(self._schema)}.formats"))


def _has_ended(connection: Any) -> bool:
    """An idle connection gets nothing to read, but for the server's goodbye."""
    if connection.closed:
        return True
    if not hasattr(select, "poll"):  # Windows, whose select takes any socket
        return bool(select.select([connection], [], [], 0)[0])
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(0))


def _translated(statement: str) -> str:
    for pattern, replacement in _IN_POSTGRES.items():
        statement = re.sub(pattern, replacement, statement)
    return statement


@lru_cache(256)
def _with_placeholders(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")
