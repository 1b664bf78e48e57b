"""Lineage, explanations, descriptions and search."""

import random

import pytest

import fstore
from plan.grammar import LAYERS, create_view, rows, set_up

HISTORY = """
-- @entity k
-- @timestamp ts
CREATE VIEW latest AS SELECT k, ts, fe_minmax(price) AS paid, c FROM t;
CREATE VIEW v AS SELECT paid * 2 AS f FROM fe_history((SELECT k, ts FROM t), latest, as_of := ts, strict := true)"""


def lineage(store, where="true"):
    query = f"SELECT feature, source_column, role, operators FROM fe_column_lineage(v) WHERE {where} ORDER BY ALL"
    return store.sql(query).fetchall()


def test_lineage_tells_value_rows_and_state_apart(shop):
    shop.sql("""
        CREATE VIEW up AS SELECT c, y, k, fe_impute(x) OVER (PARTITION BY k) AS x FROM t WHERE price > 0;
        CREATE VIEW v AS SELECT fe_bin(x, strategy := 'tree', target := y) AS f, upper(c) AS g FROM up""")
    assert lineage(shop) == [
        ("f", "k", "state", ["fe_impute", "fe_bin"]),
        ("f", "k", "value", ["fe_impute", "fe_bin"]),
        ("f", "price", "rows", []),
        ("f", "x", "state", ["fe_impute", "fe_bin"]),
        ("f", "x", "value", ["fe_impute", "fe_bin"]),
        ("f", "y", "state", ["fe_bin"]),
        ("g", "c", "value", []),
        ("g", "price", "rows", []),
    ]


def test_lineage_goes_through_history(shop):
    shop.sql(HISTORY)
    assert lineage(shop, "role <> 'state'") == [
        ("f", "k", "rows", ["fe_history"]),
        ("f", "price", "value", ["fe_minmax", "fe_history"]),
        ("f", "ts", "rows", ["fe_history"]),
    ]


def test_an_explanation_shows_each_step_with_its_state(store):
    store.sql("""
        CREATE TABLE t AS FROM (VALUES ('a', 2, 1), ('a', 6, 1), ('b', 20, 2)) v(g, spend, visits);
        CREATE VIEW up AS SELECT g, spend / visits AS rate FROM t;
        CREATE VIEW v AS SELECT 100 * fe_minmax(fe_impute(rate) OVER (PARTITION BY g)) AS f FROM up""")
    steps = store.explain("v", [{"g": "a", "spend": None, "visits": 3}], feature="F").fetchall()
    assert [step[2:] for step in steps] == [
        ("spend", None, "From the new rows, in the place of t."),
        ("visits", "3", "From the new rows, in the place of t."),
        ("g", "a", "From the new rows, in the place of t."),
        ("spend / visits AS rate", None, "In up@1."),
        ("fe_impute(rate)", "4.0", "For a: mean: 4"),
        ("fe_minmax(rate)", "0.25", steps[5][4]),
        ("100 * fe_minmax(fe_impute(rate) OVER (PARTITION BY g)) AS f", "25.0", None),
    ]
    assert "2" in steps[5][4]


def test_an_explanation_gives_the_history_row_and_its_age(shop):
    shop.sql(HISTORY)
    asked = "(FROM (VALUES (0, TIMESTAMP '2024-01-01 05:00'), (77, TIMESTAMP '2024-01-01')) r(k, ts))"
    notes = shop.sql(f"SELECT note FROM fe_explain(v, {asked}, feature := 'f') WHERE step = 1").fetchall()
    assert notes == [
        ("The row of latest for k = 0 stamped 2024-01-01 00:00:00, which was 05:00:00 old.",),
        ("latest has no row for k = 77 that counts at 2024-01-01 00:00:00.",),
    ]


def test_lineage_and_an_explanation_go_through_a_window(shop):
    shop.sql("""
        -- @entity k
        -- @timestamp ts
        -- @window 2 days
        CREATE VIEW recent AS SELECT k, sum(fe_impute(price)) AS spent, count(*) AS n FROM t GROUP BY k;
        CREATE VIEW v AS SELECT spent_2d AS f FROM fe_history((SELECT k, ts FROM t), recent, as_of := ts)""")
    assert lineage(shop, "role = 'value'") == [("f", "price", "value", ["fe_impute", "fe_history"])]
    [(note,)] = (
        shop.explain("v", [{"k": 0, "ts": "2024-01-02"}], feature="f").filter("step = 1").select("note").fetchall()
    )
    assert note == "The events of recent for k = 0 in the 2 days before 2024-01-02 00:00:00."


def test_an_unknown_feature_is_named(shop):
    shop.sql("CREATE VIEW v AS SELECT price FROM t")
    with pytest.raises(fstore.Error, match="Did you mean price"):
        shop.sql("FROM fe_explain(v, t, feature := 'prize')")


@pytest.fixture(scope="module")
def generated():
    with fstore.connect() as opened:
        set_up(opened)
        yield opened


@pytest.mark.filterwarnings("ignore::fstore.Warning")
@pytest.mark.parametrize("seed", range(0, len(LAYERS), 2))
def test_the_last_step_is_the_feature(generated, seed):
    rng = random.Random(1000 + seed)
    script = create_view(generated, rng, LAYERS[seed])
    batch = rows(rng, 3)
    try:
        in_batch = generated.apply("v", batch).select("x::VARCHAR").fetchall()
        steps = generated.explain("v", batch, feature="x").fetchall()
    except fstore.Error as error:
        assert any(words in str(error) for words in ("together", "say which", "looks back")), script  # noqa: PT017
        return
    last = {row: (value, note) for row, _, _, value, note in steps}
    for at in range(3):
        value, note = last[at + 1]
        alone = generated.apply("v", batch.slice(at, 1)).select("x::VARCHAR").fetchall()
        if "other rows" in (note or ""):
            assert (value,) == in_batch[at], script
        elif len(alone) == 1:
            assert [(value,)] == alone, script
        else:
            assert note.startswith("The view"), script


def test_search_reads_names_descriptions_and_owners(project, cli):
    sql = """
-- A note for the whole file.

-- Customers' <b>habits</b>,
-- month by month.
-- @owner Growth team
CREATE VIEW habits AS
SELECT fe_onehot(plan),  -- The tariff.
       fe_scale(
           spend
       ) AS outlay, /* Money per month. */
       -- This one is above an item, and describes nothing.
       visits
FROM 't.csv';"""
    folder = project({"t.csv": "plan,spend,visits\na,1,2\nb,3,4\n", "sql/v.sql": sql})
    cli("fit")
    whole = "Customers' <b>habits</b>, month by month."
    with fstore.connect(folder) as store:
        assert store.search("MONTH") == [
            {"view": "habits", "feature": None, "description": whole, "owner": "Growth team"},
            {"view": "habits", "feature": "outlay", "description": "Money per month.", "owner": None},
        ]  # fmt: skip
        assert [found["feature"] for found in store.search("habits tariff")] == ["plan_a", "plan_b"]
        assert store.search("nothing") == store.search("file") == []
    assert "Growth team" in cli("search", "growth").output


def test_a_count_in_a_window_is_explained_too(shop):
    shop.sql("""
        -- @entity k
        -- @timestamp ts
        -- @window 2 days
        CREATE VIEW recent AS SELECT k, count(*) AS n FROM t GROUP BY k;
        CREATE VIEW v AS SELECT n_2d FROM fe_history((SELECT k, ts FROM t), recent, as_of := ts)""")
    [(*_, note)] = shop.explain("v", [{"k": 0, "ts": "2024-01-02"}], feature="n_2d").fetchall()
    assert "in the 2 days before 2024-01-02" in note
