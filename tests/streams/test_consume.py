"""A topic's messages count once, and a bad one stops nothing."""

import base64
import datetime as dt
import io
import json
import random
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import pytest
from fastapi.testclient import TestClient

import fstore
from fstore.serving.app import create_app
from fstore.state.journal import Journal
from fstore.state.storage import StorageError
from loopback import wait_until

VIEWS = """-- @entity card
-- @timestamp paid_at
-- @window 1 day
CREATE VIEW spend AS SELECT card, count(*) AS n, sum(amount) AS total FROM payments GROUP BY card;"""
ROWS = "id,card,paid_at,amount\n1,7,2024-05-01 09:00:00,1.5\n"
LOAD = {"online": True, "as_of": "2024-05-01"}


def payment(id, card=7, amount=1.0):
    return {"id": id, "card": card, "paid_at": "2024-05-01T10:00", "amount": amount}


def files(kafka, source="", rest=""):
    toml = f'[sources]\npayments = {{ path = "payments.csv", push = true, {source}{kafka} }}\n{rest}'
    return {"fstore.toml": toml, "payments.csv": ROWS, "sql/views.sql": VIEWS}


@contextmanager
def loaded(folder):
    with fstore.connect(folder) as store:
        store.materialize(**LOAD)
        yield store


def online(store, cards=(7,)):
    rows = store.online("spend", [{"card": card} for card in cards], as_of="2024-05-01T23:00")
    return [(row["n_1d"], row["total_1d"]) for row in rows]


def reasons(store):
    return dict(store.sql('SELECT "offset", reason FROM fe_rejected(payments)').fetchall())


def test_bad_messages_are_set_aside_and_a_tombstone_deletes(project, broker, cli):
    bad = [b"{not json", b"\xff", [1], payment(9) | {"amount": "much"}, payment(10) | {"note": "x" * 2000}]
    broker.send(payment(2), *bad, payment(3, 8), payment(4), payment(2, amount=5.0))
    broker.send(None, key=b"4")
    broker.send(None, key=b'{"id": 1}')
    broker.send(None, payment(1, amount=2.0), payment(11, 8) | {"paid_at": "soon"})
    with loaded(project(files(broker.setting(), 'key = "id", ', "[serve]\nmax_bytes = 1000"))) as store:
        assert "14 messages wait" in cli("status", status=3).output
        cli("consume", "payments", "--until-idle", 0)
        assert online(store, (7, 8)) == [(2, 7.0), (1, 1.0)]
        assert store.sql("SELECT id, amount FROM payments ORDER BY id").fetchall() == [(1, 2), (2, 5), (3, 1)]
        words = {1: "not JSON", 2: "not JSON", 3: "one row", 4: "amount", 5: "max_bytes", 11: "nor a key", 13: "soon"}
        assert {at: words[at] in reason for at, reason in reasons(store).items()} == dict.fromkeys(words, True)
        assert store.sql("FROM fe_rejected(payments)").columns[:4] == ["partition", "offset", "message", "reason"]
        assert "7 rejected" in cli("status", status=3).output
        cli("forget", "card=8", "--yes")
        assert 13 not in reasons(store)


def test_no_message_stops_the_stream(project, broker, store_settings):
    odd = ["\ud800", "a\0b", "infinity", "9999-12-31 23:59:59", 10**30, 1e308, float("nan"), True, [[]], {"a": 1}, None]
    sent = [payment(2) | {"note": "x", name: value} for name in (*payment(2), "note") for value in odd]
    sent += [{"\ud800\0": 1}, {}, b"", b"[" * 100_000, b"9" * 5000, b"\0"]
    broker.send(*sent, payment(3, card=8) | {"note": "x"})
    with_note = {"payments.csv": ROWS.replace("amount", "amount,note").replace("1.5", "1.5,x")}
    with loaded(project(files(broker.setting(), rest=store_settings) | with_note)) as store:
        done = store.consume("payments", until_idle=0)
        assert (done.messages, done.rejected) == (len(sent) + 1, len(reasons(store)))
        assert len(store.sql("FROM payments")) == 1 + done.messages - done.rejected
        assert online(store, [8]) == [(1, 1.0)]


def test_debeziums_create_update_and_delete(project, broker):
    fields = [
        {"field": "paid_at", "type": "int64", "name": "io.debezium.time.MicroTimestamp"},
        {"field": "amount", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
    ]
    schema = {"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": fields}]}
    typed = {"id": 4, "card": 7, "paid_at": 1714557600 * 10**6, "amount": base64.b64encode(b"\xff\x06").decode()}
    broker.send(
        {"op": "r", "before": None, "after": payment(2)},
        {"op": "c", "before": None, "after": payment(3)},
        {"op": "u", "before": payment(2), "after": payment(2, 8, 4.0)},
        {"op": "d", "before": {"id": 3, "card": None}, "after": None},
        {"schema": schema, "payload": {"op": "c", "after": typed}},
        {"op": "t"},
    )
    broker.send(None, key=json.dumps({"schema": {}, "payload": {"id": 3}}))
    with loaded(project(files(broker.setting(', format = "debezium"'), 'key = "id", '))) as store:
        assert store.consume("payments", until_idle=0).messages == 7
        assert online(store, (7, 8)) == [(2, -1.0), (1, 4.0)]
        assert store.sql("SELECT id FROM payments ORDER BY id").fetchall() == [(1,), (2,), (4,)]
        assert list(reasons(store)) == [5]


def test_avro_waits_for_its_registry(project, broker, caplog):
    kinds = {
        "id": ["long", "null"],
        "card": "int",
        "paid_at": {"type": "long", "logicalType": "timestamp-micros"},
        "amount": {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
    }
    schema = {"type": "record", "name": "Payment", "fields": [{"name": n, "type": t} for n, t in kinds.items()]}
    is_down = [True]

    class Registry(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = 404, {"error_code": 40403, "message": "Schema not found"}
            if is_down and is_down.pop():
                status, body = 401, {"error_code": 401, "message": "not now"}
            elif self.path.partition("?")[0] == "/schemas/ids/5":
                status, body = 200, {"schema": json.dumps(schema)}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *arguments):
            pass

    record = io.BytesIO()
    row = {"id": 2, "card": 7, "paid_at": dt.datetime(2024, 5, 1, 10, tzinfo=dt.UTC), "amount": Decimal("2.25")}
    fastavro.schemaless_writer(record, schema, row)
    broker.send(*(head + record.getvalue() for head in (b"\0\0\0\0\5", b"\0\0\0\0\6", b"")), b"\0\0\0\0\5\2")
    for card in (4711, 12):
        fastavro.schemaless_writer(refused := io.BytesIO(), schema, row | {"card": card, "id": None})
        broker.send(b"\0\0\0\0\5" + refused.getvalue())
    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        more = f', format = "avro", registry = "http://reader:hunter22@127.0.0.1:{server.server_port}"'
        try:
            with loaded(project(files(broker.setting(more), 'key = ["id"], '))) as store:
                store.consume("payments", until_idle=0)
                assert online(store) == [(2, 3.75)]
                assert list(reasons(store)) == [1, 2, 3, 4, 5]
                store.forget("card", 4711)  # with those that could not be decoded, and so may hold it
                [(left,)] = store.sql("SELECT message FROM fe_rejected(payments)").fetchall()
                assert json.loads(left)["card"] == 12
        finally:
            server.shutdown()
    assert "cannot ask the schema registry" in caplog.text
    assert "hunter22" not in caplog.text


def test_what_retention_has_taken_is_an_error(project, broker):
    broker.send(payment(2))
    with loaded(project(files(broker.setting()))) as store:
        store.consume("payments", until_idle=0)
        for _ in range(7):  # the mock keeps 5 MB of a partition, also of one that had no message yet
            broker.send(b"x" * 900_000, partition=1)
        broker.send(payment(3), partition=1)
        with pytest.raises(fstore.Error, match=r"partition 1 .* retention .* --skip-gap"):
            store.consume("payments", until_idle=0)
        store.consume("payments", until_idle=0, skip_gap=True)
        assert online(store) == [(3, 3.5)]
        assert "--skip-gap" in reasons(store)[0]


def test_a_consumer_that_cannot_store_waits_and_says_so(project, broker, monkeypatch, caplog):
    broker.send(payment(2), payment(3))
    with loaded(project(files(broker.setting()))) as store:
        failures, append = [StorageError("the disk is full.")] * 2, Journal.append

        def failing(journal, tail, entries, consumed):
            last = append(journal, tail, entries, consumed)
            if entries and failures:
                raise failures.pop()
            return last

        monkeypatch.setattr(Journal, "append", failing)
        store.consume("payments", until_idle=0)
        assert online(store) == [(3, 3.5)]
    assert caplog.text.count("the disk is full") == 1


def test_a_fault_that_is_no_messages_rejects_none(project, broker, monkeypatch):
    broker.send(payment(2), payment(3))
    with loaded(project(files(broker.setting()))) as store:
        append = Journal.append

        def failing(journal, tail, entries, consumed):
            if any(consumed.after.values()):
                raise fstore.Error("its key has changed.")
            return append(journal, tail, entries, consumed)

        monkeypatch.setattr(Journal, "append", failing)
        with pytest.raises(fstore.Error, match="key has changed"):
            store.consume("payments", until_idle=0)
        assert reasons(store) == {}


def test_a_consumer_outlives_its_broker(project, broker, caplog):
    broker.send(payment(2))
    with loaded(project(files(broker.setting()))) as store, ThreadPoolExecutor(1) as thread:
        running = thread.submit(store.consume, "payments", stop=(stop := threading.Event()))
        try:
            wait_until(lambda: online(store) == [(2, 2.5)])
            with TestClient(create_app(store._session), "http://127.0.0.1") as client:
                assert 'fstore_consumer_lag_messages{source="payments"} 0.0' in client.get("/metrics").text
            broker.producer.close()
            wait_until(lambda: "Kafka says of payments" in caplog.text)
            assert not running.done()
        finally:
            stop.set()
    assert running.result().messages == 1


def test_a_broker_that_is_gone_is_said_without_its_secret(project, broker, cli, monkeypatch):
    monkeypatch.setattr("fstore.ingest.consumer._PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr("fstore.serving.status._BROKER_SECONDS", 0.5)
    project(files(broker.setting().replace("options = {", 'options = { sasl.password = "hunter22",')))
    cli("materialize")
    broker.producer.close()
    said = cli("consume", "payments", "--until-idle", 0, status=1).output + cli("status", status=3).output
    assert said.count("cannot read the topic payments") >= 2
    assert "hunter22" not in said


@pytest.mark.parametrize(
    ("kafka", "message"),
    [
        ('{ topic = "t" }', "needs servers"),
        ('{ servers = "${NO_SUCH_BROKER}", topic = "t" }', "NO_SUCH_BROKER is not set"),
        ('{ servers = "x", topic = "t", format = "xml" }', "format cannot be"),
        ('{ servers = "x", topic = "t", format = "avro" }', "go together"),
        ('{ servers = "x", topic = "t", options = { isolation.level = "read_uncommitted" } }', "sets itself"),
        ('{ servers = "x", topic = "t", options = { sesion = 1 } }', "sesion"),
    ],
)
def test_wrong_settings(project, cli, kafka, message):
    project(files(f"kafka = {kafka}"))
    assert message in cli("consume", "payments", status=1).output


def test_each_message_counts_once_through_kills_and_loads(project, broker, store_settings):
    rng, folder = random.Random(0), project(files(broker.setting(), rest=store_settings))
    sent = [payment(id, rng.randrange(20), float(rng.randrange(9))) for id in range(2, 20_002)]
    command = [sys.executable, "-m", "fstore", "-p", folder, "consume", "payments"]
    with loaded(folder) as store:
        consumers = [subprocess.Popen(command) for _ in range(2)]

        def count():
            return sum(n for n, _ in online(store, range(20)))

        try:
            for start in range(0, 20_000, 5000):
                for at in range(start, start + 5000, 125):
                    broker.send(*sent[at : at + 125], partition=rng.randrange(4))
                wait_until(lambda start=start: count() > start + 1)
                if start < 15_000:
                    consumers[at := rng.randrange(2)].kill()
                    consumers[at].wait()
                    consumers[at] = subprocess.Popen(command)
                store.materialize(**LOAD)
            wait_until(lambda: count() >= 20_001)
            for consumer in consumers:
                consumer.terminate()
                consumer.wait(60)
        finally:
            for consumer in consumers:
                consumer.kill()
                consumer.wait()
        every = [payment(1, amount=1.5), *sent]
        counts = Counter(row["card"] for row in every)
        wanted = [(counts[card], sum(row["amount"] for row in every if row["card"] == card)) for card in range(20)]
        assert online(store, range(20)) == wanted
        assert store.sql("SELECT id FROM payments ORDER BY id").fetchall() == [(row["id"],) for row in every]
