"""A label's classes, one against all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fstore.api import (
    MOST_COLUMNS,
    Column,
    ColumnOperator,
    Error,
    Expression,
    Input,
    Output,
    Outputs,
    Range,
    joined,
    sql,
    when,
)
from fstore_plugins.encoding.categories import Categories, counted, refuse_width

Mark = Annotated[int, Range(-(2**31), 2**31 - 1)]


@dataclass(frozen=True)
class Classes(Categories):
    labels: list[str]

    @property
    def is_binary(self) -> bool:
        return len(self.categories) <= 2


@dataclass(frozen=True)
class Binarize(ColumnOperator[Classes]):
    """A column for each class, one against all. Two classes give a single column, which marks the greater.

    An unseen class is `neg_label` throughout. The inverse takes the greatest column, so it also reads a model's scores.
    """

    name = "fe_binarize"
    example = "SELECT y, fe_binarize(y, neg_label := -1) AS sign FROM (VALUES ('no'), ('yes')) t(y)"
    accepts = "values"

    neg_label: Mark = 0
    """The value for a row of another class."""
    pos_label: Mark = 1
    """The value for a row of the column's class."""
    output: Literal["columns", "sparse"] = "columns"
    """Sparse is one column, the list of set positions."""

    def __post_init__(self) -> None:
        if self.neg_label >= self.pos_label:
            raise Error(f"neg_label ({self.neg_label}) must be less than pos_label ({self.pos_label}). Swap them.")
        if self.output == "sparse" and (self.neg_label, self.pos_label) != (0, 1):
            raise Error("output := 'sparse' lists positions, so neg_label and pos_label have no effect. Remove them.")

    def fit(self, x: Column) -> Classes:
        found = counted(x, None if self.output == "sparse" else MOST_COLUMNS + 1)
        refuse_width(len(found.values), self.output, "Pool classes with fe_rare")
        return Classes(found.values, x.type, found.labels)

    def apply(self, x: Input, state: Classes) -> Outputs:
        slot, count = state.slot(x), len(state.categories)
        if self.output == "sparse":
            index = slot - int(state.is_binary)
            is_set = (index >= 0) & (slot < count)
            positions = when((is_set, sql("[{}]", index)), (~is_set, sql("[]")))
            return [Output(positions.cast("INTEGER[]"), sparse_width=1 if state.is_binary else count)]
        if state.is_binary:
            return self._marked(slot.eq(1) & (slot < count))
        return [Output(self._marked(slot.eq(at)), label) for at, label in enumerate(state.labels)]

    def _marked(self, test: Expression) -> Expression:
        if (self.neg_label, self.pos_label) == (0, 1):
            return test.cast("TINYINT")
        return (test.cast("BIGINT") * (self.pos_label - self.neg_label) + self.neg_label).cast("INTEGER")

    def invert(self, outputs: Sequence[Expression], state: Classes) -> Expression:
        if self.output == "sparse":
            return state.value(sql("len({})" if state.is_binary else "{}[1]", outputs[0]))
        if state.is_binary:
            return state.value((outputs[0] > (self.neg_label + self.pos_label) / 2).cast("INTEGER"))
        scores = joined("[", outputs, ", ", "]")
        is_unseen = sql("list_min({0}) = {1} AND list_max({0}) = {1}", scores, self.neg_label)
        return state.value(when((~is_unseen, sql("list_position({0}, list_max({0})) - 1", scores))))

    def signals(self, x: Input, state: Classes) -> Mapping[str, Expression]:
        return {"unseen": state.is_unseen(x)}

    @classmethod
    def summary(cls, state: Classes) -> Mapping[str, Any]:
        return {"classes": state.categories}
