"""What the encoders share: a column's categories, and finding a value among them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fstore.api import (
    MOST_COLUMNS,
    Column,
    Counts,
    Error,
    Expression,
    Input,
    listed,
    literal,
    position,
    take,
    types,
    when,
)

INFREQUENT = "infrequent"

_NUMBER = re.compile(r"\s*[-+]?(\d[\d,]*\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_NANOSECONDS = re.compile(r"\.\d{7}")
_MOST_WORDS = 0.1
_MOST_NAMED = 5


@dataclass(frozen=True)
class Categories:
    categories: list[Any]
    dtype: str

    def index(self, x: Expression) -> Expression:
        """From 0; NULL for a value that is missing or unseen."""
        return position(x, self.categories, self.dtype)

    def value(self, index: Expression) -> Expression:
        return take(index, self.categories, self.dtype)

    def slot(self, x: Expression) -> Expression:
        """Like `index`, with unseen values in one more place after the categories."""
        return self.index(x).fill(when((x.is_not_null(), len(self.categories))))

    def mapped(self, x: Expression, values: Sequence[Any], unseen: object, type: str) -> Expression:
        """The item of `values` for each category."""
        return take(self.slot(x), [*values, unseen], type)

    def is_unseen(self, x: Expression) -> Expression:
        return x.is_not_null() & self.index(x).is_null()


def counted(x: Column, limit: int | None = None) -> Counts:
    """A column's categories in order. Past `limit` it may give only that many."""
    found = x.rows.counts(x.value, limit)
    if not found.values:
        raise x.no_values()
    if types.has_nanoseconds(x.type) and (fine := next(filter(_NANOSECONDS.search, found.labels), None)):
        raise Error(
            f"{x.name} has {literal(fine)}, and a category cannot be finer than a microsecond. Cast it to text."
        )
    if types.is_text(x.type):
        warn_of_text(x, found.values, found.counts)
    return found


def warn_of_text(x: Column, texts: Sequence[str], counts: Sequence[int]) -> None:
    """Warn of distinct texts that are probably not meant as categories of their own."""
    _warn_of_numbers(x, texts, counts)
    composed = Counter(unicodedata.normalize("NFC", text) for text in texts if not text.isascii())
    if twice := [text for text, spellings in composed.items() if spellings > 1]:
        x.call.warn(
            f"{x.name} has {literal(twice[0])} in two Unicode forms, which look alike but are separate categories. "
            "Merge them with nfc_normalize(...)."
        )


def warn_of_unlisted(x: Column, unlisted: Sequence[Any], unmet: Sequence[Any], may_be_subset: bool) -> None:
    """Warn of values that the user's list lacks. If a subset is usual, only when a listed one never occurs, too."""
    if unlisted and (unmet or not may_be_subset):
        never = f", and never {listed(map(literal, unmet), _MOST_NAMED)}" if unmet else ""
        x.call.warn(
            f"{x.name} has {listed(map(literal, unlisted), _MOST_NAMED)}, which categories lacks{never}. "
            "What is not listed counts as unseen, so check the list."
        )


def checked_counts(x: Column, known: Categories, may_be_subset: bool) -> list[int]:
    """How often each category that the user listed occurs. Warns of the values that the list lacks."""
    index = known.index(x.value)
    found = x.rows.where(x.value.is_not_null()).query(
        {"place": index, "other": when((index.is_null(), x.value))},
        "SELECT place, other, count(*) AS n FROM rows GROUP BY place, other ORDER BY other",
    )
    by_place = {row["place"]: row["n"] for row in found.select(["place", "n"]).drop_null().to_pylist()}
    unmet = [value for at, value in enumerate(known.categories) if at not in by_place]
    warn_of_unlisted(x, found["other"].drop_null().to_pylist(), unmet, may_be_subset)
    return [by_place.get(at, 0) for at in range(len(known.categories))]


def _warn_of_numbers(x: Column, texts: Sequence[str], counts: Sequence[int]) -> None:
    """Warn if a column looks like a number that was read as text because of a few other values."""
    words: list[str] = []
    rows, allowed = 0, _MOST_WORDS * sum(counts)
    for text, count in zip(texts, counts, strict=True):
        if text != INFREQUENT and not _NUMBER.fullmatch(text):
            words.append(text)
            rows += count
            if rows > allowed and len(words) > 1:
                return
    if words and (rows <= allowed or len(texts) > 2):  # one word, however frequent, may stand for what is missing
        x.call.warn(
            f"{x.name} is text, though it mostly holds numbers (not {literal(words[0])}), so each number is a "
            "category. If it is an amount, correct that value or list it under null for its source."
        )


def given(x: Column, categories: Sequence[Any]) -> Categories:
    """Categories that the user listed, in their order."""
    if not categories or None in categories or len(set(categories)) < len(categories):
        raise Error("categories must be a list of distinct values, with no NULL.")
    if types.is_text(x.type) != isinstance(categories[0], str) and (types.is_text(x.type) or types.is_numeric(x.type)):
        raise Error(
            f"{x.name} is {types.spoken(x.type)}, but categories holds {literal(categories[0])}. Make "
            "them the same type."
        )
    if types.is_integer(x.type):  # a category need not fit the column's own type
        return Categories(list(categories), "HUGEINT" if isinstance(categories[0], int) else "DOUBLE")
    return Categories(list(categories), "VARCHAR" if x.type == types.NULL else x.type)


def labels_of(categories: Sequence[Any]) -> list[str]:
    """The text of categories that the user listed."""
    return [str(value).lower() if isinstance(value, bool) else str(value) for value in categories]


def refuse_width(columns: int, output: str, remedy: str) -> None:
    if columns > MOST_COLUMNS and output == "columns":
        raise Error(f"would give more than the limit of {MOST_COLUMNS:,} columns. {remedy}, or set output := 'sparse'.")


def refusing_unseen(x: Input, index: Expression) -> Expression:
    """The index, or an error at a value that has none."""
    failure = x.call.fail(
        f"{x.name} has the value '", x, "', which was not seen at fit. Refit, or set handle_unknown := 'ignore'."
    )
    return when((x.is_not_null() & index.is_null(), failure), otherwise=index).cast("INTEGER")
