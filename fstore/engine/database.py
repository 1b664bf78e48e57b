"""The DuckDB connection, and DuckDB's errors as fstore's."""

import inspect
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import duckdb
import numpy as np
import pyarrow as pa
from cachetools import LRUCache

from fstore.api.arrays import in_one_piece
from fstore.api.errors import Error
from fstore.api.functions import ANY, ArrowFunction
from fstore.api.quoting import identifier, literal
from fstore.engine.aggregates import Aggregates
from fstore.engine.resources import Resource, ResourceKind, Resources
from fstore.state.catalog.groups import Values

if TYPE_CHECKING:
    from fstore.plan import Term

INTERNAL = "fstore_internal"
"""The schema for what fstore makes for its own use."""
BATCH_ROWS = 1 << 16
Schema = list[tuple[str, str]]
PINNED_SETTINGS = {
    "Calendar": "gregorian",
    "TimeZone": "UTC",
    "default_collation": "",
    "default_null_order": "NULLS_LAST",
    "ieee_floating_point_ops": "true",
    "integer_division": "false",
    "scalar_subquery_error_on_multiple_rows": "true",
}
"""The settings that change values, with their defaults."""
_FIXED_SETTINGS = {"preserve_insertion_order": "true", "default_order": "ASCENDING"}
"""Rows keep their order only with these."""
_WIDE = 500
_FOR_WIDE_SCANS = (
    "filter_pushdown",
    "join_order",
    "deliminator",
    "unused_columns",
    "cte_inlining",
    "build_side_probe_side",
)
"""Beyond `_WIDE` aggregates, DuckDB's other optimisers take longer than the scan."""

_NOISE = re.compile(
    r"^Invalid Input Error: exporting a stream from the object registered as '__fe_source_\w+' failed: Error: |"
    r"^(Invalid Input Error: )?(Python exception occurred while executing the UDF: (Error: )?)?|"
    r" when casting from source column \"?__fe_\w+\"?|\s+(LINE \d+:|At:\n).*",
    re.DOTALL,
)
_PYTHON_FUNCTION = re.compile(r"fstore_udf_[0-9a-f]{12}_(\w+)")
"""DuckDB's name for a user's function."""


@contextmanager
def errors_at(place: str | None) -> Iterator[None]:
    """Give a place to any fault of the input that is met within."""
    try:
        yield
    except Error as error:
        raise error.at(place) from error.__cause__
    except RecursionError:
        raise Error("the SQL nests too deeply. Name the steps with WITH, or split it into views.").at(place) from None
    except duckdb.Error as error:
        if isinstance(error, duckdb.InterruptException) or "KeyboardInterrupt" in str(error):
            raise KeyboardInterrupt from None
        message = _NOISE.sub("", str(error)).replace("\n", " ")
        message = _PYTHON_FUNCTION.sub(r"\1", message)
        placed = re.match(r"(line |\S.*?:)\d+: fe_|\S.*?\.py:\d+: ", message)
        raise Error(message).at(None if placed else place) from error


def batch_rows(columns: int) -> int:
    """Fewer rows of a wide table, in whole chunks of DuckDB's, so that a batch stays a few megabytes."""
    return min(BATCH_ROWS, 2048 * max(1, 320 // max(1, columns)))


def empty(columns: dict[str, str]) -> str:
    """A SELECT with these columns and no rows."""
    return f"{nulls(columns)} LIMIT 0"


def nulls(columns: dict[str, str]) -> str:
    """A SELECT with these columns and one row of NULLs."""
    return f"SELECT {', '.join(f'CAST(NULL AS {type}) AS {identifier(name)}' for name, type in columns.items())}"


class Database:
    def __init__(self, settings: Mapping[str, Any], connection: duckdb.DuckDBPyConnection | None = None) -> None:
        self.functions: dict[str, ArrowFunction] = {}
        self.resources = Resources(self._remove)
        self._in_use: WeakValueDictionary[str, Resource] = WeakValueDictionary()
        self._numbers = count()
        self._unregistered: dict[str, object] = {}
        """By name, the frames that are staged and that no statement has needed yet."""
        self.settings_changes = 0
        self.planned_shapes: LRUCache[object, Mapping[Any, Term]] = LRUCache(16)
        """DuckDB's plans of the shapes in wide SELECTs, which a refit, or the next fold, asks for again."""
        self.is_borrowed = connection is not None
        """Whether the connection is a user's own."""
        if connection is not None:
            self._connection = connection
            return
        if any(name.lower() == "timezone" and value != "UTC" for name, value in settings.items()):
            raise Error(
                "TimeZone cannot be set: times with no zone are UTC. In a view, use timezone('Europe/Oslo', ts)."
            )
        self._connection = duckdb.connect(config={"autoinstall_known_extensions": False, **settings})
        self.connection.execute(
            "SET python_enable_replacements = false; SET GLOBAL TimeZone = 'UTC';"
            f"SET enable_progress_bar_print = false; CREATE SCHEMA {INTERNAL}"
        )

    @property
    def connection(self) -> duckdb.DuckDBPyConnection:
        """It knows every staged frame."""
        if self._unregistered:
            self._register(list(self._unregistered))
        return self._connection

    def _register(self, names: Iterable[str]) -> None:
        for name in names:
            self._connection.register(name, self._unregistered.pop(name))

    @cached_property
    def changed_settings(self) -> dict[str, str]:
        """Those of `PINNED_SETTINGS` that are not at their defaults. Raises if a setting would break a guarantee."""
        defaults = PINNED_SETTINGS | _FIXED_SETTINGS
        [values] = self.rows(f"SELECT {', '.join(f'current_setting({literal(name)})::VARCHAR' for name in defaults)}")
        now = {name: value.removeprefix("Etc/") for name, value in zip(defaults, values, strict=True)}
        for name, value in _FIXED_SETTINGS.items():
            if now[name] != value:
                raise Error(f"DuckDB's setting {name} = {now[name]} would put rows out of order. Remove it.")
        return {name: now[name] for name, default in PINNED_SETTINGS.items() if now[name] != default}

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        if self._unregistered:
            self._register([name for name in self._unregistered if identifier(name) in sql])
        return self._connection.execute(sql).fetchall()

    def count(self, query: str) -> int:
        return int(self.rows(f"SELECT count(*) FROM ({query})")[0][0])

    def arrow(self, sql: str) -> pa.Table:
        return self.connection.sql(sql).to_arrow_table()

    def columns(self, sql: str) -> list[Values]:
        """The values that `rows` gives, by column. The columns' names must differ."""
        relation = self.connection.sql(sql)
        if not set(map(str, relation.types)) <= {"DOUBLE", "BIGINT", "INTEGER", "BOOLEAN", "VARCHAR"}:
            rows = relation.fetchall()
            return [[row[at] for row in rows] for at in range(len(relation.columns))]
        arrays: list[Any] = list(relation.fetchnumpy().values())
        return [array if type(array) is np.ndarray and array.dtype.kind in "if" else array.tolist() for array in arrays]

    def batches(self, sql: str, rows: int = BATCH_ROWS) -> Iterator[pa.RecordBatch]:
        try:
            yield from self.connection.sql(sql).to_arrow_reader(rows)
        except (OSError, pa.ArrowException) as error:  # how a DuckDB error comes out of an Arrow stream
            raise duckdb.Error(str(error)) from error

    def describe(self, sql: str) -> Schema:
        relation = self.connection.sql(sql)
        return list(zip(relation.columns, map(str, relation.types), strict=True))

    @contextmanager
    def only_optimizers(self, *kept: str) -> Iterator[None]:
        """Turn off DuckDB's other optimisers for a while."""
        [(before,)] = self.rows("SELECT current_setting('disabled_optimizers')")
        others = [name for (name,) in self.rows("FROM duckdb_optimizers()") if name not in kept]
        self.rows(f"SET disabled_optimizers = {literal(','.join(others))}")
        try:
            yield
        finally:
            self.rows(f"SET disabled_optimizers = {literal(before)}")

    def planning(self, width: int) -> AbstractContextManager[None]:
        """Plan a query of this many columns or aggregates in reasonable time."""
        return self.only_optimizers(*_FOR_WIDE_SCANS) if width > _WIDE else nullcontext()

    def use(self, function: ArrowFunction) -> None:
        """Register a Python function, unless it is there already."""
        if resource := self._in_use.get(function.name):
            self.resources.hold(resource)
            return
        if function.name not in self.functions:
            self._create_function(function)
        self._in_use[function.name] = self.resources.add("function", function.name)

    def _create_function(self, function: ArrowFunction) -> None:
        body = function.make(self.connection)

        def over_batches(*columns: pa.ChunkedArray) -> Any:
            return body(*map(in_one_piece, columns))

        # DuckDB reads the types from the signature, where a parameter with none takes any.
        types = (
            inspect.Parameter.empty if type == ANY else self.connection.sqltype(type) for type in function.parameters
        )
        named = [
            inspect.Parameter(f"x{at}", inspect.Parameter.POSITIONAL_ONLY, annotation=type)
            for at, type in enumerate(types)
        ]
        over_batches.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
        returns = self.connection.sqltype(function.returns)
        options: dict[str, Any] = {"type": "arrow", "null_handling": "special"}
        self.connection.create_function(function.name, over_batches, None, returns, **options)
        self.functions[function.name] = function

    def keep(self, query: str) -> str:
        """Run a query into a table, and return its name."""
        name = f"{INTERNAL}.kept_{next(self._numbers)}"
        self.connection.execute(f"CREATE TABLE {name} AS {query}")
        self.resources.add("table", name)
        return name

    def stage(self, frame: object, lazily: bool = False) -> str:
        """Show DuckDB a frame, without copying it, and return its name.

        With `lazily` that waits for a statement that may read it. It suits a wide frame that may never be read.
        """
        name = f"__fe_frame_{next(self._numbers)}"
        if lazily:
            self._unregistered[name] = frame
        else:
            self._connection.register(name, frame)
        self.resources.add("frame", name)
        return identifier(name)

    def _remove(self, kind: ResourceKind, name: str) -> None:
        with suppress(duckdb.Error):  # as in a transaction that an error has ended; it then goes with the connection
            if kind == "frame":
                if self._unregistered.pop(name, None) is None:
                    self._connection.unregister(name)
            elif kind == "table":
                self.rows(f"DROP TABLE IF EXISTS {name}")
            elif name in self.functions and name not in self._in_use:
                self.connection.remove_function(name)
                del self.functions[name]

    @cached_property
    def macro_kind(self) -> str:
        """A macro saved in a user's database file would outlive the Python functions that it calls."""
        in_file = self.rows("FROM duckdb_databases() WHERE database_name = current_database() AND path IS NOT NULL")
        return "TEMP MACRO" if in_file else "MACRO"

    @cached_property
    def own_functions(self) -> frozenset[str]:
        """The names of DuckDB's own functions."""
        query = "SELECT lower(function_name) FROM duckdb_functions() WHERE internal AND function_type <> 'pragma'"
        return frozenset(name for (name,) in self.rows(query))

    def is_aggregate(self, name: str) -> bool:
        return name in self._aggregates

    def is_aggregating_macro(self, name: str) -> bool:
        return name in self._aggregates and self._aggregates.is_macro(name)

    @cached_property
    def _aggregates(self) -> Aggregates:
        return Aggregates(self.connection)

    def forget_macros(self) -> None:
        """Call it after creating or dropping a macro."""
        vars(self).pop("_aggregates", None)
        self.planned_shapes.clear()

    def forget_settings(self) -> None:
        """Call it after a statement that may have changed one."""
        vars(self).pop("changed_settings", None)
        self.settings_changes += 1
        self.planned_shapes.clear()
