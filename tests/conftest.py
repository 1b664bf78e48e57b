import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest
from click.testing import CliRunner
from hypothesis import settings

import fstore
from fstore.cli import main
from servers import free_port, lacking

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


@pytest.fixture
def store():
    with fstore.connect() as opened:
        yield opened


@pytest.fixture
def project(tmp_path):
    """Write files into a project's folder, and return the folder: `project({"sql/v.sql": "..."})`."""

    def write(files):
        for name, text in files.items():
            path = tmp_path / "project" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        return tmp_path / "project"

    return write


@pytest.fixture
def cli(tmp_path):
    """Run `fstore -p <the project fixture's folder> ...` in this process, and check its exit status."""

    def run(*arguments, status=0, **options):
        words = ["-p", str(tmp_path / "project"), *map(str, arguments)]
        result = CliRunner().invoke(main, words, catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture(scope="session")
def postgres_server():
    """A PostgreSQL of our own on loopback, whose collation and time zone are not DuckDB's."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    if not (initdb := next(filter(None, found), None)):
        lacking("PostgreSQL")
    programs, user = Path(initdb).resolve().parent, "nobody" if os.geteuid() == 0 else None
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="fstore-postgres-") as folder:
        if user:  # PostgreSQL refuses to run as root
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run(
            "initdb",
            "-U",
            "tests",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "-N",
            "--locale=C",
            "--locale-provider=icu",
            "--icu-locale=en",
        )
        rules = Path(folder, "data/pg_hba.conf")  # a user named reader needs a password
        rules.write_text("host all reader 127.0.0.1/32 scram-sha-256\n" + rules.read_text())
        options = f"-h 127.0.0.1 -p {port} -k '' -F -c TimeZone=Asia/Kathmandu -c jit=off"
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", options, "start")
        try:
            with psycopg.connect(host="127.0.0.1", port=port, user="tests", dbname="postgres", autocommit=True) as db:
                yield db
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")
