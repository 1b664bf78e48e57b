"""SNE, t-SNE and LargeVis: each matches, in few dimensions, the chance that a row picks another as its neighbour."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import numpy as np

from fstore.api import Columns, Count, Floats, Positive, Range, require
from fstore_plugins.extraction.indices import Indices
from fstore_plugins.extraction.landmarks import DenseSamples, LandmarkMethod, Layout, Map, Neighbourhoods
from fstore_plugins.extraction.pca import principal_scores

L = TypeVar("L", bound=Layout)

_GROUPS = "FROM (SELECT i % 3 * 5 + sin(i) AS a, i % 3 * 5 + cos(i) AS b, sin(i * 7) AS c FROM range(30) r(i))"
_PLACING_PERPLEXITY = 5.0
"""As in openTSNE. No landmark is drawn to a new row in return, so a wide choice would leave it between clusters."""
_EXAGGERATED_ROUNDS = 250
_EDGES_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Divergence(Layout):
    kl_divergence: float


@dataclass(frozen=True)
class Repelling(Layout):
    repulsion: Floats
    """How hard each landmark pushes, on average, for each edge that is sampled."""


@dataclass(frozen=True)
class NeighbourEmbedding(LandmarkMethod[L]):
    perplexity: Annotated[float, Range(1)] = 30.0
    """In effect, how many neighbours each row has. It must be below the number of landmarks."""

    def chances(self, landmarks: Floats) -> tuple[Indices, Floats]:
        """Each landmark's nearest others, and its chance of picking each. Beyond 3 perplexities it is near 0."""
        from fstore_plugins.extraction.neighbour_kernels import calibrate, nearest

        self.need_more_than("perplexity", self.perplexity, landmarks)
        reach = min(math.ceil(3 * self.perplexity), len(landmarks) - 1)
        indices, squares = nearest(landmarks, np.ascontiguousarray(landmarks.T), reach, True)
        return indices, calibrate(squares, self.perplexity)

    def joint_chances(self, landmarks: Floats) -> Any:
        """The chances made symmetric, as a sparse matrix that sums to 1."""
        from scipy.sparse import csr_matrix

        indices, chances = self.chances(landmarks)
        count, reach = indices.shape
        picks = csr_matrix((chances.ravel(), indices.ravel(), np.arange(count + 1) * reach), (count, count))
        return (picks + picks.T) / (2 * count)

    def start(self, landmarks: Floats, spread: float) -> Floats:
        """The principal components, shaken a little so that no two rows, and no whole axis, coincide."""
        scores = principal_scores(landmarks, self.n_components)
        jitter = np.random.default_rng(self.seed).normal(0, 0.01, scores.shape)
        return (scores / scores[:, 0].std() + jitter) * spread  # type: ignore[no-any-return]

    def reach(self) -> int:
        return math.ceil(3 * min(self.perplexity, _PLACING_PERPLEXITY))

    def settle(self, method: int, near: Neighbourhoods, map: Map, repulsion: Floats | None = None) -> Floats:
        from fstore_plugins.extraction.neighbour_kernels import calibrate
        from fstore_plugins.extraction.placing_kernels import settle

        chances = calibrate(near.squares, min(self.perplexity, _PLACING_PERPLEXITY))
        pushes = np.empty(0) if repulsion is None else repulsion
        return settle(method, near.rows, near.indices, chances, map.landmarks, map.embedding, pushes)


@dataclass(frozen=True)
class Sne(NeighbourEmbedding[Divergence]):
    """Stochastic neighbour embedding (Hinton and Roweis, 2002), with Gaussian neighbourhoods on both sides.

    It minimises the sum of each landmark's Kullback-Leibler divergence. Another row goes where its own is least.
    """

    name = "fe_sne"
    example = f"SELECT fe_sne(a, b, c, perplexity := 8) {_GROUPS}"

    max_samples: DenseSamples = 2000
    """The most rows to take as landmarks. The fit's time grows with its square."""
    max_iter: Count = 200
    """The most steps of L-BFGS."""

    def lay_out(self, landmarks: Floats, count: int, xs: Columns) -> Divergence:
        from scipy.optimize import minimize
        from scipy.special import entr

        from fstore_plugins.extraction.fitting_kernels import sne_cost

        indices, chances = self.chances(landmarks)

        def cost(flat: Floats) -> tuple[float, Floats]:
            value, gradient = sne_cost(flat.reshape(self.n_components, -1), indices, chances)
            return value, gradient.ravel()

        start = self.start(landmarks, 1.0).T.ravel()
        found = minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": self.max_iter, "ftol": 1e-7})
        divergence = (found.fun - entr(chances).sum()) / len(landmarks)
        return Divergence(landmarks, found.x.reshape(self.n_components, -1).T, count, float(divergence))

    def place(self, near: Neighbourhoods, map: Map, state: Divergence) -> Floats:
        from fstore_plugins.extraction.placing_kernels import SNE

        return self.settle(SNE, near, map)


@dataclass(frozen=True)
class Tsne(NeighbourEmbedding[Divergence]):
    """t-SNE (van der Maaten and Hinton, 2008), whose heavy-tailed neighbourhoods set clusters apart.

    openTSNE lays out the landmarks, so fitting needs the extra `tsne`; applying does not. Another row goes where its
    own Kullback-Leibler divergence is least.
    """

    name = "fe_tsne"
    example = f"SELECT fe_tsne(a, b, c, perplexity := 8) {_GROUPS}"

    n_components: Annotated[int, Range(1, 3)] = 2
    """How many columns to give."""
    max_iter: Annotated[int, Range(_EXAGGERATED_ROUNDS)] = 1000
    """The steps of gradient descent, of which the first 250 are exaggerated."""
    early_exaggeration: Annotated[float, Range(1)] = 12.0
    """How much harder neighbours pull in those first steps."""

    def lay_out(self, landmarks: Floats, count: int, xs: Columns) -> Divergence:
        library = require("openTSNE", "tsne")
        model = library.TSNE(
            self.n_components,
            early_exaggeration=self.early_exaggeration,
            early_exaggeration_iter=_EXAGGERATED_ROUNDS,
            n_iter=self.max_iter - _EXAGGERATED_ROUNDS,
            negative_gradient_method="bh" if self.n_components == 3 else "auto",
            random_state=self.seed,
        )
        affinities = library.affinity.PrecomputedAffinities(self.joint_chances(landmarks), normalize=False)
        found = model.fit(affinities=affinities, initialization=self.start(landmarks, 1e-4))
        return Divergence(landmarks, np.array(found), count, float(found.kl_divergence))

    def place(self, near: Neighbourhoods, map: Map, state: Divergence) -> Floats:
        from fstore_plugins.extraction.placing_kernels import TSNE

        return self.settle(TSNE, near, map)


@dataclass(frozen=True)
class LargeVis(NeighbourEmbedding[Repelling]):
    """LargeVis (Tang, Liu, Zhang and Mei, 2016): lay out the graph of neighbours by sampling edges and non-edges.

    The neighbours are exact, where the paper approximates them. Another row goes where its own likelihood is
    greatest, with the mean over all the landmarks in place of the random non-edges.
    """

    name = "fe_largevis"
    example = f"SELECT fe_largevis(a, b, c, perplexity := 8) {_GROUPS}"

    edge_samples: Count = 2000
    """How many edges to sample for each landmark."""
    negative_samples: Annotated[int, Range(1, 100)] = 5
    """How many non-edges go with each edge."""
    gamma: Positive = 7.0
    """The weight of a non-edge."""

    def lay_out(self, landmarks: Floats, count: int, xs: Columns) -> Repelling:
        from scipy.stats.sampling import DiscreteAliasUrn

        from fstore_plugins.extraction.fitting_kernels import largevis_steps

        graph = self.joint_chances(landmarks).tocoo()
        noise = np.bincount(graph.row, graph.data) ** 0.75
        noise /= noise.sum()
        random = np.random.default_rng(self.seed)
        edges, strangers = (DiscreteAliasUrn(weights, random_state=random) for weights in (graph.data, noise))
        embedding = np.ascontiguousarray(self.start(landmarks, 1.0))
        total = self.edge_samples * len(landmarks)
        for done in range(0, total, _EDGES_AT_ONCE):
            rates = 1 - np.arange(done, min(done + _EDGES_AT_ONCE, total)) / total
            drawn = edges.rvs(len(rates))
            others = strangers.rvs((len(rates), self.negative_samples))
            largevis_steps(embedding, graph.row[drawn], graph.col[drawn], others, rates, self.gamma)
        return Repelling(landmarks, embedding, count, self.gamma * self.negative_samples * noise)

    def place(self, near: Neighbourhoods, map: Map, state: Repelling) -> Floats:
        from fstore_plugins.extraction.placing_kernels import LARGEVIS

        return self.settle(LARGEVIS, near, map, state.repulsion)
