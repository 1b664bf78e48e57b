"""One expression from a fit per group.

Groups usually differ only in their constants. Those of one shape share an expression whose constants are looked up
by group, so that ten thousand groups cost about what two do.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from fstore.api.expression import Expression, when
from fstore.api.lookups import position, take

_LOOKED_UP = {float: "DOUBLE", int: "BIGINT", str: "VARCHAR", bool: "BOOLEAN"}


def group_number(partition: Sequence[Expression], keys: Sequence[Sequence[Any]]) -> Expression:
    """Which of `keys` a row has, or NULL. NULL in a key is a value like any other."""
    number: Expression | None = None
    numbers = [0] * len(keys)
    for at, value in enumerate(partition):
        known = list(dict.fromkeys(key[at] for key in keys if key[at] is not None))
        codes = {item: code for code, item in enumerate(known)}
        code = when((value.is_null(), len(known)), otherwise=position(value, known, value.type or "VARCHAR"))
        pairs = [n * (len(known) + 1) + codes.get(key[at], len(known)) for n, key in zip(numbers, keys, strict=True)]
        distinct = {pair: index for index, pair in enumerate(dict.fromkeys(pairs))}
        combined = code if number is None else number.cast("BIGINT") * (len(known) + 1) + code
        number, numbers = position(combined, list(distinct), "BIGINT"), [distinct[pair] for pair in pairs]
    assert number is not None
    return number


def by_group(number: Expression, variants: Sequence[Expression], overall: Expression) -> Expression:
    """`variants[number]`, or `overall` where `number` is NULL."""
    variants, number = [*variants, overall], number.fill(len(variants))
    shapes: dict[object, dict[int, Expression]] = {}
    known: dict[object, int] = {}
    memo: dict[Expression, int] = {}
    for group, variant in enumerate(variants):
        shapes.setdefault(_shape(variant, known, memo), {})[group] = variant
    merged = [_merge(members, number, len(variants), {}) for members in shapes.values()]
    if len(merged) == 1:
        return merged[0]
    which = {group: index for index, members in enumerate(shapes.values()) for group in members}
    shape = take(number, [which[group] for group in range(len(variants))], "INTEGER")
    return when(*((shape.eq(index), value) for index, value in enumerate(merged)))


def _shape(node: Expression, known: dict[object, int], memo: dict[Expression, int]) -> int:
    if node not in memo:
        is_slot = node.kind == "constant" and type(node.payload) in _LOOKED_UP
        parts = (
            (type(node.payload),)
            if is_slot
            else tuple(p if isinstance(p, str) else _shape(p, known, memo) for p in node.parts)
        )
        memo[node] = known.setdefault((node.kind, parts), len(known))
    return memo[node]


def _merge(
    members: Mapping[int, Expression], number: Expression, size: int, done: dict[object, Expression]
) -> Expression:
    nodes = tuple(members.values())
    head = nodes[0]
    if all(node == head for node in nodes):
        return head
    if nodes not in done:
        if head.kind == "constant":
            values = [members.get(group, head).payload for group in range(size)]
            done[nodes] = take(number, values, _LOOKED_UP[type(head.payload)])
        else:
            parts = [
                part
                if isinstance(part, str)
                else _merge({g: _part(node, at) for g, node in members.items()}, number, size, done)
                for at, part in enumerate(head.parts)
            ]
            done[nodes] = Expression(parts, head.kind, type=head.type, payload=head.payload)
    return done[nodes]


def _part(node: Expression, at: int) -> Expression:
    part = node.parts[at]
    assert isinstance(part, Expression)
    return part
