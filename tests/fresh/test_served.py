import json
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient

import fstore
from fstore import project
from fstore.cli import main
from fstore.online.sqlite import SqliteBackend
from fstore.serving.app import create_app
from fstore.state.served import Served
from fstore.state.state import State
from fstore.views.session import Session


@contextmanager
def serving(shop, settings="log = 1", token=None):
    shop.configure(f"[serve]\n{settings}\n")
    session = Session(project.load(shop.root))
    with closing(session), TestClient(create_app(session, token), base_url="http://localhost") as client:
        yield client


def body(*rows):
    return json.loads(json.dumps({"rows": rows}, default=str))


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_pushes_over_http_have_the_token_and_the_limits(shop, store):
    with serving(shop, "max_rows = 2", token="secret") as client:
        assert client.post("/push/payments", json=body(shop.row(10))).status_code == 401
        client.headers["Authorization"] = "Bearer secret"
        assert client.post("/push/payments", json=body(*map(shop.row, (10, 11, 12)))).status_code == 413
        assert client.post("/push/nothing", json=body(shop.row(10))).status_code == 404
        refusal = client.post("/push/payments", json=body(shop.row(10), shop.row(11, id=None)))
        assert (refusal.status_code, "rows[1] has no value for id" in refusal.text) == (422, True)
        assert len(store.sql("FROM payments")) == 4

        def look_up():
            reply = client.post("/features/spend", json={"keys": [{"card": 0}]})
            return reply.json()["rows"][0]["n_all"], float(reply.headers["fstore-data-age"].removeprefix("spend@1="))

        before = look_up()
        reply = client.post("/push/payments", json=body(shop.row(1000))).json()
        assert (reply["rows"], reply["deferred"], reply["behind"]) == (1, ["shop_total@1"], {})
        after = look_up()
        assert (before[0], after[0]) == (2, 3)
        assert before[1] - after[1] == pytest.approx(997 * 60, abs=120)
        assert client.post("/apply/risk", json=body(shop.row(1001))).headers["fstore-data-age"].startswith("spend@1=")
        metrics = client.get("/metrics").text
        assert 'fstore_data_age_seconds{version="spend@1"}' in metrics
        assert 'fstore_pushed_rows_total{source="payments"} 1.0' in metrics
    assert len(store.sql("FROM fe_served(risk)")) == 0
    with pytest.raises(fstore.Error, match="no served rows of risk are recorded"):
        store.skew("risk")


def test_the_server_catches_up_by_itself(shop, store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(SqliteBackend, "update", lambda *arguments: pytest.fail("killed"))
        with pytest.raises(pytest.fail.Exception):
            store.push("payments", [shop.row(10)])
    with serving(shop):
        eventually(lambda: store.online("spend", [{"card": 0}])[0]["n_all"] == 3)


def test_skew_finds_late_rows_and_names_how_they_came(shop, store):
    def skew():
        return {name: rest for name, *rest in store.sql("FROM fe_skew(risk)").fetchall()}

    with serving(shop) as client:
        for id in (10, 11, 12):
            client.post("/apply/risk", json=body(shop.row(id) | {"password": "x"}))
            client.post("/push/payments", json=body(shop.row(id)))
    served = store.sql("SELECT version, request, id, n_1h FROM fe_served(risk)").fetchall()
    assert [(version, id, n) for version, _, id, n in served] == [
        ("risk@1", 10, 2),
        ("risk@1", 11, 2),
        ("risk@1", 12, 3),
    ]
    assert json.loads(served[0][1]) == body(shop.row(10))["rows"][0]
    assert skew() == {name: [3, 0, None, None] for name in ("n_1h", "total_all", "scaled")}
    assert store.monitor("risk", served=True).max("rows").fetchall() == [(3,)]

    store.push("payments", [shop.row(7)])
    rows, differing, example, cause = skew()["n_1h"]
    assert (rows, differing, cause) == (3, 1, "rows of payments arrived late: they were pushed after the request")
    assert example.startswith('served 2, offline 3, for {"id":11,')

    shop.add_file([shop.row(6)])
    said = CliRunner().invoke(main, ["-p", str(shop.root), "skew", "risk"])
    assert said.exit_code == 3
    assert "n_1h: 3 of 3 rows differ" in said.stdout
    assert "its files changed after the load" in said.stdout
    assert "scaled" not in said.stdout

    assert store.forget("card", 0).served_rows == 2
    assert store.sql("SELECT id FROM fe_served('risk@1')").fetchall() == [(11,)]


def test_a_log_that_cannot_be_written_fails_no_request_and_counts_its_drops(shop, store):
    (shop.root / ".fstore/served.sqlite").mkdir()
    with serving(shop) as client:
        assert client.post("/apply/risk", json=body(shop.row(10), shop.row(11))).status_code == 200
        eventually(lambda: 'dropped_rows_total{cause="write_failed"} 2.0' in client.get("/metrics").text)


def test_a_full_log_drops_its_oldest_rows(tmp_path):
    with closing(State(tmp_path)) as state:
        log = state.served
        batches = ([Served(100 * batch + at, "v", "x" * 500, "", "") for at in range(100)] for batch in range(20))
        dropped = sum(log.add(batch, 100_000) for batch in batches)
        assert [row.served_at for row in log.of_version("v")] == list(range(dropped, 2000))
    assert 1800 < dropped < 1900
    assert (tmp_path / "served.sqlite").stat().st_size < 200_000


def test_the_fraud_example_finds_the_rows_that_were_held_back():
    replay = Path(__file__).parents[2] / "examples/fraud/replay.py"
    said = subprocess.run([sys.executable, replay, "--hold-back", "--cards", "150"], stdout=subprocess.PIPE, text=True)
    assert said.returncode == 3
    assert "card_last_day: " in said.stdout
    causes = {line.strip() for line in said.stdout.splitlines() if "cause:" in line}
    assert causes == {"cause: rows of payments arrived late: they were pushed after the request"}
    assert "shop_fraud_week" not in said.stdout
