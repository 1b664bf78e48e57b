"""A query's values made fit for CSV or JSON."""

from typing import Any

import duckdb

from fstore.api.quoting import identifier, literal
from fstore.files.layout import distinct_names
from fstore.files.text import guarded, guarded_name


def for_csv(connection: duckdb.DuckDBPyConnection, query: str) -> str:
    """Guard the text that a spreadsheet would run, or that would not read back the same."""
    names, types, rows = _bind(connection, query)
    columns = [f"c{at}" for at in range(len(names))]
    values = [
        guarded(f"CAST({column} AS VARCHAR)") if type.id in ("varchar", "enum", "blob", "union", "variant") else column
        for column, type in zip(columns, types, strict=True)
    ]
    # A row of nothing but empty cells would be skipped as a blank line.
    all_null = " AND ".join(f"{column} IS NULL" for column in columns)
    values[0] = f"CASE WHEN {all_null} THEN 'NA' ELSE CAST({values[0]} AS VARCHAR) END"
    return _select(values, [guarded_name(name) for name in names], rows)


def for_json(connection: duckdb.DuckDBPyConnection, query: str) -> str:
    """Turn NaN and infinity, which JSON lacks, into null."""
    names, types, rows = _bind(connection, query)
    return _select([_finite(f"c{at}", type, 0) for at, type in enumerate(types)], names, rows)


def _bind(connection: duckdb.DuckDBPyConnection, query: str) -> tuple[list[str], list[Any], str]:
    """Return a query's names and types, and a FROM item that calls its columns c0, c1..."""
    described = connection.execute(f"DESCRIBE {query}").fetchall()
    rows = f"({query}) AS rows({', '.join(f'c{at}' for at in range(len(described)))})"
    types = connection.sql(f"FROM {rows}").types
    return distinct_names(row[0] for row in described), types, rows


def _select(values: list[str], names: list[str], rows: str) -> str:
    items = (f"{value} AS {identifier(name)}" for value, name in zip(values, names, strict=True))
    return f"SELECT {', '.join(items)} FROM {rows}"


def _finite(value: str, type: Any, depth: int) -> str:
    if "DOUBLE" not in str(type) and "FLOAT" not in str(type):
        return value
    item = f"item{depth}"
    match type.id:
        case "double" | "float":
            return f"CASE WHEN isfinite({value}) THEN {value} END"
        case "list" | "array":
            return f"list_transform({value}, lambda {item}: {_finite(item, type.children[0][1], depth + 1)})"
        case "map":
            values = (
                f"list_transform(map_values({value}), lambda {item}: {_finite(item, type.children[1][1], depth + 1)})"
            )
            return f"map(map_keys({value}), {values})"
        case "struct" | "tuple":
            fields = [
                (name, _finite(f"struct_extract_at({value}, {at})", child, depth))
                for at, (name, child) in enumerate(type.children, 1)
            ]
            if type.id == "tuple":
                return f"CASE WHEN {value} IS NOT NULL THEN row({', '.join(field for _, field in fields)}) END"
            pairs = ", ".join(f"{literal(name)}: {field}" for name, field in fields)
            return f"CASE WHEN {value} IS NOT NULL THEN {{{pairs}}} END"
    return value
