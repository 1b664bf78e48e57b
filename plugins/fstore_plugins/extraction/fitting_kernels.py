"""Compiled loops that lay out landmarks for SNE and LargeVis, and the forces that placing shares with them."""

import math

import numpy as np
from numpy.typing import NDArray

from fstore.api import Floats
from fstore_plugins.extraction.indices import Indices
from fstore_plugins.extraction.neighbour_kernels import fast_kernel, measure

_NEGLIGIBLE = 30.0
"""exp(-30) is lost in a sum that holds a 1."""
_LONGEST_STEP = 5.0


@fast_kernel
def gaussian_chances(squares: Floats) -> float:
    """Turn squared distances into SNE's chances, in place, and return the logarithm of their normaliser."""
    least, total = np.inf, 0.0
    for square in squares:
        least = min(least, square)
    for j in range(len(squares)):
        squares[j] = math.exp(least - squares[j]) if squares[j] - least < _NEGLIGIBLE else 0.0
        total += squares[j]
    for j in range(len(squares)):
        squares[j] /= total
    return math.log(total) - least


@fast_kernel
def sne_cost(embedding: Floats, indices: Indices, chances: Floats) -> tuple[float, Floats]:
    """SNE's cross-entropy and its gradient. `embedding` has a column for each landmark."""
    width, count = embedding.shape
    cost, gradient = 0.0, np.zeros((width, count))
    point, excess = np.empty(width), np.empty(count)
    for i in range(count):
        for axis in range(width):
            point[axis] = embedding[axis, i]
        measure(point, embedding, excess)
        for at in range(indices.shape[1]):
            cost += chances[i, at] * excess[indices[i, at]]
        excess[i] = np.inf
        cost += gaussian_chances(excess)
        for at in range(indices.shape[1]):
            excess[indices[i, at]] -= chances[i, at]
        for axis in range(width):
            own, total = point[axis], 0.0
            for j in range(count):
                push = 2 * excess[j] * (own - embedding[axis, j])
                gradient[axis, j] += push
                total += push
            gradient[axis, i] -= total
    return cost, gradient


@fast_kernel
def largevis_push(square: float) -> float:
    """A non-edge's force for each unit of distance. The 0.1 keeps it finite where two points meet."""
    return 1 / ((1 + square) * (0.1 + square))


@fast_kernel
def largevis_steps(
    embedding: Floats,
    heads: NDArray[np.int32],
    tails: NDArray[np.int32],
    strangers: NDArray[np.int32],
    rates: Floats,
    gamma: float,
) -> None:
    """For each edge in turn, pull its ends together, and push its head and some strangers apart."""
    width = embedding.shape[1]
    moved = np.zeros(width)
    for step in range(len(heads)):
        head, tail = heads[step], tails[step]
        for draw in range(-1, strangers.shape[1]):
            other = tail if draw < 0 else strangers[step, draw]
            if draw >= 0 and (other == head or other == tail):  # noqa: SIM109
                continue
            square = 0.0
            for axis in range(width):
                gap = embedding[head, axis] - embedding[other, axis]
                square += gap * gap
            force = -2 / (1 + square) if draw < 0 else 2 * gamma * largevis_push(square)
            for axis in range(width):
                gap = embedding[head, axis] - embedding[other, axis]
                move = rates[step] * max(-_LONGEST_STEP, min(_LONGEST_STEP, force * gap))
                moved[axis] += move
                embedding[other, axis] -= move
        for axis in range(width):
            embedding[head, axis] += moved[axis]
            moved[axis] = 0.0
