"""What a snapshot notices."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import fstore


@pytest.fixture
def watch(feed, people):
    """Monitors new rows with `v`, whose training data is gone."""
    folder = feed(people())
    with fstore.connect(folder) as store:
        store.fit("v")
    (folder / "people.csv").unlink()
    with fstore.connect(folder) as store:
        yield lambda rows, **options: by_feature(store.monitor("v", rows, **options))


def by_feature(relation):
    rows = relation.df()
    return rows.set_index(rows.stage + "." + rows.feature)


def flagged(snapshot):
    return snapshot.status[snapshot.status != "ok"].to_dict()


@pytest.mark.parametrize("rows", [10, 400, 30_000])
def test_more_of_the_same_is_quiet(watch, people, rows):
    assert flagged(watch(people(rows, seed=1))) == {}


def test_a_shift_is_flagged_at_both_stages(watch, people):
    found = watch(people(seed=1).assign(age=lambda rows: rows.age + 15))
    assert flagged(found) == {"input.age": "drifted", "output.age": "drifted"}
    assert found.wasserstein["input.age"] == pytest.approx(15, abs=1.5)
    assert found.message["output.age"].endswith("(reference 0).")
    assert "the standard deviation is 0 (reference 1)" in watch(people(age=40.0)).message["output.age"]


def test_fitted_state_gives_signals(watch, people):
    rows = people()
    rows.loc[:39, "age"], rows.loc[40:59, "age"], rows.loc[:99, "color"] = np.nan, 200, "teal"
    found = watch(rows)
    assert found.loc["input.age", ["imputed_rate", "out_of_range_rate"]].tolist() == pytest.approx([0.1, 0.05])
    assert found.unseen_rate["input.color"] == 0.25
    assert "such as 'teal'" in found.message["input.color"]
    assert found.missing_rate["output.age"] == 0


def test_a_column_that_vanished_or_changed_type(watch, people):
    assert flagged(watch(people().drop(columns="color")))["input.color"] == "vanished"
    assert flagged(watch(people(age="old")))["input.age"] == "retyped"


def test_new_rows_need_no_label(watch, people):
    found = watch(people().drop(columns=["churned", "id"]))
    assert flagged(found) == {}
    assert found.auc.isna().all()


def test_a_feature_that_stops_predicting(watch, people):
    assert watch(people(seed=1)).auc["output.age"] > 0.8
    assert flagged(watch(people(churned=people(seed=2).churned))) == {"output.age": "weaker"}


def test_a_snapshot_for_each_period(watch, people):
    rows = people(1200, id=np.arange(1200))
    rows.loc[800:, "age"] += 15
    found = watch(rows, by="id // 400").loc["input.age"]
    assert list(zip(found.period, found.rows, found.status, strict=True)) == [
        ("0", 400, "ok"),
        ("1", 400, "ok"),
        ("2", 400, "drifted"),
    ]


def test_another_reference(watch, people):
    older = people(seed=1).assign(age=lambda rows: rows.age + 15)
    assert flagged(watch(older, reference=older)) == {}


def test_the_reference_is_of_the_rows_learned_from(feed, people):
    rows = people().assign(age=lambda rows: rows.age + 100 * (rows.id >= 200))
    with fstore.connect(feed(rows, "fit_where id < 200")) as store:
        store.fit("v")
        assert by_feature(store.monitor("v", rows[:200])).psi["input.age"] == 0


def test_a_fall_in_rows(feed, people, cli):
    feed(people())
    cli("materialize")
    feed(people(100))
    assert "fewer rows: 100, down from 400" in cli("materialize").stderr


def test_stale_timestamps(project, cli):
    view = (
        "-- @entity k\n-- @timestamp day\n-- @ttl 2 days\n{}\nCREATE VIEW v AS SELECT 1 AS k, DATE '2020-01-01' AS day;"
    )
    project({"sql/v.sql": view.format("--")})
    assert "stale: output.day" in cli("materialize").stderr
    project({"sql/v.sql": view.format("-- @check day: staleness < INTERVAL 1 DAY")})
    assert "staleness is" in cli("materialize", status=3).stderr


@pytest.mark.parametrize("writer", ["pyarrow", "duckdb"])
def test_missing_counts_are_exact_beyond_the_sample(project, writer):
    settings = '[sources]\nt = "t.parquet"\n[monitoring]\nsample = 100\n'
    folder = project({"fstore.toml": settings, "sql/v.sql": "CREATE VIEW v AS SELECT fe_scale(x), n, s FROM t;"})
    with fstore.connect(folder) as store:
        rows = store.sql(
            """SELECT CASE i WHEN 7 THEN 'nan' WHEN 8 THEN 'inf' WHEN 9 THEN NULL ELSE i::DOUBLE END AS x,
                      nullif(i, 3) AS n, nullif(i::VARCHAR, '5') AS s FROM range(5000) r(i)"""
        )
        if writer == "duckdb":
            rows.to_parquet(str(folder / "t.parquet"))
        else:
            pq.write_table(rows.to_arrow_table(), folder / "t.parquet")
        store.materialize()
        found = by_feature(store.sql("FROM fe_snapshots()"))
    wanted = {f"{stage}.{name}": n for stage in ("input", "output") for name, n in {"x": 3, "n": 1, "s": 1}.items()}
    assert (found.missing_rate * 5000).to_dict() == pytest.approx(wanted)
    assert (found.sampled_rows <= 100).all()
    assert found.loc["input.x", ["min", "max"]].tolist() == [0, 4999]


def test_the_command_exits_3_when_a_check_fails(feed, people, cli, tmp_path):
    feed(people(), "check age: missing_rate < 0.05")
    cli("fit")
    people(age=None).to_csv(tmp_path / "new.csv", index=False)
    assert "input.age failed" in cli("monitor", "v", tmp_path / "new.csv", status=3).stderr
    cli("monitor", "v", "-o", tmp_path / "snapshot.csv")
    assert set(pd.read_csv(tmp_path / "snapshot.csv").status) == {"ok"}
    assert "nonesuch" in cli("monitor", "v", "--by", "nonesuch", status=1).stderr
