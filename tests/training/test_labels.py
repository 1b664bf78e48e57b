"""fe_cutoffs and fe_future, held to loops over the events, and what is built on them."""

import datetime as dt
import random

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression

import fstore

START, DAY = dt.datetime(2024, 1, 1), dt.timedelta(days=1)
HABITS = """-- @entity c\n-- @timestamp ts\n-- @window 14 days
CREATE VIEW habits AS SELECT c, count(*) AS n FROM orders GROUP BY c;
-- @entity c\n-- @timestamp ts\n-- @horizon 10 days
CREATE VIEW outcome AS SELECT c, count(*) = 0 AS gone, sum(x) AS spent FROM orders GROUP BY c;
"""
CUTOFFS = "fe_cutoffs(orders, entity := c, time := ts, every := '1 week', active := '20 days')"
ROWS = f"fe_future(fe_history({CUTOFFS}, habits, as_of := cutoff), outcome, as_of := cutoff)"
TAGS = "-- @entity c\n-- @timestamp cutoff\n-- @label y\n"
CHURN = f"{HABITS}{TAGS}CREATE VIEW churn AS SELECT c, cutoff, n_14d, gone_next_10d AS y FROM {ROWS};"


def generated(seed, count=300):
    rng = random.Random(seed)
    events = [
        {"c": rng.randrange(25), "ts": START + rng.randrange(240) * DAY / 2, "x": rng.choice([None, 1, 2, 5])}
        for _ in range(count)
    ]
    return sorted(events, key=lambda event: event["ts"])


def cutoffs_of(events, times, active):
    return [
        (c, t)
        for t in times
        for c in sorted({e["c"] for e in events if e["ts"] < t and (active is None or t - active <= e["ts"])})
    ]


def churn_of(events, end=None):
    end = end or max(event["ts"] for event in events)

    def count(c, low, high):
        return sum(event["c"] == c and low <= event["ts"] < high for event in events)

    mondays = [t for week in range(30) if (t := START + 7 * week * DAY) <= end]
    return [
        (c, t, count(c, t - 14 * DAY, t), count(c, t, t + 10 * DAY) == 0 if t + 10 * DAY <= end else None)
        for c, t in cutoffs_of(events, mondays, 20 * DAY)
    ]


@pytest.fixture
def shop(store):
    store.register("orders", events := generated(0))
    store.events = events
    return store


@pytest.mark.parametrize(
    ("arguments", "times", "active"),
    [
        ("every := '1 week'", pd.date_range(START, periods=30, freq="7D"), None),
        ("every := '36 hours', active := '2 days', start := '2024-02-01 06:00'",
         pd.date_range("2024-02-01 06:00", periods=99, freq="36h"), 2 * DAY),
        ("every := INTERVAL 1 MONTH, active := INTERVAL 3 DAYS", pd.date_range(START, periods=6, freq="MS"), 3 * DAY),
        ("every := '1 month', active := '1 month', start := DATE '2023-12-31'",
         [pd.Timestamp("2023-12-31") + pd.DateOffset(months=n) for n in range(6)], pd.DateOffset(months=1)),
    ],
)  # fmt: skip
def test_cutoffs(shop, arguments, times, active):
    found = shop.sql(f"FROM fe_cutoffs(orders, entity := c, time := ts, {arguments})").fetchall()
    assert found == cutoffs_of(shop.events, [t for t in times if t <= shop.events[-1]["ts"]], active)


def test_cutoffs_before_the_grids_origin_and_beside_bad_rows(store):
    store.sql("""CREATE TABLE o AS FROM (VALUES (1, 'a', DATE '1969-12-20'), (1, 'b', DATE '1970-02-01'),
        (NULL, 'a', DATE '1969-12-20'), (2, 'a', NULL), (3, 'a', DATE '9999-01-01'), (4, 'a', 'infinity'))
        t(c, d, ts)""")
    found = store.sql("FROM fe_cutoffs(o, entity := [c, d], time := ts, every := '1 month')").fetchall()
    assert found == [(1, "a", dt.datetime(1970, 1, 1)), (1, "a", dt.datetime(1970, 2, 1))]


@pytest.mark.parametrize("seed", [1, 2])
def test_horizons(store, seed):
    events, rng = generated(seed), random.Random(seed)
    asked = [{"c": rng.randrange(26), "t": START + rng.randrange(250) * DAY / 2} for _ in range(150)]
    store.register("orders", [*events, {"c": 1, "ts": dt.datetime(2999, 1, 1), "x": 0}])
    store.register("asked", asked)
    store.sql("""CREATE VIEW large AS FROM orders WHERE x > 1 AND ts < '2024-04-20';
        -- @entity c\n-- @timestamp ts\n-- @horizon 3 days, 20 days\n-- @delay 2 days
        CREATE VIEW outcome AS SELECT c, count(*) AS n, count(DISTINCT x) AS kinds, fe_lag(x) AS last,
            epoch(min(ts) - fe_as_of()) AS wait, median(x) AS mid FROM large WHERE c <> 3 GROUP BY c""")
    found = store.sql("FROM fe_future(asked, outcome, as_of := t)").to_arrow_table().to_pylist()
    counted = [e for e in events if (e["x"] or 0) > 1 and e["ts"] < dt.datetime(2024, 4, 20) and e["c"] != 3]
    for row, got in zip(asked, found, strict=True):
        for days in (3, 20):
            own = sorted(
                (e["ts"], e["x"]) for e in counted if e["c"] == row["c"] and 0 <= (e["ts"] - row["t"]) / DAY < days
            )
            xs = [x for _, x in own]
            wanted = [len(xs), len(set(xs)), None, None, None]
            if own:
                wanted[2:] = xs[-1], (own[0][0] - row["t"]).total_seconds(), pd.Series(xs).median()
            if row["t"] + (days + 2) * DAY > events[-1]["ts"]:
                wanted = [None] * 5
            assert [got[f"{name}_next_{days}d"] for name in ("n", "kinds", "last", "wait", "mid")] == wanted


def test_every_route_gives_the_same_rows(project):
    events = generated(3)
    folder = project({"fstore.toml": '[sources]\norders = { path = "o/", push = true }', "sql/v.sql": CHURN})
    (folder / "o").mkdir()
    pq.write_table(pa.Table.from_pylist(events[:200]), folder / "o/1.parquet")
    with fstore.connect(folder) as store:
        store.materialize(online=True, as_of=START)
        assert store.sql("FROM fe_stored(churn)").fetchall() == churn_of(events[:200])
        pq.write_table(pa.Table.from_pylist(events[200:260]), folder / "o/2.parquet")
        store.materialize(online=True, as_of=START)
        assert store.sql("FROM fe_stored(churn)").fetchall() == churn_of(events[:260])
        store.push("orders", events[260:])
        wanted = churn_of(events)
        store.materialize("churn", engine="dask")
        assert sorted(store.sql("FROM fe_stored(churn)").fetchall()) == sorted(wanted)
        assert store.sql("FROM churn").fetchall() == wanted
        asked, unlabelled = [{"c": c, "cutoff": t} for c, t, *_ in wanted], [(*row[:3], None) for row in wanted]
        assert store.apply("churn", asked).fetchall() == unlabelled
        assert store.apply("churn", asked, online=True).fetchall() == unlabelled
        assert [tuple(row.values()) for row in store.compile("churn").many(asked)] == unlabelled
        assert store.compile("churn").fallbacks == []
        assert store.audit("churn") == {"churn@1": []}
        assert set(store.monitor("churn", asked).df().status) <= {"ok", "drifted"}


def test_with_a_fixed_end_only_the_changed_entities_are_computed(project):
    sql = CHURN.replace("'20 days'", "'20 days', stop := '2024-04-25'")
    sql = sql.replace("outcome, as_of := cutoff", "outcome, as_of := cutoff, until := '2024-04-25'")
    events, late = generated(4), {"c": 3, "ts": START + 40 * DAY, "x": 1}
    folder = project({"fstore.toml": '[sources]\norders = "o/"', "sql/v.sql": sql})
    (folder / "o").mkdir()
    pq.write_table(pa.Table.from_pylist(events), folder / "o/1.parquet")
    with fstore.connect(folder) as store:
        store.materialize()
        pq.write_table(pa.Table.from_pylist([late]), folder / "o/2.parquet")
        run = store.materialize()[-1]
        assert store.sql("FROM fe_stored(churn)").fetchall() == churn_of([*events, late], dt.datetime(2024, 4, 25))
        assert run.rows_computed < run.rows / 5


def test_xy_has_the_labelled_rows_and_x_has_todays(shop):
    shop.sql(CHURN)
    X, y = shop.xy("churn", index=True)
    wanted = [row for row in churn_of(shop.events) if row[3] is not None]
    assert [(*at, n, label) for at, n, label in zip(X.index, X.n_14d, y, strict=True)] == wanted
    assert X.index.names == y.index.names == ["c", "cutoff"]
    assert y.dtype == bool
    today = dt.datetime(2024, 4, 30, 9)
    scored = shop.x("churn", as_of=today, index=True)
    assert list(scored.index) == cutoffs_of(shop.events, [today], 20 * DAY)
    pd.testing.assert_frame_equal(shop.x("churn", X.index.to_frame(), index=True), X)
    with pytest.raises(fstore.Error, match="no fe_cutoffs"):
        shop.x("habits", as_of=today)


def test_the_transformer_takes_cutoffs(shop):
    shop.sql(CHURN)
    X, _ = shop.xy("churn", index=True)
    asked = X.index.to_frame(index=False)
    assert shop.transformer("churn").fit(asked).transform(asked).n_14d.tolist() == X.n_14d.tolist()


def test_a_label_that_hides_null_still_waits_for_its_horizon(shop):
    shop.sql(f"{HABITS}{TAGS}CREATE VIEW v AS SELECT c, cutoff, n_14d, coalesce(spent_next_10d, 0) AS y FROM {ROWS}")
    assert [y is None for *_, y in shop.sql("FROM v").fetchall()] == [y is None for *_, y in churn_of(shop.events)]
    assert shop.apply("v", [{"c": 1, "cutoff": START}]).fetchall() == [(1, START, 0, None)]
    with pytest.raises(fstore.Error, match="Select cutoff"):
        shop.sql(f"-- @label y\nCREATE VIEW w AS SELECT n_14d, coalesce(spent_next_10d, 0) AS y FROM {ROWS}")


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        (f"-- @label gone_next_10d\nCREATE VIEW v AS FROM {ROWS}", "spent_next_10d looks ahead"),
        ("CREATE VIEW v AS SELECT c, y AS copy FROM churn", "copy is made from gone_next_10d"),
        ("CREATE VIEW v AS SELECT x, spent_next_10d FROM orders JOIN outcome USING (c)", "made from outcome"),
        ("FROM fe_history(orders, outcome, as_of := ts)", "Use fe_future"),
        ("FROM fe_future(orders, habits, as_of := ts)", "Use fe_history"),
        ("FROM fe_future(orders, outcome, as_of := ts, until := 'soon')", "until must be a date"),
        ("FROM fe_cutoffs(orders, entity := c, time := x, every := '1 day')", "time must be a date"),
        ("FROM fe_cutoffs(orders, entity := c, time := ts, every := '7')", "needs a duration"),
        ("FROM fe_cutoffs(orders, entity := c, time := ts, every := '1 month 1 day')", "whole months"),
        ("-- @timestamp ts\n-- @horizon 3 rows\nCREATE VIEW v AS SELECT count(*) AS n FROM orders", "days or weeks"),
        (
            f"{TAGS}CREATE VIEW v AS SELECT c, cutoff, n_14d, gone_next_10d AS y FROM {ROWS} WHERE y IS NOT NULL;"
            "FROM fe_apply(v, (SELECT 1 AS c, DATE '2024-01-01' AS cutoff))",
            "chooses its rows by gone_next_10d",
        ),
    ],
)
def test_mistakes(shop, sql, message):
    shop.sql(CHURN)
    with pytest.raises(fstore.Error, match=message):
        shop.sql(sql)


def test_a_split_leaves_out_the_rows_whose_horizon_reaches_a_later_side(shop):
    shop.sql(CHURN)
    split = "fe_split({}, order_by := cutoff, test_from := '2024-04-01', validation_size := 40)"
    sides = shop.sql(f"SELECT split, min(cutoff), max(cutoff) FROM {split.format('churn')} GROUP BY 1").fetchall()
    first, last = ({row[0]: row[at] for row in sides} for at in (1, 2))
    assert (first["test"] - last["validation"], first["validation"] - last["train"]) == (14 * DAY, 14 * DAY)
    with pytest.warns(fstore.Warning, match="@fit_where"):
        shop.sql(f"-- @keep c, cutoff\nCREATE VIEW early AS FROM {split.format(CUTOFFS)}")
    shop.sql(f"""{TAGS}CREATE VIEW v AS SELECT c, cutoff, split, c % 2 AS odd, gone_next_10d AS y
        FROM fe_future(early, outcome, as_of := cutoff)""")
    assert "split_overlap" in [finding.finding for finding in shop.audit("v")["v@1"]]


def test_a_horizon_that_begins_later_is_waited_for_longer(shop):
    shop.sql(f"""{HABITS}{TAGS}CREATE VIEW v AS SELECT c, cutoff, coalesce(spent_next_10d, 0) AS y
        FROM fe_future({CUTOFFS}, outcome, as_of := cutoff + INTERVAL 14 DAYS)""")
    [(last,)] = shop.sql("SELECT max(cutoff) FROM v WHERE y IS NOT NULL").fetchall()
    assert last + 24 * DAY <= shop.events[-1]["ts"] < last + 31 * DAY
    split = "fe_split(v, order_by := cutoff, test_from := '2024-04-01')"
    assert shop.sql(f"SELECT max(cutoff) FROM {split} WHERE split = 'train'").fetchall() == [(dt.datetime(2024, 3, 4),)]


@pytest.mark.parametrize("smooth", ["'auto'", "3"])
def test_an_ordered_target_encoding_uses_the_labels_known_by_then(shop, smooth):
    shop.sql(f"""{CHURN}{TAGS}CREATE VIEW v AS
        SELECT c, cutoff, y, fe_target(c % 3, order_by := cutoff, smooth := {smooth}) AS rate FROM churn""")
    rows = shop.sql("FROM v").df().astype({"y": float})
    assert list(zip(rows.c, rows.cutoff, strict=True)) == [row[:2] for row in churn_of(shop.events)]
    for row in rows.dropna(subset="y").itertuples():
        known = rows[rows.cutoff + 10 * DAY <= row.cutoff]
        own = known.y[known.c % 3 == row.c % 3]
        weight, prior = (len(own), 3) if smooth == "3" else (len(own) * known.y.var(ddof=0), own.var(ddof=0))
        share = weight / (weight + prior) if weight else 0
        wanted = known.y.mean() + (share * (own.mean() - known.y.mean()) if share else 0)
        assert row.rate == pytest.approx(wanted, nan_ok=True)


def test_an_ordered_target_encoding_of_classes_leaves_out_the_rows_own_time(store):
    found = store.sql("""SELECT fe_target(c, target := y, order_by := t, smooth := 0) AS p
        FROM (VALUES ('a', 'yes', 2), ('a', 'no', 1), ('a', 'yes', 2), ('a', 'no', 3), ('b', 'no', 3)) v(c, y, t)""")
    assert [p for (p,) in found.fetchall()] == pytest.approx([0, None, 0, 2 / 3, 2 / 3])


class Spy(BaseEstimator):
    seen = None

    def fit(self, X, y):
        self.seen.append(X)
        return self

    def score(self, X, y):
        return y.mean()


def test_a_backtest_learns_from_each_folds_past_alone(shop, monkeypatch):
    monkeypatch.setattr(Spy, "seen", [])
    shop.sql(f"""{CHURN}{TAGS}CREATE VIEW v AS SELECT c, cutoff, y, fe_minmax(epoch(cutoff)) AS late FROM churn""")
    rows = pd.DataFrame(churn_of(shop.events), columns=["c", "t", "n", "y"]).dropna()
    times = sorted(set(rows.t))
    starts = [times[-(len(times) // 3) * k] for k in (2, 1)]
    folds = shop.backtest("v", Spy(), n_splits=2).fetchall()
    for fold, start, end, X in zip(folds, starts, [starts[1], times[-1] + DAY], Spy.seen, strict=True):
        train, test = rows[rows.t + 10 * DAY <= start], rows[(rows.t >= start) & (rows.t < end)]
        assert fold[1:] == (start, len(train), len(test), pytest.approx(test.y.mean()))
        # The scaler has seen the cutoffs before the test, and no later one.
        assert X.late.max() == pytest.approx((train.t.max() - times[0]) / (start - 7 * DAY - times[0]))
    assert [version.ref for version in shop._session.catalog.versions() if version.view == "v"] == ["v@1"]
    scores = shop.backtest("churn", LogisticRegression(), scoring="roc_auc").df()
    assert list(scores.columns) == ["fold", "test_from", "train_rows", "test_rows", "score"]
    assert scores.fold.tolist() == [1, 2, 3]
    with pytest.raises(fstore.Error, match="fewer n_splits"):
        shop.backtest("churn", Spy(), n_splits=len(times) - 1)


def test_a_backtest_of_times_that_are_parsed_from_text(store, monkeypatch):
    monkeypatch.setattr(Spy, "seen", [])
    store.sql("""CREATE TABLE t AS SELECT (DATE '2024-01-01' + i::INT)::VARCHAR AS text, i AS x FROM range(10) t(i);
        -- @timestamp day\n-- @label y
        CREATE VIEW v AS SELECT text::DATE AS day, x % 2 AS y, fe_minmax(x) FROM t""")
    assert store.backtest("v", Spy(), n_splits=1).fetchall()[0][2:4] == (5, 5)
    assert Spy.seen[0].x.tolist() == [0, 0.25, 0.5, 0.75, 1]
