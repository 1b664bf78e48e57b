"""A script as statements, and the two kinds that fstore keeps: views and macros."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fstore.api.errors import Error
from fstore.api.quoting import literal
from fstore.api.tags import Tags
from fstore.frontend.tags import NAMES, read_tags, tag_lines
from fstore.frontend.tokens import (
    Node,
    Token,
    first,
    name_at,
    nest,
    parens_at,
    parse,
    split,
    tokenize,
    tokens_of,
    word_at,
)

Parameters = Sequence[Any] | Mapping[str, Any]


@dataclass(frozen=True)
class Created:
    is_temporary: bool
    name_at: int
    """The place of its name among the statement's nodes."""


@dataclass(frozen=True)
class Statement:
    comments: str
    """What stands between the previous statement and this one."""
    text: str
    nodes: list[Node]

    @property
    def place(self) -> str:
        return first(self.nodes).place

    @property
    def file(self) -> str | None:
        return first(self.nodes).file

    @property
    def line(self) -> int:
        """The line on which the comments start."""
        return first(self.nodes).line - self.comments.count("\n")

    def creates(self, *kinds: str) -> Created | None:
        """What a CREATE of one of `kinds` makes."""
        at = 3 if word_at(self.nodes, 1) == "OR" else 1
        is_temporary = word_at(self.nodes, at) in ("TEMP", "TEMPORARY")
        at += is_temporary
        if word_at(self.nodes, 0) != "CREATE" or word_at(self.nodes, at) not in kinds:
            return None
        return Created(is_temporary, at + (4 if word_at(self.nodes, at + 1) == "IF" else 1))

    def created_name(self, *kinds: str) -> str | None:
        """The name that a CREATE of one of `kinds` gives, unless a schema stands before it."""
        found = self.creates(*kinds)
        return name_at(self.nodes, found.name_at) if found and word_at(self.nodes, found.name_at + 1) != "." else None

    def temporary_view(self) -> str | None:
        """The name, in lower case, of the temporary view that it creates, if it does."""
        found = self.creates("VIEW")
        name = name_at(self.nodes, found.name_at) if found and found.is_temporary else None
        return name and name.lower()

    def with_parameters(self, parameters: Parameters) -> Statement:
        """The statement with an exact literal in the place of each `?`, `$1` and `$name`."""
        given = {
            str(k).lower(): v
            for k, v in (parameters.items() if isinstance(parameters, Mapping) else enumerate(parameters, 1))
        }
        tokens = deque(tokens_of(self.nodes))
        if not given and not any(token.word in ("?", "$") for token in tokens):
            return self
        result: list[Token] = []
        used: set[str] = set()
        while tokens:
            token = tokens.popleft()
            if token.word not in ("?", "$"):
                result.append(token)
                continue
            numbered = token.word == "$" or bool(tokens and tokens[0].kind == "number" and not tokens[0].gap)
            key = tokens.popleft().written.lower() if numbered and tokens else str(len(used) + 1)
            if key not in given:
                raise Error(f"the query's parameter ${key} has no value. Pass it in params.").at(token.place)
            used.add(key)
            result += [replace(t, gap=t.gap or " ", line=token.line) for t in tokenize(literal(given[key]), token.file)]
        if unused := given.keys() - used:
            raise Error(f"params has a value for ${min(unused)}, which the query does not use.").at(self.place)
        text = "".join(token.gap + token.sql for token in result).strip()
        return statements(self.comments + text, self.file, self.line)[0]


@dataclass(frozen=True)
class Definition:
    """A feature view as its author wrote it."""

    name: str
    statement: Statement
    body: list[Node]
    """What follows AS."""
    columns: tuple[str, ...]
    """The names in `CREATE VIEW v(a, b)`."""
    tags: Tags
    tag_lines: Mapping[str, int]
    if_not_exists: bool

    @property
    def text(self) -> str:
        return self.statement.comments + self.statement.text

    @property
    def nodes(self) -> list[Node]:
        """All the SQL that its values depend on."""
        return [*self.body, *self.condition("fit_where"), *self.condition("drop_training")]

    def condition(self, tag: str) -> list[Node]:
        """The nodes of `@fit_where` or `@drop_training`; none if there is no such tag."""
        text = getattr(self.tags, tag)
        return parse(text, self.statement.file, self.tag_lines[tag]) if text else []


def statements(script: str, file: str | None = None, line: int = 1) -> list[Statement]:
    result = []
    tokens = tokenize(script, file, line)
    start = since = 0
    for index in (*(i for i, token in enumerate(tokens) if token.word == ";"), len(tokens)):
        if own := tokens[start:index]:
            text = script[own[0].start : own[-1].start + len(own[-1].written)]
            result.append(Statement(script[since : own[0].start], text, nest(own)))
            _refuse_stray_tags(result[-1], own, script)
        start, since = index + 1, tokens[index].start + 1 if index < len(tokens) else 0
    return result


def definition(statement: Statement) -> Definition | None:
    """The feature view that a statement creates, if it does."""
    found = statement.creates("VIEW")
    if found is None or found.is_temporary:
        return None
    nodes, at = statement.nodes, found.name_at
    name, listed = name_at(nodes, at), parens_at(nodes, at + 1)
    body = at + 2 + bool(listed)
    if not name or word_at(nodes, body - 1) != "AS" or body >= len(nodes):
        raise Error("expected CREATE VIEW name AS SELECT ..., with no schema before the name.").at(statement.place)
    if re.search("[@\0]", name):
        raise Error(f"the view name {name} holds @, which marks a version. Rename the view.").at(statement.place)
    columns = tuple(first(column).value for column in split(listed.nodes)) if listed else ()
    tags, lines = read_tags(statement.comments, statement.file, statement.line)
    return Definition(name, statement, nodes[body:], columns, tags, lines, word_at(nodes, at - 1) == "EXISTS")


def macro_name(statement: Statement) -> str | None:
    """The name, in lower case, of the macro that a statement creates, if it does."""
    name = statement.created_name("MACRO", "FUNCTION")
    return name and name.lower()


def _refuse_stray_tags(statement: Statement, tokens: Sequence[Token], script: str) -> None:
    """A tag that is silently ignored could let held-out rows into a fit."""
    view = statement.creates("VIEW")
    gaps = [] if view and not view.is_temporary else [(statement.comments, statement.line)]
    if view and "@" in statement.text:
        gaps += [(script[a.start + len(a.written) : b.start], a.line) for a, b in zip(tokens, tokens[1:], strict=False)]  # noqa: RUF007
    for comments, start in gaps:
        for line, name, _ in tag_lines(comments, start):
            if name in NAMES:
                place = replace(tokens[0], line=line).place
                raise Error(f"@{name} has no effect here. A tag goes on a line above CREATE VIEW.").at(place)
