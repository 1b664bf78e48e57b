"""A user's function as one that DuckDB and a compiled view can call."""

import datetime as dt
import inspect
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fstore.api.errors import Error
from fstore.api.functions import ArrowFunction, arrow, floats
from fstore.api.quoting import identifier, literal
from fstore.functions.finding import FileTexts
from fstore.functions.loading import described, load, place_of
from fstore.functions.signatures import PLAIN, FunctionParameter, signature_of
from fstore.values.comparing import is_close

_MAY_BE: list[tuple[Callable[[pa.DataType], bool], ...]] = [
    (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal),
    (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view, pa.types.is_dictionary),
    (pa.types.is_binary, pa.types.is_large_binary),
    (pa.types.is_boolean,),
    (pa.types.is_date, pa.types.is_timestamp),
    (pa.types.is_time,),
    (pa.types.is_duration, pa.types.is_interval),
    (pa.types.is_nested,),
]
"""A result is converted only within its family of types, and only where nothing is lost."""


def as_macro(name: str, files: FileTexts) -> tuple[ArrowFunction, str]:
    """The function for DuckDB, and the parameters and body of a macro that gives it its names and defaults."""
    signature = signature_of(load(name, files), name)
    is_plain = not signature.is_batch and signature.returns in PLAIN.values()
    is_plain = is_plain and all(one.kind in PLAIN for one in signature.parameters)
    # A worker is sent the text, and loads it for itself.
    function = ArrowFunction(
        partial(_over_arrow, name, files),
        tuple(one.type for one in signature.parameters),
        signature.returns,
        make_for_row=partial(_over_values, name, files) if is_plain else None,
    )
    function = replace(function, name=f"{function.name}_{name}")
    names = [identifier(one.name) for one in signature.parameters]
    declared = (
        name if one.default is inspect.Parameter.empty else f"{name} := {literal(one.default)}"
        for name, one in zip(names, signature.parameters, strict=True)
    )
    return function, f"({', '.join(declared)}) AS {function.name}({', '.join(names)})"


def _over_arrow(name: str, files: FileTexts, connection: duckdb.DuckDBPyConnection) -> Callable[..., pa.Array]:
    return _Caller(name, files, connection).over_arrow


def _over_values(name: str, files: FileTexts, connection: duckdb.DuckDBPyConnection) -> Callable[..., Any]:
    return _Caller(name, files, connection).over_values


class _Caller:
    def __init__(self, name: str, files: FileTexts, connection: duckdb.DuckDBPyConnection) -> None:
        self.name, self.body = name, load(name, files)
        self.signature = signature_of(self.body, name)
        self.parameters = self.signature.parameters
        self.required = [at for at, one in enumerate(self.parameters) if not one.allows_none]
        try:
            returns = connection.sqltype(self.signature.returns)
        except duckdb.Error:
            raise self._fault(f"cannot return {self.signature.returns}, which is no type of DuckDB's.") from None
        self.returns = connection.sql(f"SELECT NULL::{returns}").to_arrow_table().schema.types[0]
        self.plain_result = next((kind for kind, type in PLAIN.items() if type == self.signature.returns), None)
        self.is_known_row_wise = False

    def over_values(self, *values: Any) -> Any:
        if any(values[at] is None for at in self.required):
            return None
        result = self._one(values)
        if type(result) is self.plain_result and (type(result) is not int or abs(result) < 2**63):
            return result if result == result else None
        return self._typed([result])[0].as_py()

    def over_arrow(self, *columns: pa.Array) -> pa.Array:
        """The function sees only the rows in which no required argument is NULL."""
        if not (partly := [columns[at] for at in self.required if columns[at].null_count]):
            return self._over_rows(columns)
        whole = reduce(pc.and_, (column.is_valid() for column in partly))
        results = self._over_rows([column.filter(whole) for column in columns])
        is_whole = whole.to_numpy(zero_copy_only=False)
        return results.take(pa.array(np.cumsum(is_whole) - 1, mask=~is_whole))

    def _over_rows(self, columns: Sequence[pa.Array]) -> pa.Array:
        if not len(columns[0]):
            return pa.nulls(0, self.returns)
        if not self.signature.is_batch:
            return self._typed(
                [self._one(row) for row in zip(*map(self._values, self.parameters, columns), strict=True)]
            )
        results = self._batch(columns)
        if len(results) > 1 and not self.is_known_row_wise:
            self._require_row_wise(columns, results)
        return results

    def _values(self, parameter: FunctionParameter, column: pa.Array) -> list[Any]:
        type = column.type
        if parameter.kind is dt.datetime:
            if not (pa.types.is_timestamp(type) or pa.types.is_date(type) or pa.types.is_null(type)):
                raise self._fault(f"needs a timestamp for {parameter.name}, and is given {type}. Cast it.")
            values = column.cast(pa.timestamp("us"), safe=False).to_pylist()
            return [value and value.replace(tzinfo=dt.UTC) for value in values] if getattr(type, "tz", None) else values
        if pa.types.is_interval(type):  # as DuckDB's epoch() does, a month counts as 30 days
            return [
                value and dt.timedelta(30 * value.months + value.days, microseconds=value.nanoseconds // 1000)
                for value in column.to_pylist()
            ]
        return list(column.to_pylist())

    def _one(self, values: Sequence[Any]) -> Any:
        try:
            return self.body(*values)
        except (Exception, SystemExit) as error:
            raise self._failure(error, values) from error

    def _batch(self, columns: Sequence[pa.Array]) -> pa.Array:
        count = len(columns[0])
        try:
            results = self.body(*map(_array, self.parameters, columns))
        except (Exception, SystemExit) as error:
            if count > 1:  # the half that fails finds the row
                self._batch([column[: count // 2] for column in columns])
                self._batch([column[count // 2 :] for column in columns])
            raise self._failure(error, [column[0].as_py() for column in columns]) from error
        if not hasattr(results, "__len__") or getattr(results, "ndim", 1) == 0 or len(results) != count:
            raise self._fault(
                f"is given {count:,} rows, and returned {reprlib.repr(results)}. Return a value for each."
            )
        return self._typed(results)

    def _require_row_wise(self, columns: Sequence[pa.Array], results: pa.Array) -> None:
        """Batches are cut anywhere, and a request is a batch of one, so `x - x.mean()` would be skew."""
        for at in (0, len(results) // 2, len(results) - 1):
            together, alone = results[at].as_py(), self._batch([column[at : at + 1] for column in columns])[0].as_py()
            if not is_close(together, alone, relative=1e-4, absolute=1e-6):
                raise self._fault(
                    f"gives a row {reprlib.repr(together)} in a batch and {reprlib.repr(alone)} alone. Compute each "
                    "row from its own values, and leave statistics to an operator such as fe_scale or fe_agg."
                )
        self.is_known_row_wise = True

    def _typed(self, results: Any) -> pa.Array:
        """Results as the declared type, with NULL for NaN."""
        if isinstance(results, np.ndarray) and results.ndim > 1:
            results = results.tolist()
        if type(results) is np.ndarray and results.dtype == np.float64 and self.plain_result is float:
            return arrow(results)
        try:
            found = results if isinstance(results, pa.Array | pa.ChunkedArray) else pa.array(results, from_pandas=True)
            if pa.types.is_floating(found.type):
                found = pc.if_else(pc.is_nan(found), None, found)
            is_alike = any(
                all(any(test(one) for test in tests) for one in (found.type, self.returns)) for tests in _MAY_BE
            )
            if is_alike or found.null_count == len(found):
                is_inferred_badly = pa.types.is_interval(self.returns) or pa.types.is_map(self.returns)
                typed = pa.array(found.to_pylist(), self.returns) if is_inferred_badly else found
                return typed.cast(self.returns, safe=not pa.types.is_floating(self.returns))
        except (pa.ArrowException, OverflowError, TypeError):
            pass
        values = results.to_pylist() if isinstance(results, pa.Array | pa.ChunkedArray) else list(results)
        if len(values) > 1:  # each by itself finds the one at fault
            return pa.concat_arrays([self._typed([value]) for value in values])
        raise self._fault(
            f"is declared to return {self.signature.returns}, and returned the {type(values[0]).__name__} "
            f"{reprlib.repr(values[0])}. Change the annotation, or convert the value."
        )

    def _failure(self, error: BaseException, values: Sequence[Any]) -> Error:
        row = ", ".join(f"{one.name}={reprlib.repr(value)}" for one, value in zip(self.parameters, values, strict=True))
        return Error(f"{self.name}({row}) raised {described(error)}.").at(place_of(error) or self.signature.place)

    def _fault(self, text: str) -> Error:
        return Error(f"{self.name} {text}").at(self.signature.place)


def _array(parameter: FunctionParameter, column: pa.Array) -> Any:
    """A batch as the parameter wants it. Its dtype never depends on whether this batch has a NULL."""
    if parameter.kind is pa.Array:
        return column
    type = column.type
    if type == pa.float64():
        return floats(column).copy()  # the function may write to it
    is_whole = pa.types.is_integer(type) or pa.types.is_boolean(type) or pa.types.is_null(type)
    if pa.types.is_decimal(type) or (is_whole and parameter.allows_none):
        column = column.cast(pa.float64(), safe=False)
    return column.to_numpy(zero_copy_only=False, writable=True)
