"""Dividing a version's rows among the workers, to write them or to learn from them."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from math import ceil
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from fstore.api.errors import Error
from fstore.cluster import worker
from fstore.cluster.connection import Scheduler
from fstore.cluster.exchange import Bucket, SharedDisk
from fstore.cluster.layout import ClusterTable, choose
from fstore.cluster.shares import FileShare, as_files, gathered, is_shared, restored, scattered, stored
from fstore.cluster.worker import WorkerJob, packed
from fstore.engine.database import empty
from fstore.engine.shares import Shares
from fstore.files import write
from fstore.frontend.tokens import text
from fstore.plan.partitions import Partitioning
from fstore.shipping.macros import pinned_macros
from fstore.views.bound import BoundView
from fstore.views.session import Session

T = TypeVar("T")

_SHARE_ROWS = 5_000_000
"""The size of a share, unless the workers' threads need more shares than that makes."""
LEAST_ROWS = 1_000_000
"""The driver learns from fewer rows by itself, in less time than it would take to hand them out."""
_RESOURCES = ("threads", "worker_threads", "memory_limit", "max_memory", "temp_directory")


@contextmanager
def on_cluster(session: Session, address: str | None) -> Iterator["Cluster"]:
    """For a writer. Within this, fits use the workers too."""

    def exchange() -> SharedDisk:
        blobs, sources = session.state.blobs, session.reader.remote_files
        folder, url = stack.enter_context(blobs.work_folder()), address and stack.enter_context(blobs.work_url())
        return Bucket(folder, sources, url, blobs) if url else SharedDisk(folder, sources)

    with ExitStack() as stack:
        session.workers = cluster = Cluster(session, Scheduler(address, stack), exchange)
        stack.callback(setattr, session, "workers", None)
        yield cluster


class Cluster:
    def __init__(self, session: Session, scheduler: Scheduler, exchange: Callable[[], SharedDisk]) -> None:
        self.session, self._scheduler, self._open_exchange = session, scheduler, exchange
        self._files: dict[str, FileShare] = {}
        self._shares: dict[tuple[str, str | None, int], list[str]] = {}
        self._count = cache(session.database.count)
        """These three keep a table's copy, its shuffle and its size for all the scans of a fit."""

    @cached_property
    def exchange(self) -> SharedDisk:
        return self._open_exchange()

    def write(self, session: Session, bound: BoundView, path: Path) -> int:
        """As a `Writer`, to a folder of files."""
        names, rows = self.computed(bound)
        self.exchange.publish(names, path)
        return rows

    def computed(self, bound: BoundView) -> tuple[list[str], int]:
        """The files in the exchange that have a view's rows, and how many those are. There is at least one file."""
        if bound.by_own_types:  # workers would give every row the widest types
            rows = write(
                self.session.database.connection,
                bound.sql,
                self.exchange.folder / (name := f"{uuid.uuid4().hex}.parquet"),
            )
            self.exchange.send(name)
            return [name], rows
        self._files, self._shares = {}, {}
        self._count.cache_clear()
        bound = bound.at_fixed_time()
        tables = self._tables(bound)
        layout, job = choose(bound, tables, self.session.database), self._job(bound, bound.sql)
        parts = self.run(worker.run, job, self._queries(bound, bound.body, tables, layout, job))
        return [name for name, rows in parts if rows] or [parts[0][0]], sum(rows for _, rows in parts)

    def rows_of(self, bound: BoundView) -> Shares | None:
        tables, whole = self._tables(bound), bound.over(bound.query.sql)
        if all(table.rows < LEAST_ROWS for table in tables):
            return None
        try:
            layout, job = choose(bound, tables, self.session.database), self._job(bound, whole)
        except Error:  # the driver can still learn from them
            return None
        return _Divided(self, job, self._queries(bound, bound.query.sql, tables, layout, job), empty(bound.columns))

    def rows_in(self, scan: str, condition: str = "true") -> Shares | None:
        database, whole = self.session.database, f"SELECT * FROM {scan}"
        if (rows := self._count(whole)) < LEAST_ROWS or not is_shared(scan, self.exchange, database):
            return None
        runs = FileShare(whole, scan).runs(self._share_count(rows), database, condition)
        return _Divided(self, self._job(None, ""), runs, whole)

    def run(self, task: Callable[..., T], job: WorkerJob, queries: Sequence[str], *more: Iterable[object]) -> list[T]:
        queries, objects = self.exchange.for_workers(queries)
        return self._scheduler.run(task, replace(job, place=self.exchange.place, objects=objects), queries, *more)

    def shuffled(
        self, runs: Sequence[str], columns: Mapping[str, str], key: str, count: int, job: WorkerJob
    ) -> list[str]:
        """Have the workers divide the rows of some SELECTs by a key, and give a SELECT for each of `count` shares."""
        parts = self.run(worker.run, job, [scattered(run, columns, key, count) for run in runs])
        return [gathered([self.exchange.folder / name for name, _ in parts], columns, share) for share in range(count)]

    def _share_count(self, rows: int) -> int:
        return max(self._scheduler.threads(), ceil(rows / _SHARE_ROWS), 1)

    def _tables(self, bound: BoundView) -> list[ClusterTable]:
        sizes = {query: self._count(query) for query in {leaf.rows.sql for leaf in bound.leaves()}}
        return [ClusterTable(leaf, leaf.rows.sql, sizes[leaf.rows.sql]) for leaf in bound.leaves()]

    def _queries(
        self, bound: BoundView, body: str, tables: Sequence[ClusterTable], layout: Partitioning, job: WorkerJob
    ) -> list[str]:
        """For each share, a statement of a query that reads the view's inputs."""
        count, rows = self._share_count(sum(tables[leaf].rows for leaf in layout)), {}
        for leaf, table in enumerate(tables):
            if table.sql not in self._files:
                self._files[table.sql] = as_files(table, self.exchange, self.session.database)
            whole = [self._files[table.sql].sql] * count
            rows[table.input] = self._divided(table, layout[leaf], count, job) if leaf in layout else whole
        return [bound.over(body, {leaf: own[share] for leaf, own in rows.items()}.get) for share in range(count)]

    def _divided(self, table: ClusterTable, key: str | None, count: int, job: WorkerJob) -> list[str]:
        """A SELECT for each of `count` shares. With a key, the workers first shuffle the table by it."""
        if (table.sql, key, count) not in self._shares:
            database = self.session.database
            runs, columns = self._files[table.sql].runs(count, database), dict(database.describe(table.sql))
            if key is not None and runs:
                runs = self.shuffled(runs, columns, key, count, job)
            self._shares[table.sql, key, count] = runs + [empty(columns)] * (count - len(runs))
        return self._shares[table.sql, key, count]

    def _job(self, bound: BoundView | None, sql: str) -> WorkerJob:
        session = self.session
        macros = [text(nodes) for nodes in pinned_macros(bound, session).values()] if bound else []
        sql = "".join((sql, *macros))
        try:
            functions = packed([function for name, function in session.database.functions.items() if name in sql])
        except Exception as error:
            raise Error(
                f"{bound and bound.version.view} has an operator whose Python function cannot be sent to a worker "
                f"({error}). Use --engine local."
            ) from None
        settings = session.project.settings.get("duckdb", {})
        return WorkerJob("", (), {k: v for k, v in settings.items() if k.lower() not in _RESOURCES}, macros, functions)


@dataclass(frozen=True)
class _Divided(Shares):
    cluster: Cluster
    job: WorkerJob
    shares: Sequence[str]
    whole: str
    """A SELECT with the columns of the rows."""

    def gathered(self, query: str) -> str:
        database = self.cluster.session.database
        described = database.describe(f"SELECT * FROM ({_over(self.whole, query)})")
        tables = self.reduced(f"SELECT {stored(dict(described))} FROM ({query})", pa.Table.combine_chunks)
        return f"(SELECT {restored(dict(described))} FROM {database.stage(pa.concat_tables(tables))})"

    def reduced(self, query: str, function: Callable[[pa.Table], T]) -> list[T]:
        task = partial(worker.reduce, function=function)
        return self.cluster.run(task, self.job, [_over(share, query) for share in self.shares])

    def streamed(self, query: str, function: Callable[..., T], *arguments: Iterable[object]) -> list[T]:
        task = partial(worker.stream, function=function)
        return self.cluster.run(task, self.job, [_over(share, query) for share in self.shares], *arguments)

    def shuffled(self, key: str) -> Shares:
        columns = dict(self.cluster.session.database.describe(self.whole))
        return replace(self, shares=self.cluster.shuffled(self.shares, columns, key, len(self.shares), self.job))

    def numbered(self, name: str, starts: Iterable[int]) -> Shares:
        def with_number(rows: str, start: int) -> str:
            return f"SELECT *, {start} + row_number() OVER () AS {name} FROM ({rows})"

        return replace(self, shares=list(map(with_number, self.shares, starts)), whole=with_number(self.whole, 0))


def _over(rows: str, query: str) -> str:
    return f"WITH rows AS NOT MATERIALIZED ({rows}) SELECT * FROM ({query})"
