"""plan, validate, list and diff: what is known of a change before it runs."""

import json
import shutil

import pytest

import fstore


def test_a_plan_says_what_an_edit_reaches_and_stores_nothing(shop, edit, cli):
    edit("sql/spend.sql", "sum(amount)", "max(amount)")
    planned = json.loads(cli("plan", "--format", "json").stdout)
    assert [tuple(run.values())[:7] for run in planned] == [
        ("spend", None, "fit", "it has been edited", ["spent"], ["risk@prod"], []),
        ("risk", None, "fit", "its upstream spend has another version", ["spent"], ["risk@prod"], []),
        ("spend", 1, "skip", "it is up to date", [], ["risk@prod"], []),
        ("risk", 1, "skip", "it is up to date", [], ["risk@prod"], ["spend@1"]),
    ]
    assert len(shop.sql("FROM fe_versions()")) == 2


@pytest.mark.parametrize(
    ("old", "new", "features"),
    [
        ("x + 1", "x + 2", ["b"]),
        ("x + 1 AS b", "x + 1 AS b, 1 AS d", ["d"]),
        ("fe_scale(x)", "fe_minmax(x)", ["a"]),
        ("PARTITION BY k", "PARTITION BY x", ["c"]),
        ("FROM 't.csv'", "FROM 't.csv' WHERE k > 0", ["a", "b", "c"]),
        ("FROM 't.csv'", "FROM (FROM 't.csv')", []),
    ],
)
@pytest.mark.filterwarnings("ignore::fstore.Warning")
def test_a_plan_names_only_the_features_that_change(project, old, new, features):
    view = "CREATE VIEW v AS SELECT fe_scale(x) AS a, x + 1 AS b, count(*) OVER (PARTITION BY k) AS c FROM 't.csv'"
    with fstore.connect(project({"t.csv": "k,x\n1,2\n2,5\n", "sql/v.sql": view})) as store:
        store.fit("v")
        project({"sql/v.sql": view.replace(old, new)})
        assert store.plan()[0].features == features


def test_list_shows_what_is_behind_and_diff_the_text(shop, edit, cli):
    def listed():
        return [(view["status"], view["online"]) for view in shop.views()]

    assert listed() == [("fitted", None), ("fitted", "up to date")]
    edit("sql/spend.sql", "sum(amount)", "max(amount)")
    edit("payments.csv", "1,10", "1,11")
    assert listed() == [("behind", None), ("edited", "up to date")]
    shop.materialize("spend")
    assert listed() == [("behind", None), ("fitted", "behind")]
    shop.materialize(online=True)
    assert listed() == [("fitted", None), ("fitted", "up to date")]
    said = cli("diff", "spend@1", "spend@2").stdout
    assert "sources: payments has other rows" in said
    assert "\n+CREATE VIEW spend AS SELECT card, max(amount)" in said


FILES = {
    "fstore.toml": '[sources]\nt = "t.csv"\n',
    "t.csv": "id,age,color\n1,20,red\n2,30,blue\n",
    "sql/a.sql": "-- @entity id\nCREATE VIEW a AS SELECT id, fe_scale(age), fe_onehot(color) FROM t",
    "sql/b.sql": "CREATE VIEW b AS SELECT age + color_red AS n FROM a",
}
ALWAYS = [
    ("sql/a.sql", "fe_scale", "fe_scal", "Did you mean fe_scale"),
    ("sql/a.sql", "fe_scale(age)", "fe_scale(age, with_men := true)", "Did you mean with_mean"),
    ("sql/a.sql", "FROM t", "FROM tt", "no source or view named tt"),
    ("sql/a.sql", "FROM t", "FROM b", "cycle"),
    ("sql/a.sql", "id, fe", "id id id, fe", "syntax error"),
    ("sql/a.sql", "CREATE", "-- @check age: mising_rate < 1\nCREATE", "Did you mean missing_rate"),
    ("fstore.toml", "[sources]", "[monitoring]\npsy = 1\n[sources]", "psi"),
]
WITH_SCHEMA = [
    ("sql/a.sql", "fe_scale(age)", "fe_scale(aeg)", "aeg"),
    ("sql/a.sql", "fe_scale(age)", "fe_scale(color) AS age", "needs numbers"),
    ("sql/a.sql", "@entity id", "@entity key", "does not select"),
    ("sql/a.sql", "fe_scale(age)", "fe_scale(age) AS years", "sql/b.sql"),
    ("sql/b.sql", "color_red", "color_green", "color_green"),
    ("sql/b.sql", "FROM a", "FROM fe_history(t, a, as_of := nope)", "sql/b.sql"),
]


def test_validate_needs_no_data(project, cli):
    folder = project(FILES)
    cli("fit")
    (folder / "t.csv").unlink()
    for has_catalogue, mistakes in ((True, ALWAYS + WITH_SCHEMA), (False, ALWAYS)):
        if not has_catalogue:
            shutil.rmtree(folder / ".fstore")
        assert ("partial" not in cli("validate").stdout) == has_catalogue
        for file, old, new, message in mistakes:
            project({file: FILES[file].replace(old, new)})
            assert message in cli("validate", status=1).stderr, new
            project({file: FILES[file]})


def test_validate_does_not_refuse_a_column_that_an_operator_would_learn(project, cli):
    project(FILES)
    found = json.loads(cli("validate", "--format", "json").stdout)
    assert [one["status"] for one in found] == ["ok", "partial"]


def test_validate_knows_of_parameters_and_of_the_label_as_a_target(project, cli):
    view = "-- @label id\n-- @param n = 2\nCREATE VIEW b AS SELECT id, fe_bin(age, n_bins := $n), fe_woe(color) FROM t"
    project(FILES | {"sql/b.sql": view})
    assert cli("validate").stdout == "a: ok\nb: ok\n"


WINDOWS = """-- @entity card
-- @timestamp paid_at
-- @window 7 days
CREATE VIEW w AS SELECT card, count(*) AS n, sum(amount) AS spent FROM 'p.csv' GROUP BY card;
CREATE VIEW top AS SELECT amount, n_7d, spent_7d FROM fe_history('p.csv', w, as_of := paid_at);"""


def test_a_plan_follows_an_edit_through_a_window_view(project):
    payments = "card,paid_at,amount\n1,2024-01-01 10:00:00,5\n1,2024-01-02 10:00:00,6\n"
    with fstore.connect(project({"p.csv": payments, "sql/w.sql": WINDOWS})) as store:
        assert [one.status for one in store.validate()] == ["ok", "ok"]
        store.materialize()
        project({"sql/w.sql": WINDOWS.replace("sum(amount)", "max(amount)")})
        for run in store.plan():
            assert {"spent_7d"} <= set(run.features) <= {"n_7d", "spent_7d"}
