"""Each finding, planted in several spellings, and sound views that the audit leaves alone."""

# ruff: noqa: E501

import pytest

import fstore

TIMED = "-- @entity k\n-- @timestamp ts\n"
LABEL = "-- @label y\n"
TRAIN = "-- @label y\n-- @fit_where split = 'train'\n"
SPLIT = "fe_split(t, test_size := 0.3)"
BY_TIME = "OVER (PARTITION BY k ORDER BY ts"


def view(tags, query, before=""):
    return f"{before}\n{tags}CREATE VIEW v AS {query}"


PLANTED = {
    "label_source f": [
        view(LABEL, "SELECT price > 500 AS y, price % 7 AS f, x FROM t"),
        view(LABEL, "WITH a AS (SELECT price % 7 AS p, x, ln(price + 1) AS y FROM t) SELECT y, fe_scale(p) AS f FROM a"),
        view(LABEL, "SELECT dear(price) AS y, tail(price) AS f FROM t", "CREATE MACRO dear(p) AS p > 500; CREATE MACRO tail(p) AS p % 7;"),
        view(LABEL, "SELECT price > 500 AS y, f FROM up", "CREATE VIEW up AS SELECT price, fe_bin(price % 7) AS f FROM t;"),
        view(LABEL, "SELECT y, x + y AS f FROM t"),
    ],
    "fit_on_test f": [
        view(LABEL, f"SELECT y, split, fe_scale(x) AS f FROM {SPLIT}"),
        view(TRAIN, "SELECT y, split, f FROM fe_split(up, test_size := 0.3)", "CREATE VIEW up AS SELECT y, fe_impute(x) + 1 AS f FROM t;"),
        view("-- @label y\n-- @fit_where x > 1\n", f"SELECT y, split, fe_woe(c) AS f FROM {SPLIT}"),
        view(TRAIN, "SELECT y, split, f FROM fe_split(up, test_size := 0.3)", "CREATE VIEW up AS FROM fe_select_kbest((SELECT y, x AS f FROM t), target := y, k := 1);"),
    ],
    "future f": [
        view(TIMED, f"SELECT k, ts, lead(x) {BY_TIME}) AS f FROM t"),
        view(TIMED, f"SELECT k, ts, lag(x) {BY_TIME} DESC) AS f FROM t"),
        view(TIMED, f"SELECT k, ts, lag(x, -1) {BY_TIME}) AS f FROM t"),
        view(TIMED, f"SELECT k, ts, fe_scale(avg(x) {BY_TIME} ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING)) AS f FROM t"),
        view(TIMED, "SELECT k, ts, usual(x, k) AS f FROM t", "CREATE MACRO usual(x, k) AS avg(x) OVER (PARTITION BY k);"),
        view(TIMED, "SELECT k, ts, fe_fill(x, order_by := ts, direction := 'backward') OVER (PARTITION BY k) AS f FROM t"),
        view("", "SELECT f FROM fe_history(t, up)", "-- @entity k\nCREATE VIEW up AS SELECT k, count(*) AS f FROM t GROUP BY k;"),
        view(TIMED, "SELECT k, min(ts) AS ts, sum(x) AS f FROM t GROUP BY k"),
    ],
    "batch_statistic f": [
        view("", "SELECT x, x / avg(x) OVER (PARTITION BY c) AS f FROM t"),
        view("", "SELECT x, x - (SELECT avg(x) FROM u) AS f FROM u", "CREATE TABLE u AS SELECT x FROM t;"),
        view("-- @entity k\n", "SELECT k, rank() OVER (ORDER BY x) AS f FROM t"),
    ],
    "split_overlap": [
        view(f"-- @entity k\n{TRAIN}", f"SELECT k, y, split, x FROM {SPLIT}"),
        view(LABEL, "SELECT y, split, x, price FROM fe_split(fe_resample(t, method := 'over'), test_size := 0.3)"),
        view("-- @entity k\n", "SELECT k, x, CASE WHEN hash(id) % 4 = 0 THEN 'test' ELSE 'train' END AS split FROM t"),
    ],
    "label_shift y": [
        view(TRAIN, "SELECT y * (id < 420)::INT AS y, split, x FROM fe_split(t, test_size := 0.3, order_by := ts)"),
        view(TRAIN, "SELECT CASE WHEN id < 450 THEN y END AS y, split, x FROM fe_split(t, test_size := 0.3, order_by := ts)"),
        view(TRAIN, "SELECT price + id AS y, split, x FROM fe_split(t, test_size := 0.3, order_by := ts)"),
    ],
    "too_good f": [
        view(LABEL, "SELECT y, x, f FROM u", "CREATE TABLE u AS SELECT *, y * 1000 + x AS f FROM t;"),
        view(LABEL, "SELECT y, f FROM u", "CREATE TABLE u AS SELECT y, if(y = 1, 'refunded', c) AS f FROM t;"),
        view(LABEL, "SELECT y, fe_scale(f) FROM u", "CREATE TABLE u AS SELECT price AS y, price * 2 + x / 10 AS f FROM t;"),
    ],
}  # fmt: skip
SOUND = [
    view(TRAIN, f"SELECT y, split, fe_scale(fe_impute(x)), fe_woe(c), fe_target(k, key := id) FROM {SPLIT}"),
    view(LABEL, f"SELECT y, split, fe_scale(x) FILTER (WHERE split = 'train'), fe_impute(price, fill_value := 0), fe_hash(c) FROM {SPLIT}"),
    view(LABEL, f"SELECT y, split, fe_scale(x) FROM {SPLIT} WHERE split = 'train'"),
    view(TRAIN, f"SELECT y, split, c FROM {SPLIT}"),
    view(TRAIN, f"SELECT y, split, fe_spline(k), c FROM {SPLIT}"),
    view(f"-- @entity k\n{TRAIN}", "SELECT k, y, split, x FROM fe_split(t, test_size := 0.3, key := k)"),
    view(f"-- @entity k\n{TRAIN}", "SELECT k, y, split, x FROM fe_split(t, test_size := 0.3, order_by := ts)"),
    view(TRAIN, f"SELECT y, split, x, w FROM {SPLIT} JOIN up USING (c)", "CREATE TABLE u AS FROM (VALUES ('a', 1), ('b', 5), ('c', 2)) v(c, w); CREATE VIEW up AS SELECT c, fe_scale(w) FROM u;"),
    view(f"{TIMED}{LABEL}", f"SELECT k, ts, x, lead(x) {BY_TIME}) AS y FROM t"),
    view(TIMED, f"SELECT k, ts, lag(x) {BY_TIME}) AS a, sum(x) {BY_TIME} ROWS 3 PRECEDING) AS b, lead(x) {BY_TIME} DESC) AS d, row_number() {BY_TIME}) AS n FROM t"),
    view(TIMED, "SELECT k, ts, fe_fill(x, order_by := ts) OVER (PARTITION BY k) FROM t"),
    view(TIMED, "SELECT k, max(ts) AS ts, sum(x) AS total FROM t GROUP BY k"),
    view(TIMED, "SELECT k, ts, (SELECT count(*) FROM t AS e WHERE e.k = t.k AND e.ts < t.ts) AS n FROM t"),
    view("-- @entity k\n", "SELECT k, avg(x) AS mean FROM t GROUP BY k"),
    view("", "SELECT total FROM fe_history(t, up, as_of := ts)", f"{TIMED}CREATE VIEW up AS SELECT k, ts::DATE + 1 AS ts, sum(x) AS total FROM t GROUP BY ALL;"),
    view(f"{TIMED}-- @window 1 day, all\n", "SELECT k, count(*) AS n, median(x) AS mid FROM t GROUP BY k"),
    view(LABEL, "SELECT y, n_1d, mean_1d FROM fe_history(t, up, as_of := ts)", f"{TIMED}-- @window 1 day\nCREATE VIEW up AS SELECT k, count(*) AS n, avg(y) AS mean FROM t GROUP BY k;"),
    view("", "SELECT x - mean AS f FROM t, (SELECT avg(x) AS mean FROM u)", "CREATE TABLE u AS SELECT x FROM t;"),
    view("", "SELECT x / fe_agg(x) OVER (PARTITION BY c) AS f FROM t"),
]  # fmt: skip


def findings(store):
    rows = store.sql("SELECT finding, feature FROM fe_audit(v)").fetchall()
    return [" ".join(filter(None, row)) for row in rows]


@pytest.mark.parametrize(("finding", "script"), [(name, script) for name in PLANTED for script in PLANTED[name]])
def test_a_planted_leak_is_found_and_nothing_else(shop, finding, script):
    shop.sql(script)
    assert findings(shop) == [finding]


@pytest.mark.parametrize("script", SOUND)
def test_a_sound_view_is_left_alone(shop, script):
    shop.sql(script)
    assert findings(shop) == []


def test_a_finding_names_the_place_the_path_and_the_remedy(shop):
    shop.sql(PLANTED["label_source f"][3])
    [(message,)] = shop.sql("SELECT message FROM fe_audit(v)").fetchall()
    assert message.startswith("line 3: f and the label y are both made from t.price")
    assert "(t.price -> fe_bin -> up.f -> v.f). Leave the feature out" in message


@pytest.mark.parametrize(("allow", "left"), [("label_source", []), ("label_source F", ["label_source g"])])
def test_allow_accepts_a_finding_and_makes_no_new_version(shop, allow, left):
    query = "CREATE OR REPLACE VIEW v AS SELECT price > 500 AS y, price % 7 AS f, price % 3 AS g FROM t"
    shop.sql(f"{LABEL}{query}")
    shop.sql(f"-- What it is for.\n-- @owner risk\n-- @allow {allow}\n{LABEL}{query}")
    assert (findings(shop), shop.version("v").number) == (left, 1)


def test_allow_must_name_a_finding(shop):
    shop.sql("-- @allow futur\nCREATE VIEW v AS SELECT x FROM t")
    with pytest.raises(fstore.Error, match="Did you mean future"):
        findings(shop)


def test_the_command_exits_3_and_fit_tells_of_what_needs_no_scan(project, cli):
    sql = f"{LABEL}CREATE VIEW v AS SELECT price > 1 AS y, price % 2 AS f FROM 't.csv';"
    project({"t.csv": "price\n1\n2\n", "sql/v.sql": sql})
    assert "both made from t.csv.price" in cli("fit").output
    assert "label_source" in cli("audit", status=3).output
    project({"sql/v.sql": f"-- @allow label_source f\n{sql}"})
    assert "No findings" in cli("audit").output


def test_the_starter_is_clean(cli, tmp_path):
    cli("init", tmp_path / "project")
    cli("fit")
    assert "No findings in customers@1." in cli("audit").output
