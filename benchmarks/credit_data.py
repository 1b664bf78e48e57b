"""What `optimal_bins` and `first_view` share: three UCI data sets, and a way to ask the peers."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

SETS = {
    "adult": ("adult-train.csv", "column14"),
    "bank": ("bank.csv", "y"),
    "german": ("german.csv", "column20"),
}
"""Each set's file, and its label."""


def arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help=f"holds {', '.join(file for file, _ in SETS.values())}")
    parser.add_argument("--peer-python", default=sys.executable, help="a Python that has the peer and pyarrow")
    return parser.parse_args()


def ask_peer(python: str, function: str, calls: list[list[Any]]) -> list[Any]:
    command = [python, "-P", str(Path(__file__).with_name("scorecard_peers.py")), function]
    done = subprocess.run(command, input=json.dumps(calls), stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])
