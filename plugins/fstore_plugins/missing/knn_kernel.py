"""The hot loop of `fe_impute_knn`. Importing this imports numba."""

import numpy as np

from fstore.api import Floats, kernel

_BLOCK = 1024
"""Donors measured at a time, so that their running sums stay in the first-level cache."""


@kernel(error_model="numpy")
def fill_from_nearest(rows: Floats, donors: Floats, means: Floats, k: int, weighted: bool) -> None:
    """Fill the NaNs of `rows` in place. `donors` has a row for each column."""
    width, count = donors.shape
    squares, shared = np.empty(_BLOCK), np.empty(_BLOCK)
    nearest, values = np.empty((width, k)), np.empty((width, k))
    for index in range(len(rows)):
        row = rows[index]
        nearest.fill(np.inf)
        for start in range(0, count, _BLOCK):
            size = min(_BLOCK, count - start)
            squares.fill(0.0)
            shared.fill(0.0)
            for column in range(width):
                own, theirs = row[column], donors[column, start : start + size]
                if not np.isnan(own):
                    for at in range(size):
                        square = (theirs[at] - own) ** 2
                        squares[at] += square if square >= 0 else 0.0
                        shared[at] += 1.0 if square >= 0 else 0.0
            for at in range(size):
                squares[at] /= shared[at]  # NaN, which is never nearest, if the rows share no column
            for column in range(width):
                if np.isnan(row[column]):
                    _keep_nearest(squares, donors[column, start : start + size], nearest[column], values[column])
        for column in range(width):
            if np.isnan(row[column]):
                row[column] = _average(nearest[column], values[column], weighted, means[column])


@kernel()
def _keep_nearest(squares: Floats, offered: Floats, nearest: Floats, values: Floats) -> None:
    """Insert the donors that have a value into the ascending list `nearest`, and their values beside them."""
    last = len(nearest) - 1
    worst = nearest[last]
    for at in range(len(offered)):
        if squares[at] < worst and not np.isnan(offered[at]):
            place = last
            while place and nearest[place - 1] > squares[at]:
                nearest[place], values[place] = nearest[place - 1], values[place - 1]
                place -= 1
            nearest[place], values[place] = squares[at], offered[at]
            worst = nearest[last]


@kernel(error_model="numpy")
def _average(nearest: Floats, values: Floats, weighted: bool, otherwise: float) -> float:
    total = weights = 0.0
    for at in range(len(nearest)):
        if nearest[at] == np.inf or (weighted and nearest[0] == 0 < nearest[at]):  # exact matches take all the weight
            break
        weight = 1 / np.sqrt(nearest[at]) if weighted and nearest[at] else 1.0
        total += weight * values[at]
        weights += weight
    return total / weights if weights else otherwise
