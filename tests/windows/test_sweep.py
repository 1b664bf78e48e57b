"""The sweep and the flat SELECT, held to the general route."""

import pytest

import fstore
from fstore.windows import view

pytestmark = pytest.mark.filterwarnings("ignore:.*holds NaN")
TAGS = "-- @entity k\n-- @timestamp ts\n"
TABLES = """
    CREATE TABLE e AS
    SELECT i % 3 AS k, TIMESTAMP '2024-05-01' + to_minutes((hash(i) % 90)::INTEGER) AS ts,
           ts + to_minutes((hash(i, 1) % 20)::INTEGER) AS seen,
           nullif(hash(i, 2) % 40, 7)::INTEGER - 20 AS n, n / 7 AS x, (x / 3)::FLOAT AS single,
           x::DECIMAL(9, 2) AS price, DATE '2024-01-01' + n AS day, (ts + to_microseconds(n))::TIMESTAMPTZ AS zoned,
           n::VARCHAR AS name, n > 0 AS flag,
           ['NaN', 'inf', '-inf', '1e308', '-1e308', '0.5', '-2'][abs(n) % 8]::DOUBLE AS edge,
           [9223372036854775807, -9223372036854775807, 9007199254740993][abs(n) % 4] AS big
    FROM range(240) t(i);
    CREATE TABLE asked AS SELECT i % 5 AS k, TIMESTAMP '2024-05-01' + to_minutes(i) AS t FROM range(0, 120, 2) t(i)"""
COLUMNS = ["n", "x", "single", "price", "day", "zoned", "name", "flag", "edge", "big"]
QUANTILES = [
    *(f"median({x})" for x in COLUMNS),
    *(f"quantile_disc({x}, 0.7)" for x in COLUMNS),
    *(f"quantile_cont({x}, {share})" for x in ("n", "x", "edge", "big") for share in ("0.1", "1")),
    "percentile_cont(0.75) WITHIN GROUP (ORDER BY x) FILTER (WHERE flag)",
    "min(edge)",
    "max(edge)",
]


def joined(tags, calls):
    items = ", ".join(f"{call} AS f{at}" for at, call in enumerate(calls))
    with fstore.connect() as store:
        store.sql(f"{TABLES};\n{TAGS}{tags}\nCREATE VIEW f AS SELECT k, {items} FROM e GROUP BY k")
        rows = store.sql("FROM fe_history(asked, f, as_of := t)")
        return rows.types, [value for row in rows.fetchall() for value in row], rows.sql_query()


@pytest.mark.parametrize("tags", ["-- @window 4 minutes, all", "-- @window 30 minutes, 4 rows\n-- @created seen"])
def test_quantiles_and_extremes_are_duckdbs(monkeypatch, tags):
    types, swept, query = joined(tags, QUANTILES)
    assert "no_events" not in query
    monkeypatch.setattr(view, "quantile", lambda *arguments: None)
    monkeypatch.setattr(view, "tuned", lambda *arguments: None)
    general_types, general, query = joined(tags, QUANTILES)
    assert "fstore_udf" not in query
    assert types == general_types
    assert swept == [pytest.approx(x, rel=1e-12, abs=1e-12, nan_ok=True) if type(x) is float else x for x in general]


def test_features_read_the_key_and_each_other_within_a_window(store):
    store.sql(f"""{TABLES};\n{TAGS}-- @window 10 minutes, all
        CREATE VIEW f AS
        SELECT k, count(*) AS seen, sum(n) AS total, 2 * seen AS twice, twice + k AS more, max(n) + k AS most
        FROM e GROUP BY k""")
    rows = store.sql("FROM fe_history(asked, f, as_of := t) WHERE seen_10m > 0").to_arrow_table().to_pylist()
    assert any(row["seen_10m"] < row["seen_all"] for row in rows)
    for row in rows:
        assert (row["more_10m"], row["more_all"]) == (2 * row["seen_10m"] + row["k"], 2 * row["seen_all"] + row["k"])
    assert max(row["most_all"] - row["k"] for row in rows) == 19


def test_a_feature_cannot_read_another_by_its_suffix(store):
    with pytest.raises(fstore.Error, match="seen_all is not in GROUP BY"):
        store.sql(f"""{TABLES};\n{TAGS}-- @window all
            CREATE VIEW f AS SELECT k, count(*) AS seen, seen_all + 1 AS more FROM e GROUP BY k""")
