"""Several machines on one store."""

import shutil
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
import s3fs

import fstore
from fstore.state import bucket
from servers import free_port, wait_until


def objects(team):
    return {path for path in Path(team.data).rglob("*") if path.is_file()}


def test_a_new_machine_reads_what_another_wrote_and_goes_on_from_it(machines, team, bucket_url):
    team.data = f"{bucket_url}/store/"
    sql = "CREATE VIEW v AS SELECT id, fe_scale(amount) FROM payments"
    with fstore.connect(machines.new("first", team.settings, sql)) as first:
        machines.add_file(2)
        first.materialize()
        first.save_dataset("may", "v")
    machines.add_file(3)
    with fstore.connect(machines.new("second", team.settings, sql)) as second:
        assert len(second.sql("FROM fe_stored(v)")) == len(second.sql("FROM fe_dataset('may')")) == 2
        [run] = second.materialize()
        assert (run.rows, run.rows_computed) == (3, 1)
    shutil.rmtree(machines.top / "second/.fstore")
    with fstore.connect(machines.top / "second") as again:
        assert again.sql("SELECT id FROM fe_stored(v)").fetchall() == [(1,), (2,), (3,)]
    assert not list(machines.top.rglob("*.sqlite"))
    assert all(name.startswith(f"{bucket_url[5:]}/store/") for name in s3fs.S3FileSystem().find(bucket_url))


def test_a_replica_with_no_sql_and_no_source_serves_takes_changes_and_follows_a_promotion(machines, team):
    job = fstore.connect(machines.new("job", team.settings))
    job.materialize(online=True)
    job.promote("risk@1", "prod")
    hidden = machines.source.rename(machines.top / "elsewhere")
    with job, fstore.connect(machines.new("replica", team.settings, sql="")) as replica:
        risk = replica.compile("risk@prod")
        assert replica.push("payments", [machines.payment(1), machines.payment(2), machines.payment(3)]).superseded == 1
        assert risk(machines.asked) == {"risk": 3}
        assert replica.delete("payments", [{"id": 1}, {"id": 4}]).updated == ["spend@1"]
        assert risk(machines.asked) == {"risk": 2}
        hidden.rename(machines.source)
        machines.add_file(4)  # which the replica could not see
        job.promote(job.fit("risk", params={"factor": 10}).ref, "prod")
        wait_until(lambda: risk(machines.asked) == {"risk": 20})
        job.materialize(online=True)
        assert job.sql("SELECT id FROM payments").fetchall() == [(2,), (3,)]
        (machines.source / "4.csv").write_text("id,card,paid_at,amount\n4,7,2024-05-01 09:00:00,11\n")
        job.materialize(online=True)
        assert risk(machines.asked) == {"risk": 30}


def test_gc_deletes_only_its_own_objects_and_only_after_a_while(machines, team, monkeypatch):
    (stranger := Path(team.data, "data/theirs.parquet")).parent.mkdir()
    stranger.write_text("not fstore's")
    with fstore.connect(
        machines.new("job", team.settings, "CREATE VIEW v AS SELECT sum(amount) AS x FROM payments")
    ) as job:
        job.materialize()
        [old] = (before := objects(team)) - {stranger} - set(Path(team.data).glob("keys/*"))
        machines.add_file(2)
        job.materialize()
        assert job.gc().materializations == 1
        assert before < objects(team)
        monkeypatch.setattr(bucket, "GRACE_SECONDS", -1)
        job.gc()
        assert stranger.exists()
        assert not old.exists()
        assert job.sql("FROM fe_stored(v)").fetchall() == [(20,)]


def test_a_role_that_only_reads_can_query_train_serve_and_back_up(machines, team, tmp_path):
    with fstore.connect(machines.new("job", team.settings)) as job:
        job.materialize(online=True)
        job.push("payments", [machines.payment(2)])
    with psycopg.connect(team.catalog, autocommit=True) as database:
        role = team.prefix
        database.execute(f"CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA fstore TO {role}")
        database.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA fstore TO {role}")
    with fstore.connect(machines.new("analyst", team.settings.replace("tests@", f"{role}@"))) as analyst:
        assert analyst.sql("FROM risk").fetchall() == [(0,), (1,)]
        assert analyst.sql("FROM fe_stored(risk)").fetchall() == [(0,)]
        assert analyst.compile("risk")(machines.asked) == {"risk": 2}
        assert analyst.backup(tmp_path / "copy").pushed_rows == 1
        with pytest.raises(fstore.Error, match=r"permission denied.*Use a role that may"):
            analyst.materialize()


def test_environments_are_apart_on_the_same_servers(machines, team):
    folder = machines.new("job", team.settings)
    with fstore.connect(folder) as production, fstore.connect(folder, env="dev") as dev:
        production.materialize(online=True)
        before = objects(team)
        assert dev.sql("FROM fe_versions()").fetchall() == []
        dev.materialize(online=True)
        dev.push("payments", [machines.payment(2)])
        dev.gc()
        assert [store.compile("risk")(machines.asked)["risk"] for store in (production, dev)] == [1, 2]
    assert objects(team) - before == set(Path(team.data, "envs/dev").rglob("*/*"))


@pytest.mark.parametrize(
    ("catalog", "said"),
    [
        ("postgresql://reader:hunter22@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgresql://reader:hunter22@127.0.0.1:{closed}/postgres", "that the server is up"),
        ("postgresql://reader:hunter22%zz@127.0.0.1:{port}/postgres", "is not a URL that PostgreSQL takes"),
        ("mysql://reader:hunter22@127.0.0.1:{closed}/postgres", "starts with postgresql://"),
        ("${{FSTORE_NO_SUCH_URL}}", "FSTORE_NO_SUCH_URL is not set"),
    ],
)
def test_a_wrong_url_gets_one_message_with_no_secret(project, cli, own_postgres, tmp_path, catalog, said):
    url = catalog.format(port=own_postgres.port, closed=free_port())
    project(
        {
            "fstore.toml": f'[store]\ncatalog = "{url}"\ndata = "{tmp_path}/data"',
            "sql/v.sql": "CREATE VIEW v AS SELECT 1 x",
        }
    )
    [message] = cli("materialize", status=1).stderr.splitlines()
    assert said in message
    assert "hunter" not in message
    assert not (tmp_path / "data").exists()
    assert "v: ok" in cli("validate", status=int("${" not in url)).stdout


def test_a_bucket_that_refuses_changes_nothing(machines, team, bucket_url):
    team.data = f"{bucket_url}-absent/store"
    with fstore.connect(machines.new("job", team.settings)) as job:
        with pytest.raises(fstore.Error, match=r"cannot write \[store\] data, s3://\w+-absent"):
            job.materialize(online=True)
        assert job.sql("FROM fe_versions()").fetchall() == job.sql("FROM fe_runs()").fetchall() == []


def test_a_catalogue_of_a_newer_release_is_refused(machines, team):
    folder = machines.new("job", team.settings)
    with fstore.connect(folder) as job:
        job.fit("risk")
    with psycopg.connect(team.catalog, autocommit=True) as database:
        database.execute("UPDATE fstore.formats SET number = 99 WHERE name = 'catalog'")
    with fstore.connect(folder) as job, pytest.raises(fstore.Error, match="format 99, from a newer release"):
        job.materialize()


def test_a_team_cannot_load_a_file_of_one_machine(machines, team):
    with (
        fstore.connect(machines.new("job", team.store)) as job,
        pytest.raises(fstore.Error, match="must be shared too"),
    ):
        job.materialize(online=True)


def test_the_example_runs():
    run = Path(__file__).parents[2] / "examples/team/run.py"
    said = subprocess.run([sys.executable, run, "--cards", "150"], stdout=subprocess.PIPE, text=True, check=True).stdout
    assert "The other counted 0, and now 1." in said
    assert "through the topic, which makes 3." in said
    assert "score@2 is still served, and a push gets 503." in said
    assert "With it back, the push gets 200." in said
