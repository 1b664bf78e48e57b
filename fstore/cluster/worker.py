"""What a worker does: run one SELECT with DuckDB, and write its rows to a file or send back what it makes of them."""

import functools
import io
import os
import pickle
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import duckdb
import pyarrow as pa

from fstore.api.functions import ArrowFunction
from fstore.engine.database import Database, batch_rows, errors_at
from fstore.files import write
from fstore.files.remote import InPlace, RemoteFile, is_url
from fstore.views.workers import ClusterError

T = TypeVar("T")
_MEMORY_SHARE = 0.5
"""How much of a worker's memory DuckDB may take before it spills. Dask pauses a worker at 0.8."""


@dataclass(frozen=True)
class WorkerJob:
    """What all the tasks of one run share."""

    place: str
    """The folder or URL for the files that they write."""
    objects: Sequence[RemoteFile]
    settings: Mapping[str, Any]
    macros: Sequence[str]
    functions: bytes
    """The operators' Python functions, from `packed`."""
    duckdb_version: str = duckdb.__version__


def packed(functions: Sequence[ArrowFunction]) -> bytes:
    """Functions as Dask itself would send them, except that those made with `functools.cache` can go too."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, functools._lru_cache_wrapper) and "<locals>" in value.__wrapped__.__qualname__:
                return functools.cache, (value.__wrapped__,)
            return super().reducer_override(value)

    Pickler(buffer := io.BytesIO()).dump(list(functions))
    return buffer.getvalue()


def run(job: WorkerJob, query: str) -> tuple[str, int]:
    """Return the file's name and how many rows it has. A task may be run twice, even at once: only one file is used."""
    name = f"{uuid.uuid4().hex}.parquet"
    with _database(job) as database:
        return name, write(database.connection, query, f"{job.place}/{name}")


def reduce(job: WorkerJob, query: str, function: Callable[[pa.Table], T]) -> T:
    with _database(job) as database:
        return function(database.arrow(query))


def stream(job: WorkerJob, query: str, *arguments: object, function: Callable[..., T]) -> T:
    with _database(job) as database:
        return function(database.batches(query, batch_rows(len(database.describe(query)))), *arguments)


@contextmanager
def _database(job: WorkerJob) -> Iterator[Database]:
    from distributed import get_worker

    worker = get_worker()
    if job.duckdb_version != duckdb.__version__:  # keys would hash differently
        raise ClusterError(
            f"the worker {worker.address} has DuckDB {duckdb.__version__}, not {job.duckdb_version}. "
            "Install the same release everywhere."
        )
    if not is_url(job.place) and not os.path.isdir(job.place):
        raise ClusterError(
            f"the worker {worker.address} cannot see {job.place}. Mount the project, its sources and the output "
            "at the same paths on every machine, or keep the data in object storage with [store]."
        )
    limits: dict[str, Any] = {"threads": 1}
    if memory := worker.memory_manager.memory_limit:
        limits["memory_limit"] = f"{int(memory * _MEMORY_SHARE / worker.state.nthreads)}B"
    with tempfile.TemporaryDirectory(dir=worker.local_directory) as spill, errors_at(None):
        database = Database({**job.settings, **limits, "temp_directory": spill})
        with database.connection:
            for function in pickle.loads(job.functions):
                database.use(function)
            for macro in job.macros:
                database.rows(macro)
            in_place = InPlace(database.connection)
            for remote, file, settings in job.objects:
                in_place.offer(remote, [file], settings)
            yield database
