import warnings

import pytest


@pytest.fixture
def shop(store):
    """A store with 600 sales, whose columns have nothing to do with one another, and a way to define the view `v`."""
    store.sql("""
        CREATE TABLE t AS
        SELECT i AS id, i % 30 AS k, TIMESTAMP '2024-01-01' + to_hours(i) AS ts, (hash(i) % 10007) / 100 AS x,
               (hash(i, 1) % 9973) / 10 AS price, ['a', 'b', 'c'][(hash(i, 2) % 3 + 1)::INT] AS c,
               (hash(i, 3) % 4 = 0)::INT AS y
        FROM range(600) r(i)""")
    with warnings.catch_warnings(action="ignore"):
        yield store
