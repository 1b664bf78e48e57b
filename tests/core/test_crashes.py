"""Real processes, stopped at each step of writing."""

import signal
import sqlite3
import subprocess
import sys

import pytest

import fstore

FILES = {
    "fstore.toml": '[sources]\nt = "t.csv"\n',
    "t.csv": "x\n0\n10\n",
    "sql/v.sql": "CREATE VIEW v AS SELECT fe_minmax(x), i FROM t, range(20000) r(i) ORDER BY ALL",
}
STOPPED_AFTER = """
import importlib, os, sys
from fstore.cli import main

module, *path, name = sys.argv[1].split(":")
owner = importlib.import_module(module)
for step in path:
    owner = getattr(owner, step)
original = getattr(owner, name)

def stopped(*arguments, **named):
    result = original(*arguments, **named)
    os.kill(os.getpid(), int(sys.argv[2]))
    return result

setattr(owner, name, stopped)
main(sys.argv[3:])
"""
FITTING = "fstore.engine.scans:Scan:answer"
WRITING = "os:fsync"
WRITTEN = "pathlib:Path:replace"
STORING = "fstore.state.catalog:Catalog:add"
SWITCHING = "fstore.state.catalog:Catalog:make_current"


@pytest.fixture
def folder(project, cli):
    """A project that is materialised, and whose source has grown since."""
    folder = project(FILES)
    cli("materialize")
    (folder / "t.csv").write_text("x\n0\n10\n40\n")
    return folder


def state(folder):
    with fstore.connect(folder) as store:
        stored = store.sql("SELECT DISTINCT x FROM fe_stored(v) ORDER BY x").fetchall()
        return store.sql("SELECT ref, current FROM fe_versions()").fetchall(), [x for (x,) in stored]


BEFORE = ([("v@1", True)], [0, 1])
AFTER = ([("v@1", False), ("v@2", True)], [0, 0.25, 1])


@pytest.mark.parametrize(
    ("command", "step", "how"),
    [
        *(("materialize --refit", step, signal.SIGKILL) for step in (FITTING, WRITING, WRITTEN, STORING, SWITCHING)),
        *(("materialize --refit", step, signal.SIGINT) for step in (WRITING, SWITCHING)),
        ("fit", SWITCHING, signal.SIGKILL),
        ("fit", STORING, signal.SIGINT),
    ],
)
def test_a_stopped_run_leaves_the_last_good_state_and_the_next_cleans_up(folder, cli, command, step, how):
    arguments = [sys.executable, "-c", STOPPED_AFTER, step, str(int(how)), *command.split()]
    stopped = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
    assert stopped.returncode == (-how if how == signal.SIGKILL else 1)
    assert "Traceback" not in stopped.stderr
    assert state(folder) == BEFORE
    cli("materialize", "--refit")
    assert state(folder) == AFTER
    assert len(list((folder / ".fstore/data").iterdir())) == 2


@pytest.mark.parametrize("command", ["materialize --refit", "fit"])
def test_a_full_disk_leaves_the_last_good_state(folder, cli, command):
    """A limit on the size of files makes writes fail as they do on a full disk."""
    room = 40_000 if command != "fit" else 1_000
    limited = (
        f"import resource, sys, fstore.cli; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room})); "
        "fstore.cli.main()"
    )
    failed = subprocess.run(
        [sys.executable, "-B", "-c", limited, *command.split()], cwd=folder, capture_output=True, text=True
    )
    assert failed.returncode == 1
    [message] = failed.stderr.splitlines()
    assert "room" in message
    assert state(folder) == BEFORE
    assert len(list((folder / ".fstore/data").iterdir())) == 1


def test_the_spill_folder_of_a_dead_process_is_removed(folder, cli):
    dead = subprocess.Popen([sys.executable, "-c", ""])
    dead.wait()
    (folder / f".fstore/spill-{dead.pid}-0").mkdir()
    cli("materialize")
    assert not list(folder.glob(".fstore/spill-*"))


def test_two_writers_both_finish(project):
    folder = project(FILES)
    command = [sys.executable, "-m", "fstore", "materialize"]
    writers = [subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    outcomes = sorted(writer.communicate()[1].splitlines()[-1].partition(" in ")[0] for writer in writers)
    assert outcomes == ["v@1: 40,000 rows", "v@1: up to date"]
    assert state(folder) == BEFORE


def change_catalogue(folder, sql):
    with sqlite3.connect(folder / ".fstore/catalog.sqlite") as connection:
        connection.execute(sql)
    connection.close()


def test_damaged_state_is_refused(folder, cli):
    change_catalogue(folder, "UPDATE versions SET calls = CAST(replace(calls, '10.0', '11.0') AS BLOB)")
    assert "state of v@1 is damaged" in cli("apply", "v", folder / "t.csv", status=1).stderr


def test_a_damaged_catalogue_is_refused_and_its_data_left_alone(folder, cli):
    (folder / ".fstore/catalog.sqlite").write_bytes(b"not a database" * 100)
    assert "catalogue is damaged" in cli("materialize", status=1).stderr
    assert len(list((folder / ".fstore/data").iterdir())) == 1


def test_a_damaged_materialisation_is_named(folder, cli):
    [file] = (folder / ".fstore/data").iterdir()
    file.write_bytes(file.read_bytes()[:100])
    assert file.name in cli("sql", "FROM fe_stored(v)", status=1).stderr


def test_a_catalogue_from_a_newer_release_is_refused(folder, cli):
    change_catalogue(folder, "PRAGMA user_version = 999")
    assert "newer release" in cli("list", status=1).stderr
