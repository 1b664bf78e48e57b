"""What the reference profile and the snapshot add to Tabular. They cannot be turned off, so they are timed in place."""

import shutil
import statistics
from unittest import mock

import fstore
from benchmarks.harness import Result, medians
from benchmarks.tabular import project
from fstore.lifecycle import publish


def run(repeats: int) -> list[Result]:
    folder, inspect, spent, rest = project(5_000_000), publish.inspect, [], []

    def timed(*arguments: object) -> object:
        found = []
        spent.append(medians({"": lambda: found.append(inspect(*arguments))}, 1)[""])
        return found[0]

    for _ in range(repeats):
        shutil.rmtree(folder / ".fstore", ignore_errors=True)
        with fstore.connect(folder) as store, mock.patch.object(publish, "inspect", timed):
            rest.append(medians({"": store.materialize}, 1)[""] - spent[-1])
    ours, theirs = statistics.median(spent), statistics.median(rest)
    met = ours <= 0.15 * theirs
    return [Result("Tabular, its snapshot", "the rest of that run", ours, theirs, "0.15x", met, is_share=True)]
