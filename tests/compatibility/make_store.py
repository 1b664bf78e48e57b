"""Write a store for later releases to open: `python tests/compatibility/make_store.py tests/compatibility/NAME`.

Run it once, into a new folder, when a stored format changes. The folder has no sql/, and of the sources only
those that rows were pushed to.
"""

import json
import os
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

from fastapi.testclient import TestClient

import fstore
from fstore.serving.app import create_app

ROWS = """SELECT i AS id, CASE WHEN i % 9 > 0 THEN round(sin(i) + i % 2, 3) END AS gaps,
    round(cos(i * 3) + i % 2, 3) AS a, round(sin(i * 7) * 5, 3) AS b, round(sqrt(i + 1), 3) AS c, i % 9 % 2 AS y,
    ['red', 'it''s', 'grün', '007'][i % {kinds} + 1] AS color, 'k' || i % 45 AS many, DATE '2024-01-01' + i::INT AS day,
    ['the cat sat', 'a dog ran', 'the dog sat'][i % 3 + 1] AS note FROM range({start}, {stop}) r(i)"""
SIGMOID = "CAg6OgoPCgF4EgF5IgdTaWdtb2lkEgFnWhEKAXgSDAoKCAESBgoACgIIAWIRCgF5EgwKCggBEgYKAAoCCAFCBAoAEA0="
CALLS = [
    "fe_impute(gaps, strategy := 'median', add_indicator := true)", "fe_impute(color)", "fe_impute(day)",
    "fe_impute(gaps) OVER (PARTITION BY color)", "fe_impute_knn(gaps, a)", "fe_impute_iterative(gaps, a, b)",
    "fe_impute_iterative(gaps, a, estimator := 'extra_trees', max_iter := 1)", "fe_fill(gaps, order_by := id)",
    "fe_outlier_sigma(b, k := 1, action := 'clip')", "fe_outlier_iqr(c, k := 0.1, action := 'clip')",
    "fe_iforest(a, b, n_estimators := 5)", "fe_lof(a, b)", "fe_outlier_knn(a, b)", "fe_ocsvm(a, b)",
    "fe_outlier_cluster(a, b)", "fe_autoencoder(a, b, c)", "fe_minmax(a)", "fe_scale(twice(a))", "fe_robust_scale(a)",
    "fe_power(c)", "fe_bin(a)", "fe_label(many)", "fe_label(day)", "fe_label(round(a)::DECIMAL(4, 1))",
    "fe_label(encode(color)) FILTER (WHERE color <> 'grün')",
    "fe_label(to_days(y))", "fe_label(day::TIMESTAMPTZ)", "fe_onehot(color, max_categories := 3)", "fe_binarize(color)",
    "fe_multihot(note, separator := ' ')", "fe_rare(many, min_frequency := 2)", "fe_hash(fe_cross(color, y))",
    "fe_frequency(color)", "fe_target(color, target := y)", "fe_woe(color, target := y)", "fe_pca(a, b, c)",
    "fe_lda(a, b, target := y)", *(f"fe_{name}(a, b, c, max_samples := 30)" for name in ("mds", "isomap", "lle")),
    *(f"fe_{name}(a, b, c, perplexity := 5)" for name in ("sne", "tsne", "largevis")), "fe_tfidf(note)",
    "fe_word2vec(note, vector_size := 4)", "fe_quantile(a)", "fe_clip(b)", "fe_spline(c)", "fe_polynomial(a, b)",
    "fe_normalize(a, b)", "fe_kmeans(a, b)", "fe_datetime(day)", "fe_svd(fe_tfidf(note, output := 'sparse'))",
    "fe_bin(a, strategy := 'optimal', target := y)", "fe_agg(a) OVER (PARTITION BY y)",
    "fe_sklearn(a, b, estimator := 'sklearn.linear_model.LogisticRegression')",
    f"fe_onnx(a, model := from_base64('{SIGMOID}'))",
]  # fmt: skip
NUMBERS = "(SELECT id, y, a, b, c, 2 * c AS d FROM t)"
TABLES = [
    "fe_dropna(t, axis := 'columns')", "fe_dedup(t, subset := [color])", f"fe_drop_redundant({NUMBERS})",
    "fe_sample(t, n := 5)", f"fe_resample({NUMBERS}, target := y)", "fe_split(t, test_size := 0.3)",
    f"fe_select_variance({NUMBERS}, threshold := 1)", f"fe_select_uncorrelated({NUMBERS})",
    *(f"fe_select_{name}({NUMBERS}, target := y, k := 2)" for name in ("kbest", "wrapper", "model")),
]  # fmt: skip
TAGS = "-- @entity id\n-- @label y\n"
SERVED = f"""
CREATE MACRO twice(x) AS 2 * x;
-- @entity color
-- @timestamp day
-- @ttl 30 days
CREATE VIEW facts AS SELECT color, day, c, [a, b] AS pair, a::DECIMAL(6, 3) AS amount, note FROM t;
{TAGS}-- @fit_where split = 'train'
-- @check input.a: missing_rate < 0.1
CREATE VIEW served AS SELECT id, y, split, fe_scale(a, facts_c), fe_onehot(color)
FROM fe_split(fe_history(t, facts, as_of := day, strict := true), test_size := 0.2, key := id);
CREATE VIEW worded AS SELECT fe_embed_text(note) FROM t;
-- @entity color
-- @timestamp day
-- @horizon 7 days
CREATE VIEW outcome AS SELECT color, count(*) AS n FROM t GROUP BY color;
-- @entity color
-- @timestamp cutoff
-- @label n_next_7d
CREATE VIEW ahead AS SELECT *, dayofyear(cutoff) AS season
FROM fe_future(fe_cutoffs(t, entity := color, time := day, every := '1 week'), outcome, as_of := cutoff);
"""
EVENTS = """SELECT i AS id, i % 2 AS card, TIMESTAMP '2024-01-01' + to_minutes(i) AS paid_at, i % 7 / 2 AS amount,
    's' || i % 5 AS shop FROM range(700) r(i)"""
PUSHED = [{"id": 699 + i, "card": 1, "paid_at": f"2024-01-01 12:0{i}", "amount": 9.25, "shop": "new"} for i in range(3)]
FRESH = """
-- @entity card
-- @timestamp paid_at
-- @window 1 hour, all
CREATE VIEW recent AS
SELECT card, count(*) AS n, sum(amount) AS total, stddev(amount) AS spread, max(amount) AS largest,
       count(DISTINCT shop) AS shops, arg_max(shop, paid_at) AS last_shop, median(amount) AS usual
FROM events GROUP BY card;
-- @param bins = 3
CREATE VIEW risk AS SELECT fe_bin(n_1h, n_bins := $bins), total_all FROM fe_history(events, recent, as_of := paid_at);
"""
SETTINGS = """[sources]
t = { path = "t.csv", null = ["?"] }
events = { path = "events.parquet", key = ["id"], push = true }
orders = { path = "orders.csv", key = ["id"], cursor = "updated", push = true }

[serve]
log = 1.0
"""
ORDERS = "id,email,amount,updated\n1,a@example.org,{},2024-01-0{}\n2,b@example.org,20,2024-01-01\n"
ORDERS += "3,c@example.org,30,2024-01-01\n"
CHANGING = """
-- @entity id
CREATE VIEW sizes AS SELECT id, email, half(amount) AS size FROM orders;
"""
QUERIES = [
    "FROM fe_stored(recent) ORDER BY card",
    "FROM fe_stored(risk) LIMIT 5 OFFSET 690",
    "FROM events WHERE id > 697",
    "SELECT n_1h, total_all FROM fe_served(risk)",
    "FROM fe_dataset('training')",
    "FROM orders",
    "SELECT id, amount, valid_from, valid_to IS NULL FROM fe_changes(orders)",
    "FROM fe_history((SELECT unnest([1, 2, 3]) AS id, DATE '2024-01-02' AS t), sizes, as_of := t)",
    "SELECT view, alias, version, kind FROM fe_promotions()",
    "FROM fe_stored(served)",
    "FROM fe_apply('served@prod', t := 'new.csv')",
    "FROM fe_state(worded)",
    "SELECT view, version, kind, status, rows FROM fe_runs() WHERE kind <> 'fit'",
    "SELECT view, stage, feature, rows, mean, status FROM fe_snapshots()",
    *(f"FROM fe_apply(column_{at}, 'new.csv')" for at in range(len(CALLS))),
    *(f"FROM fe_apply(table_{at}, 'new.csv')" for at in range(len(TABLES))),
]


def half(x: float) -> float:
    return x / 2


def upgraded(query):
    """With the changelog's step for `fe_fill`, whose source is gone."""
    return query.replace(", 'new.csv')", ", 'new.csv', past := false)") if "fe_apply(column_" in query else query


def answers(store, queries, is_loaded=True):
    """Each query's columns and rows, and what the online store and the reference profile give, as JSON holds them."""
    found = {query: [(result := store.sql(upgraded(query))).columns, *result.fetchall()] for query in queries}
    if is_loaded:
        found["online"] = store.online("facts", [{"color": "grün"}, {"color": "teal"}], as_of="2024-03-10")
    found["monitor"] = store.monitor("column_0", "new.csv").project("feature, stage, psi, ks, status").fetchall()
    if QUERIES[0] in queries:  # stores of format 2 have no windows
        found["windows"] = store.online("recent", [{"card": 0}, {"card": 1}], as_of="2024-01-01 12:30")
    return json.loads(json.dumps(found, default=str))


def make(target):
    os.chdir(tempfile.mkdtemp())
    Path("fstore.toml").write_text(SETTINGS)
    with fstore.connect(".") as store:
        store.sql(f"COPY ({ROWS.format(kinds=3, start=0, stop=60)}) TO 't.csv'")
        store.sql(f"COPY ({ROWS.format(kinds=4, start=58, stop=66)}) TO 'new.csv'")
        store.sql(f"COPY ({EVENTS}) TO 'events.parquet'")
        store.sql(SERVED + FRESH)
        for at, call in enumerate(CALLS):
            store.sql(f"{TAGS}CREATE VIEW column_{at} AS SELECT id, y, {call} AS out FROM t")
        for at, call in enumerate(TABLES):
            store.sql(f"{TAGS}CREATE VIEW table_{at} AS FROM {call}")
        Path("orders.csv").write_text(ORDERS.format(10, 1))
        store.function(half)
        store.sql(CHANGING)
        store.materialize("sizes")
        Path("orders.csv").write_text(ORDERS.format(11, 3))
        store.delete("orders", [{"id": 2}])
        store.materialize("sizes")
        store.forget("email", "c@example.org")
        store.materialize("served", online=True)
        store.promote("served@1", "prod")
        store.save_dataset("training", "served@1")
        store.materialize("risk", online=True, as_of="2024-01-01 11:00")
        store.push("events", PUSHED)
        with TestClient(create_app(store._session), base_url="http://localhost") as client:
            client.post("/apply/risk", json={"rows": [{"card": 1, "paid_at": "2024-01-01 12:30"}]}).raise_for_status()
    Path("t.csv").unlink()
    shutil.copytree(".fstore", target / "home", ignore=shutil.ignore_patterns("lock", "cache"))
    for name in ("fstore.toml", "new.csv", "events.parquet", "orders.csv"):
        shutil.copy(name, target)
    with fstore.connect(".") as store:
        lines = (f"{json.dumps(query)}: {json.dumps(rows)}" for query, rows in answers(store, QUERIES).items())
        (target / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore", fstore.Warning)
    make(Path(sys.argv[1]).absolute())
