"""A column for each category."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fstore.api import (
    MOST_COLUMNS,
    Column,
    ColumnOperator,
    Count,
    Error,
    Expression,
    Input,
    Output,
    Outputs,
    Range,
    Share,
    position,
    sql,
    when,
)
from fstore_plugins.encoding.categories import Categories, counted, given, refusing_unseen

_MOST_COMPARED = 40
"""Up to here each column compares the value itself; beyond, all share one lookup."""


@dataclass(frozen=True)
class Vocabulary(Categories):
    labels: list[str]
    infrequent_categories: list[Any]


@dataclass(frozen=True)
class OneHot(ColumnOperator[Vocabulary]):
    """A column of 0 or 1 for each category, in sorted order. An unseen or missing value is all zeros.

    Categories rarer than `min_frequency` (a count or a share), or beyond the `max_categories` most frequent, share
    the column `infrequent`, which counts among those; `handle_unknown := 'infrequent'` sends unseen values there too.
    `missing := 'column'` adds the column `missing`. `output := 'sparse'` gives one column, the list of set positions.
    """

    name = "fe_onehot"
    example = "SELECT fe_onehot(color) FROM (VALUES ('blue'), ('red'), ('green')) t(color)"
    accepts = "values"

    categories: tuple[Any, ...] | None = None
    drop: Literal["first", "if_binary"] | None = None
    handle_unknown: Literal["ignore", "error", "infrequent"] = "ignore"
    min_frequency: Count | Share | None = None
    max_categories: Annotated[int, Range(2)] | None = None
    missing: Literal["zeros", "column"] = "zeros"
    output: Literal["columns", "sparse"] = "columns"

    def fit(self, x: Column) -> Vocabulary:
        is_limited = self.min_frequency is not None or self.max_categories is not None
        if self.categories is None:
            found = counted(x)
            known, labels, counts = Categories(found.values, x.type), found.labels, found.counts
        else:
            known = given(x, self.categories)
            labels = [str(value).lower() if isinstance(value, bool) else str(value) for value in known.categories]
            by_value = dict(zip(x.counts.values, x.counts.counts, strict=True)) if is_limited else {}
            counts = [by_value.get(value, 0) for value in known.categories]
        rare = infrequent(counts, self.min_frequency, self.max_categories)
        kept = [at for at in range(len(counts)) if at not in rare]
        if len(kept) > MOST_COLUMNS and self.output == "columns":
            raise Error(
                f"would give {len(kept):,} columns, and the limit is {MOST_COLUMNS:,}. "
                "Set max_categories, use fe_hash, "
                "or set output := 'sparse'."
            )
        values = known.categories
        return Vocabulary(
            [values[at] for at in kept], known.dtype, [labels[at] for at in kept], [values[at] for at in sorted(rare)]
        )

    def _suffixes(self, state: Vocabulary) -> tuple[list[str], int]:
        """Every column's suffix, and how many are dropped from the front."""
        has_infrequent = bool(state.infrequent_categories) or self.handle_unknown == "infrequent"
        suffixes = [*state.labels, *["infrequent"] * has_infrequent]
        dropped = self.drop == "first" or (self.drop == "if_binary" and len(suffixes) == 2)
        return [*suffixes, *["missing"] * (self.missing == "column")], int(dropped)

    def apply(self, x: Input, state: Vocabulary) -> Outputs:
        suffixes, dropped = self._suffixes(state)
        count, index = len(state.categories), state.index(x)
        if self.handle_unknown == "infrequent":
            index = index.fill(when((x.is_not_null(), count)))
        elif state.infrequent_categories:
            index = index.fill(when((position(x, state.infrequent_categories, state.dtype).is_not_null(), count)))
        if self.handle_unknown == "error":
            index = refusing_unseen(x, index)
        if self.missing == "column":
            index = when((x.is_null(), len(suffixes) - 1), otherwise=index)
        if self.output == "sparse":
            return when((index >= dropped, sql("[{}]", index - dropped)), otherwise=sql("[]")).cast("INTEGER[]")
        is_plain = len(suffixes) == count <= _MOST_COMPARED and self.handle_unknown != "error"
        tests = [x.same(state.categories[at]) if is_plain else index.same(at) for at in range(dropped, len(suffixes))]
        return [Output(test.cast("TINYINT"), suffix) for test, suffix in zip(tests, suffixes[dropped:], strict=True)]

    def invert(self, outputs: Sequence[Expression], state: Vocabulary) -> Expression:
        _, dropped = self._suffixes(state)
        if self.output == "sparse":
            index = sql("{}[1]", outputs[0]) + dropped
        else:
            index = when(*((value > 0.5, at) for at, value in enumerate(outputs, dropped)))
        return state.value(index.fill(0) if dropped else index)

    def signals(self, x: Input, state: Vocabulary) -> Mapping[str, Expression]:
        return {"unseen": Categories([*state.categories, *state.infrequent_categories], state.dtype).is_unseen(x)}

    @classmethod
    def summary(cls, state: Vocabulary) -> Mapping[str, Any]:
        return {"categories": state.categories} | (
            {"infrequent": state.infrequent_categories} if state.infrequent_categories else {}
        )


def infrequent(counts: Sequence[int], min_frequency: float | None, max_categories: int | None) -> set[int]:
    """Which categories are pooled, by scikit-learn's rule."""
    least = min_frequency * sum(counts) if isinstance(min_frequency, float) else min_frequency or 0
    rare = {at for at, count in enumerate(counts) if count < least}
    if max_categories is not None and len(counts) - len(rare) + 1 > max_categories:
        rare.update(sorted(range(len(counts)), key=counts.__getitem__)[: len(counts) - max_categories + 1])
    return rare
