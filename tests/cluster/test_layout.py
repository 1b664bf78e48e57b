"""How a view's tables are divided, or why they cannot be. No cluster is needed to tell."""

import pytest

import fstore
from fstore.cluster.layout import ClusterTable, choose
from fstore.views.applying import on_sources

pytestmark = pytest.mark.filterwarnings("ignore::fstore.Warning")

LAYOUTS = {
    "SELECT fe_scale(x) OVER (PARTITION BY k) FROM t ORDER BY x": {"t": None},
    "SELECT t.x, v FROM t JOIN small USING (k) WHERE x > (SELECT avg(v) FROM small)": {"t": None},
    "SELECT x FROM t UNION ALL SELECT v FROM small": {"t": None, "small": None},
    "SELECT y, k, sum(x) AS s FROM t GROUP BY ALL": {"t": "k"},
    "SELECT k, sum(x) AS s FROM (SELECT other AS k, x FROM t) GROUP BY k": {"t": "other"},
    "SELECT y, count(*) AS n FROM t GROUP BY y, k QUALIFY rank() OVER (PARTITION BY y ORDER BY n) = 1": {"t": "y"},
    "SELECT t.x, v FROM t FULL JOIN small USING (k)": {"t": "k", "small": "k"},
    "SELECT x - (SELECT avg(x) FROM t u WHERE u.k = t.k) AS d FROM t": {"t": "k"},
    "SELECT x, v FROM fe_history(t, latest)": {"t": "k", "small": "k"},
    "SELECT x, v FROM fe_history(t, fe_use(latest, keys := {k: other}))": {"t": "other", "small": "k"},
    "SELECT sum(v) OVER (PARTITION BY other) AS s FROM fe_history(t, latest)": {"t": "other"},
}
REFUSALS = {
    "SELECT x - avg(x) OVER () AS d FROM t": "a window over all rows",
    "SELECT sum(x) AS s FROM t": "an aggregate over all rows",
    "SELECT x FROM t WHERE x > (SELECT avg(x) FROM t)": "an aggregate over all rows",
    "SELECT k, sum(x) AS s FROM t GROUP BY ROLLUP (k)": "an aggregate over all rows",
    "SELECT k, sum(x) AS s FROM (SELECT k % 2 AS k, x FROM t) GROUP BY k": "a key that is no source column",
    "SELECT sum(x) OVER (PARTITION BY k) AS a, sum(x) OVER (PARTITION BY other) AS b FROM t": "another key",
    "SELECT t.k, count(*) AS n FROM small LEFT JOIN t ON t.k = small.k AND x > 90 GROUP BY t.k": "GROUP BY over",
    "SELECT a.x FROM t a JOIN t b ON a.x = b.x + 1": "a join",
    "SELECT k IN (SELECT k FROM t) AS known FROM small": "a join",
    "SELECT x FROM t UNION ALL SELECT 1": "a set operation",
    "SELECT row_number() OVER () AS n FROM t": "positions",
    "SELECT x FROM t QUALIFY row_number() OVER () < 5": "positions",
    "FROM (SELECT x FROM t ORDER BY x LIMIT 5)": "LIMIT",
    "SELECT x FROM t USING SAMPLE 5": "SAMPLE",
    "SELECT x, now() AS seen FROM t": r"now\(\)",
    "SELECT fe_fill(x, order_by := other) FROM t": "a window over.*fe_fill",
    "FROM fe_split(t)": "cannot be split.*fe_split",
    "FROM fe_sample(t, n := 5)": "cannot be split.*fe_sample",
    "FROM fe_resample(t, target := y)": "cannot be split.*fe_resample",
    "SELECT 1 AS one": "no table",
}


def layout_of(store, view):
    store.sql(f"""
        CREATE TABLE t AS SELECT i % 10 AS k, i % 7 AS other, i / 2 AS x, i % 5 = 0 AS y FROM range(200) r(i);
        CREATE TABLE small AS SELECT i::INTEGER AS k, i * 2 AS v FROM range(5) r(i);
        -- @entity k
        CREATE VIEW latest AS FROM small;
        CREATE VIEW v AS {view}
    """)
    session = store._session
    bound = on_sources(store.version("v"), session)
    tables = [ClusterTable(leaf, leaf.rows.sql, 200 if leaf.record.name == "t" else 5) for leaf in bound.leaves()]
    return {tables[leaf].input.record.name: key for leaf, key in choose(bound, tables, session.database).items()}


@pytest.mark.parametrize(("view", "layout"), LAYOUTS.items())
def test_tables_are_shuffled_only_by_a_key_that_holds_throughout(store, view, layout):
    assert layout_of(store, view) == layout


@pytest.mark.parametrize(("view", "reason"), REFUSALS.items())
def test_a_view_that_cannot_be_split_is_refused_with_the_reason(store, view, reason):
    with pytest.raises(fstore.Error, match=reason):
        layout_of(store, view)
