"""Scaling, binning and other transforms of numbers."""

from typing import Any

from fstore.api import Operator, hookimpl
from fstore_plugins.scaling.aggregate import Agg
from fstore_plugins.scaling.bin_table import BinTable
from fstore_plugins.scaling.bins import Bin
from fstore_plugins.scaling.power import Power
from fstore_plugins.scaling.quantiles import Clip, Quantile
from fstore_plugins.scaling.rowwise import Normalize, Polynomial
from fstore_plugins.scaling.scalers import MinMax, RobustScale, Scale
from fstore_plugins.scaling.splines import Spline


@hookimpl
def fstore_operators() -> list[type[Operator[Any]]]:
    return [Agg, Bin, BinTable, Clip, MinMax, Normalize, Polynomial, Power, Quantile, RobustScale, Scale, Spline]
