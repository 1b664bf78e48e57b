"""The Windows workload with ten times the events, keys and labels, and DuckDB held to 2 GB."""

import fstore
from benchmarks.harness import Result, at_most, medians
from benchmarks.windows import joined, project


def run(repeats: int) -> list[Result]:
    with fstore.connect(project("windows")) as small, fstore.connect(project("windows-10x", scale=10)) as large:
        for store, labels in ((small, 200_000), (large, 2_000_000)):
            store.fit("spend")
            assert joined(store).num_rows == labels
        seconds = medians({"small": lambda: joined(small), "large": lambda: joined(large)}, repeats)
    return [at_most("Windows at 10x", "itself", seconds["large"], seconds["small"], 13)]
