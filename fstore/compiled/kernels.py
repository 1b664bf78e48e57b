"""An operator's Python function, called for one row with no DuckDB in between."""

import datetime as dt
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from fstore.api.functions import ArrowFunction
from fstore.compiled.runtime import undecided
from fstore.engine.database import Database, empty


def for_one_row(function: ArrowFunction, types: Sequence[str], database: Database) -> Callable[..., Any]:
    """`types` are those of the arguments."""
    if function.make_for_row:
        return function.make_for_row(database.connection)
    body = function.make(database.connection)
    declared = {f"c{at}": type for at, type in enumerate((*types, function.returns))}
    *parameters, returns = database.arrow(empty(declared)).schema.types

    def call(*values: Any) -> Any:
        result = body(*(pa.array([value], type) for value, type in zip(values, parameters, strict=True)))
        if not isinstance(result, pa.Array | pa.ChunkedArray):
            result = pa.array(result)
        [value] = (result if result.type == returns else result.cast(returns)).to_pylist()
        if isinstance(value, pa.MonthDayNano):
            return undecided() if value.months else dt.timedelta(value.days, microseconds=value.nanoseconds // 1000)
        return tuple(value) if value is not None and pa.types.is_fixed_size_list(returns) else value

    return call
