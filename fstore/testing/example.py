"""An operator's example, taken apart into its call and the rows that the call is given."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from fstore.api.errors import Error
from fstore.api.quoting import identifier, literal
from fstore.api.tables import RowMaker, TableOperator
from fstore.engine.parameters import parameters_of
from fstore.engine.registry import OperatorClass
from fstore.frontend.calls import CallFinder, ColumnCall, calls_in
from fstore.frontend.outline import Outliner, Query, Select, TableRef, table_refs
from fstore.frontend.statements import definition, statements
from fstore.frontend.tokens import (
    Group,
    Node,
    Nodes,
    Token,
    first,
    functions,
    mapped,
    name_at,
    parens_at,
    parse,
    text,
    word_at,
)

ROWS = "kit_rows"
"""The table that the call reads once it is taken out of the example."""


@dataclass(frozen=True)
class Example:
    operator: OperatorClass
    setup: str
    """The statements before the one with the call."""
    statement: str
    ctes: str
    source: str
    """What follows FROM."""
    call: list[Node]
    has_plain_inputs: bool = False
    """Whether it is a column operator that is given columns as they are."""
    has_other_tables: bool = False

    @property
    def is_table(self) -> bool:
        return issubclass(self.operator, TableOperator)

    @property
    def is_report(self) -> bool:
        return bool(getattr(self.operator, "is_report", False))

    @property
    def is_for_training(self) -> bool:
        """Whether it makes the rows or the labels to train on, and so does nothing at apply."""
        makes_labels = getattr(self.operator, "outcomes", None) not in (None, TableOperator.outcomes)
        return makes_labels or issubclass(self.operator, RowMaker)

    def query(self, renamed: Mapping[str, str] | None = None) -> str:
        """The call alone, over `ROWS`. `renamed` has new names for columns, by their old ones in lower case."""
        call = text(mapped(self.call, lambda nodes: self._renamed(nodes, renamed or {})))
        return f"{self.ctes} " + (f"SELECT * FROM {call}" if self.is_table else f"SELECT {call} AS result FROM {ROWS}")

    def _renamed(self, nodes: list[Node], names: Mapping[str, str]) -> list[Node]:
        parameters, result = parameters_of(self.operator), []
        for at, node in enumerate(nodes):
            parameter = parameters.get((name_at(nodes, at - 2) or "").lower()) if _is_named(nodes, at - 2) else None
            if parameter and parameter.names_columns:  # where a column may also be written as text
                [node] = mapped([node], lambda level: [_with_name(n, names, True) for n in level])
            elif not _is_named(nodes, at) and not parens_at(nodes, at + 1) and word_at(nodes, at - 1) != "::":
                node = _with_name(node, names, node.is_name)
            result.append(node)
        return result


def taken_apart(operator: OperatorClass, script: str) -> Example:
    found = statements(script)
    for statement in reversed(found):
        view = definition(statement)
        nodes = view.body if view else statement.nodes
        if operator.name not in functions(nodes):
            continue
        query = Outliner().query(nodes)
        setup = ";\n".join(earlier.comments + earlier.text for earlier in found[: found.index(statement)])
        ctes = text([node for node in nodes if first([node]).start < first(query.body).start])
        example = Example(operator, setup, statement.comments + statement.text, ctes, "", [])
        if result := _table_call(example, query) if example.is_table else _column_call(example, query):
            return result
    raise Error(f"it must call {operator.name} on rows of its own, such as FROM (VALUES (1), (2)) t(x).")


def _table_call(example: Example, query: Query) -> Example | None:
    """The call, or the one that it is a further table of: such a call means nothing alone."""
    name = example.operator.name
    for ref in table_refs([query]):
        if ref.kind == "operator" and ref.tables and name in (ref.name, *(other.name for other in ref.tables[1:])):
            head, group = ref.nodes
            assert isinstance(group, Group)
            table = ref.tables[0].nodes
            call = [head, group.holding([*parse(ROWS), *group.nodes[len(table) :]])]
            return replace(example, source=text(table), call=call, has_other_tables=len(ref.tables) > 1)
    return None


def _column_call(example: Example, query: Query) -> Example | None:
    finder = CallFinder(lambda name: False, lambda name: False)
    for select in _selects([query]):
        clauses = [node for keyword, nodes in select.clauses.items() if keyword != "FROM" for node in nodes]
        for call in _calls(finder.find(clauses, "row")):
            if call.name == example.operator.name and "FROM" in select.clauses:
                plain = all(len(nodes) == 1 and isinstance(nodes[0], Token) for nodes in call.positional)
                source = text(select.clauses["FROM"])
                return replace(example, source=source, call=parse(text(call.nodes)), has_plain_inputs=plain)
    return None


def _calls(nodes: Nodes) -> Iterator[ColumnCall]:
    for call in calls_in(nodes):
        yield call
        yield from _calls(call.parts())


def _is_named(nodes: Nodes, at: int) -> bool:
    return at >= 0 and word_at(nodes, at + 1) in (":=", "=>")


def _with_name(node: Node, names: Mapping[str, str], is_column: bool) -> Node:
    if not (is_column and isinstance(node, Token) and node.value.lower() in names):
        return node
    return replace(node, sql=(literal if node.kind == "string" else identifier)(names[node.value.lower()]))


def _selects(nodes: Nodes) -> Iterator[Select]:
    """Every SELECT of an outline, apart from the subqueries in expressions."""
    for node in nodes:
        if isinstance(node, Query):
            yield from _selects([*node.body, *(cte.query for cte in node.ctes)])
        elif isinstance(node, Select):
            yield node
            yield from _selects(node.clauses.get("FROM", []))
        elif isinstance(node, TableRef):
            yield from _selects([*node.tables, *node.inner])
        elif isinstance(node, Group):
            yield from _selects(node.nodes)
