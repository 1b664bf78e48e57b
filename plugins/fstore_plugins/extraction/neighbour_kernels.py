"""Compiled loops that find a row's neighbours and weigh them. Importing this module imports numba."""

import math

import numpy as np

from fstore.api import Floats, kernel
from fstore_plugins.extraction.indices import Indices

fast_kernel = kernel(error_model="numpy", fastmath={"reassoc", "nsz"})
"""Its sums may be reordered for SIMD, but in the same way for every row."""


@fast_kernel
def measure(point: Floats, others: Floats, squares: Floats) -> None:
    """Fill `squares` with the squared distance from a point to each column of `others`."""
    for j in range(len(squares)):
        squares[j] = 0.0
    for axis in range(len(point)):
        own = point[axis]
        for j in range(len(squares)):
            gap = own - others[axis, j]
            squares[j] += gap * gap


@fast_kernel
def nearest(rows: Floats, landmarks: Floats, reach: int, are_landmarks: bool) -> tuple[Indices, Floats]:
    """Each row's nearest columns of `landmarks`, and the squared distances. The earlier one wins a tie."""
    indices, best = np.empty((len(rows), reach), np.int64), np.empty((len(rows), reach))
    squares = np.empty(landmarks.shape[1])
    for i in range(len(rows)):
        measure(rows[i], landmarks, squares)
        if are_landmarks:
            squares[i] = np.inf
        worst = np.inf
        for j in range(len(squares)):
            if j < reach or squares[j] < worst:
                at = min(j, reach - 1)
                while at and best[i, at - 1] > squares[j]:
                    best[i, at], indices[i, at] = best[i, at - 1], indices[i, at - 1]
                    at -= 1
                best[i, at], indices[i, at] = squares[j], j
                worst = best[i, min(j, reach - 1)]
    return indices, best


@fast_kernel
def calibrate(squares: Floats, perplexity: float) -> Floats:
    """Gaussian chances for each row's ascending squared distances, at the width that gives them this perplexity."""
    count, reach = squares.shape
    chances = np.empty((count, reach))
    for i in range(count):
        span = squares[i, reach - 1] - squares[i, 0]
        low, high, total = -20.0, 60.0, 0.0  # bisecting the precision's logarithm needs no bracketing
        for _ in range(40):
            middle = (low + high) / 2
            precision, total, energy = math.exp(middle), 0.0, 0.0
            for j in range(reach):
                exponent = (squares[i, j] - squares[i, 0]) / span * precision if span else 0.0
                chances[i, j] = math.exp(-exponent)
                total += chances[i, j]
                energy += chances[i, j] * exponent
            excess = math.log(total / perplexity) + energy / total
            if abs(excess) < 1e-6:
                break
            low, high = (middle, high) if excess > 0 else (low, middle)
        for j in range(reach):
            chances[i, j] /= total
    return chances
