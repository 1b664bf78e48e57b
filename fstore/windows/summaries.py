"""What is kept of some events, so that an aggregate over them needs no second look at each.

A summary's state can be merged with another's, and nothing is ever subtracted from it: so an event that has left a
window leaves no trace. Each class has the same merge twice, for one key online and for whole columns offline.
"""

import heapq
import math
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import pyarrow as pa

from fstore.api import types
from fstore.values.forms import in_time_order
from fstore.windows.sweep import Sweep


@dataclass(frozen=True)
class Summary(ABC):
    argument: str
    """SQL over the events. It is NULL for an event that does not count."""
    type: str

    @property
    def state(self) -> str:
        """SQL for the state of one event."""
        return self.argument

    @abstractmethod
    def merge(self, states: list[Any]) -> Any:
        """The state of all the events that these states stand for."""

    @property
    def inputs(self) -> dict[str, str]:
        """The SQL and the type of each column that `sweep` is given."""
        return {self.argument: self.type}

    @property
    def outputs(self) -> list[str]:
        """The type of each column that `sweep` returns."""
        return [self.type]

    @abstractmethod
    def sweep(self, sweep: Sweep, *columns: pa.Array) -> list[pa.Array]:
        """The merged state at each asked time, window after window."""


class CountSummary(Summary):
    """How many events count. With no argument, all do."""

    def merge(self, states: list[Any]) -> Any:
        return sum(states)

    @property
    def state(self) -> str:
        return f"({self.argument} IS NOT NULL)::INTEGER" if self.argument else "1"

    @property
    def inputs(self) -> dict[str, str]:
        return super().inputs if self.argument else {}

    @property
    def outputs(self) -> list[str]:
        return ["BIGINT"]

    def sweep(self, sweep: Sweep, *columns: pa.Array) -> list[pa.Array]:
        return [sweep.counts(*columns)]


class Total(Summary):
    """The sum of DOUBLEs or of BIGINTs. Offline, the latter's high and low 32 bits are summed apart, to be exact."""

    def merge(self, states: list[Any]) -> Any:
        return sum(states)

    @property
    def state(self) -> str:
        return f"coalesce({self.argument}, 0)"

    @property
    def outputs(self) -> list[str]:
        return ["DOUBLE"] if self.type == "DOUBLE" else ["BIGINT", "BIGINT"]

    def sweep(self, sweep: Sweep, *columns: pa.Array) -> list[pa.Array]:
        return sweep.totals(*columns)


class Moments(Summary):
    """The count, the mean and the sum of squared deviations from it. One event's state is its value alone."""

    def merge(self, states: list[Any]) -> Any:
        count, mean, squares = 0, 0.0, 0.0
        for state in states:
            if state is not None:
                n, other_mean, other_squares = state if isinstance(state, list) else (1, state, 0.0)
                delta, share = other_mean - mean, n / (count + n)
                squares += other_squares + (delta * delta * count * share if count else 0.0)
                mean += delta * share
                count += n
        return [count, mean, squares] if count else None

    @property
    def outputs(self) -> list[str]:
        return ["DOUBLE", "DOUBLE", "DOUBLE"]

    def sweep(self, sweep: Sweep, *columns: pa.Array) -> list[pa.Array]:
        return sweep.moments(*columns)


@dataclass(frozen=True)
class Extreme(Summary):
    """The least or the greatest number or time. As in DuckDB, NaN is greater than any number."""

    is_greatest: bool

    def merge(self, states: list[Any]) -> Any:
        if states and type(states[0]) is float:  # the usual case, unless a NULL or a NaN is among them
            try:
                if not math.isnan(sum(states)):
                    return max(states) if self.is_greatest else min(states)
            except TypeError:
                pass
        values = [value for value in states if value is not None] if None in states else states
        if not values:
            return None
        if isinstance(values[0], float) and math.isnan(sum(values)):
            numbers = [value for value in values if not math.isnan(value)]
            if not numbers or (self.is_greatest and len(numbers) < len(values)):
                return math.nan
            values = numbers
        pick = max if self.is_greatest else min
        with suppress(TypeError):
            if not isinstance(found := pick(values), str):
                return found
        return pick(values, key=in_time_order)  # some are times that Python holds as text, such as infinity

    def sweep(self, sweep: Sweep, *columns: pa.Array) -> list[pa.Array]:
        return [sweep.extremes(columns[0], self.is_greatest)]


@dataclass(frozen=True)
class First(Summary):
    """The value of the event that sorts first. The state is its sort key and that value."""

    sort_key: str
    """SQL for bytes that compare as the events do."""

    @property
    def state(self) -> str:
        return f"CASE WHEN {self.argument} IS NOT NULL THEN row({self.sort_key}, {self.argument}) END"

    def merge(self, states: list[Any]) -> Any:
        return min(filter(None, states), key=lambda state: state[0], default=None)

    @property
    def inputs(self) -> dict[str, str]:
        return {**super().inputs, self.sort_key: "BLOB"}

    def sweep(self, sweep: Sweep, *columns: pa.Array) -> list[pa.Array]:
        return [sweep.firsts(*columns)]


class Distinct(Summary):
    """The different values, as a list. One event's state is its value alone. Offline they are only counted."""

    def merge(self, states: list[Any]) -> Any:
        values = set()
        for state in states:
            if isinstance(state, list):
                values.update(state)
            elif state is not None:
                values.add(state)
        return list(values)

    @property
    def outputs(self) -> list[str]:
        return ["BIGINT"]

    def sweep(self, sweep: Sweep, *columns: pa.Array) -> list[pa.Array]:
        return [sweep.distinct_counts(*columns)]


@dataclass(frozen=True)
class Newest(Summary):
    """The newest `n` events, each as its sort key and its value, newest first. One event's state is that pair alone."""

    sort_key: str
    """SQL for bytes that compare as the events do. It is NULL for an event that does not count."""
    n: int

    @property
    def state(self) -> str:
        return f"CASE WHEN {self.sort_key} IS NOT NULL THEN row({self.sort_key}, {self.argument}) END"

    def merge(self, states: list[Any]) -> Any:
        events: list[Any] = []
        for state in filter(None, states):
            events += [state] if isinstance(state[0], bytes) else state
        return heapq.nlargest(self.n, events, key=itemgetter(0))

    @property
    def inputs(self) -> dict[str, str]:
        return {**super().inputs, f"({self.sort_key} IS NOT NULL)::TINYINT": "TINYINT"}

    def sweep(self, sweep: Sweep, *columns: pa.Array) -> list[pa.Array]:
        return [sweep.nth_newest(columns[0], columns[1], self.n)]


@dataclass(frozen=True)
class Decayed(Summary):
    """The events' total weight and their weighted mean, as at the time of the newest, and that time."""

    time: str
    half_life: float

    @property
    def state(self) -> str:
        return f"CASE WHEN {self.argument} IS NOT NULL THEN row(1::DOUBLE, {self.argument}, {self.time}) END"

    def merge(self, states: list[Any]) -> Any:
        if not (states := [state for state in states if state]):
            return None
        newest, total, weighted = max(map(itemgetter(2), states)), 0.0, 0.0
        for weight, mean, time in states:
            weight *= 0.5 ** ((newest - time) / self.half_life)
            total += weight
            weighted += weight * mean
        return [total, weighted / total, newest]

    @property
    def inputs(self) -> dict[str, str]:
        return {**super().inputs, self.time: "DOUBLE"}

    def sweep(self, sweep: Sweep, *columns: pa.Array) -> list[pa.Array]:
        return [sweep.decayed_means(columns[0], columns[1], self.half_life)]


class Place(Summary):
    """An event's sort key, by which a window of rows chooses among the events of one time. Nothing is merged."""

    def merge(self, states: list[Any]) -> Any:
        return None

    @property
    def outputs(self) -> list[str]:
        return []

    def sweep(self, sweep: Sweep, *columns: pa.Array) -> list[pa.Array]:
        return []


def is_small_integer(type: str) -> bool:
    """Whether BIGINT holds all its values."""
    return types.is_integer(type) and type not in ("UBIGINT", "HUGEINT", "UHUGEINT")
