"""Aggregating some keys' events at many times in one pass, which a hot key does not slow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fstore.api.arrays import not_null, taken, to_arrow, to_numpy

Integers = NDArray[np.int64]
_MOST = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Window:
    """Which of a key's events count at a time. With neither a length nor rows, all the earlier ones do."""

    length: int | None = None
    """In ticks."""
    rows: int | None = None
    looks_ahead: bool = False


class Sweep:
    """Each method takes columns of the events, and returns a value for each window and then each of `asked_order`."""

    def __init__(
        self,
        keys: Integers,
        stamped: pa.Array,
        known: pa.Array | None,
        asked_keys: Integers,
        times: pa.Array,
        windows: Sequence[Window],
        sort_keys: pa.Array | None = None,
    ) -> None:
        """Keys are small whole numbers, and times are ticks. With no `known`, an event is known just after its time.

        `sort_keys` put the events of one time in order, where that matters.
        """
        from fstore.windows import kernels  # numba is slow to import

        self._kernels = kernels
        count = int(asked_keys.max()) + 1
        self._keys, self._key_count = keys, count
        self._order, self._starts = kernels.by_key(keys, _sorting(to_numpy(stamped, np.int64)), count)
        self.asked_order, self._asked_starts = kernels.by_key(asked_keys, _sorting(to_numpy(times, np.int64)), count)
        self._stamped = to_numpy(stamped, np.int64)[self._order]
        if sort_keys is not None and _has_ties(keys[self._order], self._stamped):
            import pyarrow.compute as pc

            self._order, _ = kernels.by_key(keys, to_numpy(pc.sort_indices(sort_keys), np.int64), count)
        self._times = to_numpy(times, np.int64)[self.asked_order]
        self._known = self._arrivals = np.empty(0, np.int64)
        if known is not None:
            self._known = to_numpy(known, np.int64)[self._order]
            self._arrivals, _ = kernels.by_key(keys[self._order], _sorting(self._known), count)
        self._ends = [self._end(window) for window in windows]
        self._highs = np.stack([self._first_from(ends) for ends in self._ends])
        self._lows = np.stack([self._oldest(window) for window in windows])
        self._event_counts = to_arrow((self._highs - self._lows).ravel())

    def counts(self, column: pa.Array | None = None) -> pa.Array:
        if not len(self._arrivals) and not (column is not None and column.null_count):
            return self._event_counts
        counted = np.ones(len(self._order), np.int64) if column is None else not_null(column).astype(np.int64)
        return to_arrow(self._merged(self._kernels.ADD, [counted], [0])[0])

    def totals(self, column: pa.Array) -> list[pa.Array]:
        values = to_numpy(column, np.float64 if pa.types.is_floating(column.type) else np.int64)
        lanes = [values] if pa.types.is_floating(column.type) else [values >> 32, values & 0xFFFFFFFF]
        return list(map(to_arrow, self._merged(self._kernels.ADD, lanes, [0] * len(lanes), column)))

    def moments(self, column: pa.Array) -> list[pa.Array]:
        lanes = [np.ones(len(column)), to_numpy(column, np.float64), np.zeros(len(column))]
        return list(map(to_arrow, self._merged(self._kernels.MOMENTS, lanes, [0, 0, 0], column)))

    def extremes(self, column: pa.Array, is_greatest: bool) -> pa.Array:
        ranks = ~_ranks(column) if is_greatest else _ranks(column)
        if not pa.types.is_float64(column.type):
            return self._least(column, ranks)
        [least] = self._merged(self._kernels.MINIMUM, [ranks], [_MOST], column)  # a double's rank tells its value
        is_found = least != _MOST
        if is_greatest:
            np.invert(least, out=least)
        return to_arrow(_flip(least).view(np.float64), is_found)

    def firsts(self, column: pa.Array, sort_keys: pa.Array) -> pa.Array:
        import pyarrow.compute as pc

        return self._least(column, to_numpy(pc.rank(sort_keys), np.int64))

    def distinct_counts(self, column: pa.Array) -> pa.Array:
        codes = np.where(not_null(column), to_numpy(column.dictionary_encode().indices, np.int64) + 1, 0)[self._order]
        shared = (codes, self._starts, *self._arriving(), self._asked_starts)
        edges = zip(self._ends, self._lows, strict=True)
        return to_arrow(np.concatenate([self._kernels.distinct_counts(*shared, ends, lows) for ends, lows in edges]))

    def neighbours(self, column: pa.Array, share: Fraction, interpolates: bool) -> list[pa.Array]:
        import pyarrow.compute as pc

        by_value, _ = self._kernels.by_key(self._keys, to_numpy(pc.sort_indices(column), np.int64), self._key_count)
        ranks = np.empty(len(column), np.int64)
        ranks[by_value] = np.arange(len(column))
        ranks = np.where(not_null(column), ranks, -1)[self._order]
        shared = (*share.as_integer_ratio(), interpolates, ranks, self._starts, *self._arriving(), self._asked_starts)
        found = [self._kernels.neighbours(*shared, *edges) for edges in zip(self._ends, self._lows, strict=True)]
        lower, upper, weights = map(np.concatenate, zip(*found, strict=True))
        values = taken(column, by_value)
        return [values.take(to_arrow(lower, lower >= 0)), values.take(to_arrow(upper, upper >= 0)), to_arrow(weights)]

    def nth_newest(self, column: pa.Array, counts: pa.Array, n: int) -> pa.Array:
        counted = to_numpy(counts, np.bool_)[self._order]
        places = np.stack([self._nth_newest(n, counted, ends) for ends in self._ends])
        is_inside = (places >= self._lows).ravel()
        events = np.zeros(len(is_inside), np.int64)
        events[is_inside] = self._order[places.ravel()[is_inside]]
        return column.take(to_arrow(events, is_inside))

    def decayed_means(self, column: pa.Array, times: pa.Array, half_life: float) -> pa.Array:
        ones = np.ones(len(column))
        lanes = [ones, to_numpy(column, np.float64), to_numpy(times, np.float64), ones * half_life]
        weights, means, _, _ = self._merged(self._kernels.DECAYED, lanes, [0, 0, 0, 0], column)
        return to_arrow(means, weights > 0)

    def _arriving(self) -> tuple[Integers, Integers]:
        """When each event is known, and each key's events in that order."""
        if len(self._arrivals):
            return self._known, self._arrivals
        return self._stamped + 1, np.arange(len(self._stamped))

    def _nth_newest(self, n: int, counted: NDArray[np.bool_], ends: Integers) -> Integers:
        return self._kernels.nth_newest(n, counted, self._starts, *self._arriving(), self._asked_starts, ends)

    def _least(self, column: pa.Array, ranks: Integers) -> pa.Array:
        _, events = self._merged(self._kernels.LEAST, [ranks, np.arange(len(column))], [_MOST, _MOST], column)
        return column.take(to_arrow(events, events != _MOST))

    def _merged(
        self, how: int, lanes: Sequence[NDArray[Any]], empty: Sequence[int], column: pa.Array | None = None
    ) -> NDArray[Any]:
        """Merge the states that `lanes` make up, but for the events at which `column` is NULL."""
        states = np.empty((len(self._order), len(lanes)), lanes[0].dtype)
        for at, lane in enumerate(lanes):
            states[:, at] = lane[self._order]
        if column is not None and column.null_count:
            states[~not_null(column)[self._order]] = empty
        events = (self._starts, self._known, self._arrivals)
        asked = (self._asked_starts, self._times, self._lows, self._highs)
        result = _room((self._lows.size, len(lanes)), states.dtype)
        self._kernels.merge_windows(how, states, tuple(empty), *events, *asked, result)
        return result.T

    def _end(self, window: Window) -> Integers:
        """For each asked time, the first that is after its window."""
        length = min(window.length or 0, _MOST) if window.looks_ahead else 0
        return np.asarray(np.minimum(self._times, _MOST - length) + length)

    def _oldest(self, window: Window) -> Integers:
        """For each asked time, the first event of its window."""
        if window.looks_ahead:
            return self._first_from(self._times)
        if window.length is not None and window.length <= _MOST:
            return self._first_from(np.maximum(self._times, window.length - _MOST) - window.length)
        oldest = self._first_from(np.full(len(self._times), -_MOST))
        if window.rows:
            return np.maximum(oldest, self._nth_newest(window.rows, np.ones(len(self._order), np.bool_), self._times))
        return oldest

    def _first_from(self, times: Integers) -> Integers:
        return self._kernels.first_from(self._stamped, self._starts, times, self._asked_starts)


def unless_none(counts: pa.Array, totals: pa.Array) -> pa.Array:
    """The totals, with NULL for those of no events."""
    return to_arrow(to_numpy(totals, np.float64), to_numpy(counts, np.int64) > 0)


def means(counts: pa.Array, totals: pa.Array) -> pa.Array:
    n = to_numpy(counts, np.int64)
    with np.errstate(invalid="ignore"):  # 0 / 0 stands where the NULLs are
        return to_arrow(np.divide(to_numpy(totals, np.float64), n, out=_room(n.shape, np.float64)), n > 0)


def _room(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """An array to fill. Arrow's pool reuses its pages, where NumPy would ask the system for each again."""
    return np.frombuffer(pa.allocate_buffer(math.prod(shape) * np.dtype(dtype).itemsize), dtype).reshape(shape)


def _sorting(times: Integers) -> Integers:
    return np.arange(len(times)) if np.all(times[:-1] <= times[1:]) else np.argsort(times)


def _has_ties(keys: Integers, stamped: Integers) -> bool:
    return bool(np.any((keys[1:] == keys[:-1]) & (stamped[1:] == stamped[:-1])))


def _ranks(column: pa.Array) -> Integers:
    """Whole numbers that compare as the column's numbers or times do in DuckDB."""
    if pa.types.is_floating(column.type):
        values = to_numpy(column, np.float64)
        return _flip(np.where(np.isnan(values), np.nan, values).view(np.int64))  # a NaN may have either sign
    if pa.types.is_decimal(column.type):  # the low half of 128 bits
        return np.frombuffer(column.buffers()[1], np.int64, 2 * len(column), 16 * column.offset)[::2]
    return to_numpy(column, np.int64)


def _flip(bits: Integers) -> Integers:
    """Change the bits of doubles, in place, to whole numbers in the same order, or back."""
    negative = bits >> 63
    negative &= _MOST
    bits ^= negative
    return bits


def lengths(lists: pa.ListArray) -> Integers:
    return np.diff(to_numpy(lists.offsets, np.int64))


def keyed(parts: pa.ListArray) -> tuple[Integers, list[pa.Array]]:
    """Lists of rows that each begin with a key within their list: a key among them all, and the other columns."""
    keys, *columns = parts.flatten().flatten()
    return to_numpy(keys, np.int64) * len(parts) + np.repeat(np.arange(len(parts)), lengths(parts)), columns


def as_lists(rows: pa.StructArray, sizes: Integers) -> pa.ListArray:
    return pa.ListArray.from_arrays(to_arrow(np.append(0, np.cumsum(sizes)).astype(np.int32)), rows)
