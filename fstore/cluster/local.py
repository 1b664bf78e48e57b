"""A Dask cluster of this machine's processes. Importing this module imports distributed."""

from typing import Any

from distributed import Nanny, Scheduler, SpecCluster, Worker
from distributed.deploy.utils import nprocesses_nthreads
from distributed.system import MEMORY_LIMIT

_HOST = "127.0.0.1"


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


def local_cluster() -> Any:
    """Sized as Dask's LocalCluster is, and listening on loopback for Dask's own protocol alone."""
    processes, threads = nprocesses_nthreads()
    options = {"host": _HOST, "worker_class": _Worker, "nthreads": threads, "memory_limit": MEMORY_LIMIT // processes}
    return SpecCluster(
        scheduler={"cls": _Scheduler, "options": {"host": _HOST, "port": 0, "dashboard": False}},
        workers={at: {"cls": Nanny, "options": options | {"silence_logs": "WARNING"}} for at in range(processes)},
        silence_logs="WARNING",
    )
