"""What the rest of fstore does with the plan's answers."""

import gc
import warnings
import weakref
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fstore
from fstore.api import ColumnOperator, TableOperator, position
from fstore.shipping.export import exported
from fstore.views.applying import on_sources


def test_only_the_plan_layer_asks_duckdb_for_plans():
    source = Path(fstore.__file__).parent
    asking = {file.relative_to(source).as_posix() for file in source.rglob("*.py") if _asks(file.read_text("utf-8"))}
    assert asking == {"plan/duckdb.py"}


def _asks(text):
    return "json_serialize_plan" in text or "EXPLAIN (" in text


@pytest.mark.filterwarnings("ignore::fstore.Warning")
def test_rows_keep_their_order_through_a_window_in_a_nested_macro(store):
    rows = pa.table({"x": np.arange(5000.0), "k": np.arange(5000) % 37})
    store.register("t", rows)
    store.sql("CREATE MACRO top(x, k) AS max(x) OVER (PARTITION BY k); CREATE MACRO gap(x, k) AS top(x, k) - x")
    store.sql("-- @allow batch_statistic\nCREATE VIEW v AS SELECT x, gap(x, k) AS gap FROM t")
    assert store.apply("v", rows).to_arrow_table()["x"] == rows["x"]
    with pytest.raises(fstore.Error, match="a window at line 2 spans"):
        store.apply("v", [{"x": 1.0, "k": 1}], online=True)


def test_a_window_for_the_label_alone_does_not_stop_serving(store):
    store.sql("CREATE TABLE t AS FROM range(3) t(i)")
    store.sql("-- @label y\nCREATE VIEW v AS SELECT i, lead(i) OVER (ORDER BY i) AS y FROM t")
    assert store.apply("v", [{"i": 5}, {"i": 2}], online=True).fetchall() == [(5, None), (2, None)]


def test_a_list_of_dicts_gets_no_label_from_an_absent_column(store):
    store.sql("CREATE TABLE t AS SELECT 1 AS x, 1 AS refund")
    store.sql("-- @label y\nCREATE VIEW v AS SELECT x, coalesce(refund, 0) AS y FROM t")
    assert store.apply("v", [{"x": 5}]).fetchall() == [(5, None)]
    assert store.apply("v", [{"x": 5, "refund": None}]).fetchall() == [(5, 0)]


@pytest.mark.parametrize(
    ("item", "is_warned"),
    [("x IS NULL", True), ("x * 2 > 1", True), ("greatest(x, 0)", True), ("x * 2", False), ("fe_impute(x + 1)", False)],
)
def test_nan_is_warned_of_only_where_sql_tells_it_from_null(store, item, is_warned):
    store.register("t", pa.table({"x": [1.0, float("nan")]}))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        store.sql(f"CREATE VIEW v AS SELECT {item} AS f FROM t")
    assert any("NaN" in str(warning.message) for warning in caught) == is_warned


@pytest.mark.parametrize("type", ["DOUBLE", "FLOAT"])
def test_a_column_whose_nan_is_read_as_null_is_still_a_copy(store, type):
    store.sql(f"CREATE TABLE t AS SELECT 1::{type} AS x; CREATE VIEW v AS SELECT x, coalesce(x, 0) AS filled FROM t")
    version = store.version("v")
    plan = on_sources(version, store._session).plan
    assert version.inputs[0].nan_as_null == ["x"]
    assert (plan.copy_of("x"), plan.copy_of("filled")) == ((0, "x"), None)


def test_features_only_exports_without_the_labels_table(store):
    store.sql("CREATE TABLE t AS FROM (VALUES (1, 2), (2, 4)) v(id, x); CREATE TABLE claims AS SELECT 2 AS id")
    store.sql("-- @label y\nCREATE VIEW v AS SELECT fe_minmax(x), c.id > 0 AS y FROM t LEFT JOIN claims c USING (id)")
    with duckdb.connect() as own:
        own.sql("CREATE TABLE t AS SELECT 3 AS x")
        assert own.sql(exported(store._session, store.version("v"), features_only=True)).fetchall() == [(0.5,)]


def test_a_shared_upstream_is_written_once_and_keeps_its_order(store):
    store.register("t", pa.table({"id": range(300_000), "x": np.ones(300_000)}))
    store.sql("-- @entity id\nCREATE VIEW v0 AS FROM t; -- @entity id\nCREATE VIEW v1 AS FROM t")
    for at in range(2, 8):
        store.sql(f"CREATE VIEW v{at} AS SELECT id, a.x + b.x AS x FROM v{at - 1} a JOIN v{at - 2} b USING (id)")
    assert on_sources(store.version("v7"), store._session).sql.count("USING (id)") == 6
    ids = np.random.default_rng(0).permutation(300_000)
    result = store.apply("v7", pa.table({"id": ids, "x": np.ones(300_000)})).to_arrow_table()
    assert np.array_equal(result["id"], ids)
    assert set(result["x"].to_pylist()) == {21.0}


def test_what_a_relation_registered_lasts_as_long_as_it_does(store):
    store.sql("CREATE TABLE t AS SELECT i::DOUBLE AS x FROM range(99) r(i); CREATE VIEW v AS SELECT fe_scale(x) FROM t")
    values = np.arange(1000.0)
    given = weakref.ref(values)
    derived = store.apply("v", pd.DataFrame({"x": values}, copy=False)).limit(3)
    adhoc = store.sql("SELECT fe_label(x) FROM t")
    del values
    gc.collect()
    store.sql("SELECT 1")
    assert (len(derived.fetchall()), len(adhoc.fetchall())) == (3, 99)
    assert store._session.database.functions
    del derived, adhoc
    gc.collect()
    store.sql("SELECT 1")
    assert given() is None
    assert not store._session.database.functions


def test_a_temporary_view_keeps_what_it_reads(store):
    store.sql("CREATE TEMP VIEW labels AS SELECT fe_label(i) AS n FROM range(99) r(i)")
    gc.collect()
    store.sql("SELECT 1")
    assert store.sql("SELECT max(n) FROM labels").fetchall() == [(98,)]


@dataclass(frozen=True)
class Negate(ColumnOperator[None]):
    """Takes a built-in's name."""

    name = "fe_minmax"

    def apply(self, x, state):
        return -x


def test_a_plugin_wins_over_a_built_in_and_each_version_keeps_its_own(project):
    folder = project({"t.csv": "x\n1\n3\n", "sql/v.sql": "CREATE VIEW v AS SELECT fe_minmax(x) FROM 't.csv';"})
    with fstore.connect(folder) as store:
        store.fit("v")
    with fstore.connect(folder, plugins=[Negate]) as store:
        assert store.fit("v").number == 2
        assert [store.apply(ref, [{"x": 2}]).fetchall() for ref in ("v@1", "v@2")] == [[(0.5,)], [(-2.0,)]]
    with fstore.connect(folder) as store, pytest.raises(fstore.Error, match="plugin Negate"):
        store.apply("v@2", [{"x": 2}])


@dataclass(frozen=True)
class Top(TableOperator[None]):
    """Declares nothing of its rows."""

    name = "fe_top"

    def apply(self, table, state):
        return f"SELECT * FROM {table.sql} QUALIFY x = max(x) OVER ()"


def test_an_operator_that_declares_nothing_is_judged_by_its_sql():
    with fstore.connect(plugins=[Top]) as store:
        store.sql("CREATE TABLE t AS SELECT 1 AS x; CREATE VIEW v AS FROM fe_top(t)")
        with pytest.raises(fstore.Error, match="fe_top at line 1 spans"):
            store.apply("v", [{"x": 1}], online=True)


@dataclass(frozen=True)
class Known(ColumnOperator[None]):
    """Asks for a statistic of a Python function, which is a new one each time that its fit starts."""

    name = "fe_known"

    def fit(self, x):
        assert x.derive(position(x.value, [float(key) for key in range(50)], "DOUBLE")).count == 50

    def apply(self, x, state):
        return x


def test_a_fit_that_never_asks_the_same_twice_ends():
    with fstore.connect(plugins=[Known]) as store:
        assert len(store.sql("SELECT fe_known(i) FROM range(60) t(i)").fetchall()) == 60


def test_the_transformer_passes_y_on_as_no_feature(store):
    store.register("t", pd.DataFrame({"x": [1.0, 2.0], "price": [1.0, 9.0]}))
    store.sql("-- @label y\nCREATE VIEW v AS SELECT ln(price) AS y, * EXCLUDE (price) FROM t")
    assert list(store.transformer("v").fit_transform(pd.DataFrame({"x": [3.0, 4.0]}), [0.0, 1.0]).columns) == ["x"]
