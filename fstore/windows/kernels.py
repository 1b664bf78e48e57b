"""The compiled loops of a sweep. Events and asked times are each sorted by key and then by time.

`starts[key]` is where a key's events begin, and `asked_starts[key]` where its asked times do.
"""

import heapq
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fstore.api.kernels import kernel

Integers = NDArray[np.int64]
ADD, MINIMUM, LEAST, MOMENTS, DECAYED = range(5)
"""How two states are merged. A state is a row of numbers."""


@kernel()
def by_key(keys: Integers, order: Integers, count: int) -> tuple[Integers, Integers]:
    """`order` sorted by key and otherwise as it is, and where each key starts."""
    starts = np.zeros(count + 1, np.int64)
    for key in keys:
        starts[key + 1] += 1
    for key in range(count):
        starts[key + 1] += starts[key]
    free, result = starts.copy(), np.empty(len(order), np.int64)
    for row in order:
        result[free[keys[row]]] = row
        free[keys[row]] += 1
    return result, starts


@kernel()
def first_from(stamped: Integers, starts: Integers, times: Integers, asked_starts: Integers) -> Integers:
    """For each time, the first of its key's events that is stamped then or later."""
    result = np.empty(len(times), np.int64)
    for key in range(len(starts) - 1):
        event = starts[key]
        for asked in range(asked_starts[key], asked_starts[key + 1]):
            while event < starts[key + 1] and stamped[event] < times[asked]:
                event += 1
            result[asked] = event
    return result


@kernel()
def nth_newest(
    n: int,
    counts: NDArray[np.bool_],
    starts: Integers,
    known: Integers,
    arrivals: Integers,
    asked_starts: Integers,
    times: Integers,
) -> Integers:
    """For each time, the nth newest of its key's events that count and are known by then, or else -1."""
    result = np.empty(len(times), np.int64)
    for key in range(len(starts) - 1):
        arrived, newest = starts[key], [starts[key]][:0]  # a heap, which numba must see the type of
        for asked in range(asked_starts[key], asked_starts[key + 1]):
            while arrived < starts[key + 1] and known[arrivals[arrived]] <= times[asked]:
                if counts[arrivals[arrived]]:
                    heapq.heappush(newest, arrivals[arrived])
                    if len(newest) > n:
                        heapq.heappop(newest)
                arrived += 1
            result[asked] = newest[0] if len(newest) == n else -1
    return result


@kernel(inline="always")
def _copy(lanes: int, target: NDArray[Any], at: int, source: NDArray[Any], other: int) -> None:
    for lane in range(lanes):
        target[at, lane] = source[other, lane]


@kernel(inline="always")
def _merge(how: int, lanes: int, target: NDArray[Any], at: int, source: NDArray[Any], other: int) -> None:
    if how == ADD:
        for lane in range(lanes):
            target[at, lane] += source[other, lane]
    elif lanes == 1:  # MINIMUM
        target[at, 0] = min(target[at, 0], source[other, 0])
    elif lanes == 2:  # LEAST: a rank, and then the event that has it
        is_less = source[other, 0] < target[at, 0]
        if is_less or (source[other, 0] == target[at, 0] and source[other, 1] < target[at, 1]):
            target[at, 0], target[at, 1] = source[other, 0], source[other, 1]
    elif target[at, 0] == 0:  # it stands for no events
        _copy(lanes, target, at, source, other)
    elif how == DECAYED and source[other, 0] > 0:  # a weight, a mean, their time, and the half-life
        newest, half_life = max(target[at, 2], source[other, 2]), target[at, 3]
        own = target[at, 0] * 0.5 ** ((newest - target[at, 2]) / half_life)
        theirs = source[other, 0] * 0.5 ** ((newest - source[other, 2]) / half_life)
        target[at, 1] = (own * target[at, 1] + theirs * source[other, 1]) / (own + theirs)
        target[at, 0], target[at, 2] = own + theirs, newest
    elif source[other, 0] > 0:  # a count, a mean and a sum of squared deviations
        delta, share = source[other, 1] - target[at, 1], source[other, 0] / (target[at, 0] + source[other, 0])
        target[at, 2] += source[other, 2] + delta * delta * target[at, 0] * share
        target[at, 1] += delta * share
        target[at, 0] += source[other, 0]


@kernel()
def merge_windows(
    how: int,
    states: NDArray[Any],
    empty: tuple[int, ...],
    starts: Integers,
    known: Integers,
    arrivals: Integers,
    asked_starts: Integers,
    times: Integers,
    lows: Integers,
    highs: Integers,
    result: NDArray[Any],
) -> None:
    """Fill `result`, for each window and asked time, with the merged state of the known events in `lows:highs`.

    A key's states are the leaves of a segment tree. With `arrivals`, its events in the order in which they became
    known, each enters the tree at that time. With none, all are there from the start.
    `empty` is the state of no events. As a tuple, it has the loop compiled for each number of lanes.
    """
    lanes = len(empty)
    tree = np.empty((2 * np.max(starts[1:] - starts[:-1]) + 1, lanes), states.dtype)
    for lane in range(lanes):
        tree[0, lane] = empty[lane]  # node 0 is not part of the tree, and stays empty
    for key in range(len(starts) - 1):
        start, size = starts[key], starts[key + 1] - starts[key]
        if len(arrivals):
            for node in range(2 * size):
                _copy(lanes, tree, node, tree, 0)
        else:
            for event in range(size):
                _copy(lanes, tree, size + event, states, start + event)
            for node in range(size - 1, 0, -1):
                _copy(lanes, tree, node, tree, 2 * node)
                _merge(how, lanes, tree, node, tree, 2 * node + 1)
        arrived = start if len(arrivals) else start + size
        for asked in range(asked_starts[key], asked_starts[key + 1]):
            while arrived < start + size and known[arrivals[arrived]] <= times[asked]:
                node = size + arrivals[arrived] - start
                while node:
                    _merge(how, lanes, tree, node, states, arrivals[arrived])
                    node >>= 1
                arrived += 1
            for window in range(len(lows)):
                at = window * len(times) + asked
                _copy(lanes, result, at, tree, 0)
                low, high = size + lows[window, asked] - start, size + highs[window, asked] - start
                while low < high:  # an even edge merges node 0, which is quicker than a branch that cannot be predicted
                    _merge(how, lanes, result, at, tree, low * (low & 1))
                    _merge(how, lanes, result, at, tree, (high - 1) * (high & 1))
                    low, high = (low + 1) >> 1, high >> 1


@kernel()
def distinct_counts(
    codes: Integers,
    starts: Integers,
    known: Integers,
    arrivals: Integers,
    asked_starts: Integers,
    times: Integers,
    lows: Integers,
) -> Integers:
    """For each asked time, how many different codes the known events from `lows` on have. Code 0 is NULL."""
    result = np.empty(len(times), np.int64)
    copies = np.zeros(codes.max() + 1 if len(codes) else 1, np.int64)
    is_in = np.zeros(len(codes), np.bool_)
    for key in range(len(starts) - 1):
        arrived = left = starts[key]
        count = 0
        for asked in range(asked_starts[key], asked_starts[key + 1]):
            for event in range(left, lows[asked]):
                if is_in[event]:
                    copies[codes[event]] -= 1
                    count -= copies[codes[event]] == 0
            left = lows[asked]
            while arrived < starts[key + 1] and known[arrivals[arrived]] <= times[asked]:
                event = arrivals[arrived]
                if event >= left and codes[event]:
                    is_in[event] = True
                    count += copies[codes[event]] == 0
                    copies[codes[event]] += 1
                arrived += 1
            result[asked] = count
        for event in range(starts[key], starts[key + 1]):
            copies[codes[event]] = 0
    return result


@kernel(inline="always")
def _count_in(tree: Integers, size: int, rank: int, change: int) -> None:
    node = rank + 1
    while node <= size:
        tree[node] += change
        node += node & -node


@kernel(inline="always")
def _nth_counted(tree: Integers, size: int, n: int) -> int:
    rank, step = 0, 1
    while 2 * step <= size:
        step *= 2
    while step:
        if rank + step <= size and tree[rank + step] <= n:
            rank += step
            n -= tree[rank]
        step >>= 1
    return rank


@kernel()
def neighbours(
    numerator: int,
    denominator: int,
    interpolates: bool,
    ranks: Integers,
    starts: Integers,
    known: Integers,
    arrivals: Integers,
    asked_starts: Integers,
    times: Integers,
    lows: Integers,
) -> tuple[Integers, Integers, NDArray[np.float64]]:
    """For each asked time, the ranks on either side of a quantile of the known events from `lows` on, and its weight.

    `ranks` is each event's place by key and then by value. -1 is NULL, in the result too. A Fenwick tree counts the
    ranks that are in the window.
    """
    lower, upper, weights = np.full(len(times), -1), np.full(len(times), -1), np.zeros(len(times))
    tree = np.empty(np.max(starts[1:] - starts[:-1]) + 1, np.int64)
    is_in = np.zeros(len(ranks), np.bool_)
    for key in range(len(starts) - 1):
        start, size = starts[key], starts[key + 1] - starts[key]
        arrived, left, count = start, start, 0
        tree[: size + 1] = 0
        for asked in range(asked_starts[key], asked_starts[key + 1]):
            for event in range(left, lows[asked]):
                if is_in[event]:
                    _count_in(tree, size, ranks[event] - start, -1)
                    count -= 1
            left = lows[asked]
            while arrived < start + size and known[arrivals[arrived]] <= times[asked]:
                event = arrivals[arrived]
                if event >= left and ranks[event] >= 0:
                    is_in[event] = True
                    _count_in(tree, size, ranks[event] - start, 1)
                    count += 1
                arrived += 1
            if not count:
                continue
            if interpolates:
                place = (count - 1) * (numerator / denominator)
                n = int(place)
                weights[asked] = place - n
            else:
                n = max(0, (count * numerator - 1) // denominator)
            lower[asked] = start + _nth_counted(tree, size, n)
            if weights[asked]:
                upper[asked] = start + _nth_counted(tree, size, n + 1)
    return lower, upper, weights
