"""Weight of evidence."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from fstore.api import Column, ColumnOperator, ColumnRef, Error, Expression, Input, Outputs, Range, literal, when
from fstore_plugins.encoding.categories import Categories, counted

_MANY_CATEGORIES = 20
_FEW_ROWS = 5


@dataclass(frozen=True)
class Weights(Categories):
    positive_class: Any
    weights: list[float]
    information_value: float


@dataclass(frozen=True)
class Evidence(ColumnOperator[Weights]):
    """Replace a category with its weight of evidence, ln(its share of the positives / its share of the negatives).

    An unseen value gets 0. The state has the column's `information_value`. A row's own label counts towards its weight,
    so give it a few large categories, such as `fe_bin` or `fe_rare` make; for many small ones use `fe_target`.
    """

    name = "fe_woe"
    example = "SELECT DISTINCT i < 6 AS young, fe_woe(i < 6, target := i IN (1, 2, 3, 9)) AS woe FROM range(12) t(i)"
    accepts = "values"

    target: ColumnRef
    """A label of two classes. The greater is the positive one."""
    smooth: Annotated[float, Range(0, 1e15)] = 0.5
    """Added to each category's count of either class."""

    def fit(self, x: Column) -> Weights:
        classes = x.derive(self.target).counts.values
        if len(classes) != 2:
            raise Error(
                f"needs a target of 2 classes, but {self.target.name} has {len(classes):,}. "
                "Give a condition, such as target := y > 0, or use fe_target."
            )
        labelled, positive = (
            x.derive(when((test, x.value))) for test in (self.target.is_not_null(), self.target.eq(classes[1]))
        )
        found, positives = counted(labelled), dict(zip(positive.counts.values, positive.counts.counts, strict=True))
        hits = np.array([positives.get(value, 0) for value in found.values])
        cells = np.array([np.array(found.counts) - hits, hits]) + self.smooth
        if not cells.all():
            pure = found.values[int(np.argmin(cells.min(axis=0)))]
            raise Error(
                f"{x.name} = {literal(pure)} has one class only, so its weight is infinite. Set smooth above 0."
            )
        if (small := sum(count < _FEW_ROWS for count in found.counts)) >= _MANY_CATEGORIES:
            x.call.warn(
                f"{small:,} values of {x.name} have fewer than {_FEW_ROWS} rows, so their weights give away their own "
                "labels. Pool them with fe_rare or fe_bin, or use fe_target."
            )
        negative_share, positive_share = cells / cells.sum(axis=1, keepdims=True)
        weights = np.log(positive_share / negative_share)
        information = float((positive_share - negative_share) @ weights)
        return Weights(found.values, x.type, classes[1], weights.tolist(), information)

    def apply(self, x: Input, state: Weights) -> Outputs:
        return state.mapped(x, state.weights, 0.0, "DOUBLE")

    def signals(self, x: Input, state: Weights) -> Mapping[str, Expression]:
        return {"unseen": state.is_unseen(x)}

    @classmethod
    def summary(cls, state: Weights) -> Mapping[str, Any]:
        return {"categories": state.categories, "information_value": state.information_value}
