"""An operator transforms the very rows that it learned from, also where they are drawn at random."""

import pytest

import fstore

SPLIT = "SELECT *, if(random() < 0.5, 'train', 'test') AS split FROM t"


@pytest.fixture
def store(store):
    store.sql(
        "CREATE TABLE t AS SELECT id, sqrt(id) AS x FROM range(1000) r(id); CREATE MACRO noisy(x) AS x + random()"
    )
    return store


@pytest.mark.parametrize(
    "query",
    [
        "SELECT fe_scale(r) AS z FROM (SELECT random() AS r FROM t)",
        "SELECT fe_scale(x) AS z FROM (FROM t ORDER BY random() LIMIT 100)",
        "SELECT fe_scale(r) AS z FROM (SELECT noisy(x) AS r FROM t) a JOIN range(2) ON true",
        "SELECT fe_scale(h) AS z FROM (SELECT hash(uuid()) AS h FROM t)",
        "SELECT fe_scale(x) AS z FROM fe_dedup((FROM t WHERE random() < 0.5))",
        f"WITH s AS ({SPLIT}) SELECT z FROM (SELECT id, fe_scale(x) FILTER (WHERE split = 'train') AS z FROM s)"
        " JOIN s USING (id) WHERE split = 'train'",
    ],
)
def test_a_subquery_is_drawn_once(store, query):
    assert store.sql(f"SELECT avg(z), stddev_pop(z) FROM ({query})").fetchall()[0] == pytest.approx((0, 1), abs=1e-9)


@pytest.mark.parametrize(
    "rows", ["v", '"v@1"', "above", "fe_apply(v, t)", "fe_apply('v@1', t)", "own", "own_above", "(FROM own)", "made()"]
)
def test_a_view_that_a_query_learns_from_is_drawn_once(store, rows):
    store.sql("""
        CREATE VIEW v AS SELECT noisy(x) AS r FROM t; CREATE VIEW above AS FROM v;
        CREATE TEMP VIEW own AS SELECT random() AS r FROM t; CREATE TEMP VIEW own_above AS FROM "v@1";
        CREATE MACRO made() AS TABLE SELECT random() AS r FROM range(9)""")
    scaled = store.sql(f"SELECT fe_scale(r) AS z FROM {rows}").df().z
    assert (scaled.mean(), scaled.std(ddof=0)) == pytest.approx((0, 1), abs=1e-9)


def test_a_view_cannot_learn_from_a_temporary_view_that_draws(store):
    store.sql(f"CREATE TEMP VIEW s AS {SPLIT}")
    with pytest.raises(fstore.Error, match=r"one draw of random\(\).*Make s a table"):
        store.sql("CREATE VIEW v AS SELECT fe_scale(x) FILTER (WHERE split = 'train') FROM s")


def test_a_draw_over_a_frame_or_a_file(store, tmp_path):
    store.register("frame", store.sql("FROM t").to_arrow_table())
    for name in ("t.csv", "t.parquet"):
        store.write(store.sql("FROM t"), tmp_path / name)
    for rows in ("frame", f"'{tmp_path / 't.csv'}'", f"'{tmp_path / 't.parquet'}'"):
        scaled = f"SELECT fe_scale(x) AS z FROM (FROM {rows} WHERE random() < ?)"
        assert store.sql(f"SELECT avg(z) FROM ({scaled})", params=[0.5]).fetchall()[0] == pytest.approx((0,), abs=1e-9)
        with pytest.raises(fstore.Error, match="one draw"):
            store.sql(f"CREATE VIEW v AS SELECT fe_scale(x) FROM {rows} WHERE random() < 0.5")


def test_a_recursion_may_draw(store):
    walk = "SELECT 1 AS n UNION ALL FROM (SELECT n + 1 FROM walk WHERE n < 3 AND random() < 2)"
    scaled = store.sql(f"WITH RECURSIVE walk AS ({walk}) SELECT fe_minmax(n) FROM walk")
    assert scaled.fetchall() == [(0,), (0.5,), (1,)]


def test_each_statement_draws_anew(store):
    query = "SELECT fe_scale(r) FROM (SELECT random() AS r FROM t)"
    assert store.sql(query).fetchall() != store.sql(query).fetchall()


@pytest.mark.parametrize(
    "query", ["SELECT fe_scale(noisy(x)) FROM t", "SELECT fe_scale(x) FROM t WHERE random() < 0.5"]
)
def test_a_draw_beside_the_call_is_refused(store, query):
    with pytest.raises(fstore.Error, match=r"fe_scale.*one draw of random\(\).*subquery"):
        store.sql(query)


@pytest.mark.parametrize(
    "view",
    [
        f"-- @fit_where split = 'train'\nCREATE VIEW v AS SELECT split, fe_scale(x) FROM ({SPLIT})",
        f"CREATE VIEW s AS {SPLIT};\n-- @fit_where split = 'train'\nCREATE VIEW v AS SELECT fe_scale(x) FROM s",
        "CREATE VIEW v AS SELECT fe_scale(noisy(x)) AS z FROM t",
        "CREATE VIEW v AS SELECT fe_scale(x) FILTER (WHERE random() < 0.5) FROM t",
        "CREATE VIEW v AS SELECT fe_scale(x) OVER (PARTITION BY random() < 0.5) FROM t",
        "CREATE VIEW v AS FROM fe_select_variance((FROM t WHERE random() < 0.5))",
    ],
)
def test_a_view_cannot_learn_from_a_draw(store, view):
    with pytest.raises(fstore.Error, match=r"one draw of random\(\).*fe_split"):
        store.sql(view)


@pytest.mark.parametrize(
    "select",
    [
        "SELECT fe_scale(x) AS z, random() AS r FROM t ORDER BY random()",
        "SELECT fe_scale(x) AS z, r FROM (SELECT *, random() AS r FROM t)",
        "SELECT z, r FROM (SELECT id, fe_scale(x) AS z FROM t), LATERAL (SELECT id + random() AS r)",
        "SELECT fe_scale(hash(id) / 2 ** 64) AS z, fe_hash(uuid()::TEXT) AS bucket FROM t",
    ],
)
def test_a_draw_that_nothing_learns_from_is_left_alone(store, select):
    store.sql(f"CREATE VIEW v AS {select}")
    for rows in ("v", f"({select})"):
        assert store.sql(f"SELECT avg(z), count(*) FROM {rows}").fetchall()[0] == pytest.approx((0, 1000), abs=1e-9)
