"""Small batches through a simple view, over Arrow alone: opening DuckDB and binding would take most of the time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from fstore.compiled import UndecidedError
from fstore.compiled.batch import ARROW_TYPES, BatchProgram, compile_batch
from fstore.engine.database import BATCH_ROWS, Database
from fstore.interop.alignment import check_rows, features_and_keys
from fstore.interop.containers import kind_of
from fstore.interop.recipe import Recipe
from fstore.state.catalog import Version
from fstore.views.bound import BoundView
from fstore.views.volatile import volatile_call

_PANDAS_TYPES = {"float64", "int64", "int32", "int16", "int8", "bool", "str", "object"}
_SQL_TYPES = {type: name for name, type in ARROW_TYPES.items()}


@dataclass(frozen=True)
class Shortcut:
    version: Version
    schema: pa.Schema
    """That of X at fit. Any other may need casts or an error, and so DuckDB."""
    program: BatchProgram

    def features(self, rows: pa.Table) -> pa.Table | None:
        """The features of the rows, or None if they must go through DuckDB."""
        if len(rows) > BATCH_ROWS or not rows.schema.equals(self.schema):
            return None
        try:
            result = self.program.run(rows)
        except UndecidedError:
            return None
        if not self.version.tags.entity:
            return result
        check_rows(rows, result, self.version)
        return result.select(self.version.features)


def shortcut_of(fitted: BoundView, schema: pa.Schema, recipe: Recipe, database: Database) -> Shortcut | None:
    """None unless the view, and each beneath it, computes a row from that row alone, and at apply as it did at fit."""
    if database.changed_settings or any("arrow" in name.lower() for name in recipe.settings):
        return None
    views = fitted.tree()
    if recipe.others or any(view.query.context.results.table_calls for view in views):
        return None
    if (program := compile_batch(fitted.plan, features_and_keys(fitted.version))) is None:
        return None
    is_alike = all(fit.applies_as_trained() for view in views for fit in view.fits)
    return Shortcut(fitted.version, schema, program) if is_alike and not volatile_call(fitted) else None


def plain_table(frame: Any) -> pa.Table | None:
    """A frame as DuckDB would give it back, if it holds only the plainest types under distinct names."""
    if kind_of(frame) == "pandas" and hasattr(frame, "columns"):
        names, dtypes = frame.columns.tolist(), set(map(str, set(frame.dtypes)))
        if not all(isinstance(name, str) for name in names) or not dtypes <= _PANDAS_TYPES:
            return None
        if not 0 < len(frame) <= BATCH_ROWS:
            return None
        columns = [_from_pandas(x.values) for _, x in frame.items()]
        return None if any(column is None for column in columns) else _if_plain(columns, names)
    if kind_of(frame) == "polars" and hasattr(frame, "to_arrow") and hasattr(frame, "columns"):
        frame = frame.to_arrow()
    if not isinstance(frame, pa.Table) or not 0 < len(frame) <= BATCH_ROWS:
        return None
    return _if_plain(frame.columns, frame.column_names)


def plain_columns(table: pa.Table) -> dict[str, str]:
    """The columns of a `plain_table`, as DuckDB would describe them."""
    return {field.name: _SQL_TYPES[field.type] for field in table.schema}


def _if_plain(columns: Sequence[pa.Array | pa.ChunkedArray], names: Sequence[str]) -> pa.Table | None:
    columns = [x.cast(pa.string()) if pa.types.is_large_string(x.type) else x for x in columns]
    distinct = {name.lower() for name in names if name and "\0" not in name}
    if not names or len(distinct) < len(names) or not all(x.type in _SQL_TYPES for x in columns):
        return None
    return pa.Table.from_arrays(columns, names)


def _from_pandas(given: Any) -> pa.Array | None:
    """None for objects other than text, to which DuckDB and Arrow may give different types."""
    try:
        values = pa.array(given, from_pandas=True)
    except (pa.ArrowException, ValueError, OverflowError):
        return None
    return values if given.dtype != object or values.type == pa.string() else None
