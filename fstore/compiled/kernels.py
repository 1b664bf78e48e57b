"""An operator's Python function, called for one row with no DuckDB in between."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from fstore.api.functions import ArrowFunction
from fstore.engine.database import Database, empty


def for_one_row(function: ArrowFunction, database: Database) -> Callable[..., Any]:
    if function.make_for_row:
        return function.make_for_row(database.connection)
    body = function.make(database.connection)
    declared = {f"c{at}": type for at, type in enumerate((*function.parameters, function.returns))}
    *parameters, returns = database.arrow(empty(declared)).schema.types

    def call(*values: Any) -> Any:
        result = body(*(pa.array([value], type) for value, type in zip(values, parameters, strict=True)))
        if not isinstance(result, pa.Array | pa.ChunkedArray):
            result = pa.array(result)
        [value] = (result if result.type == returns else result.cast(returns)).to_pylist()
        return tuple(value) if value is not None and pa.types.is_fixed_size_list(returns) else value

    return call
