"""After `forget`, and the refit and `drop` that it lists, no byte of the value is left in either kind of store."""

import zlib
from contextlib import ExitStack, suppress
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from fastapi.testclient import TestClient

import fstore
from fstore.serving.app import create_app
from servers import redis_server

ADA, BO = "ada@example.org", "bo@example.org"
SETTINGS = """[sources]
visits = { path = "visits.csv", key = ["id"], cursor = "updated", push = true }
[serve]
log = 1.0
"""
VIEWS = """
CREATE VIEW renamed AS SELECT id, email AS contact, shop, day FROM visits;
-- @entity who
CREATE VIEW people AS SELECT contact AS who, count(*) AS n FROM renamed GROUP BY ALL;
-- @entity shop
-- @timestamp day
-- @window all
CREATE VIEW callers AS SELECT shop, count(DISTINCT email) AS n, arg_max(email, id) AS last FROM visits GROUP BY shop;
CREATE VIEW scored AS SELECT fe_label(email) AS code, last_all FROM fe_history(visits, callers, as_of := day);
"""


def visits(emails, updated):
    lines = (f"{id},{email},1,2024-05-{id % 28 + 1:02},{updated}\n" for id, email in enumerate(emails))
    return "id,email,shop,day,updated\n" + "".join(lines)


def visit(id, email):
    return {"id": id, "email": email, "shop": 1, "day": "2024-06-01", "updated": "2024-06-01"}


def holders(store, folders):
    """The files that have the address, and the tables that have it compressed."""
    found = set()
    for path in (path for folder in folders for path in Path(folder).rglob("*") if path.is_file()):
        with suppress(FileNotFoundError):
            rows = str(pq.read_table(path).to_pylist()) if path.suffix == ".parquet" and path.stat().st_size else ""
            if ADA.encode() in path.read_bytes() or ADA in rows:
                found.add(str(path))
    for table, column in (("snapshots", "features"), ("versions", "profile")):
        blobs = store._session.catalog.storage.rows(f"SELECT {column} FROM {table}")
        found |= {table for (blob,) in blobs if blob and ADA.encode() in zlib.decompress(blob)}
    return found


@pytest.mark.parametrize("kind", ["embedded", "team"])
@pytest.mark.filterwarnings("ignore::fstore.Warning")
def test_no_byte_of_a_forgotten_value_is_left(kind, project, tmp_path, request):
    with ExitStack() as stack:
        settings, folders, database = SETTINGS, [tmp_path / "project/.fstore"], None
        if kind == "team":
            team, postgres = request.getfixturevalue("team"), request.getfixturevalue("own_postgres")
            (tmp_path / "redis").mkdir()
            url = stack.enter_context(redis_server(tmp_path / "redis", "--appendonly", "yes"))
            settings += f'{team.store}[online]\nurl = "{url}"\n'
            database = stack.enter_context(postgres.connect(team.prefix))
            [(oid,)] = database.execute("SELECT oid FROM pg_database WHERE datname = current_database()")
            folders += [team.data, tmp_path / "redis", postgres.folder / f"data/base/{oid}"]
        folder = project(
            {"fstore.toml": settings, "sql/v.sql": VIEWS, "visits.csv": visits([ADA, BO] * 40, "2024-05-01")}
        )
        store = stack.enter_context(fstore.connect(folder))

        def found():
            if database:
                database.execute("CHECKPOINT")
            return holders(store, folders)

        store.materialize(online=True)
        project({"visits.csv": visits([BO, ADA] * 40, "2024-05-30")})
        store.push("visits", [visit(100, ADA), visit(101, ADA), visit(102, BO)])
        store.delete("visits", [{"id": 1}, {"id": 101}])
        store.materialize(online=True)
        store.save_dataset("may", "renamed")
        with TestClient(create_app(store._session), base_url="http://localhost") as client:
            client.post("/apply/scored", json={"rows": [visit(103, ADA)]}).raise_for_status()
        assert len(found()) > 5

        listed = store.forget("email", ADA).versions
        store.materialize(refit=True, online=True)
        for ref in sorted(listed, key=lambda ref: ref.startswith(("renamed", "callers"))):
            if ref.startswith("renamed"):
                assert store.sql("SELECT DISTINCT contact FROM fe_dataset('may')").fetchall() == [(BO,)]
                store.drop_dataset("may")
            store.drop(ref)
        assert found() == set()

        assert store.push("visits", [visit(104, ADA)]).forgotten == 1
        assert store.sql("SELECT DISTINCT email FROM visits").fetchall() == [(BO,)]
        assert store.online("callers", [{"shop": 1}]) == [{"shop": 1, "n_all": 1, "last_all": BO}]
        assert store.lift("email", ADA)
        assert store.sql(f"SELECT count(*) FROM visits WHERE email = '{ADA}'").fetchall() != [(0,)]
