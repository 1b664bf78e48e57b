"""`fstore sql "SELECT 1"`, against importing the libraries that it stands on."""

import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Result, medians, process


def run(repeats: int) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        contenders = {
            "fstore": lambda: process([sys.executable, "-m", "fstore", "sql", "SELECT 1"], Path(folder)),
            "imports": lambda: process([sys.executable, "-c", "import duckdb, sqlglot, pyarrow, click"], Path(folder)),
        }
        ours, theirs = medians(contenders, 3 * repeats).values()
    return [Result("Start-up", "importing its libraries", ours, theirs, "within 1.5x", ours <= 1.5 * theirs)]
