"""The bins in which a column is compared with its reference, or with a label."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import xxhash
from numpy.typing import NDArray

from fstore.api.columns import quantiles
from fstore.api.functions import Floats
from fstore.api.statistics.samples import Sample

COMMON = 5
"""How many rows must share a category for it not to be rare."""
_MOST_CATEGORIES = 50
_DECILES = [step / 10 for step in range(1, 10)]


def hashed(text: str) -> int:
    return xxhash.xxh3_64_intdigest(text.encode())


@dataclass(frozen=True)
class Bins:
    """A bin up to each edge, or for each category; then one for all other values; then one for missing values."""

    edges: list[float]
    categories: list[int]
    """As hashes, so that bins can be stored without the values."""

    def __len__(self) -> int:
        return len(self.edges) + len(self.categories) + 2

    def index(self, sample: Sample) -> NDArray[np.intp]:
        """Each sampled row's bin."""
        if sample.kind != "category":
            return np.where(np.isnan(sample.values), len(self) - 1, np.searchsorted(self.edges, sample.values))
        found: dict[str | None, int] = {None: len(self) - 1}
        found.update(zip(sample.counts, self._places(sample), strict=True))
        return np.fromiter(map(found.__getitem__, sample.values), np.intp, len(sample.values))

    def count(self, sample: Sample) -> list[int]:
        """How many of the sampled rows are in each bin."""
        if sample.kind == "category":
            places = np.array(self._places(sample), np.intp)
            counts: list[int] = np.bincount(places, list(sample.counts.values()), len(self) - 1).astype(int).tolist()
        else:
            counts = counts_between(self.edges, sample.ascending)
        return [*counts, len(sample.values) - sum(counts)]

    def _places(self, sample: Sample) -> list[int]:
        known = {category: place for place, category in enumerate(self.categories)}
        return [known.get(hashed(value), len(known)) for value in sample.counts]


def bins_of(sample: Sample) -> Bins:
    if sample.kind == "category":
        counts = sample.counts
        # Among many small categories, those that happen to be in the reference would always look to have shrunk.
        sparse = len(counts) > _MOST_CATEGORIES or lone_share(sample) > 0.1
        common = [value for value, count in counts.items() if count >= COMMON or not sparse]
        return Bins([], [hashed(value) for value in common[:_MOST_CATEGORIES]])
    return Bins([] if sample.kind == "opaque" else decile_edges(sample.ascending), [])


def decile_edges(values: Floats) -> list[float]:
    """For numbers in ascending order."""
    if not len(values):
        return []
    with np.errstate(all="ignore"):
        deciles = [edge for edge in quantiles(values, _DECILES) if np.isfinite(edge)]
    # A value that fills a decile gets a bin to itself. Otherwise a column of mostly ones could turn to zeros unseen.
    tied = {edge for edge in deciles if deciles.count(edge) > 1 or edge == values[-1]}
    return sorted({*deciles, *(float(np.nextafter(edge, -np.inf)) for edge in tied)})


def counts_between(edges: list[float], ascending: Floats) -> list[int]:
    """How many values there are up to each edge, and beyond the last."""
    ends = [*ascending.searchsorted(edges, "right").tolist(), len(ascending)]
    return [end - start for start, end in zip([0, *ends], ends, strict=False)]


def lone_share(sample: Sample) -> float:
    """The share of values whose category occurs once, which is about the share of new values that will be unseen."""
    counts = list(sample.counts.values())
    return counts.count(1) / sum(counts) if counts else 0.0
