"""Running a job's tasks on a scheduler's workers."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, TypeVar

from fstore.api.errors import require
from fstore.cluster.worker import WorkerJob
from fstore.engine.database import errors_at
from fstore.views.workers import ClusterError

T = TypeVar("T")

_WAIT_SECONDS = 30


class Scheduler:
    """That at an address or, with none, one with processes of this machine. It is connected to when first used."""

    def __init__(self, address: str | None, stack: ExitStack) -> None:
        with errors_at("--engine dask"):
            require("distributed", "dask")
        self.address, self._stack = address, stack

    def threads(self) -> int:
        with self._connected() as client:
            return int(sum(client.nthreads().values()))

    def run(self, task: Callable[..., T], job: WorkerJob, queries: Sequence[str], *more: Iterable[object]) -> list[T]:
        """Map a task over the queries and any more. The scheduler runs again whatever a worker that dies had taken."""
        from dask import delayed
        from distributed import KilledWorker

        shared = delayed(job, name=f"fstore-job-{uuid.uuid4().hex}", traverse=False)
        with self._connected() as client:
            calls = zip(queries, *more, strict=True)
            futures = client.compute([delayed(task, pure=False)(shared, *arguments) for arguments in calls])
            try:
                return list(client.gather(futures))
            except KilledWorker:
                raise ClusterError(
                    "one share of the rows ended every worker that took it, most likely for lack of memory. Give the "
                    "workers more, or look for a key with very many rows."
                ) from None
            finally:
                if client.status == "running":
                    client.cancel(futures)

    @cached_property
    def client(self) -> Any:
        from distributed import Client

        from fstore.cluster.local import local_cluster

        where = self.address or self._stack.enter_context(local_cluster())
        try:
            client = self._stack.enter_context(Client(where, set_as_default=False))
        except (OSError, ValueError) as error:
            raise ClusterError(
                f"cannot reach the scheduler {self.address}: {error}. Start it, and give its address as "
                "tcp://HOST:PORT."
            ) from None
        try:
            client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        except TimeoutError:
            raise ClusterError(
                f"the scheduler has no workers. Start one: dask worker {client.scheduler.address}"
            ) from None
        return client

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        from distributed.comm import CommClosedError

        client = self.client
        try:
            yield client
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
                raise
            raise ClusterError(
                f"lost the scheduler {self.address or 'on this machine'}, so nothing was published. "
                "Start it again, and run the command once more."
            ) from error
