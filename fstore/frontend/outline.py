"""The outline of a statement: its queries, their clauses, and the tables that they read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from fstore.api.errors import Error
from fstore.frontend.tokens import (
    Branch,
    Group,
    Node,
    Nodes,
    Token,
    first,
    function_at,
    name_at,
    parens_at,
    split,
    word_at,
)

PREFIX = "fe_"
_TAKES_TABLE = {"PIVOT", "UNPIVOT", "PIVOT_WIDER", "PIVOT_LONGER", "DESCRIBE", "DESC", "SUMMARIZE", "SHOW", "TABLE"}
_STARTS = {"SELECT", "FROM", "WITH", "VALUES", *_TAKES_TABLE} - {"DESC"}
_SET_OPERATIONS = {"UNION", "EXCEPT", "INTERSECT"}
_CLAUSES = {"SELECT", "FROM", "WHERE", "HAVING", "QUALIFY"}
_NOT_ALIASES = set(
    "JOIN INNER LEFT RIGHT FULL CROSS NATURAL POSITIONAL ASOF SEMI ANTI ON USING TABLESAMPLE PIVOT UNPIVOT AT WITH "  # noqa: SIM905
    "WHERE RETURNING WHEN TO GROUP ORDER LIMIT SELECT HAVING QUALIFY WINDOW UNION EXCEPT INTERSECT".split()
)


@dataclass(eq=False, kw_only=True)
class Argument:
    name: str | None
    nodes: list[Node]


@dataclass(eq=False, kw_only=True)
class TableRef(Branch):
    """Something in a table's place. An operator is any `fe_` call; a function is DuckDB's own."""

    kind: Literal["name", "string", "cte", "subquery", "function", "operator"]
    name: str = ""
    """Without quotes; for a qualified name, the last part."""
    qualified: bool = False
    needs_alias: bool = False
    """Whether columns may be qualified by `name`, so that what replaces it must take that alias."""
    secondary: bool = False
    """Whether it is in a table operator's second or later table, which new rows never replace."""
    tables: list[TableRef] = field(default_factory=list)
    """An operator's positional arguments."""
    named: list[Argument] = field(default_factory=list)
    inner: list[Node] = field(default_factory=list)
    """The outline of a subquery or a function call."""


@dataclass(eq=False, kw_only=True)
class Select(Branch):
    clauses: dict[str, list[Node]]
    """By keyword: SELECT, FROM, WHERE, GROUP BY, HAVING, WINDOW, QUALIFY, USING SAMPLE, ORDER BY, LIMIT."""


@dataclass(eq=False, kw_only=True)
class Cte:
    name: str
    head: list[Node]
    query: Query


@dataclass(eq=False, kw_only=True)
class Query(Branch):
    recursive: bool
    ctes: list[Cte]
    body: list[Node]


@dataclass(frozen=True)
class Outliner:
    ctes: frozenset[str] = frozenset()
    secondary: bool = False

    def statement(self, nodes: Nodes) -> list[Node]:
        """Outline a whole statement, leaving alone the table that it writes to."""
        verb = word_at(nodes, 0)
        if verb in _STARTS or verb == "DESC" or parens_at(nodes, 0):
            return [self.query(nodes)]
        if verb == "COPY" and name_at(nodes, 1) and word_at(nodes, 2) == "TO":
            return [nodes[0], self.table(nodes[1:2]), *nodes[2:]]
        if verb in ("UPDATE", "DELETE", "MERGE"):
            start = _find(nodes, {"FROM"} if verb == "UPDATE" else {"USING"}) + 1
            end = _find(nodes, {"WHERE", "RETURNING", "WHEN"}, start)
            return [*self.expression(nodes[:start]), *self.tables(nodes[start:end]), *self.expression(nodes[end:])]
        if verb in ("CREATE", "INSERT", "EXPLAIN", "PREPARE"):
            start = _find(nodes, {"SELECT", "FROM", "WITH", "VALUES", "PIVOT", "UNPIVOT", "DESCRIBE", "SUMMARIZE"})
            end = next((i for i in range(start, len(nodes)) if _ends_query(nodes, i)), len(nodes))
            if start < end:
                return [*self.expression(nodes[:start]), self.query(nodes[start:end]), *self.expression(nodes[end:])]
        return self.expression(nodes)

    def query(self, nodes: Nodes) -> Query:
        recursive = word_at(nodes, 0) == "WITH" and word_at(nodes, 1) == "RECURSIVE"
        ctes: list[Cte] = []
        inner, at = self, 0
        while word_at(nodes, at) == ("," if ctes else "WITH") and (
            name := name_at(nodes, at + 1 + (recursive and not ctes))
        ):
            start = at + 1 + (recursive and not ctes)
            if word_at(nodes, start) in ("SELECT", "FROM"):  # a trailing comma
                at += 1
                break
            at = next((i for i in range(_find(nodes, {"AS"}, start), len(nodes)) if parens_at(nodes, i)), 0)
            if not (body := parens_at(nodes, at)):
                raise Error(f"syntax error: expected WITH {name} AS (...).").at(first(nodes).place)
            after = Outliner(inner.ctes | {name.lower()}, self.secondary)
            query = (after if recursive else inner).query(body.nodes)
            ctes.append(Cte(name=name.lower(), head=list(nodes[start:at]), query=query))
            inner, at = after, at + 1
        return Query(list(nodes), recursive=recursive, ctes=ctes, body=inner._body(nodes[at:]))

    def _body(self, nodes: Nodes) -> list[Node]:
        if word_at(nodes, 0) in ("INSERT", "UPDATE", "DELETE", "MERGE"):
            return self.statement(nodes)
        if word_at(nodes, 0) in _TAKES_TABLE and len(nodes) > 1:
            if word_at(nodes, 1) in _STARTS:
                return [nodes[0], self.query(nodes[1:])]
            end = _primary_end(nodes, 1)
            return [nodes[0], self.table(nodes[1:end]), *self.expression(nodes[end:])]
        cuts = [
            i
            for i, node in enumerate(nodes)
            if node.word in _SET_OPERATIONS and word_at(nodes, i - 1) not in ("*", "AS")
        ]
        body: list[Node] = []
        for start, end in zip([0, *cuts], [*cuts, len(nodes)], strict=True):
            while word_at(nodes, start) in (*_SET_OPERATIONS, "ALL", "DISTINCT", "BY", "NAME"):
                body.append(nodes[start])
                start += 1
            term, tail = nodes[start:end], nodes[:0]
            if cuts and end == len(nodes):  # ORDER BY and LIMIT belong to the whole set operation
                cut = next((i for i in range(len(term)) if _clause_at(term, i) in ("ORDER BY", "LIMIT")), len(term))
                term, tail = term[:cut], term[cut:]
            body += [self._select(term)] if word_at(term, 0) in ("SELECT", "FROM") else self.expression(term)
            body += self.expression(tail)
        return body

    def _select(self, nodes: Nodes) -> Select:
        clauses: dict[str, list[Node]] = {}
        current, skip = "", 0
        for index, node in enumerate(nodes):
            keyword = _clause_at(nodes, index)
            if keyword and not (keyword == current == "LIMIT"):
                if keyword in clauses:
                    raise Error(f"syntax error: a second {keyword}. Is a semicolon missing?").at(first([node]).place)
                current, skip = keyword, 0 if keyword == "LIMIT" else len(keyword.split())
                clauses[current] = []
            if skip:
                skip -= 1
            else:
                clauses[current].append(node)
        outlined = {key: self.tables(body) if key == "FROM" else self.expression(body) for key, body in clauses.items()}
        return Select(list(nodes), clauses=outlined)

    def expression(self, nodes: Nodes) -> list[Node]:
        """Outline the subqueries within other text."""
        return [
            node.holding(
                [self.query(node.nodes)]
                if is_query(node) and word_at(nodes, index - 1) != "TRIM"
                else self.expression(node.nodes)
            )
            if isinstance(node, Group)
            else node
            for index, node in enumerate(nodes)
        ]

    def tables(self, nodes: Nodes) -> list[Node]:
        """Outline a FROM clause."""
        if word_at(nodes, 0) == "VALUES":
            return self.expression(nodes)
        result: list[Node] = []
        at, expected, prefixed = 0, True, False
        while at < len(nodes):
            node, end = nodes[at], at + 1
            if not expected or node.word == "LATERAL":
                result += self.expression([node])
                expected, prefixed = expected or node.word in (",", "JOIN"), False
            elif word_at(nodes, end) == ":":
                result += nodes[at : (end := end + 1)]
                prefixed = True
            elif isinstance(node, Group) and not is_query(node):
                result.append(node.holding(self.tables(node.nodes)))
                expected = False
            else:
                end = _primary_end(nodes, at)
                table = self.table(nodes[at:end])
                table.needs_alias = bool(table.name) and not (has_alias(nodes, end) or prefixed)
                result.append(table)
                expected = False
            at = end
        return result

    def table(self, nodes: Nodes) -> TableRef:
        """Outline one table, with no alias."""
        head, last = nodes[0], nodes[-1]
        nodes = list(nodes)
        if len(nodes) == 1 and isinstance(head, Group) and is_query(head):
            return TableRef(nodes, kind="subquery", inner=self.expression(nodes), secondary=self.secondary)
        if len(nodes) == 1 and isinstance(head, Token) and head.kind in ("string", "spliced"):
            return TableRef(nodes, kind="string", name=head.value, secondary=self.secondary)
        if _primary_end(nodes, 0) == len(nodes) and isinstance(last, Token) and last.is_name:
            kind: Literal["cte", "name"] = "cte" if len(nodes) == 1 and last.value.lower() in self.ctes else "name"
            return TableRef(nodes, kind=kind, name=last.value, qualified=len(nodes) > 1, secondary=self.secondary)
        function = function_at(nodes, len(nodes) - 2) or ""
        if not (len(nodes) == 2 and function.startswith(PREFIX) and isinstance(last, Group)):
            return TableRef(
                nodes, kind="function", name=function, inner=self.expression(nodes), secondary=self.secondary
            )
        given = arguments(last)
        positional = [argument.nodes for argument in given if argument.name is None]
        tables = [
            Outliner(self.ctes, self.secondary or index > 0).table(table) for index, table in enumerate(positional)
        ]
        named = [Argument(name=a.name, nodes=self.expression(a.nodes)) for a in given if a.name is not None]
        return TableRef(nodes, kind="operator", name=function, tables=tables, named=named, secondary=self.secondary)


def has_alias(nodes: Nodes, end: int) -> bool:
    """Whether an alias follows the table that ends here."""
    follows = nodes[end] if end < len(nodes) else None
    return isinstance(follows, Token) and follows.kind != "symbol" and follows.word not in _NOT_ALIASES


def arguments(group: Group) -> list[Argument]:
    """A call's arguments, positional and named."""
    result = []
    for nodes in split(group.nodes):
        name = name_at(nodes, 0) if word_at(nodes, 1) in (":=", "=>") else None
        if not (value := nodes if name is None else nodes[2:]):
            raise Error("syntax error: an argument is empty.").at(group.open.place)
        result.append(Argument(name=name, nodes=value))
    return result


def is_query(group: Group) -> bool:
    if group.open.word != "(" or not group.nodes:
        return False
    if inner := parens_at(group.nodes, 0):
        return is_query(inner) and (
            len(group.nodes) == 1 or word_at(group.nodes, 1) in (*_SET_OPERATIONS, "ORDER", "LIMIT")
        )
    return (
        word_at(group.nodes, 0) in _STARTS and len(group.nodes) > 1 and word_at(group.nodes, 1) not in (",", ":=", "=>")
    )


def table_refs(nodes: Nodes) -> Iterator[TableRef]:
    """Every table of an outline, in the order written."""
    for node in nodes:
        if isinstance(node, Query):
            yield from table_refs([*(cte.query for cte in node.ctes), *node.body])
        elif isinstance(node, Select):
            yield from table_refs([part for clause in node.clauses.values() for part in clause])
        elif isinstance(node, TableRef):
            yield node
            yield from table_refs([*node.tables, *node.inner, *(part for a in node.named for part in a.nodes)])
        elif isinstance(node, Group):
            yield from table_refs(node.nodes)


def _find(nodes: Nodes, words: set[str], start: int = 0) -> int:
    return next((index for index in range(start, len(nodes)) if nodes[index].word in words), len(nodes))


def _primary_end(nodes: Nodes, start: int) -> int:
    """Where the dotted name, call, string or bracket that begins at `start` ends."""
    end = start + 1
    if name_at(nodes, start):
        while word_at(nodes, end) == "." and name_at(nodes, end + 1):
            end += 2
        end += bool(parens_at(nodes, end))
    return end


def _ends_query(nodes: Nodes, index: int) -> bool:
    words = tuple(word_at(nodes, index + step) for step in range(3))
    return words[0] == "RETURNING" or words[:2] == ("ON", "CONFLICT") or words == ("WITH", "NO", "DATA")


def _clause_at(nodes: Nodes, index: int) -> str | None:
    word, before, after = nodes[index].word, word_at(nodes, index - 1), word_at(nodes, index + 1)
    if before == "AS" or (word == "FROM" and before == "DISTINCT" and word_at(nodes, index - 2) in ("IS", "NOT")):
        return None
    if word in _CLAUSES or (word == "WINDOW" and word_at(nodes, index + 2) == "AS"):
        return word
    if (word, after) in (("GROUP", "BY"), ("ORDER", "BY"), ("USING", "SAMPLE")):
        return f"{word} {after}"
    return "LIMIT" if word in ("LIMIT", "OFFSET", "FETCH") else None
