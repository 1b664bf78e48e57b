"""The hot loops that send rows down trees. Importing this imports numba."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fstore.api import Floats, kernel

Array = NDArray[Any]
_BLOCK = 1024


@kernel(error_model="numpy")
def in_units(rows: Floats, center: Floats, scale: Floats) -> Array:
    """`(rows - center) / scale` in single precision, and finite."""
    result = np.empty(rows.shape, np.float32)
    for row in range(len(rows)):
        for column in range(len(center)):
            result[row, column] = min(max((rows[row, column] - center[column]) / scale[column], -1e30), 1e30)
    return result


@kernel()
def walk(rows: Array, roots: Array, feature: Array, threshold: Array, children: Array, value: Floats) -> Floats:
    """Sum each row's leaves over trees of any shape."""
    totals = np.zeros(len(rows))
    for root in roots:
        for row in range(len(rows)):
            node = root
            while children[node, 0] != node:
                node = children[node, int(rows[row, feature[node]] > threshold[node])]
            totals[row] += value[node]
    return totals


@kernel()
def sweep(rows: Array, cuts: Array, starts: Array, feature: Array, splits: Array, value: Floats) -> Floats:
    """The same over `trees.Ranked`. Each split is tested on a whole block of rows, with vector instructions."""
    totals = np.zeros(len(rows))
    leaves, ranks = np.empty(_BLOCK, splits.dtype), np.empty((len(cuts), _BLOCK), splits.dtype)
    for start in range(0, len(rows), _BLOCK):
        sums = totals[start : start + _BLOCK]
        size = len(sums)
        for column in range(len(cuts)):
            _rank(rows[start : start + size, column].copy(), cuts[column], ranks[column])
        for tree in range(len(value)):
            leaves.fill(0)
            for split in range(starts[tree], starts[tree + 1]):
                column, cut, left, right = feature[split], splits[split, 0], splits[split, 1], splits[split, 2]
                for row in range(size):
                    leaf = leaves[row]
                    leaves[row] = right if (leaf == left) & (ranks[column, row] > cut) else leaf
            for row in range(size):
                sums[row] += value[tree, leaves[row]]
    return totals


@kernel()
def _rank(xs: Array, cuts: Array, ranks: Array) -> None:
    """Count the cuts below each value, by a binary search of all the values at once."""
    ranks.fill(0)
    step, met = len(cuts) // 2, np.empty(len(xs), cuts.dtype)
    while step:
        ahead = cuts[step - 1 :]
        for row in range(len(xs)):
            met[row] = ahead[ranks[row]]
        for row in range(len(xs)):  # as one loop, these compile to a branch and take nine times as long
            ranks[row] += step * (xs[row] > met[row])
        step //= 2
