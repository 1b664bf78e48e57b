"""What the encoders share: a column's categories, and finding a value among them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fstore.api import Column, Counts, Error, Expression, Input, literal, position, take, types, when

_NUMBER = re.compile(r"\s*[-+]?(\d[\d,]*\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_MOSTLY = 0.9


@dataclass(frozen=True)
class Categories:
    categories: list[Any]
    dtype: str

    def index(self, x: Expression) -> Expression:
        """From 0; NULL for a value that is missing or unseen."""
        return position(x, self.categories, self.dtype)

    def value(self, index: Expression) -> Expression:
        return take(index, self.categories, self.dtype)

    def is_unseen(self, x: Expression) -> Expression:
        return x.is_not_null() & self.index(x).is_null()


def counted(x: Column) -> Counts:
    """A column's categories in order. Warns if it looks like a number that was read as text."""
    found = x.counts
    if not found.values:
        raise x.no_values()
    if types.is_text(x.type):
        words = [
            (text, count) for text, count in zip(found.values, found.counts, strict=True) if not _NUMBER.fullmatch(text)
        ]
        is_mostly_numbers = (
            sum(count for _, count in words) <= (1 - _MOSTLY) * sum(found.counts)
            or len(words) == 1 < len(found.values) - 1
        )
        if words and is_mostly_numbers:
            x.call.warn(
                f"{x.name} is text, though it mostly holds numbers (not {literal(words[0][0])}), so each number is a "
                "category. If it is an amount, correct that value or list it under null for its source."
            )
    return found


def given(x: Column, categories: Sequence[Any]) -> Categories:
    """Categories that the user listed, in their order."""
    if not categories or None in categories or len(set(categories)) < len(categories):
        raise Error("categories must be a list of distinct values, with no NULL.")
    if types.is_text(x.type) != isinstance(categories[0], str) and (types.is_text(x.type) or types.is_numeric(x.type)):
        raise Error(
            f"{x.name} is {types.spoken(x.type)}, but categories holds {literal(categories[0])}. Make "
            "them the same type."
        )
    is_wider = types.is_integer(x.type) and not isinstance(categories[0], int)
    return Categories(list(categories), "DOUBLE" if is_wider else "VARCHAR" if x.type == types.NULL else x.type)


def refusing_unseen(x: Input, index: Expression) -> Expression:
    """The index, or an error at a value that has none."""
    failure = x.call.fail(
        f"{x.name} has the value '", x, "', which was not seen at fit. Refit, or set handle_unknown := 'ignore'."
    )
    return when((x.is_not_null() & index.is_null(), failure), otherwise=index).cast("INTEGER")
