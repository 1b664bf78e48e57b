"""MDS, Isomap and LLE. scikit-learn lays out the landmarks, and other rows are placed from plain arrays."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from fstore.api import Columns, Count, Floats, Positive
from fstore_plugins.extraction.landmarks import DenseSamples, LandmarkMethod, Layout, Map, Neighbourhoods
from fstore_plugins.extraction.pca import principal_scores

_SPIRAL = "FROM (SELECT i * cos(i / 5) AS a, i * sin(i / 5) AS b, sqrt(i) AS c FROM range(30) r(i))"


@dataclass(frozen=True)
class Stressed(Layout):
    stress: float
    """Kruskal's stress-1: 0 if every distance is kept."""


@dataclass(frozen=True)
class Geodesics(Layout):
    dist_matrix: Floats
    projection: Floats
    offset: Floats
    """A row's position is `offset` plus its squared geodesic distances times `projection`."""


@dataclass(frozen=True)
class Patches(Layout):
    reconstruction_error: float


@dataclass(frozen=True)
class Mds(LandmarkMethod[Stressed]):
    """Metric multidimensional scaling: place rows so that the distances between them are kept.

    SMACOF lays out the landmarks, starting from classical scaling. Another row goes where its own stress against all
    the landmarks is least.
    """

    name = "fe_mds"
    example = f"SELECT fe_mds(a, b, c) {_SPIRAL}"

    max_samples: DenseSamples = 2000
    """The most rows to take as landmarks. The fit's time and memory grow with its square."""
    n_neighbors: Count = 5
    """A new row's search starts amid this many of its nearest landmarks."""
    max_iter: Count = 300
    """The most rounds of SMACOF."""

    def lay_out(self, landmarks: Floats, count: int, xs: Columns) -> Stressed:
        from scipy.spatial.distance import pdist, squareform
        from sklearn.manifold import smacof

        distances = pdist(landmarks)
        unit = distances.max()  # SMACOF has thresholds that suit distances near 1
        embedding, stress = smacof(
            squareform(distances / unit),
            init=principal_scores(landmarks, self.n_components) / unit,
            n_init=1,
            max_iter=self.max_iter,
            normalized_stress=True,
        )
        return Stressed(landmarks, embedding * unit, count, float(stress))

    def reach(self) -> int:
        return self.n_neighbors

    def place(self, near: Neighbourhoods, map: Map, state: Stressed) -> Floats:
        from fstore_plugins.extraction.placing_kernels import MDS, settle

        weights = np.full(near.squares.shape, 1 / near.squares.shape[1])
        return settle(MDS, near.rows, near.indices, weights, map.landmarks, map.embedding, np.empty(0))


@dataclass(frozen=True)
class Isomap(LandmarkMethod[Geodesics]):
    """Unroll a curved surface, by keeping the distances along a graph of nearest neighbours.

    Another row reaches the graph through its nearest landmarks, and is projected as scikit-learn's `transform` does.
    """

    name = "fe_isomap"
    example = f"SELECT fe_isomap(a, b, c, n_components := 1) {_SPIRAL}"

    max_samples: DenseSamples = 2000
    """The most rows to take as landmarks. The state holds a distance for each pair: 32 MB for 2,000."""
    n_neighbors: Count = 5
    """How many neighbours each row is joined to."""

    def lay_out(self, landmarks: Floats, count: int, xs: Columns) -> Geodesics:
        from scipy.sparse import SparseEfficiencyWarning
        from sklearn import manifold

        self.need_more_than("n_neighbors", self.n_neighbors, landmarks)
        # ARPACK is the default solver, and Isomap has no way to seed it.
        model = manifold.Isomap(n_neighbors=self.n_neighbors, n_components=self.n_components, eigen_solver="dense")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of connected components")
            warnings.simplefilter("ignore", SparseEfficiencyWarning)
            model.fit(_near_origin(landmarks))
        _warn_of_pieces(model.nbrs_, xs, "which were joined at their nearest rows")
        values, vectors = model.kernel_pca_.eigenvalues_, model.kernel_pca_.eigenvectors_
        projection = np.divide(-0.5 * vectors, np.sqrt(values), out=np.zeros_like(vectors), where=values > 0)
        projection -= projection.mean(axis=0)
        offset = -np.square(model.dist_matrix_).mean(axis=0) @ projection
        return Geodesics(landmarks, model.embedding_, count, model.dist_matrix_, projection.T, offset)

    def reach(self) -> int:
        return self.n_neighbors

    def place(self, near: Neighbourhoods, map: Map, state: Geodesics) -> Floats:
        from fstore_plugins.extraction.placing_kernels import project_geodesics

        placed: Floats = project_geodesics(near.indices, np.sqrt(near.squares), state.dist_matrix, state.projection)
        return placed + state.offset


@dataclass(frozen=True)
class Lle(LandmarkMethod[Patches]):
    """Locally linear embedding: keep the weights by which each row is a mixture of its neighbours.

    Another row gets the same mixture of its nearest landmarks' positions, as in scikit-learn's `transform`.
    """

    name = "fe_lle"
    example = f"SELECT fe_lle(a, b, c, n_components := 1) {_SPIRAL}"

    n_neighbors: Count = 5
    """How many neighbours make up a row."""
    reg: Positive = 0.001
    """Steadies the weights where the neighbours do not decide them."""

    def lay_out(self, landmarks: Floats, count: int, xs: Columns) -> Patches:
        from sklearn.manifold import LocallyLinearEmbedding

        self.need_more_than("n_neighbors", self.n_neighbors, landmarks)
        model = LocallyLinearEmbedding(
            n_neighbors=self.n_neighbors, n_components=self.n_components, reg=self.reg, random_state=self.seed
        )
        try:
            model.fit(_near_origin(landmarks))
        except (ValueError, RuntimeError):  # ARPACK gives up on an exactly singular matrix, as repeated rows make
            model.set_params(eigen_solver="dense").fit(_near_origin(landmarks))
        _warn_of_pieces(model.nbrs_, xs, "and each may shrink to a point")
        return Patches(landmarks, model.embedding_, count, float(model.reconstruction_error_))

    def reach(self) -> int:
        return self.n_neighbors

    def place(self, near: Neighbourhoods, map: Map, state: Patches) -> Floats:
        spokes = state.landmarks[near.indices] - near.rows[:, None]
        gram = np.einsum("nid,njd->nij", spokes, spokes) / near.squares.sum(axis=1)[:, None, None]
        weights = np.linalg.solve(gram + self.reg * np.eye(self.n_neighbors), np.ones(self.n_neighbors))
        weights /= weights.sum(axis=1, keepdims=True)
        return np.einsum("ni,nic->nc", weights, state.embedding[near.indices])  # type: ignore[no-any-return]


def _near_origin(rows: Floats) -> Floats:
    """Centre the columns that lie far from 0, where scikit-learn's way of taking distances loses their digits."""
    mean = rows.mean(axis=0)
    return rows - np.where(np.abs(mean) > 1000 * rows.std(axis=0), mean, 0)


def _warn_of_pieces(neighbours: Any, xs: Columns, outcome: str) -> None:
    from scipy.sparse.csgraph import connected_components

    if (pieces := connected_components(neighbours.kneighbors_graph(), return_labels=False)) > 1:
        xs.call.warn(
            f"the graph of neighbours falls into {pieces:,} pieces, {outcome}. "
            "Raise n_neighbors, or drop repeated rows."
        )
