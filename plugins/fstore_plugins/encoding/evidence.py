"""Weight of evidence."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np

from fstore.api import (
    Column,
    ColumnOperator,
    ColumnRef,
    Error,
    Expression,
    Floats,
    Input,
    Outputs,
    Range,
    literal,
    when,
)
from fstore_plugins.encoding.categories import Categories, counted

_MANY_CATEGORIES = 20
_FEW_ROWS = 20


@dataclass(frozen=True)
class Weights(Categories):
    positive_class: Any
    weights: list[float]
    information_value: float


@dataclass(frozen=True)
class Evidence(ColumnOperator[Weights]):
    """Replace a category with its weight of evidence, ln(its share of the positives / its share of the negatives).

    An unseen value gets 0. The state has the column's `information_value`. Where 20 or more values have under 20
    rows each, those get 0 too, since a weight would give away their own labels: `fe_target` can learn from them.
    """

    name = "fe_woe"
    example = "SELECT DISTINCT i < 6 AS young, fe_woe(i < 6, target := i IN (1, 2, 3, 9)) AS woe FROM range(12) t(i)"
    accepts = "values"

    target: ColumnRef
    """A label of two classes. The greater is the positive one."""
    smooth: Literal["auto"] | Annotated[float, Range(0, 1e15)] = 0.5
    """Added to each category's count of either class. Auto shrinks each weight towards 0, the more so the fewer its
    rows, by an empirical Bayes estimate."""

    def fit(self, x: Column) -> Weights:
        classes = two_classes(x.derive(self.target))
        found = counted(x.derive(when((self.target.is_not_null(), x.value))))
        place = Categories(found.values, x.type).index(x.value)  # under a collation, a value has several spellings
        positive = x.derive(when((self.target.eq(classes[1]), place))).counts
        hits = np.zeros(len(found.values))
        hits[positive.values] = positive.counts
        met = np.array([np.array(found.counts) - hits, hits], float)
        cells = met + (_prior(met) if self.smooth == "auto" else self.smooth)
        is_small = met.sum(axis=0) < _FEW_ROWS
        is_weighed = ~is_small | (is_small.sum() < _MANY_CATEGORIES)
        if not cells[:, is_weighed].all():
            pure = found.values[int(np.argmax(is_weighed & ~cells.all(axis=0)))]
            raise Error(
                f"{x.name} = {literal(pure)} has one class only, so its weight is infinite. Set smooth above 0."
            )
        if not is_weighed.all():
            x.call.warn(
                f"{is_small.sum():,} values of {x.name} have fewer than {_FEW_ROWS} rows, and get 0, since a weight "
                "would give away their own labels. Pool them with fe_rare or fe_bin, or use fe_target."
            )
        negative_share, positive_share = cells / cells.sum(axis=1, keepdims=True)
        weights = np.log(np.divide(positive_share, negative_share, out=np.ones(len(hits)), where=is_weighed))
        if self.smooth == "auto":  # its prior can outweigh the rows, which would flatten the shares as well
            negative_share, positive_share = met / np.maximum(met.sum(axis=1, keepdims=True), 1)
        information = float((positive_share - negative_share) @ weights)
        return Weights(found.values, x.type, classes[1], weights.tolist(), information)

    def apply(self, x: Input, state: Weights) -> Outputs:
        return state.mapped(x, state.weights, 0.0, "DOUBLE")

    def signals(self, x: Input, state: Weights) -> Mapping[str, Expression]:
        return {"unseen": state.is_unseen(x)}

    @classmethod
    def summary(cls, state: Weights) -> Mapping[str, Any]:
        return {"categories": state.categories, "information_value": state.information_value}


def two_classes(y: Column) -> list[Any]:
    """A label's negative class and its positive one."""
    classes = y.counts.values
    if len(classes) != 2:
        raise Error(
            f"needs a target of 2 classes, but {y.name} has {len(classes):,}. "
            "Give a condition, such as target := y > 0, or use fe_target."
        )
    return classes


def _prior(cells: Floats) -> Floats:
    """The negatives and positives to add to each category: rows at the overall rate, from a beta-binomial model.

    The less the categories' rates differ beyond chance, the more rows are added. That is estimated by moments.
    """
    sizes, rows = cells.sum(axis=0), cells.sum()
    negatives, positives = np.maximum(cells.sum(axis=1), 0.5)  # a class may lie wholly where the column is missing
    rate = positives / (negatives + positives)
    chi_square = ((cells[1] - sizes * rate) ** 2 / sizes).sum() / (rate * (1 - rate))
    excess, room = chi_square - (len(sizes) - 1), rows - (sizes**2).sum() / rows - (len(sizes) - 1)
    added = np.clip(room / excess - 1, 1, rows) if min(excess, room) > 0 else rows
    return np.asarray(added * np.array([[1 - rate], [rate]]))
