"""Whether DuckDB compares some text by its bytes, as Python and the online store do."""

import re
import uuid
from collections.abc import Sequence

from fstore.api.collation import SAMPLE, VARIANTS
from fstore.api.quoting import identifier, literal
from fstore.engine.database import Database


def is_collated(key: str) -> str:
    """SQL for whether the collation of a value of any type ignores case, accents or Unicode forms."""
    return f"(left(concat({key}), 0) || {literal(SAMPLE)} IN ({', '.join(map(literal, VARIANTS.values()))}))"


def is_sorted_by_language(key: str) -> str:
    """SQL for whether a value's collation puts small letters among the capitals, as every language's does."""
    return f"(left(concat({key}), 0) || 'a' < 'Z')"


def collated_columns(names: Sequence[str], rows: str, database: Database) -> list[str]:
    """Those of a query's text columns that have such a collation. No row is read."""
    if not names:
        return []
    tests = ", ".join(is_collated(f"own.{identifier(name)}") for name in names)
    [found] = database.rows(f"SELECT {tests} FROM (SELECT 1) LEFT JOIN (FROM ({rows}) LIMIT 0) AS own ON true")
    return [name for name, collated in zip(names, found, strict=True) if collated]


def collations(names: Sequence[str], rows: str, database: Database) -> dict[str, str]:
    """The collation, such as nocase, of each of a query's text columns that has one. Only a table's SQL shows it."""
    if not names:
        return {}
    table = f"collations_{uuid.uuid4().hex}"
    items = ", ".join(f"{identifier(name)} AS c{at}" for at, name in enumerate(names))
    database.rows(f"CREATE TEMP TABLE {table} AS SELECT {items} FROM ({rows}) LIMIT 0")
    [(sql,)] = database.rows(f"SELECT sql FROM duckdb_tables() WHERE table_name = '{table}'")
    database.rows(f"DROP TABLE {table}")
    return {names[int(at)]: rule for at, rule in re.findall(r"c(\d+) VARCHAR COLLATE ([\w.]+)", sql)}
