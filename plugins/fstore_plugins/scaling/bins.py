"""Cutting a number into bins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np

from fstore.api import (
    MOST_COLUMNS,
    Column,
    ColumnOperator,
    ColumnRef,
    Columns,
    Count,
    Error,
    Expression,
    Floats,
    Input,
    Outputs,
    Range,
    Seed,
    bucket,
    quantiles,
    take,
    types,
)
from fstore_plugins.scaling.scalers import outside

QuantileMethod = Literal[
    "averaged_inverted_cdf",
    "inverted_cdf",
    "closest_observation",
    "interpolated_inverted_cdf",
    "hazen",
    "weibull",
    "linear",
    "median_unbiased",
    "normal_unbiased",
]
_MOST_CLASSES = 20


@dataclass(frozen=True)
class Edges:
    bin_edges: list[float]


@dataclass(frozen=True)
class Bin(ColumnOperator[Edges]):
    """Number a column's bins from 0. Bins are closed on the left, and the two end bins are open.

    Tied edges merge without losing a distinct value's bin, so there can be fewer than `n_bins`.
    """

    name = "fe_bin"
    example = "SELECT age, fe_bin(age, edges := [0, 18, 65, 120]) AS band FROM (VALUES (7), (18), (70)) t(age)"
    partition = "fit"

    n_bins: Annotated[int, Range(2, MOST_COLUMNS)] = 5
    """How many bins to make."""
    strategy: Literal["quantile", "uniform", "kmeans", "tree"] = "quantile"
    """Equally full, equally wide, around k-means centres, or where a decision tree for `target` splits."""
    target: ColumnRef | None = None
    """The label for the tree."""
    quantile_method: QuantileMethod = "averaged_inverted_cdf"
    """One of NumPy's definitions of a quantile."""
    subsample: Count | None = None
    """Fit on a sample of this many rows. By default, on all."""
    edges: tuple[float, ...] | None = None
    """The edges outright, both outer ones included."""
    missing: Literal["null", "bin"] = "null"
    """A missing value gives NULL, or the bin -1."""
    seed: Seed = 0
    """Decides the sample, and the tree's ties."""

    def __post_init__(self) -> None:
        if self.edges is not None and (len(self.edges) < 2 or any(low >= high for low, high in pairwise(self.edges))):
            raise Error("edges must be two or more rising numbers, such as [0, 18, 65].")
        if (self.strategy == "tree") != (self.target is not None):
            raise Error("strategy := 'tree' and target := go together. Give both or neither.")

    def fit(self, x: Column) -> Edges:
        if self.edges is not None:
            return Edges(list(self.edges))
        if self.target is not None:
            return Edges(self._by_tree(x, self.target))
        if self.subsample is None and self.strategy == "uniform":
            return Edges(_uniform(x.min, x.max, self.n_bins))
        if self.subsample is None:
            return Edges(x.reduce_sorted(_edges, self.strategy, self.n_bins, self.quantile_method))
        x.min  # noqa: B018  raises if there are no values
        sample, _ = Columns([x.value], x.rows.where(x.value.is_not_null())).sample(self.subsample, self.seed)
        return Edges(_edges(np.sort(sample[:, 0]), self.strategy, self.n_bins, self.quantile_method))

    def _by_tree(self, x: Column, target: ColumnRef) -> list[float]:
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        values, [labels] = Columns([x.value], x.rows).complete(target).sample(self.subsample, self.seed, target)
        distinct, ranks = np.unique(values[:, 0], return_inverse=True)  # the tree works in float32, which ranks survive
        is_amount = types.is_numeric(target.type) and (len(np.unique(labels)) > _MOST_CLASSES or np.any(labels % 1))
        tree = (DecisionTreeRegressor if is_amount else DecisionTreeClassifier)(
            max_leaf_nodes=self.n_bins, random_state=self.seed
        )
        tree.fit(ranks[:, None], labels.astype(float) if is_amount else np.unique(labels, return_inverse=True)[1])
        below = np.sort(tree.tree_.threshold[tree.tree_.feature >= 0]).astype(int)
        return list(map(float, (distinct[0], *(distinct[below] + distinct[below + 1]) / 2, distinct[-1])))

    def apply(self, x: Input, state: Edges) -> Outputs:
        number = bucket(x, state.bin_edges[1:-1])
        return number.fill(-1) if self.missing == "bin" else number

    def invert(self, outputs: Sequence[Expression], state: Edges) -> Expression:
        return take(outputs[0], [(low + high) / 2 for low, high in pairwise(state.bin_edges)], "DOUBLE")

    def signals(self, x: Input, state: Edges) -> Mapping[str, Expression]:
        return outside(x, state.bin_edges[0], state.bin_edges[-1])


def _uniform(low: float, high: float, bins: int) -> list[float]:
    """Edges worked out in decimals, so that a tenth of 0 to 1 is the 0.3 that a user types."""
    start, end = Fraction(repr(float(low))), Fraction(repr(float(high)))
    return [low, high] if low == high else [float(start + (end - start) * step / bins) for step in range(bins + 1)]


def _edges(ascending: Floats, strategy: str, bins: int, method: str) -> list[float]:
    low, high = float(ascending[0]), float(ascending[-1])
    if strategy == "uniform" or low == high:
        return _uniform(low, high, bins)
    inner = (
        _between_centres(ascending, bins)
        if strategy == "kmeans"
        else quantiles(ascending, [k / bins for k in range(1, bins)], method)
    )
    kept = set(inner)
    for tied in (edge for edge, after in pairwise([low, *inner]) if edge == after < high):
        # A value that fills a bin is both its edges. The upper one moves above it, unless another edge is there.
        following = float(ascending[np.searchsorted(ascending, tied, "right")])
        if not any(tied < edge <= following for edge in inner):
            kept.add((tied + following) / 2)
    return [low, *sorted(edge for edge in kept if low < edge < high), *[high] * (high in inner), high]


def _between_centres(ascending: Floats, bins: int) -> list[float]:
    from sklearn.cluster import KMeans

    distinct = np.unique(ascending)
    if len(distinct) > bins:
        steps = np.linspace(distinct[0], distinct[-1], bins + 1)
        means = KMeans(bins, init=((steps[1:] + steps[:-1]) / 2)[:, None], n_init=1)
        distinct = np.sort(means.fit(ascending[:, None]).cluster_centers_[:, 0])
    return list(map(float, (distinct[1:] + distinct[:-1]) / 2))
