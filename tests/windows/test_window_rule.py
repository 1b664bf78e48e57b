"""Every route is held to the rule, which plain DuckDB computes for one key and time after another."""

import datetime as dt
import math
import random
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

from fstore.online.progress import PROGRESS
from fstore.windows import pages, view

pytestmark = pytest.mark.filterwarnings("ignore:.*holds NaN")
START = dt.datetime(2024, 5, 1)
WINDOWS = {"5 minutes": ("5m", 5), "1 hour": ("1h", 60), "all": ("all", 10**6)}
TUNED = [
    "count(*)", "count(x)", "sum(x)", "avg(x)", "min(x)", "max(x)", "stddev_samp(x)", "var_pop(x)",
    "sum(big)", "avg(big)", "min(big)", "max(big)", "sum(price)", "avg(price)", "max(price)",
    "count(DISTINCT shop)", "count(DISTINCT x)", "max(shop)", "min(shop) FILTER (WHERE big > 0)", "max(ts)",
    "count(*) FILTER (WHERE x > 0)", "count_if(x > 0)", "arg_max(shop, ts)", "arg_min(big, price)",
    "coalesce(sum(x), 0) / 2", "count(x) / count(*)", "max(x > 0)", "count(DISTINCT x > 0)",
]  # fmt: skip
OTHERS = [
    "percentile_disc(0.3) WITHIN GROUP (ORDER BY price)",
    "median(price)",
    "median(x)",
    "median(big) FILTER (WHERE x > 0)",
    "median(shop)",
    "median(ts)",
    "quantile_cont(x, 0.9)",
    "quantile_cont(big, .25)",
    "quantile_disc(x, 0)",
    "quantile(shop, 1)",
    "first(shop)",
    "list(big)",
    "string_agg(DISTINCT shop, '-')",
]
# Ties fall by time, and then by the aggregates' arguments in the order written.
ORDERED = {
    "arg_max(shop, ts)": "arg_max(shop, ts ORDER BY ts, x, big, price, shop)",
    "arg_min(big, price)": "arg_min(big, price ORDER BY ts, x, big, price, shop)",
    "first(shop)": "first(shop ORDER BY ts, x, big, price, shop)",
    "list(big)": "list(big ORDER BY ts, x, big, price, shop)",
    "string_agg(DISTINCT shop, '-')": "string_agg(DISTINCT shop, '-' ORDER BY shop)",
}


def minutes(count):
    return START + dt.timedelta(minutes=count)


def generated(seed):
    rng = random.Random(seed)

    def maybe(value):
        return None if rng.random() < 0.1 else value

    def key():
        return maybe(rng.choice(["hot"] * 6 + ["a", "b", "c"]))

    def event():
        at = rng.randrange(200)
        x = rng.choice([math.nan, math.inf, -math.inf, 1e30]) if rng.random() < 0.02 else rng.randrange(-9, 9) / 4
        return {
            "k": key(),
            "ts": maybe(minutes(at)),
            "loaded": maybe(minutes(at + rng.choice([-1, 0, 0, 3, 40, 90]))),
            "x": maybe(x),
            "big": maybe(rng.choice([2**63 - 1, -(2**63), 2**53 + 1, 3, -4])),
            "price": maybe(Decimal(rng.randrange(-500, 500)).scaleb(-2)),
            "shop": maybe(rng.choice("pqrsé")),
        }

    asked = [{"k": rng.choice([key(), key(), "new"]), "t": maybe(minutes(rng.randrange(90, 270)))} for _ in range(25)]
    return pa.Table.from_pylist([event() for _ in range(400)]), asked


def by_the_rule(events, asked, calls, windows, known):
    connection = duckdb.connect()
    connection.register("given", events)
    connection.execute("CREATE TABLE e AS FROM given")
    listed = ", ".join(ORDERED.get(call, call) for call in calls)
    query = f"SELECT {listed} FROM e WHERE k = $k AND $start <= ts AND ts < $t AND {known} <= $t"
    for row in asked:
        expected = {}
        for suffix, length in windows.values():
            values = [None] * len(calls)
            if None not in row.values():
                values = connection.execute(query, {**row, "start": row["t"] - dt.timedelta(minutes=length)}).fetchone()
            expected |= {f"f{at}_{suffix}": value for at, value in enumerate(values)}
        yield expected


def assert_same(found, expected):
    for got, wanted in zip(found, expected, strict=True):
        for name, value in wanted.items():
            close = pytest.approx(value, rel=1e-9, abs=1e-9, nan_ok=True) if isinstance(value, float) else value
            assert (name, got[name], type(got[name])) == (name, close, type(value))


def dicts(relation):
    return [dict(zip(relation.columns, row, strict=True)) for row in relation.fetchall()]


def define(store, seed, calls):
    """Make the views f and joined, and return some asked rows with their features."""
    tags, known = [
        ("", "ts"),
        ("-- @created loaded", "loaded"),
        ("-- @created loaded\n-- @delay 2 minutes", "ts + INTERVAL 2 MINUTES <= $t AND loaded"),
    ][seed % 3]
    windows = {name: window for name, window in WINDOWS.items() if name != "all" or seed % 2}
    events, asked = generated(seed)
    store.register("e", events)
    store.register("asked", pa.Table.from_pylist(asked))
    store.sql(f"""
        -- @entity k
        -- @timestamp ts
        -- @window {", ".join(windows)}
        {tags}
        CREATE VIEW f AS SELECT k, {", ".join(f"{call} AS f{at}" for at, call in enumerate(calls))} FROM e GROUP BY k;
        CREATE VIEW joined AS FROM fe_history(asked, f, as_of := t)""")
    return asked, list(by_the_rule(events, asked, calls, windows, known))


@pytest.mark.parametrize(("seed", "route"), [(0, "tuned"), (1, "tuned"), (5, "tuned"), (2, "general")])
def test_offline(store, monkeypatch, seed, route):
    if route == "general":
        monkeypatch.setattr(view, "tuned", lambda *arguments: None)
        monkeypatch.setattr(view, "quantile", lambda *arguments: None)
    _, expected = define(store, seed, TUNED + OTHERS)
    assert_same(dicts(store.sql("FROM joined")), expected)


@pytest.mark.parametrize(("seed", "calls"), [(6, TUNED), (7, TUNED), (8, TUNED + OTHERS)])
def test_online(online_store, monkeypatch, seed, calls):
    monkeypatch.setattr(pages, "PAGE_ENTRIES", 4)  # so that the hot key's tree is deep
    store = online_store
    asked, expected = define(store, seed, calls)
    store.materialize("f", online=True, as_of=minutes(90))
    assert store._applier.online.windows(store.version("f")).needs_duckdb == (calls != TUNED)
    assert_same(dicts(store.apply("joined", asked, online=True)), expected)
    assert_same(store.compile("joined").many(asked), expected)
    timed = [(row, wanted) for row, wanted in zip(asked, expected, strict=True) if row["t"]][:8]
    assert_same([store.online("f", [row], as_of=row["t"])[0] for row, _ in timed], [wanted for _, wanted in timed])


def test_events_added_in_any_order_count_once(online_store, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_ENTRIES", 4)
    monkeypatch.setattr("fstore.online.windows._random", random.Random(0))
    monkeypatch.setattr("fstore.online.windows._TAIL_BYTES", 200)
    store, rng = online_store, random.Random(0)
    store.sql("""
        CREATE TABLE e AS SELECT 1 AS k, TIMESTAMP '2024-05-01' + to_minutes(i) AS ts, 1 AS x FROM range(50) t(i);
        -- @entity k
        -- @timestamp ts
        -- @window 10 minutes, all
        CREATE VIEW f AS SELECT k, count(*) AS n, sum(x) AS total FROM e GROUP BY k""")
    store.materialize(online=True, as_of=START)
    online, version = store._applier.online, store.version("f")
    windows, key = online.windows(version), online.layout(version).key([1])

    def ticks(minute):
        return (minutes(minute) - dt.datetime(1970, 1, 1)) // dt.timedelta(microseconds=1)

    events = [(minute, 1) for minute in range(50)]
    for _ in range(100):
        more = [(rng.randrange(-5, 60), rng.randrange(100)) for _ in range(rng.randint(1, 4))]
        update = windows.appending((key, [ticks(minute), ticks(minute) + 1, None, 1, 1, x]) for minute, x in more)
        assert online.backend.update([update])
        windows.tidy(update)
        events += more

    assert len(online.backend.read(version.identity, [key]).values[0]) < 2048
    for at in range(1, 70, 7):
        recent = [x for minute, x in events if at - 10 <= minute < at]
        [row] = store.online("f", [{"k": 1}], as_of=minutes(at))
        assert (row["n_10m"], row["total_10m"] or 0) == (len(recent), sum(recent))
        assert row["total_all"] == sum(x for minute, x in events if minute < at)

    removal = windows.replacing({key: []})
    assert online.backend.update([removal])
    assert not online.backend.update([removal])  # the key is no longer as it expects
    left = []
    online.backend.erase(version.identity, lambda key, value: left.append(key))
    assert left == [PROGRESS]


@pytest.mark.parametrize(("keys_in_a_part", "rows_in_a_sweep"), [(1, 200), (20, 1), (500, 100_000)])
def test_any_number_of_parts_counts_each_keys_own_events(store, monkeypatch, keys_in_a_part, rows_in_a_sweep):
    monkeypatch.setattr("fstore.windows.joins._KEYS_IN_A_PART", keys_in_a_part)
    monkeypatch.setattr("fstore.windows.joins._ROWS_IN_A_SWEEP", rows_in_a_sweep)
    store.sql("""
        CREATE TABLE e AS SELECT i % 1100 AS k, TIMESTAMP '2024-05-01' AS ts, i AS x FROM range(2200) t(i);
        CREATE TABLE asked AS SELECT i AS k, TIMESTAMP '2024-05-02' AS t FROM range(1100) t(i);
        -- @entity k
        -- @timestamp ts
        -- @window all
        CREATE VIEW f AS SELECT k, sum(x) AS total FROM e GROUP BY k""")
    found = store.sql("SELECT k, total_all FROM fe_history(asked, f, as_of := t)").fetchall()
    assert found == [(k, 2 * k + 1100) for k in range(1100)]
