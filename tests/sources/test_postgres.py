import os
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import pytest

from fstore.api.errors import Error
from fstore.files import Source
from fstore.lifecycle import publish
from fstore.testing import check_source

PASSWORD = "s3cr3t-Pw"
ORDERS = {"url": "${SHOP_URL}", "table": "shop.Orders", "key": ["id"], "cursor": "updated_at"}


@pytest.fixture
def shop(postgres_server, monkeypatch):
    postgres_server.execute(f"""
        CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data;
        CREATE SCHEMA shop;
        CREATE TABLE shop."Orders" (id int, amount numeric(20, 2), updated_at timestamptz);
        INSERT INTO shop."Orders" VALUES
            (3, 3.5, '2024-01-02 12:00Z'), (2, 123456789012345678.91, '2024-01-01 23:59Z'),
            (1, NULL, '2024-01-01 00:00Z')
    """)
    monkeypatch.setenv("SHOP_URL", f"postgresql://reader:{PASSWORD}@127.0.0.1:{postgres_server.info.port}/postgres")
    yield postgres_server
    postgres_server.execute("DROP SCHEMA shop CASCADE; DROP ROLE reader")


def source(**setting):
    return Source.from_setting("orders", {"url": "${SHOP_URL}", **setting})


@pytest.mark.parametrize("how", [{"table": "shop.kinds"}, {"query": "SELECT * FROM shop.kinds -- all"}])
def test_types(shop, reader, how):
    shop.execute("""
        CREATE DOMAIN shop.age AS int;
        CREATE TYPE shop.mood AS ENUM ('glad');
        CREATE TABLE shop.kinds AS SELECT
            1.25::numeric(5, 2) AS exact, 'NaN'::numeric(5, 2) AS gap, 0.1::numeric AS free, 7::shop.age AS age,
            '2024-03-31 03:30+02'::timestamptz AS zoned, '2024-03-31 03:30'::timestamp AS naive,
            '2024-01-02'::date AS d, 'glad'::shop.mood AS mood, '{"a": 1}'::jsonb AS j, '{1.5}'::numeric[] AS l,
            '2 hours'::interval AS took, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid AS "it's"
    """)
    [row] = reader.connection.sql(reader.select(source(**how))).to_arrow_table().to_pylist()
    assert timedelta(microseconds=row.pop("took").nanoseconds // 1000) == timedelta(hours=2)
    assert type(row["exact"]) is (Decimal if "table" in how else float)
    assert list(row.values()) == [
        *(1.25, None, 0.1, 7, datetime(2024, 3, 31, 1, 30, tzinfo=UTC), datetime(2024, 3, 31, 3, 30), date(2024, 1, 2)),
        *("glad", '{"a": 1}', [1.5], "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ]


def test_a_long_number_is_not_rounded(shop, rows):
    query = "SELECT 12345678901234567891::numeric AS id"
    with pytest.raises(duckdb.Error, match="a DOUBLE would round"):
        rows(source(query=query))
    assert rows(source(query=query, types={"id": "DECIMAL(38, 0)"})) == [(12345678901234567891,)]


def test_parts_are_the_cursors_days_in_utc(shop, reader):
    def amounts(**options):
        return reader.connection.sql(f"SELECT id, amount FROM ({reader.select(orders, **options)})").fetchall()

    orders = source(**ORDERS)
    first, second = reader.parts(orders)
    assert (first.name, second.name) == ("2024-01-01", "2024-01-02")
    assert amounts() == [(1, None), (2, Decimal("123456789012345678.91")), (3, 3.5)]
    shop.execute("""INSERT INTO shop."Orders" VALUES (1, 9, '2024-01-05 00:00Z'), (4, 4, NULL)""")
    assert [(part.name, part in (first, second)) for part in reader.parts(orders)] == [
        *(("none", False), ("2024-01-01", False), ("2024-01-02", True), ("2024-01-05", False))
    ]
    assert amounts(parts=["2024-01-05", "2024-01-02"]) == [(3, 3.5), (1, 9)]
    assert [id for id, _ in amounts()] == [4, 2, 3, 1]


@pytest.mark.parametrize("setting", [ORDERS, {**ORDERS, "cursor": "id", "key": ["amount"]}, {"table": 'shop."Orders"'}])
def test_it_conforms(shop, setting):
    shop.execute('UPDATE shop."Orders" SET amount = id')
    change = (
        'UPDATE shop."Orders" SET amount = 0, updated_at = now() WHERE id = 2; DELETE FROM shop."Orders" WHERE id = 1'
    )
    check_source({"url": "${SHOP_URL}", **setting}, lambda: shop.execute(change))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({}, "either a table or a query"),
        ({"table": "shop.order"}, "has no table shop.order"),
        ({**ORDERS, "key": ["amount"]}, r"no value for the key \(amount\)"),
        ({**ORDERS, "cursor": "updated"}, "Did you mean updated_at"),
        ({"query": "SELECT nextval('shop.counter')"}, "read-only transaction"),
    ],
)
def test_refusals(shop, reader, setting, message):
    shop.execute("CREATE SEQUENCE shop.counter; GRANT ALL ON shop.counter TO reader")
    with pytest.raises(Error, match=f"^cannot read the source orders: .*{message}"):
        reader.parts(source(**setting))


@pytest.mark.parametrize("password", ["wrong-one", "wrong%zzone"])
def test_a_wrong_password_is_not_shown(shop, reader, password):
    url = f"postgresql://reader:{password}@127.0.0.1:{shop.info.port}/postgres"
    with pytest.raises(Error, match="cannot read the source orders") as caught:
        reader.parts(source(url=url, table="t"))
    assert "wrong" not in str(caught.value)


def test_a_dropped_connection(shop, reader, rows):
    with reader.snapshot():
        reader.parts(source(**ORDERS))
        shop.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = 'reader'")
        with pytest.raises(duckdb.Error, match=r"cannot read the source orders: .*connection"):
            rows(source(**ORDERS))
    assert len(rows(source(**ORDERS))) == 3


VIEW = {"sql/v.sql": "-- @entity id\nCREATE VIEW v AS SELECT id, fe_scale(id) AS x FROM orders"}


@pytest.mark.parametrize("written_out", [False, True])
def test_the_password_is_in_nothing_stored_or_printed(shop, project, cli, tmp_path, monkeypatch, written_out):
    url = os.environ["SHOP_URL"] if written_out else "${SHOP_URL}"
    folder = project({"fstore.toml": f"""[sources]\norders = {{ url = "{url}", table = 'shop.Orders' }}""", **VIEW})
    (tmp_path / "new.csv").write_text("id\n2\n")
    results = [
        cli("materialize", "--online"),
        cli("materialize"),
        cli("show", "v"),
        cli("sql", "--format", "csv", "FROM fe_lineage()"),
        cli("export", "v"),
        cli("report", "-o", tmp_path / "report.html"),
        cli("bundle", "v", "-o", tmp_path / "bundle"),
    ]
    assert "up to date" in results[1].output
    shop.execute("ALTER ROLE reader PASSWORD 'another'")
    results.append(cli("materialize", status=1))
    assert "password authentication failed" in results[-1].output
    monkeypatch.delenv("SHOP_URL")
    assert (
        cli("-p", tmp_path / "bundle", "apply", "v", tmp_path / "new.csv", "--format", "csv").stdout == "id,x\n2,0.0\n"
    )
    assert not any(PASSWORD in result.output for result in results)
    holding = [path for path in tmp_path.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]
    assert holding == ([folder / "fstore.toml"] if written_out else [])


def test_a_run_that_loses_its_connection_publishes_nothing(shop, project, cli, monkeypatch):
    project({"fstore.toml": """[sources]\norders = { url = "${SHOP_URL}", table = 'shop.Orders' }""", **VIEW})
    cli("materialize")
    shop.execute('DELETE FROM shop."Orders" WHERE id = 1')
    write = publish.write

    def after_losing_it(*arguments):
        shop.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = 'reader'")
        return write(*arguments)

    monkeypatch.setattr(publish, "write", after_losing_it)
    [message] = cli("materialize", status=1).stderr.splitlines()
    assert "v.sql:2: cannot read the source orders" in message
    assert cli("sql", "--format", "csv", "SELECT count(*) AS n FROM fe_stored(v)").stdout == "n\n3\n"
