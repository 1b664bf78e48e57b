"""How far a column has moved from its reference."""

import math
from dataclasses import dataclass

import numpy as np

from fstore.api.functions import Floats
from fstore.api.statistics.profiles import Profile
from fstore.api.statistics.samples import Sample, finite

PSI = 0.2
P_VALUE = 0.01
_EMPTY_SHARE = 0.0001


@dataclass(frozen=True)
class Drift:
    psi: float
    js: float
    ks: float | None
    wasserstein: float | None
    p_value: float

    def is_drifted(self, psi: float = PSI, p_value: float = P_VALUE) -> bool:
        """It must be both large and beyond chance: size alone flags small samples, and chance alone large ones."""
        return self.psi >= psi and self.p_value < p_value


def drift(reference: Profile, current: Profile, sample: Sample) -> Drift | None:
    """Compare two profiles of the same kind, given the current one's sample. None if either has no rows."""
    counts = np.array([reference.counts, reference.bins.count(sample)], float)
    counts = counts[:, counts.any(axis=0)]
    sizes = counts.sum(axis=1, keepdims=True)
    if not sizes.all():
        return None
    shares = counts / sizes
    before, after = floored = np.where(shares > 0, shares, _EMPTY_SHARE)
    divergence = (shares * np.log2(floored / shares.mean(axis=0))).sum() / 2
    expected = sizes * counts.sum(axis=0) / sizes.sum()
    return Drift(
        float(((after - before) * np.log(after / before)).sum()),
        math.sqrt(max(divergence, 0)),
        *_distances(reference.steps, current.steps),
        chi_square_tail(float(((counts - expected) ** 2 / expected).sum()), counts.shape[1] - 1),
    )


def _distances(first: Floats, second: Floats) -> tuple[float | None, float | None]:
    """The greatest gap between two distribution functions, and the area between them."""
    if not first.size or not second.size:
        return None, None
    values = np.sort(np.concatenate([first[0], second[0]]))
    one, other = (np.append(0, steps[1])[steps[0].searchsorted(values, "right")] for steps in (first, second))
    gaps = np.abs(one - other)
    with np.errstate(all="ignore"):
        return float(gaps.max()), finite((gaps[:-1] * np.diff(values)).sum())


def chi_square_tail(statistic: float, freedom: int) -> float:
    """For whole degrees of freedom it is a finite series, which spares every run the import of SciPy."""
    if freedom < 1 or statistic <= 0:
        return 1.0
    half, odd = statistic / 2, freedom % 2
    powers = (step + odd / 2 for step in range(freedom // 2))
    series = sum(math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return min(1.0, series + odd * math.erfc(math.sqrt(half)))
