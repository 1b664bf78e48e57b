"""An example's call in a store of its own, to be fitted and applied to any rows."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from fstore.api import types
from fstore.api.errors import Error
from fstore.api.quoting import identifier
from fstore.engine.database import errors_at
from fstore.engine.registry import Registry
from fstore.store import connect
from fstore.testing.example import ROWS, Example
from fstore.values.comparing import is_close

VIEW = "kit_view"
"""The call as fitted to the example's own rows."""


class FaultError(Exception):
    """The operator broke a rule."""


class Trial:
    def __init__(self, example: Example, folder: Path, registry: Registry) -> None:
        self.example, self.folder = example, folder
        self.store = connect(folder)
        self.session = self.store._session
        self.session.registry = registry
        self.rows = pa.table({})
        """The example's, with decimals as doubles."""

    def close(self) -> None:
        self.store.close()

    def sql(self, query: str) -> pa.Table:
        with errors_at(None):
            result = self.store.sql(query)
            return pa.table({}) if result is None else result.to_arrow_table()

    def load_rows(self) -> None:
        self.rows = self.sql(f"{self.example.ctes} SELECT * FROM {self.example.source}")
        self.rows = self.changed(lambda x, type: f"{x}::DOUBLE" if types.is_decimal(type) else None)

    def changed(self, change: Callable[[str, str], str | None], rest: str = "") -> pa.Table:
        """The example's rows, where `change` gives SQL for a column from its quoted name and its type."""
        staged = self.session.database.stage(self.rows)
        columns = [(identifier(name), type) for name, type in self.session.database.describe(f"FROM {staged}")]
        return self.sql(f"SELECT {', '.join(f'{change(x, t) or x} AS {x}' for x, t in columns)} FROM {staged} {rest}")

    def stacked(self, *tables: pa.Table) -> pa.Table:
        """In one chunk, so that a function is handed them as one batch."""
        query = " UNION ALL ".join(f"FROM {self.session.database.stage(table)}" for table in tables)
        return self.sql(query).combine_chunks()

    def query(self, rows: pa.Table, renamed: Mapping[str, str] | None = None) -> pa.Table:
        """Fit the call to the rows and transform them."""
        self.store.register(ROWS, rows)
        return self.sql(self.example.query(renamed))

    def fit(self, view: str, rows: pa.Table, renamed: Mapping[str, str] | None = None) -> None:
        self.store.register(ROWS, rows)
        self.sql(f"-- @allow batch_statistic\nCREATE VIEW {view} AS {self.example.query(renamed)}")

    def apply(self, rows: pa.Table, view: str = VIEW) -> pa.Table:
        """A report stores nothing, so it is just run again."""
        if self.example.is_report:
            return self.query(rows)
        with errors_at(None):
            return self.store.apply(view, rows, past=False).to_arrow_table()


@contextmanager
def case(given: str, may_refuse: bool = False) -> Iterator[None]:
    """Say what the operator was given in any fault. A refusal is an `Error` that it raises on purpose."""
    try:
        yield
    except FaultError as fault:
        raise FaultError(f"{given}, {fault}") from fault
    except Error as error:
        if not (may_refuse and _is_refusal(error)):
            remedy = " Handle the case, or raise fstore.api.Error with the cause and the remedy." * may_refuse
            raise FaultError(f"{given}, it fails: {str(error).rstrip('.')}.{remedy}") from error


def _is_refusal(error: Error) -> bool:
    causes: list[BaseException] = [error]
    while causes[-1].__cause__:
        causes.append(causes[-1].__cause__)
    if failed := next((cause for cause in causes if isinstance(cause, duckdb.Error)), None):
        return bool(re.search(r"executing the UDF: Error: |Invalid Input Error: (line |\S.*?:)\d+: fe_", str(failed)))
    return not re.search(r"failed with \w+: ", str(error))


def values_of(table: pa.Table) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def same(expected: list[tuple[Any, ...]], found: list[tuple[Any, ...]], remedy: str) -> None:
    if len(expected) != len(found):
        raise FaultError(f"it gives {len(found)} rows instead of {len(expected)}. {remedy}")
    for one, other in zip(expected, found, strict=True):
        if not close(one, other):
            raise FaultError(f"it gives {_shown(other)} instead of {_shown(one)}. {remedy}")


def close(a: Any, b: Any) -> bool:
    """Equal but for the last bits, in which parallel sums and single-precision models differ between runs."""
    return is_close(a, b, relative=1e-6, absolute=1e-6)


def is_finite(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(is_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)


def _shown(row: tuple[Any, ...]) -> str:
    shown = repr(row[0] if len(row) == 1 else row)
    return shown if len(shown) < 200 else f"{shown[:200]}..."
