"""Column operators' calls, found in the clauses of one SELECT."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from fstore.api.errors import Error
from fstore.frontend.expressions import mentions
from fstore.frontend.outline import PREFIX, Argument, arguments
from fstore.frontend.tokens import (
    Branch,
    Group,
    Node,
    Nodes,
    Token,
    canonical,
    first,
    function_at,
    name_at,
    parens_at,
    split,
    word_at,
    written,
)

Stage = Literal["where", "row", "having", "group"]
"""Which rows reach a call: those before WHERE's own calls, after WHERE, before HAVING's own calls, after HAVING."""
STAGES: tuple[Stage, ...] = ("where", "row", "having", "group")


@dataclass(eq=False, kw_only=True)
class ColumnCall(Branch):
    name: str
    positional: list[list[Node]]
    named: list[Argument]
    filters: tuple[list[Node], ...]
    """Its own FILTER and those of the calls around it."""
    partition: list[list[Node]] | None
    stage: Stage

    @property
    def token(self) -> Token:
        return first(self.nodes)

    @property
    def place(self) -> str:
        return call_place(self.nodes[:2])

    def parts(self) -> list[Node]:
        """Everything that it evaluates."""
        lists = (*self.positional, *(a.nodes for a in self.named), *self.filters, *(self.partition or ()))
        return [node for nodes in lists for node in nodes]


@dataclass(frozen=True)
class CallFinder:
    """Replaces each `fe_name(...) [FILTER (...)] [OVER (...)]` by a node. Equal calls at one stage are one node."""

    is_macro: Callable[[str], bool]
    is_aggregate: Callable[[str], bool]
    found: dict[object, ColumnCall] = field(default_factory=dict)
    filters: tuple[list[Node], ...] = ()
    variables: frozenset[str] = frozenset()
    """Those of the lambdas around the place at hand."""

    def find(self, nodes: Nodes, stage: Stage) -> list[Node]:
        result: list[Node] = []
        at = 0
        while at < len(nodes):
            node, name = nodes[at], function_at(nodes, at)
            end = call_end(nodes, at) if name else at + 1
            if name and self._is_operator(name) and word_at(nodes, at - 1) != ".":
                result.append(self._call(nodes[at:end], name, stage))
            elif name and stage in ("having", "group") and self._aggregates_calls(nodes[at:end], name):
                result += [node, *self.find(nodes[at + 1 : end], "row")]
            else:
                end = at + 1
                if isinstance(node, Group):
                    inner = replace(self, variables=self.variables | _variables(node.nodes))
                    node = node.holding(inner.find(node.nodes, stage))
                result.append(node)
            at = end
        return result

    def has_calls(self, nodes: Nodes) -> bool:
        return any(
            self.has_calls(node.nodes) if isinstance(node, Branch) else self._is_operator(function_at(nodes, at) or "")
            for at, node in enumerate(nodes)
        )

    def has_aggregate(self, nodes: Nodes) -> bool:
        """Whether the nodes aggregate rows, other than over a window."""
        for at, node in enumerate(nodes):
            if isinstance(node, Branch):
                if self.has_aggregate(node.nodes):
                    return True
            elif (name := function_at(nodes, at)) and self._aggregates(nodes[at : call_end(nodes, at)], name):
                return True
        return False

    def _is_operator(self, name: str) -> bool:
        return name.startswith(PREFIX) and not self.is_macro(name)

    def _aggregates(self, nodes: Nodes, name: str) -> bool:
        return all(node.word != "OVER" for node in nodes) and not self._is_operator(name) and self.is_aggregate(name)

    def _aggregates_calls(self, nodes: Nodes, name: str) -> bool:
        return self.has_calls(nodes) and self._aggregates(nodes, name)

    def _call(self, nodes: Nodes, name: str, stage: Stage) -> ColumnCall:
        place = call_place(nodes[:2])
        if used := self.variables & mentions(nodes):
            raise Error(f"cannot learn from the lambda variable {min(used)}. Unnest the list in a subquery.").at(place)
        context = (canonical(nodes), tuple(map(canonical, self.filters)))
        grouped = self.found.get((context, "key")) if stage in ("having", "group") else None
        if known := grouped or self.found.get((context, stage)):
            return known
        filters, partition = self.filters, None
        for at in range(2, len(nodes), 2):
            group = parens_at(nodes, at + 1)
            if nodes[at].word == "FILTER" and group and group.nodes[word_at(group.nodes, 0) == "WHERE" :]:
                filters = (*filters, self.find(group.nodes[word_at(group.nodes, 0) == "WHERE" :], stage))
            elif nodes[at].word == "OVER" and group and _only_partitions(group.nodes):
                partition = [self.find(key, stage) for key in split(group.nodes[2:])]
            else:
                raise Error(
                    "can be followed by FILTER (WHERE ...) and OVER (PARTITION BY ...) only, with no ORDER BY, frame "
                    "or window name."
                ).at(place)
        inner = replace(self, filters=filters)
        assert isinstance(nodes[1], Group)
        given = arguments(nodes[1])
        call = self.found[context, stage] = ColumnCall(
            list(nodes),
            name=name,
            positional=[inner.find(a.nodes, stage) for a in given if a.name is None],
            named=[Argument(name=a.name, nodes=inner.find(a.nodes, stage)) for a in given if a.name is not None],
            filters=filters,
            partition=partition or None,
            stage=stage,
        )
        return call

    def find_keys(self, nodes: Nodes) -> list[Node]:
        """Find the calls of a grouping key. The same call in a later clause then means that key."""
        result = self.find(nodes, "row")
        for call in calls_in(result):
            self.found[(canonical(call.nodes), ()), "key"] = call
        return result


def calls_in(nodes: Nodes) -> Iterator[ColumnCall]:
    """The outermost calls."""
    for node in nodes:
        if isinstance(node, ColumnCall):
            yield node
        elif isinstance(node, Group):
            yield from calls_in(node.nodes)


def has_window(nodes: Nodes) -> bool:
    """Whether the nodes have an OVER that is not an operator's."""
    return any(
        has_window(node.parts() if isinstance(node, ColumnCall) else node.nodes)
        if isinstance(node, Branch)
        else node.word == "OVER"
        for node in nodes
    )


def only_call(nodes: Nodes) -> ColumnCall | None:
    """The call, if the nodes are nothing else."""
    while len(nodes) == 1 and (inner := parens_at(nodes, 0)):
        nodes = inner.nodes
    return nodes[0] if len(nodes) == 1 and isinstance(nodes[0], ColumnCall) else None


def call_place(nodes: Nodes) -> str:
    text = written(nodes)
    return f"{first(nodes).place}: {text if len(text) <= 80 else text[:76] + '...)'}"


def call_end(nodes: Nodes, start: int) -> int:
    end = start + 2
    while True:
        if word_at(nodes, end) == "WITHIN" and parens_at(nodes, end + 2):
            end += 3
        elif (word_at(nodes, end) == "FILTER" and parens_at(nodes, end + 1)) or word_at(nodes, end) == "OVER":
            end += 2
        else:
            return end


def _only_partitions(nodes: Nodes) -> bool:
    others = any(
        node.word in ("ORDER", "ROWS", "RANGE", "GROUPS") and word_at(nodes, at + 1) not in ("", ",")
        for at, node in enumerate(nodes)
    )
    return not nodes or (word_at(nodes, 0) == "PARTITION" and not others)


def _variables(nodes: Nodes) -> set[str]:
    """The variables that lambdas and list comprehensions declare directly in these nodes."""
    found: set[str] = set()
    for at, node in enumerate(nodes):
        if node.word in ("LAMBDA", "FOR"):
            end = next((i for i in range(at, len(nodes)) if nodes[i].word in (":", "IN")), at)
            found |= {name.lower() for i in range(at + 1, end) if (name := name_at(nodes, i))}
        elif node.word == "->" and word_at(nodes, at - 2) == ",":
            found |= mentions(nodes[at - 1 : at])
    return found
