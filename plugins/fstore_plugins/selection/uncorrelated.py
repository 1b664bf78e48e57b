"""Dropping columns that repeat one another."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np

from fstore.api import ColumnRef, Columns, Floats, Range
from fstore_plugins.selection.selector import Selection, Selector, per_column, subset

_DIGITS = 10
"""Correlations are compared to this many decimals, so that rounding breaks no tie."""


@dataclass(frozen=True)
class SelectUncorrelated(Selector):
    """Drop numeric columns until no two are strongly correlated.

    Columns are taken from the least correlated with the others on average, and by name in a tie, so their order in
    the table does not matter. One is kept unless it is too close to one already kept. The score is the size of its
    largest Pearson correlation with a kept column, over the rows where both have values.
    """

    name = "fe_select_uncorrelated"
    example = "FROM fe_select_uncorrelated((FROM (VALUES (0, 32, 7), (10, 50, 1), (30, 86, 5)) t(c, f, wind)))"

    threshold: Annotated[float, Range(0, 1)] = 0.9
    """The largest correlation, positive or negative, that two kept columns may have."""

    def judge(self, xs: Columns, target: ColumnRef | None) -> Selection:
        by_name = sorted(range(len(xs)), key=xs.names.__getitem__)
        back = np.argsort(by_name)
        sizes = np.abs(correlations(subset(xs, by_name))).round(_DIGITS)
        np.fill_diagonal(sizes, np.nan)
        known = np.nan_to_num(sizes, nan=0.0)
        kept = np.zeros(len(xs), bool)
        for at in np.argsort(known.mean(axis=1).round(_DIGITS - 2), kind="stable"):
            kept[at] = not (known[at, kept] > self.threshold).any()
        with_kept = np.where(kept, sizes, np.nan)
        scores, nearest = np.fmax.reduce(with_kept, axis=1), np.nan_to_num(with_kept, nan=-1).argmax(axis=1)
        reasons = [
            "it has no correlation with a kept column"
            if np.isnan(score)
            else f"correlation {score:.4g} with {xs.names[by_name[other]]} is "
            f"{'at most' if is_kept else 'above'} {self.threshold:.4g}"
            for score, other, is_kept in zip(scores[back], nearest[back], kept[back], strict=True)
        ]
        return Selection(xs.names, scores[back], kept[back], reasons)


def correlations(xs: Columns) -> Floats:
    """Each pair's correlation over the rows where both have values, a batch at a time. NaN where there is none."""
    means, lows, highs = per_column(xs, "avg({})", "min({})", "max({})")
    means, spans = np.where(lows < highs, means, lows), np.where(lows < highs, highs - lows, 1.0)
    rows, sums, squares, products = xs.summed(partial(_pair_sums, means, spans))
    with np.errstate(divide="ignore", invalid="ignore"):
        scatter = squares - sums**2 / rows
        scatter[(scatter <= 1e-12 * squares) | (rows < 3)] = np.nan  # constant there, or two points on their line
        return np.asarray(np.clip((products - sums * sums.T / rows) / np.sqrt(scatter * scatter.T), -1, 1))


def _pair_sums(means: Floats, spans: Floats, batch: Floats) -> Floats:
    """Counts, sums, squares and products, in which [i, j] is for column i over the rows that also have j."""
    x = (batch - means) / spans
    if (missing := np.isnan(x)).any():
        x[missing] = 0
        present = (~missing).astype(float)
    else:
        present = np.ones((len(x), 1))
    return np.stack(np.broadcast_arrays(present.T @ present, x.T @ present, (x * x).T @ present, x.T @ x))
