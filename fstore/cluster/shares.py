"""A table as shares of Parquet files: first runs of its rows, and after a shuffle the rows of some keys."""

import math
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fstore.api import types
from fstore.api.quoting import identifier
from fstore.cluster.exchange import SharedDisk
from fstore.cluster.layout import ClusterTable
from fstore.engine.database import Database
from fstore.files import parquet, write
from fstore.files.loading import SCHEMA
from fstore.files.output import LACKED_BY_PARQUET
from fstore.files.paths import exact_path
from fstore.frontend.tokens import Group, Node, function_at, mapped, parse, spliced, text

SHARE = "__fe_share"
_ROW = "__fe_share_row"
_PLACE = {"file_index", "file_row_number"}


@dataclass(frozen=True)
class _Piece:
    file: int
    start: int
    end: int


@dataclass(frozen=True)
class FileShare:
    """A SELECT that reads Parquet files, as any worker can."""

    sql: str
    scan: str
    """Its call of `read_parquet`."""

    def runs(self, count: int, database: Database, condition: str = "true") -> list[str]:
        """SELECTs of up to `count` consecutive runs of its rows, of about one size."""
        sizes = database.rows(f"SELECT file_index, count(*) FROM {self.scan} GROUP BY 1 ORDER BY 1")
        wanted = max(1, math.ceil(sum(rows for _, rows in sizes) / count))
        runs: list[list[_Piece]] = [[]]
        room = wanted
        for file, rows in sizes:
            start = 0
            while start < rows:
                if not room:
                    runs, room = [*runs, []], wanted
                end = min(rows, start + room)
                runs[-1].append(_Piece(file, start, end))
                room, start = room - (end - start), end
        return [self._where(run, condition) for run in runs if run]

    def _where(self, run: Sequence[_Piece], condition: str) -> str:
        tests = [f"file_index = {p.file} AND file_row_number >= {p.start} AND file_row_number < {p.end}" for p in run]
        if len(run) > 2:
            tests[1:-1] = [f"file_index BETWEEN {run[1].file} AND {run[-2].file}"]
        # DuckDB skips files and row groups by each of these tests, which it would not if they were joined by OR.
        rows = " UNION ALL ".join(f"SELECT * FROM {self.scan} WHERE {test} AND {condition}" for test in tests)
        return _with_scan(self.sql, lambda _: f"({rows})")


def as_files(table: ClusterTable, exchange: SharedDisk, database: Database) -> FileShare:
    """The table's own Parquet files or, if it is anything that the workers cannot read, a copy."""
    scans: list[str] = []

    def note(scan: str) -> str:
        scans.append(scan)
        return scan

    # The reader numbers the rows where it chooses among them by key, which no run can do alone. And no worker has
    # the reader's own tables, such as that of the pushed rows.
    if table.input.record.kind != "function" and parquet.ROW not in table.sql and SCHEMA not in table.sql:
        _with_scan(table.sql, note)
    if len(scans) == 1 and is_shared(scans[0], exchange, database):
        return FileShare(table.sql, scans[0])
    columns, spare = dict(database.describe(table.sql)), exchange.folder / f"{uuid.uuid4().hex}.parquet"
    write(database.connection, f"SELECT {stored(columns)} FROM ({table.sql})", spare)
    exchange.send(spare.name)
    scan = _scan([spare])
    return FileShare(f"SELECT {restored(columns)} FROM {scan}", scan)


def is_shared(scan: str, exchange: SharedDisk, database: Database) -> bool:
    """Whether workers can each read a run of the rows of a call of `read_parquet`."""
    if _PLACE & {name.lower() for name, _ in database.describe(f"FROM {scan}")}:
        return False
    group = parse(scan)[1]
    assert isinstance(group, Group)
    [(paths,)] = database.rows(f"SELECT {text(group.nodes[:1])}")
    return exchange.reaches(paths)


def scattered(run: str, columns: Mapping[str, str], key: str, count: int) -> str:
    """A run's rows, each with its share, and sorted by that so that a share's rows lie together and in order."""
    share = f"hash({types.hashable(identifier(key), columns[key])}) % {count}"
    numbered = f"SELECT *, row_number() OVER () AS {_ROW} FROM ({run})"
    return f"SELECT {stored(columns)}, {share} AS {SHARE} FROM ({numbered}) ORDER BY {SHARE}, {_ROW}"


def gathered(paths: Sequence[Path], columns: Mapping[str, str], share: int) -> str:
    """One share's rows from all the scattered runs, in the table's order."""
    return f"SELECT {restored(columns)} FROM {_scan(paths)} WHERE {SHARE} = {share}"


def _with_scan(sql: str, change: Callable[[str], str]) -> str:
    def swap(level: list[Node]) -> list[Node]:
        for at in range(len(level)):
            if function_at(level, at) == "read_parquet":
                call = level[at : at + 2]
                return [*level[:at], spliced(call, change(text(call))), *level[at + 2 :]]
        return level

    return text(mapped(parse(sql), swap))


def _scan(paths: Sequence[Path]) -> str:
    return f"read_parquet([{', '.join(map(exact_path, paths))}], hive_partitioning = false)"


def stored(columns: Mapping[str, str]) -> str:
    """The columns under plain names, and as text what Parquet lacks, so that every file has the same types."""
    stored = (types.parse(kind).with_text_for(lambda part: part.name in LACKED_BY_PARQUET) for kind in columns.values())
    pairs = enumerate(zip(columns, stored, strict=True))
    return ", ".join(f"{_cast(identifier(name), kind)} AS c{at}" for at, (name, kind) in pairs)


def restored(columns: Mapping[str, str]) -> str:
    return ", ".join(
        f"{_cast(f'c{at}', kind)} AS {identifier(name)}" for at, (name, kind) in enumerate(columns.items())
    )


def _cast(value: str, kind: object) -> str:
    """An aggregate's state has a type that SQL cannot name."""
    return value if str(kind) == "AGGREGATE_STATE" else f"CAST({value} AS {kind})"
