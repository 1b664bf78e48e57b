import csv
import io
import json
import subprocess
import sys

import duckdb
import pytest

from fstore.api.errors import Error
from fstore.api.quoting import literal
from fstore.files import stream, write

TEXTS = ["=1+1", "+x", "-5", "@a", "\t=1", " =1", "x ", "'=1", "'tis", "NA", "'NA", "", None, 'a,"b"\r\nc', "é;|", "#x"]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "json", "jsonl", "jsonl.gz", "parquet"])
def test_what_is_written_reads_back(database, tmp_path, load, suffix):
    query = f"""
        SELECT text AS "=name", n - 3 AS n, n / -8 AS x, DATE '2024-01-02' AS day, n > 2 AS flag
        FROM unnest({literal(TEXTS)}) WITH ORDINALITY AS t(text, n) UNION ALL SELECT NULL, NULL, NULL, NULL, NULL"""
    assert write(database, query, tmp_path / f"out.{suffix}") == len(TEXTS) + 1
    types, rows = load(f"out.{suffix}")
    assert list(types) == ["=name", "n", "x", "day", "flag"]
    assert rows == database.sql(query).fetchall()


def test_formulas_stay_text_and_numbers_stay_numbers(database):
    out = io.BytesIO()
    query = """SELECT '=1+1' AS "@a", -5 AS n, -0.5::DOUBLE AS x, '-x'::ENUM('-x') AS e, 'ok' AS e -- note"""
    assert stream(database, query, "csv", out) == 1
    assert list(csv.reader(io.StringIO(out.getvalue().decode()))) == [
        ["'@a", "n", "x", "e", "e_2"],
        ["'=1+1", "-5", "-0.5", "'-x", "ok"],
    ]


def test_json_has_no_nan(database):
    out = io.BytesIO()
    nested = "x, [x, 1] AS l, {'a': [x]::DOUBLE[1], 'b': 'NaN'} AS s, MAP {'k': x} AS m, (x, 1) AS t"
    stream(database, f"SELECT {nested} FROM (SELECT 'nan'::DOUBLE AS x);", "json", out)
    (row,) = json.loads(out.getvalue(), parse_constant=pytest.fail)
    del row["t"]  # DuckDB chooses its shape
    assert row == {"x": None, "l": [None, 1], "s": {"a": [None], "b": "NaN"}, "m": {"k": None}}


def test_a_failed_write_leaves_the_old_file_alone(database, save, tmp_path):
    path = save("out.csv", "old")
    with pytest.raises(duckdb.Error, match="boom"):
        write(database, "SELECT if(range < 9000, range, error('boom')) FROM range(9001)", path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_a_disk_with_no_room(database, save, tmp_path):
    resource = pytest.importorskip("resource")
    path = save("out.parquet", "old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(Error, match=r"cannot write .*out\.parquet: File too large.*room"):
            write(database, "SELECT random() FROM range(9000)", path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


@pytest.mark.skipif(sys.platform == "win32", reason="drafts are cleaned up on POSIX only")
def test_the_next_write_cleans_up_after_a_killed_one(database, save, tmp_path):
    path = save("out.csv", "old")
    script = (
        "import os, sys, pathlib, duckdb, fstore.files; os.fsync = lambda _: os.kill(os.getpid(), 9);"
        "fstore.files.write(duckdb.connect(), 'SELECT 1', pathlib.Path(sys.argv[1]))"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -9
    assert (path.read_text(), len(list(tmp_path.iterdir()))) == ("old", 2)
    write(database, "SELECT 1 AS a", path)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("no/out.csv", "does not exist"),
        ("out.parqet", "Did you mean parquet"),
        ("out", "no suffix"),
        ("d.csv", "folder"),
    ],
)
def test_bad_destinations(database, tmp_path, name, message):
    (tmp_path / "d.csv").mkdir()
    with pytest.raises(Error, match=message):
        write(database, "SELECT 1", tmp_path / name)


@pytest.mark.parametrize(("value", "written"), [(2**60 + 1, 2**60 + 1), (2**100 + 1, str(2**100 + 1))])
def test_a_huge_integer_is_not_rounded_in_parquet(tmp_path, value, written):
    write(duckdb.connect(), f"SELECT {value}::HUGEINT AS total", tmp_path / "out.parquet")
    assert duckdb.read_parquet(str(tmp_path / "out.parquet")).fetchall() == [(written,)]
