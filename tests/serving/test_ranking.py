"""A context, columns and Arrow give what rows give, and are refused as rows are."""

import datetime as dt
import json
import re
import runpy
from pathlib import Path

import pyarrow as pa
import pytest

import fstore
from fstore.serving.bodies import ARROW

CONTEXT = {"customer": 2, "placed": "2024-02-03"}
COLUMNS = {"amount": [15, -1, 2.5], "color": ["blue", "red", None]}
ROWS = pa.table(COLUMNS).to_pylist()


@pytest.fixture
def shop(project, shop_files, online_settings):
    settings = shop_files["fstore.toml"] + "[serve]\nmax_rows = 20\nmax_bytes = 10000\n" + online_settings
    with fstore.connect(project(shop_files | {"fstore.toml": settings})) as store:
        store.materialize(online=True)
        yield store


def stream(columns, context=None, **options):
    table, sink = pa.table(columns, metadata={"context": json.dumps(context)}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def in_arrow(client, body, view="risks", **headers):
    return client.post(f"/apply/{view}", content=body, headers={"content-type": ARROW, **headers})


def in_each_form(client, columns, context):
    yield client.post("/apply/risks", json={"rows": pa.table(columns).to_pylist(), "context": context})
    yield client.post("/apply/risks", json={"columns": columns, "context": context})
    yield in_arrow(client, stream(columns, context))


def test_every_form_gives_what_whole_rows_do(shop, client):
    whole = client.post("/apply/risks", json={"rows": [CONTEXT | row for row in ROWS]}).json()
    assert whole["status"] == ["found", "filtered", "found"]
    assert shop.compile("risks").many(ROWS, context=CONTEXT) == whole["rows"]
    rows, columns, arrow = in_each_form(client, COLUMNS, CONTEXT)
    wanted = {name: [row and row[name] for row in whole["rows"]] for name in whole["rows"][0]}
    assert rows.json() == whole
    assert columns.json() == {"version": "risks@1", "columns": wanted, "status": whole["status"]}
    table = pa.ipc.open_stream(arrow.content).read_all()
    assert (arrow.headers["content-type"], table.to_pydict()) == (ARROW, wanted)
    assert table.schema.metadata == {b"version": b"risks@1", b"status": json.dumps(whole["status"]).encode()}
    assert in_arrow(client, stream(COLUMNS, CONTEXT), accept="application/json").json() == columns.json()
    asked = client.post("/apply/risks", json={"rows": ROWS, "context": CONTEXT}, headers={"accept": ARROW})
    assert asked.content == arrow.content


@pytest.mark.parametrize(
    ("columns", "context", "code", "words"),
    [
        ({"amount": [1] * 21}, CONTEXT, 413, "21 rows were sent"),
        ({"color": ["x" * 10_000]}, CONTEXT, 413, "limit of 10,000 bytes"),
        ({"amount": ["much"], "color": ["red"]}, CONTEXT, 422, "amount"),
        (COLUMNS, {"customer": 2}, 422, "rows[0] has no field placed"),
        (COLUMNS, CONTEXT | {"color": "red"}, 422, "both have color"),
    ],
)
def test_every_form_is_refused_alike(client, columns, context, code, words):
    [(status, text)] = {(reply.status_code, reply.text) for reply in in_each_form(client, columns, context)}
    assert (status, words in text) == (code, True)


def test_a_body_that_is_no_table_is_refused(client):
    coded = {"color": pa.array(["red"] * 9).dictionary_encode()}
    replies = [
        ("either rows or columns", client.post("/apply/risks", json={"context": CONTEXT})),
        ("either rows or columns", client.post("/apply/risks", json={"rows": ROWS, "columns": COLUMNS})),
        ("color has 1 of 3", client.post("/apply/risks", json={"columns": COLUMNS | {"color": ["red"]}})),
        ("not an Arrow IPC stream", in_arrow(client, b"rows")),
        ("not an Arrow IPC stream", in_arrow(client, stream(COLUMNS)[:-30])),
        ("a JSON object", in_arrow(client, stream(COLUMNS, [1]))),
        ("compressed", in_arrow(client, stream(COLUMNS, compression="zstd"))),
        ("compressed", in_arrow(client, stream(coded, compression="lz4"))),
    ]
    assert [words for words, reply in replies if reply.status_code != 422 or words not in reply.text] == []
    assert in_arrow(client, stream(coded, CONTEXT | {"amount": 1})).status_code == 200


def test_arrow_keeps_types_and_values(shop, client):
    shop.sql("""CREATE TABLE t AS SELECT 1 AS n, DATE '2024-01-01' AS day, TIMESTAMPTZ '2024-01-01' AS seen,
        'a'::BLOB AS raw, [1.5]::DOUBLE[] AS items, 1.25 AS price; CREATE VIEW v AS FROM t""")
    given = pa.table(shop.sql("FROM t")).to_pydict() | {"raw": [b"\xff"]}
    table = pa.ipc.open_stream(in_arrow(client, stream(given), "v").content).read_all()
    assert table.to_pydict() == given
    assert table.schema.types[:3] == [pa.int32(), pa.date32(), pa.timestamp("us", "UTC")]
    odd = given | {"n": [2.6], "day": ["infinity"], "seen": [dt.datetime(2024, 1, 1, 0, 0, 0, 1, dt.UTC)]}
    assert pa.ipc.open_stream(in_arrow(client, stream(odd), "v").content).read_all().to_pydict() == odd


@pytest.mark.parametrize("candidates", [3, 300])
def test_the_contexts_key_is_read_once(shop, monkeypatch, candidates):
    features, backend, read = shop.compile("risks"), shop._applier.online.backend, []
    if backend.is_remote:
        plain = backend.read_many
        monkeypatch.setattr(backend, "read_many", lambda keys: read.extend(*keys.values()) or plain(keys))
    else:
        plain = backend.read
        monkeypatch.setattr(backend, "read", lambda name, keys: read.extend(keys) or plain(name, keys))
    assert all(features.many([{"amount": 1 + n, "color": "red"} for n in range(candidates)], CONTEXT))
    assert len(read) == 1


def test_the_example_puts_what_sells_first(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/ranking.py"))
    best = re.findall(r"item (\d+)", capsys.readouterr().out)
    assert [int(item) < 100 for item in best] == [True] * 5
