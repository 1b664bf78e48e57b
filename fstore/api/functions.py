"""Expressions that run Python over whole Arrow batches, for what SQL cannot say or says slowly."""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fstore.api.arrays import not_null, to_arrow, to_numpy
from fstore.api.expression import Expression, joined, present, sql
from fstore.api.maths import total

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Floats = NDArray[np.float64]

ANY = "ANY"
"""In the place of a parameter's type: the argument comes as it is."""
_MOST_SQL_TERMS = 120
"""A linear map with more products than this plans and runs faster as a matrix product."""
_TILE = 64
"""BLAS picks its order of summing by shape. Always given this many rows, it treats a row alone as in a batch."""


@dataclass(frozen=True, eq=False)
class ArrowFunction:
    """A Python function over Arrow arrays, which the engine registers with DuckDB."""

    make: Callable[[DuckDBPyConnection], Callable[..., Any]]
    """Returns the function, given the connection that will call it."""
    parameters: tuple[str, ...]
    returns: str
    name: str = field(default_factory=lambda: f"fstore_udf_{uuid.uuid4().hex[:12]}")
    make_for_row: Callable[[DuckDBPyConnection], Callable[..., Any]] | None = None
    """Like `make`, for a function over one row's Python values. Without it, a row is wrapped in arrays."""
    hints: int = 0
    """How many of the first arguments only speed up a batch. The function for one row does not get them."""

    def __call__(self, *arguments: Expression, as_sql: Callable[[], Expression] | None = None) -> Expression:
        typed = [argument.cast(type) for argument, type in zip(arguments, self.parameters, strict=True)]
        # A hint is written in place. If calls shared it, it would become a column, which one row would compute too.
        hints = (part for hint in typed[: self.hints] for part in (*hint.parts, ", "))
        parts = (f"{self.name}(", *hints, *joined("", typed[self.hints :], ", ", ")").parts)
        return Expression(parts, "function", type=self.returns, payload=self, as_sql=as_sql)


def arrow_function(
    function: Callable[..., Any], *arguments: Expression, returns: str, for_row: Callable[..., Any] | None = None
) -> Expression:
    """Call `function` with one `pyarrow.Array` per argument, about 2,048 rows at a time, from several threads.

    It returns an Arrow array of the DuckDB type `returns`, and is handed NULLs too. Each argument's type must be
    known: an operator's inputs are, and `.cast(...)` settles any other. `for_row` does the same for one row's Python
    values, which saves a compiled view the arrays.
    """
    parameters = tuple(argument.type for argument in arguments if argument.type)
    if len(parameters) < len(arguments):
        raise TypeError("arrow_function needs the type of each argument: call .cast(...) on it")
    return ArrowFunction(lambda _: function, parameters, returns, make_for_row=for_row and (lambda _: for_row))(
        *arguments
    )


def matrix_function(
    function: Callable[[Floats], NDArray[Any]],
    inputs: Sequence[Expression],
    width: int,
    *,
    with_missing: bool = False,
) -> list[Expression]:
    """Map a C-ordered matrix of rows by inputs to one of rows by `width`, and return its DOUBLE columns.

    A row with a missing input is not passed, and gets NULLs; `with_missing` passes it with NaN instead.
    NaN in the result becomes NULL.
    """

    def over_columns(columns: Floats) -> NDArray[Any]:
        return np.reshape(function(_transposed(columns)), (columns.shape[1], width)).T

    return _column_function(over_columns, inputs, width, with_missing)


def _column_function(
    function: Callable[[Floats], NDArray[Any]], inputs: Sequence[Expression], width: int, with_missing: bool = False
) -> list[Expression]:
    """`matrix_function` in DuckDB's own layout: from inputs by rows to `width` by rows."""

    def over_arrow(packed: pa.Array) -> pa.Array:
        columns, complete = stacked(pa.RecordBatch.from_struct_array(packed))
        if complete is None or with_missing:
            result = function(columns)
        else:
            result = np.full((width, len(packed)), np.nan)
            if complete.any():
                result[:, complete] = function(columns.compress(complete, axis=1))
        whole = arrow(result.ravel())
        return pa.StructArray.from_arrays([whole.slice(at * len(packed), len(packed)) for at in range(width)], names)

    def over_row(packed: dict[str, float | None]) -> dict[str, float | None]:
        values = [x if x is not None and math.isfinite(x) else math.nan for x in packed.values()]
        if not with_missing and any(map(math.isnan, values)):
            return dict.fromkeys(names)
        result = function(np.array(values).reshape(-1, 1)).ravel().tolist()
        return {name: None if x != x else float(x) for name, x in zip(names, result, strict=True)}

    def struct(size: int) -> str:
        return f"STRUCT({', '.join(f'c{index} DOUBLE' for index in range(size))})"

    names = [f"c{index}" for index in range(width)]
    # A struct only points at its columns. DuckDB takes ten times as long to interleave them in an array.
    packed = joined("row(", map(unguarded, inputs), ", ", ")", struct(len(inputs)))
    result = ArrowFunction(
        lambda _: over_arrow, (struct(len(inputs)),), struct(width), make_for_row=lambda _: over_row
    )(packed)
    return [sql("struct_extract({}, {})", result, name, type="DOUBLE") for name in names]


def linear(
    inputs: Sequence[Expression], matrix: Floats, *, centre: Floats | None = None, offset: Floats | None = None
) -> list[Expression]:
    """The columns of `(inputs - centre) @ matrix + offset`, as SQL when small and as a matrix product when not."""
    width = matrix.shape[1]

    def spelt(index: int) -> Expression:
        centred = inputs if centre is None else [x - float(mean) for x, mean in zip(inputs, centre, strict=True)]
        summed = total([x * float(weight) for x, weight in zip(centred, matrix[:, index], strict=True)])
        return summed if offset is None else summed + float(offset[index])

    def product(columns: Floats) -> Floats:
        count = columns.shape[1]
        padded = np.empty((len(inputs), count + -count % _TILE))
        np.subtract(columns, 0.0 if centre is None else centre[:, None], out=padded[:, :count])
        padded[:, count:] = 0
        result = np.empty((width, padded.shape[1]))
        np.matmul(transposed, _tiles(padded), out=_tiles(result))
        return result[:, :count] if offset is None else result[:, :count] + offset[:, None]

    if matrix.size <= _MOST_SQL_TERMS:
        return [spelt(index) for index in range(width)]
    transposed = np.ascontiguousarray(matrix.T)
    return [
        Expression(output.parts, type="DOUBLE", as_sql=lambda index=index: spelt(index))  # type: ignore[misc]
        for index, output in enumerate(_column_function(product, inputs, width))
    ]


def _tiles(columns: Floats) -> Floats:
    return columns.reshape(len(columns), -1, _TILE).swapaxes(0, 1)


def _transposed(columns: Floats) -> Floats:
    """A C-ordered transpose. Taking a cache line's worth of columns at a time is twice as fast when there are many."""
    rows = np.empty(columns.shape[::-1])
    step = 8 if len(columns) > 32 else 32
    for start in range(0, len(columns), step):
        rows[:, start : start + step] = columns[start : start + step].T
    return rows


def unguarded(x: Expression) -> Expression:
    """A number as DOUBLE, less the SQL that turns NaN and infinity into NULL: `stacked` does that far faster."""
    x = x.cast("DOUBLE")
    inner = x.parts[1] if len(x.parts) > 1 else None
    return inner.cast("DOUBLE") if isinstance(inner, Expression) and x == present(inner, "DOUBLE") else x


def as_matrix(batch: pa.RecordBatch) -> Floats:
    """Arrow doubles copied to a matrix of rows by columns, each column contiguous, with NaN for NULL."""
    return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False).to_numpy())


def stacked(batch: pa.RecordBatch) -> tuple[Floats, NDArray[np.bool_] | None]:
    """Arrow doubles as a matrix of columns by rows, NaN where missing; and if any is, which rows are whole."""
    columns = as_matrix(batch).T
    finite = np.isfinite(columns)
    if finite.all():
        return columns, None
    return np.where(finite, columns, np.nan), np.asarray(finite.all(axis=0))


def floats(array: pa.Array) -> Floats:
    """An Arrow array of doubles as NumPy's, with NaN for NULL. It may be read-only."""
    values = to_numpy(array, np.float64)
    return np.where(not_null(array), values, np.nan) if array.null_count else values


def arrow(values: Floats) -> pa.Array:
    """A NumPy vector of doubles as Arrow's, with NULL for NaN."""
    values = np.ascontiguousarray(values, dtype=np.float64)
    is_nan = values != values
    return to_arrow(values, ~is_nan if np.count_nonzero(is_nan) else None)  # quicker than any() on a small batch
