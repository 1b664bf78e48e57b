"""The DuckDB connection, and DuckDB's errors as fstore's."""

import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from itertools import count
from typing import Any

import duckdb
import pyarrow as pa

from fstore.api.errors import Error
from fstore.api.functions import ArrowFunction
from fstore.api.quoting import identifier, literal

INTERNAL = "fstore_internal"
"""The schema for what fstore makes for its own use."""
BATCH_ROWS = 1 << 16
Schema = list[tuple[str, str]]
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
    r"^(Invalid Input Error: )?(Python exception occurred while executing the UDF: (Error: )?)?|\s+(LINE \d+:|At:\n).*",
    re.DOTALL,
)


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
        placed = re.match(r"(line |\S.*?:)\d+: fe_", message)
        raise Error(message).at(None if placed else place) from error


def batch_rows(columns: int) -> int:
    """Fewer rows of a wide table, in whole chunks of DuckDB's, so that a batch stays a few megabytes."""
    return min(BATCH_ROWS, 2048 * max(1, 320 // max(1, columns)))


class Database:
    def __init__(self, settings: Mapping[str, Any], connection: duckdb.DuckDBPyConnection | None = None) -> None:
        self.functions: dict[str, ArrowFunction] = {}
        self._numbers = count()
        self._staged: list[str] = []
        if connection is not None:
            self.connection = connection
            return
        self.connection = duckdb.connect(config={"autoinstall_known_extensions": False, **settings})
        self.connection.execute(
            "SET python_enable_replacements = false; SET GLOBAL TimeZone = 'UTC';"
            f"SET enable_progress_bar_print = false; CREATE SCHEMA {INTERNAL}"
        )

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql).fetchall()

    def arrow(self, sql: str) -> pa.Table:
        return self.connection.sql(sql).to_arrow_table()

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
        """Register a Python function, once."""
        if function.name in self.functions:
            return
        body = function.make(self.connection)

        def over_batches(*columns: pa.ChunkedArray) -> Any:
            return body(*(c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in columns))

        # DuckDB counts the parameters.
        named = [
            inspect.Parameter(f"x{at}", inspect.Parameter.POSITIONAL_ONLY) for at in range(len(function.parameters))
        ]
        over_batches.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
        types: list[Any] = [self.connection.sqltype(type) for type in function.parameters]
        returns = self.connection.sqltype(function.returns)
        options: dict[str, Any] = {"type": "arrow", "null_handling": "special"}
        self.connection.create_function(function.name, over_batches, types, returns, **options)
        self.functions[function.name] = function

    def keep(self, query: str) -> str:
        """Run a query into a table that lasts as long as the connection, and return its name."""
        name = f"{INTERNAL}.kept_{next(self._numbers)}"
        self.connection.execute(f"CREATE TABLE {name} AS {query}")
        return name

    def stage(self, frame: object) -> str:
        """Show DuckDB a frame, without copying it, and return its name."""
        name = f"__fe_frame_{next(self._numbers)}"
        self.connection.register(name, frame)
        self._staged.append(name)
        return identifier(name)

    @contextmanager
    def staging(self) -> Iterator[None]:
        """Let go, afterwards, of the frames that are staged within."""
        before = len(self._staged)
        try:
            yield
        finally:
            while len(self._staged) > before:
                self.connection.unregister(self._staged.pop())

    def is_aggregate(self, name: str) -> bool:
        return name in self._aggregates

    def forget_macros(self) -> None:
        vars(self).pop("_aggregates", None)

    @cached_property
    def _aggregates(self) -> set[str]:
        """The aggregate functions, and the macros that call one."""
        query = "SELECT DISTINCT lower(function_name), function_type, lower(macro_definition) FROM duckdb_functions()"
        found = self.rows(f"{query} WHERE function_type IN ('aggregate', 'macro')")
        names = {name for name, kind, _ in found if kind == "aggregate"}
        calls = [
            (name, set(re.findall(r'(\w+)"?\(', body)))
            for name, _, body in found
            if body and not re.search(r"\(select |\) over \(", body)
        ]
        while more := {name for name, called in calls if called & names} - names:
            names |= more
        return names
