"""The audit finds the leaks of forecasting, and not their sound neighbours."""

import warnings

import numpy as np
import pandas as pd
import pytest

DAILY = "-- @entity shop\n-- @timestamp day\n"
WEEKLY = """-- @entity shop\n-- @timestamp week\n{}
CREATE VIEW weekly AS SELECT shop, date_trunc('week', day) AS week, sum(visits) AS f FROM t GROUP BY ALL;"""
COUNTS = f"{DAILY}-- @delay 1 second\nCREATE VIEW counts AS SELECT shop, day, visits / 7 AS f FROM t;"


def findings(store, before, select, label="-- @label sold\n"):
    rng, i = np.random.default_rng(0), np.arange(364)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(i // 4, "D")
    columns = {"shop": i % 4, "day": day, "sold": rng.normal(50, 9, 364), "visits": rng.integers(1, 99, 364)}
    store.register("t", pd.DataFrame(columns).assign(race=i // 4, pair=i // 8))
    with warnings.catch_warnings(action="ignore"):
        store.sql(f"{before}\n{DAILY}{label}CREATE VIEW v AS SELECT shop, day, sold, {select}")
    return store.sql("SELECT finding, feature FROM fe_audit(v)").fetchall()


@pytest.mark.parametrize(
    ("frame", "leaks"),
    [
        ("6 PRECEDING", True),
        ("BETWEEN 6 PRECEDING AND 0 PRECEDING", True),
        ("BETWEEN 6 PRECEDING AND 1 PRECEDING", False),
        ("6 PRECEDING EXCLUDE CURRENT ROW", False),
    ],
)
def test_a_rolling_mean_of_the_label(store, frame, leaks):
    found = findings(store, "", f"avg(sold) OVER (PARTITION BY shop ORDER BY day ROWS {frame}) AS f FROM t")
    assert found == [("label_source", "f")] * leaks


@pytest.mark.parametrize(
    ("before", "join", "leaks"),
    [
        (WEEKLY.format(""), "weekly, as_of := day", True),
        (WEEKLY.format("-- @delay 7 days"), "weekly, as_of := day", False),
        (COUNTS, "counts, as_of := day + INTERVAL 2 DAYS", True),
        (COUNTS, "counts, as_of := day - INTERVAL 2 DAYS", False),
    ],
    ids=["stamped early", "delayed", "read late", "read early"],
)
def test_a_feature_must_not_change_when_later_rows_go(store, before, join, leaks):
    assert findings(store, before, f"f FROM fe_history(t, {join})") == [("future", "f")] * leaks


@pytest.mark.parametrize(("key", "leaks"), [("race", False), ("pair", True)])
def test_a_window_over_rows_of_one_time(store, key, leaks):
    found = findings(store, "", f"max(visits) OVER (PARTITION BY {key}) AS f FROM t", "-- @allow batch_statistic\n")
    assert found == [("future", "f")] * leaks


def test_a_telling_category_that_is_one_hot(store):
    store.sql("""CREATE TABLE t AS SELECT 's' || i % 6 AS stage, 'c' || i % 5 AS colour, i % 6 > 2 AS y
        FROM range(600) t(i);
        -- @label y
        CREATE VIEW v AS SELECT y, fe_onehot(stage), fe_onehot(colour) FROM t""")
    assert store.sql("SELECT finding, feature FROM fe_audit(v)").fetchall() == [("too_good", "stage_s0")]
