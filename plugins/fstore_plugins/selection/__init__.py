"""Learning which columns to keep."""

from typing import Any

from fstore.api import Operator, hookimpl
from fstore_plugins.selection.embedded import SelectModel
from fstore_plugins.selection.filters import SelectKBest, SelectVariance
from fstore_plugins.selection.uncorrelated import SelectUncorrelated
from fstore_plugins.selection.wrapper import SelectWrapper


@hookimpl
def fstore_operators() -> list[type[Operator[Any]]]:
    return [SelectVariance, SelectKBest, SelectUncorrelated, SelectWrapper, SelectModel]
