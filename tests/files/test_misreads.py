"""Files that a reader could get wrong without a word."""

import csv
import io
import json
import random
from datetime import date, datetime, timedelta

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest

from fstore.api import types
from fstore.api.errors import Error, Warning
from fstore.files import Source, write


@pytest.mark.filterwarnings("ignore::fstore.Warning")
@pytest.mark.parametrize("seed", range(24))
def test_line_breaks_in_any_cell_lose_no_row(read, seed):
    rng = random.Random(seed)
    inside, end = rng.choice(["\n", "\r\n", "\r"]), rng.choice(["\n", "\r\n", "\r"])
    titles = rng.choice([[], [[f"Sales{inside}by town"], []], [['5" disks', "", ""]]])
    rows = [(n, rng.choice(["x", f"y{inside}z"]), n / 2) for n in range(rng.choice([2, 70]))]
    out = io.StringIO()
    writer = csv.writer(out, delimiter=rng.choice(",;\t"), lineterminator=end, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([*titles, ["n", rng.choice(["note", f"a{inside}note"]), "x"], *rows])
    assert read(out.getvalue())[1] == rows


@pytest.mark.filterwarnings("ignore::fstore.Notice")
@pytest.mark.parametrize("options", [{}, {"skip": 1}])
@pytest.mark.parametrize("top", ['"Sales\na,b', 'Sales\na,"b', 'Sales\na,"b\n5,"x"'])
def test_an_open_quote_above_the_rows_is_refused(read, top, options):
    with pytest.raises(Error):
        read(top + "\n1,2\n3,4\n", **options)


def test_json_keys_stay_apart(save, load):
    save("rows.json", "\ufeff" + json.dumps([{"Id": 1, "": 5, "a/b": 6}, {"id": 2, "o": {"K": 1, "k": 2}, "*": 7}]))
    types, rows = load("rows.json")
    assert list(types) == ["Id", "column1", "a/b", "id_2", "o", "*"]
    assert rows == [(1, 5, 6, None, None, None), (None, None, None, 2, '{"K":1,"k":2}', 7)]


def test_nested_json_is_typed_as_columns_are(save, load):
    inner = {"code": "10-11-12", "id": 10**25 + 1, "zip": "12", "day": "2024-01-02", "n": 3, "ok": True}
    save("rows.jsonl", json.dumps({"o": inner, "l": [[inner, None], []], "v": [1, 2.5]}) + "\n{}\n")
    typed = {**inner, "id": str(10**25 + 1), "day": date(2024, 1, 2)}
    assert load("rows.jsonl")[1] == [(typed, [[typed, None], []], [1.0, 2.5]), (None, None, None)]
    assert load("rows.jsonl", {"o": "STRUCT(zip BIGINT, day VARCHAR)"})[1][0][0] == {
        **typed,
        "zip": 12,
        "day": "2024-01-02",
    }


@pytest.mark.parametrize(("text", "message"), [("[]", "is empty"), ("", "is empty"), ('{"a": 1}\n2\n', "objects")])
def test_json_without_objects(save, load, text, message):
    save("rows.json", text)
    with pytest.raises(Error, match=message):
        load("rows.json")


def test_a_workbooks_cells_keep_their_types(tmp_path, reader, load):
    book = openpyxl.Workbook()
    book.active.sheet_state = "hidden"
    book.active.append(["k", "v"])
    book.active.append(["a", 9])
    sheet = book.create_sheet()
    rows = [(0.5, 1.234, "1,2", 3.125, timedelta(hours=12)), (2e15, 2.345, "3,4", "none", timedelta(days=2, seconds=1))]
    for row in (["net\nsize", "x", "codes", "mixed", "took"], *rows):
        sheet.append(row)
    book.active = 1
    book.save(tmp_path / "book.xlsx")
    types, found = load("book.xlsx")
    assert found == [(0.5, 1.234, 1.2, "3.125", rows[0][4]), (2e15, 2.345, 3.4, "none", rows[1][4])]
    assert load(reader.settled(Source("book.xlsx")), types)[1] == found
    with pytest.warns(Warning, match="several sheets"):
        assert load("book.xlsx", {"k": "VARCHAR", "v": "BIGINT"})[1] == [
            ("a", 9)
        ]  # fitted before sheets were told apart


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize("above", ["plain", "land=x/run=7"])
def test_folders_replace_no_column(database, tmp_path, load, suffix, above):
    for shop in ("3", "__HIVE_DEFAULT_PARTITION__"):
        (folder := tmp_path / above / f"t/shop={shop}").mkdir(parents=True)
        write(database, "SELECT 'DE' AS land", folder / f"rows.{suffix}")
    assert load(f"{above}/t") == ({"land": "VARCHAR", "shop": "BIGINT"}, [("DE", 3), ("DE", None)])
    if above != "plain" and suffix != "csv":
        assert "run" in load(f"{above}/t", {"land": "VARCHAR", "run": "BIGINT", "shop": "BIGINT"})[0]


@pytest.mark.parametrize("value", ["01", "-5", "1.5", "2024-01-02", "2024-01-02 03%3A04%3A05", "NULL", "a%2Fb", "true"])
def test_partitions_of_parquet_have_the_values_that_duckdb_gives(database, tmp_path, load, value):
    for above in ("t", "a=1/t"):
        (folder := tmp_path / above / f"k={value}").mkdir(parents=True)
        write(database, "SELECT 1 AS n", folder / "rows.parquet")
    assert (
        load("t")[1]
        == load("a=1/t")[1]
        == database.read_parquet(f"{tmp_path}/t/*/*.parquet", hive_partitioning=True).fetchall()
    )


def test_a_type_of_an_extension_is_not_downloaded(monkeypatch):
    assert types.evaluate("current_setting('autoinstall_known_extensions')") is False
    monkeypatch.setattr(duckdb, "sqltype", pytest.fail)
    monkeypatch.setattr(duckdb, "connect", pytest.fail)
    with pytest.raises(Error, match="INET, which DuckDB lacks"):
        Source.from_setting("s", {"path": "a.csv", "date_format": "%Y", "types": {"ip": "INET"}})


def test_types_that_only_pandas_has(store):
    months = pd.Series([pd.Period("2024-03"), None], dtype="period[M]")
    frame = pd.DataFrame(
        {
            "month": months,
            "grouped": months.astype("category"),
            "band": pd.cut([1, np.nan], [0, 5]),
            "span": pd.arrays.IntervalArray.from_tuples([(0.5, 1), None]),
            "rare": pd.arrays.SparseArray([0, 3]),
            "half": np.array([0.5, 2], "float16"),
        }
    )
    before = frame.dtypes.tolist()
    store.register("t", frame)
    march = datetime(2024, 3, 1)
    assert store.sql("FROM t").fetchall() == [(march, march, "(0, 5]", "(0.5, 1.0]", 0, 0.5), (*[None] * 4, 3, 2)]
    assert frame.dtypes.tolist() == before


def test_a_file_of_only_a_header_is_said_to_have_no_rows(store, save):
    with pytest.raises(Error, match="no rows"):
        store.sql(f"SELECT fe_scale(x) FROM '{save('rows.csv', 'id,x')}'")
