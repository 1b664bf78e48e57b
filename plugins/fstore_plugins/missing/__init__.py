"""Finding and filling missing values."""

from typing import Any

from fstore.api import Operator, hookimpl
from fstore_plugins.missing.dropna import DropNa
from fstore_plugins.missing.fill import Fill
from fstore_plugins.missing.impute import Impute, Missing
from fstore_plugins.missing.iterative import ImputeIterative
from fstore_plugins.missing.knn import ImputeKnn
from fstore_plugins.missing.missingness import Missingness


@hookimpl
def fstore_operators() -> list[type[Operator[Any]]]:
    return [DropNa, Fill, Impute, ImputeIterative, ImputeKnn, Missing, Missingness]
