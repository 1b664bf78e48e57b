"""Values that `forget` has erased, which stay out. They are known only by a keyed hash."""

import hashlib
from collections.abc import Callable, Collection, Mapping
from typing import Any

from fstore.api import types
from fstore.api.quoting import identifier, literal
from fstore.files import Source
from fstore.files.scratch import Scratch
from fstore.state.catalog import Catalog

HashesByColumn = Mapping[str, Collection[str]]
"""By a column's name in lower case."""


def hashes_of(source: Source, catalog: Catalog) -> HashesByColumn:
    """Rows that are given at apply are the caller's own, and are left alone."""
    return {} if source.is_replacement else catalog.index().forgotten.get((source.name or source.path).lower(), {})


def hashed(value: str, type: str, secret: str) -> str:
    """SQL for a value's hash. A whole number has the same in every type, since a column's may widen."""
    text = f"CAST({value} AS VARCHAR)"
    if types.is_numeric(type) and not types.is_integer(type):
        whole = f"CAST(TRY_CAST({value} AS HUGEINT) AS VARCHAR)"
        text = f"coalesce(CASE WHEN {value} = trunc({value}) THEN {whole} END, CAST({value}::DOUBLE AS VARCHAR))"
    return f"sha256({literal(secret)} || {text})"


def hasher(type: str, secret: str) -> Callable[[Any], str] | None:
    """`hashed` in Python, for the types whose text is sure to be DuckDB's."""
    if types.is_integer(type) or type in ("VARCHAR", "UUID"):
        return lambda value: hashlib.sha256(f"{secret}{value}".encode()).hexdigest()
    return None


def is_forgotten(
    scratch: Scratch, rows: str, columns: Mapping[str, str], hashes: HashesByColumn, secret: str
) -> str | None:
    """A condition, never NULL, for those of the rows that have a forgotten value. None if none has."""
    tests = []
    for name, type in columns.items():
        if own := hashes.get(name.lower()):
            column = identifier(name)
            found = scratch.rows(f"""
                SELECT CAST({column} AS VARCHAR) FROM (SELECT DISTINCT {column} FROM ({rows}))
                WHERE {hashed(column, type, secret)} IN (SELECT unnest({literal(list(own))})) ORDER BY 1""")
            if found:
                tests.append(f"CAST({column} AS VARCHAR) IN ({', '.join(literal(text) for (text,) in found)})")
    return f"coalesce({' OR '.join(tests)}, false)" if tests else None
