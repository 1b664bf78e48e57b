"""Matrices as columns of fixed-size arrays."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Vectors = NDArray[np.float32]


def array_column(matrix: NDArray[Any], missing: NDArray[np.bool_]) -> pa.Array:
    """An array for each row, and NULL for the rows that are `missing`."""
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.ravel()), matrix.shape[1], mask=pa.array(missing))


def unit(vectors: Vectors) -> Vectors:
    """Each row at length 1. Zeros stay zeros."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1))
