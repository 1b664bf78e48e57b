"""Categories as whole numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from fstore.api import Column, ColumnOperator, Expression, Input, Outputs, when
from fstore_plugins.encoding.categories import Categories, checked_counts, counted, given, refusing_unseen


@dataclass(frozen=True)
class Label(ColumnOperator[Categories]):
    """Number categories from 0, in sorted order or in that of `categories`. An unseen value gets -1."""

    name = "fe_label"
    example = (
        "SELECT size, fe_label(size, categories := ['S', 'M', 'L']) AS rank FROM (VALUES ('L'), ('S'), ('XL')) t(size)"
    )
    accepts = "values"

    categories: tuple[Any, ...] | None = None
    """The categories and their order. By default, those met, sorted."""
    handle_unknown: Literal["ignore", "error"] = "ignore"
    """An unseen value gets -1, or is an error."""

    def fit(self, x: Column) -> Categories:
        if self.categories is None:
            return Categories(counted(x).values, x.type)
        known = given(x, self.categories)
        checked_counts(x, known, may_be_subset=False)
        return known

    def apply(self, x: Input, state: Categories) -> Outputs:
        if self.handle_unknown == "error":
            return refusing_unseen(x, state.index(x))
        return state.index(x).fill(when((x.is_not_null(), -1))).cast("INTEGER")

    def invert(self, outputs: Sequence[Expression], state: Categories) -> Expression:
        return state.value(outputs[0])

    def signals(self, x: Input, state: Categories) -> Mapping[str, Expression]:
        return {"unseen": state.is_unseen(x)}

    @classmethod
    def summary(cls, state: Categories) -> Mapping[str, Any]:
        return {"categories": state.categories}
