import re

import duckdb
import pytest

import fstore
from shipping.everyday import CALLS

pytestmark = pytest.mark.filterwarnings("ignore::fstore.Warning")

TRAIN = """
SELECT i AS id, (i % 4)::INTEGER AS g, CASE WHEN i % 11 > 0 THEN sin(i) * 10 END AS x, 1 + (i * 7 % 13) / 2 AS w,
       CASE WHEN i % 7 > 0 THEN i * i % 23 END AS n, ['red', 'Red', 'it''s', 'a\\b', 'é', NULL][1 + i % 6] AS color,
       'k' || i % 60 AS code, i % 3 = 0 AS y, DATE '2024-01-01' + i::INTEGER AS day, 3 AS flat,
       ['a', 'b', 'c'][1:1 + i % 3] AS tags, ['a,b', 'b', 'c, a'][1 + i % 3] AS words
FROM range(120) t(i)
"""
NEW = f"""
SELECT * REPLACE (
    id + 1000 AS id, g + id::INTEGER % 2 AS g, n + 1 AS n,
    CASE id % 9 WHEN 0 THEN 'nan' WHEN 1 THEN 'inf' WHEN 2 THEN '-inf' ELSE x * 1.5 END AS x,
    CASE WHEN id % 5 = 0 THEN 'teal' ELSE color END AS color, CASE WHEN id % 8 > 0 THEN code ELSE 'K1' END AS code
) FROM ({TRAIN}) WHERE id < 40
"""
VIEWS = [
    "SELECT id, fe_missing(x, color), fe_impute(x, n, add_indicator := true), fe_impute(color, day, y) FROM t",
    "SELECT id, fe_minmax(x, clip := true), fe_scale(n, flat), fe_robust_scale(w), fe_power(x) AS p FROM t",
    "SELECT id, fe_power(w, method := 'box-cox'), fe_scale(fe_impute(x)) OVER (PARTITION BY g, color) FROM t",
    "SELECT id, fe_bin(x, missing := 'bin'), fe_bin(w, n_bins := 3), fe_bin(id, n_bins := 30) AS fine FROM t",
    "SELECT id, fe_label(color, code, day), fe_onehot(g, y, missing := 'column'), fe_onehot(color) AS c FROM t",
    "SELECT id, fe_onehot(code), fe_onehot(color, output := 'sparse'), fe_binarize(g) FROM t",
    "SELECT id, fe_rare(color, max_categories := 3), fe_frequency(code), fe_woe(g, target := y) FROM t",
    "SELECT id, fe_target(color, target := y, key := id) FROM t",
    "SELECT id, fe_hash(code, n), fe_onehot(fe_cross(g, y)) AS c FROM t",
    "SELECT id, fe_multihot(tags), fe_multihot(words), fe_multihot(words, output := 'sparse') AS s FROM t",
    "FROM fe_select_model(fe_select_uncorrelated((SELECT id, w, g, y "
    "FROM t)), target := y, model := 'l1_logistic', k := 2)",
    "FROM fe_select_wrapper((SELECT id, w, y FROM t), target := y, k := 1, cv := 2)",
    "SELECT id, fe_outlier_sigma(x, k := 1), fe_outlier_iqr(n, k := 0.1, action := 'clip') FROM t",
    "SELECT id, fe_pca(x, w, n, n_components := 2) FROM t",
    "SELECT id, fe_pca(fe_onehot(code), n_components := 3) FROM t",
    "SELECT id, fe_lda(x, w, n, target := g) FROM t",
    "SELECT id, fe_fill(x, order_by := day) OVER (PARTITION BY g) FROM t",
    "SELECT id, fe_fill(x, order_by := day, direction := 'backward', max_fill := 1) FROM t",
    "SELECT id, fe_fill(x, order_by := day, direction := 'linear') FROM t",
    "SELECT id, x FROM fe_dropna(t, subset := [x, color])",
    "SELECT id, g FROM fe_dedup(t, subset := [g, y], order_by := day, keep := 'last')",
    "FROM fe_dedup((SELECT g, y FROM t))",
    "FROM fe_drop_redundant((SELECT id, n, n * 2 AS twice, flat FROM t))",
    "SELECT id, split FROM fe_split(fe_sample(t, n := 50), key := id)",
    "FROM fe_resample((SELECT id, w, y FROM t), target := y, method := 'smote')",
    "FROM fe_select_kbest(fe_select_variance((SELECT id, w, g, flat, y FROM t)), target := y, k := 2)",
    "SELECT g, fe_scale(avg(w)) AS w, count(*) / 2 AS half FROM t WHERE fe_scale(w) < 1 GROUP BY g",
]
IN_PYTHON = """
impute_iterative impute_knn iforest lof outlier_knn ocsvm outlier_cluster autoencoder mds isomap lle sne tsne largevis
tfidf word2vec embed_text embed_image sklearn onnx
"""


@pytest.fixture
def store(store):
    store.sql(f"CREATE TABLE t AS {TRAIN}; CREATE TABLE fresh AS {NEW}")
    return store


@pytest.mark.parametrize("view", VIEWS)
def test_operators_give_the_same_on_new_rows(store, target, agree, view):
    store.sql(f"CREATE VIEW v AS {view}")
    target.load("t", store.sql("FROM fresh"))
    agree(store, "v", target, store.sql("FROM fe_apply(v, fresh)"))


def test_history_is_joined_as_it_stood(store, target, agree):
    store.sql("""
        CREATE TABLE readings AS SELECT id % 5 AS g, day::TIMESTAMPTZ AS at_time, day + g * 2 AS told, w FROM t;
        -- @entity g
        -- @timestamp at_time
        -- @created told
        -- @ttl 4 days
        CREATE VIEW meters AS SELECT g, at_time, told, fe_scale(w) AS level FROM readings;
        -- @entity color
        CREATE VIEW colors AS SELECT color, avg(w) AS usual FROM readings, (VALUES ('red'), ('é')) c(color) GROUP BY 1;
        CREATE VIEW v AS SELECT id, fe_impute(level), usual FROM fe_history(t, fe_use(meters), colors, as_of := day)
    """)
    target.load("t", store.sql("FROM fresh"))
    target.load("readings", store.sql("FROM readings"))
    agree(store, "v", target, store.sql("FROM fe_apply(v, fresh)"))


def test_new_rows_stand_for_the_cutoffs_and_have_no_label(store, target, agree):
    store.sql("""
        -- @entity g
        -- @timestamp day
        -- @horizon 7 days
        CREATE VIEW outcome AS SELECT g, count(*) AS n FROM t GROUP BY g;
        -- @label n_next_7d
        CREATE VIEW v AS SELECT fe_scale(g), cutoff, n_next_7d
        FROM fe_future(fe_cutoffs(t, entity := g, time := day, every := '1 week'), outcome, as_of := cutoff);
        CREATE TABLE asked AS SELECT g, day::TIMESTAMP AS cutoff FROM fresh
    """)
    target.load("fe_cutoffs", store.sql("FROM asked"))
    agree(store, "v", target, store.sql("FROM fe_apply(v, asked)"))


def test_every_operator_is_either_tested_here_or_has_no_sql_form(store):
    built_in = {
        name
        for name, operator in store._session.registry.operators.items()
        if operator.__module__.startswith("fstore_plugins.") and not getattr(operator, "is_report", False)
    }
    tested = {*re.findall(r"fe_\w+", " ".join([*VIEWS, CALLS])), "fe_history", "fe_use", "fe_cutoffs", "fe_future"}
    assert {name.removeprefix("fe_") for name in built_in - tested} == set(IN_PYTHON.split())


def test_macros_and_upstream_views_are_inlined_as_they_were_pinned(store, target, agree):
    store.sql("""
        CREATE MACRO ratio(a, b := 2) AS a / b;
        CREATE MACRO grown(a DOUBLE) AS ratio(a + 1, b := 4) * 3, (a, n) AS ratio(a) - n;
        CREATE MACRO sizes(least) AS TABLE SELECT g, g * least AS size FROM (VALUES (1), (2)) s(g);
        CREATE VIEW beneath AS SELECT id, g, grown(n), grown(w, id + 1) AS u FROM t;
        CREATE VIEW v AS SELECT b.*, fe_scale(ratio(u)) AS z, size FROM beneath b JOIN sizes(10) USING (g);
        CREATE OR REPLACE MACRO ratio(a, b := 2) AS 0
    """)
    target.load("t", store.sql("SELECT id, g, n, w FROM fresh"))
    agree(store, "v", target, store.sql("FROM fe_apply(v, fresh)"))


def test_a_macro_that_would_change_its_meaning_is_refused(store, export):
    store.sql("CREATE MACRO half(a) AS a / 2; CREATE VIEW v AS SELECT w.half() AS h, half(id) AS i FROM t")
    with pytest.raises(fstore.Error, match="macro that cannot be written out"):
        export(store, "v", "duckdb")


@pytest.mark.parametrize("dialect", ["duckdb", "postgres", "snowflake"])
def test_an_operator_with_no_sql_form_is_named(store, export, dialect):
    store.sql("CREATE VIEW v AS SELECT fe_scale(x), fe_tfidf(color) FROM t")
    with pytest.raises(fstore.Error, match=r"fe_tfidf\(color\): runs in Python and has no SQL form"):
        export(store, "v", dialect)


def test_the_command_reads_a_file_from_the_table_of_its_stem(project, cli, target):
    project(
        {
            "sql/v.sql": "CREATE VIEW v AS SELECT fe_minmax(x) AS \"a b\" FROM 'data/rows.csv'",
            "data/rows.csv": "x\n1\n5\n",
        }
    )
    cli("fit")
    target.load("rows", duckdb.sql("SELECT 2 AS x"))
    assert target.run(cli("export", "v@1", "--dialect", target.dialect).stdout) == (["a b"], [(0.25,)])


def test_other_dialects_are_marked_untested(project, cli):
    project({"sql/v.sql": "CREATE VIEW v AS SELECT fe_onehot(c) FROM 'rows.csv'", "rows.csv": "c\na\nb\n"})
    cli("fit")
    result = cli("export", "v", "--dialect", "mysql")
    assert "UNTESTED" in result.stdout.splitlines()[0]
    assert "`c_a`" in result.stdout
    assert "Did you mean postgres?" in cli("export", "v", "--dialect", "postgre", status=1).stderr
