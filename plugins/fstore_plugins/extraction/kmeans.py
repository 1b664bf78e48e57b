"""A row's place among k-means clusters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fstore.api import (
    Columns,
    Count,
    Expression,
    Floats,
    Input,
    MultiColumnOperator,
    Outputs,
    Seed,
    joined,
    matrix_function,
    sql,
    when,
)
from fstore.api.maths import total
from fstore_plugins.outliers.cluster import k_means
from fstore_plugins.outliers.samples import sampled

_MOST_SQL_TERMS = 120
"""With more squares than this, SciPy is faster than SQL."""


@dataclass(frozen=True)
class Centres:
    cluster_centers: Floats
    inertia: float


@dataclass(frozen=True)
class KMeans(MultiColumnOperator[Centres]):
    """Give a row's nearest k-means `cluster`, from 0, and its distance to each centre: `distance_0` and so on.

    Scale the columns first. A row with a missing input is left out of the fit and gets NULLs.
    """

    name = "fe_kmeans"
    example = "SELECT fe_kmeans(a, b, n_clusters := 2) FROM (VALUES (1, 1), (1, 2), (8, 9), (9, 9)) t(a, b)"

    n_clusters: Count = 8
    """How many clusters."""
    n_init: Count = 1
    """How many starts to try. The tightest result is kept."""
    max_samples: Count = 100_000
    """The most rows to learn from."""
    seed: Seed = 0
    """Decides the sample and the starts."""

    def fit(self, xs: Columns) -> Centres:
        means = k_means(sampled(xs.complete(), self.max_samples, self.seed), self.n_clusters, self.seed, self.n_init)
        return Centres(means.cluster_centers_, float(means.inertia_))

    def apply(self, xs: Sequence[Input], state: Centres) -> Outputs:
        centres = state.cluster_centers

        def distance(at: int) -> Expression:
            offsets = [x - value for x, value in zip(xs, centres[at].tolist(), strict=True)]
            return sql("sqrt({})", total([sql("pow({}, 2)", offset) for offset in offsets]), type="DOUBLE")

        def all_distances(rows: Floats) -> Floats:
            from scipy.spatial.distance import cdist

            return np.asarray(cdist(rows, centres))

        if centres.size <= _MOST_SQL_TERMS:
            distances = [distance(at) for at in range(len(centres))]
        else:
            distances = [
                Expression(value.parts, type="DOUBLE", as_sql=partial(distance, at))
                for at, value in enumerate(matrix_function(all_distances, xs, len(centres)))
            ]
        nearest = joined("least(", distances, ", ", ")")
        cluster = when(*((value.eq(nearest), at) for at, value in enumerate(distances))).cast("INTEGER")
        return {"cluster": cluster} | {f"distance_{at}": value for at, value in enumerate(distances)}

    @classmethod
    def summary(cls, state: Centres) -> Mapping[str, Any]:
        return {"clusters": len(state.cluster_centers), "inertia": state.inertia}
