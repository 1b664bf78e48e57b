"""Lookups large enough to leave SQL for a hash table."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "value",
    [
        "'é''' || chr(0) || i",
        "i - 1500",
        "i / 7",
        "(i / 7)::FLOAT",
        "(i / 8)::DECIMAL(20, 3)",
        "(1::HUGEINT << 100) + i",
        "18446744073709000000::UBIGINT + i::UBIGINT",
        "DATE '1999-01-01' + i::INT",
        "TIMESTAMP '1999-01-01' + to_microseconds(i)",
        "TIMESTAMPTZ '1999-01-01 00:00:00+05' + to_seconds(i)",
        "TIME '01:00:00' + to_seconds(i)",
        "md5(i::VARCHAR)::UUID",
        "unhex(md5(i::VARCHAR))",
        "'abcdefg' || chr(48 + (i // 60)::INT) || 'abcdefg' || chr(48 + (i % 60)::INT)",  # DuckDB's hashes collide
    ],
)
def test_seen_values_are_found_and_come_back_and_no_others_are(store, value):
    store.sql(f"""
        CREATE TABLE rows AS SELECT i, CASE WHEN i < 2300 THEN {value} END AS x FROM range(2302) r(i);
        CREATE TABLE seen AS FROM rows WHERE i < 2100;
        CREATE VIEW v AS SELECT fe_label(x) FROM seen;
        CREATE TABLE codes AS FROM fe_apply(v, rows)""")
    rank = "CASE WHEN i < 2100 THEN row_number() OVER (PARTITION BY i < 2100 ORDER BY x) - 1 WHEN i < 2300 THEN -1 END"
    assert store.sql("FROM codes").fetchall() == store.sql(f"SELECT {rank} FROM rows ORDER BY i").fetchall()
    same = "SELECT count(a.x), count_if(a.x = b.x) FROM fe_inverse(v, codes) a POSITIONAL JOIN rows b"
    assert store.sql(same).fetchall() == [(2100, 2100)]


def test_encoding_many_categories_does_not_import_pandas():
    query = "SELECT fe_rare(k), fe_target(k, target := i) FROM (SELECT i, 'k' || i % 3000 AS k FROM range(9000) t(i))"
    code = f"import fstore, sys; fstore.connect().sql({query!r}).fetchall(); print('pandas' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
