"""Exact quantiles of rows that workers share, in a few passes that bring only a few values to the driver.

Each worker sorts its share, and first sends evenly spaced marks. Those bound the value of any rank. It then sends its
values between the bounds. A further pass is needed only for a rank that depends on what was read, as after a tie.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from fstore.api.functions import Floats, floats
from fstore.engine.shares import Shares
from fstore.engine.sorting import NeedsAllError, Reducer

_MARKS = 4096
_MOST_SPANS = 512
"""The values between the bounds of more would be a good part of all."""

_Bounds = tuple[float, float]


class _Marks(NamedTuple):
    values: Floats
    ranks: NDArray[np.intp]
    size: int


class _Span(NamedTuple):
    """The values within two bounds, in ascending order, and how many lie below."""

    below: int
    values: Floats
    counts: NDArray[np.intp]


class _Sorted:
    """Stands in for a column's sorted values. What is read before it is known gets a guess, and is noted."""

    def __init__(self, marks: Sequence[_Marks]) -> None:
        self._size = sum(one.size for one in marks)
        self._marks = every = np.unique(np.concatenate([one.values for one in marks]))
        self._most_below = sum(np.append(m.ranks, m.size)[np.searchsorted(m.values, every)] for m in marks)
        self._fewest_up_to = sum(np.append(0, m.ranks + 1)[np.searchsorted(m.values, every, "right")] for m in marks)
        self.known: dict[_Bounds, _Span] = {}
        self.wanted: set[_Bounds] = set()

    def __len__(self) -> int:
        return self._size

    def __array__(self, *_: object, **__: object) -> Floats:
        raise NeedsAllError

    def __getitem__(self, ranks: ArrayLike) -> Any:
        if isinstance(ranks, slice):
            raise NeedsAllError
        return np.vectorize(self._value_at, otypes=[float])(np.asarray(ranks) % len(self))[()]

    def searchsorted(self, value: ArrayLike, side: str = "left", sorter: None = None) -> int:
        """`numpy.searchsorted` calls this."""
        if not isinstance(value, float) or np.isnan(value):
            raise NeedsAllError
        span = self._span((value, value))
        return 0 if span is None else span.below + (int(span.counts.sum()) if side == "right" else 0)

    def _value_at(self, rank: int) -> float:
        low = self._marks[np.searchsorted(self._most_below, rank, "right") - 1]
        high = self._marks[np.searchsorted(self._fewest_up_to, rank + 1)]
        if low == high or (span := self._span((low, high))) is None:
            return float(low)
        return float(span.values[np.searchsorted(span.below + np.cumsum(span.counts), rank + 1)])

    def _span(self, bounds: _Bounds) -> _Span | None:
        if bounds not in self.known:
            self.wanted.add(bounds)
            if len(self.wanted) > _MOST_SPANS:
                raise NeedsAllError
        return self.known.get(bounds)


def reduced_by_rank(shares: Shares, reducers: Mapping[str, Sequence[Reducer]]) -> dict[str, list[Any]]:
    """For each column, its reducers' results, or None for each if it has no value. One that reads all is left out."""
    by_share = shares.reduced(f"SELECT {', '.join(reducers)} FROM rows", _marks)
    marks = {name: [own[at] for own in by_share if own[at].size] for at, name in enumerate(reducers)}
    results: dict[str, list[Any]] = {name: [None] * len(reducers[name]) for name in reducers if not marks[name]}
    waiting = {name: _Sorted(own) for name, own in marks.items() if own}
    while waiting:
        wanted = {}
        for name, column in waiting.items():
            column.wanted.clear()
            with suppress(NeedsAllError):
                found = [function(column, *arguments) for function, arguments in reducers[name]]
                if column.wanted:
                    wanted[name] = column.wanted
                else:
                    results[name] = found
        if waiting := {name: waiting[name] for name in wanted}:
            spans = shares.reduced(f"SELECT {', '.join(waiting)} FROM rows", partial(_spans, wanted))
            for name, bounds in spans[0]:
                waiting[name].known[bounds] = _together([own[name, bounds] for own in spans])
    return results


def _together(spans: Sequence[_Span]) -> _Span:
    values, counts = np.concatenate([span.values for span in spans]), np.concatenate([span.counts for span in spans])
    order = np.argsort(values)
    return _Span(sum(span.below for span in spans), values[order], counts[order])


def _ascending(column: pa.ChunkedArray) -> Floats:
    values = np.sort(floats(column.combine_chunks()))
    return values[: np.searchsorted(values, np.nan)]


def _marks(table: pa.Table) -> list[_Marks]:
    found = []
    for values in map(_ascending, table.columns):
        ranks = np.unique(np.linspace(0, len(values) - 1, min(_MARKS, len(values))).round().astype(np.intp))
        found.append(_Marks(values[ranks], ranks, len(values)))
    return found


def _spans(wanted: Mapping[str, set[_Bounds]], table: pa.Table) -> dict[tuple[str, _Bounds], _Span]:
    found = {}
    for name, own in wanted.items():
        values = _ascending(table[name])
        for low, high in own:
            start, end = np.searchsorted(values, low), np.searchsorted(values, high, "right")
            found[name, (low, high)] = _Span(int(start), *np.unique(values[start:end], return_counts=True))
    return found
