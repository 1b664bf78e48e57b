"""Tabular at 50M rows with DuckDB held to 2 GB, against itself at 5M. It needs 8 GB of disk, and runs once."""

from functools import partial

from benchmarks.harness import Result, medians
from benchmarks.tabular import clear, materialize, project

LIMIT = '[duckdb]\nmemory_limit = "2GB"\n'


def run(repeats: int) -> list[Result]:
    small, large = project(5_000_000, LIMIT), project(50_000_000, LIMIT)
    peaks: list[float] = []
    [base] = medians({"fstore": lambda: materialize(small)}, repeats, partial(clear, small)).values()
    [grown] = medians({"fstore": lambda: peaks.append(materialize(large))}, 1, partial(clear, large)).values()
    clear(large, "fstore")
    return [
        Result("Growth, 50M rows", "itself at 5M", grown, base),
        Result("Growth, peak memory", "", peaks[0], None, unit="GB"),
    ]
