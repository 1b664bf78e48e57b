"""The functions that only a window view has: fe_lag, fe_ewm and fe_as_of."""

from collections.abc import Sequence
from dataclasses import dataclass

import duckdb

from fstore.api import types
from fstore.api.errors import Error
from fstore.api.tags import WINDOW_FUNCTIONS
from fstore.engine.database import Database

LAG, EWM, AS_OF = WINDOW_FUNCTIONS
USAGE = {
    LAG: "fe_lag(x), or fe_lag(x, 2) for the second newest event",
    EWM: "fe_ewm(x, half_life := '7 days')",
    AS_OF: "fe_as_of(), around the aggregates, as in epoch(fe_as_of() - max(ts))",
}
SECOND_PARAMETER = {LAG: "n", EWM: "half_life"}
_MOST_LAG = 10_000


@dataclass(frozen=True)
class Lag:
    """`x` of the nth newest event that passes the filter. It may be NULL there."""

    x: str
    filter: str | None
    n: int

    def sql(self, event_order: Sequence[str]) -> str:
        only = f" FILTER (WHERE {self.filter})" if self.filter else ""
        return f"list_extract(list({self.x} ORDER BY {', '.join(event_order)}){only}, -{self.n})"


@dataclass(frozen=True)
class Ewm:
    """The mean of `x`, in which an event's weight halves with each `half_life` of its age.

    Time scales all the weights alike, so ages can be counted from the newest event, whose weight cannot underflow.
    """

    x: str
    """A DOUBLE that is NULL where the event does not count."""
    time: str
    half_life: float
    """In the units of `time`."""

    def sql(self, event_order: Sequence[str]) -> str:
        event = f"{{'weight': 1::DOUBLE, 'mean': {self.x}, 'at': {self.time}}}"
        events = f"list({event} ORDER BY {', '.join(event_order)}) FILTER (WHERE {self.x} IS NOT NULL)"
        weight = f"(__fe_old.weight * pow(0.5, (__fe_new.at - __fe_old.at) / {self.half_life!r}::DOUBLE))"
        mean = f"({weight} * __fe_old.mean + __fe_new.mean) / ({weight} + 1)"
        merged = f"{{'weight': {weight} + 1, 'mean': {mean}, 'at': __fe_new.at}}"
        return f"struct_extract(list_reduce({events}, lambda __fe_old, __fe_new: {merged}), 'mean')"


def lag(arguments: Sequence[str], filter: str | None, database: Database) -> Lag:
    n = _constant(arguments[1], database) if len(arguments) > 1 else 1
    if type(n) is not int or not 1 <= n <= _MOST_LAG:
        raise Error(f"fe_lag counts events back by a whole number from 1 to {_MOST_LAG:,}. Write {USAGE[LAG]}.")
    return Lag(arguments[0], filter, n)


def ewm(arguments: Sequence[str], filter: str | None, type: str, time: str, database: Database) -> Ewm:
    """`type` is that of the first argument, and `time` is SQL for an event's time in microseconds."""
    if not types.is_numeric(type) and type != "BOOLEAN":
        raise Error(f"fe_ewm needs numbers, and is given {types.spoken(type)}. Cast it.")
    duration = f"CASE WHEN TRY_CAST({arguments[1]} AS DOUBLE) IS NULL THEN TRY_CAST({arguments[1]} AS INTERVAL) END"
    seconds = _constant(f"epoch({duration})", database)
    if not isinstance(seconds, float) or seconds <= 0:
        raise Error(f"fe_ewm needs a half_life that is a duration above zero. Write {USAGE[EWM]}.")
    # An infinity makes the mean NaN, also once its weight has become 0.
    x = f"{arguments[0]}::DOUBLE"
    finite = f"CASE WHEN isinf({x}) THEN 'NaN'::DOUBLE ELSE {x} END"
    return Ewm(f"CASE WHEN {filter} THEN {finite} END" if filter else finite, f"{time}::DOUBLE", seconds * 1e6)


def _constant(sql: str, database: Database) -> object:
    try:
        return database.rows(f"SELECT {sql}")[0][0]
    except duckdb.Error:  # it reads a column
        return None
