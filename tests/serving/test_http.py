import json
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest
from fastapi.testclient import TestClient

import fstore
from fstore.serving.answers import Answers
from fstore.serving.app import create_app

ORDER = {"customer": 2, "placed": "2024-02-03", "amount": 15, "color": "blue"}


@pytest.fixture
def shop(project, shop_files):
    limits = "[serve]\nmax_rows = 20\nmax_bytes = 10000\nmax_queue = 2\n"
    with fstore.connect(project(shop_files | {"fstore.toml": shop_files["fstore.toml"] + limits})) as store:
        store.materialize(online=True)
        yield store


def test_materialisation_apply_and_http_give_the_same_values(shop, server, tmp_path):
    folder = tmp_path / "project"
    stored = shop.sql("FROM fe_stored(risks)").to_arrow_table().to_pylist()
    orders = shop.sql("SELECT * REPLACE (placed::VARCHAR AS placed) FROM orders").to_arrow_table().to_pylist()
    assert shop.apply("risks", folder / "orders.csv").to_arrow_table().to_pylist() == stored
    assert shop.apply("risks", orders, online=True).to_arrow_table().to_pylist() == stored
    with server(folder) as client:
        reply = client.post("/apply/risks", json={"rows": orders}).json()
        alone = [client.post("/apply/risks@1", json={"rows": [order]}).json()["rows"][0] for order in orders]
    assert reply["rows"] == alone == stored
    assert (reply["version"], reply["status"]) == ("risks@1", ["found", "found", "expired", "not_found"])


def test_each_row_has_its_status_when_others_are_filtered(client):
    rows = [ORDER | {"customer": c, "amount": a} for c, a in [(3, 1), (1, -1), (2, 2.5), (9, 0), (9, 1)]]
    reply = client.post("/apply/risks", json={"rows": rows}).json()
    assert reply["status"] == ["expired", "filtered", "found", "filtered", "not_found"]
    assert [row is None for row in reply["rows"]] == [False, True, False, True, False]
    assert reply["lookups"][2] == [{"version": "customers@1", "key": {"customer": 2}, "status": "found"}]
    assert 'fstore_rows_total{route="apply",status="filtered",version="risks@1"} 2.0' in client.get("/metrics").text


def test_rows_stay_paired_through_a_join(shop, client):
    shop.sql("CREATE VIEW v AS SELECT amount, n FROM orders LEFT JOIN (VALUES ('red', 1.5)) t(color, n) USING (color)")
    rows = [{"amount": 1, "color": "teal"}, {"amount": 2, "color": "red"}]
    reply = client.post("/apply/v", json={"rows": rows}).json()
    assert reply["rows"] == [{"amount": 1, "n": None}, {"amount": 2, "n": 1.5}]


def test_bytes_travel_as_base64(shop, client):
    shop.sql("CREATE TABLE t AS SELECT 'a'::BLOB AS b; CREATE VIEW v AS SELECT b, octet_length(b) AS size FROM t")
    reply = client.post("/apply/v", json={"rows": [{"b": "+/8="}, {"b": "-_8="}]}).json()
    assert reply["rows"] == [{"b": "-_8=", "size": 2}] * 2
    assert "base64" in client.post("/apply/v", json={"rows": [{"b": "?"}]}).json()["detail"]


def test_features_are_looked_up(client):
    keys = [{"customer": c} for c in (2, 3, 9)]
    assert client.post("/features/customers", json={"keys": keys, "as_of": "2024-03-01"}).json() == {
        "version": "customers@1",
        "rows": [
            {"customer": 2, "at": "2024-02-01", "spent": pytest.approx(2 / 3)},
            {"customer": 3, "at": None, "spent": None},
            {"customer": 9, "at": None, "spent": None},
        ],
        "status": ["found", "expired", "not_found"],
    }
    assert client.post("/apply/risks", json={"rows": []}).json()["rows"] == []
    assert client.get("/health").json() == {"status": "ok"}
    assert "/apply/{view}" in client.get("/openapi.json").json()["paths"]


def test_a_promotion_takes_effect_at_once_and_a_version_waits_for_its_load(client, cli, tmp_path):
    def versions():
        return [
            client.post(f"/apply/{ref}", json={"rows": [ORDER]}).json()["version"] for ref in ("risks", "risks@prod")
        ]

    cli("promote", "risks@1", "prod")
    (tmp_path / "project/spending.csv").write_text("customer,at,spent\n1,2024-02-01,1\n2,2024-02-01,2\n")
    cli("materialize", "--refit", "customers", "risks")
    assert versions() == ["risks@1", "risks@1"]
    assert client.post("/apply/risks@2", json={"rows": [ORDER]}).status_code == 503
    cli("materialize", "--online")
    assert versions() == ["risks@2", "risks@1"]
    cli("promote", "risks@2", "prod")
    assert versions() == ["risks@2", "risks@2"]


@pytest.mark.parametrize(
    ("path", "body", "code", "words"),
    [
        ("/apply/risks", {"row": []}, 422, "body.row:"),
        ("/apply/risks", {"rows": "orders.csv"}, 422, "body.rows"),
        (
            "/apply/risks",
            {"rows": [ORDER, {"customer": 1, "amount": 1, "color": None}]},
            422,
            "rows[1] has no field placed",
        ),
        ("/apply/risks", {"rows": [ORDER | {"amount": "1); DROP TABLE orders"}]}, 422, "amount"),
        ("/apply/risks", {"rows": [ORDER | {"amount": {"a": 1}}]}, 422, "amount"),
        ("/apply/risks", {"rows": [ORDER | {"amount": 10**400}]}, 422, "amount"),
        ("/apply/risks", {"rows": [ORDER | {"placed": "soon"}]}, 422, "placed"),
        ("/apply/risks", {"rows": [ORDER] * 21}, 413, "limit is 20"),
        ("/apply/risks", {"rows": [ORDER | {"color": "x" * 10000}]}, 413, "10,000 bytes"),
        ("/apply/orders.csv", {"rows": [ORDER]}, 404, "no view named"),
        ("/apply/risks@9", {"rows": [ORDER]}, 404, "not a version"),
        ("/features/customers", {"keys": [{"customer": [1]}]}, 422, "customer"),
        ("/features/customers", {"keys": [{"customer": 1}], "as_of": "soon"}, 422, "as_of"),
    ],
)
def test_a_bad_request_names_its_fault(client, path, body, code, words):
    reply = client.post(path, json=body)
    assert (reply.status_code, words in reply.json()["detail"]) == (code, True), reply.text


def test_broken_json_and_endless_bodies_are_refused(client):
    def code(content):
        return client.post("/apply/risks", content=content, headers={"content-type": "application/json"}).status_code

    assert code(b'{"rows": [') == 422
    assert code(b'{"rows": [{"customer": 2, "placed": "2024-02-03", "amount": 1, "color": "\\ud800"}]}') == 422
    assert code(b" " * 1000 for _ in range(11)) == 413


def test_a_view_that_spans_the_rows_is_refused(shop, client):
    shop.sql("CREATE VIEW shares AS SELECT amount / sum(amount) OVER () AS share FROM orders")
    reply = client.post("/apply/shares", json={"rows": [ORDER]})
    assert reply.status_code == 422
    assert "a window at line 1 spans the supplied rows" in reply.json()["detail"]
    with pytest.raises(fstore.Error, match="spans the supplied rows"):
        shop.apply("shares", [ORDER], online=True)


def test_only_loopback_goes_without_a_token(shop, client, cli, monkeypatch):
    monkeypatch.delenv("FSTORE_TOKEN", raising=False)
    assert "FSTORE_TOKEN" in cli("serve", "--host", "0.0.0.0", status=1).stderr
    assert client.get("/metrics", headers={"host": "example.invalid"}).status_code == 403
    with TestClient(create_app(shop._session, "secret"), "http://127.0.0.1") as guarded:
        codes = [
            guarded.get("/metrics", headers={"authorization": h}).status_code for h in ("", "Bearer x", "Bearer secret")
        ]
        assert (codes, guarded.get("/health").status_code) == ([401, 401, 200], 200)


def test_thirty_two_clients_see_no_error_and_no_mixture_during_loads(project, online_settings, cli, server):
    def files(number):
        return {
            "fstore.toml": f'[sources]\nasked = "asked.csv"\n{online_settings}',
            "asked.csv": "id\n1\n",
            "sql/v.sql": f"-- @entity id\nCREATE VIEW v AS SELECT id, {number} AS x FROM range(20000) t(id);\n"
            "CREATE VIEW w AS SELECT x FROM fe_history(asked, v);",
        }

    folder = project(files(1))
    cli("materialize", "--online")
    keys, seen, loading = [{"id": id} for id in range(0, 20000, 1000)], set(), True

    def ask(client, path, body):
        last = False
        while not last:
            last = not loading
            reply = client.post(path, json=body).raise_for_status().json()
            assert {row["x"] for row in reply["rows"]} == {int(reply["version"][2:])}
            seen.add(reply["version"])

    with server(folder) as client, ExitStack() as stack, ThreadPoolExecutor(32) as pool:
        client.get("/health")
        requests = [("/features/v", {"keys": keys}), ("/apply/w", {"rows": keys})] * 8 + [
            ("/apply/w", {"rows": keys[:3]})
        ] * 16
        # Threads cannot share one: past 20 connections, its pool may close one that it has just handed out.
        options = {"base_url": client.base_url, "timeout": 60, "trust_env": False}
        own = [stack.enter_context(httpx.Client(**options)) for _ in requests]
        clients = [pool.submit(ask, one, *request) for one, request in zip(own, requests, strict=True)]
        try:
            for number in (2, 3):
                project(files(number))
                subprocess.run([sys.executable, "-m", "fstore", "-p", folder, "materialize", "--online"], check=True)
        finally:
            loading = False
        for done in clients:
            done.result()
    assert {"v@1", "w@1", "v@3", "w@3"} <= seen


def test_openapi_describes_the_refusals_that_are_sent_and_the_metrics_count_them(shop):
    shop.sql("-- @entity customer\nCREATE VIEW unloaded AS SELECT customer FROM orders")
    with TestClient(create_app(shop._session, "secret"), "http://127.0.0.1") as client:
        replies = [client.post("/features/customers")]
        client.headers.update({"authorization": "Bearer secret", "content-type": "application/json"})
        replies += [client.post("/features/customers", content=body) for body in (b'"\xff"', b"{}", b" " * 10001)]
        replies += [client.post(f"/features/{view}", json={"keys": []}) for view in ("nothing", "unloaded")]
        assert client.get("/anything").status_code == 404
        schema, metrics = client.get("/openapi.json").json(), client.get("/metrics").text
    route = schema["paths"]["/features/{view}"]["post"]
    assert {str(reply.status_code) for reply in replies} == set(route["responses"]) - {"200"}
    assert route["security"] == [{"HTTPBearer": []}]
    assert schema["components"]["schemas"]["Refusal"]["properties"]["detail"]["type"] == "string"
    for reply in replies:
        described = route["responses"][str(reply.status_code)]["content"]["application/json"]["schema"]
        assert described == {"$ref": "#/components/schemas/Refusal"}
        assert [type(value) for value in reply.json().values()] == [str]
        assert f'fstore_requests_total{{code="{reply.status_code}",route="features"}} 1.0' in metrics
    assert 'code="404",route="other"' in metrics
    assert list(schema["paths"]["/metrics"]["get"]["responses"]["200"]["content"]) == ["text/plain"]


def test_health_answers_head(client):
    assert client.head("/health").status_code == 200


@pytest.mark.parametrize("path", ["a/b", "a%2Fb", "a/b@1"])
def test_a_views_name_may_hold_a_slash(shop, client, path):
    shop.sql('CREATE VIEW "a/b" AS SELECT amount FROM orders')
    assert client.post(f"/apply/{path}", json={"rows": [ORDER]}).json()["rows"] == [{"amount": 15}]


def test_a_refusal_names_every_bad_field(client):
    rows = [{"customer": "two", "amount": "much", "placed": "2024-02-03"}, ORDER | {"placed": "soon"}]
    detail = client.post("/apply/risks", json={"rows": rows}).json()["detail"]
    assert all(words in detail for words in ("no field color", "'two'", "'much'", "'soon'")), detail


def test_python_stays_with_the_version_that_can_be_served(shop, cli, tmp_path):
    features = shop.compile("risks")
    before = features(ORDER)
    (tmp_path / "project/spending.csv").write_text("customer,at,spent\n1,2024-02-01,1\n2,2024-02-01,2\n")
    cli("materialize", "--refit", "customers", "risks")
    assert features(ORDER) == before == shop.apply("risks", [ORDER], online=True).to_arrow_table().to_pylist()[0]
    cli("materialize", "--online")
    assert before != features(ORDER) == shop.apply("risks@2", [ORDER], online=True).to_arrow_table().to_pylist()[0]


def test_ready_means_that_every_alias_can_be_served(shop, client, tmp_path):
    shop.promote("risks@1", "prod")
    assert client.get("/ready").status_code == 200
    (tmp_path / "project/.fstore/online.sqlite").unlink()
    reply = client.get("/ready")
    assert (reply.status_code, "risks@prod cannot be served" in reply.json()["detail"]) == (503, True)


def test_slow_requests_fill_the_queue_and_quick_ones_pass(client, monkeypatch):
    assert client.post("/apply/risks", json={"rows": [ORDER]}).status_code == 200
    inside, release = threading.Semaphore(0), threading.Event()

    def slow(*arguments):
        inside.release()
        release.wait(30)
        raise RuntimeError("a fault of the server's")

    monkeypatch.setattr(Answers, "features", slow)
    with ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(client.post, "/features/customers", json={"keys": []}) for _ in range(2)]
        assert all(inside.acquire(timeout=30) for _ in waiting)
        refused, quick = (
            client.post("/features/customers", json={"keys": []}),
            client.post("/apply/risks", json={"rows": [ORDER]}),
        )
        release.set()
    assert (refused.status_code, refused.headers["retry-after"], quick.status_code) == (503, "1", 200)
    assert [one.result().status_code for one in waiting] == [500, 500]


def test_workers_finish_what_they_accepted_at_sigterm(shop, tmp_path):
    command = [sys.executable, "-m", "fstore", "-p", tmp_path / "project", "serve", "--port", "0", "--workers", "2"]
    body = json.dumps({"rows": [ORDER]}).encode()
    head = "POST /apply/risks HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
    head += f"content-length: {len(body)}"
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = httpx.URL(process.stderr.readline().split()[-1])
            with socket.create_connection((url.host, url.port), timeout=60) as connection:
                connection.sendall(f"{head}\r\nexpect: 100-continue\r\n\r\n".encode())
                assert b"100 Continue" in connection.recv(1000)
                process.terminate()
                time.sleep(0.5)
                connection.sendall(body)
                assert b'"found"' in connection.makefile("rb").read()
            assert process.wait(60) == 0
        finally:
            process.kill()
