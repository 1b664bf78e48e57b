import datetime as dt
import random
import warnings
import zoneinfo

import duckdb
import pyarrow as pa
import pytest

import fstore
from fstore.api.tags import Tags
from fstore.api.timeline import Timeline

START = dt.datetime(2024, 3, 9, 20, tzinfo=dt.UTC)  # New York's clocks go forward eleven hours later
ZONES = [None, "UTC", "America/New_York", "Asia/Kolkata"]


def times(hours, zone):
    moments = [None if hour is None else START + dt.timedelta(hours=hour) for hour in hours]
    return pa.array([m and m.astimezone(zoneinfo.ZoneInfo(zone or "UTC")) for m in moments], pa.timestamp("us", zone))


def brute_force(events, key, t, created, delay, ttl, strict):
    """The values of the rows that tie for the win."""
    if None in key or t is None:
        return set()
    usable = [
        ((ts, known if created else 0), x)
        for *own, ts, known, x in events
        if tuple(own) == key
        and ts is not None
        and (ts < t if strict else ts <= t)
        and ts + delay <= t
        and (not created or (known is not None and known <= t))
        and (ttl is None or t - ttl <= ts)
    ]
    return {x for rank, x in usable if rank == max(rank for rank, _ in usable)}


@pytest.mark.parametrize("seed", range(24))
def test_the_join_agrees_with_brute_force(store, seed):
    rng = random.Random(seed)
    created, delay, ttl, strict = seed % 2, rng.choice([0, 0, 2]), rng.choice([None, 3, 24]), rng.random() < 0.4

    def key():
        return rng.choice([1, 1, 2, 2, None]), rng.choice(["a", "a", "b", None])

    def hour():
        return None if rng.random() < 0.05 else rng.randrange(30)

    events = [(*key(), hour(), hour(), x) for x in range(60)]
    events += events[:10]
    asked = [(key(), hour()) for _ in range(150)]
    wanted = {row: brute_force(events, *row, created, delay, ttl, strict) for row in asked}
    a, b, ts, known, x = zip(*events, strict=True)
    zones = [rng.choice(ZONES) for _ in range(3)]
    store.register(
        "logs", pa.table({"a": a, "b": b, "ts": times(ts, zones[0]), "known": times(known, zones[1]), "x": x})
    )
    tags = ["entity a, b", "timestamp ts", "created known" if created else "keep known"]
    tags += [f"delay {delay} hours"] * bool(delay) + [f"ttl {'1 day' if ttl == 24 else '3 hours'}"] * bool(ttl)
    store.sql("".join(f"-- @{tag}\n" for tag in tags) + "CREATE VIEW facts AS FROM logs")
    store.sql("SET TimeZone = 'America/New_York'")

    def joined(rows):
        keys, hours = zip(*rows, strict=True)
        a, b = zip(*keys, strict=True)
        store.register("asked", pa.table({"a": a, "b": b, "t": times(hours, zones[2])}))
        with warnings.catch_warnings(action="ignore", category=fstore.Warning):
            return store.sql(f"SELECT x FROM fe_history(asked, facts, as_of := t, strict := {strict})").fetchall()

    clear = [row for row in asked if len(wanted[row]) < 2]
    assert any(wanted[row] for row in clear)
    assert joined(clear) == [(next(iter(wanted[row]), None),) for row in clear]
    for tied in [row for row in asked if len(wanted[row]) > 1][:1]:
        with pytest.raises(duckdb.Error, match=f"a = {tied[0][0]}, b = {tied[0][1]}"):
            joined([tied])


@pytest.mark.parametrize("created", [None, "arrived"])
@pytest.mark.parametrize("delay", [None, "2 days 3 hours", "1 month", "1 day 1 mon", "0.25 years"])
def test_the_rows_that_count_at_one_time_are_those_of_the_join(store, created, delay):
    store.sql("""
        CREATE TABLE t AS SELECT i % 7 AS k, TIMESTAMP '2024-01-28' + to_hours((hash(i) % 120)::INT) AS day,
            CASE WHEN i % 11 > 0 THEN DATE '2024-01-01' + (hash(i, 1) % 40)::INT END AS arrived FROM range(60) r(i)""")
    timeline = Timeline(Tags(timestamp="day", created=created, delay=delay), {"day": "TIMESTAMP", "arrived": "DATE"})
    store.sql(f"CREATE TABLE facts AS SELECT k, {timeline.known()} AS known, {timeline.rank} AS rank FROM t")
    for (at,) in store.sql("SELECT DISTINCT known + unnest([-1, 0]) FROM facts WHERE known NOTNULL").fetchall():
        joined = timeline.counting("facts", f"(SELECT DISTINCT k, {at} AS t FROM facts)", ["k"])
        found = f"SELECT DISTINCT k, rank FROM ({joined}) JOIN facts USING (k, {timeline.order}) ORDER BY k"
        expected = store.sql(found).fetchall()
        assert store.sql(f"{timeline.counting_at('facts', at, ['k'])} ORDER BY k").fetchall() == expected


def test_a_delay_in_months_gives_the_latest_row_offline_and_online(store):
    store.sql("""
        CREATE TABLE logs AS FROM (VALUES
            (1, TIMESTAMP '2023-01-30 23:00', 4), (1, '2023-01-31 01:00', 9),
            (2, '2023-01-29', 1), (2, '2023-01-31', 3), (2, '2023-01-30', 2)) t(id, ts, x);
        CREATE TABLE asked AS SELECT unnest([1, 2]) AS id, TIMESTAMP '2023-03-02' AS t;
        -- @entity id
        -- @timestamp ts
        -- @delay 1 month
        CREATE VIEW meters AS FROM logs""")
    assert store.sql("SELECT x FROM fe_history(asked, meters, as_of := t)").fetchall() == [(9,), (3,)]
    store.materialize("meters", online=True, as_of=dt.datetime(2023, 2, 1))
    served = store.online("meters", [{"id": 1}, {"id": 2}], as_of=dt.datetime(2023, 3, 2))
    assert [row["x"] for row in served] == [9, 3]
