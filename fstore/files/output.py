"""A query's values made fit for Parquet, CSV or JSON."""

from collections.abc import Sequence

import duckdb

from fstore.api import types
from fstore.api.errors import Error
from fstore.api.quoting import identifier, literal
from fstore.api.types import DataType
from fstore.files.layout import distinct_names
from fstore.files.text import guarded, guarded_name

LACKED_BY_PARQUET = ("HUGEINT", "UHUGEINT", "INTERVAL", "TIME WITH TIME ZONE")
"""The types whose values DuckDB would round or refuse, in writing them to Parquet."""


def for_parquet(query: str, columns: Sequence[tuple[str, str]], as_text: bool) -> str:
    """Select the rows so that Parquet holds each value exactly, and a cast to its column's type gives it back.

    What Parquet lacks goes as text. Unless `as_text`, a HUGEINT or INTERVAL column takes Parquet's nearest type, which
    other programs can use, and a value that this cannot hold is a conversion error.
    """
    values = []
    for at, (name, text) in enumerate(columns, 1):
        value, type = f"#{at}", types.parse(text)
        if any(part.name == "STRUCT" and not part.fields for part in type.walk()):
            raise Error(f"Parquet cannot hold {name}, which has a struct with no fields. Leave the column out.")
        if type.name in ("HUGEINT", "UHUGEINT") and not as_text:
            value = f"CAST({value} AS BIGINT)"
        elif type.name == "INTERVAL" and not as_text:
            # Parquet has months, days and milliseconds, each in 32 bits and none negative.
            fits = rf"NOT regexp_matches({value}::VARCHAR, '-|\.\d{{4}}') AND hour({value}) < 1193"
            value = f"CASE WHEN {fits} THEN {value} ELSE CAST('not ' || {value}::VARCHAR AS INTERVAL) END"
        elif type.holds(*LACKED_BY_PARQUET):
            value = f"CAST({value} AS {type.with_text_for(lambda part: part.name in LACKED_BY_PARQUET)})"
        values.append(value)
    if all(value.startswith("#") for value in values):
        return query
    return _select(values, distinct_names(name for name, _ in columns), f"({query})")


def for_csv(connection: duckdb.DuckDBPyConnection, query: str) -> str:
    """Guard the text that a spreadsheet would run, or that would not read back the same."""
    names, kinds, rows = _bind(connection, query)
    columns = [f"c{at}" for at in range(len(names))]
    texts = ("VARCHAR", "JSON", "ENUM", "BLOB", "UNION", "VARIANT")
    values = [
        guarded(f"CAST({column} AS VARCHAR)") if type.name in texts else column
        for column, type in zip(columns, kinds, strict=True)
    ]
    # A row of nothing but empty cells would be skipped as a blank line.
    all_null = " AND ".join(f"{column} IS NULL" for column in columns)
    values[0] = f"CASE WHEN {all_null} THEN 'NA' ELSE CAST({values[0]} AS VARCHAR) END"
    return _select(values, [guarded_name(name) for name in names], rows)


def for_json(connection: duckdb.DuckDBPyConnection, query: str) -> str:
    """Turn NaN and infinity, which JSON lacks, into null."""
    names, kinds, rows = _bind(connection, query)
    return _select([_finite(f"c{at}", type, 0) for at, type in enumerate(kinds)], names, rows)


def _bind(connection: duckdb.DuckDBPyConnection, query: str) -> tuple[list[str], list[DataType], str]:
    """Return a query's names and types, and a FROM item that calls its columns c0, c1..."""
    described = connection.execute(f"DESCRIBE {query}").fetchall()
    rows = f"({query}) AS rows({', '.join(f'c{at}' for at in range(len(described)))})"
    return distinct_names(row[0] for row in described), [types.parse(row[1]) for row in described], rows


def _select(values: list[str], names: list[str], rows: str) -> str:
    items = (f"{value} AS {identifier(name)}" for value, name in zip(values, names, strict=True))
    return f"SELECT {', '.join(items)} FROM {rows}"


def _finite(value: str, type: DataType, depth: int) -> str:
    if not type.holds("DOUBLE", "FLOAT"):
        return value
    item = f"item{depth}"
    match type.name:
        case "DOUBLE" | "FLOAT":
            return f"CASE WHEN isfinite({value}) THEN {value} END"
        case "LIST" | "ARRAY":
            return f"list_transform({value}, lambda {item}: {_finite(item, type.item, depth + 1)})"
        case "MAP":
            values = (
                f"list_transform(map_values({value}), lambda {item}: {_finite(item, type.fields[1][1], depth + 1)})"
            )
            return f"map(map_keys({value}), {values})"
        case "STRUCT" | "TUPLE":
            fields = [
                (name, _finite(f"struct_extract_at({value}, {at})", child, depth))
                for at, (name, child) in enumerate(type.fields, 1)
            ]
            if type.name == "TUPLE":
                return f"CASE WHEN {value} IS NOT NULL THEN row({', '.join(field for _, field in fields)}) END"
            pairs = ", ".join(f"{literal(name)}: {field}" for name, field in fields)
            return f"CASE WHEN {value} IS NOT NULL THEN {{{pairs}}} END"
    return value
