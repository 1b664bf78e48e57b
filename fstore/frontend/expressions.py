"""The little that fstore needs to know about the expressions around its calls."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import duckdb

from fstore.api.quoting import identifier
from fstore.frontend.outline import has_alias
from fstore.frontend.tokens import (
    Branch,
    Group,
    Node,
    Nodes,
    Token,
    first,
    function_at,
    mapped,
    name_at,
    parens_at,
    parse,
    split,
    word_at,
    written,
)


@dataclass(frozen=True, eq=False)
class Item:
    """An entry of a select list."""

    nodes: list[Node]
    alias: str | None


def item(nodes: list[Node]) -> Item:
    head, last = nodes[0], nodes[-1]
    if len(nodes) > 2 and word_at(nodes, 1) == ":" and isinstance(head, Token):
        return Item(nodes[2:], head.value)
    if len(nodes) < 2 or not isinstance(last, Token):
        return Item(nodes, None)
    if word_at(nodes, len(nodes) - 2) == "AS":
        return Item(nodes[:-2], last.value)
    # Only DuckDB can tell the alias in `x day` from the unit in `INTERVAL 1 day`.
    if last.is_name and word_at(nodes, len(nodes) - 2) != "." and column_name(nodes) == last.value:
        return Item(nodes[:-1], last.value)
    return Item(nodes, None)


def items_start(select_list: Nodes) -> int:
    """Where the first item stands, after any ALL, DISTINCT or DISTINCT ON (...)."""
    return 3 if word_at(select_list, 1) == "ON" else int(word_at(select_list, 0) in ("DISTINCT", "ALL"))


def column_name(nodes: Nodes) -> str:
    """The name that DuckDB would give to what the author wrote."""
    try:
        return duckdb.SQLExpression(written(nodes)).get_name()
    except duckdb.Error:
        return written(nodes)


def reference(nodes: Nodes) -> str | None:
    """The column's name, if the nodes are nothing but a column."""
    while len(nodes) == 1 and (inner := parens_at(nodes, 0)):
        nodes = inner.nodes
    dotted = all(name_at(nodes, i) is not None if i % 2 == 0 else nodes[i].word == "." for i in range(len(nodes)))
    constant = word_at(nodes, 0) in ("NULL", "TRUE", "FALSE")
    return name_at(nodes, len(nodes) - 1) if dotted and not constant else None


def star_at(nodes: Nodes) -> int | None:
    """Where the star is, if the nodes are `*` or `t.*`, with or without EXCLUDE and the like."""
    at = 0
    while name_at(nodes, at) and word_at(nodes, at + 1) == ".":
        at += 2
    return at if word_at(nodes, at) == "*" else None


def replacements(star: Nodes) -> list[Item]:
    """The items of a star's REPLACE."""
    for at, node in enumerate(star):
        if node.word == "REPLACE":
            group = parens_at(star, at + 1)
            return list(map(item, split(group.nodes if group else star[at + 1 :])))
    return []


def patterns(nodes: Nodes) -> Iterator[tuple[Nodes, int]]:
    """Each `COLUMNS(...)`, as the nodes that hold it and its index there."""
    for index, node in enumerate(nodes):
        if function_at(nodes, index) == "columns":
            yield nodes, index
        elif isinstance(node, Group):
            yield from patterns(node.nodes)


def is_unpacked(nodes: Nodes, index: int) -> bool:
    """Whether this pattern is `*COLUMNS(...)`, which fills one call's arguments."""
    return word_at(nodes, index - 1) == "*" and (index == 1 or word_at(nodes, index - 2) == ",")


def spreads(nodes: Nodes) -> bool:
    """Whether DuckDB makes any number of columns of it."""
    return star_at(nodes) is not None or any(not is_unpacked(*found) for found in patterns(nodes))


def mentions(nodes: Nodes, qualified: bool = False) -> set[str]:
    """In lower case, every word that may be a column or an alias. Those after a dot count only if `qualified`."""
    skipped = ("AS", "::") if qualified else ("AS", "::", ".")
    found = set()
    for index, node in enumerate(nodes):
        if isinstance(node, Branch):
            found |= mentions(node.nodes, qualified)
        elif word_at(nodes, index - 1) in skipped or word_at(nodes, index + 1) in (":=", "=>"):
            continue
        elif node.is_name and not parens_at(nodes, index + 1):
            found.add(node.value.lower())
    return found


def conjuncts(nodes: Nodes) -> list[list[Node]]:
    """Divide a condition into the parts that must all hold."""
    parts: list[list[Node]] = [[]]
    cases = betweens = 0
    for node in nodes:
        cases += (node.word == "CASE") - (node.word == "END")
        if not cases and node.word == "OR":
            return [list(nodes)]
        if not cases and node.word == "AND" and not betweens:
            parts.append([])
            continue
        betweens += 0 if cases else (node.word == "BETWEEN") - (node.word == "AND")
        parts[-1].append(node)
    result = []
    for part in filter(None, parts):
        inner = parens_at(part, 0) if len(part) == 1 else None
        result += conjuncts(inner.nodes) if inner else [part]
    return result


def has_word(nodes: Nodes, word: str) -> bool:
    return any(has_word(node.nodes, word) if isinstance(node, Branch) else node.word == word for node in nodes)


def without_schemas(nodes: Nodes, tables: Collection[tuple[str, ...]]) -> list[Node]:
    """Shorten `shop.items.price` to `items.price`. `tables` has each name that may be cut short, in parts.

    Where two schemas have a table of one name, that which a column names gets an alias of its own.
    """
    shared = {table for table in tables for other in tables if _is_namesake(table, other)}
    aliased = {_schema_and_name(name) for name in _qualifiers(nodes, tables) if name in shared}

    def shortened(level: list[Node]) -> list[Node]:
        result: list[Node] = []
        at = 0
        while at < len(level):
            parts = [] if word_at(level, at - 1) == "." else _dotted(level, at)
            size = next((size for size in (3, 2) if tuple(parts[:size]) in tables and len(parts) >= size), 1)
            end = at + 2 * size - 1
            name, own = first(level[end - 1 :]), _schema_and_name(tuple(parts[:size]))
            if size > 1 and own in aliased:
                name = replace(name, kind="quoted", sql=identifier(".".join(own)), value=".".join(own), word="")
            if size > 1 and word_at(level, end) == ".":
                result.append(replace(name, gap=first(level[at:]).gap))
            elif size > 1 and own in aliased and not has_alias(level, end):
                result += [*level[at:end], *parse(" AS"), replace(name, gap=" ")]
            else:
                result += level[at:end]
            at = end
        return result

    return mapped(nodes, shortened)


def _schema_and_name(table: tuple[str, ...]) -> tuple[str, ...]:
    """`shop.main.items` is also `shop.items`, and `memory.shop.items` is too."""
    return tuple(part for part in table[:-1] if part not in ("memory", "main")) + table[-1:]


def _is_namesake(table: tuple[str, ...], other: tuple[str, ...]) -> bool:
    own, theirs = _schema_and_name(table), _schema_and_name(other)
    return len(own) > 1 and own[-1] == theirs[-1] and own[-2:] != theirs[-2:]


def _qualifiers(nodes: Nodes, tables: Collection[tuple[str, ...]]) -> set[tuple[str, ...]]:
    """The tables that stand before a column's name or a star."""
    found: set[tuple[str, ...]] = set()

    def note(level: list[Node]) -> list[Node]:
        for at in range(len(level)):
            parts = _dotted(level, at)
            names = (tuple(parts[:size]) for size in (2, 3) if word_at(level, at + 2 * size - 1) == ".")
            found.update(name for name in names if name in tables)
        return level

    mapped(nodes, note)
    return found


def _dotted(nodes: Nodes, at: int) -> list[str]:
    """In lower case, the parts of the dotted name that starts here."""
    parts = []
    while name := name_at(nodes, at):
        parts.append(name.lower())
        if word_at(nodes, at + 1) != ".":
            break
        at += 2
    return parts
