"""How well one column, by itself, predicts a label."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fstore.api.functions import Floats
from fstore.api.maths import evidence
from fstore.api.statistics.bins import bins_of
from fstore.api.statistics.samples import Sample, finite

_NEAR_PERFECT = 0.95
_FEWEST_TO_SUSPECT = 20
_MOST_CLASSES = 50


@dataclass(frozen=True)
class Effectiveness:
    information_value: float | None = None
    auc: float | None = None
    correlation: float | None = None
    mutual_information: float | None = None
    leakage: bool = False

    @property
    def strength(self) -> float | None:
        """From -1 to 1, where 0 predicts nothing."""
        return self.correlation if self.auc is None else 2 * self.auc - 1


class Target:
    """A label. The columns that it scores must be sampled on the same rows."""

    def __init__(self, label: Sample) -> None:
        is_text = label.kind == "category"
        self._known = np.not_equal(label.values, None) if is_text else ~np.isnan(label.values)  # type: ignore[call-overload]
        self._values = label.values[self._known]
        distinct, self._classes = np.unique(self._values, return_inverse=True)
        if len(distinct) > _MOST_CLASSES:
            self._classes = np.unique(bins_of(label).index(label)[self._known], return_inverse=True)[1]
        self._sizes = np.bincount(self._classes)
        self._is_binary = len(distinct) == 2
        self._is_number = not is_text and len(distinct) > 2
        self.varies = len(distinct) > 1
        self.support = int(self._sizes.min()) if self._is_binary else len(self._values)
        """The number of rows on which a score's precision depends."""

    def score(self, x: Sample) -> Effectiveness:
        if not self.varies:
            return Effectiveness()
        bins, classes = bins_of(x), len(self._sizes)
        index, rows = bins.index(x)[self._known], len(self._values)
        table = np.bincount(index * classes + self._classes, minlength=len(bins) * classes).reshape(-1, classes)
        sizes = np.maximum(table.sum(axis=1), 1)
        entropy = _entropy(self._sizes)
        information = max(0.0, entropy + _entropy(table.sum(axis=1)) - _entropy(table))
        auc = correlation = None
        if self._is_binary or self._is_number:
            y = self._classes if self._is_binary else self._values
            # A category stands for the mean of its labels.
            values = (
                (np.bincount(index, y, len(bins)) / sizes)[index] if x.kind == "category" else x.values[self._known]
            )
            present = ~np.isnan(values)
            if self._is_binary:
                auc = _auc(values[present], y[present] == 1)
            else:
                correlation = _correlation(values[present], y[present])
            rows = int(present.sum())
        strength = Effectiveness(auc=auc, correlation=correlation).strength or 0.0
        ranks = abs(strength) >= 0.98 and rows >= _FEWEST_TO_SUSPECT
        tells = entropy > 0 and information >= _NEAR_PERFECT * entropy and len(index) >= 5 * np.count_nonzero(table)
        return Effectiveness(
            _information_value(table) if self._is_binary else None,
            auc,
            correlation,
            information,
            bool(ranks or (tells and len(index) >= _FEWEST_TO_SUSPECT)),
        )


def _entropy(counts: NDArray[np.intp]) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log(shares)).sum())


def _information_value(table: NDArray[np.intp]) -> float:
    used = table[table.any(axis=1)]
    return float(evidence(used, used.sum(axis=0))[1].sum())


def _auc(values: Floats, positive: NDArray[np.bool_]) -> float | None:
    ones, zeros = np.sort(values[positive]), np.sort(values[~positive])
    if not len(ones) or not len(zeros):
        return None
    below = zeros.searchsorted(ones, "left").sum() + zeros.searchsorted(ones, "right").sum()
    return float(below / (2 * len(ones) * len(zeros)))


def _correlation(x: Floats, y: Floats) -> float | None:
    if len(x) < 2 or x.min() == x.max():
        return None
    with np.errstate(all="ignore"):
        return finite(np.corrcoef(x, y)[0, 1])
