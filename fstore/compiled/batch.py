"""A plan of nothing but arithmetic and comparisons, run over Arrow's columns.

DuckDB takes longer to bind a wide SELECT than this takes to compute a small batch. As with the function of one row,
whatever is not sure to be DuckDB's answer raises `UndecidedError`, and the caller then asks DuckDB.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fstore.api.arrays import in_one_piece
from fstore.compiled.runtime import UndecidedError
from fstore.plan import Plan, Step, Term, UnsupportedError

_INTEGERS = {"TINYINT": pa.int8(), "SMALLINT": pa.int16(), "INTEGER": pa.int32(), "BIGINT": pa.int64()}
ARROW_TYPES = {**_INTEGERS, "DOUBLE": pa.float64(), "BOOLEAN": pa.bool_(), "VARCHAR": pa.string()}
_ARITHMETIC = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}
_COMPARISONS = {"=": "equal", "<>": "not_equal", "<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}
_OF_DOUBLES = {"isfinite": "is_finite", "isnan": "is_nan"}
_OF_ANY_TYPE = {"is_null": "is_null", "is_not_null": "is_valid", "not": "invert", "coalesce": "coalesce"}
_CASTS = {name: pc.CastOptions.safe(type) for name, type in ARROW_TYPES.items()}
_FALSE, _NO_CODE = pa.scalar(False), pa.scalar(-1, pa.int32())

ArrowValues: TypeAlias = pa.Array | pa.Scalar
Function = Callable[..., ArrowValues]


@dataclass
class BatchProgram:
    """Its values are numbered: each is a column of the rows, a constant, or a function of earlier ones. It pickles."""

    columns: dict[int, tuple[str, str]] = field(default_factory=dict)
    constants: dict[int, pa.Scalar] = field(default_factory=dict)
    calls: dict[int, tuple[Function, Sequence[int]]] = field(default_factory=dict)
    outputs: dict[str, int] = field(default_factory=dict)

    def run(self, rows: pa.Table) -> pa.Table:
        values: dict[int, ArrowValues] = dict(self.constants)
        schema = rows.schema
        for number, (name, type) in self.columns.items():
            if (at := schema.get_field_index(name)) < 0 or (column := rows.column(at)).type != ARROW_TYPES[type]:
                raise UndecidedError(f"rows with no {type} named {name}")
            values[number] = in_one_piece(column)
        try:
            for number, (function, arguments) in self.calls.items():
                values[number] = function(*map(values.__getitem__, arguments))
        except pa.ArrowException as error:  # as for a cast that overflows, perhaps in a branch that no row takes
            raise UndecidedError(str(error)) from error
        results = (values[number] for number in self.outputs.values())
        columns = [pa.repeat(x, len(rows)) if isinstance(x, pa.Scalar) else x for x in results]
        return pa.Table.from_arrays(columns, list(self.outputs))


def compile_batch(plan: Plan, outputs: Sequence[str]) -> BatchProgram | None:
    """Some outputs of a plan that only projects one table. None if DuckDB must run it."""
    places = {name: at for at, name in enumerate(plan.columns)}
    try:
        compiler = _Compiler(_chain(plan.root))
        compiler.program.outputs = {name: compiler.output(0, places[name]) for name in outputs}
    except UnsupportedError:
        return None
    return compiler.program


def _chain(step: Step) -> list[Step]:
    """The projections from the top down, and then their input."""
    steps = [step]
    while steps[-1].kind == "projection" and not steps[-1].call:
        steps.append(steps[-1].children[0])
    if steps[-1].kind != "input":
        raise UnsupportedError("a step that is no projection")
    return steps


class _Compiler:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps, self.program = steps, BatchProgram()
        self._outputs: dict[tuple[int, int], int] = {}
        self._constants: dict[tuple[str, str], int] = {}
        self._indicated: dict[int, tuple[int, dict[str, int]]] = {}
        """For a column of text: the number of its indicators, and the place of each category among them."""
        self._count = 0

    def output(self, depth: int, place: int) -> int:
        """The number of a step's output. One that nothing asks for is never compiled."""
        while (term := self.steps[depth].outputs[place]).name == "column":
            depth, place = depth + 1, term.value
        if (depth, place) not in self._outputs:
            self._outputs[depth, place] = self._value(term, depth)
        return self._outputs[depth, place]

    def _value(self, term: Term, depth: int) -> int:
        if term.name == "column":
            return self.output(depth + 1, term.value)
        if term.type not in ARROW_TYPES:
            raise UnsupportedError(f"the type {term.type}")
        if term.name == "field":
            return self._add(self.program.columns, (term.value, term.type))
        if term.is_null or term.name == "constant":
            if (key := (term.type, repr(term.value))) not in self._constants:
                self._constants[key] = self._add(self.program.constants, _constant(term))
            return self._constants[key]
        if compared := _as_indicator(term):
            return self._indicator(self._value(compared[0], depth), compared[1])
        function = _function(term)
        return self._add(self.program.calls, (function, [self._value(part, depth) for part in term.arguments]))

    def _indicator(self, text: int, category: str) -> int:
        """All of a column's indicators come from one call, since a call costs more than a few thousand rows."""
        if text not in self._indicated:
            places: dict[str, int] = {}
            self._indicated[text] = self._add(self.program.calls, (partial(_indicators, places), [text])), places
        indicators, places = self._indicated[text]
        return self._add(self.program.calls, (itemgetter(places.setdefault(category, len(places))), [indicators]))

    def _add(self, kind: dict[int, Any], entry: object) -> int:
        self._count += 1
        kind[self._count] = entry
        return self._count


def _as_indicator(term: Term) -> tuple[Term, str] | None:
    """The text and the category, if the term is 1 where they are the same and otherwise 0, as in `fe_onehot`."""
    if (term.name, term.type) != ("cast", "TINYINT") or term.arguments[0].name != "IS NOT DISTINCT FROM":
        return None
    text, other = term.arguments[0].arguments
    category = other.arguments[0] if other.name == "cast" else other
    is_category = category.name == "constant" and isinstance(category.value, str)
    return (text, category.value) if is_category and text.type == other.type == category.type == "VARCHAR" else None


def _constant(term: Term) -> pa.Scalar:
    if term.type == "DOUBLE" and isinstance(term.value, str):  # JSON has no number for it
        raise UnsupportedError("a constant that is not finite")
    return pa.scalar(term.value, ARROW_TYPES[term.type])


def _function(term: Term) -> Function:
    name, given = term.name, [part.type for part in term.arguments]
    if name == "cast" and _casts_exactly(given[0], term.type):
        return partial(_cast, term.type)
    if name in _ARITHMETIC and given == ["DOUBLE", "DOUBLE"]:
        return partial(_call, _ARITHMETIC[name])
    if name in _OF_DOUBLES and given == ["DOUBLE"]:
        return partial(_call, _OF_DOUBLES[name])
    if name in _OF_ANY_TYPE and len(set(given)) == 1:
        return partial(_call, _OF_ANY_TYPE[name])
    if name in ("and", "or"):
        return partial(_folded, f"{name}_kleene")
    if name == "case" and {*given[1::2], given[-1]} == {term.type}:
        return _case
    if name in _COMPARISONS and given[0] == given[1]:
        return partial(_compared, _COMPARISONS[name])
    if name == "IS NOT DISTINCT FROM" and given[0] == given[1]:
        return _same
    raise UnsupportedError(f"{name} of {', '.join(given)}")


def _casts_exactly(before: str, after: str) -> bool:
    """Whether Arrow gives what DuckDB does, or else raises."""
    return before == after or (before in (*_INTEGERS, "BOOLEAN") and after in (*_INTEGERS, "DOUBLE"))


def _call(name: str, *values: ArrowValues) -> ArrowValues:
    return pc.call_function(name, values)


def _cast(type: str, x: ArrowValues) -> ArrowValues:
    return pc.call_function("cast", [x], _CASTS[type])


def _folded(name: str, result: ArrowValues, *others: ArrowValues) -> ArrowValues:
    for other in others:
        result = _call(name, result, other)
    return result


def _case(*parts: ArrowValues) -> ArrowValues:
    """Conditions and results by turns, and then the result for the other rows."""
    result = parts[-1]
    for at in reversed(range(0, len(parts) - 1, 2)):
        result = _call("if_else", _call("coalesce", parts[at], _FALSE), parts[at + 1], result)
    return result


def _compared(name: str, left: ArrowValues, right: ArrowValues) -> ArrowValues:
    for x in (left, right):
        if pa.types.is_floating(x.type) and pc.any(pc.is_nan(x)).as_py():
            raise UndecidedError("a comparison with NaN, which is DuckDB's largest number")
    return _call(name, left, right)


def _indicators(categories: Collection[str], text: ArrowValues) -> list[pa.Array]:
    if isinstance(text, pa.Scalar):
        raise UndecidedError("a comparison of two constants")
    found = pc.call_function("index_in", [text], pc.SetLookupOptions(pa.array(list(categories), pa.string())))
    codes = _call("coalesce", found, _NO_CODE).to_numpy()
    marks = pa.array((codes == np.arange(len(categories), dtype=np.int32)[:, None]).view(np.int8).ravel())
    rows = len(text)
    return [marks.slice(at * rows, rows) for at in range(len(categories))]


def _same(left: ArrowValues, right: ArrowValues) -> ArrowValues:
    equal = _compared("equal", left, right)
    if isinstance(equal, pa.Array) and not equal.null_count:
        return equal
    return _call("coalesce", equal, _call("and", _call("is_null", left), _call("is_null", right)))
