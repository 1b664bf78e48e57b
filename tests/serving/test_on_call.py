"""Logs, metrics over several workers, and `fstore status`."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

import fstore
from fstore.online.backend import OnlineError
from fstore.online.sqlite import SqliteBackend
from fstore.serving.app import create_app
from loopback import wait_until

ORDER = {"customer": 2, "placed": "2024-02-03", "amount": 15, "color": "ultramarine"}
PUSHED = '[sources]\nspending = { path = "spending.csv", push = true }\norders = "orders.csv"\n'
TOTAL = "-- @entity customer\nCREATE VIEW total AS SELECT customer, sum(spent) AS spent FROM spending GROUP BY ALL"


@pytest.fixture
def folder(project, shop_files, cli):
    made = project(shop_files | {"fstore.toml": PUSHED, "sql/total.sql": TOTAL})
    cli("materialize", "--online")
    cli("promote", "risks@1", "prod")
    return made


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").raise_for_status().text)
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def events(text):
    """All but a last line that is still being written."""
    return [json.loads(line) for line in text.split("\n")[:-1] if line.startswith("{")]


def test_counters_never_fall_and_a_killed_worker_is_replaced(folder, tmp_path):
    log, counts = tmp_path / "log", []
    command = [sys.executable, "-m", "fstore", "-p", folder, "serve", "--port=0", "--workers=2", "--log-format=json"]
    with log.open("w") as file, subprocess.Popen(command, stderr=file) as process:
        try:
            wait_until(lambda: "\n" in log.read_text())
            options = {"timeout": 120, "trust_env": False, "headers": {"connection": "close"}}
            client = httpx.Client(base_url=log.read_text().split()[2], **options)

            def workers():
                """One more request, and then all who have answered any."""
                client.post("/apply/risks@prod", json={"rows": [ORDER]}).raise_for_status()
                counts.append(samples(client)["fstore_requests_total", "200", "apply"])
                return {event["pid"] for event in events(log.read_text()) if event["event"] == "request"}

            wait_until(lambda: len(workers()) == 2)
            os.kill(killed := min(workers()), signal.SIGKILL)
            wait_until(lambda: f"worker {killed} ended" in log.read_text())
            wait_until(lambda: len(workers()) == 3)
            assert counts == list(range(1, len(counts) + 1))
            assert samples(client)["fstore_lookups_total", "found", "customers@1"] == len(counts)

            given = client.post("/apply/risks@prod", json={"rows": [ORDER]}, headers={"x-request-id": "trace-7"})
            made = client.post("/apply/risks", json={"rows": [ORDER | {"amount": "ultramarine"}]})
        finally:
            process.terminate()
    assert process.returncode == 0
    by_id = {event.get("request_id"): event for event in events(log.read_text())}
    line = by_id[given.headers["x-request-id"]]
    assert (line["request_id"], line["version"], line["status"], line["seconds"] > 0) == (
        "trace-7",
        "risks@1",
        200,
        True,
    )
    assert by_id[made.headers["x-request-id"]]["status"] == 422
    assert "ultramarine" not in log.read_text()


def test_loads_promotions_and_errors_are_logged(folder, cli):
    said = cli("--log-format", "json", "materialize", "--online", "--full").stderr
    said += cli("promote", "risks@1", "next", env={"FSTORE_LOG_FORMAT": "json"}).stderr
    said += cli("--log-format", "json", "promote", "risks@9", "next", status=1).stderr
    assert [(event["event"], event.get("version"), event.get("written")) for event in events(said)] == [
        ("load", "customers@1", "all"),
        ("load", "total@1", "all"),
        ("load", "customers@1", "nothing"),
        ("promotion", "risks@1", None),
        ("error", None, None),
    ]
    assert events(cli("materialize", "--online").stderr) == []


def test_pushed_rows_that_are_not_online_are_a_lag(folder, cli, monkeypatch):
    def down(*arguments):
        raise OnlineError("it is down.")

    assert re.search(r"risks@prod +risks@1 +ok\n.*customers@1 +loaded.*Nothing to act on", cli("status").output, re.S)
    monkeypatch.setattr(SqliteBackend, "update", down)
    with fstore.connect(folder) as store:
        store.push("spending", [{"customer": 1, "at": "2024-03-01", "spent": 20}])
        with TestClient(create_app(store._session), "http://127.0.0.1") as client:
            found = samples(client)
        assert [found["fstore_journal_lag_rows", ref] for ref in ("customers@1", "total@1")] == [1, 0]
        assert found["fstore_alias_servable", "risks@prod"] == found["fstore_store_up",] == 1
        assert found["fstore_last_load_timestamp_seconds", "total@1"] > 0
        assert store.status().problems == []
    monkeypatch.setattr("fstore.serving.status._MOST_SECONDS_BEHIND", 0)
    said = cli("status", status=3).output
    assert "customers@1 has lacked pushed rows" in said
    assert re.search("total@1 .* 1 pushed rows wait for the next load", said)


def test_status_says_what_failed_and_what_cannot_be_served(folder, cli):
    (folder / "sql/total.sql").write_text("-- @check spent: max < 100\n" + TOTAL)
    good = (folder / "spending.csv").read_text()
    (folder / "spending.csv").write_text(good + "1,2024-03-01,500\n")
    cli("materialize", "--online", status=3)
    found = json.loads(cli("status", "--format", "json", status=3).stdout)
    assert (found["last_failure"]["view"], len(found["problems"])) == ("total", 1)
    (folder / "spending.csv").write_text(good + "1,2024-03-01,5\n")
    cli("materialize", "--online")
    assert "Last failure\n  total@1" in cli("status").output
    for file in folder.glob(".fstore/online*"):
        file.unlink()
    assert "risks@prod cannot be served: customers@1 is not in the online store" in cli("status", status=3).output


def test_the_runbook_names_only_metrics_that_exist(folder):
    with fstore.connect(folder) as store, TestClient(create_app(store._session), "http://127.0.0.1") as client:
        declared = re.findall(r"# TYPE (\w+)", client.get("/metrics").text)
    named = re.findall(r"fstore_\w+", (Path(__file__).parents[2] / "docs/on-call.md").read_text())
    assert {name.removesuffix("_bucket") for name in named} <= set(declared)
