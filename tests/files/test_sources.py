import os
import shutil
from datetime import date, datetime

import duckdb
import openpyxl
import pytest

from fstore.api.errors import Error, Warning
from fstore.files import Reader, Source, is_file_name, write


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (3, "give either a path"),
        ({"header": False}, "give either a path"),
        ({"database": "a.duckdb"}, "database and table go together"),
        ({"path": "a.data", "table": "t"}, "database and table go together"),
        ({"path": "a.csv", "delimeter": ";"}, "Did you mean delimiter"),
        ({"path": "a.csv", "skip": True}, "skip must be a number"),
        ({"path": "a.csv", "columns": ["a", "A"]}, "distinct names"),
        ({"path": "a.csv", "encoding": "klingon"}, "encoding must be"),
        ({"path": "a.csv", "date_format": "dd/mm/yyyy"}, "date_format must be"),
        ({"path": "a.csv", "decimal": ",", "thousands": ","}, "are both"),
        ({"path": "a.csv", "types": {"a": "VARCHR"}}, "Did you mean VARCHAR"),
        ({"path": "a.parquet", "sheet": "x"}, "sheet is for xlsx"),
    ],
)
def test_bad_settings(setting, message):
    with pytest.raises(Error, match=f"^fstore.toml, source s: .*{message}"):
        Source.from_setting("s", setting)


def test_file_names():
    assert all(map(is_file_name, ["x.CSV", "dir/*.parquet", "folder/", "x.tsv.gz", "x.xlsx", "x.jsonl"]))
    assert not any(map(is_file_name, ["orders", "v@2", "main.orders", "price/kg"]))


def test_a_missing_file_suggests_its_neighbour(save, load):
    save("accounts.csv", "a\n1\n")
    with pytest.raises(Error, match=r"does not exist.*Did you mean accounts\.csv"):
        load("acounts.csv")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_names_with_quotes_and_glob_characters(database, tmp_path, suffix):
    root = tmp_path / "a=[1]"
    root.mkdir()
    write(database, "SELECT 1 AS a", root / f"it's [x]*.{suffix}")
    write(database, "SELECT 2 AS a", root / f"it's x.{suffix}")
    reader = Reader(database, root)
    assert database.sql(reader.select(Source(f"it's [x]*.{suffix}"))).fetchall() == [(1,)]
    assert database.sql(reader.select(Source(f"*.{suffix}"))).fetchall() == [(1,), (2,)]


def test_a_folder_matches_columns_by_name(save, load):
    save("parts/10.csv", "B;a\n2,5;007\n")
    save("parts/2.csv", "a,b,c\n1,2,x\n")
    save("parts/_log.csv", "ignored\n")
    with pytest.warns(Warning, match='10.csv lacks "c"'):
        assert load("parts/")[1] == [("1", 2.0, "x"), ("007", 2.5, None)]
    save("parts/3.jsonl", "{}")
    with pytest.raises(Error, match="mixes formats"):
        load("parts/")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_partition_folders_become_columns(database, tmp_path, load, suffix):
    for year in (2023, 2024):
        (tmp_path / f"t/year={year}").mkdir(parents=True)
        write(database, "SELECT 'x' AS a", tmp_path / f"t/year={year}/rows.{suffix}")
    assert load("t")[1] == [("x", 2023), ("x", 2024)]


def test_parquet_stays_lazy_and_replaces_csv(reader, tmp_path, load, save):
    write(reader.connection, "SELECT 12345 AS zip, 2.6::DOUBLE AS n", tmp_path / "new.parquet")
    assert reader.select(Source("new.parquet")).startswith("SELECT * FROM read_parquet(")
    source = Source.from_setting("s", {"path": "a.csv", "skip": 2, "types": {"label": "INT"}})
    assert load(source.replaced_by("new.parquet"), {"ZIP": "VARCHAR", "n": "BIGINT"})[1] == [("12345", 2.6)]
    with pytest.raises(duckdb.Error, match=r'declared INTEGER, but holds "2\.6"'):
        load(Source("new.parquet", {"types": {"n": "INT"}}))
    save("bad.parquet", "a,b\n1,2\n3,4\n5,6\n")
    with pytest.raises(Error, match=r"cannot read bad\.parquet as Parquet"):
        load("bad.parquet")


def test_json_lines(save, load):
    first = '{"id": 123456789012345678901, "zip": "123", "n": 1, "day": "2024-01-02", "v": [1.5], "land": "NA"}\n'
    save("rows.jsonl", first + '{"n": "n/a", "late": true}\n{"n": 2.6}\n')
    assert load("rows.jsonl")[1] == [
        ("123456789012345678901", "123", 1.0, date(2024, 1, 2), [1.5], "NA", None),
        (None, None, None, None, None, None, True),
        (None, None, 2.6, None, None, None, None),
    ]
    save("rows.jsonl", first + "{broken\n")
    with pytest.raises(Error, match="Malformed JSON"):
        load("rows.jsonl")


def test_workbook(tmp_path, load):
    book = openpyxl.Workbook()
    book.active.append(["Cover"])
    sheet = book.create_sheet("Sales")
    for row in (
        ["Report"],
        [],
        ["n", "zip", "x", "day", "at"],
        [1, "007", 1.234, date(2024, 1, 2), datetime(2024, 1, 2, 3)],
    ):
        sheet.append([None, *row])
    book.save(tmp_path / "book.xlsx")
    expected = [(1, "007", 1.234, date(2024, 1, 2), datetime(2024, 1, 2, 3))]
    assert load("book.xlsx")[1] == expected
    assert load(Source("book.xlsx", {"sheet": "sales", "decimal": ",", "skip": 2}))[1] == expected
    with pytest.raises(Error, match="Did you mean Sales"):
        load(Source("book.xlsx", {"sheet": "Sale"}))


def test_a_database_is_let_go_and_followed(reader, tmp_path, load, save):
    def change(statement):
        with duckdb.connect(tmp_path / "shop.duckdb") as shop:
            shop.execute(statement)

    change("CREATE TABLE orders AS SELECT 1 AS n, 'a'::ENUM('a') AS kind")
    source = Source.from_setting("orders", {"database": "shop.duckdb", "table": "Orders"})
    before = reader.fingerprint(source)
    assert load(source)[1] == [(1, "a")]
    assert reader.connection.sql("FROM duckdb_databases() WHERE path IS NOT NULL").fetchall() == []
    change("CREATE TABLE other AS SELECT 1")
    assert reader.fingerprint(source) == before
    change("INSERT INTO orders VALUES (2, 'a')")
    assert load(source)[1] == [(1, "a"), (2, "a")]
    assert reader.fingerprint(source) != before
    save("new.csv", "n\n3\n")
    assert load(source.replaced_by("new.csv"))[1] == [(3,)]
    with pytest.raises(Error, match="Did you mean orders"):
        load(Source("shop.duckdb", {"table": "order"}))


def test_rows_are_loaded_once_and_replaced_when_the_file_changes(reader, save):
    def tables():
        return reader.connection.sql("SELECT table_oid FROM duckdb_tables()").fetchall()

    source = Source("rows.csv")
    save("rows.csv", "a\n1\n")
    query, loaded = reader.select(source), tables()
    assert reader.select(source) == reader.select(source, {"A": "BIGINT"}) == query
    assert tables() == loaded
    save("rows.csv", "a\n22\n")
    reader.select(source)
    assert reader.connection.sql(query).fetchall() == [(22,)]
    assert len(tables()) == 1
    reader.release(source)
    assert tables() == []


def test_a_rollback_leaves_nothing_stale(reader, save, load):
    save("rows.csv", "a\n1\n")
    reader.connection.begin()
    load("rows.csv")
    reader.connection.rollback()
    assert load("rows.csv")[1] == [(1,)]


def test_the_fingerprint_follows_content_alone(reader, save, tmp_path):
    path = save("rows.csv", "a\n1\n")
    before, stat = reader.fingerprint(Source("rows.csv")), path.stat()
    shutil.copyfile(path, tmp_path / "moved.csv")
    assert reader.fingerprint(Source("moved.csv")) == before
    save("rows.csv", "a\n2\n")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert reader.fingerprint(Source("rows.csv")) != before
