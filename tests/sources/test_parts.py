"""Files as parts: choosing some, keys, snapshots and the cache."""

import json
import os
import random
import time

import pytest
import xxhash

from fstore.api.errors import Error
from fstore.files import Source, loading, opened, write
from fstore.testing import check_source

SUFFIXES = ["csv", "parquet", "jsonl"]


@pytest.fixture
def put(reader, tmp_path):
    def put(name, query):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write(reader.connection, query, tmp_path / name)

    return put


def settle():
    time.sleep(0.03)  # a file that was written just now is not trusted to get a later time if written again


@pytest.mark.filterwarnings("ignore::fstore.Warning")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_some_parts_have_the_columns_of_the_whole(put, reader, rows, suffix):
    put(f"t/day=2/a.{suffix}", "SELECT 1 AS n")
    put(f"t/day=10/a.{suffix}", "SELECT 2.5::DOUBLE AS n, 'x' AS late")
    source = Source("t")
    first, second = names = [f"day={day}/a.{suffix}" for day in (2, 10)]
    assert [part.name for part in reader.parts(source)] == names
    whole = reader.connection.sql(reader.select(source))
    for chosen, expected in ([first], slice(1)), ([second], slice(1, 2)), ([second, first], slice(2)), ([], slice(0)):
        some = reader.connection.sql(reader.select(source, parts=chosen))
        assert (some.columns, some.types, some.fetchall()) == (whole.columns, whole.types, rows(source)[expected])
    assert [row[-1] for row in rows(source, part_column="part")] == names
    with pytest.raises(Error, match="no longer has the part gone"):
        rows(source, parts=["gone"])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_files_conform(put, tmp_path, suffix):
    for day in range(3):
        put(f"t/{day}.{suffix}", f"SELECT range AS n, {day} AS day FROM range(3)")
    check_source("t/", lambda: put(f"t/1.{suffix}", "SELECT 7 AS n, 1 AS day"), root=tmp_path)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_last_row_of_a_key_wins_and_digests_follow(put, reader, rows, suffix):
    rng, files, before = random.Random(1), {}, {}
    source = Source.from_setting("t", {"path": "t", "key": ["ID", "part"]})
    for step in range(8):
        name = f"{rng.randrange(4)}.{suffix}"
        files[name] = [(rng.randrange(7), "x", 10 * step + at) for at in range(3)]
        put(f"t/{name}", f"FROM (VALUES {str(files[name])[1:-1]}) AS t(id, part, n)")
        every = [(*row, name) for name in sorted(files) for row in files[name]]
        winners = [row for row in every if row == {other[0]: other for other in every}[row[0]]]
        assert rows(source, part_column="p") == winners
        now = {part.name: (part.digest, rows(source, parts=[part.name])) for part in reader.parts(source)}
        for name, (digest, found) in now.items():
            assert found == [row[:-1] for row in winners if row[-1] == name]
            assert name not in before or digest != before[name][0] or found == before[name][1]
        before = now


def test_a_key_must_be_there(put, rows):
    put("t/1.csv", "SELECT 1 AS id, 1 AS n")
    put("t/2.csv", "SELECT NULL AS id, 2 AS n")
    with pytest.raises(Error, match=r"a row of 2\.csv in t has no value for the key \(id\)"):
        rows(Source("t", {"key": ["id"]}))
    with pytest.raises(Error, match="Did you mean id"):
        rows(Source("t", {"key": ["idd"]}))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_snapshot_sees_no_later_file(put, reader, rows, suffix):
    put(f"t/1.{suffix}", "SELECT 1 AS n")
    with reader.snapshot():
        before = reader.fingerprint(Source("t"))
        put(f"t/2.{suffix}", "SELECT 2 AS n")
        with reader.snapshot():
            assert (rows(Source("t")), reader.fingerprint(Source("t"))) == ([(1,)], before)
    assert rows(Source("t")) == [(1,), (2,)]


def test_a_file_overwritten_in_a_snapshot_is_held_or_refused(put, reader, rows):
    put("a.csv", "SELECT 1 AS n")
    put("a.parquet", "SELECT 1 AS n")
    with reader.snapshot():
        rows(Source("a.csv"))
        put("a.csv", "SELECT 22 AS n")
        assert rows(Source("a.csv")) == [(1,)]
        with pytest.raises(Error, match=r"a\.csv changed while being read"):
            rows(Source("a.csv"), {"n": "VARCHAR"})

    def overwrite():
        with reader.snapshot():
            rows(Source("a.parquet"))
            put("a.parquet", "SELECT 22 AS n")

    with pytest.raises(Error, match=r"a\.parquet changed while being read"):
        overwrite()


def test_unchanged_files_are_not_read_for_their_digests(put, new_reader, tmp_path, monkeypatch):
    def hashed(data):
        return xxhash.xxh3_128_hexdigest(data)

    read, content_digest = [], opened.content_digest
    monkeypatch.setattr(opened, "content_digest", lambda file: read.append(file.name) or content_digest(file))
    (tmp_path / ".fstore").mkdir()
    put("t/k=1/a.csv", "SELECT 1 AS n")
    settle()
    as_in_release_0_1 = hashed(json.dumps([[{"k": "1"}, hashed(b"n\n1\n")]]).encode())
    assert new_reader().fingerprint(Source("t")) == new_reader().fingerprint(Source("t")) == as_in_release_0_1
    put("t/k=2/a.csv", "SELECT 2 AS n")
    before = new_reader().parts(Source("t"))
    assert read == ["k=1/a.csv", "k=2/a.csv"]
    stat = (path := tmp_path / "t/k=1/a.csv").stat()
    path.write_text("n\n3\n")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert [old == new for old, new in zip(before, new_reader().parts(Source("t")), strict=True)] == [False, True]


@pytest.fixture
def parsed(monkeypatch):
    """The names of the CSV files that have been parsed."""
    names, read = [], loading.read_delimited
    monkeypatch.setattr(loading, "read_delimited", lambda *given: names.append(given[1].name) or read(*given))
    return names


def test_a_large_file_is_parsed_by_one_process(new_reader, tmp_path, monkeypatch, parsed):
    def load(source, fitted=None):
        reader = new_reader()
        relation = reader.connection.sql(f"SELECT COLUMNS(*) FROM ({reader.select(source, fitted)})")
        return dict(zip(relation.columns, map(str, relation.types), strict=True)), relation.to_arrow_table()

    monkeypatch.setattr(loading, "LARGE_BYTES", 10)
    (tmp_path / "a.csv").write_text("n;at;ns;it's\n1,5;2024-01-02T03:00:00+01:00;2024-01-02 03:00:00.123456789;007\n")
    settle()
    first = load(Source("a.csv"))
    assert load(Source("a.csv")) == load(new_reader().settled(Source("a.csv")), first[0]) == first
    assert len(parsed) == 1
    for cached in tmp_path.glob(".fstore/cache/*.parquet"):
        cached.write_bytes(b"damaged")
    assert (load(Source("a.csv")), len(parsed)) == (first, 2)
    (tmp_path / "a.csv").write_text("n\n123456789012\n")
    assert load(Source("a.csv"))[0] == {"n": "BIGINT"}
    assert new_reader().clear_cache() > 0
    assert not list(tmp_path.glob(".fstore/cache/*"))


@pytest.mark.parametrize(("cell", "type", "read"), [("3", "BIGINT", 1), ("3.5", "DOUBLE", 4)])
def test_a_new_file_is_parsed_alone_if_it_changes_no_type(put, new_reader, tmp_path, parsed, cell, type, read):
    (tmp_path / ".fstore").mkdir()
    put("t/1.csv", "SELECT 1 AS n")
    put("t/2.csv", "SELECT 2 AS n")
    settle()
    new_reader().select(Source("t"))
    put("t/3.csv", f"SELECT {cell} AS n")
    parsed.clear()
    reader = new_reader()
    relation = reader.connection.sql(reader.select(Source("t"), {"n": "BIGINT"}, ["3.csv"], "part"))
    assert (str(relation.types[0]), relation.fetchall(), len(parsed)) == (type, [(float(cell), "3.csv")], read)
