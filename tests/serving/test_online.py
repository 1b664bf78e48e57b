import datetime as dt
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import fstore
from fstore.online.packing import pack
from fstore.values import key_reader

MARCH = dt.datetime(2024, 3, 1)
ORDER = {"customer": 2, "placed": "2024-02-03", "amount": 15, "color": "blue"}


@pytest.fixture
def folder(project, shop_files, online_settings):
    return project(shop_files | {"fstore.toml": shop_files["fstore.toml"] + online_settings})


@pytest.fixture
def shop(folder):
    with fstore.connect(folder) as store:
        store.materialize(online=True)
        yield store


def spent(store, ref, *customers, as_of=MARCH):
    return [row["spent"] for row in store.online(ref, [{"customer": c} for c in customers], as_of=as_of)]


def test_each_key_gets_its_latest_row_until_it_expires(shop):
    assert shop.online("customers", [{"CUSTOMER": 1}], as_of=MARCH) == [
        {"customer": 1, "at": dt.date(2024, 2, 1), "spent": pytest.approx(1 / 3)}
    ]
    assert spent(shop, "customers", 2, 2.0, np.int32(2), 2.5, 3, 9, None) == [pytest.approx(2 / 3)] * 3 + [None] * 4
    assert spent(shop, "customers", 2, as_of="2024-05-01T02:00:00+02:00") == [pytest.approx(2 / 3)]
    assert spent(shop, "customers", 2, as_of="2024-05-01T00:00:00.000001") == [None]
    assert spent(shop, "customers", 2, as_of="2024-01-31") == [None]
    assert spent(shop, "customers", 2, as_of=None) == [None]


def test_a_row_that_is_not_yet_known_waits_its_turn(project, online_settings):
    view = """-- @entity id\n-- @timestamp ts\n-- @created known
    CREATE VIEW v AS SELECT 1 AS id, ts::DATE AS ts, known::DATE AS known, x FROM (VALUES
        ('2020-01-01', '2020-01-01', 'old'), ('2021-01-01', '2021-01-01', 'now'), ('2020-01-01', '2200-01-01', 'stale'),
        ('2021-01-01', '2201-01-01', 'corrected'), ('2300-01-01', '2020-01-01', 'planned')) t(ts, known, x)"""
    with fstore.connect(project({"fstore.toml": online_settings, "sql/v.sql": view})) as store:
        store.materialize(online=True)
        found = [
            store.online("v", [{"id": 1}], as_of=at)[0]["x"] for at in (None, "2200-06-01", "2250-01-01", "2300-01-01")
        ]
    assert found == ["now", "now", "corrected", "planned"]


TYPED = """
    true, 3::TINYINT, 18446744073709551615::UBIGINT, 0.1::FLOAT, 0.1::DOUBLE, 'inf'::DOUBLE, 1.10::DECIMAL(30, 2),
    'it''s 中', '', NULL::INT, '\\x00\\xFF'::BLOB, DATE '1066-10-14', TIME '01:02:03.000004', 'b'::ENUM('a', 'b'),
    TIMESTAMP '2024-01-01 01:02:03.000004', TIMESTAMPTZ '2024-01-01 01:02:03+05', '{"a": 1}'::JSON,
    '12345678-1234-5678-1234-567812345678'::UUID, [1.5, NULL]::DOUBLE[], [1, 2]::FLOAT[2],
    {day: DATE '2024-01-01', tags: ['a']}, MAP {1: 'one'}"""


@pytest.mark.parametrize(
    "more", ["", ", (2::HUGEINT ** 0)::HUGEINT + 1267650600228229401496703205376, INTERVAL '1 day 7 microseconds'"]
)
def test_every_type_comes_back_as_it_went_in(project, online_settings, more):
    views = f"""-- @entity id, day
    CREATE VIEW v({", ".join(["id", "day", *(f"c{at}" for at in range(22 + 2 * bool(more)))])})
    AS SELECT 'k', DATE '2024-01-01', {TYPED}{more};
    CREATE VIEW w AS FROM fe_history(asked, v)"""
    files = {"fstore.toml": f'[sources]\nasked = "a.csv"\n{online_settings}', "a.csv": "id,day\nk,2024-01-01\n"}
    with fstore.connect(project(files | {"sql/v.sql": views})) as store:
        store.materialize("v", online=True)
        store.fit("w")
        [wanted] = store.sql("FROM v").fetchall()
        [got] = store.online("v", [key := {"id": "k", "day": dt.date(2024, 1, 1)}])
        assert [(value, type(value)) for value in got.values()] == [(value, type(value)) for value in wanted]
        assert store.apply("w", [key], online=True).fetchall() == [wanted]


def test_online_apply_gives_what_offline_does_without_the_sources(shop, folder):
    orders = [ORDER | {"customer": c, "amount": amount} for c in (1, 2, 3, 9, None) for amount in (7, 2.5)]
    wanted = shop.apply("risks", orders).fetchall()
    (folder / "spending.csv").unlink()
    with fstore.connect(folder) as store:
        assert store.apply("risks", orders, online=True).fetchall() == wanted
        assert store.apply("risks", orders[::2], online=True).fetchall() == wanted[::2]
        assert store.apply("risks", pa.Table.from_pylist(orders), online=True).fetchall() == wanted
        with pytest.warns(fstore.Warning, match="before the latest row of customers@1"):
            store.apply("risks", [ORDER | {"placed": "2024-01-15"}], online=True)


def test_an_alias_keeps_its_own_versions_rows_fresh_and_gc_spares_them(shop, folder, cli):
    shop.promote("risks@1", "prod")
    with (folder / "spending.csv").open("a") as file:
        file.write("2,2024-02-02,130\n")
    shop.materialize(refit=True, online=True)
    assert (spent(shop, "customers", 2), spent(shop, "customers@1", 2)) == ([1], [2])
    cli("gc")
    assert shop.apply("risks@prod", [ORDER], online=True).project("spent").fetchall() == [(2,)]
    shop.promote("risks@2", "prod")
    cli("gc")
    with pytest.raises(fstore.Error, match="customers@1 is not in the online store"):
        spent(shop, "customers@1", 2)
    assert spent(shop, "customers", 2) == [1]


def test_a_load_that_fails_leaves_the_last_one(shop, folder):
    with (folder / "spending.csv").open("a") as file:
        file.write("1,2024-02-20,11\n8,2024-02-02,1\n8,2024-02-02,2\n")
    with pytest.raises(fstore.Error, match="two latest rows, with different values, for customer = 8"):
        shop.materialize("customers", online=True)
    assert spent(shop, "customers", 1) == [pytest.approx(1 / 3)]


KILLED_WHILE_LOADING = """
import os, sys
from fstore.cli import main
from fstore.online import load

entries = load._entries

def stopped(*arguments):
    yield from entries(*arguments)
    os.kill(os.getpid(), int(sys.argv[1]))

load._entries = stopped
main(sys.argv[2:])
"""


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_load_leaves_the_last_one_and_the_next_finishes(shop, folder, cli, how):
    (folder / "spending.csv").write_text("customer,at,spent\n1,2024-02-01,70\n")
    arguments = [str(int(how)), "-p", folder, "materialize", "--online"]
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_LOADING, *arguments], capture_output=True).returncode
    assert spent(shop, "customers", 1, 2) == pytest.approx([1 / 3, 2 / 3])
    cli("materialize", "--online")
    assert spent(shop, "customers", 1, 2) == [1, None]


def test_a_full_disk_leaves_the_last_load(store):
    store.sql("CREATE TABLE t AS SELECT 1 AS id, 'a' AS x;\n-- @entity id\nCREATE VIEW v AS FROM t")
    store.materialize(online=True)
    store._applier.online.backend._open(create=False).execute("PRAGMA max_page_count = 10")
    store.sql("CREATE OR REPLACE TABLE t AS SELECT id::INT AS id, 'b' AS x FROM range(20000) r(id)")
    with pytest.raises(fstore.Error, match="disk is full"):
        store.materialize(online=True)
    assert store.online("v", [{"id": 1}]) == [{"id": 1, "x": "a"}]


def test_rows_left_out_of_training_are_still_served(store):
    store.sql("CREATE TABLE t AS FROM range(3) r(id)")
    store.sql("-- @entity id\n-- @drop_training id = 2\nCREATE VIEW v AS SELECT id, id * 10 AS x FROM t")
    store.materialize(online=True)
    assert store.online("v", [{"id": 2}]) == [{"id": 2, "x": 20}]


@pytest.mark.parametrize(
    ("ref", "keys", "message"),
    [
        ("customers", [{"id": 1}], "a dict with customer"),
        ("customers", [{"customer": "1"}], "customer must be BIGINT, not '1'"),
        ("customers", {"customer": 1}, "a list of dicts"),
        ("risks", [{}], "@entity"),
        ("nothing", [{}], "no view named nothing"),
    ],
)
def test_bad_lookups_say_why(project, shop_files, ref, keys, message):
    with fstore.connect(project(shop_files)) as store:
        store.materialize(online=True)
        with pytest.raises(fstore.Error, match=message):
            store.online(ref, keys)


def test_an_online_store_that_is_absent_newer_or_damaged_is_refused(project, shop_files, cli):
    folder = project(shop_files)
    path = folder / ".fstore/online.sqlite"

    def refused(message):
        with fstore.connect(folder) as store, pytest.raises(fstore.Error, match=message):
            store.apply("risks", [ORDER], online=True)

    cli("materialize")
    refused("materialize --online")
    sqlite3.connect(path).execute("PRAGMA user_version = 99").connection.close()
    refused("newer release")
    path.write_text("x" * 5000)
    refused("Delete it")


def test_the_environment_chooses_redis(project, shop_files, cli, redis_url, monkeypatch):
    folder = project(shop_files)
    monkeypatch.setenv("FSTORE_ONLINE_URL", redis_url)
    cli("materialize", "--online")
    with fstore.connect(folder) as store:
        assert spent(store, "customers", 1) == [pytest.approx(1 / 3)]
    assert not (folder / ".fstore/online.sqlite").exists()


def test_a_prepared_view_reads_the_clock_each_time(store):
    store.sql("CREATE TABLE t AS SELECT 1 AS x; CREATE VIEW v AS SELECT x, now() AS asked FROM t")
    first, second = (store.apply("v", [{"x": 1}]).fetchall()[0][1] for _ in range(2))
    assert first < second


def test_a_version_that_is_joined_by_its_number_is_loaded_too(store):
    store.sql("CREATE TABLE t AS SELECT 1 AS id;\n-- @entity id\nCREATE VIEW v AS SELECT id, 5 AS x FROM t")
    store.sql("-- @entity id\nCREATE OR REPLACE VIEW v AS SELECT id, 6 AS x FROM t")
    store.sql('CREATE VIEW w AS SELECT x FROM fe_history(t, "v@1")')
    store.materialize("w", online=True)
    assert store.apply("w", [{"id": 1}], online=True).fetchall() == [(5,)]


@pytest.mark.parametrize("deleted", ["online.sqlite*", "online.sqlite"])
def test_a_reader_follows_a_file_that_was_deleted_and_loaded_again(project, shop_files, deleted):
    folder = project(shop_files)
    with fstore.connect(folder) as store:
        store.materialize(online=True)
        assert spent(store, "customers", 1) == [pytest.approx(1 / 3)]
        for path in (folder / ".fstore").glob(deleted):
            path.unlink()
        project({"spending.csv": "customer,at,spent\n1,2024-02-01,70\n"})
        subprocess.run([sys.executable, "-m", "fstore", "-p", folder, "materialize", "--online"], check=True)
        assert spent(store, "customers", 1, 2) == [1, None]


@pytest.mark.parametrize("collation", ["NOCASE", "NOACCENT", "NFC", "de"])
def test_a_key_with_a_collation_is_refused_on_either_side(store, collation):
    store.sql("CREATE TABLE t AS SELECT 'Ab' AS k")
    store.sql(f"-- @entity k\nCREATE VIEW loose AS SELECT k COLLATE {collation} AS k, 1 AS x FROM t")
    with pytest.raises(fstore.Error, match="the key k is compared under a COLLATE"):
        store.materialize("loose", online=True)
    store.sql("-- @entity k\nCREATE VIEW exact AS SELECT k, 1 AS x FROM t")
    store.sql(f"CREATE VIEW asks AS FROM fe_history((SELECT k COLLATE {collation} AS k FROM t), exact)")
    store.materialize("asks", online=True)
    with pytest.raises(fstore.Error, match="the key k is compared under a COLLATE"):
        store.apply("asks", [{"k": "aB"}], online=True)


@pytest.mark.parametrize(
    "setup",
    [
        "CREATE TABLE t (k VARCHAR COLLATE NOCASE); INSERT INTO t VALUES ('Ab')",
        "CREATE TABLE t AS SELECT 'Ab' AS k; SET default_collation = 'nocase'",
    ],
)
def test_a_collation_from_elsewhere_matches_as_offline_or_is_refused(store, setup):
    store.sql(f"{setup};\n-- @entity k\nCREATE VIEW v AS SELECT k, 1 AS x FROM t")
    offline = store.sql("SELECT x FROM fe_history((SELECT 'aB' AS k), v)").fetchall()
    if offline == [(None,)]:
        store.materialize(online=True)
        assert store.online("v", [{"k": "aB"}])[0]["x"] is None
    else:
        with pytest.raises(fstore.Error, match="COLLATE"):
            store.materialize(online=True)


@pytest.mark.parametrize(("kind", "keys"), [("TINYINT", [0, -7, 300, 2**70]), ("VARCHAR", ["", "7", "é\0"])])
def test_a_plain_key_is_packed_as_its_reader_would_give_it(store, kind, keys):
    store.sql(f"-- @entity id\nCREATE VIEW v AS SELECT 7::{kind} AS id, 1 AS x")
    layout = store._applier.online.layout(store.fit("v"))
    assert [layout.key([key]) for key in keys] == [pack([key_reader(kind)(key)]) for key in keys]


def test_threads_read_while_the_store_is_busy(shop):
    expected = spent(shop, "customers", 1, 2)
    with shop._session.lock, ThreadPoolExecutor(4) as threads:
        reads = [threads.submit(spent, shop, "customers", 1, 2) for _ in range(20)]
        assert [read.result(timeout=60) for read in reads] == [expected] * 20
