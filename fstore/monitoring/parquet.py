"""Exact counts and extremes from Parquet's metadata, which spares a scan."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from fstore.api import types
from fstore.api.expression import Expression
from fstore.api.quoting import literal
from fstore.api.statistics import kind_of, readable
from fstore.engine.database import Database, empty
from fstore.engine.render import inline
from fstore.views.session import Session
from fstore.views.workers import Workers

_WHOLE_FILES = re.compile(r"SELECT \* FROM (read_parquet\((\[('([^']|'')*'(, )?)+\])(, \w+ = (true|false))*\))")
_MOMENTS = ("DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE")
_NUMBER = """CASE WHEN type IN ('INT32', 'INT64') AND regexp_matches({0}, '^[0-9]{{4}}-')
                  THEN epoch(TRY_CAST({0} AS TIMESTAMPTZ)) ELSE TRY_CAST({0} AS DOUBLE) END"""
"""A bound, which the metadata gives as text. A time is in seconds."""
_POSITION = ("file_index", "file_row_number")

Extent = tuple[int, float | None, float | None]
"""How many values are missing, and the least and the greatest."""


@dataclass(frozen=True)
class ParquetData:
    scan: str
    paths: str
    counts: list[int]
    """How many rows each file has."""
    columns: dict[str, str]
    workers: Workers | None = None

    @property
    def rows(self) -> int:
        return sum(self.counts)

    def sample(self, condition: str) -> str:
        """The rows whose position, in the braces of `condition`, meets it. Unlike `row_number`, this is parallel."""
        starts = literal(list(accumulate(self.counts, initial=0)))  # so it does not matter how rows are cut into files
        position = f"file_row_number + {starts}[file_index::BIGINT + 1]" if self.counts[1:] else "file_row_number"
        if shares := self.workers and self.workers.rows_in(self.scan, condition.format(position)):
            return f"FROM {shares.gathered('FROM rows')}"
        return f"SELECT * FROM {self.scan} WHERE {condition.format(position)}"

    def among(self, paths: Sequence[str], database: Database) -> "ParquetData":
        """Some of the files, with the columns of all."""
        listed = literal(list(paths))
        scan = f"(({empty(self.columns)}) UNION ALL BY NAME FROM {self.scan.replace(self.paths, listed, 1)})"
        return ParquetData(scan, listed, _rows_in(listed, database), self.columns)

    def extents(self, columns: Mapping[str, tuple[Expression, str]], database: Database) -> list[Extent]:
        """Columns whose statistics are absent or in doubt are scanned."""
        noted = self._noted(database)
        found: dict[str, Extent] = {}
        for name, (value, type) in columns.items():
            if (entry := noted.get(repr(value))) is None:
                continue
            nulls, low, high, is_bounded, is_finite = entry
            is_time = type in _MOMENTS and math.isfinite(low or 0) and math.isfinite(high or 0)
            if kind_of(type) == "category":
                found[name] = nulls, None, None
            elif is_bounded and (is_time or types.is_integer(type) or (type == "DOUBLE" and is_finite)):
                found[name] = nulls, low, high
        if rest := [name for name in columns if name not in found]:
            items = ", ".join(_aggregates(*columns[name], database) for name in rest)
            query = f"SELECT {items} FROM {self.scan}"
            if shares := self.workers and self.workers.rows_in(self.scan):
                merges = (f"sum(#{3 * at + 1}), min(#{3 * at + 2}), max(#{3 * at + 3})" for at in range(len(rest)))
                query = f"SELECT {', '.join(merges)} FROM {shares.gathered(f'SELECT {items} FROM rows')}"
            scanned = database.rows(query)
            found |= {name: scanned[0][3 * at : 3 * at + 3] for at, name in enumerate(rest)}
        return [found[name] for name in columns]

    def _noted(self, database: Database) -> dict[str, tuple[int, float, float, bool, bool]]:
        # NaN counts as missing, and most writers neither count it nor let it show. DuckDB leaves the bounds out.
        query = f"""
            SELECT '"' || replace(path_in_schema, '"', '""') || '"', sum(stats_null_count)::BIGINT, min(low), max(high),
                   bool_and(low IS NOT NULL AND high IS NOT NULL OR stats_null_count = num_values),
                   bool_and(coalesce(stats_nan_count = 0, prefix(created_by, 'DuckDB'), false)
                            AND (isfinite(low) AND isfinite(high)) IS NOT FALSE)
            FROM (
                SELECT *, {_NUMBER.format("stats_min_value")} AS low, {_NUMBER.format("stats_max_value")} AS high
                FROM parquet_metadata({self.paths})
            ) JOIN (SELECT file_name, created_by FROM parquet_file_metadata({self.paths})) USING (file_name)
            GROUP BY 1 HAVING sum(num_values) = {self.rows} AND count(stats_null_count) = count(*)"""
        return {row[0]: row[1:] for row in database.rows(query)}


def files_of(query: str, session: Session) -> ParquetData | None:
    """The Parquet files that a SELECT gives as they are, if it does."""
    found, database = _WHOLE_FILES.fullmatch(query), session.database
    if not found:
        return None
    columns = dict(database.describe(query))
    if any(name.lower() in _POSITION for name in columns):
        return None
    return ParquetData(found[1], found[2], _rows_in(found[2], database), columns, session.workers)


def _rows_in(paths: str, database: Database) -> list[int]:
    return [int(rows) for (rows,) in database.rows(f"SELECT num_rows FROM parquet_file_metadata({paths})")]


def _aggregates(value: Expression, type: str, database: Database) -> str:
    x, kind = inline(readable(value, type), database), kind_of(type)
    x = x if kind == "category" else f"CASE WHEN isfinite({x}) THEN {x} END"
    return f"count(*) - count({x}), " + (f"min({x}), max({x})" if kind in ("number", "moment") else "NULL, NULL")
