"""Tables in DuckDB that are made once for each state of what they come from."""

from collections.abc import Callable
from typing import Any, TypeVar

import duckdb

from fstore.api.quoting import identifier
from fstore.files.cache import json_digest
from fstore.files.loading import SCHEMA
from fstore.files.scratch import Scratch

T = TypeVar("T")


class RowTables:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._scratch = Scratch(connection)
        self._made: dict[str, tuple[str, Any]] = {}

    def made(self, purpose: object, state: object, make: Callable[[str], T]) -> T:
        """What `make` returned when it created or replaced the table whose name it was given.

        Each purpose has one name, so that earlier SQL stays valid and old rows are freed.
        """
        name, wanted, rows = f"rows_{json_digest(purpose)[:16]}", json_digest(state), self._scratch.rows
        # The comment goes with the table, as when a transaction is rolled back.
        is_there = f"FROM duckdb_tables() WHERE table_name = '{name}' AND comment = '{wanted}'"
        if self._made.get(name, (None,))[0] != wanted or not rows(is_there):
            schema = f"{identifier(rows('SELECT current_database()')[0][0])}.{SCHEMA}"
            rows(f"CREATE SCHEMA IF NOT EXISTS {schema}")
            self._made.pop(name, None)
            result = make(f"{schema}.{name}")
            rows(f"COMMENT ON TABLE {schema}.{name} IS '{wanted}'")
            self._made[name] = wanted, result
        found: T = self._made[name][1]
        return found
