"""Backups, and whose an online store is."""

import shutil
import threading

import pytest

import fstore


@pytest.fixture(params=["redis", "file"])
def outside(request, team, tmp_path):
    """The settings of an online store that is not in `.fstore`."""
    return team.online if request.param == "redis" else f'[online]\npath = "{tmp_path}/online.sqlite"\n'


def test_a_copy_of_a_project_reads_the_online_store_and_cannot_change_it(machines, outside):
    with fstore.connect(machines.new("first", outside)) as first:
        first.materialize(online=True)
    moved = (machines.top / "first").rename(machines.top / "moved")
    with fstore.connect(shutil.copytree(moved, machines.top / "copy")) as copy, fstore.connect(moved) as original:
        original.push("payments", [machines.payment(2)])
        assert copy.compile("risk")(machines.asked) == {"risk": 2}
        for refused in (
            lambda: copy.materialize(online=True),
            lambda: copy.push("payments", [machines.payment(3)]),
            lambda: copy.delete("payments", [{"id": 1}]),
            lambda: copy.forget("card", 7),
            lambda: copy.promote("risk@1", "prod"),
            copy.gc,
        ):
            with pytest.raises(fstore.Error, match=r"another catalogue.*\[store\].*--env.*--take-over"):
                refused()
        assert (copy.compile("risk")(machines.asked), len(copy.sql("FROM payments"))) == ({"risk": 2}, 1)

        copy.materialize(online=True, take_over=True)
        assert "another catalogue" in original.push("payments", [machines.payment(4)]).behind["spend@1"]
        with pytest.raises(fstore.Error, match="another catalogue"):
            original.push("payments", [machines.payment(5)])
        assert copy.compile("risk")(machines.asked) == {"risk": 1}


@pytest.mark.parametrize("to_team", [False, True], ids=["to embedded", "to team"])
def test_a_backup_that_is_taken_beside_pushes_restores_whole(machines, store_settings, team, to_team, tmp_path):
    acknowledged, is_over = [], threading.Event()

    def keep_pushing():
        with fstore.connect(machines.top / "old") as pusher:
            while not is_over.is_set() and len(acknowledged) < 5000:
                pusher.push("payments", [machines.payment(id := 10 + len(acknowledged))])
                acknowledged.append(id)

    queries = [
        "FROM fe_versions()",
        "FROM fe_promotions()",
        "FROM fe_runs()",
        "FROM fe_snapshots()",
        "FROM fe_dataset('may')",
    ]
    with fstore.connect(machines.new("old", store_settings)) as old:
        old.materialize(online=True)
        old.promote("risk@1", "prod")
        old.save_dataset("may", "risk")
        old.delete("payments", [{"id": 1}])
        (thread := threading.Thread(target=keep_pushing)).start()
        while not acknowledged and thread.is_alive():
            is_over.wait(0.01)
        before = list(acknowledged)
        old.backup(tmp_path / "backup")
        is_over.set()
        thread.join()
        expected = [str(old.sql(query).fetchall()) for query in queries]
        with pytest.raises(fstore.Error, match="exists already"):
            old.backup(tmp_path / "backup")
        with pytest.raises(fstore.Error, match="is not empty"):
            old.restore(tmp_path / "backup")
    with fstore.connect(machines.new("new", team.settings if to_team else ""), env="restored") as new:
        new.restore(tmp_path / "backup")
        assert [str(new.sql(query).fetchall()) for query in queries] == expected
        ids = [id for (id,) in new.sql("SELECT id FROM payments").fetchall()]
        assert before
        assert ids == acknowledged[: max(len(ids), len(before))]
        new.materialize(online=True)
        new.push("payments", [machines.payment(2)])
        assert new.compile("risk@prod")(machines.asked) == {"risk": len(ids) + 1}


def test_a_backup_goes_to_a_bucket_and_a_folder_that_is_none_is_refused(machines, bucket_url, tmp_path):
    with fstore.connect(machines.new("old", "")) as old, fstore.connect(machines.new("new", "")) as new:
        old.fit("risk")
        old.save_dataset("may", "risk")
        old.backup(f"{bucket_url}/monday")
        with pytest.raises(fstore.Error, match="is not a backup"):
            new.restore(tmp_path)
        assert new.restore(f"{bucket_url}/monday").versions == 2
        assert new.sql("FROM fe_dataset('may')").fetchall() == [(0,)]
