"""What the non-linear methods share: they lay out a sample of the rows, the landmarks, and place the rest by them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import numpy as np

from fstore.api import (
    Columns,
    Count,
    Error,
    Floats,
    Input,
    MultiColumnOperator,
    Outputs,
    Range,
    Seed,
    matrix_function,
    numbered,
)
from fstore_plugins.extraction.indices import Indices

Samples = Annotated[int, Range(3)]
DenseSamples = Annotated[int, Range(3, 10_000)]
"""For a method that works on every pair of landmarks."""

_LARGEST = 1e100
"""Sums of squared distances between such values still fit a double."""


@dataclass(frozen=True)
class Layout:
    landmarks: Floats
    embedding: Floats
    n_samples: int
    """How many rows the landmarks were drawn from."""


L = TypeVar("L", bound=Layout)


@dataclass(frozen=True)
class Neighbourhoods:
    """Some rows and their nearest landmarks, nearest first."""

    rows: Floats
    indices: Indices
    squares: Floats
    """The squared distances."""


@dataclass(frozen=True)
class Map:
    """A layout with a column for each landmark, which is the order that the kernels read fastest."""

    landmarks: Floats
    embedding: Floats


@dataclass(frozen=True)
class LandmarkMethod(MultiColumnOperator[L]):
    holds_rows = True

    n_components: Count = 2
    """How many columns to give."""
    max_samples: Samples = 5000
    """The most rows to take as landmarks."""
    seed: Seed = 0
    """Decides the sample, and whatever else is random."""

    @abstractmethod
    def lay_out(self, landmarks: Floats, count: int, xs: Columns) -> L:
        """Embed the landmarks, which were drawn from `count` rows."""

    @abstractmethod
    def reach(self) -> int:
        """How many landmarks `place` needs for a row."""

    @abstractmethod
    def place(self, near: Neighbourhoods, map: Map, state: L) -> Floats:
        """Embed other rows, each without regard to the rest."""

    def fit(self, xs: Columns) -> L:
        xs = xs.complete()
        count = xs.rows.count
        landmarks = np.ascontiguousarray(xs.sample(self.max_samples, self.seed)[0])
        _check_size(landmarks, xs.names)
        self.need_more_than("n_components", self.n_components, landmarks)
        if self.n_components > len(xs):
            raise Error(f"cannot make {self.n_components} components of {len(xs)} columns. Lower n_components.")
        if (landmarks == landmarks[0]).all():
            raise Error(f"has nothing to lay out: all {len(landmarks):,} rows are the same. Give it columns that vary.")
        if len(landmarks) < count:
            xs.call.notice(
                f"learned from a sample of {len(landmarks):,} of the {count:,} rows, and places the others by it. "
                "max_samples sets its size."
            )
        return self.lay_out(landmarks, count, xs)

    def need_more_than(self, parameter: str, value: float, landmarks: Floats) -> None:
        if value >= len(landmarks):
            remedy = "raise max_samples" if len(landmarks) == self.max_samples else "give it more rows"
            raise Error(
                f"{parameter} is {value:g}, and must be below the {len(landmarks):,} rows that it learns from. "
                f"Lower it, or {remedy}."
            )

    def apply(self, xs: Sequence[Input], state: L) -> Outputs:
        names = [x.name for x in xs]
        map = Map(np.ascontiguousarray(state.landmarks.T), np.ascontiguousarray(state.embedding.T))
        reach = min(self.reach(), len(state.landmarks))

        def embed(rows: Floats) -> Floats:
            from fstore_plugins.extraction.neighbour_kernels import nearest

            try:
                _check_size(rows, names)
            except Error as error:
                raise error.at(xs[0].call.place) from None
            rows = rows.copy()  # numba would compile again for a read-only array
            indices, squares = nearest(rows, map.landmarks, reach, False)
            placed: Floats = state.embedding[indices[:, 0]]
            if (new := squares[:, 0] > 0).any():  # a landmark keeps the position that the fit gave it
                placed[new] = self.place(Neighbourhoods(rows[new], indices[new], squares[new]), map, state)
            return placed

        return numbered(matrix_function(embed, xs, self.n_components))

    @classmethod
    def summary(cls, state: L) -> Mapping[str, Any]:
        return {"components": state.embedding.shape[1], "landmarks": len(state.landmarks), "rows": state.n_samples}


def _check_size(rows: Floats, names: Sequence[str]) -> None:
    for row, column in np.argwhere(np.abs(rows) > _LARGEST)[:1]:
        raise Error(f"{names[column]} holds {rows[row, column]:g}, too large to measure distances. Take a logarithm.")
