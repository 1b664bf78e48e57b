"""The hot loops that send rows down trees. Importing this imports numba."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from fstore.api import Floats

Array = NDArray[Any]
_BLOCK = 256


@njit(nogil=True, cache=True)  # type: ignore[untyped-decorator]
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


@njit(nogil=True, cache=True)  # type: ignore[untyped-decorator]
def descend(rows: Array, feature: Array, threshold: Array, value: Floats, depth: int) -> Floats:
    """The same over complete trees. A block of rows goes down a level at a time, with no branch to mispredict."""
    totals = np.zeros(len(rows))
    nodes = np.empty(_BLOCK, np.uint32)
    for start in range(0, len(rows), _BLOCK):
        block, sums = rows[start : start + _BLOCK], totals[start : start + _BLOCK]
        for tree in range(len(feature)):
            features, thresholds, values = feature[tree], threshold[tree], value[tree]
            nodes.fill(1)
            for _ in range(depth):
                for row in range(len(block)):
                    node = nodes[row]
                    nodes[row] = 2 * node + (block[row, features[node]] > thresholds[node])
            for row in range(len(block)):
                sums[row] += values[np.uint32(nodes[row] - len(values))]
    return totals
