"""Finding and filling missing values."""

from typing import Any

from fstore.api import Operator, hookimpl
from fstore_plugins.missing.impute import Impute, Missing


@hookimpl
def fstore_operators() -> list[type[Operator[Any]]]:
    return [Impute, Missing]
