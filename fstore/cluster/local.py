"""A Dask cluster of this machine's processes. Importing this module imports distributed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask
from distributed import Nanny, Scheduler, SpecCluster, Worker
from distributed.deploy.utils import nprocesses_nthreads
from distributed.system import MEMORY_LIMIT

_HOST = "127.0.0.1"
_NO_PROFILER = {"distributed.worker.profile.enabled": False}
"""It asks for every thread's frames, which can deadlock Python 3.11 if garbage is collected meanwhile."""


class _WithoutHttp:
    """Dask's nodes serve HTTP even with the dashboard off, and no option stops that."""

    http_server: Any

    def start_http_server(self, *_: Any, **__: Any) -> None:
        super().start_http_server([], f"{_HOST}:0")  # type: ignore[misc]
        self.http_server.stop()  # the rest of Dask expects the object to exist


class _Scheduler(_WithoutHttp, Scheduler):  # type: ignore[misc]
    pass


class _Worker(_WithoutHttp, Worker):  # type: ignore[misc]
    pass


@contextmanager
def local_cluster() -> Iterator[Any]:
    with dask.config.set(_NO_PROFILER), _new_cluster() as cluster:
        yield cluster


def _new_cluster() -> Any:
    """Sized as Dask's LocalCluster is, and listening on loopback for Dask's own protocol alone."""
    processes, threads = nprocesses_nthreads()
    options = {"host": _HOST, "worker_class": _Worker, "nthreads": threads, "memory_limit": MEMORY_LIMIT // processes}
    return SpecCluster(
        scheduler={"cls": _Scheduler, "options": {"host": _HOST, "port": 0, "dashboard": False}},
        workers={at: {"cls": Nanny, "options": options | {"silence_logs": "WARNING"}} for at in range(processes)},
        silence_logs="WARNING",
    )
