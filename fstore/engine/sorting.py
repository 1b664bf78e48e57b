"""Sorting a long column only as far as it will be read. A few quantiles need a few values in their places."""

import bisect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from fstore.api.functions import Floats, floats

Reducer = tuple[Callable[..., object], Sequence[Any]]
"""A function given to `reduce_sorted`, and its other arguments."""
Reduced = dict[str, dict[str, list[Any]]]
"""By column, and then by group's id, the result of each reducer."""

_LEAST_VALUES, _MOST_RANKS = 100_000, 32
"""With fewer values, or more of them read at once, sorting them all is as quick."""


def sort_for(values: Floats, reducers: Sequence[Reducer]) -> None:
    """Reorder values in place, with NaN last, so that each reducer reads what it would if they were sorted."""
    if len(values) >= _LEAST_VALUES and all(hasattr(function, "reads_by_rank") for function, _ in reducers):
        with suppress(NeedsAllError):
            ranked = _Ranked(_without_nan(values))
            for function, arguments in reducers if len(ranked) else ():
                function(ranked, *arguments)
            return
    values.sort()


def reduced(values: Floats, reducers: Sequence[Reducer]) -> list[Any]:
    """The reducers' results for sorted values that end in NaN for what is missing. Each is None if all is."""
    ascending = values[: np.searchsorted(values, np.nan)]
    return [function(ascending, *arguments) if len(ascending) else None for function, arguments in reducers]


def lists_by_group(names: Iterable[str]) -> str:
    return f"SELECT id, {', '.join(f'list({name}) AS {name}' for name in names)} FROM rows GROUP BY id"


def reduced_by_group(reducers: Mapping[str, Sequence[Reducer]], lists: pa.Table) -> Reduced:
    """`lists` has the rows of `lists_by_group`."""
    ids = lists["id"].to_pylist()
    return {
        name: {id: reduced(np.sort(floats(one.values)), own) for id, one in zip(ids, lists[name], strict=True)}
        for name, own in reducers.items()
    }


def _without_nan(values: Floats) -> Floats:
    """Move the NaNs to the end, and return the part before them."""
    is_nan = np.isnan(values)
    count = len(values) - np.count_nonzero(is_nan)
    values[:count][is_nan[:count]] = values[count:][~is_nan[count:]]
    values[count:] = np.nan
    return values[:count]


class NeedsAllError(Exception):
    """A reducer reads more than a few of the sorted values."""


class _Ranked:
    """Stands in for the sorted values, and moves each one that is read to its sorted place."""

    def __init__(self, values: Floats) -> None:
        self._values = values
        self._placed = [-1, len(values)]
        """The ranks that are in their places, between two ends. The values between two of them are in no order."""

    def __len__(self) -> int:
        return len(self._values)

    def __array__(self, *_: object, **__: object) -> Floats:
        raise NeedsAllError

    def __getitem__(self, ranks: ArrayLike) -> Any:
        wanted = sorted(set((np.ravel(ranks) % len(self)).tolist()))
        if len(wanted) > _MOST_RANKS:
            raise NeedsAllError
        self._place(wanted)
        return self._values[np.asarray(ranks)]

    def _place(self, ranks: list[int]) -> None:
        """The middle rank goes first, which halves the values that the others are sought among."""
        if not ranks:
            return
        middle = len(ranks) // 2
        at = bisect.bisect_left(self._placed, ranks[middle])
        if self._placed[at] != ranks[middle]:
            start = self._placed[at - 1] + 1
            _partition(self._values[start : self._placed[at]], ranks[middle] - start)
            self._placed.insert(at, ranks[middle])
        self._place(ranks[:middle])
        self._place(ranks[middle + 1 :])


def _partition(values: Floats, rank: int) -> None:
    """`ndarray.partition`, with a quicker way for the least and the greatest."""
    if 0 < rank < len(values) - 1:
        values.partition(rank)
    else:
        found = values.argmax() if rank else values.argmin()
        values[rank], values[found] = values[found], values[rank]
