"""An operator's Python function, called for one row with no DuckDB in between."""

import datetime as dt
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from fstore.api.functions import ArrowFunction
from fstore.compiled.runtime import undecided
from fstore.engine.database import Database, empty


def for_one_row(function: ArrowFunction, types: Sequence[str], database: Database) -> Callable[..., Any]:
    """`types` are those of the arguments."""
    make = function.make_for_row
    body = make(database.connection) if make else _in_arrays(function, types, database)
    if inspect.isbuiltin(body):  # a dict's `get`, which takes less time than `call` would
        return body

    def call(*values: Any) -> Any:
        try:
            return body(*values)
        except Exception:  # a plugin's or a user's code may raise anything, and DuckDB's route says where
            undecided()

    return call


def _in_arrays(function: ArrowFunction, types: Sequence[str], database: Database) -> Callable[..., Any]:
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
