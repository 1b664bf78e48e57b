"""Expressions that differ only in their columns and constants.

A wide view has thousands of expressions and a few shapes. DuckDB takes a fraction of a millisecond to parse and bind
each expression that it is given, so it is given each shape once.
"""

import math
from collections.abc import Container, Sequence

from fstore.api.expression import Expression
from fstore.engine.render import spell

_SLOT = "\0"
"""No SQL that DuckDB accepts has this character."""


def shape_of(value: Expression, columns: Container[Expression]) -> tuple[str, list[Expression]]:
    """An expression's text with a slot for each of `columns`, double and string in it, and what fills the slots."""
    arguments = []

    def slot(node: Expression) -> str | None:
        if not (constant_type(node) or node in columns):
            return None
        arguments.append(node)
        return _SLOT

    return slot(value) or spell(value, slot), arguments


def filled(shape: str, arguments: Sequence[str]) -> str:
    return "".join(text + argument for text, argument in zip(shape.split(_SLOT), (*arguments, ""), strict=True))


def constant_type(node: Expression) -> str | None:
    """The type of a double or a string whose SQL is one literal. An integer's type depends on its value."""
    if node.kind != "constant":
        return None
    if isinstance(value := node.payload, float):
        return "DOUBLE" if math.isfinite(value) and (value != 0 or math.copysign(1, value) > 0) else None
    return "VARCHAR" if isinstance(value, str) and "\0" not in value else None
