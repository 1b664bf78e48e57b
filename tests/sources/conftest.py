import duckdb
import pytest

from fstore.files import Reader


@pytest.fixture
def new_reader(tmp_path):
    """Make a reader as another process would: it shares only the cache folder."""
    connections = []

    def make(plugins=()):
        connections.append(duckdb.connect(config={"threads": 2}))
        connections[-1].execute("SET TimeZone = 'UTC'")
        return Reader(connections[-1], tmp_path, plugins, tmp_path / ".fstore/cache")

    yield make
    for connection in connections:
        connection.close()


@pytest.fixture
def reader(new_reader):
    return new_reader()


@pytest.fixture
def rows(reader):
    return lambda source, *arguments, **options: reader.connection.sql(
        reader.select(source, *arguments, **options)
    ).fetchall()
