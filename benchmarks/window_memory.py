"""The peak memory of the Windows join, with 2M labels and DuckDB held to 250 MB, on 20M events and on 60M."""

import sys
from pathlib import Path

import duckdb

from benchmarks.harness import WORK, Result, at_most, process
from benchmarks.windows import VIEW, rows

_LIMIT_GB = 0.25
_KEYS = 500_000
_JOIN = """
import fstore
with fstore.connect(".") as store:
    store.sql("COPY (FROM fe_history(labels, spend, as_of := t)) TO 'joined.parquet'")
"""


def project(events: int, labels: int) -> Path:
    folder = WORK / f"window-memory-{events}"
    if not (folder / "fstore.toml").exists():
        (folder / "sql").mkdir(parents=True, exist_ok=True)
        duckdb.sql(rows(events, _KEYS)).write_parquet(str(folder / "events.parquet"))
        asked = f"SELECT id, ts AS t FROM ({rows(labels, _KEYS, seed=3)})"
        duckdb.sql(asked).write_parquet(str(folder / "labels.parquet"))
        (folder / "sql/views.sql").write_text(VIEW)
        (folder / "fstore.toml").write_text(
            '[sources]\nevents = "events.parquet"\nlabels = "labels.parquet"\n[duckdb]\nmemory_limit = "250MB"\n'
        )
    return folder


def peak(events: int, labels: int) -> float:
    folder = project(events, labels)
    process([sys.executable, "-m", "fstore", "fit", "spend"], folder)
    gibibytes = process([sys.executable, "-c", _JOIN], folder)
    assert duckdb.read_parquet(str(folder / "joined.parquet")).shape == (labels, 14)
    return gibibytes * 2**30 / 1e9


def run(repeats: int) -> list[Result]:
    peak(100, 100)  # compiles the kernels, if they are not cached yet
    idle = peak(100, 100)
    return [
        at_most(f"Window memory, {n}M events", "its limit", peak(n * 10**6, 2 * 10**6) - idle, _LIMIT_GB, 1.5, "GB")
        for n in (20, 60)
    ]
