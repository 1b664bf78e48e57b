"""Expressions that run Python over whole Arrow batches, for what SQL cannot say or says slowly."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fstore.api.expression import Expression, expression, joined, sql

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Floats = NDArray[np.float64]

_MOST_SQL_TERMS = 120
"""A linear map with more products than this plans and runs faster as a matrix product."""


@dataclass(frozen=True, eq=False)
class ArrowFunction:
    """A Python function over Arrow arrays, which the engine registers with DuckDB."""

    make: Callable[[DuckDBPyConnection], Callable[..., Any]]
    """Returns the function, given the connection that will call it."""
    parameters: tuple[str, ...]
    returns: str
    name: str = field(default_factory=lambda: f"fstore_udf_{uuid.uuid4().hex[:12]}")

    def __call__(self, *arguments: Expression, as_sql: Callable[[], Expression] | None = None) -> Expression:
        typed = (argument.cast(type) for argument, type in zip(arguments, self.parameters, strict=True))
        parts = joined(f"{self.name}(", typed, ", ", ")").parts
        return Expression(parts, "function", type=self.returns, payload=self, as_sql=as_sql)


def arrow_function(function: Callable[..., Any], *arguments: Expression, returns: str) -> Expression:
    """Call `function` with one `pyarrow.Array` per argument, about 2,048 rows at a time, from several threads.

    It returns an Arrow array of the DuckDB type `returns`, and is handed NULLs too. Each argument's type must be
    known: an operator's inputs are, and `.cast(...)` settles any other.
    """
    parameters = tuple(argument.type for argument in arguments if argument.type)
    if len(parameters) < len(arguments):
        raise TypeError("arrow_function needs the type of each argument: call .cast(...) on it")
    return ArrowFunction(lambda _: function, parameters, returns)(*arguments)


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

    def over_arrow(packed: pa.Array) -> pa.Array:
        matrix = floats(packed.flatten()).reshape(len(packed), len(inputs))
        complete = None if with_missing or not packed.values.null_count else ~np.isnan(matrix).any(axis=1)
        if complete is None:
            result = function(matrix)
        else:
            result = np.full((len(matrix), width), np.nan)
            if complete.any():
                result[complete] = function(matrix[complete]).reshape(-1, width)
        columns = np.ascontiguousarray(np.reshape(result, (len(matrix), width)).T, dtype=np.float64)
        return pa.StructArray.from_arrays([arrow(values) for values in columns], names)

    names = [f"c{index}" for index in range(width)]
    packed = joined("array_value(", (x.cast("DOUBLE") for x in inputs), ", ", ")", f"DOUBLE[{len(inputs)}]")
    result = arrow_function(over_arrow, packed, returns=f"STRUCT({', '.join(f'{name} DOUBLE' for name in names)})")
    return [sql("struct_extract({}, {})", result, name, type="DOUBLE") for name in names]


def linear(
    inputs: Sequence[Expression], matrix: Floats, *, centre: Floats | None = None, offset: Floats | None = None
) -> list[Expression]:
    """The columns of `(inputs - centre) @ matrix + offset`, as SQL when small and as a matrix product when not."""
    width = matrix.shape[1]

    def spelt(index: int) -> Expression:
        centred = inputs if centre is None else [x - float(mean) for x, mean in zip(inputs, centre, strict=True)]
        total = _sum([x * float(weight) for x, weight in zip(centred, matrix[:, index], strict=True)])
        return total if offset is None else total + float(offset[index])

    def product(rows: Floats) -> Floats:
        # einsum sums each row in a fixed order, so a row alone gives the same bits as in a batch; BLAS does not.
        result: Floats = np.einsum("ij,kj->ik", rows if centre is None else rows - centre, transposed)
        return result if offset is None else result + offset

    if matrix.size <= _MOST_SQL_TERMS:
        return [spelt(index) for index in range(width)]
    transposed = np.ascontiguousarray(matrix.T)
    return [
        Expression(output.parts, type="DOUBLE", as_sql=lambda index=index: spelt(index))  # type: ignore[misc]
        for index, output in enumerate(matrix_function(product, inputs, width))
    ]


def _sum(terms: Sequence[Expression]) -> Expression:
    """Add as a balanced tree: DuckDB nests expressions 1,000 deep at most."""
    if len(terms) <= 16:
        return joined("", terms, " + ", "", "DOUBLE") if terms else expression(0.0)
    return _sum(terms[: len(terms) // 2]) + _sum(terms[len(terms) // 2 :])


def floats(array: pa.Array) -> Floats:
    """An Arrow array of doubles as NumPy's, with NaN for NULL. It may be read-only."""
    if not len(array):
        return np.empty(0)
    # Straight from the buffers: pyarrow's own conversion imports pandas, which takes longer than most fits.
    valid, data = array.buffers()
    values = np.frombuffer(data, np.float64, len(array), 8 * array.offset)
    if not array.null_count:
        return values
    bits = np.unpackbits(np.frombuffer(valid, np.uint8), bitorder="little")[array.offset : array.offset + len(array)]
    return np.where(bits.view(bool), values, np.nan)


def arrow(values: Floats) -> pa.Array:
    """A NumPy vector of doubles as Arrow's, with NULL for NaN."""
    values = np.ascontiguousarray(values, dtype=np.float64)
    valid = pa.py_buffer(np.packbits(~np.isnan(values), bitorder="little"))
    return pa.Array.from_buffers(pa.float64(), len(values), [valid, pa.py_buffer(values)])
