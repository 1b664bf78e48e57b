"""Run every workload, or those named, beside its peers: `python -m benchmarks [NAME...]`."""

import argparse
import compileall
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.harness import Result, measure

WORKLOADS = [
    "tabular", "snapshot", "isolation_forest", "knn_imputation", "pca", "point_in_time", "online", "one_row", "wide",
    "many_categories", "startup", "growth", "deep", "incremental", "small_and_wide", "many_groups",
    "windows", "windows_growth", "window_read", "compiled_row", "whole_request", "http_load", "push", "team",
    "ranking", "stream", "python_code",
    "wide_windows", "window_memory", "median", "hot_key", "many_files", "cluster_fit",
    "suggest_memory",
]  # fmt: skip


def amount(value: float | None, unit: str) -> str:
    if value is not None and unit == "s" and value < 0.1:
        value, unit = (value * 1e3, "ms") if value >= 1e-3 else (value * 1e6, "µs")
    return "" if value is None else f"{value:.3g} {unit}"


def row(result: Result) -> str:
    ratio = f"{result.ours / result.theirs:.2f}x as much" if result.theirs else ""
    if result.theirs and result.theirs > result.ours and not result.is_share:
        ratio = f"{result.theirs / result.ours:.1f}x faster"
    target = result.target and f"{result.target}: {result.verdict}"
    cells = (
        result.workload,
        amount(result.ours, result.unit),
        result.peer,
        amount(result.theirs, result.unit),
        ratio,
        target,
    )
    return f"| {' | '.join(cells)} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(unknown)}")
    for folder in ("fstore", "plugins"):  # as pip does on installing, and has done for the peers
        compileall.compile_dir(Path(__file__).parents[1] / folder, quiet=1)
    print("| Workload | fstore | Peer | Peer's figure | Ratio | Target |\n|---|---|---|---|---|---|")
    missed = False
    for name in arguments.names or WORKLOADS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as alone:
            results = alone.submit(measure, name, arguments.repeats).result()
        for result in results:
            print(row(result), flush=True)
            missed |= result.verdict == "MISSED"
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
