"""Loading 50,000 keys' latest rows of 2M events, and reading one key: in process, and through the server."""

import http.client
import json
import math
import shutil
import sqlite3
import statistics
import subprocess
import sys
import time
from pathlib import Path

import fstore
from benchmarks.events import FEATURES, KEYS, feast, project
from benchmarks.harness import Result, at_most, faster, medians

READS = 20_000


def latencies(folder: Path, workload: str, path: str, body: object) -> list[Result]:
    """The median and 99th percentile of 2,000 requests, one after another on one connection."""
    command = [sys.executable, "-m", "fstore", "-p", folder, "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            client, times = http.client.HTTPConnection(server.stderr.readline().strip().rpartition("/")[2]), []
            for _ in range(2100):
                start = time.perf_counter()
                client.request("POST", path, json.dumps(body).encode(), {"content-type": "application/json"})
                reply = json.load(client.getresponse())
                times.append(time.perf_counter() - start)
                assert reply["status"] == ["found"], reply
        finally:
            server.terminate()
    cuts = statistics.quantiles(times[100:], n=100)
    return [Result(f"{workload} over HTTP, p{at}", "", cuts[at - 1], None) for at in (50, 99)]


def run(repeats: int) -> list[Result]:
    folder = project()
    loads, wholes = [], []
    for _ in range(repeats):
        shutil.rmtree(folder / ".fstore", ignore_errors=True)
        with fstore.connect(folder) as store:
            offline = medians({"": store.materialize}, 1)[""]
            loads.append(medians({"": lambda store=store: store.materialize(online=True)}, 1)[""])
            wholes.append(offline + loads[-1])
    store, peer = fstore.connect(folder), feast("online", repeats)
    (path := folder / ".fstore/bare.sqlite").unlink(missing_ok=True)
    bare = sqlite3.connect(path)
    bare.executescript(f"PRAGMA journal_mode = WAL; CREATE TABLE t (id INTEGER PRIMARY KEY, {', '.join(FEATURES)})")
    with bare:
        rows = store.online("facts", [{"id": id} for id in range(KEYS)])
        bare.executemany(f"INSERT INTO t VALUES (:id, {', '.join(f':{name}' for name in FEATURES)})", rows)
    assert math.isclose(peer["total"], sum(rows[7][name] for name in FEATURES))
    reads = medians(
        {
            "ours": lambda: all(store.online("facts", [{"id": id}]) for id in range(READS)),
            "bare": lambda: all(bare.execute("SELECT * FROM t WHERE id = ?", (id,)).fetchall() for id in range(READS)),
        },
        repeats,
    )
    load, read, least = statistics.median(loads), reads["ours"] / READS, reads["bare"] / READS
    best = min(peer["file"], peer["duckdb"])
    return [
        faster("Online load", "Feast, its faster store", load, best, 10),
        Result("Online load, with fit and Parquet", "Feast, its faster store", statistics.median(wholes), best),
        at_most("Online read", "bare SQLite", read, least, 2.1),
        Result("Online read", "Feast", read, peer["read"]),
        *latencies(folder, "Online read", "/features/facts", {"keys": [{"id": 7}]}),
    ]
