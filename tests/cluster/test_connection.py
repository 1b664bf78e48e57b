import threading
import time
from contextlib import ExitStack

import dask
import distributed
import psutil
import pytest

import fstore
from fstore.cluster.connection import Scheduler
from fstore.cluster.local import local_cluster


def listening():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return {own.laddr for process in processes for own in process.net_connections() if own.status == "LISTEN"}


def test_a_local_cluster_listens_only_for_dask_and_only_on_loopback():
    before = listening()
    with local_cluster() as cluster, distributed.Client(cluster, set_as_default=False) as client:
        workers = client.scheduler_info(n_workers=-1)["workers"]
        own = [cluster.scheduler_address, *workers, *(worker["nanny"] for worker in workers.values())]
        assert {f"tcp://{ip}:{port}" for ip, port in listening() - before} == set(own)
    assert all(address.startswith("tcp://127.0.0.1:") for address in own)


def test_a_lost_scheduler_gets_a_message():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp", "processes": False}
    hurry = dask.config.set({"distributed.comm.timeouts.connect": "1s"})
    with hurry, distributed.LocalCluster(n_workers=1, **options) as cluster, ExitStack() as stack:
        scheduler = Scheduler(cluster.scheduler_address, stack)
        assert scheduler.client.status == "running"
        threading.Timer(0.3, cluster.sync, [cluster.scheduler.close]).start()
        for _ in range(2):  # in the middle of a run, and at the start of the next
            with pytest.raises(fstore.Error, match="lost the scheduler tcp://"):
                scheduler.run(lambda *_: time.sleep(1), None, ["SELECT 1"])
