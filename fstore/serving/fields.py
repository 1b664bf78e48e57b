"""A request's fields as the columns that a version was fitted on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fstore.api import types
from fstore.values import FieldError, reader
from fstore.values.fields import Row, absent_field, fields_of, repeated_field
from fstore.views.conform import misfit
from fstore.views.records import own_type

_MOST_FAULTS = 100
_KINDS = {str: "text", bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE", list: "a list", dict: "an object"}


@dataclass
class Typed:
    """One row, with a value for each of the fields that are read."""

    values: Row = field(default_factory=dict)
    absent: set[str] = field(default_factory=set)
    widened: dict[str, str] = field(default_factory=dict)
    """The type of each field whose value its fitted type cannot hold, such as 2.6 among integers."""
    is_exact: bool = True
    """Whether every value has its type. If not, only DuckDB can say what the row gives."""

    @property
    def types(self) -> frozenset[tuple[str, str]]:
        """What is the same for rows that can be computed together."""
        return frozenset(self.widened.items())


class Fields:
    def __init__(self, columns: Mapping[str, str], required: Sequence[str]) -> None:
        self.columns, self.required = columns, required
        self.readers = {name: reader(type) for name, type in columns.items()}
        self._names = {name.lower(): name for name in columns}

    def is_other_spelling(self, name: object) -> bool:
        return name not in self.columns and str(name).lower() in self._names

    def typed(self, rows: Sequence[Any]) -> list[Typed]:
        """Raises one error that names every bad field."""
        found, faults, misfits = [Typed() for _ in rows], dict[str, str](), dict[str, str]()
        for number, (row, typed) in enumerate(zip(rows, found, strict=True)):
            for key, value in fields_of(row, number):
                if (name := self._names.get(str(key).lower())) in typed.values:
                    faults.setdefault(name, repeated_field(name, number))
                elif name and (fault := self._read(name, value, typed)):
                    misfits.setdefault(name, fault)
            typed.absent = self.columns.keys() - typed.values.keys()
            typed.values |= dict.fromkeys(typed.absent)
            for name in filter(typed.absent.__contains__, self.required):
                faults.setdefault(name, absent_field(name, number))
        if messages := [*faults.values(), *misfits.values()]:
            raise FieldError(f"cannot use the new rows: {' '.join(messages[:_MOST_FAULTS])}", misfits | faults)
        return found

    def _read(self, name: str, value: Any, typed: Typed) -> str | None:
        """Put a value in its row, and return what is wrong with it, if a feature needs it."""
        fitted = self.columns[name]
        try:
            typed.values[name], own = own_type(value, fitted)
        except ValueError:
            typed.values[name], typed.is_exact = value, False
            may_widen = types.is_nested(fitted) or fitted == types.NULL
            if name in self.required and not may_widen:
                return misfit(name, fitted, _KINDS.get(type(value), f"a {type(value).__name__}"), str(value))
        else:
            if own != fitted:
                typed.widened[name] = own
        return None
