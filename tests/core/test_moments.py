"""Every kind of timestamp that pandas, Polars and Parquet hold goes through the whole product."""

import duckdb
import pandas as pd
import pytest

import fstore

KINDS = [(unit, zone) for unit in ("ms", "us", "ns") for zone in (None, "Europe/Paris")]


@pytest.fixture(params=KINDS, ids=str)
def timed(request, project):
    """A store whose source `t` has rows at 09:00 UTC on three days, and one with no time."""
    unit, zone = request.param
    times = pd.to_datetime(["2024-01-01 09:00", "2024-01-02 09:00", "2024-01-05 09:00", None], utc=True)
    folder = project({"fstore.toml": '[sources]\nt = "t.parquet"\n'})
    rows = pd.DataFrame({"k": 1, "x": [1.0, None, 5.0, 7.0], "ts": times.tz_convert(zone).as_unit(unit)})
    rows.to_parquet(folder / "t.parquet")
    with fstore.connect(folder) as store:
        yield store


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT fe_missing(ts) FROM t", [False, False, False, True]),
        ("SELECT day(fe_impute(ts)) FROM t", [1, 2, 5, 1]),
        ("SELECT fe_label(ts) FROM t", [0, 1, 2, None]),
        ("SELECT fe_cross(ts, k) FROM t LIMIT 1", ["2024-01-01 09:00:00&1"]),
        ("SELECT fe_multihot([ts], output := 'sparse') FROM t", [[0], [1], [2], []]),
        ("SELECT fe_fill(x, order_by := ts, direction := 'linear') FROM t", [1, 2, 5, 7]),
        ("SELECT x FROM fe_dropna(t)", [1, 5]),
        ("SELECT split FROM fe_split((FROM t LIMIT 3), order_by := ts, test_size := 1)", ["train", "train", "test"]),
        ("SELECT missing_rate FROM fe_profile(t) WHERE feature = 'ts'", [0.25]),
    ],
)
def test_operators(timed, query, expected):
    assert [value for (value,) in timed.sql(query).fetchall()] == expected


@pytest.mark.parametrize("stamp", ["ts", "ts::TIMESTAMP"])
def test_history_offline_and_online(timed, stamp):
    tags = "-- @entity k\n-- @timestamp since\n-- @ttl 1 day"
    timed.sql(f"{tags}\nCREATE VIEW facts AS SELECT k, {stamp} AS since, day(ts) AS d FROM t")
    timed.sql("CREATE VIEW v AS SELECT d FROM fe_history(t, facts, as_of := ts, strict := true)")
    timed.materialize("v", online=True)
    assert timed.sql("FROM fe_stored(v)").fetchall() == [(None,), (1,), (None,), (None,)]
    assert timed.online("facts", [{"k": 1}], as_of="2024-01-06 09:00")[0]["d"] == 5
    rows = [{"k": 1, "ts": "2024-01-06T10:00:00+01:00"}, {"k": 1, "ts": "2024-01-06T09:00:01Z"}]
    assert timed.apply("v", rows).fetchall() == timed.apply("v", rows, online=True).fetchall() == [(5,), (None,)]


def test_a_hash_is_the_same_in_any_zone(timed):
    timed.sql("CREATE VIEW v AS SELECT fe_hash(ts) FROM t")
    own = duckdb.connect()
    own.execute("SET TimeZone = 'Asia/Tokyo'")
    timed.attach(own)
    own.register("rows", timed.sql("FROM t").to_arrow_table())
    assert own.sql('FROM "v@1"(rows)').fetchall() == timed.sql("FROM v").fetchall()


@pytest.mark.parametrize("type", ["TIMESTAMP_NS", "TIMESTAMPTZ_NS"])
def test_new_rows_keep_their_nanoseconds(store, tmp_path, type):
    store.sql(
        f"CREATE TABLE t AS SELECT '2024-01-01'::{type} AS ts; CREATE VIEW v AS SELECT epoch_ns(ts) % 1000 FROM t"
    )
    moment = "2024-01-01T00:00:00.000000789" + "+01:00" * ("TZ" in type)
    (tmp_path / "new.csv").write_text(f"ts\n{moment}\n")
    assert store.apply("v", [{"ts": moment}]).fetchall() == [(789,)]
    assert store.apply("v", tmp_path / "new.csv").fetchall() == [(789,)]
