"""Exact quantiles of rows that workers share, in two passes that bring only a few values to the driver.

Each worker sorts its share, and first sends evenly spaced marks. Those bound the value of any rank. It then sends its
values between the bounds.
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
_MOST_RANKS = 512
"""The values between the bounds of more would be a good part of all."""


class _Marks(NamedTuple):
    values: Floats
    ranks: NDArray[np.intp]
    size: int


class _Span(NamedTuple):
    below: int
    values: Floats
    counts: NDArray[np.intp]


class _Sorted:
    """Stands in for a column's sorted values, and notes the ranks that are read before their values are known."""

    def __init__(self, marks: Sequence[_Marks]) -> None:
        self.marks, self.known, self.wanted = marks, dict[int, float](), set[int]()

    def __len__(self) -> int:
        return sum(one.size for one in self.marks)

    def __array__(self, *_: object, **__: object) -> Floats:
        raise NeedsAllError

    def __getitem__(self, ranks: ArrayLike) -> Any:
        asked = np.asarray(ranks) % len(self)
        self.wanted.update(rank for rank in asked.ravel().tolist() if rank not in self.known)
        if len(self.wanted) > _MOST_RANKS:
            raise NeedsAllError
        return np.vectorize(lambda rank: self.known.get(rank, self.marks[0].values[0]), otypes=[float])(asked)[()]

    def bounds(self) -> dict[int, tuple[float, float]]:
        """For each wanted rank, two marks that its value lies between."""
        every = np.unique(np.concatenate([one.values for one in self.marks]))
        most_below = sum(np.append(m.ranks, m.size)[np.searchsorted(m.values, every)] for m in self.marks)
        fewest_up_to = sum(np.append(0, m.ranks + 1)[np.searchsorted(m.values, every, "right")] for m in self.marks)
        return {
            rank: (
                every[np.searchsorted(most_below, rank, "right") - 1],
                every[np.searchsorted(fewest_up_to, rank + 1)],
            )
            for rank in sorted(self.wanted)
        }

    def learn(self, rank: int, spans: Sequence[_Span]) -> None:
        values, counts = (np.concatenate(arrays) for arrays in zip(*((s.values, s.counts) for s in spans), strict=True))
        order = np.argsort(values)
        up_to = sum(span.below for span in spans) + np.cumsum(counts[order])
        self.known[rank] = values[order[np.searchsorted(up_to, rank + 1)]]


def reduced_by_rank(shares: Shares, reducers: Mapping[str, Sequence[Reducer]]) -> dict[str, list[Any]]:
    """For each column, its reducers' results, or None for each if it has no value. One that reads all is left out."""
    names = list(reducers)
    by_share = shares.reduced(f"SELECT {', '.join(names)} FROM rows", _marks)
    columns = {name: _Sorted([own[at] for own in by_share if own[at].size]) for at, name in enumerate(names)}
    results: dict[str, list[Any]] = {name: [None] * len(reducers[name]) for name in names if not len(columns[name])}
    waiting = [name for name in names if name not in results]
    while waiting:
        bounds = {}
        for name in waiting:
            column = columns[name]
            column.wanted.clear()
            with suppress(NeedsAllError):
                found = [function(column, *arguments) for function, arguments in reducers[name]]
                if column.wanted:
                    bounds[name] = column.bounds()
                else:
                    results[name] = found
        if waiting := list(bounds):
            spans = shares.reduced(f"SELECT {', '.join(waiting)} FROM rows", partial(_spans, bounds))
            for name, rank in spans[0]:
                columns[name].learn(rank, [own[name, rank] for own in spans])
    return results


def _ascending(column: pa.ChunkedArray) -> Floats:
    values = np.sort(floats(column.combine_chunks()))
    return values[: np.searchsorted(values, np.nan)]


def _marks(table: pa.Table) -> list[_Marks]:
    found = []
    for values in map(_ascending, table.columns):
        ranks = np.unique(np.linspace(0, len(values) - 1, min(_MARKS, len(values))).round().astype(np.intp))
        found.append(_Marks(values[ranks], ranks, len(values)))
    return found


def _spans(bounds: Mapping[str, Mapping[int, tuple[float, float]]], table: pa.Table) -> dict[tuple[str, int], _Span]:
    found = {}
    for name, own in bounds.items():
        values = _ascending(table[name])
        for rank, (low, high) in own.items():
            start, end = np.searchsorted(values, low), np.searchsorted(values, high, "right")
            found[name, rank] = _Span(int(start), *np.unique(values[start:end], return_counts=True))
    return found
