"""The operator contract.

An operator is a frozen dataclass whose fields are its SQL parameters. `fit` returns its state, a dataclass of plain
data: None, numbers, text, bytes, dates, NumPy arrays, and lists and dicts of those. `apply` states, once, what
becomes of a row.
"""

from __future__ import annotations

import dataclasses
import typing
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar

from fstore.api.call import Input
from fstore.api.columns import Column, Columns
from fstore.api.expression import Expression

S = TypeVar("S")

RowEffect = Literal["one to one", "filtered", "multiplied", "mixed"]
"""What becomes of rows, which keep their order: each gives one, one or none, any number, or what others decide."""

MOST_COLUMNS = 10_000
"""The most columns that a call, or a SELECT with operators, may give."""


@dataclass(frozen=True)
class Range:
    """The limits of a numeric parameter: `Annotated[float, Range(0, 1)]`. Both count, unless `open`."""

    low: float | None = None
    high: float | None = None
    open: bool = False


Count = Annotated[int, Range(1)]
Seed = Annotated[int, Range(0, 2**32 - 1)]
Share = Annotated[float, Range(0, 1, open=True)]
Positive = Annotated[float, Range(0, open=True)]


@dataclass(frozen=True)
class Output:
    """One of a call's several outputs, named `<prefix>_<suffix>`, or `<prefix>` alone."""

    value: Expression
    suffix: str | None = None
    input: int | None = None
    """Take the prefix from this input of a many-column operator."""
    sparse_width: int | None = None
    """For a list of set positions, or a struct of `indices` and `weights`: how many columns it stands for."""


Outputs = Expression | Mapping[str, Expression] | Sequence[Output]
"""One output, or several by suffix, or several in full."""


class Operator(ABC, Generic[S]):
    """What all operators share. `S` is the state's class, or None if nothing is learned."""

    name: ClassVar[str]
    """The SQL name, which starts with `fe_`."""
    example: ClassVar[str] = ""
    """A query that runs as it is, for the reference."""
    state_version: ClassVar[int] = 1
    """Raise it when stored state would no longer be read rightly, and write `upgrade`."""
    holds_rows: ClassVar[bool] = False
    """Whether the state holds training rows, as a nearest-neighbour method's does."""
    spans_rows: ClassVar[bool] = False
    """Whether, at apply, a row's result depends on the rows that came with it."""
    trains_otherwise: ClassVar[bool] = False
    """Whether, while `call.training`, it gives other features or other rows than it gives at apply."""

    @classmethod
    def state_class(cls) -> type[Any] | None:
        """The class given as `S`."""
        for base in (base for ancestor in cls.__mro__ for base in vars(ancestor).get("__orig_bases__", ())):
            for argument in typing.get_args(base):
                if isinstance(argument, type) and dataclasses.is_dataclass(argument):
                    return argument
        return None

    @classmethod
    def upgrade(cls, state: dict[str, Any], version: int) -> dict[str, Any] | None:
        """Bring the fields of a state stored at an earlier `state_version` up to date, or return None to refuse."""
        return None

    @classmethod
    def outside(cls, parameters: Mapping[str, Any], root: Path) -> object:
        """What a fit reads beside its rows, such as a file's digest. If that changes, a refit makes a new version."""
        return None

    @classmethod
    def summary(cls, state: S) -> Mapping[str, Any]:
        """What `fstore show` prints and `fstore diff` compares. By default, the whole state."""
        return {} if state is None else state_fields(state)


class ColumnOperator(Operator[S]):
    """An operator on one column. Given several, it is fitted to each."""

    accepts: ClassVar[Literal["numbers", "values", "anything"]] = "numbers"
    """Numbers arrive as DOUBLE. Values are of any type but lists and structs."""
    partition: ClassVar[Literal["refuse", "fit", "window"]] = "refuse"
    """On `OVER (PARTITION BY ...)`: be fitted to each group, or read `call.partition` in `apply`."""
    groups_at_once: ClassVar[bool] = False
    """Whether the methods may run once for many groups, with a stand-in for each float. It is no `float` by type."""

    def fit(self, x: Column) -> S:
        """Learn from a column. An operator that learns nothing leaves this out."""
        return typing.cast(S, None)

    def for_unseen_group(self, overall: S) -> S:
        """The state for a group that was not there at fit, given the one fitted to all rows."""
        return overall

    @abstractmethod
    def apply(self, x: Input, state: S) -> Outputs:
        """Say what becomes of a value."""

    def invert(self, outputs: Sequence[Expression], state: S) -> Expression | None:
        """Recover the input from the outputs, or return None if that cannot be done."""
        return None

    def signals(self, x: Input, state: S) -> Mapping[str, Expression]:
        """Conditions whose share of the rows is monitored: `imputed`, `unseen`, `out_of_range`, or your own."""
        return {}


class MultiColumnOperator(Operator[S]):
    """An operator that is fitted to all its columns together."""

    accepts: ClassVar[Literal["numbers", "values", "anything"]] = "numbers"

    def fit(self, xs: Columns) -> S:
        """Learn from the columns. An operator that learns nothing leaves this out."""
        return typing.cast(S, None)

    @abstractmethod
    def apply(self, xs: Sequence[Input], state: S) -> Outputs:
        """Say what becomes of a row."""

    def invert(self, outputs: Sequence[Expression], state: S) -> Sequence[Expression] | None:
        """Recover the inputs from the outputs, or return None if that cannot be done."""
        return None

    def signals(self, xs: Sequence[Input], state: S) -> Mapping[str, Expression]:
        """Conditions whose share of the rows is monitored."""
        return {}


def numbered(values: Sequence[Expression]) -> dict[str, Expression]:
    """Outputs with the suffixes 1 to k."""
    return {str(index): value for index, value in enumerate(values, 1)}


def state_fields(state: Any) -> dict[str, Any]:
    """A state's fields, less those that are None and have `metadata={"optional": True}`."""
    found = dict(vars(state))
    for one in dataclasses.fields(state):
        if one.metadata.get("optional") and found[one.name] is None:
            del found[one.name]
    return found
