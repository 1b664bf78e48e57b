"""Power transforms, which make a skewed column more like a normal one."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fstore.api import Column, ColumnOperator, Error, Expression, Floats, Input, Outputs, sql, when
from fstore_plugins.scaling.scalers import outside

_TINY = 1e-5
"""Below this, series stand in for the `log1p` and `expm1` that DuckDB lacks."""


@dataclass(frozen=True)
class Curve:
    """The curve is measured from a pivot, the median when standardising.

    That changes only its offset and slope, which standardising undoes. Measured from zero, the curve for a column of
    years is flat to the last bit of a double.
    """

    extent: list[float]
    lambdas: float
    side: float
    """-1 if the pivot is negative, else 1."""
    log_pivot: float
    mean: float
    scale: float

    @property
    def near(self) -> float:
        """The exponent on the pivot's side of zero. On the other it is 2 less this."""
        return self.lambdas if self.side > 0 else 2 - self.lambdas

    @property
    def is_straight(self) -> bool:
        return self.lambdas == 1 and self.log_pivot == 0

    def beyond_zero(self) -> tuple[float, float]:
        """The curve's value at zero, and its slope there."""
        exponent = min(-self.near * self.log_pivot, 700.0)
        return math.expm1(exponent) / self.near if self.near else -self.log_pivot, math.exp(exponent)


@dataclass(frozen=True)
class Power(ColumnOperator[Curve]):
    """Make a column more like a normal one, by the power transform of greatest likelihood."""

    name = "fe_power"
    example = "SELECT x, fe_power(x) AS evened FROM (VALUES (1), (2), (4), (9), (80)) t(x)"
    partition = "fit"

    method: Literal["yeo-johnson", "box-cox"] = "yeo-johnson"
    """Box-Cox takes only values above 0, at fit and at apply."""
    standardize: bool = True
    """Whether the result then gets mean 0 and variance 1."""

    def fit(self, x: Column) -> Curve:
        if self.method == "box-cox" and x.min <= 0:
            raise Error("".join(map(str, _not_positive(x.name, x.min))))
        return x.reduce_sorted(_learn, self.method, self.standardize)

    def apply(self, x: Input, state: Curve) -> Outputs:
        if self.method == "box-cox":
            checked = when((x <= 0, x.call.fail(*_not_positive(x.name, x))), otherwise=x)
            curve = _raised(sql("ln({})", checked) - state.log_pivot, state.near)
        else:
            log, (at_zero, slope) = _log1p(sql("abs({})", x)), state.beyond_zero()
            curve = state.side * when(
                (x * state.side >= 0, _raised(log - state.log_pivot, state.near)),
                otherwise=at_zero - slope * _raised(log, 2 - state.near),
            )
        if state.is_straight:  # exactly, so that a constant column gives 0 and not the rounding of a logarithm
            curve = checked - 1.0 if self.method == "box-cox" else x
        return ((curve - state.mean) / state.scale).cast("DOUBLE")

    def invert(self, outputs: Sequence[Expression], state: Curve) -> Expression:
        curve = (outputs[0] * state.scale + state.mean) * state.side
        log = _lowered(curve, state.near) + state.log_pivot
        if self.method == "box-cox":
            return sql("exp({})", log)
        at_zero, slope = state.beyond_zero()
        far = _lowered((at_zero - curve) / slope, 2 - state.near)
        return state.side * when((curve >= at_zero, _raised(log, 1.0)), otherwise=-_raised(far, 1.0))

    def signals(self, x: Input, state: Curve) -> Mapping[str, Expression]:
        return outside(x, *state.extent)

    @classmethod
    def summary(cls, state: Curve) -> Mapping[str, Any]:
        return {"lambda": state.lambdas}


def _not_positive(name: str, value: object) -> tuple[object, ...]:
    return f"box-cox needs values above 0, but {name} has ", value, ". Use method := 'yeo-johnson'."


def _log1p(x: Expression) -> Expression:
    return when((sql("abs({})", x) < _TINY, x * (1.0 - x * (0.5 - x / 3.0))), (x > -1, sql("ln({})", x + 1.0)))


def _raised(log: Expression, power: float) -> Expression:
    """(x ** power - 1) / power, from the logarithm of x."""
    z = log * power
    return when(
        (sql("abs({})", z) < _TINY, log * (1.0 + z * (0.5 + z / 6.0))), otherwise=(sql("exp({})", z) - 1) / power
    )


def _lowered(value: Expression, power: float) -> Expression:
    """The inverse of `_raised`. NULL for a value that it never gives."""
    return _log1p(value * power) / power if power else value


def _overflow(ascending: Floats) -> Error:
    return Error(f"overflows on values from {ascending[0]:g} to {ascending[-1]:g}. Divide them by a constant first.")


def _likeliest(ascending: Floats, is_box_cox: bool) -> float:
    from scipy import stats

    try:
        with warnings.catch_warnings(action="ignore"):  # SciPy says when it holds the power back from overflowing
            return float(
                stats.boxcox_normmax(ascending, method="mle") if is_box_cox else stats.yeojohnson_normmax(ascending)
            )
    except ValueError as error:
        raise _overflow(ascending) from error


def _learn(ascending: Floats, method: str, standardize: bool) -> Curve:
    from scipy import special

    extent = [float(ascending[0]), float(ascending[-1])]
    is_box_cox = method == "box-cox"
    if extent[0] == extent[1]:  # a straight line, on which Box-Cox gives x - 1
        return Curve(extent, 1.0, 1.0, 0.0, extent[0] - is_box_cox if standardize else 0.0, 1.0)
    power = _likeliest(ascending, is_box_cox)
    if not standardize:
        return Curve(extent, power, 1.0, 0.0, 0.0, 1.0)
    with np.errstate(all="ignore"):
        logs, middle = np.log(ascending) if is_box_cox else np.log1p(np.abs(ascending)), len(ascending) // 2
        curve = Curve(extent, power, -1.0 if ascending[middle] < 0 else 1.0, float(logs[middle]), 0.0, 1.0)
        shifted = logs - curve.log_pivot
        values = shifted * special.exprel(curve.near * shifted)
        if (far := ascending * curve.side < 0).any():
            at_zero, slope = curve.beyond_zero()
            values[far] = at_zero - slope * logs[far] * special.exprel((2 - curve.near) * logs[far])
        mean, scale = float(curve.side * values.mean()), float(values.std())
    if not math.isfinite(scale):
        raise _overflow(ascending)
    return Curve(extent, curve.lambdas, curve.side, curve.log_pivot, mean, scale or 1.0)
