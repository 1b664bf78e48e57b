"""Outliers in one column: values beyond two fitted limits."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from fstore.api import Column, ColumnOperator, Expression, Input, Outputs, Positive, Range, when


@dataclass(frozen=True)
class Fences:
    lower: float
    upper: float


@dataclass(frozen=True)
class Band(Fences):
    mean: float
    std: float


@dataclass(frozen=True)
class Box(Fences):
    min: float
    q1: float
    median: float
    q3: float
    max: float
    whiskers: list[float]


F = TypeVar("F", bound=Fences)


@dataclass(frozen=True, kw_only=True)
class Fenced(ColumnOperator[F]):
    partition = "fit"
    groups_at_once = True

    action: Literal["flag", "clip", "null"] = "flag"
    """Give true for an outlier, move it to the limit, or make it NULL."""

    def apply(self, x: Input, state: F) -> Outputs:
        if self.action == "clip":
            return x.clip(state.lower, state.upper)
        return _beyond(x, state) if self.action == "flag" else when((~_beyond(x, state), x))

    def signals(self, x: Input, state: F) -> Mapping[str, Expression]:
        return {"out_of_range": _beyond(x, state)}

    @classmethod
    def summary(cls, state: F) -> Mapping[str, Any]:
        return {"lower": state.lower, "upper": state.upper}


def _beyond(x: Expression, state: Fences) -> Expression:
    return (x < state.lower) | (x > state.upper)


@dataclass(frozen=True)
class OutlierSigma(Fenced[Band]):
    """Find values more than `k` population standard deviations from the mean.

    An outlier widens these limits itself, so for few rows or heavy tails prefer `fe_outlier_iqr`.
    """

    name = "fe_outlier_sigma"
    example = "SELECT x, fe_outlier_sigma(x, k := 1.5) AS odd FROM (VALUES (4), (5), (5), (6), (40)) t(x)"

    k: Positive = 3.0
    """How many standard deviations."""

    def fit(self, x: Column) -> Band:
        std = x.std
        mean, std = x.mean, 0.0 if x.is_constant else std
        return Band(mean - self.k * std, mean + self.k * std, mean, std)


@dataclass(frozen=True)
class OutlierIqr(Fenced[Box]):
    """Find values beyond a box plot's fences, which lie `k` interquartile ranges outside the quartiles.

    The state also has the five-number summary and the whiskers, which stop at the minimum and maximum.
    """

    name = "fe_outlier_iqr"
    example = "SELECT x, fe_outlier_iqr(x, action := 'clip') AS held FROM (VALUES (4), (5), (5), (6), (40)) t(x)"

    k: Annotated[float, Range(0)] = 1.5
    """How many interquartile ranges."""

    def fit(self, x: Column) -> Box:
        least, q1, median, q3, most = x.quantiles([0, 0.25, 0.5, 0.75, 1])
        if q1 == q3 and least < most:
            x.call.warn(
                f"both quartiles of {x.name} are {q1:g}, so every other value is an outlier. Use fe_outlier_sigma, or "
                "leave the column out."
            )
        lower, upper = q1 - self.k * (q3 - q1), q3 + self.k * (q3 - q1)
        return Box(lower, upper, least, q1, median, q3, most, [max(lower, least), min(upper, most)])
