"""Edge values of every type, from every kind of source that holds them, arrive equal wherever fstore takes them."""

import json
import random
import uuid

import deltalake
import duckdb
import openpyxl
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fastapi.testclient import TestClient
from pyiceberg.catalog import load_catalog

import fstore
from edges import EDGES, edge_rows, quoted
from fstore import values
from fstore.api import types
from fstore.files import write
from fstore.serving.app import create_app
from fstore.serving.json_values import with_bytes
from servers import redis_server

ROWS = max(map(len, EDGES.values())) + 1
NOT_IN_ARROW = ("HUGEINT", "UHUGEINT", "BIGNUM", "BIT", "TIME WITH TIME ZONE", "TUPLE")
IN_LAKES = ["BOOLEAN", "INTEGER", "BIGINT", "FLOAT", "DOUBLE", "DECIMAL(4,1)", "DECIMAL(38,10)", "VARCHAR", "BLOB"]
IN_LAKES += ["BIGINT[]", "VARCHAR[]"]
IN_POSTGRES = {
    **{type: type for type in ("BOOLEAN", "INTEGER", "BIGINT", "DECIMAL(4,1)", "DECIMAL(38,10)", "VARCHAR", "UUID")},
    **{type: type for type in ("TIMESTAMP", "TIMESTAMP WITH TIME ZONE", "TIME", "TIME WITH TIME ZONE", "INTERVAL")},
    "DATE": "date",
    "DOUBLE": "float8",
    "FLOAT": "real",
    "HUGEINT": "numeric",
    "BIT": "varbit",
    "JSON": "json",
}


@pytest.fixture
def duck():
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute("SET TimeZone = 'UTC'").fetchall()
        yield connection


def edges_of(kinds, seed):
    """For each column, its type and its edges as text, in a seeded order among NULLs."""
    draw = random.Random(seed)
    columns = {}
    for type in kinds:
        texts = [*EDGES[type], *[None] * (ROWS - len(EDGES[type]))]
        columns[f"c{list(EDGES).index(type)}"] = type, draw.sample(texts, ROWS)
    return columns


def select(columns):
    items = (
        f"CAST([{', '.join(map(quoted, texts))}][range + 1] AS {type}) AS {name}"
        for name, (type, texts) in columns.items()
    )
    return f"SELECT range AS id, {', '.join(items)} FROM range({ROWS})"


def declared(columns):
    return "types = { " + ", ".join(f"{name} = {json.dumps(type)}" for name, (type, _) in columns.items()) + " }"


def from_duckdb(folder, duck, request):
    columns = edges_of(EDGES, 1)
    duck.execute(f"ATTACH '{folder}/t.duckdb' AS file; CREATE TABLE file.t AS {select(columns)}; DETACH file")
    return columns, 'database = "t.duckdb", table = "t"'


def from_parquet(folder, duck, request):
    columns = edges_of(EDGES, 2)
    write(duck, select(columns), folder / "t.parquet")
    return columns, f'path = "t.parquet", {declared(columns)}'


def from_arrows_parquet(folder, duck, request):
    columns = edges_of(
        [type for type in EDGES if not types.parse(type).holds(*NOT_IN_ARROW, "INTERVAL", "ARRAY", "TIMESTAMP_S")], 3
    )
    pq.write_table(duck.sql(select(columns)).to_arrow_table(), folder / "t.parquet")
    return columns, 'path = "t.parquet"'


def from_csv(folder, duck, request):
    columns = edges_of([type for type in EDGES if type != "BLOB"], 4)
    write(duck, select(columns), folder / "t.csv")
    return columns, f'path = "t.csv", {declared(columns)}'


def from_json(folder, duck, request):
    columns = edges_of([type for type in EDGES if type != "JSON" and not types.parse(type).holds("MAP", "TUPLE")], 5)
    write(duck, select(columns), folder / "t.jsonl")
    return columns, f'path = "t.jsonl", {declared(columns)}'


def from_workbook(folder, duck, request):
    columns = edges_of(["BOOLEAN", "INTEGER", "DECIMAL(4,1)", "UUID"], 6)
    book = openpyxl.Workbook()
    book.active.append(["id", *columns])
    for row in duck.sql(select(columns)).fetchall():
        book.active.append([str(value) if isinstance(value, uuid.UUID) else value for value in row])
    book.save(folder / "t.xlsx")
    return columns, 'path = "t.xlsx"'


def from_delta(folder, duck, request):
    columns = edges_of(IN_LAKES, 7)
    deltalake.write_deltalake(folder / "lake", duck.sql(select(columns)).to_arrow_table())
    return columns, 'delta = "lake"'


def from_iceberg(folder, duck, request):
    columns = edges_of([*IN_LAKES, "DATE", "TIMESTAMP"], 8)
    rows = duck.sql(select(columns)).to_arrow_table()
    place = {"uri": f"sqlite:///{folder}/lake.db", "warehouse": f"file://{folder}/lake"}
    with load_catalog("lake", **place) as catalog:
        catalog.create_namespace("shop")
        no_bounds = {"write.metadata.metrics.default": "none"}
        catalog.create_table("shop.t", rows.schema, properties=no_bounds).append(rows)
    properties = ", ".join(f'{name} = "{value}"' for name, value in place.items())
    return columns, f'iceberg = "shop.t", catalog = "lake", properties = {{ {properties} }}'


def from_postgres(folder, duck, request):
    server, table = request.getfixturevalue("postgres_server"), f"edges_{uuid.uuid4().hex}"
    columns = edges_of(IN_POSTGRES, 9)
    server.execute(
        f"CREATE TABLE {table} (id bigint, {', '.join(f'{n} {IN_POSTGRES[t]}' for n, (t, _) in columns.items())})"
    )
    request.addfinalizer(lambda: server.execute(f"DROP TABLE {table}"))
    for at, *texts in duck.sql(f"SELECT id, COLUMNS(* EXCLUDE id)::VARCHAR FROM ({select(columns)})").fetchall():
        cells = (quoted(text and text.replace("(BC)", "BC")) for text in texts)
        server.execute(f"INSERT INTO {table} VALUES ({at}, {', '.join(cells)})")
    huge = {name: column for name, column in columns.items() if column[0] == "HUGEINT"}
    url = f"postgresql://tests@127.0.0.1:{server.info.port}/postgres"
    return columns, f'url = "{url}", table = "{table}", {declared(huge)}'


SOURCES = [from_duckdb, from_parquet, from_arrows_parquet, from_csv, from_json, from_workbook]
SOURCES += [from_delta, from_iceberg, from_postgres]


class Judge:
    """Compares values by DuckDB's text for them, which tells apart all that differ."""

    def __init__(self, duck, columns):
        self.duck, self.types = duck, {name: type for name, (type, _) in columns.items()}
        self.expected = self.texts(duck.sql, select(columns))

    def texts(self, run, query):
        items = ", ".join(f"CAST({name} AS {type})::VARCHAR" for name, type in self.types.items())
        rows = run(f"SELECT {items} FROM ({query}) ORDER BY id").fetchall()
        return {
            (name, type): list(column)
            for (name, type), column in zip(self.types.items(), zip(*rows, strict=True), strict=True)
        }

    def check_query(self, store, query):
        assert self.texts(store.sql, query) == self.expected, query

    def check_rows(self, rows, kinds):
        """`kinds` are the types that the rows have, which for some sources are not quite the edges' own."""
        read = [{name: values.reader(kinds[name])(row[name]) for name in kinds} for row in rows]
        columns = {name: values.to_array([row[name] for row in read], type) for name, type in kinds.items()}
        self.duck.register("got", pa.table(columns))
        assert self.texts(self.duck.sql, f"SELECT {values.select_list(kinds)} FROM got") == self.expected


@pytest.mark.parametrize("source", SOURCES)
def test_edge_values_arrive_equal(source, project, duck, request):
    folder = project({"sql/v.sql": "-- @entity id\nCREATE VIEW v AS FROM t;"})
    columns, setting = source(folder, duck, request)
    project(
        {
            "fstore.toml": f'[sources]\nt = {{ {setting}, key = ["id"], push = true }}\n',
            "sql/w.sql": "CREATE VIEW w AS FROM fe_history((SELECT id FROM t), v);",
        }
    )
    judge, ids, pushed_ids = Judge(duck, columns), range(ROWS), range(100, 100 + ROWS)
    with fstore.connect(folder) as store:
        judge.check_query(store, "FROM t")
        store.materialize(online=True)
        store.save_dataset("edges", "v")
        for query in ("FROM fe_stored(v)", "FROM fe_dataset('edges')", "FROM fe_stored(w)"):
            judge.check_query(store, query)
        kinds = store.fit("v").columns

        keys = [{"id": id} for id in ids]
        rows = store.online("v", keys)
        judge.check_rows(rows, kinds)
        judge.check_rows(store.compile("v").many(rows), kinds)
        judge.check_rows(store.compile("w").many(keys), kinds)

        store.push("t", [row | {"id": id} for row, id in zip(rows, pushed_ids, strict=True)])
        judge.check_query(store, "FROM t WHERE id >= 100")
        judge.check_rows(store.online("v", [{"id": id} for id in pushed_ids]), kinds)

        with TestClient(create_app(store._session), base_url="http://localhost") as client:

            def post(path, **body):
                reply = client.post(path, json=body)
                assert reply.status_code == 200, reply.text
                return reply.json()["rows"]

            sent = post("/features/v", keys=keys)
            for replied in (sent, post("/apply/v", rows=sent), post("/apply/w", rows=keys)):
                judge.check_rows(with_bytes(replied, kinds), kinds)
            post("/push/t", rows=[row | {"id": row["id"] + 200} for row in sent])
            judge.check_query(store, "FROM t WHERE id >= 200")


@pytest.mark.parametrize("form", ["relation", "arrow", "polars", "pandas"])
def test_edge_values_of_a_frame_arrive_equal(form, store, duck):
    kinds = [type for type in EDGES if form == "relation" or not types.parse(type).holds(*NOT_IN_ARROW)]
    if form in ("polars", "pandas"):  # which have no months
        kinds = [type for type in kinds if not types.parse(type).holds("INTERVAL", "TIME", "TIMESTAMP_S")]
    columns = edges_of(kinds, 10)
    frame = duck.sql(select(columns))
    if form != "relation":
        frame = frame.to_arrow_table()
    if form == "polars":
        frame = polars.from_arrow(frame)
    if form == "pandas":
        frame = frame.to_pandas(types_mapper=pytest.importorskip("pandas").ArrowDtype)
    store.register("t", frame)
    Judge(duck, columns).check_query(store, "FROM t")


@pytest.mark.parametrize("backend", ["sqlite", "redis"])
def test_each_edge_is_a_key_of_its_own(backend, project, duck, tmp_path):
    kinds = [type for type in EDGES if not types.is_nested(type)]
    folder = project({"fstore.toml": ""})
    duck.execute(f"ATTACH '{folder}/t.duckdb' AS file")
    sources, views = ["[sources]"], []
    for at, type in enumerate(kinds):
        duck.execute(f"CREATE TABLE file.t{at} AS FROM ({edge_rows(type)}) WHERE x IS NOT NULL")
        sources.append(f't{at} = {{ database = "t.duckdb", table = "t{at}" }}')
        views.append(f"-- @entity x\nCREATE VIEW v{at} AS SELECT x, id AS found FROM t{at};")
        views.append(f"CREATE VIEW w{at} AS SELECT found FROM fe_history((SELECT x FROM t{at}), v{at});")
    duck.execute("DETACH file")
    with redis_server(tmp_path) as url:
        online = f'[online]\nurl = "{url}"\n' if backend == "redis" else ""
        project({"fstore.toml": "\n".join([*sources, online]), "sql/v.sql": "\n".join(views)})
        with fstore.connect(folder) as store:
            store.materialize(online=True)
            for at, type in enumerate(kinds):
                keys = [{"x": x} for _, x in values.fetch(duck, edge_rows(type))][:-1]
                right = list(range(len(keys)))
                assert [row["found"] for row in store.online(f"v{at}", keys)] == right, type
                joined = [found for (found,) in store.sql(f"FROM w{at}").fetchall()]
                assert joined == [
                    None if "infinity" in str(key) and type != "VARCHAR" else id for id, key in enumerate(keys)
                ]
                assert [row["found"] for row in store.compile(f"w{at}").many(keys)] == joined, type
                assert [found for (found,) in store.apply(f"w{at}", keys, online=True).fetchall()] == joined, type


@pytest.mark.parametrize("value", ["union_value(a := 1)", "MAP {[1]: 2}"], ids=["union", "map of lists"])
def test_the_online_store_refuses_by_name_what_it_cannot_hold(value, project):
    view = f"-- @entity id\nCREATE VIEW v AS SELECT id, {value} AS odd FROM 'a.csv';"
    with fstore.connect(project({"fstore.toml": "", "a.csv": "id,n\n1,2\n", "sql/v.sql": view})) as store:
        with pytest.raises(fstore.Error, match="the online store cannot hold odd"):
            store.materialize(online=True)
        store.materialize()
        assert store.sql("FROM fe_stored(v)").fetchall() == store.sql("FROM v").fetchall()


@pytest.mark.parametrize("type", ["DATE", "TIMESTAMP_NS", types.ZONED, "INTERVAL", "HUGEINT", "DATE[][]"])
def test_a_window_over_edge_values_is_the_same_online(type, project):
    with fstore.connect(project({"fstore.toml": ""})) as store:
        store.sql(f"""
            CREATE TABLE events AS SELECT id % 2 AS k, DATE '2024-01-01' + id::INT AS day, x FROM ({edge_rows(type)});
            CREATE TABLE asked AS SELECT range AS k, DATE '2024-02-01' AS day FROM range(2);
            -- @entity k
            -- @timestamp day
            -- @window 90 days
            CREATE VIEW seen AS SELECT k, max(x) AS most, min(x) AS least, fe_lag(x, 2) AS lag FROM events GROUP BY k;
            CREATE VIEW v AS SELECT * EXCLUDE (k, day) FROM fe_history(asked, seen, as_of := day)""")
        store.materialize(online=True, as_of="2024-01-20")
        texts = store.sql("SELECT COLUMNS(*)::VARCHAR FROM v").fetchall()
        offline = [list(map(values.reader(type), row)) for row in texts]
        online = store.compile("v").many([{"k": k, "day": "2024-02-01"} for k in (0, 1)])
        assert [list(row.values()) for row in online] == offline


def test_a_key_from_a_reply_finds_its_row_and_half_a_surrogate_pair_is_refused_by_name(project):
    with fstore.connect(
        project({"fstore.toml": '[sources]\nt = { path = "t.csv", push = true }', "t.csv": "name,n\na,1\n"})
    ) as store:
        store.sql("""
            -- @entity name, price, rate, term
            CREATE VIEW v AS
            SELECT name, 12345678901234567890.12 AS price, 0.1::FLOAT AS rate, INTERVAL 400 DAYS AS term, n FROM t""")
        store.materialize(online=True)
        with TestClient(create_app(store._session), base_url="http://localhost") as client:
            [row] = client.post("/apply/v", json={"rows": [{"name": "a", "n": 1}]}).json()["rows"]
            assert (row["price"], row["term"]) == ("12345678901234567890.12", "P400D")
            assert client.post("/features/v", json={"keys": [row]}).json()["status"] == ["found"]
            half = {"name": "\ud83e", "n": 1}
            for path, body in (
                ("apply/v", {"rows": [half]}),
                ("push/t", {"rows": [half]}),
                ("features/v", {"keys": [row | half]}),
            ):
                reply = client.post(path, content=json.dumps(body), headers={"Content-Type": "application/json"})
                assert (reply.status_code, list(reply.json().get("fields", ()))) == (422, ["name"]), reply.text
