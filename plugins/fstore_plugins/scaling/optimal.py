"""The bins of greatest information value, found exactly among candidate cuts by dynamic programming."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fstore.api import Floats
from fstore.api.maths import evidence

Trend = Literal["auto", "ascending", "descending", "peak", "valley", "none"]
Places = NDArray[np.intp]

_SIGNS = {"ascending": (1,), "descending": (-1,), "peak": (1, -1), "valley": (-1, 1), "none": (0,)}
"""The direction of the rate from bin to bin, in each stretch of a trend. 0 is either."""
_TREE_LEAVES = 20
_EVEN_CUTS = 40


def optimal_cuts(counts: Floats, totals: Floats, most_bins: int, least_rows: int, trend: Trend, seed: int) -> Places:
    """Where each bin but the first starts, as a row of `counts`.

    `counts` has the negatives and the positives of each distinct value, in order. `totals` also counts the rows that
    are binned apart.
    """
    places = _candidates(counts, most_bins, least_rows, seed)
    before = np.vstack([np.zeros(2), np.cumsum(counts, axis=0)])[places]
    cells = before[None, :] - before[:, None]  # of the bin from one place up to another
    rows = cells.sum(axis=2)
    rates = cells[..., 1] / np.maximum(rows, 1)
    gains = np.where(rows >= least_rows, evidence(cells, totals)[1], -np.inf)
    trends = ("ascending", "descending") if trend == "auto" else (trend,)
    _, path = max((_best(gains, rates, _SIGNS[name], most_bins) for name in trends), key=lambda found: found[0])
    return places[path]


def _candidates(counts: Floats, most_bins: int, least_rows: int, seed: int) -> Places:
    """The two ends, the cuts of a tree, which finds sharp steps, and evenly spaced quantiles between them."""
    from sklearn.tree import DecisionTreeClassifier

    reached = np.cumsum(counts.sum(axis=1))
    shares = np.linspace(0, 1, min(max(_EVEN_CUTS, 2 * most_bins), 200) + 1)
    places = [[0], np.searchsorted(reached, shares * reached[-1]) + 1]
    if 2 * least_rows <= reached[-1]:
        ranks, labels = np.nonzero(counts)
        smallest = max(least_rows - 0.5, 0) / reached[-1]
        tree = DecisionTreeClassifier(max_leaf_nodes=_TREE_LEAVES, min_weight_fraction_leaf=smallest, random_state=seed)
        tree.fit(ranks[:, None], labels, counts[ranks, labels])
        places.append(tree.tree_.threshold[tree.tree_.feature >= 0].astype(int) + 1)
    return np.unique(np.concatenate(places))


def _best(gains: Floats, rates: Floats, signs: tuple[int, ...], most_bins: int) -> tuple[float, list[int]]:
    """The greatest sum of gains over bins whose rates follow `signs`, and the places at which it cuts."""
    size = len(gains)
    # By stretch of the trend, and by the start and the end of the last bin: the best sum with this many bins.
    sums = np.full((len(signs), size, size), -np.inf)
    sums[:, 0] = gains[0]
    choices, best = [], (float(gains[0, -1]), 0, 0, 0)
    for cuts in range(1, min(most_bins, size - 1)):
        following, chosen = np.full_like(sums, -np.inf), np.zeros(sums.shape, int)
        for stretch, sign in enumerate(signs):
            for start in range(1, size - 1):
                step = rates[start][None, :] - rates[:, start][:, None]  # by the earlier bin's start, and this end
                allowed = step * sign > 0 if sign else step != 0
                options = np.where(allowed, sums[: stretch + 1, :, start, None], -np.inf).reshape(-1, size)
                following[stretch, start] = options.max(axis=0) + gains[start]
                chosen[stretch, start] = options.argmax(axis=0)
        sums = following
        if np.isneginf(sums).all():
            break
        choices.append(chosen)
        if (reached := float(sums[:, :, -1].max())) > best[0]:
            best = (reached, cuts, *divmod(int(sums[:, :, -1].argmax()), size))
    (value, cuts, stretch, start), end, path = best, size - 1, []
    for chosen in reversed(choices[:cuts]):
        path.append(start)
        (stretch, start), end = divmod(int(chosen[stretch, start, end]), size), start
    return value, path[::-1]
