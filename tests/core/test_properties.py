import datetime as dt
import math
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fstore
from fstore.api import literal
from fstore.state.catalog import plain

VIEW = """CREATE VIEW v AS
SELECT fe_scale(fe_impute(x)), fe_minmax(y) OVER (PARTITION BY c), fe_bin(x, n_bins := 3) AS bin,
       fe_robust_scale(y) AS robust, fe_onehot(c), fe_label(c) AS label, fe_pca(fe_impute(x, y))
FROM t"""
SCHEMA = pa.schema({"x": pa.float64(), "y": pa.float64(), "c": pa.string()})
numbers = st.none() | st.sampled_from([math.nan, math.inf, -0.0]) | st.floats(-1e9, 1e9)
texts = st.text(st.characters(exclude_categories=["Cs"]), max_size=3)
rows = st.lists(st.fixed_dictionaries({"x": numbers, "y": numbers, "c": st.none() | texts}), min_size=1, max_size=6)


def table(records, fitted=False):
    anchors = [{"x": 1.0, "y": 2.0, "c": "a"}, {"x": 3.0, "y": 5.0, "c": "A"}]
    return pa.Table.from_pylist(records + anchors * fitted, SCHEMA)


@given(rows, rows)
def test_a_row_alone_gives_what_it_gives_in_a_batch(training, new):
    with fstore.connect() as store:
        store.register("t", table(training, fitted=True))
        store.sql(VIEW)
        alone = [store.apply("v", table([row])).fetchall()[0] for row in new]
        assert alone == store.apply("v", table(new)).fetchall()


@given(rows)
def test_reopened_state_gives_the_same_output(tmp_path_factory, training):
    folder, frame = tmp_path_factory.mktemp("project"), table(training, fitted=True)
    with fstore.connect(folder) as store:
        store.register("t", frame)
        store.sql(VIEW)
        fitted = store.sql("FROM v").to_arrow_table()
    with fstore.connect(folder) as store:
        assert store.apply("v@1", frame).to_arrow_table() == fitted


items = st.sampled_from(
    [
        "len(s)", "a+1", "a b", "INTERVAL 1 day", "x: a", "[a, 2][1]", "{'k': s}.k", "CASE WHEN a > 1 THEN s END",
        "a IS DISTINCT FROM 2", "sum(a) OVER (ORDER BY a)", "* EXCLUDE (s)", "COLUMNS('^a')", "t.*", "s || 'FROM'",
        "(SELECT max(a) FROM t)", "list_transform([1], lambda v: v + a)", "a::DOUBLE PRECISION", "$$x$$", "0.1",
        "a /* fe_scale(a) */ AS \"select\"", "s.upper()", "substring(s FROM 1 FOR 1)", "A", "-a", "NULL",
    ]
)  # fmt: skip
endings = st.sampled_from(["", "WHERE a BETWEEN 1 AND 2 AND s <> ''", "ORDER BY s DESC", "ORDER BY t.a LIMIT 2"])
SETUP = "CREATE TABLE t AS FROM (VALUES (1, 'p'), (2, 'qq'), (3, 'r')) v(a, s)"


@given(st.lists(items, min_size=1, max_size=5), endings)
def test_the_parts_around_a_call_mean_what_they_mean_in_duckdb(chosen, ending):
    query = f"SELECT {', '.join(chosen)}, {{}} FROM t {ending}"
    with fstore.connect() as store, duckdb.connect() as plain_duckdb:
        store.sql(SETUP)
        plain_duckdb.sql(SETUP)
        expected = plain_duckdb.sql(query.replace("{}", "t.a IS NULL AS gone"))
        for item in ("t.a IS NULL AS gone", "fe_missing(t.a) AS gone", "NOT NOT fe_missing(t.a) AS gone"):
            result = store.sql(query.replace("{}", item))
            assert (result.columns, result.types, result.fetchall()) == (
                expected.columns,
                expected.types,
                expected.fetchall(),
            )


def test_a_statement_with_no_operator_reaches_duckdb_byte_for_byte(store):
    query = "SeLeCt  current_query() /* fe_scale(x) */ AS q"
    assert store.sql(query).sql_query() == query


scalars = (
    st.none() | st.booleans() | st.integers(-(2**100), 2**100) | st.floats(allow_nan=False) | texts
    | st.binary(max_size=3)
    | st.dates() | st.datetimes() | st.times() | st.uuids() | st.decimals(-1000, 1000, places=3)
    | st.timedeltas(dt.timedelta(days=-999), dt.timedelta(days=999))
)  # fmt: skip


@given(st.lists(scalars, min_size=8, max_size=20))
def test_literals_are_exact(values):
    assert list(duckdb.sql(f"SELECT {', '.join(map(literal, values))}").fetchall()[0]) == values


@given(st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3)))
def test_plain_data_survives_storage(value):
    assert plain.loads(plain.dumps(value)) == value


@pytest.mark.parametrize("dtype", ["float64", "float32", "int8", "uint64", "bool"])
@pytest.mark.parametrize("shape", [(0,), (3,), (2, 0), (2, 3)])
def test_arrays_survive_storage(dtype, shape):
    array = np.arange(np.prod(shape)).reshape(shape).astype(dtype).T
    loaded = plain.loads(plain.dumps({"array": array, "share": Decimal("0.1")}))["array"]
    assert loaded.dtype == array.dtype
    np.testing.assert_array_equal(loaded, array)


def test_state_that_is_not_plain_is_refused():
    with pytest.raises(fstore.Error, match="holds a set"):
        plain.dumps({"seen": {1}})
