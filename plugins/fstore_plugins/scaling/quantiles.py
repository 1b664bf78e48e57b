"""Operators that go by a column's quantiles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Annotated, Any, Literal

import numpy as np

from fstore.api import (
    Column,
    ColumnOperator,
    Error,
    Expression,
    Floats,
    Input,
    Outputs,
    Range,
    matrix_function,
    sql,
    when,
)
from fstore.api.maths import piecewise, polynomial
from fstore_plugins.scaling.scalers import outside

Probability = Annotated[float, Range(0, 1)]

_MOST_LINES = 40
"""Beyond this many, a search in NumPy plans and runs faster than a tree of CASE."""
_LEAST_RANK = 1e-7
"""As in scikit-learn, so that a normal value stays within about 5.2 of 0."""

# Peter Acklam's ratios of polynomials for the normal quantile, good to nine digits. Each starts at its constant.
_TAIL_ENDS = 0.02425
_CENTRE = (
    (
        2.506628277459239,
        -30.66479806614716,
        138.3577518672690,
        -275.9285104469687,
        220.9460984245205,
        -39.69683028665376,
    ),
    (1.0, -13.28068155288572, 66.80131188771972, -155.6989798598866, 161.5858368580409, -54.47609879822406),
)
_TAIL = (
    (
        2.938163982698783,
        4.374664141464968,
        -2.549732539343734,
        -2.400758277161838,
        -0.3223964580411365,
        -0.007784894002430293,
    ),
    (1.0, 3.754408661907416, 2.445134137142996, 0.3224671290700398, 0.007784695709041462),
)


@dataclass(frozen=True)
class Quantiles:
    quantiles: Floats
    """At evenly spaced shares, from 0 to 1."""


@dataclass(frozen=True)
class Quantile(ColumnOperator[Quantiles]):
    """Replace a value with its rank among the fitted values, from 0 to 1, or with the normal value of that rank.

    Ranks are interpolated between the quantiles, and stop at the ends. A value that spans several quantiles gets the
    middle of their ranks, unless it is the least or the greatest.
    """

    name = "fe_quantile"
    example = "SELECT x, fe_quantile(x) AS rank FROM (VALUES (1), (2), (10), (100), (1000)) t(x)"
    partition = "fit"

    n_quantiles: Annotated[int, Range(2, 10_000)] = 1000
    """How many quantiles to learn, if there are that many rows. Fewer make shorter and faster SQL."""
    output_distribution: Literal["uniform", "normal"] = "uniform"
    """How the results are spread."""

    def fit(self, x: Column) -> Quantiles:
        shares = np.linspace(0, 1, max(2, min(self.n_quantiles, x.rows.count)))
        quantiles = np.maximum.accumulate(x.quantiles(shares.tolist()))
        if not np.isfinite(quantiles).all():
            raise Error(f"cannot learn from {x.name}: its range is so wide that it overflows. Divide it first.")
        return Quantiles(quantiles)

    def apply(self, x: Input, state: Quantiles) -> Outputs:
        rank = _rank(x, state.quantiles)
        return rank if self.output_distribution == "uniform" else _normal(rank)

    def invert(self, outputs: Sequence[Expression], state: Quantiles) -> Expression:
        def values(results: Floats) -> Floats:
            ranks = results[:, 0]
            if self.output_distribution == "normal":
                ranks = np.array([NormalDist().cdf(value) for value in ranks])
                ranks = np.where(np.minimum(ranks, 1 - ranks) < 1.01 * _LEAST_RANK, ranks.round(), ranks)
            return np.interp(ranks, np.linspace(0, 1, len(state.quantiles)), state.quantiles)

        return matrix_function(values, outputs, 1)[0]

    def signals(self, x: Input, state: Quantiles) -> Mapping[str, Expression]:
        return outside(x, float(state.quantiles[0]), float(state.quantiles[-1]))

    @classmethod
    def summary(cls, state: Quantiles) -> Mapping[str, Any]:
        return dict(zip(("min", "median", "max"), np.quantile(state.quantiles, [0, 0.5, 1]).tolist(), strict=True))


def _rank(x: Expression, quantiles: Floats) -> Expression:
    values, firsts, counts = np.unique(quantiles, return_index=True, return_counts=True)
    lowest, highest = firsts / (len(quantiles) - 1), (firsts + counts - 1) / (len(quantiles) - 1)
    slopes = (lowest[1:] - highest[:-1]) / np.diff(values)

    def plain() -> Expression:
        lines = []
        for at, slope in enumerate(slopes.tolist()):
            line = (x - float(values[at])) * slope + float(highest[at])
            if counts[at] > 1:
                line = when((x.eq(float(values[at])), float(lowest[at] + highest[at]) / 2), otherwise=line)
            lines.append(line)
        within = piecewise(x, values[1:-1].tolist(), lines) if lines else None
        return when((x <= float(values[0]), 0.0), (x >= float(values[-1]), 1.0), otherwise=within).cast("DOUBLE")

    def searched(column: Floats) -> Floats:
        given = column[:, 0].clip(values[0], values[-1])
        at = np.searchsorted(values, given, "right") - 1
        line = (given - values[at]) * np.append(slopes, 0)[at] + highest[at]
        within = np.where(given == values[at], (lowest[at] + highest[at]) / 2, line)
        return np.select([given == values[0], given == values[-1]], [0.0, 1.0], within)

    if len(values) <= _MOST_LINES:
        return plain()
    return Expression(matrix_function(searched, [x], 1)[0].parts, type="DOUBLE", as_sql=plain)


def _normal(rank: Expression) -> Expression:
    """The standard normal quantile, which DuckDB lacks."""
    centred = rank - 0.5
    square = centred * centred
    centre = centred * polynomial(square, _CENTRE[0]) / polynomial(square, _CENTRE[1])
    to_end = (0.5 - sql("abs({})", centred)).clip(_LEAST_RANK, 0.5)
    depth = sql("sqrt(ln({}) * {})", to_end, -2.0)
    lower_tail = polynomial(depth, _TAIL[0]) / polynomial(depth, _TAIL[1])
    return when((to_end >= _TAIL_ENDS, centre), (centred < 0, lower_tail), otherwise=-lower_tail).cast("DOUBLE")


@dataclass(frozen=True)
class Limits:
    lower: float
    upper: float


@dataclass(frozen=True)
class Clip(ColumnOperator[Limits]):
    """Hold a column between two of its fitted quantiles, which is known as winsorising."""

    name = "fe_clip"
    example = "SELECT x, fe_clip(x, quantiles := [0, 0.75]) AS held FROM (VALUES (1), (2), (3), (4), (90)) t(x)"
    partition = "fit"

    quantiles: tuple[Probability, Probability] = (0.01, 0.99)
    """The shares of the values that lie below the lower limit and below the upper one."""

    def __post_init__(self) -> None:
        if self.quantiles[0] >= self.quantiles[1]:
            raise Error("quantiles must rise, as [0.01, 0.99] does.")

    def fit(self, x: Column) -> Limits:
        least, lower, upper, most = x.quantiles([0, *self.quantiles, 1])
        if lower == upper and least < most:
            x.call.warn(f"both limits of {x.name} are {lower:g}, so the result is constant. Widen quantiles.")
        return Limits(lower, upper)

    def apply(self, x: Input, state: Limits) -> Outputs:
        return x.clip(state.lower, state.upper)

    def signals(self, x: Input, state: Limits) -> Mapping[str, Expression]:
        return outside(x, state.lower, state.upper)
