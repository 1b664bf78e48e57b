"""Replay the last day through the server, scoring each payment and then pushing it, and check for skew.

With --hold-back, every tenth payment is pushed only at the end of the day.
"""

import argparse
import http.client
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from generate import END, generate

import fstore

LAST_DAY = END - pd.Timedelta(days=1)


def prepare(folder: Path, cards: int) -> list[dict]:
    """Load a copy of the project with the payments before the last day, and return those of that day."""
    shutil.copytree(Path(__file__).parent, folder, ignore=shutil.ignore_patterns("data", ".*"))
    generate(folder / "data", cards)
    payments = pd.read_parquet(folder / "data/payments.parquet")
    payments[payments.paid_at < LAST_DAY].to_parquet(folder / "data/payments.parquet", index=False)
    with fstore.connect(folder) as store:
        store.materialize("fraud", online=True, as_of=LAST_DAY)
    return json.loads(payments[payments.paid_at >= LAST_DAY].to_json(orient="records", date_format="iso"))


def replay(address: str, payments: list[dict], hold_back: bool) -> None:
    client = http.client.HTTPConnection(address)

    def post(route: str, rows: list[dict]) -> None:
        client.request("POST", route, json.dumps({"rows": rows}), {"content-type": "application/json"})
        reply = client.getresponse()
        body = reply.read()
        assert reply.status == 200, body

    late = []
    for payment in payments:
        post("/apply/fraud", [payment])
        if hold_back and payment["id"] % 10 == 0:
            late.append(payment)
        else:
            post("/push/payments", [payment])
    post("/push/payments", late)
    print(f"Scored and pushed {len(payments):,} payments, {len(late)} of them late.", flush=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--hold-back", action="store_true")
parser.add_argument("--cards", type=int, default=2000)
arguments = parser.parse_args()
with tempfile.TemporaryDirectory() as temporary:
    day = prepare(project := Path(temporary) / "fraud", arguments.cards)
    command = [sys.executable, "-m", "fstore", "-p", str(project)]
    with subprocess.Popen([*command, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            replay(server.stderr.readline().strip().rpartition("/")[2], day, arguments.hold_back)
        finally:
            server.terminate()
    sys.exit(subprocess.run([*command, "skew", "fraud"], check=False).returncode)
