"""What is kept of a column, so that later rows can be compared with it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fstore.api import types
from fstore.api.columns import quantiles
from fstore.api.functions import Floats
from fstore.api.statistics.bins import COMMON, Bins, bins_of, hashed, lone_share
from fstore.api.statistics.facets import Facet, facets_of
from fstore.api.statistics.samples import Sample, ValueKind, finite, kind_of

_MOST_KNOWN = 5000


@dataclass(frozen=True, eq=False)
class Profile:
    """A summary of one column. It holds no rows, and spells out no category that is rare."""

    name: str
    type: str
    rows: int
    missing: int
    min: float | None
    max: float | None
    mean: float | None
    bins: Bins
    counts: list[int]
    """Of the sampled rows, in each bin."""
    distinct_count: int | None = None
    std: float | None = None
    quartiles: list[float] = field(default_factory=list)
    outlier_rate: float | None = None
    steps: Floats = field(default_factory=lambda: np.empty((2, 0)))
    """The distribution function: ascending values, and under them the share of values at or below each."""
    labels: list[str | None] = field(default_factory=list)
    """The text of each of `bins.categories`."""
    known: list[int] | None = None
    """The hashes of all the categories, unless they are too many, or the sample has probably missed some."""
    lone_share: float = 0.0
    facets: list[Facet] = field(default_factory=list)
    """A profile from an older release has none."""

    @property
    def kind(self) -> ValueKind:
        return kind_of(self.type)

    def statistics(self) -> dict[str, Any]:
        """Those of a snapshot's columns that need no reference."""
        own = {name: getattr(self, name) for name in ("distinct_count", "min", "max", "mean", "std", "outlier_rate")}
        return {"rows": self.rows, "missing_rate": self.missing / self.rows if self.rows else None, **own}

    def aligned(self, sample: Sample) -> Sample:
        """A sample as this column would hold it, so that 0.1 is one value as a FLOAT and as a DOUBLE."""
        sample = sample.as_kind_of(self)
        if not (self.kind == sample.kind == "number" and self.steps.size and len(sample.ascending)):
            return sample
        if _is_single(self.steps[0]) == _is_single(sample.ascending) or types.is_integer(sample.type):
            return sample
        own = np.unique(np.concatenate([self.steps[0], self.bins.edges, *(facet.edges for facet in self.facets)]))
        rounded, given = _single(own), _single(sample.values)
        at = rounded.searchsorted(given, "right") - 1  # the last, since a tied value has an edge just below it
        return replace(sample, values=np.where(rounded[at] == given, own[at], sample.values))

    def outliers_in(self, sample: Sample) -> float | None:
        """The share of a sample's values beyond this column's fences."""
        return _outlier_rate(sample.ascending, self.quartiles, self.min, self.max) if self.quartiles else None

    def unseen_in(self, sample: Sample) -> dict[str, int] | None:
        """A sample's categories that this column did not have, commonest first."""
        if self.known is None:
            return None
        known = set(self.known)
        return {value: count for value, count in sample.counts.items() if hashed(value) not in known}


def profile(sample: Sample, most_steps: int | None = None) -> Profile:
    """With `most_steps`, a distribution of more distinct values than that is kept as so many quantiles."""
    bins, more = bins_of(sample), {}
    if sample.kind == "category":
        more = _of_categories(sample, len(bins.categories))
    elif sample.kind != "opaque":
        more = _of_numbers(sample, most_steps)
    exact = (sample.rows, sample.missing, sample.min, sample.max, sample.mean)
    return Profile(sample.name, sample.type, *exact, bins, bins.count(sample), facets=facets_of(sample, bins), **more)


def _of_categories(sample: Sample, binned: int) -> dict[str, Any]:
    counts, lone = sample.counts, lone_share(sample)
    is_whole = len(counts) <= _MOST_KNOWN and lone <= (0.5 if len(sample.values) == sample.rows else 0.01)
    return {
        "distinct_count": len(counts),
        "labels": [value if count >= COMMON else None for value, count in list(counts.items())[:binned]],
        "known": sorted(map(hashed, counts)) if is_whole else None,
        "lone_share": lone,
    }


def _of_numbers(sample: Sample, most_steps: int | None) -> dict[str, Any]:
    if not len(values := sample.ascending):
        return {"distinct_count": 0}
    steps = _steps(values)
    distinct = steps.shape[1]
    if most_steps and distinct > most_steps:
        steps = _steps(values[((np.arange(most_steps) + 0.5) * len(values) / most_steps).astype(int)])
    with np.errstate(all="ignore"):
        quartiles, std = quantiles(values, (0.25, 0.5, 0.75)), finite(values.std())
    return {
        "distinct_count": distinct,
        "std": std,
        "quartiles": quartiles,
        "outlier_rate": _outlier_rate(values, quartiles, sample.min, sample.max),
        "steps": steps,
    }


def _single(values: Floats) -> Floats:
    """Rounded to a FLOAT's precision. A value beyond its range stays as it is."""
    with np.errstate(all="ignore"):
        rounded = values.astype(np.float32).astype(float)
    return np.where(np.isinf(rounded), values, rounded)


def _is_single(values: Floats) -> bool:
    return bool((_single(values) == values).all())


def _steps(ascending: Floats) -> Floats:
    lasts = np.flatnonzero(np.append(ascending[1:] != ascending[:-1], True))
    return np.array([ascending[lasts], (lasts + 1) / len(ascending)])


def _outlier_rate(ascending: Floats, quartiles: list[float], low: Any, high: Any) -> float | None:
    """Tukey's fences, or the range where the quartiles are equal, as an indicator's often are."""
    if not len(ascending):
        return None
    if spread := quartiles[2] - quartiles[0]:
        low, high = quartiles[0] - 1.5 * spread, quartiles[2] + 1.5 * spread
    inside = ascending.searchsorted(high, "right") - ascending.searchsorted(low, "left")
    return float((len(ascending) - inside) / len(ascending))
