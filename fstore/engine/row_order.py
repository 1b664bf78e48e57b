"""Making SQL whose result DuckDB leaves to chance give the same rows each time.

`first`, `list` and their like take the rows in the order of their tables, and a sample gets a seed.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from fstore.engine.from_clause import FromClause, FromTable
from fstore.frontend.expressions import has_word, patterns, reference, star_at
from fstore.frontend.tokens import (
    Branch,
    Group,
    Node,
    Nodes,
    Token,
    function_at,
    mapped,
    parens_at,
    parse,
    spliced,
    split,
    text,
    tokens_of,
    word_at,
)

_BY_ROW_ORDER = {
    "first",
    "last",
    "arbitrary",
    "any_value",
    "list",
    "array_agg",
    "string_agg",
    "listagg",
    "group_concat",
}
_POSITION = "__fe_order_{}"
Clauses = dict[str, list[Node]]


def goes_by_row_order(nodes: Nodes) -> bool:
    """Whether anything in a query, at any depth, does."""
    words = {token.word for token in tokens_of(nodes)}
    return bool(words & {"SAMPLE", "TABLESAMPLE"}) or any(_unordered_calls(nodes))


def in_row_order(clauses: Clauses, source: FromClause, plain_forms: dict[str, str]) -> tuple[Clauses, FromClause]:
    """Number the rows of each table, and have each aggregate that goes by their order sort by those numbers.

    `plain_forms` gains the way back, so that the plan is that of the author's SQL.
    """
    calls = [group for nodes in clauses.values() for group in _unordered_calls(nodes)]
    if not calls or not _can_number(clauses, calls, source):
        return clauses, source
    has_patterns = any(patterns(clauses.get("SELECT", [])))
    numbered = {_POSITION.format(at): table for at, table in enumerate(source.tables[: 1 if has_patterns else None])}
    ordered = _with_numbers(source, numbered)
    if any(_matches_a_number(nodes[at : at + 2], ordered) for nodes, at in patterns(clauses.get("SELECT", []))):
        return clauses, source
    order = f" ORDER BY {', '.join(numbered)} /* by row */"
    plain_forms[order] = ""
    plain_forms |= {f", row_number() OVER () AS {name} FROM": " FROM" for name in numbered}
    plain_forms[f"EXCLUDE ({_POSITION.format(0)})"] = ""
    plain_forms[f"({_POSITION.format(0)}, "] = "("

    def sorted_calls(nodes: list[Node]) -> list[Node]:
        for at, node in enumerate(nodes):
            if isinstance(node, Group) and _is_unordered_call(nodes, at - 1):
                is_distinct = word_at(node.nodes, 0) == "DISTINCT"  # which may be sorted only by the value itself
                own = f" ORDER BY {text(split(node.nodes[1:])[0])}" if is_distinct else order
                nodes[at] = node.holding([*node.nodes, Token("spliced", "", own, gap="")])
        return nodes

    clauses = {keyword: mapped(nodes, sorted_calls) for keyword, nodes in clauses.items()}
    if has_patterns:
        clauses["SELECT"] = ordered.without_position(clauses["SELECT"], _POSITION.format(0))
    return clauses, ordered


def seeded(nodes: Nodes) -> list[Node]:
    """What follows USING SAMPLE or TABLESAMPLE, with a seed. `system` gives other rows even with one."""
    given = [node for node in nodes if isinstance(node, Group)]
    if function_at(nodes, 0):  # as in reservoir(50 ROWS)
        method = parse("bernoulli") if word_at(nodes, 0) == "SYSTEM" else nodes[:1]
        return [
            spliced(nodes[:1], text(method)),
            *nodes[1:],
            *([] if has_word(nodes, "REPEATABLE") else parse(" REPEATABLE (0)")),
        ]
    size = [node for node in nodes if node not in given]
    is_share = has_word(size, "%") or has_word(size, "PERCENT")
    method_and_seed = [text(part) for group in given[:1] for part in split(group.nodes)]
    name, seed = (*method_and_seed, *["system" if is_share else "reservoir", "0"][len(method_and_seed) :])
    return [*size, *parse(f" ({'bernoulli' if name.lower() == 'system' else name}, {seed})")]


def with_seeded_samples(nodes: list[Node]) -> list[Node]:
    """A FROM clause, with `seeded` for each TABLESAMPLE."""
    for at in reversed([at for at, node in enumerate(nodes) if node.word == "TABLESAMPLE"]):
        end = at + 3 if function_at(nodes, at + 1) else at + 2 + (word_at(nodes, at + 2) in ("%", "PERCENT", "ROWS"))
        end += 2 if word_at(nodes, end) == "REPEATABLE" else bool(parens_at(nodes, end))
        nodes = [*nodes[: at + 1], *seeded(nodes[at + 1 : end]), *nodes[end:]]
    return nodes


def _unordered_calls(nodes: Nodes) -> Iterator[Group]:
    for at, node in enumerate(nodes):
        if isinstance(node, Group) and _is_unordered_call(nodes, at - 1):
            yield node
        if isinstance(node, Branch):
            yield from _unordered_calls(node.nodes)


def _is_unordered_call(nodes: Nodes, at: int) -> bool:
    group = parens_at(nodes, at + 1)
    if group is None or not group.nodes or function_at(nodes, at) not in _BY_ROW_ORDER or word_at(nodes, at - 1) == ".":
        return False
    after = at + 4 if word_at(nodes, at + 2) == "FILTER" else at + 2
    return word_at(nodes, after) not in ("OVER", "WITHIN") and not any(node.word == "ORDER" for node in group.nodes)


def _can_number(clauses: Clauses, calls: list[Group], source: FromClause) -> bool:
    """Not where a further column would show, or change what the query means."""
    if not source.tables or any(node.word in ("PIVOT", "UNPIVOT", "WITH") for node in source.nodes):
        return False
    if any(star_at(entry) is not None for entry in split(clauses.get("SELECT", parse("*")))):
        return False
    whole_rows = {table.alias for table in source.tables} - {None}
    return not any((reference(split(group.nodes)[0]) or "").lower() in whole_rows for group in calls)


def _with_numbers(source: FromClause, numbered: Mapping[str, FromTable]) -> FromClause:
    tables = {}
    for name, table in numbered.items():
        rows = f"(SELECT *, row_number() OVER () AS {name} FROM {table.relation.sql})"
        token = spliced([table.token], f"{rows} {table.added_alias}")
        relation = replace(table.relation, sql=rows, input=None, frame=None)
        tables[id(table.token)] = replace(table, token=token, relation=relation)
    nodes = mapped(source.nodes, lambda own: [tables[id(node)].token if id(node) in tables else node for node in own])
    return FromClause(nodes, [tables.get(id(table.token), table) for table in source.tables], source.scope)


def _matches_a_number(pattern: Nodes, source: FromClause) -> bool:
    group = parens_at(pattern, 1)
    if group is None or star_at(group.nodes) is not None:
        return False
    return any(name == _POSITION.format(0) for name, _ in source.columns_of(text(pattern)))
