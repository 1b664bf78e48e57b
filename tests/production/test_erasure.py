import json
import sqlite3
import zlib
from contextlib import closing

import pyarrow.parquet as pq
import pytest

import fstore
from servers import redis_server

EMAIL = "ada@example.org"
PEOPLE = "id,email,age\n" + "".join(
    f"{7 if n < 40 else n},{EMAIL if n < 40 else 'bo@example.org'},{n}\n" for n in range(80)
)
FILES = {
    "fstore.toml": '[sources]\npeople = "people.csv"\n',
    "people.csv": PEOPLE,
    "sql/contact.sql": "-- @entity who\nCREATE VIEW contact AS SELECT id AS who, email FROM people GROUP BY ALL",
    "sql/visits.sql": "CREATE VIEW visits AS SELECT id, email, age FROM people",
    "sql/ages.sql": "CREATE VIEW ages AS SELECT age FROM people",
}


def holders(folder):
    """Where the address can be found, also once what is compressed has been unpacked."""
    found = set()
    for path in (path for path in (folder / ".fstore").rglob("*") if path.is_file()):
        rows = str(pq.read_table(path).to_pylist()) if path.suffix == ".parquet" else ""
        if EMAIL.encode() in path.read_bytes() or EMAIL in rows:
            found.add(path.name)
    with closing(sqlite3.connect(folder / ".fstore/catalog.sqlite")) as catalogue:
        for table, column in (("snapshots", "features"), ("versions", "profile")):
            if any(
                EMAIL.encode() in zlib.decompress(blob)
                for (blob,) in catalogue.execute(f"SELECT {column} FROM {table}")
            ):
                found.add(table)
    return found


@pytest.fixture
def people(project):
    with fstore.connect(project(FILES)) as store:
        store.materialize(online=True)
        project({"people.csv": PEOPLE + "99,cy@example.org,1\n"})
        store.materialize(online=True)
        store.save_dataset("may", "visits")
        yield store


@pytest.mark.parametrize("condition", ["id=7", f"email={EMAIL}"])
def test_forgetting_leaves_only_the_profiles_that_it_lists(people, project, cli, condition):
    folder = project({})
    assert {"snapshots", "versions"} < holders(folder)
    cli("forget", condition, input="n\n", status=1)
    assert people.online("contact", [{"who": 7}])[0]["email"] == EMAIL
    found = json.loads(cli("forget", condition, "--yes", "--format", "json").stdout)
    assert found == {
        "rows": 2 + 3 * 40,
        "online_keys": 1,
        "pushed_rows": 0,
        "served_rows": 0,
        "kept_versions": 0,
        "rejected_messages": 0,
        "datasets": ["may"],
        "versions": ["ages@1", "contact@1", "visits@1"],
        "untraced": ["ages@1"],
        "sources": ["people"],
    }
    assert holders(folder) == {"versions"}
    assert [row["email"] for row in people.online("contact", [{"who": 7}, {"who": 99}])] == [None, "cy@example.org"]
    assert len(people.sql("FROM fe_dataset('may')")) == people.datasets()[0].rows == 41
    assert "contact" in people.report()


def test_dropping_the_listed_versions_leaves_nothing(people, project, cli):
    folder = project({"people.csv": "".join(line for line in PEOPLE.splitlines(True) if EMAIL not in line)})
    listed = people.forget("id", 7).versions
    people.materialize(refit=True, online=True)
    assert "made the dataset may" in cli("drop", "visits@1", "--yes", status=1).stderr
    people.drop_dataset("may")
    for ref in listed:
        cli("drop", ref, input="y\n")
    assert holders(folder) == set()
    assert [run.status for run in people.materialize(online=True)] == ["up to date"] * 3


def test_forget_refuses_what_could_mean_someone_else(people):
    for column, value, message in (("id", "7.4", "no such value"), ("emial", "x", "Did you mean email")):
        with pytest.raises(fstore.Error, match=message):
            people.forget(column, value)
    assert people.forget("email", "' OR true --").rows == 0


def test_forgetting_reaches_the_files_of_redis(project, tmp_path, monkeypatch):
    (disk := tmp_path / "redis").mkdir()

    def is_on_disk():
        return any(EMAIL.encode() in path.read_bytes() for path in disk.rglob("*") if path.is_file())

    with redis_server(disk, "--appendonly", "yes", "--appendfsync", "always", "--save", "3600 1") as url:
        monkeypatch.setenv("FSTORE_ONLINE_URL", url)
        with fstore.connect(project(FILES)) as store:
            store.materialize("contact", online=True)
            assert is_on_disk()
            assert store.forget("id", 7).online_keys == 1
            assert [row["email"] for row in store.online("contact", [{"who": 7}, {"who": 50}])] == [
                None,
                "bo@example.org",
            ]
        assert not is_on_disk()


def test_only_what_nothing_relies_on_is_dropped_and_its_number_is_not_used_again(shop, edit, cli):
    for ref, reason in (("risk@1", "current version"), ("spend@1", "read by risk@1"), ("risk@1", "behind risk@prod")):
        with pytest.raises(fstore.Error, match=reason):
            shop.drop(ref)
    edit("sql/risk.sql", "price,", "price + 1 AS price,")
    shop.materialize()
    edit("sql/risk.sql", "price + 1 AS price,", "price,")
    shop.materialize()
    cli("drop", "risk@2", "--yes")
    edit("sql/risk.sql", "price,", "price + 1 AS price,")
    assert shop.fit("risk").ref == "risk@3"


@pytest.mark.parametrize("table", ["frame", "own", "read_csv('people.csv')"])
def test_a_forgotten_value_stays_out_of_a_view_over_any_table(project, table):
    with fstore.connect(project({"people.csv": PEOPLE})) as store:
        store.register("frame", store.sql("FROM 'people.csv'").to_arrow_table())
        store.sql("CREATE TABLE own AS FROM frame")
        store.sql(f"-- @entity id\nCREATE VIEW v AS SELECT DISTINCT id, email FROM {table}")
        store.materialize(online=True)
        assert store.forget("email", EMAIL).sources == [table]
        store.materialize(online=True, refit=True)
        assert len(store.sql("FROM v")) == len(store.sql("FROM fe_stored(v)")) == 40
        assert store.online("v", [{"id": 7}]) == [{"id": 7, "email": None}]
        store.lift("email", EMAIL)
        assert len(store.sql("FROM v")) == 41
