"""Timing contenders side by side. A workload is a module here whose `run(repeats)` returns results."""

import importlib
import math
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb

WORK = Path(__file__).with_name(".work")
"""Generated data and peers' environments. Git ignores it."""
MET, FAILED = 1.15, 1.3
"""Timings are noisy. Up to the first of these times its limit a figure meets it, and beyond the second it fails."""


@dataclass(frozen=True)
class Result:
    workload: str
    peer: str
    ours: float
    theirs: float | None
    target: str = ""
    """In words."""
    limit: float = math.inf
    """The most that `ours` may be."""
    unit: str = "s"
    is_share: bool = False
    """Whether the ratio reads better as a share of the peer's figure than as a speed-up."""

    @property
    def verdict(self) -> str:
        return "met" if self.ours <= MET * self.limit else "nearly" if self.ours <= FAILED * self.limit else "MISSED"


def at_most(workload: str, peer: str, ours: float, theirs: float, times: float, unit: str = "s") -> Result:
    """The result of a workload that must take no more than so many times what its peer does."""
    return Result(workload, peer, ours, theirs, f"within {times:g}x", times * theirs, unit, True)


def faster(workload: str, peer: str, ours: float, theirs: float, times: float) -> Result:
    return Result(workload, peer, ours, theirs, f"{times:g}x faster", theirs / times)


def measure(workload: str, repeats: int) -> list[Result]:
    duckdb.execute("SET enable_progress_bar = false")  # it would print among the results
    return list(importlib.import_module(f"benchmarks.{workload}").run(repeats))


def medians(
    contenders: Mapping[str, Callable[[], object]], repeats: int, reset: Callable[[str], object] = lambda name: None
) -> dict[str, float]:
    """Each contender's median seconds. They take turns, so that a noisy moment hits them alike. `reset` is untimed."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, contender in contenders.items():
            reset(name)
            start = time.perf_counter()
            contender()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def process(command: Sequence[object], folder: Path | None = None) -> float:
    """Run a command to its end, and return its peak memory in GB."""
    child = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    said = child.stderr.read() if child.stderr else b""
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = status
    if status:
        raise RuntimeError(f"{command} failed: {said!r}")
    return usage.ru_maxrss / 2**20
