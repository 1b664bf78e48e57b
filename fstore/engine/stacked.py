"""Aggregating many columns of few rows as one long column, since binding an aggregate costs more than such rows."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from fstore.api.expression import Expression
from fstore.api.functions import arrow
from fstore.engine.database import Database
from fstore.engine.render import Layers
from fstore.engine.shapes import constant_type, filled, shape_of

LEAST_COLUMNS = 24
_MOST_ROWS, _MOST_VALUES = 1 << 13, 1 << 23
_SAME_IN_ARROW = {"DOUBLE", "FLOAT", "BIGINT", "INTEGER", "SMALLINT", "TINYINT", "BOOLEAN"}

Request = tuple[str, tuple[Expression, ...]]
"""An aggregate's template, and what fills its braces."""
ColumnReader = Callable[[Sequence[Expression], int], pa.Table]
"""Gives a column for each expression, in no more than so many rows."""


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
        layers = Layers(wanted, self._database)
        alike: dict[tuple[str, tuple[str, ...], object], dict[Expression, list[Expression]]] = {}
        for value, templates in wanted.items():
            shape, arguments = shape_of(value, layers.names)
            slots = tuple((node.kind == "constant", constant_type(node) or node.type) for node in arguments)
            if arguments and all(type in _SAME_IN_ARROW for _, type in slots):
                alike.setdefault((shape, tuple(templates), slots), {})[value] = arguments
        alike = {key: members for key, members in alike.items() if len(members) >= LEAST_COLUMNS}
        nodes = (node for members in alike.values() for arguments in members.values() for node in arguments)
        if not (needed := dict.fromkeys(node for node in nodes if node in layers.names)):
            return {}
        if not needed.keys() <= self._columns.keys():
            self._read(list(needed), read, min(_MOST_ROWS, _MOST_VALUES // max(len(needed), len(wanted))))
        if not self._columns:
            return {}
        answers: dict[Request, object] = {("count(*)", ()): self._count}
        for (shape, templates, _), members in alike.items():
            for value, row in zip(members, self._aggregate(shape, templates, list(members.values())), strict=True):
                answers.update(((template, (value,)), answer) for template, answer in zip(templates, row, strict=True))
        return answers

    def _read(self, values: Sequence[Expression], read: ColumnReader, most: int) -> None:
        rows = read(values, most + 1)
        self._count, self._columns = len(rows), {}
        if 0 < len(rows) <= most:
            # One thread reads each chunk, so a column is summed in the order of its rows, as it would be by itself.
            chunks = (column.chunk(0) for column in rows.combine_chunks().columns)
            self._columns = dict(zip(values, chunks, strict=True))

    def _aggregate(
        self, shape: str, templates: Sequence[str], members: Sequence[Sequence[Expression]]
    ) -> list[tuple[object, ...]]:
        """A row of aggregates for each expression of one shape. `members` has what fills its slots in each."""
        slots = {f"s{at}": self._long_column(nodes) for at, nodes in enumerate(zip(*members, strict=True))}
        places = self._repeated(range(len(members)))
        with self._database.resources.holding():
            table = self._database.stage(pa.Table.from_arrays([places, *slots.values()], ["place", *slots]))
            rows = self._database.rows(f"""
                SELECT place, {", ".join(template.format("value") for template in templates)}
                FROM (SELECT place, {filled(shape, list(slots))} AS value FROM {table})
                GROUP BY place""")
        return [row[1:] for row in sorted(rows)]  # DuckDB takes longer to set up a sort

    def _long_column(self, nodes: Sequence[Expression]) -> pa.Array | pa.ChunkedArray:
        if nodes[0].kind == "constant":
            return self._repeated([node.payload for node in nodes])
        return pa.chunked_array([self._columns[node] for node in nodes])

    def _repeated(self, values: Sequence[float]) -> pa.Array:
        """Each value once for each row."""
        return arrow(np.repeat(np.array(values, float), self._count or 0))
