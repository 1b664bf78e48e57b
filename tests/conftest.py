import os
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

import fstore
from fstore.cli import main
from servers import DUMMY_AWS, PostgresServer, redis_server, s3_server

os.environ["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"  # see fstore/cluster/local.py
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
def own_postgres():
    with PostgresServer("-F") as server:
        yield server


@pytest.fixture(scope="session")
def postgres_server(own_postgres):
    """A connection to a PostgreSQL of our own."""
    with own_postgres.connect() as connection:
        yield connection


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis")) as url:
        yield url


@pytest.fixture(scope="session")
def s3_endpoint():
    with s3_server() as url:
        yield url


@pytest.fixture
def bucket_url(s3_endpoint, monkeypatch):
    """That of a new bucket, for this process and those that it starts."""
    import s3fs

    for name, value in (DUMMY_AWS | {"AWS_ENDPOINT_URL": s3_endpoint}).items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    s3fs.S3FileSystem().mkdir(name := uuid.uuid4().hex)
    yield f"s3://{name}"
    s3fs.S3FileSystem.clear_instance_cache()


@dataclass
class Team:
    catalog: str
    data: Path | str
    redis_url: str
    prefix: str

    @property
    def store(self):
        """The section [store] of fstore.toml."""
        return f'[store]\ncatalog = "{self.catalog}"\ndata = "{self.data}"\n'

    @property
    def online(self):
        return f'[online]\nurl = "{self.redis_url}"\nprefix = "{self.prefix}"\n'

    @property
    def settings(self):
        return self.store + self.online


@pytest.fixture
def team(own_postgres, postgres_server, redis_url, tmp_path_factory):
    """An empty team store. Add `team.settings` to fstore.toml. Its data is in a folder, unless that is changed."""
    postgres_server.execute(f"CREATE DATABASE {(name := f'team_{uuid.uuid4().hex}')}")
    yield Team(own_postgres.url(name), tmp_path_factory.mktemp("data"), redis_url, name)
    postgres_server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["embedded", "team"])
def store_settings(request):
    """Text for fstore.toml that chooses each kind of store in turn."""
    return request.getfixturevalue("team").settings if request.param == "team" else ""
