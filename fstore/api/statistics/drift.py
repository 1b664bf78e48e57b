"""How far a column has moved from its reference."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fstore.api.functions import Floats
from fstore.api.statistics.facets import RELIABLE
from fstore.api.statistics.profiles import Profile
from fstore.api.statistics.samples import Sample, finite

PSI = 0.2
P_VALUE = 0.005
"""Half of the 1% of false alarms that is allowed. The facets, and the tests' being approximate, may take the rest."""
_REST_PSI = 0.5
"""The rest is a small or a scattered part of a column, so it must move further to speak for the whole."""
_EMPTY_SHARE = 0.0001


@dataclass(frozen=True)
class Drift:
    psi: float
    js: float
    ks: float | None
    wasserstein: float | None
    p_value: float
    facet: str | None = None
    """What `psi`, `js` and `p_value` describe, if not the main bins: a `Facet`'s name, or `unseen`."""

    def is_drifted(self, psi: float = PSI, p_value: float = P_VALUE) -> bool:
        """It must be both large and beyond chance: size alone flags small samples, and chance alone large ones."""
        return self.psi >= psi and self.p_value < p_value


def drift(reference: Profile, current: Profile, sample: Sample) -> Drift | None:
    """Compare two profiles of the same kind, given the current one's sample. None if either has no rows.

    The figures are those of the main bins, unless a facet has moved further, and beyond chance.
    """
    counts, new_counts = _main_counts(reference, sample)
    if (found := _compared(counts, new_counts)) is None:
        return None
    if reference.lone_share and not _is_sparse(reference):
        # The reference's bin for other categories is empty by construction. So test too with what chance puts there.
        expected = [*counts[:-2], reference.lone_share * sum(counts[:-1]), counts[-1]]
        found = replace(found, p_value=max(found.p_value, _p_value(_table(expected, new_counts))))
    facets = list(_facet_counts(reference, sample))
    for name, before, after in facets:
        own = _compared(before, after)
        if own and (name != "rest" or own.psi >= _REST_PSI):
            p_value = own.p_value * (len(facets) + 1)  # Bonferroni's correction for looking several times
            if p_value < P_VALUE and (own.psi > found.psi or (own.psi >= PSI and not found.is_drifted())):
                found = replace(own, p_value=p_value, facet=name)
    ks, wasserstein = _distances(reference.steps, current.steps)
    return replace(found, ks=ks, wasserstein=wasserstein)


def _is_sparse(reference: Profile) -> bool:
    """Whether it has categories that got no bin of their own."""
    return reference.kind == "category" and reference.counts[-2] > 0


def _main_counts(reference: Profile, sample: Sample) -> tuple[list[int], list[int]]:
    before, after = reference.counts, reference.bins.count(sample)
    if not _is_sparse(reference):
        return before, after
    # The commonest of many small categories were partly lucky, and would always seem to have shrunk.
    kept = sum(count >= RELIABLE for count in before[:-2])
    before, after = ([*counts[:kept], sum(counts[kept:-1]), counts[-1]] for counts in (before, after))
    return before, after


def _facet_counts(reference: Profile, sample: Sample) -> Iterator[tuple[str, Sequence[float], Sequence[float]]]:
    for facet in reference.facets:
        yield facet.name, facet.counts, facet.count(sample)
    if _is_sparse(reference) and (unseen := reference.unseen_in(sample)) is not None:
        # By Good and Turing, a new row is unseen as often as a row of the reference was alone in its category.
        # That estimate has up to twice a count's variance, so it is given half the rows.
        rows, lone, new = sum(reference.counts[:-1]) / 2, reference.lone_share, sum(unseen.values())
        if new > lone * (present := sum(sample.counts.values())):  # too few new categories are no fault
            yield "unseen", [rows * lone, rows * (1 - lone)], [new, present - new]


def _table(before: Sequence[float], after: Sequence[float]) -> Floats:
    """A row for each side, and a column for each bin that either uses."""
    counts = np.array([before, after], float)
    return counts[:, counts.any(axis=0)]


def _compared(before: Sequence[float], after: Sequence[float]) -> Drift | None:
    counts = _table(before, after)
    sizes = counts.sum(axis=1, keepdims=True)
    if not sizes.all():
        return None
    shares = counts / sizes
    old, new = floored = np.where(shares > 0, shares, _EMPTY_SHARE)
    divergence = (shares * np.log2(floored / shares.mean(axis=0))).sum() / 2
    psi = float(((new - old) * np.log(new / old)).sum())
    return Drift(psi, math.sqrt(max(divergence, 0)), None, None, _p_value(counts))


def _p_value(counts: Floats) -> float:
    """Pearson's test. It overrates a row in a bin that expects almost none, so then the G-test must agree."""
    expected = counts.sum(axis=1, keepdims=True) * counts.sum(axis=0) / counts.sum()
    statistic = ((counts - expected) ** 2 / expected).sum()
    if expected.min() < 0.5 or (expected < 5).mean() > 0.2:
        filled = counts > 0
        statistic = min(statistic, 2 * (counts[filled] * np.log(counts[filled] / expected[filled])).sum())
    return chi_square_tail(float(statistic), counts.shape[1] - 1)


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
