"""Scaling and binning."""

from typing import Any

from fstore.api import Operator, hookimpl
from fstore_plugins.scaling.bins import Bin
from fstore_plugins.scaling.power import Power
from fstore_plugins.scaling.scalers import MinMax, RobustScale, Scale


@hookimpl
def fstore_operators() -> list[type[Operator[Any]]]:
    return [Bin, MinMax, Power, RobustScale, Scale]
