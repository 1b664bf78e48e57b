"""Rows that come from Python."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from fstore.api import types
from fstore.api.errors import Error, require
from fstore.api.quoting import identifier
from fstore.engine.database import BATCH_ROWS, Database, errors_at
from fstore.values.durations import as_counts, as_interval, with_intervals
from fstore.views.records import DictRows, checked_records, from_records
from fstore.views.session import Session

_NOT_IN_ARROW = ("HUGEINT", "UHUGEINT", "TIME WITH TIME ZONE", "BIT")


def register(name: str, frame: Any, session: Session) -> None:
    if session.names.is_view(name):
        raise Error(f"{name} is a feature view. Register the frame under another name.")
    with errors_at(name):
        session.database.connection.register(name, scannable(frame, session.database.connection))
    session.names.frames.add(name.lower())
    session.names.copies.pop(name.lower(), None)
    session.names.temporary_views.pop(name.lower(), None)


def new_rows(rows: Any, database: Database) -> str | Path | DictRows:
    """A path or dicts as they are, and a frame as a SELECT."""
    if isinstance(rows, list | tuple):
        return checked_records(rows)
    if isinstance(rows, str | os.PathLike):
        return Path(rows).absolute()
    return f"SELECT * FROM {database.stage(scannable(rows, database.connection))}"


def is_in_memory(rows: Any) -> bool:
    """Whether they are a frame whose length is known without reading anything."""
    return isinstance(rows, pa.Table | pa.RecordBatch) or (
        type(rows).__name__ == "DataFrame" and hasattr(rows, "__len__")
    )


def scannable(frame: Any, connection: duckdb.DuckDBPyConnection) -> Any:
    """Something that DuckDB can read more than once, as fitting does, with each value as the frame has it."""
    if isinstance(frame, list | tuple):
        frame = from_records(checked_records(frame))
    elif isinstance(frame, duckdb.DuckDBPyRelation):  # it may belong to another connection
        return _copied(frame, connection)
    elif isinstance(frame, pa.RecordBatchReader):
        frame = frame.read_all()
    library = type(frame).__module__.partition(".")[0]
    if library == "pandas" and hasattr(frame, "columns"):
        return _from_pandas(frame, connection)
    if library not in ("pandas", "polars", "pyarrow") and not hasattr(frame, "__arrow_c_stream__"):
        raise Error(f"rows must be a pandas, Polars or Arrow frame, or a list of dicts, not {type(frame).__name__}.")
    if is_in_memory(frame) and "duration" in str(getattr(frame, "schema", "")).lower():
        table = pa.table(frame)
        items = {at: with_intervals(f"#{at + 1}", field.type, field.name) for at, field in enumerate(table.schema)}
        counts = table.cast(pa.schema([(field.name, as_counts(field.type)) for field in table.schema]))
        return _with_items(connection.from_arrow(_in_chunks(counts)), items)
    return _in_chunks(frame) if isinstance(frame, pa.Table) else frame


def _in_chunks(table: pa.Table) -> pa.Table:
    """DuckDB gives each chunk to one thread."""
    return pa.Table.from_batches(table.to_batches(BATCH_ROWS), table.schema) if len(table) > BATCH_ROWS else table


def _with_items(rows: duckdb.DuckDBPyRelation, items: Mapping[int, str]) -> duckdb.DuckDBPyRelation:
    """The rows with other SQL for the columns at some positions."""
    named = (f"{items.get(at, f'#{at + 1}')} AS {identifier(name)}" for at, name in enumerate(rows.columns))
    return rows.project(", ".join(named))


def _copied(rows: duckdb.DuckDBPyRelation, connection: duckdb.DuckDBPyConnection) -> Any:
    """By way of Arrow, with text for the types that it would change."""
    changed = {at: type for at, type in enumerate(map(types.parse, map(str, rows.types))) if type.holds(*_NOT_IN_ARROW)}
    if not changed:
        return _in_chunks(rows.to_arrow_table())
    texts = {at: type.with_text_for(lambda part: part.name in _NOT_IN_ARROW) for at, type in changed.items()}
    table = _with_items(rows, {at: f"CAST(#{at + 1} AS {text})" for at, text in texts.items()}).to_arrow_table()
    restored = {at: f"CAST(#{at + 1} AS {type})" for at, type in changed.items()}
    return _with_items(connection.from_arrow(_in_chunks(table)), restored)


def _from_pandas(frame: Any, connection: duckdb.DuckDBPyConnection) -> Any:
    """Replace the columns that DuckDB would refuse or change. The caller's frame is left as it is."""
    columns, items = {}, {}
    for at, dtype in enumerate(frame.dtypes):
        if _only_in_pandas(dtype):
            columns[at] = _plain(frame.iloc[:, at])
        elif dtype.kind == "m":
            column = frame.iloc[:, at]
            counts = pa.array(column, from_pandas=True).cast(pa.int64())
            columns[at] = counts.to_pandas(types_mapper=lambda _: require("pandas", "pandas").Int64Dtype()).array
            items[at] = as_interval(f"#{at + 1}", column.dt.unit, str(column.name))
        elif getattr(dtype, "tz", None) and dtype.unit == "ns" and frame.iloc[:, at].dt.nanosecond.any():
            columns[at], items[at] = frame.iloc[:, at].dt.tz_convert(None), f"CAST(#{at + 1} AS TIMESTAMPTZ_NS)"
        elif dtype.name == "object":
            _refuse_rounding(frame.iloc[:, at])
    if columns:
        frame = frame.copy(deep=False)
    for at, column in columns.items():
        frame.isetitem(at, column)
    return _with_items(connection.from_df(frame), items) if items else frame


def _refuse_rounding(column: Any) -> None:
    """DuckDB makes a DOUBLE of a column of objects that are whole numbers and floats."""
    if require("pandas", "pandas").api.types.infer_dtype(column) == "mixed-integer-float":
        for value in column:
            if isinstance(value, int) and float(value) != value:
                raise Error(f"{column.name} holds fractions and {value}, which a DOUBLE would round. Make it text.")


def _only_in_pandas(dtype: Any) -> bool:
    if type(dtype).__name__ == "CategoricalDtype":
        return _only_in_pandas(dtype.categories.dtype)
    return type(dtype).__name__ in ("PeriodDtype", "IntervalDtype", "SparseDtype", "Float16DType")


def _plain(column: Any) -> Any:
    """A period becomes its start, and an interval its text, in the intervals' order."""
    match type(column.dtype).__name__:
        case "SparseDtype":
            return column.sparse.to_dense()
        case "PeriodDtype":
            return column.dt.to_timestamp()
        case "Float16DType":
            return column.astype("float32")
        case "CategoricalDtype" if type(column.dtype.categories.dtype).__name__ != "IntervalDtype":
            return _plain(column.astype(column.dtype.categories.dtype))
    return column.astype("category").cat.rename_categories(str)
