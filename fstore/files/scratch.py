"""Tables and files that last for one load."""

import tempfile
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import duckdb


class Scratch(ExitStack):
    """A connection, and temporary names that are cleaned up on leaving."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        super().__init__()
        self.connection = connection

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(query).fetchall()

    def columns(self, query: str) -> dict[str, str]:
        """Return a query's column names and types."""
        return {name: type for name, type, *_ in self.rows(f"DESCRIBE {query}")}

    def count(self, table: str) -> int:
        return int(self.rows(f"SELECT count(*) FROM {table}")[0][0])

    def name(self) -> str:
        """Reserve the name of a TEMP table."""
        name = f"fstore_scratch_{uuid.uuid4().hex}"
        self.callback(self._drop, name)
        return name

    def table(self, query: str) -> str:
        """Store a query's rows, and return the table's name."""
        name = self.name()
        self.connection.execute(f"CREATE TEMP TABLE {name} AS {query}")
        return name

    def stage(self, rows: Any) -> str:
        """Hand an Arrow table to DuckDB, and return its name."""
        name = f"fstore_scratch_{uuid.uuid4().hex}"
        self.connection.register(name, rows)
        self.callback(self._unregister, name)
        return name

    def file(self) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="fstore-"))) / "rows.csv"

    def _unregister(self, name: str) -> None:
        with suppress(duckdb.Error):
            self.connection.unregister(name)

    def _drop(self, name: str) -> None:
        with suppress(duckdb.Error):  # in an aborted transaction, the rollback drops it
            self.connection.execute(f"DROP TABLE IF EXISTS temp.{name}")
