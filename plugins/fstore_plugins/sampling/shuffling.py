"""Seeded shuffles in SQL that give the same result in every scan, on every machine and in every DuckDB release."""

from collections.abc import Sequence

from fstore.api import ColumnRef, Table, identifier, types

ROW = "__fe_source_row"
RANK = "__fe_rank"


def numbered(table: Table) -> str:
    """The table with its rows' positions in the column `ROW`."""
    return f"(SELECT *, row_number() OVER () AS {ROW} FROM {table.sql})"


def ranked(table: Table) -> str:
    """Like `numbered`, with also `RANK`, the row's place when sorted by all its columns.

    A join or an aggregate gives its rows in another order each time. Shuffling by position would then put a row on
    one side when fitting and on the other when writing, so shuffles go by this rank.
    """
    columns = ", ".join(map(identifier, table.columns))
    return f"(SELECT *, row_number() OVER (ORDER BY {columns}, {ROW}) AS {RANK} FROM {numbered(table)})"


def uniform(text: str, seed: int) -> str:
    """SQL for a number in [0, 1) that depends only on a value's text and the seed."""
    return f"((md5_number('{seed}:' || {text}) >> 75)::DOUBLE / 9007199254740992)"


def key_text(key: Sequence[ColumnRef]) -> str:
    """SQL for a key as text, in which 7 and 7.0 are alike."""
    texts = (
        f"regexp_replace({ref.sql}::VARCHAR, '\\.0+$', '')" if types.is_numeric(ref.type) else f"{ref.sql}::VARCHAR"
        for ref in key
    )
    return f"to_json([{', '.join(texts)}])::VARCHAR"
