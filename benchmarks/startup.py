"""`fstore sql "SELECT 1"`, against importing the libraries that it stands on."""

import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Result, at_most, medians, process


def run(repeats: int) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        contenders = {
            "fstore": lambda: process([sys.executable, "-m", "fstore", "sql", "SELECT 1"], Path(folder)),
            "imports": lambda: process([sys.executable, "-c", "import duckdb, sqlglot, pyarrow, click"], Path(folder)),
        }
        ours, theirs = medians(contenders, 3 * repeats).values()
    return [at_most("Start-up", "importing its libraries", ours, theirs, 1.2)]
