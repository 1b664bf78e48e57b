"""Numbers between NumPy and Arrow, by their buffers. pyarrow's own conversions import pandas, which is slow."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def to_numpy(column: pa.Array, dtype: Any) -> NDArray[Any]:
    """A column of numbers or times, which may be read-only. What stands in the place of a NULL is arbitrary."""
    if not (count := len(column)):
        return np.empty(0, dtype)
    own = _dtype_of(column.type)
    return np.frombuffer(column.buffers()[1], own, count, own.itemsize * column.offset).astype(dtype, copy=False)


@cache  # a function in a query converts every 2,048 rows
def _dtype_of(type: pa.DataType) -> np.dtype[Any]:
    kind = "f" if pa.types.is_floating(type) else "u" if pa.types.is_unsigned_integer(type) else "i"
    return np.dtype(f"{kind}{type.byte_width}")


def not_null(column: pa.Array) -> NDArray[np.bool_]:
    if not column.null_count:
        return np.ones(len(column), np.bool_)
    skipped, spare = divmod(column.offset, 8)
    packed = np.frombuffer(column.buffers()[0], np.uint8, offset=skipped)
    return np.unpackbits(packed, count=spare + len(column), bitorder="little")[spare:].view(np.bool_)


def to_arrow(values: NDArray[Any], is_valid: NDArray[np.bool_] | None = None) -> pa.Array:
    """A vector of numbers, with NULL where `is_valid` is false."""
    valid = None if is_valid is None else pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    buffers = [valid, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def in_one_piece(column: pa.ChunkedArray) -> pa.Array:
    """`combine_chunks` would copy even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def taken(rows: Any, positions: NDArray[np.integer]) -> Any:
    """Some rows of an Arrow array or batch."""
    return rows.take(to_arrow(positions))
