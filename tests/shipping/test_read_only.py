"""A bundle and an install that really cannot be written to."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import fstore
import fstore_plugins
from fstore.state.storage import MIGRATIONS

SERVE = """
import json, os, sys
from fastapi.testclient import TestClient
import fstore
from fstore.serving.app import create_app

assert fstore.__file__.startswith(sys.argv[1]) and not os.access(fstore.__path__[0], os.W_OK)
with fstore.connect("bundle") as store, TestClient(create_app(store._session), "http://127.0.0.1") as client:
    print(client.post("/apply/v", json={"rows": [{"x": 2, "y": None}]}).text)
    try:
        store.promote("v@1", "prod")
    except fstore.Error as error:
        print(json.dumps(str(error)))
"""
OLDER_FORMAT = """
from pathlib import Path
from fstore.state import sqlite, storage

storage.MIGRATIONS = Path("migrations")
print(len(sqlite.SqliteStorage(storage.CATALOG, Path()).rows("SELECT * FROM added")))
"""
FOLLOW = """
import sys, fstore
with fstore.connect("project") as store:
    for _ in sys.stdin:
        print(store.online("v", [{"id": 1}])[0]["x"], flush=True)
"""


def read_only(folder, script):
    """Start Python with no right to write in the folder, which is its home too."""
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o555)
    # Root ignores permissions until it gives up that capability.
    powerless = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA", "XDG"))}
    environment |= {"HOME": str(folder), "PYTHONPATH": f"{folder}{os.pathsep}{os.environ.get('PYTHONPATH', '')}"}
    command = [*powerless, sys.executable, "-c", script, str(folder)]
    return subprocess.Popen(command, cwd=folder, env=environment, stdin=-1, stdout=-1, text=True)


@pytest.fixture(autouse=True)
def _writable_again(tmp_path):
    yield
    for path in (tmp_path, *tmp_path.rglob("*")):
        path.chmod(0o755)


def test_a_bundle_with_a_compiled_kernel_serves(project, cli, tmp_path):
    view = "CREATE VIEW v AS SELECT fe_impute_knn(x, y, n_neighbors := 1) FROM 't.csv';"
    project({"t.csv": "x,y\n1,10\n2,20\n9,90\n", "sql/v.sql": view})
    cli("fit")
    cli("bundle", "v", "-o", tmp_path / "bundle")
    for package in (fstore, fstore_plugins):
        shutil.copytree(package.__path__[0], tmp_path / package.__name__, ignore=shutil.ignore_patterns("*.nb[ic]"))
    reply, refusal = map(json.loads, read_only(tmp_path, SERVE).communicate()[0].splitlines())
    assert reply["rows"] == [{"x": 2, "y": 20}]
    assert "written to" in refusal


def test_a_catalogue_of_an_older_format_is_migrated_in_memory(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "compatibility/format-2/home/catalog.sqlite", tmp_path)
    shutil.copytree(MIGRATIONS, tmp_path / "migrations")
    (tmp_path / "migrations/catalog/999_next.sql").write_text("CREATE TABLE added AS SELECT 1 AS x;\n")
    assert read_only(tmp_path, OLDER_FORMAT).communicate()[0] == "1\n"
    assert sqlite3.connect(tmp_path / "catalog.sqlite").execute("PRAGMA user_version").fetchone() == (2,)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a writer with more rights than the reader")
def test_a_reader_who_cannot_write_follows_a_writer_who_can(project, tmp_path):
    def load(x):
        with fstore.connect(
            project({"sql/v.sql": f"-- @entity id\nCREATE VIEW v AS SELECT 1 AS id, {x} AS x;"})
        ) as store:
            store.materialize(online=True)

    load(1)
    with read_only(tmp_path, FOLLOW) as reader:
        print(file=reader.stdin, flush=True)
        assert reader.stdout.readline() == "1\n"
        load(2)
        assert reader.communicate("\n")[0] == "2\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a writer with more rights than the reader")
def test_a_reader_who_cannot_upgrade_the_online_store_follows_a_writer_who_does(project, tmp_path):
    settings = '[sources.t]\npath = "t.csv"\nkey = "id"\npush = true'
    view = "-- @entity id\nCREATE VIEW v AS FROM t;"
    folder = project({"fstore.toml": settings, "t.csv": "id,x\n2,5\n", "sql/v.sql": view})
    with fstore.connect(folder) as store:
        store.materialize(online=True)
    with closing(sqlite3.connect(folder / ".fstore/online.sqlite")) as old:
        old.executescript("DROP TABLE changes; PRAGMA user_version = 1")
    with read_only(tmp_path, FOLLOW) as reader:
        print(file=reader.stdin, flush=True)
        assert reader.stdout.readline() == "None\n"
        with fstore.connect(folder) as store:
            store.push("t", [{"id": 1, "x": 2}])
        assert reader.communicate("\n")[0] == "2\n"
