import json

import pytest

import fstore
from production.conftest import FILES

CHECK = "-- @check spent: max < 100\n"


def served(store, ref="risk@prod"):
    return store.apply(ref, [{"card": 1, "price": 1}], online=True).project("spent").fetchall()[0][0]


def second_version(shop, edit):
    edit("sql/spend.sql", "sum(amount)", "-sum(amount)")
    shop.materialize(online=True)


@pytest.fixture
def folder(project, store_settings):
    return project(FILES | {"fstore.toml": FILES["fstore.toml"] + store_settings})


def test_a_rollback_serves_the_current_rows(shop, edit):
    second_version(shop, edit)
    shop.promote("risk@2", "prod")
    edit("payments.csv", "1,10", "1,11")
    shop.materialize(online=True)
    assert served(shop) == -11
    with pytest.raises(fstore.Error, match="spend@1 is not in the online store"):
        served(shop, "risk@1")
    assert shop.rollback("risk", "prod").version == 1
    assert (served(shop), served(shop, "risk")) == (11, -11)
    history = shop.sql("SELECT version, previous, kind FROM fe_promotions()").fetchall()
    assert history == [(1, None, "promote"), (2, 1, "promote"), (1, 2, "rollback")]
    with pytest.raises(fstore.Error, match="had no version before risk@1"):
        shop.rollback("risk", "prod")


def test_an_older_alias_is_refreshed_also_when_its_upstream_has_left_sql(shop, folder, edit):
    edit("sql/spend.sql", "VIEW spend", "VIEW outlay")
    edit("sql/risk.sql", "spend", "outlay")
    edit("payments.csv", "1,10", "1,12")
    assert [run.ref for run in shop.materialize("risk", online=True)] == ["outlay@1", "risk@2"]
    shop.gc()
    assert served(shop) == 12
    assert shop.sql("SELECT max(spent) FROM fe_stored('risk@prod') WHERE price = 3").fetchall() == [(12,)]


def test_an_alias_keeps_the_checks_that_were_added_after_its_fit(shop, edit, cli):
    edit("sql/spend.sql", "CREATE", f"{CHECK}CREATE")
    shop.materialize(online=True)
    edit("sql/spend.sql", CHECK, "")
    second_version(shop, edit)
    edit("payments.csv", "1,10", "1,500")
    runs = json.loads(cli("materialize", "--online", "--format", "json", status=3).stdout)
    outcomes = {(run["view"], run["version"]): run["status"] for run in runs}
    assert outcomes == {("spend", 2): "ok", ("risk", 2): "ok", ("spend", 1): "failed", ("risk", 1): "failed"}
    assert (served(shop), served(shop, "risk")) == (10, -500)
    assert shop.sql("SELECT view, version FROM fe_runs() WHERE status = 'failed'").fetchall() == [("spend", 1)]
    shop.retire("risk", "prod")
    cli("materialize", "--online")


def test_an_alias_whose_column_is_gone_fails_the_run(shop, edit):
    edit("payments.csv", "amount", "value")
    edit("sql/spend.sql", "amount", "value")
    with pytest.raises(fstore.CheckFailedError, match=r"spend@1: .*amount"):
        shop.materialize(online=True)
    assert served(shop) == served(shop, "risk") == 10


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("payments.csv", "1,10", "1,500", "max < 100"),
        ("payments.csv", "amount", "value", "amount"),
        ("fstore.toml", '"payments.csv"', '"gone.csv"', "gone.csv"),
    ],
)
def test_a_promotion_that_cannot_be_served_changes_nothing(shop, folder, edit, file, old, new, cause):
    edit("sql/spend.sql", "CREATE", f"{CHECK}CREATE")
    edit("sql/spend.sql", "sum(amount)", "sum(amount) + 1")
    shop.fit_views()
    edit(file, old, new)
    before = shop._session.state.blobs.paths("data"), shop.sql("FROM fe_runs()").fetchall()
    with pytest.raises(fstore.Error, match=f"risk@2 cannot be served.*{cause}"):
        shop.promote("risk@2", "prod")
    assert (shop.version("risk@prod").number, served(shop)) == (1, 10)
    assert (shop._session.state.blobs.paths("data"), shop.sql("FROM fe_runs()").fetchall()) == before


def test_a_version_that_can_answer_no_request_is_not_promoted(shop, edit):
    edit("sql/risk.sql", "SELECT price", "SELECT rank() OVER (ORDER BY price) AS price")
    with pytest.warns(fstore.Warning):
        shop.materialize(online=True)
    with pytest.raises(fstore.Error, match="cannot answer for one request"):
        shop.promote("risk@2", "prod")


def test_with_no_online_store_a_promotion_reads_no_data(project):
    with fstore.connect(folder := project(FILES)) as store:
        store.fit_views()
        (folder / "payments.csv").unlink()
        assert store.promote("risk", "prod").version == 1
    assert not (folder / ".fstore/online.sqlite").exists()


def test_a_dataset_outlasts_late_rows_and_gc(project, cli):
    view = "-- @label y\nCREATE VIEW v AS SELECT x::HUGEINT AS x, y FROM 't.csv'"
    folder = project({"t.csv": "x,y\n1,0\n2,1\n", "sql/v.sql": view})
    cli("materialize")
    saved = json.loads(cli("dataset", "save", "may", "v", "--format", "json").stdout)
    assert (saved["rows"], list(saved["sources"])) == (2, ["t.csv"])
    (folder / "t.csv").write_text("x,y\n7,0\n2,1\n3,1\n")
    cli("materialize", "--refit")
    cli("gc")
    assert "never changes" in cli("dataset", "save", "MAY", "v", status=1).stderr
    with fstore.connect(folder) as store:
        assert store.sql("SELECT x, typeof(x) FROM fe_dataset('may')").fetchall() == [(1, "HUGEINT"), (2, "HUGEINT")]
        assert store.xy("v", dataset="may")[0]["x"].tolist() == [1, 2]
        with pytest.raises(fstore.Error, match="has the rows of v@1"):
            store.xy("v@2", dataset="may")
    cli("dataset", "drop", "may")
    assert "No datasets" in cli("dataset", "list").stdout
    assert not list(folder.glob(".fstore/datasets/*"))


def test_a_view_that_is_left_out_of_a_run_still_joins_current_rows(shop, edit):
    shop.retire("risk", "prod")
    edit("sql/spend.sql", "sum(amount)", "-sum(amount)")
    edit("payments.csv", "1,10", "1,13")
    shop.materialize("spend", online=True)
    assert served(shop, "risk") == 13
