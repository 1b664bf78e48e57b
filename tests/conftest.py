import pytest
from click.testing import CliRunner
from hypothesis import settings

import fstore
from fstore.cli import main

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
