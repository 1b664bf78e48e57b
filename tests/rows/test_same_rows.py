"""SQL whose result DuckDB leaves to chance."""

import pytest

import fstore

EVENTS = "SELECT i % 5 AS k, (i * 7) % 20 AS shop, i AS x FROM range({}, {}) t(i)"
JOIN = "events JOIN shops USING (shop)"
ENDS = "first(x) AS a, last(x) AS b, any_value(x) AS c, list(x)[2] AS d, string_agg(x, ',')[:3] AS e"


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT k, {ENDS} FROM {JOIN} GROUP BY k",
        f"SELECT k, {ENDS} FROM (SELECT k, x FROM {JOIN}) GROUP BY k",
        f"WITH ranked AS (SELECT *, rank() OVER (PARTITION BY k ORDER BY shop) FROM events) "
        f"SELECT k, {ENDS} FROM ranked GROUP BY k",
        f"SELECT k, first(COLUMNS(* EXCLUDE (k, shop, size))) AS a, {ENDS.partition(', ')[2]} FROM {JOIN} GROUP BY k",
    ],
)
def test_first_and_its_like_go_by_the_order_of_the_source(project, query):
    files = {
        "fstore.toml": '[sources]\nevents = "events/"\nshops = "shops.csv"',
        "sql/v.sql": f"CREATE VIEW v AS {query}",
    }
    folder = project(
        files | {"shops.csv": "shop,size\n" + "".join(f"{shop},1\n" for shop in range(20)), "events/_": ""}
    )
    with fstore.connect(folder) as store:
        for start, stop in ((0, 10), (10, 20), (20, 30), (30, 32)):
            store.sql(f"COPY ({EVENTS.format(start, stop)}) TO '{folder}/events/{start}.parquet'")
            store.materialize()
            expected = [(k, k, range(k, stop, 5)[-1], k, k + 5, f"{k},{k + 5}") for k in range(5)]
            assert store.sql("FROM fe_stored(v) ORDER BY k").fetchall() == expected


def test_an_unnamed_aggregate_keeps_its_name_and_distinct_values_are_sorted(store):
    store.sql("CREATE TABLE t AS SELECT unnest([3, 1, 3, 2]) AS x")
    store.sql("CREATE VIEW v AS SELECT first(x), list(DISTINCT x) AS xs, first(t) AS whole FROM t")
    store.sql("CREATE VIEW w AS SELECT first(x), list(DISTINCT x) AS xs FROM t")
    assert store.sql("FROM w").columns == store.sql("FROM v").columns[:2]
    assert (store.sql("FROM w").fetchall(), store.sql("SELECT whole FROM v").fetchall()) == (
        [(3, [1, 2, 3])],
        [({"x": 3},)],
    )


@pytest.mark.parametrize(
    "sample",
    [
        "USING SAMPLE 10%",
        "USING SAMPLE 500",
        "USING SAMPLE 10 PERCENT (system, 4)",
        "USING SAMPLE 10% (bernoulli)",
        "USING SAMPLE reservoir(500 ROWS)",
        "TABLESAMPLE 500 ROWS",
        "TABLESAMPLE system(10%) WHERE x > 0",
    ],
)
def test_a_query_transforms_the_sample_that_it_was_fitted_on(store, sample):
    store.sql("CREATE TABLE t AS SELECT i AS x FROM range(300000) r(i)")
    [(mean, least, most)] = store.sql(
        f"SELECT avg(z), min(m), max(m) FROM (SELECT fe_scale(x) AS z, fe_minmax(x) AS m FROM t {sample})"
    ).fetchall()
    assert (mean, least, most) == pytest.approx((0, 0, 1), abs=1e-9)


@pytest.mark.parametrize("rows", ["t", "beneath"])
def test_nan_in_training_gives_what_the_null_of_a_request_does(project, rows):
    select = f"SELECT coalesce(x, -1) AS x, fe_scale((x > 2 OR x IS NULL)::INT + (x IS NULL)::INT) AS z FROM {rows}"
    folder = project({"fstore.toml": '[sources]\nt = "t.parquet"', "sql/b.sql": "CREATE VIEW beneath AS FROM t"})
    with fstore.connect(folder) as store:
        store.write(store.sql("SELECT unnest([1, 'NaN'::DOUBLE]) AS x"), folder / "t.parquet")
        with pytest.warns(fstore.Notice, match="x of t holds NaN, which is read as NULL"):
            store.sql(f"CREATE VIEW v AS {select}")
    with fstore.connect(folder) as store:
        assert store.sql("FROM v").fetchall() == [(1, -1), (-1, 1)]
        assert store.apply("v", folder / "t.parquet").fetchall() == [(1, -1), (-1, 1)]
        compiled = store.compile("v")
        assert (compiled({"x": None}), compiled.fallbacks) == ({"x": -1, "z": 1}, [])
        assert "isnan" in store.export("v")
        assert "NaN" in store.export("v", dialect="postgres")


@pytest.mark.parametrize("rows", ["t", "beneath"])
def test_nan_that_first_comes_after_the_fit_gives_what_the_null_of_a_request_does(project, rows):
    select = f"SELECT coalesce(x, -1) AS filled, x > 2 AS is_large, fe_minmax(greatest(x, 1)) AS z FROM {rows}"
    views = f"CREATE VIEW beneath AS FROM t; CREATE VIEW v AS {select}"
    folder = project({"fstore.toml": '[sources]\nt = "t.parquet"', "sql/v.sql": views})
    with fstore.connect(folder) as store:
        store.write(store.sql("SELECT unnest([1, 3])::DOUBLE AS x"), folder / "t.parquet")
        store.materialize()
        store.write(store.sql("SELECT unnest([3, 'NaN'::DOUBLE]) AS x"), folder / "t.parquet")
    expected = [(3, True, 1), (-1, None, 0)]
    with fstore.connect(folder) as store:
        store.materialize()
        assert store.version("v").number == 1
        assert store.sql("FROM v").fetchall() == expected
        assert store.apply("v", folder / "t.parquet").fetchall() == expected
        assert tuple(store.compile("v")({"x": None}).values()) == expected[1]


@pytest.mark.parametrize(
    "select",
    [
        "fe_scale(coalesce(ratio, 3)) AS z FROM ratios",
        "fe_scale(coalesce(joined.ratio, 3)) AS z FROM t JOIN joined USING (id) WHERE x >= 0",
    ],
)
def test_a_fit_learns_from_the_nulls_that_it_reads_for_nan_in_any_input(store, select):
    store.sql("""
        CREATE TABLE t AS SELECT i AS id, i::DOUBLE AS x FROM range(2) r(i);
        CREATE VIEW ratios AS SELECT id, x / x AS ratio FROM t;
        CREATE TABLE joined AS SELECT id, x / x AS ratio FROM t""")
    store.sql(f"CREATE VIEW v AS SELECT {select}")
    assert sorted(store.sql("FROM v").fetchall()) == [(-1,), (1,)]
