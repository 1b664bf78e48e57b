"""The FROM clause of one SELECT: its columns, and its rows' positions."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import duckdb

from fstore.api import types
from fstore.api.call import POSITION
from fstore.api.copies import Copies, merged
from fstore.engine.database import Schema
from fstore.engine.fits import Origin
from fstore.engine.relation import Relation
from fstore.engine.scope import Scope
from fstore.frontend.expressions import reference, star_at
from fstore.frontend.tokens import (
    Group,
    Node,
    Nodes,
    Token,
    function_at,
    mapped,
    name_at,
    parens_at,
    parse,
    spliced,
    text,
    word_at,
)
from fstore.plan.markers import input_name, marked

DRIVER = 1_000_000
"""A number that none of a view's own inputs has."""


@dataclass(frozen=True)
class FromTable:
    token: Token
    """What stands for it in the clause."""
    relation: Relation
    alias: str | None
    """In lower case."""
    added_alias: str
    """The `AS name` within the token, if the author gave no alias."""


class FromClause:
    def __init__(self, nodes: list[Node], tables: list[FromTable], scope: Scope) -> None:
        self.nodes, self.tables, self.scope = nodes, tables, scope
        self.sql = f" FROM {text(nodes)}" if nodes else ""
        self.driver = next((table for table in tables if table.relation.has_new_rows), tables[0] if tables else None)
        """The table whose order the rows follow."""
        self._numbered: str | None = None

    @cached_property
    def schema(self) -> Schema:
        if self.input:
            return list(self.input[1].items())
        return self.scope.describe(f"SELECT *{self.sql}") if self.sql else []

    @cached_property
    def input(self) -> tuple[int, Mapping[str, str]] | None:
        """Its number and columns, if it is just one of a view's inputs, with simple types and distinct names."""
        if not self.is_one_table or not (input := self.tables[0].relation.input):
            return None
        number, columns = input
        is_itself = self.tables[0].relation.sql == input_name(number)  # and no query or CTE of it
        is_simple = all(map(types.is_simple, set(columns.values())))
        return input if is_itself and is_simple and len(set(map(str.lower, columns))) == len(columns) else None

    def columns_of(self, pattern: str) -> Schema:
        """What a star or `COLUMNS(...)` matches."""
        if self.sql and pattern.strip() == "*":
            return self.schema
        return self.scope.describe(f"SELECT {pattern}{self.sql}")

    @cached_property
    def names(self) -> Counter[str]:
        return Counter(name.lower() for name, _ in self.schema)

    @cached_property
    def unique(self) -> dict[str, tuple[str, str]]:
        """By name in lower case, the name and type of each column that needs no qualifier."""
        return {name.lower(): (name, type) for name, type in self.schema if self.names[name.lower()] == 1}

    @property
    def is_one_table(self) -> bool:
        """Whether it is a table and nothing else: no join, sample or pivot."""
        return len(self.nodes) == len(self.tables) == 1 and self.nodes[0] is self.tables[0].token

    @property
    def tagged(self) -> frozenset[str]:
        return frozenset().union(*(table.relation.tagged for table in self.tables))

    @property
    def copies(self) -> Copies | None:
        return merged(table.relation.copies for table in self.tables)

    def origins(self, qualifier: str | None = None) -> Mapping[str, Origin]:
        tables = [table for table in self.tables if qualifier is None or table.alias == qualifier.lower()]
        found = {name: origin for table in tables for name, origin in table.relation.origins.items()}
        try:
            return {name: found[name] for name in found if name in self.unique} if found and len(tables) > 1 else found
        except duckdb.BinderException:  # a correlated subquery
            return {}

    def origin(self, nodes: Nodes) -> Origin | None:
        name = reference(nodes)
        qualifier = name_at(nodes, len(nodes) - 3)
        return self.origins(qualifier).get(name.lower()) if name else None

    def numbered(self, frozen: bool = False, is_marked: bool = False) -> str:
        """The clause with a position column in its driving table. Once `frozen`, every query sees the same numbers."""
        if self.driver is None:
            return f" FROM (SELECT 1 AS {POSITION})"
        table = self._marked_driver() if is_marked else self.driver.relation.sql
        rows = f"(SELECT *, row_number() OVER () AS {POSITION} FROM {table})"
        if frozen and self._numbered is None:
            self._numbered = self.scope.database.keep(self.scope.whole(f"FROM {rows}"))
        return self._with_driver(self._numbered or rows)

    def marked(self) -> str:
        """The clause with its driving table as the input `DRIVER` of a plan."""
        return self._with_driver(self._marked_driver())

    def _marked_driver(self) -> str:
        assert self.driver is not None
        return marked(input_name(DRIVER), f"FROM {self.driver.relation.sql}")

    def _with_driver(self, table: str) -> str:
        assert self.driver is not None
        driver = self.driver.token
        token = spliced([driver], f"{table} {self.driver.added_alias}")
        return f" FROM {text(mapped(self.nodes, lambda nodes: [token if node is driver else node for node in nodes]))}"

    def without_position(self, nodes: Nodes, position: str = POSITION) -> list[Node]:
        """A select item whose stars leave out the position column."""
        result = [
            node.holding(self.without_position(node.nodes, position))
            if isinstance(node, Group)
            and (
                function_at(nodes, at - 1) == "columns"
                or star_at(node.nodes) is None
                or word_at(node.nodes, 1) == "COLUMNS"
            )
            else node
            for at, node in enumerate(nodes)
        ]
        at = star_at(result)
        qualifier = name_at(result, at - 2) if at else None
        if (
            at is None
            or word_at(result, at + 1) == "COLUMNS"
            or (qualifier and self.driver and qualifier.lower() != self.driver.alias)
        ):
            return result
        if word_at(result, at + 1) not in ("EXCLUDE", "EXCEPT"):
            return [*result[: at + 1], *parse(f" EXCLUDE ({position})"), *result[at + 1 :]]
        listed = parens_at(result, at + 2)
        excluded = text(listed.nodes if listed else result[at + 2 : at + 3])
        return [*result[: at + 2], *parse(f" ({position}, {excluded})"), *result[at + 3 :]]
