"""Reading operators' sparse outputs: lists of set positions, and structs of `indices` and `weights`."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fstore.api.functions import Floats


def sparse_parts(column: pa.Array) -> tuple[NDArray[Any], Floats, NDArray[Any]]:
    """All the rows' positions, their weights, and where each row starts. A missing row has none."""
    lists, *weights = column.flatten() if pa.types.is_struct(column.type) else [column]
    positions = lists.flatten().to_numpy()
    starts = np.append(0, np.cumsum(lists.value_lengths().fill_null(0).to_numpy()))
    return positions, weights[0].flatten().to_numpy() if weights else np.ones(len(positions)), starts
