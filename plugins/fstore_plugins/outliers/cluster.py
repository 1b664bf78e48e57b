"""Outliers by clustering: the unweighted form of He, Xu and Deng's cluster-based outlier factor."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from fstore.api import Columns, Count, Error, Floats, Range, Share
from fstore_plugins.outliers.detector import Detector, Model, Scorer
from fstore_plugins.outliers.samples import sampled


@dataclass(frozen=True)
class Clusters(Model):
    cluster_centers: Floats
    """From the largest cluster to the smallest."""
    cluster_sizes: list[int]
    n_large_clusters: int


@dataclass(frozen=True)
class OutlierCluster(Detector[Clusters]):
    """Score a row by its distance to the centre of the nearest large k-means cluster. Scale the columns first.

    Rows that form a small cluster of their own are thus still strange. By default `outlier` is true beyond the upper
    box-plot fence of the training rows' scores.
    """

    name = "fe_outlier_cluster"
    example = "SELECT x, fe_outlier_cluster(x, n_clusters := 2) FROM (VALUES (1), (2), (2), (3), (4), (40)) t(x)"

    n_clusters: Count = 8
    """How many clusters."""
    alpha: Share = 0.9
    """Clusters count as large, from the largest down, until they hold this share of the rows."""
    beta: Annotated[float, Range(1, open=True)] = 5.0
    """Or until one is this many times the size of the next, once they hold half of the rows."""
    max_samples: Count = 100_000
    """The most rows to learn from."""

    def learn(self, xs: Columns) -> tuple[Clusters, Floats]:
        rows = sampled(xs, self.max_samples, self.seed)
        means = k_means(rows, self.n_clusters, self.seed)
        counts = np.bincount(means.labels_, minlength=self.n_clusters)
        order = np.argsort(-counts, kind="stable")
        sizes = counts[order]
        held = np.cumsum(sizes) / len(rows)
        is_last = (held >= self.alpha) | ((held >= 0.5) & (sizes >= self.beta * np.append(sizes[1:], 0)))
        return Clusters(means.cluster_centers_[order], sizes.tolist(), int(is_last.argmax()) + 1), rows

    def scorer(self, state: Clusters) -> Scorer:
        from scipy.spatial.distance import cdist

        return lambda rows: cdist(rows, state.cluster_centers[: state.n_large_clusters]).min(axis=1)

    @classmethod
    def summary(cls, state: Clusters) -> Mapping[str, Any]:
        return {**super().summary(state), "large clusters": state.n_large_clusters}


def k_means(rows: Floats, n_clusters: int, seed: int, n_init: int = 1) -> Any:
    """scikit-learn's KMeans, fitted."""
    if (distinct := len(np.unique(rows, axis=0))) < n_clusters:
        raise Error(
            f"cannot find {n_clusters:,} clusters in {distinct:,} distinct rows. Lower n_clusters, or give it "
            "more rows."
        )
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "openmp"):  # threads add in any order, so the seed would not repeat exactly
        return KMeans(n_clusters, n_init=n_init, random_state=seed).fit(rows)
