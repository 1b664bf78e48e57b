"""Compiled loops that place new rows among fixed landmarks. No row sees another, and nothing is random."""

import math

import numpy as np

from fstore.api import Floats
from fstore_plugins.extraction.fitting_kernels import gaussian_chances, largevis_push
from fstore_plugins.extraction.indices import Indices
from fstore_plugins.extraction.neighbour_kernels import fast_kernel, measure

MDS, SNE, TSNE, LARGEVIS = range(4)

_MOST_STEPS = 300
_FIRST_STEP, _LAST_STEP = 1e-2, 1e-4
"""As shares of the layout's standard deviation."""


@fast_kernel
def settle(
    method: int, rows: Floats, indices: Indices, weights: Floats, landmarks: Floats, embedding: Floats, pushes: Floats
) -> Floats:
    """Move each row from amid its neighbours to a minimum of the method's cost.

    `landmarks` and `embedding` have a column for each landmark. `pushes` is LargeVis's repulsion. The search is
    Rprop: it reads only the gradient's signs, so one rule suits all four costs at any scale.
    """
    width, count = embedding.shape
    placed, forces, squares = np.zeros((len(rows), width)), np.empty(count), np.empty(count)
    steps, signs = np.empty(width), np.empty(width)
    spread = _spread(embedding)
    for i in range(len(rows)):
        point, near = placed[i], indices[i]
        if method == MDS:
            measure(rows[i], landmarks, squares)
        for axis in range(width):
            point[axis] = _median(embedding[axis], near, weights[i])
            steps[axis], signs[axis] = _FIRST_STEP * spread, 0.0
        for _ in range(_MOST_STEPS):
            _pull(method, point, embedding, near, weights[i], squares if method == MDS else pushes, forces)
            longest = 0.0
            for axis in range(width):
                own, slope = point[axis], 0.0
                for j in range(count):
                    slope += forces[j] * (own - embedding[axis, j])
                sign = 1.0 if slope > 0 else -1.0 if slope < 0 else 0.0
                turn = sign * signs[axis]
                steps[axis] *= 0.5 if turn < 0 or not sign else 1.2 if turn > 0 else 1.0
                signs[axis] = 0.0 if turn < 0 else sign
                point[axis] -= sign * steps[axis]
                longest = max(longest, steps[axis])
            if longest < _LAST_STEP * spread:
                break
    return placed


@fast_kernel
def _pull(
    method: int, point: Floats, embedding: Floats, near: Indices, chances: Floats, given: Floats, forces: Floats
) -> None:
    """Fill `forces` with the slope of the point's cost against its squared distance to each landmark."""
    measure(point, embedding, forces)
    if method == MDS:
        for j in range(len(forces)):
            forces[j] = 1 - math.sqrt(given[j] / forces[j]) if forces[j] > 0 else 0.0
        return
    if method == SNE:
        gaussian_chances(forces)
        scale = 1.0
    elif method == TSNE:
        total = 0.0
        for j in range(len(forces)):
            closeness = 1 / (1 + forces[j])
            forces[j] = closeness * closeness
            total += closeness
        scale = 1 / total
    else:
        for j in range(len(forces)):
            forces[j] = given[j] * largevis_push(forces[j])
        scale = 1.0
    for j in range(len(forces)):
        forces[j] *= -scale
    for at in range(len(near)):
        square = 0.0
        for axis in range(len(point)):
            gap = point[axis] - embedding[axis, near[at]]
            square += gap * gap
        forces[near[at]] += chances[at] if method == SNE else chances[at] / (1 + square)


@fast_kernel
def _median(values: Floats, near: Indices, weights: Floats) -> float:
    """The weighted median of `values[near]`. A mean could fall in the gap between two clusters."""
    median = np.inf
    for candidate in near:
        below = 0.0
        for at in range(len(near)):
            below += weights[at] if values[near[at]] <= values[candidate] else 0.0
        if below >= 0.5:
            median = min(median, values[candidate])
    return median


@fast_kernel
def _spread(embedding: Floats) -> float:
    return float(embedding[0].std())


@fast_kernel
def project_geodesics(indices: Indices, distances: Floats, geodesics: Floats, projection: Floats) -> Floats:
    """Each row's squared distances along the graph to all the landmarks, times each row of `projection`."""
    width, count = projection.shape
    placed, shortest = np.empty((len(indices), width)), np.empty(count)
    for i in range(len(indices)):
        for j in range(count):
            shortest[j] = np.inf
        for at in range(indices.shape[1]):
            onward, first = geodesics[indices[i, at]], distances[i, at]
            for j in range(count):
                shortest[j] = min(shortest[j], first + onward[j])
        for axis in range(width):
            total = 0.0
            for j in range(count):
                total += shortest[j] * shortest[j] * projection[axis, j]
            placed[i, axis] = total
    return placed
