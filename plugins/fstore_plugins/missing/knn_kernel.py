"""The hot loop of `fe_impute_knn`. Importing this imports numba."""

import numpy as np

from fstore.api import Floats, kernel

_BLOCK = 512
"""Donors measured at a time, so that they stay in the cache while all the rows are set against them."""


@kernel()
def fill_from_nearest(rows: Floats, donors: Floats, counts: Floats, means: Floats, k: int, weighted: bool) -> None:
    """Fill the NaNs of `rows` in place. `donors` has a row for each column, and `counts` a donor's known values."""
    at_row, at_column = np.nonzero(np.isnan(rows))
    nearest, values = np.full((len(at_row), k), np.inf), np.empty((len(at_row), k))
    squares, shared = np.empty(_BLOCK), np.empty(_BLOCK)
    for start in range(0, len(counts), _BLOCK):
        for gap in range(len(at_row)):
            if gap == 0 or at_row[gap] != at_row[gap - 1]:
                _measure(rows[at_row[gap]], donors, counts, start, squares, shared)
            _keep_nearest(squares, shared, donors[at_column[gap], start : start + _BLOCK], nearest[gap], values[gap])
    for gap in range(len(at_row)):
        rows[at_row[gap], at_column[gap]] = _average(nearest[gap], values[gap], weighted, means[at_column[gap]])


@kernel()
def _measure(row: Floats, donors: Floats, counts: Floats, start: int, squares: Floats, shared: Floats) -> None:
    """For a block of donors, the sum of squared differences from the row, and how many columns they share with it."""
    counts = counts[start : start + _BLOCK]
    for at in range(len(counts)):
        squares[at], shared[at] = 0.0, counts[at]
    for column in range(len(row)):
        own, theirs = row[column], donors[column, start : start + _BLOCK]
        if np.isnan(own):
            for at in range(len(theirs)):
                shared[at] -= 0.0 if np.isnan(theirs[at]) else 1.0
        else:
            for at in range(len(theirs)):
                square = (theirs[at] - own) ** 2
                squares[at] += square if square > 0 else 0.0


@kernel(error_model="numpy")
def _keep_nearest(squares: Floats, shared: Floats, offered: Floats, nearest: Floats, values: Floats) -> None:
    """Insert the donors that have a value into the ascending list `nearest`, and their values beside them."""
    last = len(nearest) - 1
    worst, candidates = nearest[last], 0
    for at in range(len(offered)):  # most blocks have none, and counting needs no branch and no division
        candidates += (squares[at] <= worst * shared[at]) & ~np.isnan(offered[at])
    if not candidates:
        return
    for at in range(len(offered)):
        if squares[at] <= worst * shared[at] and not np.isnan(offered[at]):
            distance = squares[at] / shared[at]  # NaN, which is never nearest, if the rows share no column
            if distance < worst:
                place = last
                while place and nearest[place - 1] > distance:
                    nearest[place], values[place] = nearest[place - 1], values[place - 1]
                    place -= 1
                nearest[place], values[place] = distance, offered[at]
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
