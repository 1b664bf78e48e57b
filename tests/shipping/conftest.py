import duckdb
import pytest

from fstore.shipping.export import exported
from fstore.shipping.formatting import formatted
from fstore.shipping.postgres.values import ZONED, type_of


class StockDuckDB:
    dialect = "duckdb"

    def __init__(self):
        self.connection = duckdb.connect()
        self.connection.execute("SET TimeZone = 'UTC'")

    def load(self, name, relation):
        self.connection.register(name, relation.to_arrow_table())

    def run(self, sql):
        table = self.connection.sql(sql).to_arrow_table()
        return table.column_names, [tuple(row.values()) for row in table.to_pylist()]


class Postgres:
    dialect = "postgres"

    def __init__(self, connection):
        self.connection = connection
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")

    def load(self, name, relation):
        types = ["timestamptz" if str(type) == ZONED else type_of(str(type)) for type in relation.types]
        columns = (
            f'"{column.replace(chr(34), chr(34) * 2)}" {type}'
            for column, type in zip(relation.columns, types, strict=True)
        )
        self.connection.execute(f'CREATE TABLE "{name}" ({", ".join(columns)})')
        with self.connection.cursor().copy(f'COPY "{name}" FROM STDIN') as copy:
            for row in relation.fetchall():
                copy.write_row(row)

    def run(self, sql):
        cursor = self.connection.execute(sql)
        return [column.name for column in cursor.description], cursor.fetchall()


@pytest.fixture
def postgres(postgres_server):
    return Postgres(postgres_server)


@pytest.fixture(params=["duckdb", "postgres"])
def target(request):
    """A database that has never heard of fstore."""
    return StockDuckDB() if request.param == "duckdb" else request.getfixturevalue("postgres")


@pytest.fixture
def export():
    return lambda store, view, dialect: formatted(exported(store._session, store.version(view), dialect))


@pytest.fixture
def agree(export):
    """Check that a view's export gives the columns and, in any order, the rows of a relation."""

    def plain(value):
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return "NaN" if value != value else value

    def key(row):
        return [f"{value + 0.0:.6e}" if isinstance(value, float) else str(value).partition("+")[0] for value in row]

    def check(store, view, target, expected):
        names, rows = target.run(export(store, view, target.dialect))
        assert names == expected.columns
        wanted = [plain(list(row.values())) for row in expected.to_arrow_table().to_pylist()]
        assert len(rows) == len(wanted) > 0
        for row, other in zip(sorted(map(plain, rows), key=key), sorted(wanted, key=key), strict=True):
            for name, value, right in zip(names, row, other, strict=True):
                assert value == (pytest.approx(right, rel=1e-11) if isinstance(right, float) else right), (name, row)

    return check


@pytest.fixture
def nan_reaches_sql(monkeypatch):
    """A source's NaN is not read as NULL, so it can stand for one that the SQL computes."""
    monkeypatch.setattr("fstore.views.learning.reading_nan_as_null", lambda view, *_: view)
