"""Which texts a collation takes as equal. No type shows a collation, so SQL finds it out by comparing some samples."""

import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from fstore.api.expression import Expression, joined, sql, when

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SAMPLE = "a\u00e9"
VARIANTS = {"lower": "A\u00e9", "strip_accents": "ae", "nfc_normalize": "ae\u0301"}
"""Other spellings of the sample, by the function that removes the difference."""

Finder = Callable[[str, Sequence[str | None]], list[int | None]]
"""Given the `rules` of some texts, and the texts, the place of each among some keys."""


def is_collated(x: Expression) -> Expression:
    """Whether a text's collation ignores case, accents or Unicode forms. DuckDB settles it before it reads a row."""
    return sql("{} IN ({}, {}, {})", _sample_like(x), *VARIANTS.values(), type="BOOLEAN")


def rules(x: Expression) -> Expression:
    """The names of the functions that `one_spelling` applies, with spaces between them."""
    names = (when((_sample_like(x).eq(variant), f"{name} "), otherwise="") for name, variant in VARIANTS.items())
    return joined("concat(", names, ", ", ")", "VARCHAR")


def one_spelling(x: Expression) -> Expression:
    """A text that has the same bytes for all that the collation of `x` takes as equal."""
    spelt = x
    for name, variant in VARIANTS.items():
        spelt = when((_sample_like(x).eq(variant), sql(name + "({})", spelt)), otherwise=spelt)
    return spelt


def finder(connection: "DuckDBPyConnection", keys: Sequence[str]) -> Finder:
    cursor, lock = connection.cursor(), threading.Lock()  # the connection is in the middle of the query that asks

    def spelt(names: str, texts: Sequence[str | None]) -> list[str | None]:
        item = "x"
        for name in names.split():
            item = f"{name}({item})"
        with lock:
            [(found,)] = cursor.execute(f"SELECT list_transform(?::VARCHAR[], lambda x: {item})", [texts]).fetchall()
        return list(found)

    @cache
    def places(names: str) -> dict[str | None, int]:
        """Of keys that are equal, the first counts, as in a CASE."""
        return {key: at for at, key in reversed(list(enumerate(spelt(names, keys)))) if key is not None}

    return lambda names, texts: list(map(places(names).get, spelt(names, texts)))


def _sample_like(x: Expression) -> Expression:
    """The sample, with the collation of `x`."""
    return sql("CASE WHEN false THEN {} ELSE {} END", x, SAMPLE)
