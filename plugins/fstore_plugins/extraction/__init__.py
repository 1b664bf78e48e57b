"""Reducing many columns to a few."""

from typing import Any

from fstore.api import Operator, hookimpl
from fstore_plugins.extraction.kmeans import KMeans
from fstore_plugins.extraction.lda import Lda
from fstore_plugins.extraction.manifolds import Isomap, Lle, Mds
from fstore_plugins.extraction.pca import Pca
from fstore_plugins.extraction.stochastic import LargeVis, Sne, Tsne
from fstore_plugins.extraction.svd import Svd


@hookimpl
def fstore_operators() -> list[type[Operator[Any]]]:
    return [Pca, Svd, Lda, KMeans, Mds, Isomap, Lle, Sne, Tsne, LargeVis]
