"""What a column's main bins cannot show, as numbers that are binned and compared by themselves.

| Facet | Of | Is |
|---|---|---|
| `rest` | Numbers that are mostly missing or constant | The other values |
| `rest` | Categories, if many are rare or a few fill the column | A hash of the others |
| `length`, `items` | Lists, structs, maps and bytes | See `Sample.sketches` |
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fstore.api.functions import Floats
from fstore.api.statistics.bins import Bins, counts_between, decile_edges, hashed
from fstore.api.statistics.samples import Sample

RELIABLE = 30
"""Among many categories, one with fewer rows than this may have been chosen for a bin by luck."""
_USUAL_SHARE = 0.1
_MOST_REST = 0.3
"""A larger rest weighs enough in the main bins."""
_MOST_BUCKETS = 64
_FEWEST = 20
"""Deciles of fewer values than this lie mostly between them, and say nothing of the population."""


@dataclass(frozen=True)
class Facet:
    name: str
    usual: list[float]
    """The numbers, or the hashes of the categories, that `rest` leaves out."""
    edges: list[float]
    counts: list[int]
    """The reference's, up to each edge and beyond the last."""

    def count(self, sample: Sample) -> list[int]:
        return counts_between(self.edges, _values(self.name, self.usual, sample))


def facets_of(sample: Sample, bins: Bins) -> list[Facet]:
    if sample.kind == "opaque":
        return [_facet(name, [], sample) for name in ("length", "items") if len(sample.sketches) >= _FEWEST]
    rows, is_sparse = len(sample.values), False
    usual: list[float]
    if sample.kind == "category":
        is_sparse = len(sample.counts) > len(bins.categories)
        fewest = RELIABLE if is_sparse else _USUAL_SHARE * rows
        usual = [key for key, count in zip(bins.categories, sample.counts.values(), strict=False) if count >= fewest]
    else:  # a value with so large a share is a decile
        edges, ascending = np.array(bins.edges), sample.ascending
        ties = ascending.searchsorted(edges, "right") - ascending.searchsorted(edges, "left")
        usual = edges[ties >= _USUAL_SHARE * rows].tolist()
        if len(ascending) - ties[ties >= _USUAL_SHARE * rows].sum() > _MOST_REST * rows:
            return []
    rest = _facet("rest", usual, sample)
    return [rest] if _FEWEST <= sum(rest.counts) <= (rows if is_sparse else _MOST_REST * rows) else []


def _facet(name: str, usual: list[float], sample: Sample) -> Facet:
    values = _values(name, usual, sample)
    if sample.kind == "category":  # equal ranges of the hash, which owe nothing to the sample's luck
        buckets = min(max(len(values) // RELIABLE, 4), _MOST_BUCKETS)
        edges = [step / buckets for step in range(1, buckets)]
    else:
        edges = decile_edges(values)
    return Facet(name, usual, edges, counts_between(edges, values))


def _values(name: str, usual: list[float], sample: Sample) -> Floats:
    """In ascending order."""
    if name != "rest":
        items, lengths = np.modf(sample.sketches)
        return np.sort(lengths if name == "length" else items.round(5))
    if sample.kind != "category":
        return sample.ascending[~np.isin(sample.ascending, usual)]
    skipped = set(usual)
    rest = {key / 2**64: count for value, count in sample.counts.items() if (key := hashed(value)) not in skipped}
    return np.sort(np.repeat(np.array(list(rest), float), np.array(list(rest.values()), np.intp)))
