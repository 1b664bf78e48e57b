"""A source's pushed rows, as further parts after its files: one for each day on which rows were pushed."""

import datetime as dt
import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import duckdb
import pyarrow as pa

from fstore.api import types
from fstore.api.quoting import identifier, literal
from fstore.api.sources import Part
from fstore.files.cache import digest
from fstore.files.casts import exact_cast
from fstore.files.loading import SCHEMA
from fstore.files.parquet import PART, ROW
from fstore.files.scratch import Scratch
from fstore.files.source import Source

PREFIX = "pushed:"
"""How the name of such a part begins."""


class PushedRows(Protocol):
    """The journal, which is built in a layer above this one."""

    def state(self, source: str) -> tuple[int, int]: ...

    def values(self, source: str, last: int) -> list[tuple[int, str]]: ...


@dataclass(frozen=True)
class PushedTable:
    """The pushed rows that count, which are those that no file's row and no later push replaces."""

    name: str
    parts: list[Part]

    def select(self, parts: Collection[str] | None, part_column: str | None) -> str:
        named = f", {PART} AS {identifier(part_column)}" if part_column else ""
        where = "" if parts is None else f" WHERE {PART} IN ({', '.join(map(literal, parts)) or 'NULL'})"
        return f"SELECT * EXCLUDE ({PART}, {ROW}){named} FROM {self.name}{where}"


class PushedTables:
    def __init__(self, connection: duckdb.DuckDBPyConnection, journal: PushedRows) -> None:
        self._connection, self._journal = connection, journal
        self._made: dict[str, tuple[object, PushedTable]] = {}

    def table(self, source: Source, state: tuple[int, int], files: str, stamp: str) -> PushedTable:
        """`files` is a SELECT of the source's other rows, and `stamp` changes when they do."""
        with Scratch(self._connection) as scratch:
            columns = scratch.columns(files)
            [(catalog,)] = scratch.rows("SELECT current_database()")
            schema = f"{identifier(catalog)}.{SCHEMA}"
            name = f"pushed_{digest([source.name, source.options, list(columns.items())])[:16]}"
            # The comment goes with the table, as when a transaction is rolled back.
            made = digest([state, stamp])
            is_there = scratch.rows(f"FROM duckdb_tables() WHERE table_name = '{name}' AND comment = '{made}'")
            if not is_there or self._made.get(name, (None,))[0] != made:
                scratch.rows(f"CREATE SCHEMA IF NOT EXISTS {schema}")
                self._create(f"{schema}.{name}", source, state[0], files, columns)
                scratch.rows(f"COMMENT ON TABLE {schema}.{name} IS '{made}'")
                digests = f"SELECT {PART}, sum(hash({ROW}))::VARCHAR FROM {schema}.{name} GROUP BY ALL ORDER BY 1"
                parts = [Part(part, digest([total, list(columns.items())])) for part, total in scratch.rows(digests)]
                self._made[name] = made, PushedTable(f"{schema}.{name}", parts)
        return self._made[name][1]

    def _create(self, table: str, source: Source, last: int, files: str, columns: Mapping[str, str]) -> None:
        day = f"make_timestamp({ROW})::DATE::VARCHAR"
        rows = f"SELECT {typed_items(columns, source)}, {ROW}, '{PREFIX}' || {day} AS {PART} FROM __fstore_pushed"
        if key := ", ".join(map(identifier, source.options.get("key", ()))):
            rows = f"""
                SELECT pushed.* FROM (FROM ({rows}) QUALIFY {ROW} = max({ROW}) OVER (PARTITION BY {key})) AS pushed
                ANTI JOIN (SELECT {key} FROM ({files})) USING ({key})"""
        self._connection.register("__fstore_pushed", as_table(self._journal.values(str(source.name).lower(), last)))
        try:
            self._connection.execute(f"CREATE OR REPLACE TABLE {table} AS {rows} ORDER BY {ROW}")
        finally:
            self._connection.unregister("__fstore_pushed")


VALUE = "__fstore_json"
"""The column that `typed_items` reads."""


def as_table(rows: Collection[tuple[int, str]]) -> pa.Table:
    """Numbered JSON objects, as the columns ROW and VALUE."""
    numbers, values = zip(*rows, strict=True) if rows else ((), ())
    return pa.table({ROW: pa.array(numbers, pa.int64()), VALUE: pa.array(values, pa.large_string())})


def field_text(name: str, value: str = VALUE) -> str:
    """SQL for one field of a JSON object, as text."""
    return f"json_extract_string({value}, {literal('/' + name.lower().replace('~', '~0').replace('/', '~1'))})"


def typed_items(columns: Mapping[str, str], source: Source) -> str:
    """A select list that gives these columns from JSON objects, whose names are in lower case."""
    items = []
    for name, type in columns.items():
        text = field_text(name)
        if types.is_nested(type):
            value = f"CAST(CAST({text} AS JSON) AS {type})"
        else:
            value = (
                f"CAST({text} AS {type})" if types.is_text(type) else exact_cast(text, "VARCHAR", type, name, source)
            )
        items.append(f"{value} AS {identifier(name)}")
    return ", ".join(items)


def _as_text(value: Any) -> str:
    """What DuckDB casts back to the value."""
    return "".join(f"\\x{byte:02X}" for byte in value) if isinstance(value, bytes) else str(value)


to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"), default=_as_text).encode
"""A row as the JSON object that `typed_items` reads."""


def rows_to_json(rows: Sequence[Mapping[str, Any]], names: Sequence[str]) -> list[str]:
    """`to_json` of each row, with its names in lower case. It goes column by column, which takes half the time."""
    fields = ",".join(to_json(name.lower()).replace("%", "%%") + ":%s" for name in names)
    columns = (_column_to_json([row[name] for row in rows]) for name in names)
    template = "{" + fields + "}"
    return [template % values for values in zip(*columns, strict=True)]


def _column_to_json(values: Sequence[Any]) -> Iterable[object]:
    """Things whose `str` is each value's JSON."""
    kinds = set(map(type, values))
    if kinds == {int} or (kinds == {float} and math.isfinite(sum(values))):
        return values
    if kinds == {dt.datetime}:
        return [f'"{value.isoformat(" ")}"' for value in values]
    return map(to_json, values)
