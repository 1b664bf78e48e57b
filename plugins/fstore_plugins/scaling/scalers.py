"""Scalers. A constant column, whose minimum equals its maximum, has scale 1."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Annotated, Any

from fstore.api import Column, ColumnOperator, Error, Expression, Input, Outputs, Range

Percent = Annotated[float, Range(0, 100)]


def outside(x: Expression, low: float, high: float) -> Mapping[str, Expression]:
    return {"out_of_range": (x < low) | (x > high)}


@dataclass(frozen=True)
class Extent:
    data_min: float
    data_max: float


@dataclass(frozen=True)
class Moments:
    extent: list[float]
    mean: float
    var: float
    scale: float


@dataclass(frozen=True)
class Spread:
    extent: list[float]
    center: float
    scale: float


@dataclass(frozen=True)
class MinMax(ColumnOperator[Extent]):
    """Map a column's fitted minimum and maximum to the ends of `feature_range`."""

    name = "fe_minmax"
    example = "SELECT x, fe_minmax(x) AS scaled FROM (VALUES (10), (15), (30)) t(x)"
    partition = "fit"
    groups_at_once = True

    feature_range: tuple[float, float] = (0.0, 1.0)
    """Where the minimum and the maximum land."""
    clip: bool = False
    """Whether new values beyond them are held within the range."""

    def __post_init__(self) -> None:
        if self.feature_range[0] >= self.feature_range[1]:
            raise Error("feature_range must rise, as [0, 1] does.")

    def fit(self, x: Column) -> Extent:
        if x.max - x.min == math.inf:
            raise Error(f"cannot learn from {x.name}: its range is so wide that it overflows. Divide it first.")
        return Extent(x.min, x.max)

    def apply(self, x: Input, state: Extent) -> Outputs:
        low, high = self.feature_range
        scaled = (x - state.data_min) / (state.data_max - state.data_min or 1.0)
        if (low, high) != (0, 1):
            scaled = scaled * (high - low) + low
        return scaled.clip(low, high) if self.clip else scaled

    def invert(self, outputs: Sequence[Expression], state: Extent) -> Expression:
        low, high = self.feature_range
        return (outputs[0] - low) / (high - low) * (state.data_max - state.data_min or 1.0) + state.data_min

    def signals(self, x: Input, state: Extent) -> Mapping[str, Expression]:
        return outside(x, state.data_min, state.data_max)


@dataclass(frozen=True)
class Scale(ColumnOperator[Moments]):
    """Centre a column on its mean and divide by its population standard deviation."""

    name = "fe_scale"
    example = "SELECT x, fe_scale(x) AS z FROM (VALUES (1), (2), (6)) t(x)"
    partition = "fit"
    groups_at_once = True

    with_mean: bool = True
    """Whether to subtract the mean."""
    with_std: bool = True
    """Whether to divide by the standard deviation."""

    def fit(self, x: Column) -> Moments:
        std = x.std
        if x.is_constant:
            return Moments([x.min, x.max], mean=x.min, var=0.0, scale=1.0)
        return Moments([x.min, x.max], mean=x.mean, var=std * std, scale=std or 1.0)

    def apply(self, x: Input, state: Moments) -> Outputs:
        centred = x - state.mean if self.with_mean else x
        return centred / state.scale if self.with_std else centred

    def invert(self, outputs: Sequence[Expression], state: Moments) -> Expression:
        return outputs[0] * (state.scale if self.with_std else 1.0) + (state.mean if self.with_mean else 0.0)

    def signals(self, x: Input, state: Moments) -> Mapping[str, Expression]:
        return outside(x, *state.extent)

    @classmethod
    def summary(cls, state: Moments) -> Mapping[str, Any]:
        return {"mean": state.mean, "scale": state.scale}


@dataclass(frozen=True)
class RobustScale(ColumnOperator[Spread]):
    """Centre a column on its median and divide by the distance between two percentiles, so outliers weigh little."""

    name = "fe_robust_scale"
    example = "SELECT x, fe_robust_scale(x) AS scaled FROM (VALUES (1), (2), (3), (4), (100)) t(x)"
    partition = "fit"
    groups_at_once = True

    quantile_range: tuple[Percent, Percent] = (25.0, 75.0)
    """The two percentiles."""
    with_centering: bool = True
    """Whether to subtract the median."""
    with_scaling: bool = True
    """Whether to divide by the distance."""
    unit_variance: bool = False
    """Whether to scale that distance so that a normal column gets a variance of 1."""

    def __post_init__(self) -> None:
        low, high = self.quantile_range
        if low >= high or (self.unit_variance and (low == 0 or high == 100)):
            raise Error("quantile_range must rise, as [25, 75] does, and with unit_variance stay inside 0 and 100.")

    def fit(self, x: Column) -> Spread:
        lower, upper = (percent / 100 for percent in self.quantile_range)
        least, low, median, high, most = x.quantiles([0, lower, 0.5, upper, 1])
        normal = NormalDist().inv_cdf(upper) - NormalDist().inv_cdf(lower) if self.unit_variance else 1.0
        return Spread([least, most], center=median, scale=(high - low or 1.0) / normal)

    def apply(self, x: Input, state: Spread) -> Outputs:
        centred = x - state.center if self.with_centering else x
        return centred / state.scale if self.with_scaling else centred

    def invert(self, outputs: Sequence[Expression], state: Spread) -> Expression:
        return outputs[0] * (state.scale if self.with_scaling else 1.0) + (state.center if self.with_centering else 0.0)

    def signals(self, x: Input, state: Spread) -> Mapping[str, Expression]:
        return outside(x, *state.extent)

    @classmethod
    def summary(cls, state: Spread) -> Mapping[str, Any]:
        return {"median": state.center, "scale": state.scale}
