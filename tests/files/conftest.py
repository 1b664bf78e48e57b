from pathlib import Path

import duckdb
import pytest

from fstore.files import Reader, Source


@pytest.fixture(scope="module")
def database():
    with duckdb.connect(config={"threads": 2}) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        yield connection


@pytest.fixture
def reader(database, tmp_path):
    yield Reader(database, tmp_path)
    database.execute("DROP SCHEMA IF EXISTS fstore_internal CASCADE")


@pytest.fixture
def save(tmp_path):
    """Write a file below the reader's root."""

    def save(name: str, content: str | bytes) -> Path:
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def load(reader):
    """Read a source as ({column: type}, rows)."""

    def load(source: Source | str, fitted=None):
        relation = reader.connection.sql(reader.select(Source(source) if isinstance(source, str) else source, fitted))
        return dict(zip(relation.columns, map(str, relation.types), strict=True)), relation.fetchall()

    return load


@pytest.fixture
def read(save, load):
    """Read CSV text with the given options."""

    def read(content: str | bytes, fitted=None, **options):
        save("rows.csv", content)
        return load(Source.from_setting("rows", {"path": "rows.csv", **options}), fitted)

    return read
