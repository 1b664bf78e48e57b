"""A store shared by threads, and inherited by a forked child."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pyarrow as pa
import pytest

import fstore

SETUP = "CREATE TABLE t AS SELECT i AS k, i AS x FROM range(5) r(i); CREATE VIEW v AS SELECT k, fe_minmax(x) FROM t"


@pytest.fixture
def shared():
    with fstore.connect() as store:
        store.sql(SETUP)
        yield store


def test_each_thread_gets_its_own_answer_by_every_way_of_asking(shared):
    shared.register("frame", [{"n": 1}])
    shared.sql("CREATE TEMP TABLE scratch AS SELECT 0 AS zero")
    ways = [
        lambda k: shared.apply("v", [{"k": k, "x": 2}]).fetchall()[0][0],
        lambda k: shared.apply("v", pa.table({"k": [k], "x": [2]})).df()["k"][0],
        lambda k: shared.sql("SELECT n * ? + zero AS k FROM frame, scratch", [k]).filter("k >= 0").fetchall()[0][0],
        lambda k: pa.table(shared.sql(f"SELECT {k} AS k"))["k"][0].as_py(),
        lambda k: len(shared.sql(f"FROM range({k})")),
        lambda k: shared.sql(f"SELECT {k} AS k").to_arrow_reader().read_all()["k"][0].as_py(),
    ]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda k: ways[k % len(ways)](k), range(120))) == list(range(120))


def test_a_relation_is_still_duckdbs(shared):
    left, right = shared.sql("FROM t"), shared.sql("SELECT 3 AS k")
    assert isinstance(left, duckdb.DuckDBPyRelation)
    assert left.join(right, "k").fetchall() == [(3, 3)]
    assert left.query("mine", "SELECT max(k) FROM mine").fetchall() == [(4,)]


def test_a_forked_child_is_told_to_connect_and_leaves_the_parent_whole():
    program = f"""
import os, sys, fstore
store = fstore.connect()
store.sql({SETUP!r})
store.materialize()
relation = store.sql("FROM v")
if not os.fork():
    for use in (lambda: store.sql("FROM v"), relation.fetchall):
        try:
            use()
        except fstore.Error as error:
            print("forked" in str(error))
    print(fstore.connect().sql("SELECT 7").fetchall())
    store.close()
    del store, relation
    sys.exit()
print(os.wait()[1], len(store.sql("FROM fe_stored(v)")))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert done.stdout.splitlines() == ["True", "True", "[(7,)]", "0 5"], done.stderr
