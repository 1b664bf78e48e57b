"""One use of an operator in SQL, as the operator sees it."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any, NewType

import numpy as np

from fstore.api.copies import Copies
from fstore.api.errors import Notice, Warning
from fstore.api.expression import Expression, expression, joined, sql
from fstore.api.tags import Tags

POSITION = "__fe_row"

ColumnName = NewType("ColumnName", str)
"""A parameter that names a column of some other table, and so is not looked up."""


@dataclass(frozen=True)
class Call:
    """The circumstances of a call. Every input, column and table that an operator is handed has it as `.call`."""

    place: str
    """File, line and call, as messages begin."""
    view: str | None = None
    """The view being defined, or None in a query that stores nothing."""
    tags: Tags = field(default_factory=Tags)
    training: bool = True
    """True on the sources' own rows (the fitting query, `FROM v`, materialising); False at apply and serving."""
    learned: Expression = field(default_factory=lambda: expression(True))
    """True for the rows that pass `@fit_where` and `FILTER`. Use it only while `training`."""
    partition: tuple[Expression, ...] = ()
    """The expressions of `OVER (PARTITION BY ...)`."""
    grouped: bool = False
    """Whether its rows come out of GROUP BY or an aggregate, and so have no `position`."""
    numbered: bool = True
    """False in a call's own function of `store.attach`, where `position` is NULL."""
    remote: bool = False
    """Whether the rows come from an HTTP client. An operator must then refuse to open a path that they name."""
    root: Path = field(default_factory=Path.cwd)
    """Where relative paths start: the project's folder, or else the working directory."""
    said: set[str] = field(default_factory=set, repr=False)
    copies: Copies | None = None
    """Set if an operator has repeated some of the rows that reach this call."""
    horizon: str | None = None
    """If a view with `@horizon` is read: the longest interval after which a row's label is known."""

    @property
    def position(self) -> Expression:
        """For a column operator, the row's number in the first table of FROM."""
        return Expression((POSITION,), "leaf", type="BIGINT") if self.numbered else expression(None).cast("BIGINT")

    def warn(self, message: str) -> None:
        """Tell the user, once, of a probable mistake."""
        self._say(message, Warning)

    def notice(self, message: str) -> None:
        """Tell the user, once, something that is no mistake."""
        self._say(message, Notice)

    def fail(self, *pieces: object) -> Expression:
        """An expression that stops the query where it is evaluated. The message is the pieces, joined as text."""
        return sql("error({})", joined("concat(", (f"{self.place}: ", *pieces), ", ", ")"))

    def _say(self, message: str, category: type[Warning]) -> None:
        text = f"{self.place}: {message}"
        if text not in self.said:
            self.said.add(text)
            warnings.warn(text, category, stacklevel=3)


class Input(Expression):
    """An operator's input in `apply`: NULL where missing, and DOUBLE if the operator accepts numbers."""

    __slots__ = ("call", "given_type", "name")
    type: str

    def __init__(self, value: Expression, name: str, call: Call) -> None:
        super().__init__(
            value.parts, value.kind, type=value.type, finite=value.finite, payload=value.payload, as_sql=value.as_sql
        )
        self.name = name
        """The column's name, or the author's text for an expression."""
        self.call = call
        self.given_type: str | None = getattr(value, "given_type", value.type)
        """Its type before any cast to DOUBLE."""

    def as_held(self, constant: Any) -> Any:
        """A constant as the column would hold it. In a FLOAT column, -999.9 is another number than in a DOUBLE one."""
        is_rounded = self.given_type == "FLOAT" and isinstance(constant, int | float | Decimal)
        return float(np.float32(constant)) if is_rounded and abs(float(constant)) < 3e38 else constant


class ColumnRef(Input):
    """A parameter that names a column or an expression, such as `target := y`. It is NULL where missing."""

    __slots__ = ("sql",)

    def __init__(self, value: Expression, name: str, call: Call, sql: str) -> None:
        super().__init__(value, name, call)
        self.sql = sql
        """The same as SQL text, with NaN left as it is, for a table operator's query."""
