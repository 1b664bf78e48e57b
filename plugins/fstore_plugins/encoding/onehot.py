"""A column for each category."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fstore.api import (
    MOST_COLUMNS,
    Column,
    ColumnOperator,
    Count,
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
from fstore_plugins.encoding.categories import (
    INFREQUENT,
    Categories,
    checked_counts,
    counted,
    given,
    labels_of,
    refuse_width,
    refusing_unseen,
)
from fstore_plugins.encoding.frequency import Pooled, pooled

_MOST_COMPARED = 40
"""Up to here each column compares the value itself; beyond, all share one lookup."""


@dataclass(frozen=True)
class OneHot(ColumnOperator[Pooled]):
    """A column of 0 or 1 for each category, in sorted order. An unseen or missing value is all zeros."""

    name = "fe_onehot"
    example = "SELECT fe_onehot(color) FROM (VALUES ('blue'), ('red'), ('green')) t(color)"
    accepts = "values"

    categories: tuple[Any, ...] | None = None
    """The categories and their order. By default, those met, sorted."""
    drop: Literal["first", "if_binary"] | None = None
    """Leave out the first column, always or when there are two."""
    handle_unknown: Literal["ignore", "error", "infrequent"] = "ignore"
    """An unseen value is all zeros, an error, or counted as `infrequent`."""
    min_frequency: Count | Share | None = None
    """Categories with fewer rows, or a smaller share, go in the column `infrequent`."""
    max_categories: Annotated[int, Range(2)] | None = None
    """The most columns to give, `infrequent` included. The most frequent categories keep their own."""
    missing: Literal["zeros", "column"] = "zeros"
    """A missing value is all zeros, or sets the column `missing`."""
    output: Literal["columns", "sparse"] = "columns"
    """Sparse is one column, the list of set positions."""

    def fit(self, x: Column) -> Pooled:
        if self.categories is None:
            is_bounded = self.output == "sparse" or self.min_frequency or self.max_categories
            found = counted(x, None if is_bounded else MOST_COLUMNS + 2)  # too many, even if one is dropped
            known, labels, counts = Categories(found.values, x.type), found.labels, found.counts
        else:
            known, labels = given(x, self.categories), labels_of(self.categories)
            counts = checked_counts(x, known, may_be_subset=True)
        state = pooled(known, labels, counts, self.min_frequency, self.max_categories)
        suffixes, dropped = self._suffixes(state)
        refuse_width(len(suffixes) - dropped, self.output, "Set max_categories, use fe_hash")
        return state

    def _suffixes(self, state: Pooled) -> tuple[list[str], int]:
        """Every column's suffix, and how many are dropped from the front."""
        has_infrequent = bool(state.infrequent_categories) or self.handle_unknown == "infrequent"
        suffixes = [*state.labels, *[INFREQUENT] * has_infrequent]
        dropped = self.drop == "first" or (self.drop == "if_binary" and len(suffixes) == 2)
        return [*suffixes, *["missing"] * (self.missing == "column")], int(dropped)

    def apply(self, x: Input, state: Pooled) -> Outputs:
        suffixes, dropped = self._suffixes(state)
        if self.output == "sparse":
            index = self._index(x, state, len(suffixes))
            positions = when((index >= dropped, sql("[{}]", index - dropped)), otherwise=sql("[]"))
            return [Output(positions.cast("INTEGER[]"), sparse_width=len(suffixes) - dropped)]
        if len(suffixes) == len(state.categories) <= _MOST_COMPARED and self.handle_unknown != "error":
            tests = [x.same(category) for category in state.categories[dropped:]]
        else:
            index = self._index(x, state, len(suffixes))
            tests = [index.same(at) for at in range(dropped, len(suffixes))]
        return [Output(test.cast("TINYINT"), suffix) for test, suffix in zip(tests, suffixes[dropped:], strict=True)]

    def _index(self, x: Input, state: Pooled, width: int) -> Expression:
        """Which of all the columns, dropped ones included, a value sets. NULL for none."""
        index = state.slot(x) if self.handle_unknown == "infrequent" else state.index(x)
        if state.infrequent_categories and self.handle_unknown != "infrequent":
            is_infrequent = position(x, state.infrequent_categories, state.dtype).is_not_null()
            index = index.fill(when((is_infrequent, len(state.categories))))
        if self.handle_unknown == "error":
            index = refusing_unseen(x, index)
        return when((x.is_null(), width - 1), otherwise=index) if self.missing == "column" else index

    def invert(self, outputs: Sequence[Expression], state: Pooled) -> Expression:
        _, dropped = self._suffixes(state)
        if self.output == "sparse":
            index = sql("{}[1]", outputs[0]) + dropped
        else:
            index = when(*((value > 0.5, at) for at, value in enumerate(outputs, dropped)))
        return state.value(index.fill(0) if dropped else index)

    def signals(self, x: Input, state: Pooled) -> Mapping[str, Expression]:
        return {"unseen": state.is_unseen(x)}

    @classmethod
    def summary(cls, state: Pooled) -> Mapping[str, Any]:
        return state.summary()
