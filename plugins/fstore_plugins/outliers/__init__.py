"""Finding outliers, in one column or in several together."""

from typing import Any

from fstore.api import Operator, hookimpl
from fstore_plugins.outliers.autoencoder import Autoencoder
from fstore_plugins.outliers.cluster import OutlierCluster
from fstore_plugins.outliers.iforest import IForest
from fstore_plugins.outliers.limits import OutlierIqr, OutlierSigma
from fstore_plugins.outliers.neighbours import Lof, OutlierKnn
from fstore_plugins.outliers.svm import OcSvm


@hookimpl
def fstore_operators() -> list[type[Operator[Any]]]:
    return [Autoencoder, IForest, Lof, OcSvm, OutlierCluster, OutlierIqr, OutlierKnn, OutlierSigma]
