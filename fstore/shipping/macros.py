"""A version's pinned macros, written out in the place of their calls."""

from collections.abc import Mapping
from dataclasses import dataclass

from fstore.frontend.statements import macro_name, statements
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
    split,
    text,
    word_at,
)
from fstore.views.bound import BoundView
from fstore.views.macros import macros_of, with_pinned
from fstore.views.session import Session

_NAMING = (":=", "=>")


def pinned_macros(bound: BoundView, session: Session) -> dict[str, list[Node]]:
    """By name, the CREATE MACRO statement of each copy that the version's SQL calls, after those that it calls."""
    found = {}
    for version in (inner.version for inner in bound.tree()):
        for sql in macros_of(version, session).values():
            [copy] = statements(text(with_pinned(parse(sql), version, session)))
            found[macro_name(copy) or ""] = copy.nodes
    return found


def inlined(sql: str, macros: Mapping[str, list[Node]]) -> str:
    """The SQL with each macro's body for its call. A call that fits no form stays as it is."""
    forms = {name: _forms(statement) for name, statement in macros.items()}

    def expand(level: list[Node]) -> list[Node]:
        for at in reversed(range(len(level))):
            if (call := parens_at(level, at + 1)) and (name := function_at(level, at)) in forms:
                bodies = (form.filled(split(call.nodes)) for form in forms[name or ""])
                if body := next(filter(None, bodies), None):
                    body = mapped(body, expand)
                    level = [*level[:at], spliced(level[at : at + 2], f"({text(body)})"), *level[at + 2 :]]
        return level

    return text(mapped(parse(sql), expand)) if macros else sql


@dataclass(frozen=True)
class _Form:
    """One of a macro's overloads."""

    parameters: list[list[Node]]
    body: list[Node]

    def filled(self, arguments: list[list[Node]]) -> list[Node] | None:
        names = [(name_at(parameter, 0) or "").lower() for parameter in self.parameters]
        named = {(name_at(a, 0) or "").lower(): a[2:] for a in arguments if word_at(a, 1) in _NAMING}
        placed = [argument for argument in arguments if word_at(argument, 1) not in _NAMING]
        if len(placed) > len(names) or named.keys() - set(names):
            return None
        given = dict(zip(names, placed, strict=False)) | named
        values = {}
        for name, parameter in zip(names, self.parameters, strict=True):
            cut = next((at for at, node in enumerate(parameter) if node.word in _NAMING), len(parameter))
            if not (value := given.get(name) or parameter[cut + 1 :]):
                return None
            values[name] = f"CAST({text(value)} AS {text(parameter[1:cut])})" if cut > 1 else f"({text(value)})"

        def fill(level: list[Node]) -> list[Node]:
            return [
                spliced([node], values[node.value.lower()])
                if isinstance(node, Token) and node.value.lower() in values and _is_reference(level, at)
                else node
                for at, node in enumerate(level)
            ]

        return mapped(self.body, fill)


def _is_reference(level: Nodes, at: int) -> bool:
    declared = word_at(level, at - 1) in (".", "AS", "::") or word_at(level, at + 1) in (*_NAMING, ":")
    return level[at].is_name and not declared and function_at(level, at) is None


def _forms(statement: list[Node]) -> list[_Form]:
    rest = statement[next(at for at, node in enumerate(statement) if isinstance(node, Group)) :]
    starts = [
        at
        for at in range(len(rest))
        if parens_at(rest, at) and word_at(rest, at + 1) == "AS" and (not at or word_at(rest, at - 1) == ",")
        if not at or word_at(rest, 2) != "TABLE" or word_at(rest, at + 2) == "TABLE"
    ]
    forms = []
    for start, end in zip(starts, [*(at - 1 for at in starts[1:]), len(rest)], strict=True):
        parameters = parens_at(rest, start)
        assert parameters is not None
        forms.append(_Form(split(parameters.nodes), rest[start + 2 + (word_at(rest, start + 2) == "TABLE") : end]))
    return forms
