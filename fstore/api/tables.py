"""What a table operator is handed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import pyarrow as pa

from fstore.api import types
from fstore.api.call import Call, ColumnRef
from fstore.api.columns import Column, Columns, Rows
from fstore.api.copies import Copies
from fstore.api.errors import Error, suggest
from fstore.api.expression import Expression, column, present
from fstore.api.operators import Operator, RowEffect, S
from fstore.api.quoting import identifier, spelled_in
from fstore.api.tags import Tags


@dataclass(frozen=True)
class Fitted:
    """What one call of a stored version learned."""

    operator: type[Operator[Any]]
    inputs: tuple[str, ...]
    state: Any


Lookup = Callable[[Sequence[str], str | None, bool], str]
"""Given SQL for the entity's columns and for a time, and whether the join is strict: SQL for a struct of features."""
ASKED_ROW = "__fe_asked_row"
Windows = Callable[[str, str], str]
"""Given a SELECT of a row's number, the entity's columns and a time, and the type of that time: a SELECT of the number,
as `ASKED_ROW`, and the view's features at that time. It has no row where the key or the time is NULL."""


@dataclass(frozen=True)
class Outcomes:
    """The columns that an operator fills from after each row's time. They can make a label, and never a feature."""

    time: str
    """The name of the column that has that time, or else the author's expression for it."""
    passed: Mapping[str, Callable[[str], str]]
    """For each column, given SQL for the time: SQL for whether the data goes on long enough to tell its value."""
    wait: str
    """The interval after that time by which all of them are known."""


@dataclass(frozen=True)
class View:
    """A feature view that is given to a table operator."""

    name: str
    tags: Tags
    calls: Sequence[Fitted]
    online: Lookup | None = None
    """Set if its rows must come from the online store. The table itself then cannot be read."""
    windows: Windows | None = None
    """Set for a window view, unless it is online, or a horizon at apply. Its table has only the latest values."""
    has_trailing_window: Callable[[], bool] = lambda: False
    """Tells whether it has an SQL window with `RANGE ... PRECEDING` over its `@timestamp`."""
    end_of_data: Callable[[str | None], str] = lambda given: given or "NULL::TIMESTAMP"
    """For a view with `@horizon`, given any time that the author has named: SQL for when its events end."""
    versions: str | None = None
    """If rows beneath it have been updated or deleted: its rows at all times, with the columns of `validity`.

    This is text that can follow FROM. The table itself has the rows that stand now.
    """


class Table(ABC):
    """A table operator's argument.

    At apply, `apply` runs once on an empty table of the same columns and its SQL is reused, so that what new rows
    get cannot depend on the rows that came with them. While `call.training`, the table has its real rows.
    """

    sql: str
    """Text that can follow FROM, with no alias."""
    columns: dict[str, str]
    """Each column's name and DuckDB type, in order."""
    call: Call
    tagged: frozenset[str]
    """In lower case: `split`, and the columns tagged in the view being defined or in a view that this table reads."""
    others: Sequence[Table] = ()
    """The call's further tables."""
    view: View | None = None
    """Set if the argument is a feature view."""
    made_by: tuple[TableOperator[Any], Table] | None = None
    """If the argument is a table operator's call: that operator and its own first table."""

    @property
    @abstractmethod
    def rows(self) -> Rows:
        """The rows to learn from: those that pass `@fit_where`."""

    @abstractmethod
    def query(self, sql: str) -> pa.Table:
        """Run SQL that may hold this table's `sql`. It sees every row, held-out ones too: learn from `rows`."""

    @abstractmethod
    def describe(self, sql: str) -> dict[str, str]:
        """The names and types that a query would give."""

    @abstractmethod
    def render(self, value: Expression) -> str:
        """An expression as SQL text, for use in a SELECT from this table."""

    @abstractmethod
    def stage(self, rows: pa.Table) -> str:
        """Hand rows made in Python to DuckDB, and return text that can follow FROM."""

    def ref(self, name: str) -> ColumnRef:
        """A column by its name, ignoring case."""
        found = name if name in self.columns else spelled_in(self.columns, name)
        if found is None:
            raise Error(f"the table has no column {name}.{suggest(name, self.columns)}")
        return ColumnRef(present(column(found), self.columns[found]), found, self.call, identifier(found))

    def column(self, name: str) -> Column:
        """A column to learn from."""
        return Column(self.ref(name), self.rows)

    def numbers(self, names: Iterable[str]) -> Columns:
        """Some numeric columns to learn from, as DOUBLE."""
        refs = [self.ref(name) for name in names]
        return Columns([ColumnRef(ref.cast("DOUBLE"), ref.name, self.call, ref.sql) for ref in refs], self.rows)

    def numeric_features(self) -> list[str]:
        """The names of the numeric columns that are not tagged."""
        return [c for c, type in self.columns.items() if types.is_numeric(type) and c.lower() not in self.tagged]

    def select(self, names: Iterable[str]) -> str:
        """A SELECT of some of the columns."""
        return f"SELECT {', '.join(map(identifier, names))} FROM {self.sql}"


class TableOperator(Operator[S]):
    """An operator in FROM. At apply, new rows take the place of its first table only."""

    tables: ClassVar[tuple[int, int | None]] = (1, 1)
    """The least and the most tables that it takes."""
    row_effect: ClassVar[RowEffect | None] = None
    """What it does to its first table's rows. With None, that is judged from the SQL that it returns."""
    drops_rows: ClassVar[bool] = False
    """Whether it may drop rows at apply, which then says how many."""
    reads_rows: ClassVar[bool] = True
    """False if it only asks `table.view` what was learned. The view's sources then need not exist."""
    is_report: ClassVar[bool] = False
    """Whether its rows describe the table. A report is computed on real rows, so it cannot be part of a view."""

    def fit(self, table: Table) -> S:
        """Learn from `table.rows`. An operator that learns nothing leaves this out."""
        return cast(S, None)

    @abstractmethod
    def apply(self, table: Table, state: S) -> str:
        """Return a SELECT from `table.sql` that keeps the rows' order."""

    def explain(self, table: Table, state: S, column: str) -> str | None:
        """For `fe_explain`, a SELECT of one text: where the table's one row got this column of the result from."""
        return None

    def as_of_column(self) -> str | None:
        """The first table's column of times, if a row gets of the further tables only what `fe_history` would give it.

        That is, they are views, and nothing stamped later counts. An incremental run then leaves earlier rows alone.
        """
        return None

    def outcomes(self, table: Table) -> Outcomes | None:
        """Say so if some of its columns look ahead."""
        return None

    def copies(self, table: Table) -> Copies | None:
        """Say so if it repeats training rows or makes new ones from them, so that later calls keep those together."""
        return None


@dataclass(frozen=True)
class MadeRows:
    made_columns: dict[str, str]
    """The names and types that new rows must have."""


class RowMaker(TableOperator[MadeRows]):
    """An operator that makes the rows to train on. At apply, new rows stand for its result."""

    def fit(self, table: Table) -> MadeRows:
        return MadeRows(table.describe(self.at(table, "NULL::TIMESTAMP")))

    @abstractmethod
    def at(self, table: Table, moment: str) -> str:
        """A SELECT of the rows to score at a time, which is SQL."""
