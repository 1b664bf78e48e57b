"""Where in a statement some SQL stands, and the rows that reach a call there."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from fstore.api.expression import Expression, column
from fstore.api.quoting import identifier
from fstore.engine.database import Database, Schema
from fstore.engine.render import Layers
from fstore.engine.shares import Shares
from fstore.engine.stacked import Stacker


def under(clause: str, query: str) -> str:
    """A query beneath a WITH clause, which may be empty."""
    return f"{clause} SELECT * FROM ({query})" if clause else query


@dataclass(frozen=True)
class Scope:
    database: Database
    inputs: str = ""
    """The WITH clause that binds a view's inputs."""
    empty_inputs: str = ""
    """The same with no rows, which binds faster."""
    clauses: tuple[str, ...] = ()
    """The author's WITH clauses, outermost first."""
    ctes: Mapping[str, Any] = field(default_factory=dict)
    """The rewriter's `Relation` for each of the author's CTEs."""
    divide: Callable[[str], Shares | None] | None = None
    """Set in a fit on a cluster. It gives the rows of a `closed` query to the workers, if they can share them."""

    def within(self, clause: str, ctes: Mapping[str, Any]) -> Scope:
        return replace(self, clauses=(*self.clauses, clause), ctes={**self.ctes, **ctes})

    def closed(self, query: str) -> str:
        """The query with the author's CTEs, so that it needs only the view's inputs."""
        for clause in reversed(self.clauses):
            query = under(clause, query)
        return query

    def whole(self, query: str) -> str:
        """The query as a statement that runs."""
        return under(self.inputs, self.closed(query))

    def without_rows(self, query: str) -> str:
        """The query as a statement to be bound, and not run."""
        return under(self.empty_inputs, self.closed(query))

    def describe(self, query: str) -> Schema:
        if not self.inputs and not self.clauses:
            return self.database.describe(query)
        # As a subquery, columns that share a name would be renamed.
        return [(row[0], row[1]) for row in self.database.rows(self.without_rows(f"DESCRIBE {query}"))]


@dataclass(frozen=True, eq=False)
class InputRows:
    """The rows at one place in a query."""

    scope: Scope
    inner: Callable[[Sequence[str]], str]
    """Returns a SELECT of those rows that has the given items."""
    stackers: dict[object, Stacker] | None = None
    """Set if they are rows of a base table, so that the first few cost little. The calls of all depths share it."""
    frame: pa.Table | None = None
    """Set if they are all the rows of a table that is in memory."""

    def in_memory(self, values: Sequence[Expression]) -> list[pa.ChunkedArray] | None:
        """The values' columns, if each is just a column of `frame`."""
        if self.frame is None:
            return None
        places = {column(name): at for at, name in enumerate(self.frame.column_names)}
        if not all(value in places for value in values):
            return None
        return [self.frame.column(places[value]) for value in values]

    def select(self, columns: Mapping[str, Expression], where: Expression | None = None) -> str:
        """A query of expressions over the rows, valid in the scope."""
        layers = Layers([*columns.values(), *([] if where is None else [where])], self.scope.database)
        items = [f"{layers.text(value)} AS {identifier(name)}" for name, value in columns.items()]
        inner = self.inner(layers.leaves() or ["1 AS __fe_one"])
        return layers.over(inner, items or ["1"], None if where is None else layers.text(where))

    def types(self, values: Sequence[Expression]) -> list[str]:
        query = self.select({f"c{index}": value for index, value in enumerate(values)})
        return [type for _, type in self.scope.database.describe(self.scope.without_rows(query))]
