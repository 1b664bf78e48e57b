"""Detectors that compare a row with its nearest training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from fstore.api import Columns, Count, Error, Floats, Range
from fstore_plugins.outliers.detector import Detector, Model, Scorer
from fstore_plugins.outliers.samples import sampled

Search = Callable[[Floats], tuple[Floats, NDArray[np.intp]]]
"""Gives each row the distances to its neighbours, nearest first, and their positions."""

_POWERS = {"euclidean": 2.0, "manhattan": 1.0, "chebyshev": np.inf}


@dataclass(frozen=True)
class Points(Model):
    fit_X: Floats


@dataclass(frozen=True)
class Densities(Points):
    k_distance: Floats
    lrd: Floats
    """Each row's local reachability density."""


P = TypeVar("P", bound=Points)


@dataclass(frozen=True, kw_only=True)
class Neighbourly(Detector[P]):
    holds_rows = True

    n_neighbors: Count = 5
    """How many neighbours."""
    metric: Literal["minkowski", "euclidean", "manhattan", "chebyshev"] = "minkowski"
    """The distance."""
    p: Annotated[float, Range(1)] = 2.0
    """The power of the Minkowski distance."""
    max_samples: Count = 10_000
    """The most rows to keep."""

    def __post_init__(self) -> None:
        if self.p not in (2, _POWERS.get(self.metric, self.p)):
            raise Error(f"p has no effect with metric := '{self.metric}'. Remove one of them.")

    def training_rows(self, xs: Columns) -> Floats:
        rows = sampled(xs, self.max_samples, self.seed)
        if self.n_neighbors >= len(rows):
            raise Error(
                f"cannot find {self.n_neighbors:,} neighbours for each of {len(rows):,} rows. Lower n_neighbors, or "
                "give it more rows."
            )
        return rows

    def search(self, points: Floats) -> Search:
        """A row that equals a training row is taken for it, and so is not its own neighbour, at fit or at apply."""
        from scipy.spatial import KDTree

        tree = KDTree(points, leafsize=32)

        def nearest(rows: Floats) -> tuple[Floats, NDArray[np.intp]]:
            distances, places = tree.query(rows, self.n_neighbors + 1, p=_POWERS.get(self.metric, self.p))
            others = np.arange(self.n_neighbors) + (distances[:, :1] == 0)
            places = places.clip(0, len(points) - 1)  # past the end where a distance overflows
            return np.take_along_axis(distances, others, 1), np.take_along_axis(places, others, 1)

        return nearest


@dataclass(frozen=True)
class OutlierKnn(Neighbourly[Points]):
    """Score a row by its distance to its nearest training rows, itself left out. Scale the columns first.

    By default `outlier` is true beyond the upper box-plot fence of the training rows' scores.
    """

    name = "fe_outlier_knn"
    example = "SELECT x, fe_outlier_knn(x, n_neighbors := 2) FROM (VALUES (1), (2), (3), (4), (40)) t(x)"

    method: Literal["largest", "mean", "median"] = "largest"
    """Which of the neighbours' distances is the score."""

    def learn(self, xs: Columns) -> tuple[Points, Floats]:
        rows = self.training_rows(xs)
        return Points(rows), rows

    def scorer(self, state: Points) -> Scorer:
        nearest = self.search(state.fit_X)
        reduce: Callable[..., Floats] = getattr(np, "max" if self.method == "largest" else self.method)
        return lambda rows: reduce(nearest(rows)[0], axis=1)


@dataclass(frozen=True)
class Lof(Neighbourly[Densities]):
    """Local outlier factor: how much sparser a row's surroundings are than its neighbours'. Scale the columns first.

    An ordinary row scores about 1, and by default `outlier` is true above 1.5. At most `n_neighbors` copies of a
    repeated row count, since more would make its density infinite.
    """

    name = "fe_lof"
    example = "SELECT x, fe_lof(x, n_neighbors := 2) FROM (VALUES (1), (2), (3), (4), (40)) t(x)"
    natural_threshold = 1.5

    n_neighbors: Count = 20
    """How many neighbours."""

    def learn(self, xs: Columns) -> tuple[Densities, Floats]:
        rows = self.training_rows(xs)
        distinct, copies = np.unique(rows, axis=0, return_counts=True)
        if len(distinct) == 1:
            raise Error(f"has no densities to compare: all {len(rows):,} rows are alike. Give it columns that vary.")
        points = np.repeat(distinct, np.minimum(copies, self.n_neighbors), axis=0)
        distances, places = self.search(points)(points)
        k_distance = distances[:, -1]
        return Densities(points, k_distance, 1 / _reach(distances, k_distance[places])), rows

    def scorer(self, state: Densities) -> Scorer:
        nearest = self.search(state.fit_X)

        def score(rows: Floats) -> Floats:
            distances, places = nearest(rows)
            return np.asarray(state.lrd[places].mean(axis=1) * _reach(distances, state.k_distance[places]))

        return score


def _reach(distances: Floats, k_distances: Floats) -> Floats:
    """The mean reachability distance from each row to its neighbours."""
    return np.asarray(np.maximum(distances, k_distances).mean(axis=1))
