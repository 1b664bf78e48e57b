import duckdb
import pytest

from fstore.rows import SourceRows
from fstore.state.state import State


@pytest.fixture
def new_reader(tmp_path):
    """Make a reader as another process would: it shares only the cache folder."""
    connections = []

    def make(plugins=()):
        connections.append(duckdb.connect(config={"threads": 2}))
        connections[-1].execute("SET TimeZone = 'UTC'")
        return SourceRows(connections[-1], tmp_path, plugins, State(tmp_path / ".fstore"))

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
