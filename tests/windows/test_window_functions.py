"""Windows of rows, lags, decay, the time since, and one series: each route is held to a loop over the events."""

import datetime as dt
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fstore
from fstore.windows import pages, view

START = dt.datetime(2024, 5, 1)
MINUTE = dt.timedelta(minutes=1)
WINDOWS = {"1r": 1, "7r": 7, "20m": 20 * MINUTE, "all": None}
FEATURES = """count(*) AS n, sum(x) AS total, count(DISTINCT shop) AS shops, fe_lag(x) AS last,
    fe_lag(x, 2) FILTER (WHERE x > 0) AS gain, fe_ewm(x, half_life := '5 minutes') AS lately,
    fe_lag(shop, 3) AS third, epoch(fe_as_of() - max(ts)) AS idle"""
TAGS = ["", "-- @created loaded", "-- @delay 3 minutes"]


def generated(seed, count=240):
    rng = random.Random(seed)

    def maybe(value):
        return None if rng.random() < 0.1 else value

    def event():
        at = START + rng.randrange(120) * MINUTE  # so that many tie
        return {
            "k": rng.choice("aaaabc"),
            "ts": at,
            "loaded": at + rng.choice([0, 0, 3, 40]) * MINUTE,
            "x": maybe(rng.randrange(-9, 9)),
            "shop": maybe(rng.choice("pqrs")),
        }

    asked = [{"k": rng.choice("aabcd"), "t": START + rng.randrange(170) * MINUTE} for _ in range(20)]
    return [event() for _ in range(count)], asked


def by_a_loop(events, row, seed, has_key):
    def known(event):
        return [event["ts"], event["loaded"], event["ts"] + 3 * MINUTE][seed % 3]

    def place(event):
        return event["ts"], *((event[name] is None, event[name]) for name in ("x", "shop"))

    def back(values, n):
        return values[-n] if len(values) >= n else None

    t, found = row["t"], {}
    past = sorted(
        (e for e in events if (e["k"] == row["k"] or not has_key) and e["ts"] < t and known(e) <= t), key=place
    )
    for suffix, size in WINDOWS.items():
        inside = past[-size:] if isinstance(size, int) else [e for e in past if not size or e["ts"] >= t - size]
        xs, shops = [e["x"] for e in inside], [e["shop"] for e in inside]
        weighted = [(0.5 ** ((t - e["ts"]) / (5 * MINUTE)), e["x"]) for e in inside if e["x"] is not None]
        values = {
            "n": len(inside),
            "total": sum(x for _, x in weighted) if weighted else None,
            "shops": len(set(shops) - {None}),
            "last": back(xs, 1),
            "third": back(shops, 3),
            "gain": back([x for x in xs if x and x > 0], 2),
            "lately": sum(w * x for w, x in weighted) / sum(w for w, _ in weighted) if weighted else None,
            "idle": (t - inside[-1]["ts"]).total_seconds() if inside else None,
        }
        found |= {f"{name}_{suffix}": value for name, value in values.items()}
    return found


def views(seed, has_key, more=""):
    return f"""
        {"-- @entity k" * has_key}
        -- @timestamp ts
        -- @window 1 row, 7 rows, 20 minutes, all
        {TAGS[seed % 3]}
        CREATE VIEW f AS SELECT {"k, " * has_key}{FEATURES}{more} FROM e {"GROUP BY k" * has_key};
        CREATE VIEW joined AS FROM fe_history(asked, f, as_of := t);"""


def assert_right(found, events, asked, seed, has_key):
    rows = found if isinstance(found, list) else found.to_arrow_table().to_pylist()
    assert len(rows) == len(asked)
    for got, row in zip(rows, asked, strict=True):
        wanted = by_a_loop(events, row, seed, has_key)
        assert {name: got[name] for name in wanted} == pytest.approx(wanted, abs=1e-9), row


@pytest.mark.parametrize(
    ("seed", "has_key", "route"),
    [(0, True, "tuned"), (1, True, "tuned"), (2, False, "tuned"), (4, True, "general"), (3, False, "general")],
)
def test_offline(store, monkeypatch, seed, has_key, route):
    if route == "general":
        monkeypatch.setattr(view, "tuned", lambda *arguments: None)
        monkeypatch.setattr(view, "tuned_function", lambda *arguments: None)
    events, asked = generated(seed)
    store.register("e", events)
    store.register("asked", asked)
    store.sql(views(seed, has_key))
    assert_right(store.sql("FROM joined"), events, asked, seed, has_key)


@pytest.mark.parametrize(("seed", "has_key", "more"), [(6, True, ""), (7, True, ", median(x) AS mid"), (8, False, "")])
def test_online_compiled_pushed_and_incremental(project, monkeypatch, seed, has_key, more):
    monkeypatch.setattr(pages, "PAGE_ENTRIES", 4)
    events, asked = generated(seed)
    settings = '[sources]\nasked = "asked.parquet"\ne = { path = "e/", push = true }'
    folder = project({"fstore.toml": settings, "sql/views.sql": views(seed, has_key, more)})
    (folder / "e").mkdir()
    pq.write_table(pa.Table.from_pylist(asked), folder / "asked.parquet")
    pq.write_table(pa.Table.from_pylist(events[:100]), folder / "e/1.parquet")
    with fstore.connect(folder) as store:

        def assert_all_right(count):
            assert_right(store.apply("joined", asked, online=True), events[:count], asked, seed, has_key)
            assert_right(store.compile("joined").many(asked), events[:count], asked, seed, has_key)
            assert_right(store.sql("FROM joined"), events[:count], asked, seed, has_key)

        store.materialize(online=True, as_of=START)
        assert store.compile("joined").fallbacks == []
        assert store._applier.online.windows(store.version("f")).needs_duckdb == bool(more)
        assert_all_right(100)
        pq.write_table(pa.Table.from_pylist(events[100:160]), folder / "e/2.parquet")
        store.materialize(online=True, as_of=START)
        assert_right(store.sql("FROM fe_stored(joined)"), events[:160], asked, seed, has_key)
        assert_all_right(160)
        for start in range(160, 240, 20):
            store.push("e", events[start : start + 20])
        assert_all_right(240)


@pytest.mark.parametrize("feature", ["epoch(fe_as_of() - max(ts))", "fe_lag(x)", "fe_ewm(x, half_life := '1 hour')"])
def test_an_incremental_run_of_the_view_itself_is_a_full_one(project, feature):
    sql = f"""-- @entity k\n-- @timestamp ts\n-- @window 2 rows, 1 hour
        CREATE VIEW f AS SELECT k, {feature} AS y FROM e GROUP BY k"""
    folder = project({"fstore.toml": '[sources]\ne = "e/"', "sql/f.sql": sql})
    (folder / "e").mkdir()
    pq.write_table(pa.Table.from_pylist(generated(0)[0]), folder / "e/1.parquet")
    with fstore.connect(folder) as store:
        store.materialize()
        later = generated(1)[0][0] | {"k": "a", "ts": START + 900 * MINUTE, "x": 1, "shop": "p"}
        pq.write_table(pa.Table.from_pylist([later]), folder / "e/2.parquet")
        store.materialize()
        stored = store.sql("FROM fe_stored(f)").fetchall()
        store.materialize(full=True)
        assert stored == store.sql("FROM fe_stored(f)").fetchall()


@pytest.fixture
def meters(store):
    store.sql("""CREATE TABLE e AS SELECT 1 AS k, TIMESTAMPTZ '2024-01-01' + to_days(i) AS ts, 'x' || i AS tag,
                 nullif(i, 1) AS a, 10 * i AS b FROM range(4) t(i)""")
    return store


TAGGED = "-- @entity k\n-- @timestamp ts\n-- @window 2 days\n"
LAST = "FROM fe_history((SELECT 1 AS k, DATE '2024-01-04' AS t), v, as_of := t) SELECT * EXCLUDE (k, t)"


def test_columns_are_written_out_and_each_is_fitted_by_itself(meters):
    meters.sql(rf"""{TAGGED}CREATE VIEW v AS SELECT k, max(COLUMNS('^[ab]$')),
        round(sum(fe_impute(COLUMNS('^[ab]$'))), 2) AS "sum_\0" FROM e GROUP BY k""")
    assert meters.sql(LAST).to_arrow_table().to_pylist() == [{"a_2d": 2, "b_2d": 20, "sum_a_2d": 3.67, "sum_b_2d": 30}]


def test_parameters_tune_a_window_and_a_lag(meters):
    meters.sql("""-- @entity k\n-- @timestamp ts\n-- @window $days days, $span\n-- @param days = 1
        -- @param span = '2 rows'
        CREATE VIEW v AS SELECT k, sum(b) AS s, fe_lag(b, $days) AS back FROM e GROUP BY k""")
    assert meters.sql(LAST).to_arrow_table().to_pylist() == [{"s_1d": 20, "s_2r": 30, "back_1d": 20, "back_2r": 20}]
    meters.fit("v", params={"days": 3})
    assert meters.sql(LAST).to_arrow_table().to_pylist() == [{"s_3d": 30, "s_2r": 30, "back_3d": 0, "back_2r": None}]


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ("a, count(*) AS n", "a is not in GROUP BY"),
        ("avg(max(a)) AS n", r"avg\(max\(a\)\) has an aggregate inside an aggregate"),
        ("max(a).amount AS n", r"max\(a\)"),
        ("sum(tag) AS n", "sum.VARCHAR"),
        ("max(tag)::INT AS n", "Could not convert string 'x3'"),
        ("sum(tag::INT) AS n", "Could not convert string 'x"),
        ("fe_mean(a) AS n", "fe_mean is not an operator"),
        ("fe_lag(a, 0) AS n", "whole number"),
        ("fe_lag(a, b) AS n", "whole number"),
        ("fe_lag(a ORDER BY b) AS n", "other arguments"),
        ("fe_ewm(a) AS n", "half_life := "),
        ("fe_ewm(a, half_life := 7) AS n", "duration"),
        ("fe_ewm(tag, half_life := '1 day') AS n", "needs numbers"),
        ("max(fe_as_of() - ts) AS n", "inside an aggregate"),
        ("current_date - max(ts) AS n", "current_date is the time at which the view is run"),
        ("max(now() - ts) AS n", r"now\(\)"),
        ("age(max(ts)) AS n", r"age\(\)"),
        ("sum(COLUMNS('^[ab]$')) AS n", "several features"),
    ],
)
def test_a_mistake_is_told_in_the_authors_words(meters, item, message):
    with pytest.raises(fstore.Error, match=message) as caught:  # noqa: PT012
        meters.sql(f"{TAGGED}CREATE VIEW v AS SELECT k, {item} FROM e GROUP BY k")
        meters.materialize()
    assert "__fe_" not in str(caught.value)


def test_they_are_no_operators(meters):
    with pytest.raises(fstore.Error, match="a view with @window"):
        meters.sql("SELECT fe_lag(a) FROM e")
