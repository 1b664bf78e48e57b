"""Imputation from the nearest rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from fstore.api import Columns, Count, Error, Floats
from fstore_plugins.missing.together import Imputer, constants

_MOST_HELD = 1 << 20
"""How many neighbours are remembered at once, over all the gaps that are being filled."""


@dataclass(frozen=True)
class Donors:
    fit_X: Floats
    statistics: Floats
    """Each column's mean, for a row that shares no column with any donor."""
    missing_values: list[Any] | None = field(default=None, metadata={"optional": True})


@dataclass(frozen=True)
class ImputeKnn(Imputer[Donors]):
    """Fill each gap with the mean of that column in the nearest rows that have it.

    Distance is Euclidean over the columns that both rows have, weighted up for the rest, so scale the columns first.
    The earlier row wins a tie. The outputs keep the inputs' names.
    """

    name = "fe_impute_knn"
    example = "SELECT fe_impute_knn(a, b, n_neighbors := 2) FROM (VALUES (1, 10), (2, NULL), (3, 30), (9, 90)) t(a, b)"
    holds_rows = True

    n_neighbors: Count = 5
    """How many rows to average."""
    weights: Literal["uniform", "distance"] = "uniform"
    """`distance` weighs each row by the inverse of its distance."""
    max_samples: Count = 50_000
    """The most rows to keep as donors."""

    def fit(self, xs: Columns) -> Donors:
        rows = self.training_rows(xs, self.max_samples)
        if self.n_neighbors > len(rows):
            raise Error(
                f"cannot find {self.n_neighbors:,} neighbours in {len(rows):,} rows. Lower n_neighbors, or give it "
                "more rows."
            )
        return Donors(rows, np.ma.masked_invalid(rows).mean(axis=0).filled(np.nan), self.markers(xs))

    def filler(self, state: Donors) -> Callable[[Floats], None]:
        from fstore_plugins.missing.knn_kernel import fill_from_nearest

        donors, means = np.array(state.fit_X.T, order="C"), np.array(state.statistics)
        known, counts = constants(state.fit_X), np.sum(~np.isnan(donors), axis=0, dtype=float)
        step = max(1, _MOST_HELD // (len(donors) * self.n_neighbors))

        def fill(rows: Floats) -> None:
            is_known = np.isnan(rows) & ~np.isnan(known)
            for start in range(0, len(rows), step):
                some = rows[start : start + step]
                fill_from_nearest(some, donors, counts, means, self.n_neighbors, self.weights == "distance")
            np.copyto(rows, known, where=is_known)

        return fill

    @classmethod
    def summary(cls, state: Donors) -> Mapping[str, Any]:
        return {"donors": len(state.fit_X)}
