"""One expression from a fit per group.

Groups usually differ only in their constants. Those of one shape share an expression whose constants are looked up
by group, so that ten thousand groups cost about what two do.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fstore.api.expression import Expression, expression, when
from fstore.api.lookups import position, take
from fstore.api.per_group import PerGroup
from fstore.engine.batches import GroupNumbers, gathered, members, value_of
from fstore.state.catalog.groups import Values, unpacked

_LOOKED_UP = {float: "DOUBLE", PerGroup: "DOUBLE", int: "BIGINT", str: "VARCHAR", bool: "BOOLEAN"}


def group_number(partition: Sequence[Expression], keys: Sequence[Values]) -> Expression:
    """Which group a row is in, or NULL. `keys` has a column for each expression, and NULL is a key like any other."""
    number: Expression | None = None
    numbers = np.zeros(len(keys[0]), np.int64)
    for value, column in zip(partition, keys, strict=True):
        known, codes = _coded(column)
        code = position(value, known, value.type or "VARCHAR")
        if codes.max() == len(known):
            code = when((value.is_null(), len(known)), otherwise=code)
        number = code if number is None else number.cast("BIGINT") * (len(known) + 1) + code
        pairs, numbers = _coded(numbers * (len(known) + 1) + codes)
        if not np.array_equal(pairs, np.arange(len(pairs))) or number is not code:
            number = position(number, pairs, "BIGINT")
    assert number is not None
    return number


def _coded(column: Values) -> tuple[Values, NDArray[np.int64]]:
    """The distinct values as they first occur, and the place of each value among them. None comes after them all."""
    # A stable sort is quick on long runs, and groups come in the order of their keys' texts.
    if not isinstance(column, list) and np.diff(np.sort(column, kind="stable")).all():
        return column, np.arange(len(column))
    values = unpacked(column)
    known = [value for value in dict.fromkeys(values) if value is not None]
    if len(known) == len(values):
        return known, np.arange(len(known))
    places = {value: at for at, value in enumerate([*known, None])}
    return known, np.array([places[value] for value in values])


def by_group(
    number: Expression, variants: Sequence[tuple[GroupNumbers, Expression]], overall: Expression
) -> Expression:
    """The variant of the group `number`, or `overall` where that is NULL."""
    count = len(members([batch for batch, _ in variants]))
    number, shapes = number.fill(count), _Shapes()
    by_shape: dict[int, list[tuple[GroupNumbers, Expression]]] = {}
    for batch, variant in (*variants, (count, overall)):
        by_shape.setdefault(shapes.of(variant), []).append((batch, variant))
    merged = []
    for alike in by_shape.values():
        batches, nodes = zip(*alike, strict=True)
        merged.append(_Merger(batches, number, count + 1, shapes).merge(nodes))
    if len(merged) == 1:
        return merged[0]
    which = gathered([(batch, index) for index, alike in enumerate(by_shape.values()) for batch, _ in alike])
    shape = take(number, which, "INTEGER")
    return when(*((shape.eq(index), value) for index, value in enumerate(merged)))


class _Shapes:
    """Gives one number to the expressions that differ only in constants that can be looked up."""

    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}
        self._known: dict[Expression, int] = {}
        self.varying: set[Expression] = set()
        """Those met that hold a `PerGroup`."""

    def of(self, node: Expression) -> int:
        if node not in self._known:
            if node.kind == "constant" and type(node.payload) in _LOOKED_UP:
                shape: object = _LOOKED_UP[type(node.payload)]
            else:
                shape = node.kind, tuple(part if isinstance(part, str) else self.of(part) for part in node.parts)
            if isinstance(node.payload, PerGroup) or (self.varying and not self.varying.isdisjoint(node.parts)):
                self.varying.add(node)
            self._known[node] = self._numbers.setdefault(shape, len(self._numbers))
        return self._known[node]


class _Merger:
    """Makes one expression of those that some batches have, which are of one shape."""

    def __init__(self, batches: Sequence[GroupNumbers], number: Expression, size: int, shapes: _Shapes) -> None:
        self._batches, self._number, self._size, self._shapes = batches, number, size, shapes
        self._done: dict[tuple[Expression, ...], Expression] = {}

    @cached_property
    def _others(self) -> NDArray[np.intp]:
        """The groups of other shapes, for which any constant will do."""
        return np.delete(np.arange(self._size), members(self._batches))

    def merge(self, nodes: tuple[Expression, ...]) -> Expression:
        head = nodes[0]
        if head not in self._shapes.varying and all(node == head for node in nodes):
            return head
        if nodes not in self._done:
            if head.kind == "constant":
                self._done[nodes] = self._looked_up(nodes)
            else:
                parts = [
                    part if isinstance(part, str) else self.merge(tuple(_part(node, at) for node in nodes))
                    for at, part in enumerate(head.parts)
                ]
                self._done[nodes] = Expression(parts, head.kind, type=head.type, payload=head.payload)
        return self._done[nodes]

    def _looked_up(self, constants: tuple[Expression, ...]) -> Expression:
        given = [(batch, node.payload) for batch, node in zip(self._batches, constants, strict=True)]
        first = given[0][1]
        filler = value_of(first.values, 0) if isinstance(first, PerGroup) else first
        values = gathered([*given, (self._others, filler)] if len(self._others) else given)
        if not isinstance(values, list) and not np.diff(values.view(np.int64)).any():  # alike to the bit
            return expression(filler)
        return take(self._number, values, _LOOKED_UP[type(first)])


def _part(node: Expression, at: int) -> Expression:
    part = node.parts[at]
    assert isinstance(part, Expression)
    return part
