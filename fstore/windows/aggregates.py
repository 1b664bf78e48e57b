"""The tuned aggregates: which summaries each needs, and how its value is made of them. Any other is left to DuckDB."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Protocol

import pyarrow as pa

from fstore.api import types
from fstore.windows.functions import Ewm, Lag
from fstore.windows.select import AggregateCall
from fstore.windows.summaries import (
    CountSummary,
    Decayed,
    Distinct,
    Extreme,
    First,
    Moments,
    Newest,
    Place,
    Summary,
    Total,
    is_small_integer,
)
from fstore.windows.sweep import Sweep, means, unless_none

_VARIANCES = {
    "var_samp": (1, False),
    "variance": (1, False),
    "var_pop": (0, False),
    "stddev_samp": (1, True),
    "stddev": (1, True),
    "stddev_pop": (0, True),
}
"""For each: what is taken off the count, and whether the root is wanted."""
_BY_ANOTHER = {
    "arg_min": "ASC",
    "argmin": "ASC",
    "min_by": "ASC",
    "arg_max": "DESC",
    "argmax": "DESC",
    "max_by": "DESC",
}
_TIMES = ("DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE")
ORDER_FREE = {"count", "count_star", "count_if", "countif", "sum", "avg", "mean", "min", "max", "median", *_VARIANCES}
"""Some aggregates to which the order of the events makes no difference."""


class Sweepable(Protocol):
    """The offline half of a `Summary`."""

    @property
    def inputs(self) -> dict[str, str]: ...

    @property
    def outputs(self) -> list[str]: ...

    def sweep(self, sweep: Sweep, *columns: pa.Array) -> list[pa.Array]: ...


@dataclass(frozen=True)
class SweptAggregate:
    summaries: tuple[Sweepable, ...]
    offline: str | Callable[..., pa.Array]
    """Its value, from the columns that its summaries' sweeps return.

    A function of them is quicker to plan. SQL, in which they are `{0}`, `{1}` and so on, has all of DuckDB's types.
    """


@dataclass(frozen=True)
class Aggregate(SweptAggregate):
    summaries: tuple[Summary, ...]
    value: Callable[..., Any]
    """Its value online, given each summary's merged state."""


def tuned(call: AggregateCall, columns: Mapping[str, str], event_order: Sequence[str]) -> Aggregate | None:
    """`columns` has the type of each column of the events that may be used. `event_order` breaks ties."""
    if call.order or call.within_group or any(argument not in columns for argument in call.arguments):
        return None
    if not call.arguments:
        return _count(only("true", call.filter) if call.filter else "", "BOOLEAN") if call.name == "count" else None
    x, type = only(call.arguments[0], call.filter), columns[call.arguments[0]]
    if len(call.arguments) == 2 and call.name in _BY_ANOTHER and not call.is_distinct:
        by = call.arguments[1]
        sorts = [(by, _BY_ANOTHER[call.name]), *((column, "ASC") for column in event_order)]
        return _first(only(x, f"{by} IS NOT NULL"), type, sorts)
    if len(call.arguments) > 1:
        return None
    if call.name in ("min", "max"):
        return _extreme(x, type, call.name == "max")
    if call.is_distinct:
        return _count_distinct(x, type) if call.name == "count" else None
    if call.name == "count":
        return _count(x, type) if is_plain(type) else _count(only("true", f"{x} IS NOT NULL"), "BOOLEAN")
    if call.name in ("sum", "avg", "mean") or (call.name in ("count_if", "countif") and type == "BOOLEAN"):
        return _sum_or_mean(x, type, call.name in ("avg", "mean"))
    if call.name in _VARIANCES and types.is_numeric(type):
        return _variance(x, *_VARIANCES[call.name])
    return None


def tuned_function(call: Lag | Ewm, columns: Mapping[str, str], event_order: Sequence[str]) -> Aggregate | None:
    if isinstance(call, Ewm):
        decayed = Decayed(call.x, "DOUBLE", call.time, call.half_life)
        return Aggregate((decayed,), "{0}", lambda state: state and state[1])
    if call.x not in columns or not is_plain(columns[call.x]):
        return None
    n, sort_key = call.n, place(event_order).argument
    newest = Newest(call.x, columns[call.x], only(sort_key, call.filter), n)
    return Aggregate((newest,), "{0}", lambda events: events[n - 1][1] if len(events) == n else None)


def place(event_order: Sequence[str]) -> Place:
    return Place(_sort_key([(column, "ASC") for column in event_order]), "BLOB")


def only(sql: str, condition: str | None) -> str:
    return f"CASE WHEN {condition} THEN {sql} END" if condition else sql


def _count(x: str, type: str) -> Aggregate:
    return Aggregate((CountSummary(x, type),), "{0}", int)


def _count_distinct(x: str, type: str) -> Aggregate:
    if not (is_small_integer(type) or type == "VARCHAR"):  # a sort key is the same for equal values, such as 0 and -0
        x, type = only(_sort_key([(x, "ASC")]), f"{x} IS NOT NULL"), "BLOB"
    return Aggregate((Distinct(x, type),), "{0}", len)


def _sum_or_mean(x: str, type: str, is_mean: bool) -> Aggregate | None:
    scale, total = _scale(type), "({1}::HUGEINT * 4294967296 + {2})"
    if types.is_float(type):
        x, type = x if type == "DOUBLE" else f"{x}::DOUBLE", "DOUBLE"
    elif scale is not None or is_small_integer(type) or type == "BOOLEAN":
        whole = f"({x}::DECIMAL(38, {scale}) * {10**scale})" if scale else x
        x, type = f"{whole}::BIGINT", "BIGINT"
    else:
        return None
    summaries, unit = (CountSummary(x, type), Total(x, type)), 10 ** (scale or 0)
    if is_mean:
        mean = means if type == "DOUBLE" else f"{total} / (nullif({{0}}, 0)::DOUBLE * {unit})"
        return Aggregate(summaries, mean, lambda n, total: total / (n * unit) if n else None)
    if scale is None:
        summed = unless_none if type == "DOUBLE" else f"CASE WHEN {{0}} > 0 THEN {total} END"
        return Aggregate(summaries, summed, lambda n, total: total if n else None)
    sql = f"CASE WHEN {{0}} > 0 THEN {total}::DECIMAL(38, 0) * {Decimal(1).scaleb(-scale):f} END"
    return Aggregate(summaries, sql, lambda n, total: Decimal(f"{total}e-{scale}") if n else None)


def _variance(x: str, lost: int, is_root: bool) -> Aggregate:
    def value(state: list[Any] | None) -> float | None:
        if state is None or state[0] <= lost:
            return None
        variance: float = state[2] / (state[0] - lost)
        return math.sqrt(variance) if is_root else variance

    # An infinity makes the variance NaN, whichever way it is merged.
    finite = f"CASE WHEN isinf({x}::DOUBLE) THEN 'NaN'::DOUBLE ELSE {x}::DOUBLE END"
    sql = f"CASE WHEN {{0}} > {lost} THEN pow({{2}} / ({{0}} - {lost}), {0.5 if is_root else 1}) END"
    return Aggregate((Moments(finite, "DOUBLE"),), sql, value)


def _extreme(x: str, type: str, is_greatest: bool) -> Aggregate | None:
    if is_small_integer(type) or types.is_float(type) or type in _TIMES or _scale(type) is not None:
        return Aggregate((Extreme(x, type, is_greatest),), "{0}", lambda value: value)
    return _first(x, type, [(x, "DESC" if is_greatest else "ASC")])


def _first(x: str, type: str, sorts: Sequence[tuple[str, str]]) -> Aggregate | None:
    if not is_plain(type):
        return None
    return Aggregate((First(x, type, _sort_key(sorts)),), "{0}", lambda state: state and state[1])


def _sort_key(sorts: Sequence[tuple[str, str]]) -> str:
    pairs = (f"{sql}, '{direction} NULLS LAST'" for sql, direction in sorts)
    # Without the text at its end, a short key would be a BIGINT.
    return f"create_sort_key({', '.join(pairs)}, '', 'ASC NULLS LAST')"


def _scale(type: str) -> int | None:
    """The decimal places of a DECIMAL that fits 64 bits."""
    parsed = types.parse(type)
    return parsed.scale if parsed.name == "DECIMAL" and parsed.precision <= 18 else None


def is_plain(type: str) -> bool:
    """Whether its values pass through Arrow and Python unchanged."""
    is_number = is_small_integer(type) or types.is_float(type) or _scale(type) is not None
    return is_number or type in (*_TIMES, "VARCHAR", "BOOLEAN")
