"""Rows that come from Python."""

import os
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from fstore.api.errors import Error
from fstore.engine.database import BATCH_ROWS, errors_at
from fstore.views.records import Records, checked_records, from_records
from fstore.views.session import Session


def register(name: str, frame: Any, session: Session) -> None:
    if session.names.is_view(name):
        raise Error(f"{name} is a feature view. Register the frame under another name.")
    with errors_at(name):
        session.database.connection.register(name, scannable(frame))
    session.names.frames.add(name.lower())
    session.names.copies.pop(name.lower(), None)


def new_rows(rows: Any, session: Session) -> str | Path | Records:
    """A path or dicts as they are, and a frame as a SELECT."""
    if isinstance(rows, list | tuple):
        return checked_records(rows)
    if isinstance(rows, str | os.PathLike):
        return Path(rows).absolute()
    return f"SELECT * FROM {session.database.stage(scannable(rows))}"


def is_in_memory(rows: Any) -> bool:
    """Whether they are a frame whose length is known without reading anything."""
    return isinstance(rows, pa.Table | pa.RecordBatch) or (
        type(rows).__name__ == "DataFrame" and hasattr(rows, "__len__")
    )


def scannable(frame: Any) -> Any:
    """Something that DuckDB can read more than once, as fitting does."""
    if isinstance(frame, list | tuple):
        frame = from_records(checked_records(frame))
    elif isinstance(frame, duckdb.DuckDBPyRelation):  # it may belong to another connection
        frame = frame.to_arrow_table()
    elif isinstance(frame, pa.RecordBatchReader):
        frame = frame.read_all()
    elif type(frame).__module__.partition(".")[0] == "pandas" and hasattr(frame, "columns"):
        frame = _with_plain_columns(frame)
    if isinstance(frame, pa.Table) and len(frame) > BATCH_ROWS:  # DuckDB gives each chunk to one thread
        return pa.Table.from_batches(frame.to_batches(BATCH_ROWS), frame.schema)
    if type(frame).__module__.partition(".")[0] not in ("pandas", "polars", "pyarrow") and not hasattr(
        frame, "__arrow_c_stream__"
    ):
        raise Error(f"rows must be a pandas, Polars or Arrow frame, or a list of dicts, not {type(frame).__name__}.")
    return frame


def _with_plain_columns(frame: Any) -> Any:
    """Replace the columns whose types only pandas has. The caller's frame is left as it is."""
    odd = [at for at, dtype in enumerate(frame.dtypes) if _only_in_pandas(dtype)]
    if odd:
        frame = frame.copy(deep=False)
    for at in odd:
        frame.isetitem(at, _plain(frame.iloc[:, at]))
    return frame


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
