"""The plan of a wide SELECT of plain arithmetic on one table, made from DuckDB's plan of each shape in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import duckdb

from fstore.api import types
from fstore.api.expression import Expression, column
from fstore.api.quoting import literal
from fstore.engine.database import Database, empty
from fstore.engine.shapes import constant_type, filled, shape_of
from fstore.plan import Step, Term, UnsupportedError, input_step, read_plan
from fstore.plan.markers import input_name
from fstore.plan.nodes import columns_of

LEAST_WIDTH = 64
"""A narrower SELECT is bound as quickly whole."""
_PLAIN_TERMS = {
    *("column", "constant", "cast", "case", "coalesce", "isfinite", "is_null", "is_not_null", "not", "and", "or"),
    *("+", "-", "*", "/", "=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"),
}
"""DuckDB binds these by their arguments' types, whatever the values."""

_Shape = tuple[str, tuple[tuple[bool, str], ...]]
"""Text with slots, and for each slot whether it is a column, and its type."""


@dataclass(frozen=True)
class Projection:
    """A SELECT that computes each output from one row of one of the view's inputs, and has no other clause."""

    input: int
    input_columns: Mapping[str, str]
    outputs: Mapping[str, Expression]
    """Each leaf is the quoted name of a column."""
    shared: Sequence[Sequence[Expression]]
    """What several outputs use, level by level, as `Layers` found it."""

    def plan(self, database: Database) -> Step | None:
        """None if its shapes do not tell, and DuckDB must read the whole text. The terms' types are as in DESCRIBE."""
        step = input_step(self.input, self.input_columns)
        columns = {column(name): term for name, term in zip(self.input_columns, columns_of([step]), strict=True)}
        try:
            for level in self.shared:
                given = columns_of([step])
                step = Step("projection", [step], [*given, *_terms(level, columns, database)])
                columns.update(zip(level, columns_of([step])[len(given) :], strict=True))
            return Step("projection", [step], _terms(list(self.outputs.values()), columns, database))
        except (UnsupportedError, duckdb.Error):
            return None


def _terms(values: Sequence[Expression], columns: Mapping[Expression, Term], database: Database) -> list[Term]:
    """A term for each expression, given those of the columns that they read."""
    shaped: list[tuple[_Shape, list[Term]]] = []
    for value in values:
        text, nodes = shape_of(value, columns)
        arguments = [columns.get(node) or _constant(node) for node in nodes]
        shaped.append(((text, tuple((term.name == "column", term.type) for term in arguments)), arguments))
    shapes = tuple(dict.fromkeys(shape for shape, _ in shaped))
    if (patterns := database.planned_shapes.get(shapes)) is None:
        patterns = database.planned_shapes[shapes] = _patterns(shapes, database)
    return [_with_arguments(patterns[shape], arguments) for shape, arguments in shaped]


def _constant(node: Expression) -> Term:
    type = constant_type(node) or ""
    return Term("constant", type, value=float(node.payload) if type == "DOUBLE" else str(node.payload))


def _patterns(shapes: Sequence[_Shape], database: Database) -> dict[_Shape, Term]:
    """DuckDB's term for each shape, with a `slot` term for each of its slots."""
    table: dict[str, str] = {}
    items, stand_ins = [], []
    for text, slots in shapes:
        if "COLLATE" in text.upper():
            raise UnsupportedError("a collation, which no type shows")
        found: dict[tuple[str, object], int] = {}
        spelt = []
        for at, (is_column, type) in enumerate(slots):
            if is_column:
                found["column", len(table)] = at
                spelt.append(name := f"__fe_slot_{len(table)}")
                table[name] = type
            else:  # a constant that the plan will show, and that the shape does not have by chance
                value = (at + 1) * 1.234567e-300 if type == "DOUBLE" else f"__fe_slot_{at}"
                found["constant", value] = at
                spelt.append(literal(value))
        items.append(filled(text, spelt))
        stand_ins.append(found)
    name = input_name(0)
    query = (
        f"WITH {name} AS NOT MATERIALIZED ({empty(table or {'none': 'BOOLEAN'})}) SELECT {', '.join(items)} FROM {name}"
    )
    step = read_plan(query, database.connection)
    is_plain = step.kind == "projection" and step.children[0].kind == "input" and len(step.outputs) == len(shapes)
    if not is_plain or [term.type for term in step.outputs] != [type for _, type in database.describe(query)]:
        raise UnsupportedError("more than an expression of a row")
    patterns = {}
    for shape, term, found in zip(shapes, step.outputs, stand_ins, strict=True):
        patterns[shape] = _with_slots(term, found)
        if {part.value for part in patterns[shape].walk() if part.name == "slot"} != set(found.values()):
            raise UnsupportedError("a constant that DuckDB uses up as it binds")
    return patterns


def _with_slots(term: Term, stand_ins: Mapping[tuple[str, object], int]) -> Term:
    if term.name not in _PLAIN_TERMS or not (types.is_simple(term.type) or term.is_null):
        raise UnsupportedError(f"{term.name} of {term.type}")
    if (at := stand_ins.get((term.name, term.value))) is not None:
        return Term("slot", term.type, value=at)
    return Term(term.name, term.type, [_with_slots(part, stand_ins) for part in term.arguments], term.value)


def _with_arguments(pattern: Term, arguments: Sequence[Term]) -> Term:
    if pattern.name == "slot":
        return arguments[int(pattern.value)]
    if not pattern.arguments:
        return pattern
    return Term(pattern.name, pattern.type, [_with_arguments(part, arguments) for part in pattern.arguments])
