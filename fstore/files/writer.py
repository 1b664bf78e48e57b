"""Query results as files."""

from pathlib import Path

import duckdb

from fstore.api.quoting import literal


def write(connection: duckdb.DuckDBPyConnection, query: str, path: Path, format: str | None = None) -> int:
    """Write a query's rows to `path`, whole or not at all, and return how many. The format defaults to the suffix's."""
    kind = format or path.suffix[1:]
    return int(connection.execute(f"COPY ({query}) TO {literal(str(path))} (FORMAT {kind})").fetchall()[0][0])
