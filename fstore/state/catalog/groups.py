"""The states of a fit per group, held as columns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = list[Any] | NDArray[Any]
"""A value for each group. An array stands for Python's numbers, and a matrix for lists of them."""


@dataclass(frozen=True, eq=False)
class Groups:
    keys: list[Values] = field(default_factory=list)
    """A column for each expression of PARTITION BY."""
    fields: dict[str, Values] = field(default_factory=dict)
    """A column for each field of the state."""

    @classmethod
    def read(cls, stored: dict[str, Any] | list[list[Any]]) -> Groups:
        """From the columns, or from pairs of a key and a state, as older versions hold them."""
        if isinstance(stored, dict):
            return cls(**stored)
        keys = [packed(list(column)) for column in zip(*(key for key, _ in stored), strict=True)]
        names = stored[0][1] if stored else ()
        return cls(keys, {name: packed([state[name] for _, state in stored]) for name in names})

    def stored(self) -> dict[str, Any] | list[list[Any]]:
        return vars(self) if self else []

    def __len__(self) -> int:
        return len(self.keys[0]) if self.keys else 0

    def __iter__(self) -> Iterator[tuple[list[Any], dict[str, Any]]]:
        """Each group's key, and the fields of its state."""
        for row in zip(*map(unpacked, (*self.keys, *self.fields.values())), strict=True):
            yield list(row[: len(self.keys)]), dict(zip(self.fields, row[len(self.keys) :], strict=True))


def packed(values: list[Any]) -> Values:
    """An array, if the values are all floats, or all lists of as many floats."""
    kinds = set(map(type, values))
    if kinds == {list} and len(set(map(len, values))) == 1:
        kinds = {type(item) for value in values for item in value}
    return np.array(values) if kinds == {float} else values


def unpacked(values: Values) -> list[Any]:
    return values if isinstance(values, list) else values.tolist()
