"""Sending a version's shares to the workers, and publishing their files as one folder."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import Any

from fstore.api.errors import Error, require
from fstore.cluster.layout import Table, choose
from fstore.cluster.shares import as_files, gathered, scattered
from fstore.cluster.worker import Job, packed, run
from fstore.engine.database import empty, errors_at
from fstore.files.paths import format_of
from fstore.files.writer import sync_folder, write
from fstore.frontend.tokens import text
from fstore.incremental.job import Writer
from fstore.shipping.macros import pinned_macros
from fstore.state.catalog import Version
from fstore.views.applying import main_input, on_new_rows
from fstore.views.bound import BoundView
from fstore.views.cautions import refuse_batch_statistics
from fstore.views.past import OWN_PAST, look_back
from fstore.views.session import Session

_SHARE_ROWS = 5_000_000
"""The size of a share, unless the workers' threads need more shares than that makes."""
_WAIT_SECONDS = 30
_RESOURCES = ("threads", "worker_threads", "memory_limit", "max_memory", "temp_directory")


@contextmanager
def cluster_writer(scheduler: str | None) -> Iterator[Writer]:
    """A writer that runs on the scheduler's workers, or on processes of this machine. It connects when first used."""
    with errors_at("--engine dask"):
        require("distributed", "dask")
    with ExitStack() as stack:
        yield _Cluster(scheduler, stack).write


def cluster_apply(
    session: Session,
    version: Version,
    rows: Path | None,
    named: Mapping[str, Path],
    output: Path,
    scheduler: str | None,
    past: bool = True,
) -> int:
    """Apply a version to files, write a new folder of Parquet files whole or not at all, and return how many rows."""
    if format_of(output.name) not in (None, "parquet"):
        raise Error(f"cannot write {output}: workers write a folder of Parquet files. Name a folder.")
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise Error(f"cannot write {output}: it exists already. Name a new or empty folder.")
    if not output.absolute().parent.is_dir():
        raise Error(f"cannot write {output}: the folder {output.parent} does not exist. Create it first.")
    with cluster_writer(scheduler) as writer, errors_at(version.ref):
        bound = on_new_rows(version, session, rows, named)
        refuse_batch_statistics(bound, session)
        if past and rows and look_back(bound, main_input(version, session, frozenset(map(str.lower, named)))):
            raise Error(
                "looks back at the source's rows, which workers do not do. Use --engine local, or give rows that "
                f"bring their own past, and say so: {OWN_PAST}."
            )
        return writer(session, bound, output.resolve())


def _write_here(session: Session, bound: BoundView, path: Path) -> int:
    with tempfile.TemporaryDirectory(prefix=".fstore-", dir=path.parent) as folder:
        file = Path(folder) / "rows.parquet"
        return _publish([(file, write(session.database.connection, bound.sql, file))], Path(folder), path)


class _Cluster:
    def __init__(self, scheduler: str | None, stack: ExitStack) -> None:
        self.scheduler, self.stack = scheduler, stack

    @cached_property
    def client(self) -> Any:
        from distributed import Client

        from fstore.cluster.local import local_cluster

        where = self.scheduler or self.stack.enter_context(local_cluster())
        try:
            client = self.stack.enter_context(Client(where, set_as_default=False))
        except (OSError, ValueError) as error:
            raise Error(
                f"cannot reach the scheduler {self.scheduler}: {error}. Start it, and give its address as "
                "tcp://HOST:PORT."
            ) from None
        try:
            client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        except TimeoutError:
            raise Error(f"the scheduler has no workers. Start one: dask worker {client.scheduler.address}") from None
        return client

    def write(self, session: Session, bound: BoundView, path: Path) -> int:
        if bound.by_own_types:  # workers would give every row the widest types
            return _write_here(session, bound, path)
        database, bound = session.database, bound.at_fixed_time()
        queries = [leaf.rows.sql for leaf in bound.leaves()]
        sizes = {query: database.rows(f"SELECT count(*) FROM ({query})")[0][0] for query in set(queries)}
        tables = [Table(leaf, query, sizes[query]) for leaf, query in zip(bound.leaves(), queries, strict=True)]
        layout = choose(bound, tables, database)
        folder = path.with_name(f".{path.name[:50]}.fstore-{uuid.uuid4().hex[:8]}")
        job = _job(session, bound, folder)
        rows = sum(tables[leaf].rows for leaf in layout)
        with self._connected() as client:
            count = max(sum(client.nthreads().values()), ceil(rows / _SHARE_ROWS), 1)
        folder.mkdir()
        try:
            files = {
                query: as_files(table, folder / f"source-{index}.parquet", database)
                for index, (query, table) in enumerate({table.sql: table for table in tables}.items())
            }
            shares: dict[tuple[str, str | None], list[str]] = {}
            for leaf, key in layout.items():
                table = tables[leaf]
                if (table.sql, key) not in shares:
                    runs = files[table.sql].runs(count, database)
                    shares[table.sql, key] = self._shares(job, runs, dict(database.describe(table.sql)), key, count)

            def query(share: int) -> str:
                swaps = {
                    id(table.input): shares[table.sql, layout[leaf]][share] if leaf in layout else files[table.sql].sql
                    for leaf, table in enumerate(tables)
                }
                return bound.over(bound.body, lambda input: swaps.get(id(input)))

            return _publish(self._run(job, [query(share) for share in range(count)]), folder, path)
        finally:
            # Renamed first, so that a task which is still running can add no file to it.
            shutil.rmtree(folder.rename(folder.with_name(f"{folder.name}-ended")), ignore_errors=True)

    def _shares(self, job: Job, runs: list[str], columns: dict[str, str], key: str | None, count: int) -> list[str]:
        """A SELECT for each of `count` shares. With a key, the workers first shuffle the runs by it."""
        if key is None or not runs:
            return runs + [empty(columns)] * (count - len(runs))
        paths = [path for path, _ in self._run(job, [scattered(run, columns, key, count) for run in runs])]
        return [gathered(paths, columns, share) for share in range(count)]

    def _run(self, job: Job, queries: Sequence[str]) -> list[tuple[Path, int]]:
        """Run the queries on the workers. The scheduler runs again whatever a worker that dies had taken."""
        from dask import delayed
        from distributed import KilledWorker

        shared = delayed(job, name=f"fstore-job-{uuid.uuid4().hex}", traverse=False)
        with self._connected() as client:
            futures = client.compute([delayed(run)(shared, query) for query in queries])
            try:
                return list(client.gather(futures))
            except KilledWorker:
                raise Error(
                    "one share of the rows ended every worker that took it, most likely for lack of memory. Give the "
                    "workers more, or look for a key with very many rows."
                ) from None
            finally:
                if client.status == "running":
                    client.cancel(futures)

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        from distributed.comm import CommClosedError

        client = self.client
        try:
            yield client
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
                raise
            raise Error(
                f"lost the scheduler {self.scheduler or 'on this machine'}, so nothing was published. "
                "Start it again, and run the command once more."
            ) from error


def _job(session: Session, bound: BoundView, folder: Path) -> Job:
    macros = [text(nodes) for nodes in pinned_macros(bound, session).values()]
    sql = "".join((bound.sql, *macros))
    try:
        functions = packed([function for name, function in session.database.functions.items() if name in sql])
    except Exception as error:
        raise Error(
            f"{bound.version.view} has an operator whose Python function cannot be sent to a worker ({error}). "
            "Use --engine local."
        ) from None
    settings = {k: v for k, v in session.project.settings.get("duckdb", {}).items() if k.lower() not in _RESOURCES}
    return Job(folder, settings, macros, functions)


def _publish(parts: Sequence[tuple[Path, int]], folder: Path, path: Path) -> int:
    """Gather the files in a folder, which one rename then puts in place. One file stays even if all are empty."""
    whole = folder / "whole"
    whole.mkdir()
    for index, file in enumerate([file for file, rows in parts if rows] or [parts[0][0]]):
        file.rename(whole / f"part-{index:05}.parquet")
    sync_folder(whole)
    os.replace(whole, path)
    sync_folder(path.parent)
    return sum(rows for _, rows in parts)
