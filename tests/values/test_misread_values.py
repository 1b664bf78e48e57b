"""Values that a library between the source and the view would change, if it were left to itself."""

import datetime as dt
import functools
import http.server
import threading
import uuid
from decimal import Decimal

import deltalake
import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog import load_catalog
from pyiceberg.types import LongType

import fstore
from fstore.files import remote

REFUSED = (fstore.Error, duckdb.InvalidInputException)  # a refusal that is met while fetching is DuckDB's


@pytest.fixture
def read(tmp_path):
    """The rows of a source, by default as text."""

    def read(source, query="SELECT COLUMNS(*)::VARCHAR FROM t"):
        (tmp_path / "fstore.toml").write_text(f"[sources]\nt = {source}\n")
        with fstore.connect(tmp_path) as store:
            return store.sql(query).fetchall()

    return read


@pytest.fixture
def postgres(postgres_server, read):
    def read_query(query, more="", database="postgres"):
        url = f"postgresql://tests@127.0.0.1:{postgres_server.info.port}/{database}"
        return read(f'{{ url = "{url}", query = "{query}"{more} }}')

    return read_query


def test_postgres_gives_its_text_in_any_encoding(postgres, postgres_server):
    name = f"western_{uuid.uuid4().hex}"
    postgres_server.execute(f"CREATE DATABASE {name} ENCODING 'LATIN1' TEMPLATE template0")
    assert postgres("SELECT 'Z' || chr(252) || 'rich' AS city", database=name) == [("Zürich",)]


def test_a_postgres_cursor_just_below_a_parts_edge_keeps_its_row(postgres):
    query = "SELECT * FROM (VALUES (1, 1700099999.999999::float8), (2, 1700100005)) AS t(id, epoch)"
    assert [id for id, _ in postgres(query, ', cursor = "epoch"')] == ["1", "2"]


@pytest.mark.parametrize("value", ["'{{1,2},{3,4}}'::int[]", "'{infinity}'::date[]", "'{9007199254740993}'::numeric[]"])
def test_a_postgres_array_that_would_change_is_refused(postgres, value):
    with pytest.raises(REFUSED, match="the column odd "):
        postgres(f"SELECT {value} AS odd")


def test_lakes_keep_files_with_awkward_names_apart(tmp_path, read):
    place = {"uri": f"sqlite:///{tmp_path}/lake.db", "warehouse": f"file://{tmp_path}/lake"}
    with load_catalog("lake", **place) as catalog:
        catalog.create_namespace("shop")
        table = catalog.create_table("shop.t", pa.schema({"id": pa.int64()}))
        for id, owner in enumerate(["ann@shop", "bob@shop"]):
            (tmp_path / "rows" / owner).mkdir(parents=True)
            pq.write_table(pa.table({"id": [id]}), file := tmp_path / "rows" / owner / "first week.parquet")
            table.add_files([f"file://{file}"])
        properties = ", ".join(f'{name} = "{value}"' for name, value in place.items())
        source = f'{{ iceberg = "shop.t", catalog = "lake", properties = {{ {properties} }} }}'
        assert read(source) == [("0",), ("1",)]

        table = catalog.create_table("shop.u", (rows := pa.table({"box": [{"width": 3, "depth": 7}]})).schema)
        table.append(rows)
        (tmp_path / "sql").mkdir()
        (tmp_path / "sql/v.sql").write_text("CREATE VIEW v AS SELECT box.depth AS depth FROM t;")
        read(source.replace("shop.t", "shop.u"))
        with fstore.connect(tmp_path) as store:
            store.materialize()
            table.update_schema().delete_column("box.depth").commit()
            table.update_schema().add_column(("box", "depth"), LongType()).commit()
            store.materialize()
            assert store.sql("FROM fe_stored(v)").fetchall() == [(None,)]
    deltalake.convert_to_deltalake(tmp_path / "rows/ann@shop")
    assert read('{ delta = "rows/ann@shop" }') == [("0",)]


def test_parquet_is_read_from_a_web_server_that_gives_no_ranges(tmp_path, read, monkeypatch):
    monkeypatch.setattr(remote, "SMALL_BYTES", 0)
    pq.write_table(pa.table({"x": range(1000)}), tmp_path / "a.parquet")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            assert read(f'"http://127.0.0.1:{server.server_port}/a.parquet"', "SELECT sum(x) FROM t") == [(499500,)]
        finally:
            server.shutdown()


def test_durations_in_parquet_keep_each_files_unit(tmp_path, read):
    for name, unit, count in (("1", "s", 90), ("2", "ns", 1000), ("3", "ms", -90_000_000)):
        kind = pa.duration(unit)
        inner = pa.array([{"all": [count]}], pa.struct({"all": pa.list_(kind)}))
        pq.write_table(pa.table({"waited": pa.array([count], kind), "inner": inner}), tmp_path / f"{name}.parquet")
    found = read('"*.parquet"', 'SELECT waited::VARCHAR, waited = "inner".all[1] FROM t')
    assert found == [("00:01:30", True), ("00:00:00.000001", True), ("-1 day -01:00:00", True)]
    assert read('{ path = "1.parquet", types = { waited = "BIGINT" } }', "SELECT waited FROM t") == [(90,)]
    pq.write_table(pa.table({"waited": pa.array([1], pa.duration("ns"))}), tmp_path / "4.parquet")
    with pytest.raises(REFUSED, match="the column waited has nanoseconds"):
        read('"4.parquet"')


def test_a_filter_on_parquet_sees_nan(tmp_path, read):
    pq.write_table(pa.table({"id": [1, 2], "level": [1.0, float("nan")]}), tmp_path / "a.parquet")
    assert read('"a.parquet"', "SELECT id FROM t WHERE level <= 10") == [(1,)]
    assert read('"a.parquet"', "SELECT id FROM t WHERE level > 10") == [(2,)]


def test_no_whole_number_in_parquet_is_rounded_to_a_float(tmp_path, read):
    pq.write_table(pa.table({"day": [1], "account": [2**53 + 1]}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"day": [2, 2], "account": [7.0, None]}), tmp_path / "2.parquet")
    assert read('"*.parquet"', "SELECT day FROM t") == [(1,), (2,), (2,)]
    with pytest.raises(REFUSED, match="the column account holds a number that a DOUBLE would round"):
        read('"*.parquet"')
    declared = '{ path = "*.parquet", types = { account = "BIGINT" } }'
    assert read(declared, "SELECT account FROM t") == [(2**53 + 1,), (7,), (None,)]
    pq.write_table(pa.table({"long": pa.array([10**40 + 1], pa.decimal256(50, 0))}), tmp_path / "3.pq")
    with pytest.raises(REFUSED, match="the column long holds"):
        read('"3.pq"')
    pq.write_table(pa.table({"long": pa.array([1], pa.decimal256(50, 0))}), tmp_path / "0.pq")
    with pytest.raises(REFUSED, match="the column long holds"):  # in the second of two files with one schema
        read('"*.pq"')


def test_parquet_files_that_differ_only_in_a_last_or_an_inner_column_are_read_whole(tmp_path, read):
    pq.write_table(pa.table({"id": [1], "place": [{"x": 1}]}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"id": [2], "place": [{"x": 2}], "note": ["late"]}), tmp_path / "2.parquet")
    assert read('"*.parquet"', "SELECT id, note FROM t") == [(1, None), (2, "late")]
    pq.write_table(pa.table({"id": [2], "place": [{"x": 2, "y": 3}]}), tmp_path / "2.parquet")
    assert read('"*.parquet"', "SELECT id, place.y FROM t") == [(1, None), (2, 3)]


@pytest.mark.parametrize(
    ("cells", "type", "right"),
    [
        (["2.5", r"\N"], "DOUBLE", ["2.5", None]),
        (["2024-01-15 10:00:00 +0200"], "TIMESTAMP WITH TIME ZONE", ["2024-01-15 08:00:00+00"]),
        (["2024-01-15 10:00 -05:00", "2024-01-15"], "TIMESTAMP WITH TIME ZONE",
         ["2024-01-15 15:00:00+00", "2024-01-15 00:00:00+00"]),
        (["2024-01-15T10:00:00.123456789Z"], "TIMESTAMPTZ_NS", ["2024-01-15 10:00:00.123456789+00"]),
        (["2024-01-15", "infinity"], "DATE", ["2024-01-15", "infinity"]),
        (["1.5", "-infinity"], "DOUBLE", ["1.5", "-inf"]),
        (['"a\r\nb"', "c\r", '5" disk', '"d\ne"\r'], "VARCHAR", ["a\r\nb", "c", '5" disk', "d\ne"]),
    ],
)  # fmt: skip
def test_cells_as_databases_and_logs_write_them(tmp_path, read, cells, type, right):
    (tmp_path / "a.csv").write_bytes("".join(["id,x\n", *(f"1,{cell}\n" for cell in cells)]).encode())
    assert read('"a.csv"', "SELECT typeof(x), x::VARCHAR FROM t") == [(type, text) for text in right]


def test_a_long_decimal_in_json_keeps_its_digits(tmp_path, read):
    (tmp_path / "a.jsonl").write_text(
        '{"note": "1234567890.1234567890", "x": 1234567890123456789.123, "y": 0.30000000000000004}'
    )
    found = read('{ path = "a.jsonl", types = { x = "DECIMAL(30, 3)" } }', "FROM t")
    assert found == [("1234567890.1234567890", Decimal("1234567890123456789.123"), 0.1 + 0.2)]


def test_a_workbooks_only_data_may_be_on_a_hidden_sheet(tmp_path, read):
    book = openpyxl.Workbook()
    book.save(tmp_path / "blank.xlsx")
    with pytest.raises(fstore.Error, match=r"blank\.xlsx is empty"):
        read('"blank.xlsx"')
    hidden = book.create_sheet("data")
    hidden.sheet_state = "hidden"
    for row in (["id", "x"], [1, 2]):
        hidden.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read('"a.xlsx"') == [("1", "2")]


SPANS = [dt.timedelta(days=45, hours=3), dt.timedelta(minutes=-15), None]


@pytest.mark.parametrize("frame", [pd.DataFrame, polars.DataFrame, pa.table, lambda x: pa.table(x).to_pylist()])
def test_a_duration_is_days_and_hours_from_any_frame(store, frame):
    store.register("t", frame({"waited": SPANS}))
    store.sql("CREATE VIEW v AS SELECT waited::VARCHAR FROM t")
    right = [("45 days 03:00:00",), ("-00:15:00",), (None,)]
    assert store.sql("FROM v").fetchall() == store.apply("v", [{"waited": span} for span in SPANS]).fetchall() == right


def test_pandas_keeps_zoned_nanoseconds_and_long_whole_numbers(store):
    store.register("t", pd.DataFrame({"sent": pd.to_datetime(["2024-01-01 02:00:00.000000001+02:00", None])}))
    assert store.sql("SELECT sent::VARCHAR FROM t").fetchall() == [("2024-01-01 00:00:00.000000001+00",), (None,)]
    with pytest.raises(fstore.Error, match="account holds fractions and 9007199254740993"):
        store.register("t", pd.DataFrame({"account": pd.Series([2**53 + 1, 0.5], dtype=object)}))


@pytest.mark.parametrize(
    ("given", "right"),
    [
        ([dt.date(2024, 1, 1), dt.datetime(2024, 1, 2, 10, 30)], ["2024-01-01 00:00:00", "2024-01-02 10:30:00"]),
        ([np.datetime64("2024-01-02T09:40"), pd.NaT], ["2024-01-02 09:40:00", None]),
        ([dt.datetime(2024, 1, 1), pd.Timestamp(1)], ["2024-01-01 00:00:00", "1970-01-01 00:00:00.000000001"]),
        ([dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=2)))],
         ["2024-01-01 00:00:00+00", "2023-12-31 22:00:00+00"]),
        ([[dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 1)], None],
         ["['2024-01-01 00:00:00', '2024-01-01 01:00:00']", None]),
        ([2**70, pd.NA], [str(2**70), None]),
    ],
)  # fmt: skip
def test_no_value_in_dicts_is_cut_to_the_first_ones_type(store, given, right):
    store.register("t", [{"x": value} for value in given])
    assert [text for (text,) in store.sql("SELECT x::VARCHAR FROM t").fetchall()] == right


@pytest.mark.parametrize(
    "strategy", ["'quantile'", "'uniform'", "'kmeans'", "'tree', target := y", "'optimal', target := y"]
)
def test_a_column_of_only_special_codes_gets_their_bins(store, strategy):
    store.register("t", pa.table({"x": pa.array([-999.9, -8] * 4, pa.float32()), "y": [0, 1, 1, 0] * 2}))
    store.sql(f"CREATE VIEW v AS SELECT fe_bin(x, special := [-999.9, -8], strategy := {strategy}) FROM t")
    assert store.sql("FROM v").fetchall() == [(-2,), (-3,)] * 4
    assert store.apply("v", [{"x": 5, "y": 0}, {"x": -999.9, "y": 0}]).fetchall() == [(0,), (-2,)]


@pytest.mark.parametrize("operator", ["fe_impute(x", "fe_impute_knn(x, n_neighbors := 2", "fe_impute_iterative(x"])
def test_a_float_meets_the_marker_or_edge_that_it_prints_as(store, operator):
    store.register(
        "t", pa.table({"x": pa.array([-999.9, 1, 2], pa.float32()), "y": pa.array([0.1, 0.7, 0.9], pa.float32())})
    )
    store.sql(
        f"CREATE VIEW v AS SELECT {operator}, missing_values := -999.9), fe_bin(y, edges := [0, 0.1, 0.7, 1]) FROM t"
    )
    assert store.sql("FROM v").fetchall() == [(1.5, 1), (1, 2), (2, 2)]


def test_state_and_arguments_keep_months_and_nanoseconds(store):
    store.sql("""
        CREATE TABLE t AS
        FROM (VALUES (INTERVAL 1 MONTH, '2024-01-01 00:00:00.000000001'::TIMESTAMP_NS), (NULL, NULL)) r(term, seen);
        -- @param usual = INTERVAL 2 MONTH
        CREATE VIEW v AS
        SELECT fe_agg(term, func := 'max') AS a, fe_impute(term) AS b, fe_impute(term, fill_value := $usual) AS c,
               fe_agg(seen, func := 'min') AS d, fe_impute(seen) AS e FROM t""")
    fine = "2024-01-01 00:00:00.000000001"
    assert store.sql("SELECT COLUMNS(*)::VARCHAR FROM v").fetchall()[1] == (
        "1 month",
        "1 month",
        "2 months",
        fine,
        fine,
    )


def test_tables_of_one_name_in_two_schemas_are_told_apart(store):
    store.sql("""CREATE SCHEMA a; CREATE TABLE a.u AS SELECT 1 AS x, 2 AS p;
                 CREATE SCHEMA b; CREATE TABLE b.u AS SELECT 3 AS x, 4 AS q""")
    for at, query in enumerate(
        [
            "SELECT a.u.x AS first, b.u.x AS second FROM a.u, b.u",
            "SELECT * EXCLUDE (a.u.x) FROM a.u JOIN b.u ON a.u.p < b.u.q",
            "FROM a.u, memory.b.u SELECT memory.a.u.x, q",
        ]
    ):
        assert store.sql(f"CREATE VIEW v{at} AS {query}; FROM v{at}").fetchall() == store.sql(query).fetchall()


def test_a_first_view_makes_a_feature_of_a_time_of_day(tmp_path, cli):
    lines = (f"{i},{8 + i % 10:02}:{i:02}:00,{i % 2}\n" for i in range(60))
    (tmp_path / "visits.csv").write_text("id,arrived,bought\n" + "".join(lines))
    cli("init", tmp_path / "shop", "--from", tmp_path / "visits.csv", "--label", "bought")
    with fstore.connect(tmp_path / "shop") as store:
        assert store.fit("features").features == ["arrived"]
