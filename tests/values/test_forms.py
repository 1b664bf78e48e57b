"""Every value has one form in Python, which goes back to DuckDB unchanged."""

import duckdb
import pyarrow as pa
import pytest

from edges import EDGES, edge_rows
from fstore import values
from fstore.files import write
from fstore.values.forms import for_function


@pytest.fixture(scope="module")
def connection():
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute("SET TimeZone = 'UTC'").fetchall()
        yield connection


def texts(connection, query):
    return connection.sql(f"SELECT typeof(x), x::VARCHAR FROM ({query})").fetchall()


@pytest.mark.parametrize("type", EDGES)
def test_a_value_goes_through_python_and_back(connection, type):
    expected = texts(connection, edge_rows(type))
    fetched = [x for _, x in values.fetch(connection, edge_rows(type))]
    assert repr(list(map(values.reader(type), fetched))) == repr(fetched)
    if "BLOB" not in type:
        assert repr([values.reader(type)(text) for _, text in expected]) == repr(fetched)

    table = pa.table({"x": values.to_array(fetched, type)})
    connection.register("sent", values.from_bytes(values.to_bytes(table)))
    assert texts(connection, f"SELECT {values.select_list({'x': type})} FROM sent") == expected

    name = f"given_{list(EDGES).index(type)}"
    encode, returns = for_function(type), connection.sqltype(type)
    connection.create_function(name, lambda at: encode(fetched[at]), ["BIGINT"], returns, null_handling="special")
    assert texts(connection, f"SELECT {name}(range) AS x FROM range({len(fetched)})") == expected


@pytest.mark.parametrize("type", EDGES)
def test_a_value_goes_through_parquet_and_back(connection, type, tmp_path):
    for at in range(len(EDGES[type])):
        query = f"FROM ({edge_rows(type)}) WHERE id = {at} OR x IS NULL"
        write(connection, query, tmp_path / "a.parquet")
        back = f"SELECT {values.select_list({'x': type})} FROM '{tmp_path}/a.parquet'"
        assert texts(connection, back) == texts(connection, query)
