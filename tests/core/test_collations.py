"""Text under a collation gives what its one spelling gives with none, however many the categories."""

import duckdb
import pytest

import fstore

SPELLINGS = {
    "NOCASE": "lower({})",
    "NOACCENT": "strip_accents({})",
    "NFC": "nfc_normalize({})",
    "de": "nfc_normalize({})",
}
STEMS = ["Caf\u00e9", "caf\u00e9", "Cafe", "Cafe\u0301"]
NEW = [{"k": k, "x": 3.0} for k in (*(f"{stem}1" for stem in (*STEMS, "CAF\u00c9")), "tea", None)]

pytestmark = pytest.mark.filterwarnings("ignore:.*two Unicode forms")


def fill(store, count, collation=""):
    store.sql(f"CREATE TABLE t (k VARCHAR {collation}, x DOUBLE)")
    store.sql(f"INSERT INTO t SELECT {STEMS}[i % 7 % 4 + 1] || i % {count}, i FROM range({count * 10}) r(i)")


def features(key):
    return f"""SELECT fe_frequency({key}) AS share, fe_scale(x) OVER (PARTITION BY {key}) AS z,
        fe_agg(x) OVER (PARTITION BY {key}, x % 11 < 5) AS usual, fe_woe({key}, target := x % 11 < 5) AS woe
        FROM t"""


def answers(store, view):
    compiled = store.compile(view)
    rows = [*store.sql(f"FROM {view}").fetchall(), *store.apply(view, NEW).fetchall()]
    return [value for row in (*rows, *(compiled(row).values() for row in NEW)) for value in row]


@pytest.mark.parametrize("count", [3, 60])
@pytest.mark.parametrize("collation", SPELLINGS)
def test_a_collation_in_the_view(store, collation, count):
    fill(store, count)
    store.sql(f"CREATE VIEW collated AS {features(f'(k COLLATE {collation})')}")
    store.sql(f"CREATE VIEW plain AS {features(SPELLINGS[collation].format('k'))}")
    assert answers(store, "collated") == pytest.approx(answers(store, "plain"))


def test_the_default_collation(project):
    with fstore.connect(project({"fstore.toml": '[duckdb]\ndefault_collation = "nocase"'})) as store:
        fill(store, 60)
        store.sql(f"CREATE VIEW collated AS {features('k')}; CREATE VIEW plain AS {features('md5(lower(k))')}")
        assert answers(store, "collated") == pytest.approx(answers(store, "plain"))


@pytest.mark.filterwarnings("error:.*collation")
def test_a_tables_own_collation(store):
    fill(store, 60, "COLLATE NOCASE")
    store.sql(f"CREATE VIEW collated AS {features('k')}; CREATE VIEW plain AS {features('md5(lower(k))')}")
    assert answers(store, "collated") == pytest.approx(answers(store, "plain"))


def test_a_list_is_no_partition(store):
    with pytest.raises(fstore.Error, match=r"needs single values, but k is BIGINT\[\]"):
        store.sql("SELECT fe_scale(i) OVER (PARTITION BY k) FROM (SELECT i, [i % 2] AS k FROM range(6) t(i))")


@pytest.mark.parametrize("collation", ["NOCASE", "NOCASE.NOACCENT", "de"])
def test_new_rows_get_the_collation_that_the_column_had_at_fit(store, collation):
    fill(store, 3, f"COLLATE {collation}")
    store.sql("CREATE VIEW v AS SELECT k = 'cafe1' AS is_cafe, k < 'Cafe2' AS is_early, fe_frequency(k) FROM t")
    rows = store.sql("FROM t").to_arrow_table()
    fitted = store.sql("FROM v").fetchall()
    assert store.apply("v", rows).fetchall() == store.apply("v", rows.to_pylist()).fetchall() == fitted
    assert [tuple(row.values()) for row in store.compile("v").many(rows.to_pylist())] == fitted


def test_a_pushed_row_gets_the_collation_of_its_source(project):
    view = "-- @entity id\nCREATE VIEW v AS SELECT id, k = 'cafe' AS is_cafe FROM t;"
    settings = '[sources]\nt = { database = "a.duckdb", table = "t", push = true }'
    folder = project({"fstore.toml": settings, "sql/v.sql": view})
    with duckdb.connect(folder / "a.duckdb") as database:
        database.execute("CREATE TABLE t AS SELECT 1 AS id, 'Cafe' COLLATE NOCASE AS k")
    with fstore.connect(folder) as store:
        store.materialize(online=True)
        store.push("t", [{"id": 2, "k": "CAFE"}])
        assert [row["is_cafe"] for row in store.online("v", [{"id": 1}, {"id": 2}])] == [True, True]
        assert store.sql("FROM v").fetchall() == [(1, True), (2, True)]
