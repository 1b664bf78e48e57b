"""The driver's CPU time for Tabular's fit on Dask, with the data in object storage, against that of a local fit."""

import json
import os
import shutil
import statistics
import sys
import time
from contextlib import ExitStack
from subprocess import DEVNULL, Popen

import numpy as np
import pyarrow.parquet as pq
import s3fs

import fstore
from benchmarks import tabular
from benchmarks.harness import WORK, Result, at_most
from examples.team.loopback import DUMMY_AWS, PostgresServer, free_port, s3_server

SCHEDULER = """
import sys, dask, distributed
if __name__ == "__main__":
    dask.config.set({"distributed.worker.profile.enabled": False})
    options = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", n_workers=2, threads_per_worker=1)
    with distributed.LocalCluster(scheduler_port=int(sys.argv[1]), **options):
        sys.stdin.read()
"""


def run(repeats: int) -> list[Result]:
    with ExitStack() as stack:
        postgres, port = stack.enter_context(PostgresServer()), free_port()
        os.environ |= DUMMY_AWS | {"AWS_ENDPOINT_URL": stack.enter_context(s3_server())}
        (bucket := s3fs.S3FileSystem()).mkdir("benchmark")
        events = pq.ParquetFile(tabular.project(5_000_000) / "events.parquet")
        for group in range(events.num_row_groups):  # the mock server reads a whole object for each range of it
            with bucket.open(f"benchmark/events/{group:03}.parquet", "wb") as file:
                pq.write_table(events.read_row_group(group), file)
        stack.enter_context(Popen([sys.executable, "-c", SCHEDULER, str(port)], stdin=-1, stderr=DEVNULL))
        shutil.rmtree(folder := WORK / "cluster-fit", ignore_errors=True)
        (folder / "sql").mkdir(parents=True)
        (folder / "sql/features.sql").write_text(tabular.VIEW)
        (folder / "fstore.toml").write_text(
            '[sources]\nevents = "s3://benchmark/events/"\n'
            f'[store]\ncatalog = "{postgres.url()}"\ndata = "s3://benchmark/store/"\n'
        )
        engines = {"dask": {"engine": "dask", "scheduler": f"tcp://127.0.0.1:{port}"}, "local": {}}
        seconds, states = {name: [] for name in engines}, {}
        for repeat in range(repeats):
            for name, options in engines.items():
                with fstore.connect(folder, env=f"{name}{repeat}") as store:
                    start = time.process_time()
                    store.fit_views(**options)
                    seconds[name].append(time.process_time() - start)
                    states[name] = [json.loads(value) for *_, value in store.sql("FROM fe_state(features)").fetchall()]
        for ours, theirs in zip(*states.values(), strict=True):
            assert ours == theirs or np.allclose(ours, theirs, rtol=1e-9, atol=0)
    return [at_most("Cluster fit, the driver's CPU", "a local fit", *map(statistics.median, seconds.values()), 0.2)]
