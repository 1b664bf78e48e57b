"""Aggregating many columns of few rows as one long column, since binding an aggregate costs more than such rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fstore.api.arrays import to_arrow
from fstore.api.expression import Expression
from fstore.engine.database import Database
from fstore.engine.render import Layers
from fstore.engine.shapes import constant_type, filled, shape_of

LEAST_COLUMNS = 24
_MOST_ROWS, _MOST_VALUES = 1 << 13, 1 << 23
_MOST_SHAPES = 4
"""In one stack. A further shape saves a query, and costs each value of the stack a comparison."""
_SAME_IN_ARROW = {"DOUBLE", "FLOAT", "BIGINT", "INTEGER", "SMALLINT", "TINYINT", "BOOLEAN"}

Request = tuple[str, tuple[Expression, ...]]
"""An aggregate's template, and what fills its braces."""
ColumnReader = Callable[[Sequence[Expression], int], pa.Table]
"""Gives a column for each expression, in no more than so many rows."""
_Shape = tuple[str, tuple[str, ...]]
"""Text with slots, and for each slot the name of the long column that fills it."""
_Members = dict[Expression, list[Expression]]
"""Some expressions of one shape, and what fills its slots in each."""


@dataclass(frozen=True)
class _Stack:
    """What one query aggregates: expressions of one type, of which the same aggregates are wanted."""

    templates: Sequence[str]
    shapes: Mapping[_Shape, _Members]

    @property
    def members(self) -> _Members:
        return {value: arguments for members in self.shapes.values() for value, arguments in members.items()}


class Stacker:
    """Aggregates one set of rows, again and again. It keeps the columns that it last read."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._columns: dict[Expression, pa.Array] = {}
        self._count: int | None = None
        """Of the rows last read, which stop just beyond `_MOST_ROWS`."""

    def aggregates(self, wanted: Mapping[Expression, Sequence[str]], read: ColumnReader) -> dict[Request, object]:
        """Those aggregates, of the templates wanted for each expression, that are quicker this way. It may be none."""
        if self._count is not None and not self._columns:  # the rows were too many, or none
            return {}
        stacks = [stack for stack in _stacks(wanted, self._database) if len(stack.members) >= LEAST_COLUMNS]
        nodes = (node for stack in stacks for arguments in stack.members.values() for node in arguments)
        if not (needed := dict.fromkeys(node for node in nodes if node.kind != "constant")):
            return {}
        if not needed.keys() <= self._columns.keys():
            self._read(list(needed), read, min(_MOST_ROWS, _MOST_VALUES // max(len(needed), len(wanted))))
        if not self._columns:
            return {}
        answers: dict[Request, object] = {("count(*)", ()): self._count}
        for stack in stacks:
            for value, row in zip(stack.members, self._aggregate(stack), strict=False):
                for template, answer in zip(stack.templates, row, strict=True):
                    answers[template, (value,)] = answer
        return answers

    def _read(self, values: Sequence[Expression], read: ColumnReader, most: int) -> None:
        rows = read(values, most + 1)
        self._count, self._columns = len(rows), {}
        if 0 < len(rows) <= most:
            # One thread reads each chunk, so a column is summed in the order of its rows, as it would be by itself.
            chunks = (column.chunk(0) for column in rows.combine_chunks().columns)
            self._columns = dict(zip(values, chunks, strict=True))

    def _aggregate(self, stack: _Stack) -> list[tuple[object, ...]]:
        """A row of aggregates for each member, or no rows if shapes that were declared as doubles are not."""
        slots: list[dict[str, Expression]] = []
        cases = []  # the SQL of each shape, and the place at which its members end
        for (text, names), members in stack.shapes.items():
            slots += (dict(zip(names, arguments, strict=True)) for arguments in members.values())
            cases.append((len(slots), filled(text, names)))
        *others, (_, value) = cases
        where = ""
        if others:
            value = f"CASE {' '.join(f'WHEN place < {end} THEN {sql}' for end, sql in others)} ELSE {value} END"
            where = " WHERE " + " AND ".join(f"typeof({sql}) = 'DOUBLE'" for _, sql in cases)
        columns = {"place": self._repeated(np.arange(len(slots), dtype=np.min_scalar_type(len(slots))))}
        for name in dict.fromkeys(name for _, names in stack.shapes for name in names):
            columns[name] = self._long_column([own.get(name) for own in slots])
        with self._database.resources.holding():
            table = self._database.stage(pa.Table.from_arrays(list(columns.values()), list(columns)))
            rows = self._database.rows(f"""
                SELECT place, {", ".join(template.format("value") for template in stack.templates)}
                FROM (SELECT place, {value} AS value FROM {table}{where})
                GROUP BY place""")
        return [row[1:] for row in sorted(rows)]  # DuckDB takes longer to set up a sort

    def _long_column(self, nodes: Sequence[Expression | None]) -> pa.Array | pa.ChunkedArray:
        """A member whose shape lacks the slot never reads it, so another member's values stand in."""
        stand_in = next(node for node in nodes if node is not None)
        filling = [stand_in if node is None else node for node in nodes]
        if stand_in.kind == "constant":
            return self._repeated(np.array([node.payload for node in filling], float))
        return pa.chunked_array([self._columns[node] for node in filling])

    def _repeated(self, values: NDArray[Any]) -> pa.Array:
        """Each value once for each row."""
        return to_arrow(np.repeat(values, self._count or 0))


def _stacks(wanted: Mapping[Expression, Sequence[str]], database: Database) -> Iterator[_Stack]:
    """The expressions that can be stacked. Only doubles share a stack with other shapes, as CASE gives one type."""
    columns = Layers(wanted, database).names
    alike: dict[tuple[tuple[str, ...], _Shape | None], dict[_Shape, _Members]] = {}
    for value, templates in wanted.items():
        text, arguments = shape_of(value, columns)
        slots = [(node.kind == "constant", constant_type(node) or node.type) for node in arguments]
        if any(not is_constant for is_constant, _ in slots) and all(type in _SAME_IN_ARROW for _, type in slots):
            names = (f"{'constant' if is_constant else type}_{at}" for at, (is_constant, type) in enumerate(slots))
            shape = text, tuple(names)
            shapes = alike.setdefault((tuple(templates), None if value.type == "DOUBLE" else shape), {})
            shapes.setdefault(shape, {})[value] = arguments
    for (templates, _), shapes in alike.items():
        commonest = sorted(shapes.items(), key=lambda pair: -len(pair[1]))
        for start in range(0, len(commonest), _MOST_SHAPES):
            yield _Stack(templates, dict(commonest[start : start + _MOST_SHAPES]))
