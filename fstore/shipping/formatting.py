"""Laying out exported SQL for reading. Only the space between tokens changes, so names and values stay as they are."""

import re

from fstore.frontend.tokens import Branch, Group, Node, Nodes, Token, first, parse, tokens_of

_WIDTH = 100
_INDENT = "  "
_CLAUSES = {"WITH", "SELECT", "FROM", "WHERE", "GROUP", "HAVING", "WINDOW", "QUALIFY", "ORDER", "LIMIT", "VALUES"}
_SETS = {"UNION", "EXCEPT", "INTERSECT"}
_JOINS = {"ASOF", "POSITIONAL", "NATURAL", "LEFT", "RIGHT", "FULL", "INNER", "CROSS", "SEMI", "ANTI", "OUTER", "JOIN"}
_CONTROLS = re.compile(r"[\x01-\x1f\x7f]")


def formatted(sql: str) -> str:
    """A clause to a line, and what is too long for one, divided and indented. Only the leading comments stay.

    A string's control characters are written as in `E'\\x1b'`, which DuckDB and PostgreSQL
    read, and which terminals and editors leave alone.
    """
    nodes = parse(sql)
    return sql[: first(nodes).start] + _query(nodes, "")


def _query(nodes: Nodes, indent: str) -> str:
    starts = [at for at in range(len(nodes)) if _starts_clause(nodes, at)]
    return f"\n{indent}".join(_clause(clause, indent) for clause in _cut(nodes, starts))


def _clause(nodes: Nodes, indent: str) -> str:
    if _fits(nodes, indent):
        return _flat(nodes)
    items = _items(nodes)
    if len(items) == 1 or nodes[0].word == "WITH":
        return f"\n{indent}".join(_item(item, indent) for item in items)
    head = 2 if len(items[0]) > 2 and nodes[1].word in ("BY", "DISTINCT") else 1
    inner = indent + _INDENT
    lines = [_flat(nodes[:head]), *(_item(item, inner) for item in _items(nodes[head:]))]
    return f"\n{inner}".join(lines)


def _item(nodes: Nodes, indent: str) -> str:
    """An expression or a table. If it is long, each branch of a CASE gets a line, and long brackets open up."""
    if _fits(nodes, indent):
        return _flat(nodes)
    pieces, depth = [], 0
    for at, node in enumerate(nodes):
        depth -= node.word == "END" and depth > 0
        own = indent + _INDENT * depth
        if at and node.word in ("WHEN", "ELSE", "END"):
            pieces.append(f"\n{own}")
        elif at:
            pieces.append(_gap(nodes[at - 1], first([node])))
        pieces.append(_group(node, own) if isinstance(node, Group) else _flat([node]))
        depth += node.word == "CASE"
    return "".join(pieces)


def _group(group: Group, indent: str) -> str:
    if not group.nodes or _fits([group], indent + _INDENT * 8):  # it shares its line
        return _flat([group])
    inner = indent + _INDENT
    if group.nodes[0].word in ("WITH", "SELECT", "FROM", "VALUES"):
        body = _query(group.nodes, inner)
    else:
        body = f"\n{inner}".join(_item(item, inner) for item in _items(group.nodes))
    opener, closer = tokens_of([group.holding([])])
    return f"{opener.written}\n{inner}{body}\n{indent}{closer.written}"


def _flat(nodes: Nodes) -> str:
    tokens = list(tokens_of(nodes))
    pieces = []
    for at, token in enumerate(tokens):
        before = tokens[at - 1] if at else None
        pieces += [_gap(before, token) if before else "", _spelt(token, before)]
    return "".join(pieces)


def _spelt(token: Token, before: Token | None) -> str:
    is_plain = token.written.startswith("'") and not (before and before.kind == "string")
    if not (is_plain and _CONTROLS.search(token.written)):
        return token.written
    escaped = _CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", token.written.replace("\\", "\\\\"))
    return f"{'' if token.gap else ' '}E{escaped}"


def _gap(before: Node, token: Token) -> str:
    if isinstance(before, Token) and before.kind == token.kind == "string":
        return token.gap  # a line break joins two strings, where a space is an error
    return " " if token.gap and before.word not in ("(", "[") and token.word != "," else ""


def _fits(nodes: Nodes, indent: str) -> bool:
    room = max(_WIDTH - len(indent), _WIDTH // 2)
    for token in tokens_of(nodes):
        room -= len(token.written) + bool(token.gap)
        if room < 0:
            return False
    return True


def _starts_clause(nodes: Nodes, at: int) -> bool:
    word, before = nodes[at].word, nodes[at - 1].word if at else ""
    if word in _JOINS:
        is_function = word != "JOIN" and at + 1 < len(nodes) and isinstance(nodes[at + 1], Branch)
        return before not in _JOINS and not is_function
    is_within_expression = (before, word) in (("DISTINCT", "FROM"), ("WITHIN", "GROUP")) or (word == "WITH" and at > 0)
    return word in _CLAUSES | _SETS and not is_within_expression


def _items(nodes: Nodes) -> list[Nodes]:
    """Divided after each comma."""
    return _cut(nodes, [at + 1 for at, node in enumerate(nodes) if node.word == ","])


def _cut(nodes: Nodes, starts: list[int]) -> list[Nodes]:
    return [nodes[start:end] for start, end in zip([0, *starts], [*starts, len(nodes)], strict=True) if start < end]
