"""A model is scored on the values that it was trained on: a row's past, statistics of the batch, and `xy`'s form."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

import fstore

DAILY = "-- @entity shop\n-- @timestamp day\n"
OVER = "OVER (PARTITION BY shop ORDER BY day"


@pytest.fixture
def sales():
    rng, i = np.random.default_rng(0), np.arange(60)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(i // 3, "D")
    price = np.where(rng.random(60) < 0.4, np.nan, i)
    return pd.DataFrame({"shop": i % 3, "day": day, "sold": rng.integers(1, 99, 60), "price": price})


@pytest.mark.parametrize(
    "select",
    [
        f"lag(sold, 2) {OVER}) AS f FROM t",
        f"sum(sold) {OVER} ROWS BETWEEN 3 PRECEDING AND 1 PRECEDING) AS f FROM t WHERE sold % 4 <> 0",
        f"row_number() {OVER}) AS f FROM t",
        "fe_fill(price, order_by := day) OVER (PARTITION BY shop) AS f FROM t",
        f"lag(sold) {OVER}) AS f FROM t QUALIFY f > 30",
        f"lag(sum(sold)) {OVER}) AS f FROM t GROUP BY shop, day",
        "sum(sold) OVER (ORDER BY day RANGE INTERVAL 2 DAYS PRECEDING EXCLUDE GROUP) AS f FROM t",
    ],
)
@pytest.mark.filterwarnings("ignore::fstore.Notice")
def test_new_rows_get_what_they_would_have_got_in_the_source(store, sales, select):
    store.register("t", sales)
    store.sql(f"{DAILY}CREATE VIEW v AS SELECT shop, day, {select}")
    trained = {row[:2]: row for row in store.sql("FROM v").fetchall()}
    store.register("t", sales[:50].assign(sold=sales.sold[:50].where(sales.index[:50] != 46, -1)))
    new = pd.concat([sales[50:], sales[46:47]]).sample(frac=1, random_state=0)  # one corrects the source's row
    wanted = [trained[key] for key in zip(new.shop, new.day, strict=True) if key in trained]
    store.register("new", new)
    assert store.apply("v", new).fetchall() == store.sql("FROM fe_apply(v, new)").fetchall() == wanted


@pytest.fixture
def forecast(project, sales):
    sql = f"{DAILY}-- @label sold\nCREATE VIEW v AS SELECT shop, day, sold, lag(sold) {OVER}) AS before FROM t"
    folder = project({"fstore.toml": '[sources]\nt = "t.parquet"', "sql/v.sql": sql})
    sales.to_parquet(folder / "t.parquet")
    with fstore.connect(folder) as store:
        store.fit("v")
        store.folder = folder
        yield store


def test_tomorrows_rows_need_no_label(forecast, sales):
    new = pd.DataFrame({"shop": [2, 0], "day": pd.Timestamp("2024-01-21")})
    wanted = sales.sold[[59, 57]].tolist()
    assert forecast.x("v", new).before.tolist() == wanted
    assert forecast.explain("v", new, feature="before").df().groupby("row").value.last().tolist() == list(
        map(str, wanted)
    )
    fitted = forecast.transformer("v").fit(sales.drop(columns="sold"), sales.sold)
    assert fitted.transform(new).before.tolist() == wanted
    watched = forecast.monitor("v", new.assign(sold=1)).df().set_index(["stage", "feature"])
    assert watched.missing_rate["output", "before"] == 0
    with pytest.raises(fstore.Error, match="no column sold"):
        forecast.x("v", new, past=False)
    with pytest.raises(fstore.Error, match="@window"):
        forecast.compile("v")


def test_rows_may_bring_their_own_past(forecast, sales, cli):
    new = sales[-6:]
    wanted = [None] * 3 + sales.sold[-6:-3].tolist()
    assert forecast.transformer("v", past=False).fit(sales).transform(new).before.isna().sum() == 3
    (forecast.folder / "t.parquet").unlink()
    with pytest.raises(fstore.Error, match="past=False"):
        forecast.apply("v", new)
    forecast.register("new", new)
    assert [row[3] for row in forecast.apply("v", new, past=False).fetchall()] == wanted
    assert [row[3] for row in forecast.sql("FROM fe_apply(v, new, past := false)").fetchall()] == wanted
    new.to_parquet(forecast.folder / "new.parquet")
    assert "--no-past" in cli("apply", "v", forecast.folder / "new.parquet", status=1).output
    cli("apply", "v", forecast.folder / "new.parquet", "--no-past")


@pytest.mark.filterwarnings("ignore::fstore.Warning")
@pytest.mark.parametrize(
    ("tags", "select", "is_refused"),
    [
        ("", "sold / avg(sold) OVER (PARTITION BY shop) AS f FROM t", True),
        ("", "rank() OVER (ORDER BY sold) AS f FROM t", True),
        ("", "sold / (SELECT max(sold) FROM t) AS f FROM t", True),
        ("-- @allow batch_statistic f", "rank() OVER (ORDER BY sold) AS f, max(sold) OVER () AS g FROM t", True),
        ("-- @allow batch_statistic f", "rank() OVER (ORDER BY sold) AS f FROM t", False),
        ("-- @entity shop", "shop, sold / avg(sold) OVER (PARTITION BY shop) AS f FROM t", False),
        ("", "shop, avg(sold) AS f FROM t GROUP BY shop", False),
    ],
)
def test_a_statistic_of_the_batch(store, sales, tags, select, is_refused):
    store.register("t", sales)
    store.sql(f"{tags}\nCREATE VIEW v AS SELECT {select}")
    if is_refused:
        for score in (lambda rows: store.apply("v", rows), store.transformer("v").fit(sales).transform):
            with pytest.raises(fstore.Error, match="fe_agg"):
                score(sales[:1])
    else:
        assert len(store.apply("v", sales[:1]).fetchall()) == 1


def test_xy_gives_groups_in_one_order(store):
    store.sql("""CREATE TABLE t AS SELECT hash(i) % 5000 AS k, i FROM range(20000) t(i);
        -- @entity k\n-- @label y
        CREATE VIEW v AS SELECT k, k % 2 AS y, max(i) AS last FROM t GROUP BY k;
        -- @entity k\n-- @label y
        CREATE VIEW w AS FROM v ORDER BY y DESC""")
    keys = store.xy("v", index=True)[0].index.tolist()
    assert keys == sorted(keys)
    assert store.xy("w", index=True)[0].index.tolist() == sorted(keys, key=lambda k: -(k % 2))


def test_every_way_gives_the_same_names_and_seconds(store):
    rows = pd.DataFrame({"c": ["a,b", "a:b", "a_b", "{<1}"], "t": dt.datetime(2024, 1, 3), "y": [0, 1, 0, 1]})
    store.register("t", rows)
    store.sql("""-- @label y
        CREATE VIEW v AS SELECT y, c = 'a,b' AS "a,b", c = 'a:b' AS "a:b", c = 'a_b' AS a_b, c < 'b' AS "{<1}",
        c > 'b' AS "a b", t - TIMESTAMP '2024-01-01' AS wait FROM t""")
    X, _ = store.xy("v")
    assert list(X.columns) == ["a_b_2", "a_b_3", "a_b", "__1_", "a b_4", "wait"]
    assert X.wait.tolist() == [172_800] * 4
    transformer = store.transformer("v")
    pd.testing.assert_frame_equal(store.x("v", rows), X)
    pd.testing.assert_frame_equal(transformer.fit_transform(rows), X)
    assert list(transformer.get_feature_names_out()) == list(X.columns)


def test_x_numbers_categories_as_xy_does(store):
    store.sql("CREATE TABLE t AS FROM (VALUES ('a', 0), ('b', 1)) v(c, y);\n-- @label y\nCREATE VIEW v AS FROM t")
    scored = store.x("v", [{"c": "b"}, {"c": "new"}], categories=True)
    assert scored.c.dtype == store.xy("v", categories=True)[0].c.dtype
    assert scored.c.cat.codes.tolist() == [1, -1]


def test_the_transformer_takes_an_upstream_views_rows(store, sales):
    store.register("t", sales)
    store.sql("CREATE VIEW rates AS SELECT sold / 2 AS rate FROM t; CREATE VIEW v AS SELECT fe_minmax(rate) FROM rates")
    rows = pd.DataFrame({"rate": [2.0, 6.0, 4.0]})
    assert store.transformer("v", table="rates").fit_transform(rows).rate.tolist() == [0, 1, 0.5]


@pytest.mark.parametrize("selector", ["fe_select_model", "fe_select_wrapper"])
def test_a_selector_learns_from_rows_with_gaps(store, selector):
    rng, i = np.random.default_rng(0), np.arange(200)
    signal = 3 * (i % 2) + rng.normal(size=200)
    columns = {
        "noise": rng.normal(size=200),
        "a": np.where(i < 100, signal, np.nan),
        "b": np.where(i < 100, np.nan, signal),
    }
    store.register("t", pd.DataFrame(columns).assign(y=i % 2))
    assert store.sql(f"FROM {selector}(t, target := y, k := 2)").columns == ["a", "b", "y"]


def test_a_refit_drifts_only_if_the_data_does(project):
    folder = project(
        {"fstore.toml": '[sources]\nt = "t.parquet"', "sql/v.sql": "CREATE VIEW v AS SELECT fe_scale(x) FROM t"}
    )
    with fstore.connect(folder) as store:
        for x in (np.arange(600) % 3, np.arange(601) % 3, np.arange(601) % 2):
            pd.DataFrame({"x": x}).to_parquet(folder / "t.parquet")
            store.materialize(refit=True)
        found = store.sql("SELECT status FROM fe_snapshots() WHERE stage = 'output' ORDER BY version").fetchall()
    assert found == [("ok",), ("ok",), ("drifted",)]
