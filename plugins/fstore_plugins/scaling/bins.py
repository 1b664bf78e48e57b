"""Cutting a number into bins."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray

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
    Share,
    bucket,
    quantiles,
    reads_by_rank,
    take,
    types,
    when,
)
from fstore_plugins.encoding.evidence import two_classes
from fstore_plugins.scaling.optimal import Trend, optimal_cuts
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
Strategy = Literal["quantile", "uniform", "kmeans", "tree", "optimal"]

MISSING_BIN = -1
_FIRST_SPECIAL_BIN = -2
_MOST_CLASSES = 20
_OPTIMAL_BIN_SIZE = 0.05
_TINY_BIN_ROWS = 30


@dataclass(frozen=True)
class Edges:
    bin_edges: list[float]
    special: list[float] | None = field(default=None, metadata={"optional": True})
    """The special codes as the column holds them, if that is not as they were given."""


@dataclass(frozen=True, kw_only=True)
class Binning:
    """The parameters that `fe_bin` and `fe_bin_table` share."""

    n_bins: Annotated[int, Range(2, MOST_COLUMNS)] = 5
    """How many bins to make; for `tree` and `optimal`, at most."""
    min_bin_size: Count | Share | None = None
    """For `tree` and `optimal`, the fewest rows in a bin, as a count or a share. For `optimal` it defaults to 0.05."""
    monotonic: Trend = "auto"
    """For `optimal`, how the rate of positives runs from bin to bin. Auto is the better of ascending and descending."""
    special: tuple[float, ...] = ()
    """Codes that are no amounts. They are left out of the fit, and get the bins -2, -3 and so on."""
    quantile_method: QuantileMethod = "averaged_inverted_cdf"
    """One of NumPy's definitions of a quantile."""
    subsample: Count | None = None
    """Fit on a sample of this many rows. By default, on all."""
    edges: tuple[float, ...] | None = None
    """The edges outright, both outer ones included."""
    seed: Seed = 0
    """Decides the sample, and the tree's ties."""


@dataclass(frozen=True)
class Bin(Binning, ColumnOperator[Edges]):
    """Number a column's bins from 0. Bins are closed on the left, and the two end bins are open.

    Tied edges merge without losing a distinct value's bin, so there can be fewer than `n_bins`.
    """

    name = "fe_bin"
    example = "SELECT age, fe_bin(age, edges := [0, 18, 65, 120]) AS band FROM (VALUES (7), (18), (70)) t(age)"
    partition = "fit"

    strategy: Strategy = "quantile"
    """Equally full, equally wide, around k-means centres, where a decision tree for `target` splits, or with the most
    information value for it."""
    target: ColumnRef | None = None
    """The label for `tree`, or one of two classes for `optimal`."""
    missing: Literal["null", "bin"] = "null"
    """A missing value gives NULL, or the bin -1."""

    def __post_init__(self) -> None:
        if self.edges is not None and (len(self.edges) < 2 or any(low >= high for low, high in pairwise(self.edges))):
            raise Error("edges must be two or more rising numbers, such as [0, 18, 65].")
        is_supervised = self.strategy in ("tree", "optimal")
        if is_supervised != (self.target is not None):
            raise Error("strategy := 'tree' or 'optimal' and target := go together. Give both or neither.")
        if self.min_bin_size is not None and not is_supervised:
            raise Error("min_bin_size is for strategy := 'tree' or 'optimal'. Remove it, or change the strategy.")
        if self.monotonic != "auto" and self.strategy != "optimal":
            raise Error("monotonic is for strategy := 'optimal'. Remove it, or change the strategy.")
        if len(set(self.special)) < len(self.special):
            raise Error("special must list distinct values.")

    def fit(self, x: Column) -> Edges:
        held = list(map(x.value.as_held, self.special))
        special = None if held == list(self.special) else held
        if self.edges is not None:
            return Edges(list(map(x.value.as_held, self.edges)), special)
        ordinary = x.derive(_ordinary(x.value, held))
        if held and x.count and not ordinary.count:  # any other value will be in the one bin
            return Edges([0.0, 0.0], special)
        return Edges(self._learned(ordinary), special)

    def _learned(self, x: Column) -> list[float]:
        if self.target is not None:
            return (self._by_tree if self.strategy == "tree" else self._optimal)(x, self.target)
        if self.subsample is None and self.strategy == "uniform":
            return _uniform(x.min, x.max, self.n_bins)
        if self.subsample is None:
            return x.reduce_sorted(_edges, self.strategy, self.n_bins, self.quantile_method)
        x.min  # noqa: B018  raises if there are no values
        sample, _ = Columns([x.value], x.rows.where(x.value.is_not_null())).sample(self.subsample, self.seed)
        return _edges(np.sort(sample[:, 0]), self.strategy, self.n_bins, self.quantile_method)

    def _least_rows(self, rows: int, default: float) -> int:
        size = self.min_bin_size or default
        return size if isinstance(size, int) else math.ceil(Fraction(repr(size)) * rows)

    def _optimal(self, x: Column, target: ColumnRef) -> list[float]:
        x.min  # noqa: B018  raises if there are no values
        y = x.derive(target)
        if x.call.partition and len(y.counts.values) < 2:  # a group with nothing to tell apart
            return [x.min, x.max]
        labelled = Columns([x.value], x.rows.where(target.is_not_null()))
        matrix, [is_positive] = labelled.sample(self.subsample, self.seed, target.eq(two_classes(y)[1]))
        values, labels = matrix[:, 0], is_positive.astype(int)
        is_known, totals = ~np.isnan(values), np.bincount(labels, minlength=2).astype(float)
        if not is_known.any() or not totals.all():
            return [x.min, x.max]
        distinct, ranks = np.unique(values[is_known], return_inverse=True)
        counts = np.bincount(2 * ranks + labels[is_known], minlength=2 * len(distinct)).reshape(-1, 2).astype(float)
        least = self._least_rows(len(values), _OPTIMAL_BIN_SIZE)
        return _cut_before(distinct, optimal_cuts(counts, totals, self.n_bins, least, self.monotonic, self.seed))

    def _by_tree(self, x: Column, target: ColumnRef) -> list[float]:
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        values, [labels] = Columns([x.value], x.rows).complete(target).sample(self.subsample, self.seed, target)
        distinct, ranks = np.unique(values[:, 0], return_inverse=True)  # the tree works in float32, which ranks survive
        is_amount = types.is_numeric(target.type) and (len(np.unique(labels)) > _MOST_CLASSES or np.any(labels % 1))
        tree = (DecisionTreeRegressor if is_amount else DecisionTreeClassifier)(
            max_leaf_nodes=self.n_bins, min_samples_leaf=self._least_rows(len(ranks), 1), random_state=self.seed
        )
        tree.fit(ranks[:, None], labels.astype(float) if is_amount else np.unique(labels, return_inverse=True)[1])
        smallest = int(tree.tree_.n_node_samples.min())
        if self.min_bin_size is None and smallest < min(_TINY_BIN_ROWS, _OPTIMAL_BIN_SIZE * len(ranks)):
            x.call.warn(
                f"a bin of {x.name} has only {smallest:,} of the {len(ranks):,} rows, so it gives away their labels "
                f"and makes noise look strong. Set min_bin_size := {_OPTIMAL_BIN_SIZE}, or strategy := 'optimal'."
            )
        return _cut_before(distinct, np.sort(tree.tree_.threshold[tree.tree_.feature >= 0]).astype(int) + 1)

    def number(self, x: Expression, state: Edges) -> Expression:
        """A value's bin, or NULL if it is missing."""
        codes = ((x.eq(value), _FIRST_SPECIAL_BIN - at) for at, value in enumerate(state.special or self.special))
        return when(*codes, otherwise=bucket(x, state.bin_edges[1:-1])).cast("INTEGER")

    def limits(self, state: Edges) -> dict[int, tuple[float, float]]:
        """Each bin's low and high end, by its number."""
        special = {_FIRST_SPECIAL_BIN - at: (value, value) for at, value in enumerate(self.special)}
        return dict(enumerate(pairwise(state.bin_edges))) | special

    def apply(self, x: Input, state: Edges) -> Outputs:
        number = self.number(x, state)
        return number.fill(MISSING_BIN) if self.missing == "bin" else number

    def invert(self, outputs: Sequence[Expression], state: Edges) -> Expression:
        centres = {number: (low + high) / 2 for number, (low, high) in self.limits(state).items()}
        first = min(centres)
        return take(outputs[0] - first, [centres.get(number) for number in range(first, max(centres) + 1)], "DOUBLE")

    def signals(self, x: Input, state: Edges) -> Mapping[str, Expression]:
        return outside(_ordinary(x, state.special or self.special), state.bin_edges[0], state.bin_edges[-1])


def _ordinary(x: Expression, special: Sequence[float]) -> Expression:
    """NULL in the place of a special value."""
    return when(*((x.eq(value), None) for value in special), otherwise=x).cast("DOUBLE") if special else x


def _cut_before(distinct: Floats, starts: NDArray[np.intp]) -> list[float]:
    """Edges halfway between each value that starts a bin and the one before it."""
    return list(map(float, (distinct[0], *(distinct[starts - 1] + distinct[starts]) / 2, distinct[-1])))


def _uniform(low: float, high: float, bins: int) -> list[float]:
    """Edges worked out in decimals, so that a tenth of 0 to 1 is the 0.3 that a user types."""
    start, end = Fraction(repr(float(low))), Fraction(repr(float(high)))
    return [low, high] if low == high else [float(start + (end - start) * step / bins) for step in range(bins + 1)]


@reads_by_rank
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
