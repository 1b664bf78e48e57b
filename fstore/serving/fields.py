"""A request's fields as the columns that a version was fitted on."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fstore.api import types
from fstore.api.errors import Error
from fstore.engine.database import errors_at
from fstore.online.values import MISFITS, reader
from fstore.views.conform import conform
from fstore.views.frames import new_rows
from fstore.views.session import Session

Row = dict[str, Any]
_MOST_FAULTS = 100


@dataclass
class Typed:
    """One row, with a value for each of the fields that are read."""

    values: Row = field(default_factory=dict)
    absent: set[str] = field(default_factory=set)
    fractions: set[str] = field(default_factory=set)
    """The fields that were whole numbers at fit, and are not here."""
    is_exact: bool = True
    """Whether each other value has the fitted type."""


class Fields:
    def __init__(self, columns: Mapping[str, str], required: Sequence[str], session: Session) -> None:
        self.columns, self.required, self._session = columns, required, session
        self.readers = {name: reader(type) or _no_reader for name, type in columns.items()}
        self._names = {name.lower(): name for name in columns}

    def is_other_spelling(self, name: object) -> bool:
        return name not in self.columns and str(name).lower() in self._names

    def typed(self, rows: Sequence[Any]) -> list[Typed]:
        """Raises one error that names every bad field."""
        found, faults = [Typed() for _ in rows], dict[object, str]()
        misfits: dict[tuple[str, type], list[Typed]] = defaultdict(list)
        for number, (row, typed) in enumerate(zip(rows, found, strict=True)):
            if not isinstance(row, Mapping):
                raise Error(f"each row must be a dict, and rows[{number}] is {row!r:.80}.")
            for key, value in row.items():
                if (name := self._names.get(str(key).lower())) in typed.values:
                    faults.setdefault(name, f"rows[{number}] has two fields named {name}. Keep one.")
                elif name and not self._read(name, value, typed):
                    misfits[name, type(value)].append(typed)
            typed.absent = self.columns.keys() - typed.values.keys()
            typed.values |= dict.fromkeys(typed.absent)
            for name in filter(typed.absent.__contains__, self.required):
                faults.setdefault(name, f"rows[{number}] has no field {name}. If its value is missing, send null.")
        for (name, kind), group in misfits.items():
            if (fault := self._convert(name, group)) and name in self.required:
                faults[name, kind] = fault
        if faults:
            raise Error(f"cannot use the new rows: {' '.join(list(faults.values())[:_MOST_FAULTS])}")
        return found

    def _read(self, name: str, value: Any, typed: Typed) -> bool:
        typed.values[name] = value
        try:
            typed.values[name] = None if value is None else self.readers[name](value)
        except MISFITS:
            if not (isinstance(value, float) and types.is_integer(self.columns[name])):
                return False
            if math.isfinite(value):
                typed.fractions.add(name)
            else:
                typed.values[name] = None
        return True

    def _convert(self, name: str, group: list[Typed]) -> str | None:
        """Have DuckDB cast the values that Python could not, as it would a frame's. Returns the fault, if any."""
        session, wanted = self._session, {name: self.columns[name]}
        try:
            with session.turns, session.database.resources.holding(), errors_at(None):
                query = str(new_rows([{name: typed.values[name]} for typed in group], session))
                conformed = conform(query, wanted, session.database)
                is_exact = conformed.columns == wanted and not conformed.faults
                values = session.database.rows(conformed.sql) if is_exact else []
            fault = conformed.faults.get(name)
        except Error as error:
            values, fault = [], str(error)
        except UnicodeError:
            values, fault = [], f"{name} holds half of a surrogate pair, which is not text."
        for at, typed in enumerate(group):
            if values:
                typed.values[name] = values[at][0]
            else:
                typed.is_exact = False
        return fault


def _no_reader(value: Any) -> Any:
    raise TypeError(value)
