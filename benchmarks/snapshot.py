"""What the reference profile and the snapshot add to Tabular. They cannot be turned off, so they are timed in place."""

import statistics
import sys
from functools import partial

from benchmarks.harness import Result, at_most, medians, process
from benchmarks.tabular import clear, project

TIMED = """
import time
from fstore.lifecycle import publish
from fstore.__main__ import run

def timed(*arguments, inspect=publish.inspect):
    start, inspection = time.perf_counter(), inspect(*arguments)
    with open("snapshot.txt", "a") as log:
        print(time.perf_counter() - start, file=log)
    return inspection

publish.inspect = timed
run()
"""


def run(repeats: int) -> list[Result]:
    folder = project(5_000_000)
    (log := folder / "snapshot.txt").unlink(missing_ok=True)
    command = partial(process, [sys.executable, "-c", TIMED, "materialize"], folder)
    [whole] = medians({"fstore": command}, repeats, partial(clear, folder)).values()
    ours = statistics.median(map(float, log.read_text().split()))
    return [at_most("Tabular, its snapshot", "the rest of that run", ours, whole - ours, 0.15)]
