"""The data that the point-in-time and online workloads share, and Feast's figures on it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import duckdb

from benchmarks.harness import WORK

KEYS, EVENTS, LABELS = 50_000, 2_000_000, 200_000
FEATURES = [f"f{index}" for index in range(10)]
FOLDER = WORK / "events"
_FEAST = "feast[duckdb]==0.68.*"


def project() -> Path:
    """A project whose view `facts` has an event every 15 seconds, each for a random key."""
    (FOLDER / "sql").mkdir(parents=True, exist_ok=True)
    (FOLDER / "fstore.toml").write_text('[sources]\nevents = "events.parquet"\nlabels = "labels.parquet"\n')
    (FOLDER / "sql/facts.sql").write_text("-- @entity id\n-- @timestamp ts\nCREATE VIEW facts AS FROM events;\n")
    if not (FOLDER / "labels.parquet").exists():
        start, draw = "TIMESTAMPTZ '2024-01-01 00:00:00+00'", "hash(n::VARCHAR || '{}')".format
        values = ", ".join(f"{draw(name)} / 18446744073709551616 AS {name}" for name in FEATURES)
        events = f"({draw('id')} % {KEYS})::BIGINT AS id, {start} + to_seconds(15 * n) AS ts, {values}"
        duckdb.sql(f"SELECT {events} FROM range({EVENTS}) t(n)").to_parquet(str(FOLDER / "events.parquet"))
        moment = f"{start} + to_seconds(15 * ({draw('t')} % {EVENTS})::BIGINT + 7)"
        labels = f"n, ({draw('key')} % {KEYS})::BIGINT AS id, {moment} AS t"
        duckdb.sql(f"SELECT {labels} FROM range({LABELS}) t(n)").to_parquet(str(FOLDER / "labels.parquet"))
    return FOLDER


def feast(task: str, repeats: int) -> dict[str, float]:
    """Run a task of feast_peer.py in Feast's own environment. It times itself, so its imports do not count."""
    home = WORK / "feast"
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", _FEAST], check=True)
        (home / "installed").touch()
    command = [home / "bin/python", Path(__file__).with_name("feast_peer.py"), task, str(repeats)]
    quiet = {"FEAST_USAGE": "False", "DO_NOT_TRACK": "1", "PYTHONSAFEPATH": "1"}
    done = subprocess.run(command, cwd=FOLDER, env=os.environ | quiet, stdout=subprocess.PIPE, check=True)
    return dict(json.loads(done.stdout.splitlines()[-1]))
