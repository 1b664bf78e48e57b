"""Little's (1988) test that values are missing completely at random."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fstore.api import Floats

_RIDGE = 1e-8
"""Keeps the covariance of standardised columns invertible when some repeat others."""
_MOST_ROUNDS, _TOLERANCE = 500, 1e-6
_MOST_CELLS = 2_000_000

Gaps = list[tuple[NDArray[np.intp], NDArray[np.intp]]]
"""Sets of rows that lack equally many columns, with the columns that each lacks."""


@dataclass(frozen=True)
class Little:
    statistic: float
    df: int
    p_value: float


def little(rows: Floats) -> Little | None:
    """Whether the means differ between patterns of absence. None if the rows leave nothing to compare."""
    from scipy.stats import chi2

    rows = rows[:, np.fmin.reduce(rows, initial=np.inf) < np.fmax.reduce(rows, initial=-np.inf)]
    rows = rows[~np.isnan(rows).all(axis=1)]
    if len(rows) <= rows.shape[1]:
        return None
    patterns, pattern, sizes = np.unique(np.isnan(rows), axis=0, return_inverse=True, return_counts=True)
    df = int((~patterns).sum()) - rows.shape[1]
    if df < 1:
        return None
    residuals, precision = _estimated((rows - np.nanmean(rows, axis=0)) / np.nanstd(rows, axis=0))
    # With its gaps at their expected values, a row's Mahalanobis distance is that of its observed part alone.
    sums = np.zeros(patterns.shape)
    np.add.at(sums, pattern.ravel(), residuals)
    statistic = float(((sums @ precision * sums).sum(axis=1) / sizes).sum())
    return Little(statistic, df, float(chi2.sf(statistic, df)))


def _estimated(rows: Floats) -> tuple[Floats, Floats]:
    """Fit a normal distribution by EM. Returns the completed rows less its mean, and its inverse covariance."""
    width = rows.shape[1]
    gaps = list(_gaps(np.isnan(rows)))
    mean, covariance = np.zeros(width), np.eye(width)
    for _ in range(_MOST_ROUNDS):
        precision = np.asarray(np.linalg.inv(covariance + _RIDGE * np.eye(width)), np.float64)
        residuals, unexplained = _expected(rows - mean, precision, gaps)
        shift = residuals.mean(axis=0)
        updated = (residuals.T @ residuals + unexplained) / len(rows) - np.outer(shift, shift)
        if max(np.abs(shift).max(), np.abs(updated - covariance).max()) < _TOLERANCE:
            break
        mean, covariance = mean + shift, updated
    return residuals, precision


def _gaps(missing: NDArray[np.bool_]) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Grouping by the count, and not the pattern, keeps the loop short when nearly every row has its own pattern."""
    counts = missing.sum(axis=1)
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for part in np.array_split(alike, 1 + len(alike) * count**2 // _MOST_CELLS):
            yield part, np.nonzero(missing[part])[1].reshape(len(part), count)


def _expected(centred: Floats, precision: Floats, gaps: Gaps) -> tuple[Floats, Floats]:
    """The rows with each gap at its conditional mean, and the sum of the gaps' conditional covariances."""
    filled, unexplained = np.nan_to_num(centred), np.zeros(precision.size)
    pull = filled @ precision
    for rows, columns in gaps:
        cells = columns[:, :, None] * len(precision) + columns[:, None, :]
        conditional = np.linalg.inv(precision.take(cells))
        filled[rows[:, None], columns] = -np.einsum("ijk,ik->ij", conditional, pull[rows[:, None], columns])
        unexplained += np.bincount(cells.ravel(), conditional.ravel(), precision.size)
    return filled, unexplained.reshape(precision.shape)
