"""What the imputers that fill each column from the others share."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from fstore.api import (
    Columns,
    Expression,
    Floats,
    Input,
    MultiColumnOperator,
    Output,
    Outputs,
    Seed,
    joined,
    matrix_function,
)
from fstore_plugins.missing.impute import held_markers, without
from fstore_plugins.outliers.samples import sampled


class HasMarkers(Protocol):
    @property
    def missing_values(self) -> list[Any] | None: ...


S = TypeVar("S", bound=HasMarkers)


@dataclass(frozen=True, kw_only=True)
class Imputer(MultiColumnOperator[S]):
    missing_values: float | tuple[float, ...] | None = None
    """A number, or a list of them, that also counts as missing, such as -999."""
    add_indicator: bool = False
    """Add `<name>_missing` for every input, whether or not it had gaps at fit."""
    seed: Seed = 0
    """Decides the sample, and any other draw."""

    @abstractmethod
    def filler(self, state: S) -> Callable[[Floats], None]:
        """A function that fills the NaNs of a matrix in place."""

    def markers(self, xs: Columns) -> list[Any] | None:
        """For the state: each column's markers as it holds them, if any does not hold them as they were given."""
        held = [held_markers(x, self.missing_values) for x in xs.values]
        return held if any(held) else None

    def _known(self, xs: Sequence[Input], markers: list[Any] | None) -> list[Expression]:
        return [without(x, (markers and markers[at]) or self.missing_values) for at, x in enumerate(xs)]

    def training_rows(self, xs: Columns, most: int) -> Floats:
        values = self._known(xs.values, self.markers(xs))
        known = [Input(value, x.name, x.call) for value, x in zip(values, xs.values, strict=True)]
        rows = sampled(Columns(known, xs.rows), most, self.seed)
        among = " in the sample" * (len(rows) < xs.rows.count)
        for index in np.flatnonzero(np.isnan(rows).all(axis=0)):
            xs.call.warn(f"every value of {xs.names[index]}{among} is missing, so it stays unfilled.")
        return rows

    def apply(self, xs: Sequence[Input], state: S) -> Outputs:
        fill = self.filler(state)

        def filled(rows: Floats) -> Floats:
            has_gaps = np.isnan(rows).any(axis=1)
            if not has_gaps.any():
                return rows
            result, gappy = rows.copy(), rows[has_gaps]
            fill(gappy)
            result[has_gaps] = gappy
            return result

        known = self._known(xs, state.missing_values)
        values = matrix_function(filled, known, len(xs), with_missing=True)
        flags = [Output(x.is_null(), "missing", index) for index, x in enumerate(known) if self.add_indicator]
        return [*(Output(value, input=index) for index, value in enumerate(values)), *flags]

    def signals(self, xs: Sequence[Input], state: S) -> Mapping[str, Expression]:
        known = self._known(xs, state.missing_values)
        return {"imputed": joined("", (x.is_null() for x in known), " OR ", "", "BOOLEAN")}


def constants(rows: Floats) -> Floats:
    """The one value of each column that has only one, and NaN for the others. An estimate can miss its last bit."""
    low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
    return np.where(low == high, low, np.nan)
