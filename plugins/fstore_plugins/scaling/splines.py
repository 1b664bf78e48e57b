"""A smooth basis for one number."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np

from fstore.api import Column, ColumnOperator, Error, Expression, Floats, Input, Outputs, Range, numbered, sql, when
from fstore.api.maths import piecewise, polynomial
from fstore_plugins.scaling.scalers import outside


@dataclass(frozen=True)
class Basis:
    knots: list[float]
    coefficients: Floats
    """By spline, knot and power: each spline from that knot on, as a polynomial in steps of the knots' whole span."""


@dataclass(frozen=True)
class Spline(ColumnOperator[Basis]):
    """Spread a number over a B-spline basis, so that a linear model can fit a smooth curve.

    It gives `n_knots + degree - 1` columns, or `n_knots - 1` if periodic. Quantile knots that tie merge, which leaves
    fewer. A constant column is taken to span 1.
    """

    name = "fe_spline"
    example = "SELECT x, fe_spline(x, n_knots := 3, degree := 2) FROM (VALUES (0), (1), (4)) t(x)"
    partition = "fit"

    n_knots: Annotated[int, Range(2, 200)] = 5
    """How many knots, the two outer ones included."""
    degree: Annotated[int, Range(0, 10)] = 3
    """The degree of the polynomials."""
    knots: Literal["uniform", "quantile"] | tuple[float, ...] = "uniform"
    """Evenly spaced, at evenly spaced quantiles, or the knots outright. For a cycle, list its ends among them."""
    extrapolation: Literal["constant", "linear", "continue", "periodic", "error"] = "constant"
    """Beyond the outer knots: stay level, follow the slope, follow the curve, start again, or fail."""
    include_bias: bool = True
    """False leaves out the last column, which is 1 less the sum of the others."""

    def __post_init__(self) -> None:
        if isinstance(self.knots, tuple):
            is_rising = all(-math.inf < low < high < math.inf for low, high in pairwise(self.knots))
            if len(self.knots) < 2 or not is_rising:
                raise Error("knots must be two or more rising numbers, such as [0, 6, 12, 18, 24].")

    def fit(self, x: Column) -> Basis:
        knots = self._knots(x)
        if self.extrapolation == "periodic" and len(knots) <= self.degree:
            raise Error(
                f"a periodic spline of degree {self.degree} needs {self.degree + 1} distinct knots, and has "
                f"{len(knots)}. Give more, or lower degree."
            )
        return Basis(knots, self._coefficients((np.array(knots) - knots[0]) / (knots[-1] - knots[0])))

    def _knots(self, x: Column) -> list[float]:
        if isinstance(self.knots, tuple):
            return list(self.knots)
        if math.isinf(x.max - x.min):
            raise Error(f"cannot learn from {x.name}: its range is so wide that it overflows. Divide it first.")
        if x.is_constant:
            knots = np.linspace(x.min, x.min + max(1.0, self.n_knots * math.ulp(x.min)), self.n_knots).tolist()
        elif self.knots == "uniform":
            knots = np.linspace(x.min, x.max, self.n_knots).tolist()
        else:
            knots = x.quantiles(np.linspace(0, 1, self.n_knots).tolist())
        return sorted(set(knots))

    def _coefficients(self, knots: Floats) -> Floats:
        """Taylor series at knots that run from 0 to 1. Further knots are added outside, as scikit-learn adds them."""
        from scipy.interpolate import BSpline

        degree = self.degree
        if self.extrapolation == "periodic":
            before, after = knots[-degree - 1 : -1] - 1, knots[1 : degree + 1] + 1
            weights = np.eye(len(knots) - 1)
            weights = np.vstack([weights, weights[:degree]])
        else:
            steps = np.arange(1, degree + 1)
            before, after = -knots[1] * steps[::-1], 1 + (1 - knots[-2]) * steps
            weights = np.eye(len(knots) + degree - 1)
        splines = BSpline(np.concatenate([before, knots, after]), weights, degree)
        return np.array([splines(knots, power) / math.factorial(power) for power in range(degree + 1)]).T

    def apply(self, x: Input, state: Basis) -> Outputs:
        knots, value = state.knots, self._in_range(x, state.knots[0], state.knots[-1])
        steps = [(value - knot) / (knots[-1] - knots[0]) for knot in knots]
        terms_outside = {"constant": 1, "linear": 2}.get(self.extrapolation)
        splines = []
        for series in state.coefficients[: None if self.include_bias else -1].tolist():
            pieces = [
                polynomial(steps[0], series[0][:terms_outside]),
                *map(polynomial, steps[:-1], series[:-1]),
                polynomial(steps[-1], series[-1][:terms_outside]),
            ]
            splines.append(piecewise(value, knots, pieces).cast("DOUBLE"))
        return numbered(splines)

    def _in_range(self, x: Input, low: float, high: float) -> Expression:
        if self.extrapolation == "periodic":
            return x - sql("floor({})", (x - low) / (high - low)) * (high - low)
        if self.extrapolation == "error":
            failure = x.call.fail(f"{x.name} has ", x, f", outside {low:g} to {high:g}. Refit, or set extrapolation.")
            return when(((x < low) | (x > high), failure), otherwise=x)
        return x

    def signals(self, x: Input, state: Basis) -> Mapping[str, Expression]:
        return {} if self.extrapolation == "periodic" else outside(x, state.knots[0], state.knots[-1])

    @classmethod
    def summary(cls, state: Basis) -> Mapping[str, Any]:
        return {"knots": state.knots}
