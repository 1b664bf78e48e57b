"""A row gives the same features alone, in any batch and in any form, and compiled."""

import csv
import datetime as dt
import uuid
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fstore

FEATURES = """
    k // 2 AS half, k::VARCHAR AS spelt, small % 2 AS odd, rate > 0.1 AS high, (price * 3)::VARCHAR AS thrice,
    day::VARCHAR AS dated, nanosecond(seen) AS fine, fe_scale(k) AS scaled, fe_label(small) AS label"""
VIEWS = {
    "plain": f"SELECT id, {FEATURES} FROM t",
    "filtered": f"SELECT id, {FEATURES} FROM t WHERE k // 2 <> 1",
    "stacked": "SELECT id, half * 2 AS even, name FROM plain LEFT JOIN names ON half = number",
    "history": "SELECT id, k // 2 AS half, visits_30d FROM fe_history(t, visits, as_of := seen) WHERE small // 2 < 9",
}
VALUES = {
    "k": [3, 2, 3.0, 2.5, -7, None, 2**40, 1e30, "5", float("nan"), np.int8(7)],
    "small": [1, 3, 1.5, 300, True, None],
    "rate": [0.1, 1 / 3, 0.1000000001, 0, None],
    "price": [1.5, Decimal("0.10"), 1.505, 2, "2.25", None],
    "day": [
        dt.date(2024, 1, 2),
        "2024-01-03",
        dt.datetime(2024, 1, 2, 10, 30),
        np.datetime64("2024-01-04"),
        "infinity",
    ],
    "seen": [
        dt.datetime(2024, 1, 9),
        "2024-01-09T10:00:00.123456789+02:00",
        pd.Timestamp("2024-01-09 10:00:00.000000001"),
        np.datetime64("2024-01-09T09:40"),
        dt.date(2024, 1, 9),
    ],
}
ROWS = st.lists(
    st.fixed_dictionaries({name: st.sampled_from(options) for name, options in VALUES.items()}), min_size=2, max_size=4
)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("apart")
    (folder / "fstore.toml").write_text("")
    with fstore.connect(folder) as store:
        store.sql("""
            CREATE TABLE t AS
            SELECT i AS id, i AS k, i::TINYINT AS small, (i / 10)::FLOAT AS rate, (i / 4)::DECIMAL(4, 2) AS price,
                   DATE '2024-01-01' + i::INT AS day, TIMESTAMP '2024-01-01' + to_days(i::INT) AS seen
            FROM range(6) r(i);
            CREATE TABLE names AS SELECT i AS number, 'n' || i AS name FROM range(3) r(i);
            CREATE TABLE events AS SELECT id % 2 AS id, seen FROM t;
            -- @entity id
            -- @timestamp seen
            -- @window 30 days
            CREATE VIEW visits AS SELECT id, count(*) AS visits FROM events GROUP BY id""")
        for name, query in VIEWS.items():
            store.sql(f"CREATE VIEW {name} AS {query}")
        store.materialize(online=True, as_of="2024-01-08")
        yield store


def features(store, view, rows):
    return store.apply(view, rows).fetchall()


@pytest.mark.filterwarnings("ignore::fstore.Notice")
@pytest.mark.parametrize("view", VIEWS)
@settings(max_examples=8)
@given(rows=ROWS)
def test_dicts_give_the_same_alone_in_a_batch_and_compiled(fitted, view, rows):
    rows = [{"id": id, **row} for id, row in enumerate(rows)]
    alone = [found for row in rows for found in features(fitted, view, [row])]
    assert features(fitted, view, rows) == alone
    compiled = fitted.compile(view)
    for answers in (compiled.many(rows), map(compiled, rows)):
        assert [tuple(answer.values()) for answer in answers if answer] == alone


@pytest.mark.filterwarnings("ignore::fstore.Notice")
@pytest.mark.parametrize("view", VIEWS)
def test_frames_and_files_give_what_each_row_gives_alone(fitted, view, tmp_path):
    numbers = {"k": [3, 2.5, 7, None, 2.0**40], "small": [3, 3, 1.5, 300, 1], "rate": [0.1, 1 / 3, 0.2, None, 1]}
    days = [dt.datetime(2024, 1, 9, hour) for hour in (0, 0, 10, 0, 0)]
    table = pa.table({"id": range(5), **numbers, "price": [1.5, 1.505, 2, 0.1, None], "day": days, "seen": days})
    alone = [found for row in table.to_pylist() for found in features(fitted, view, [row])]
    with (tmp_path / "new.csv").open("w", newline="") as file:
        csv.writer(file).writerows([table.column_names, *map(dict.values, table.to_pylist())])
    for rows in (table, table.to_pandas(), tmp_path / "new.csv"):
        assert features(fitted, view, rows) == alone
    assert fitted.sql(f"FROM fe_apply({view}, '{tmp_path}/new.csv')").fetchall() == alone


def test_a_whole_number_stays_whole_beside_a_fraction(store):
    store.sql(
        "CREATE TABLE t AS SELECT 1::BIGINT AS k; CREATE VIEW v AS SELECT k // 2 AS half, k::VARCHAR AS own FROM t"
    )
    assert features(store, "v", [{"k": 3}, {"k": 2.5}]) == [(1, "3"), (1.25, "2.5")]
    transformer = store.transformer("v").fit(pd.DataFrame({"k": [1, 2]})).set_output(transform="pandas")
    assert transformer.transform(pd.DataFrame({"k": [3, 2.5]})).half.tolist() == [1, 1.25]
    assert features(store, "v", [{"k": 2**53 + 1}, {"k": 2.5}])[0] == (2**52, "9007199254740993")
    with pytest.raises(duckdb.InvalidInputException, match="other rows make half DOUBLE, which would round"):
        features(store, "v", [{"k": 2**60 + 2}, {"k": 2.5}])


def test_a_fraction_in_a_source_changes_no_other_row_and_is_never_rounded(project):
    views = """
        -- @entity id
        CREATE VIEW halves AS SELECT id, k, k // 2 AS half FROM t;
        -- @entity id
        CREATE VIEW large AS SELECT id, k > 2 AS is_large FROM t;
        CREATE VIEW total AS SELECT sum(k // 2) AS n FROM t;"""
    folder = project({"fstore.toml": '[sources]\nt = "t"', "t/1.csv": "id,k\n1,3\n", "sql/v.sql": views})
    with fstore.connect(folder) as store:
        store.materialize(online=True)
        right = [(1, 3, 1)]
        for day, k, half in ((2, 2.6, 1.3), (3, 5, 2)):
            project({f"t/{day}.csv": f"id,k\n{day},{k}\n"})
            right.append((day, k, half))
            store.materialize("halves")
            store.save_dataset(f"day{day}", "halves")
            for table in ("halves", "fe_stored(halves)", f"fe_dataset('day{day}')"):
                assert store.sql(f"FROM {table}").fetchall() == right
        store.materialize("large", online=True)
        assert store.online("large", [{"id": 2}]) == [{"id": 2, "is_large": True}]
        with pytest.raises(fstore.Error, match=r"the online store cannot hold k, which was BIGINT at fit.*--refit"):
            store.materialize("halves", online=True)
        with pytest.raises(fstore.Error, match="k of t was BIGINT at fit, and now needs DOUBLE"):
            store.materialize("total")
        store.materialize(refit=True, online=True)
        assert store.online("halves", [{"id": 2}]) == [{"id": 2, "k": 2.6, "half": 1.3}]


GIVEN = [2.0, 2.5, True, "2.5", "1e2", "x", 2**63, 1e300, float("inf"), Decimal("1.555"), uuid.UUID(int=1), [0.1]]
GIVEN += ["2024-01-01 10:00:00+02", "2024-01-01T10:00:00.1234567", dt.date(2024, 1, 1), dt.timedelta(1), {"a": 1.5}]


@pytest.mark.parametrize(
    "type", ["TINYINT", "FLOAT", "DECIMAL(4,2)", "BOOLEAN", "VARCHAR", "DATE", "TIMESTAMPTZ", "TIME", "FLOAT[]"]
)
def test_a_dict_a_frame_and_compiled_code_take_and_refuse_the_same_values(store, type):
    store.sql(f"CREATE TABLE t AS SELECT NULL::{type} AS x; CREATE VIEW v AS SELECT x::VARCHAR AS spelt FROM t")
    compiled = store.compile("v")
    ways = (
        lambda row: features(store, "v", [row]),
        lambda row: features(store, "v", pa.Table.from_pylist([row]) if row["x"] != 2**63 else [row]),
        lambda row: [(compiled(row)["spelt"],)],
    )
    for value in GIVEN:
        found = []
        for way in ways:
            try:
                found.append(way({"x": value}))
            except fstore.Error as error:
                found.append("x was" in str(error) or str(error))
        assert found[0] == found[1] == found[2], value
