"""The hot loops that send rows down trees. Importing this imports numba."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fstore.api import Floats, kernel

Array = NDArray[Any]
_BLOCK = 512
_TOP_LEVELS = 4
"""These have so few nodes that testing each on every row, with vector instructions, beats looking up a row's own."""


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
def descend(rows: Array, feature: Array, threshold: Array, value: Floats, depth: int) -> Floats:
    """The same over complete trees. A block of rows goes down a level at a time, with no branch to mispredict."""
    totals = np.zeros(len(rows))
    top = min(depth, _TOP_LEVELS)
    nodes, columns = np.empty(_BLOCK, np.uint32), np.empty((rows.shape[1], _BLOCK), np.float32)
    cells = columns.ravel()
    for start in range(0, len(rows), _BLOCK):
        sums = totals[start : start + _BLOCK]
        size = len(sums)
        for row in range(size):
            for column in range(len(columns)):
                columns[column, row] = rows[start + row, column]
        for tree in range(len(feature)):
            features, thresholds, values = feature[tree], threshold[tree], value[tree]
            nodes.fill(1)
            for number in range(1, 1 << top):
                xs, cut, node = columns[features[number]], thresholds[number], np.uint32(number)
                for row in range(size):
                    nodes[row] += (nodes[row] == node) * (node + (xs[row] > cut))
            for _ in range(depth - top):
                for row in range(size):  # unsigned indices spare numba's test for negative ones
                    node = nodes[row]
                    nodes[row] = node + node + (cells[np.uint64(features[node] * _BLOCK + row)] > thresholds[node])
            for row in range(size):
                sums[row] += values[nodes[row] - np.uint64(len(values))]
    return totals
