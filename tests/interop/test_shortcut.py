"""The transformer's path over Arrow, held to its path through DuckDB."""

import gc
import multiprocessing
import pickle
import sys
from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone

import fstore
from fstore.api import ColumnOperator
from fstore.engine.database import Database
from fstore.interop import sessions
from fstore.interop.shortcut import plain_columns, plain_table


def rows(seed, odd=(None,)):
    random = np.random.default_rng(seed)

    def column(values, type):
        return pa.array([values[at] for at in random.integers(len(values), size=60)], type)

    return pa.table(
        {
            "x": column([0.0, -0.0, 1.5, -2.25, 1e-9, 7.0, *odd], pa.float64()),
            "z": column([0.0, 1.5, 3.0, None], pa.float64()),
            "n": column([0, 1, -3, 100, None], pa.int64()),
            "b": column([True, False, None], pa.bool_()),
            "c": column(["a", "A", "é", "", "it's", f"only{seed}", None], pa.string()),
        }
    )


def spelt(table):
    """So that NaN equals itself, and the two zeros differ."""
    return table.schema, repr(table.to_pydict())


def transformer(store, select):
    store.register("t", rows(0))
    store.sql(f"CREATE VIEW v AS SELECT {select}")
    return store.transformer("v")


def assert_same_both_ways(step, monkeypatch):
    batches = [rows(2), rows(3, (None, np.nan, np.inf, -np.inf, 1e308)), rows(4).slice(7, 1), rows(5).slice(0, 0)]

    def results():
        return [spelt(step.fit_transform(rows(1))), *(spelt(step.transform(batch)) for batch in batches)]

    quick, shortcut = results(), step._shortcut
    monkeypatch.setattr("fstore.interop.refit.shortcut_of", lambda *arguments: None)
    assert quick == results()
    return shortcut


@pytest.mark.parametrize(
    "select",
    [
        "fe_scale(fe_impute(x, z, n)), fe_onehot(c, b)",
        "fe_minmax(x, clip := true), fe_robust_scale(z), fe_missing(n), fe_impute(c), fe_impute(b)",
        "fe_bin(x, n_bins := 3), fe_onehot(n)",
        "fe_onehot(c), fe_onehot(c, drop := 'first') AS again, fe_onehot(fe_impute(c)) AS filled",
        "x + z AS a, x - z AS s, x * z AS m, x / z AS d, n::DOUBLE AS f, b::INTEGER AS i, n::TINYINT AS t, c, 1 AS k",
        "x < z AS a, x <= z AS d, x = z AS e, x <> z AS f, c > 'a' AS g, b >= false AS h, x IS NOT DISTINCT FROM z i",
        "b AND n > 0 AND c = 'a' AS a, b OR n > 0 AS o, NOT b AS e, c IS NULL AS f, x IS NOT NULL AS g",
        "CASE WHEN b THEN x WHEN n > 0 THEN z END AS a, coalesce(c, NULL, 'none') AS d, NULL::DOUBLE AS e",
    ],
)
def test_a_simple_view_gives_over_arrow_what_duckdb_gives(store, monkeypatch, select):
    shortcut = assert_same_both_ways(transformer(store, f"{select} FROM t"), monkeypatch)
    assert pickle.loads(pickle.dumps(shortcut)).features(rows(2)) is not None


@pytest.mark.parametrize(
    "select",
    [
        "c COLLATE nocase = 'a' AS a, c COLLATE de < 'B' AS d FROM t",
        "k = 'a' AS a FROM (SELECT c COLLATE nocase AS k FROM t)",
        "fe_onehot(k) FROM (SELECT c COLLATE noaccent AS k FROM t)",
        "CASE WHEN n < 0 THEN (n * 0)::TINYINT END AS a, x < 'inf'::DOUBLE AS d FROM t",
        "fe_scale(x) OVER (PARTITION BY b) AS a FROM t",
        "x FROM t ORDER BY z",
        "fe_onehot(k), x FROM (SELECT 'a' AS k, x FROM t)",
    ],
)
def test_other_views_keep_their_results(store, monkeypatch, select):
    assert_same_both_ways(transformer(store, select), monkeypatch)


@pytest.mark.filterwarnings("ignore::fstore.Notice")
@pytest.mark.parametrize("fitted_on", [(None,), (None, np.nan)])
@pytest.mark.parametrize("width", [1, 70])
@pytest.mark.parametrize(
    "item", ["coalesce(x, -1)", "x > 2", "fe_scale(greatest(x, 1))", "fe_onehot(x > 2)", "fe_onehot(x)", "fe_impute(x)"]
)
def test_nan_in_arrow_gives_what_null_does(store, item, width, fitted_on):
    others = ", ".join(f"fe_scale(z) AS z{at}" for at in range(width))
    step = transformer(store, f"{item} AS f, {others} FROM t").fit(rows(1, fitted_on))
    with_nan, with_null = (spelt(step.transform(rows(2, (odd,)))) for odd in (np.nan, None))
    assert with_nan == with_null


@dataclass(frozen=True)
class Undeclared(ColumnOperator):
    """Adds one in training, and does not say that it trains otherwise."""

    name = "fe_undeclared"

    def apply(self, x, state):
        return x + 1.0 if x.call.training else x


def test_an_operator_that_differs_in_training_is_applied_as_it_asks():
    with fstore.connect(plugins=[Undeclared]) as store:
        step = transformer(store, "fe_undeclared(x) FROM t").fit(rows(1))
    assert step.transform(rows(2))["x"] == rows(2)["x"]


def test_a_plain_frame_is_read_as_duckdb_reads_it(store):
    frame = pd.DataFrame({"x": [np.nan, np.inf], "n": [1, 2], "b": [True, False], "c": ["é", None], "none": None})
    frame = frame.astype({"none": "str"}).assign(small=np.array([1, 2], np.int8), blank=np.nan)
    frame["objects"] = pd.Series(["é", np.nan], dtype=object)
    for given in (frame, frame[::-1], pl.from_arrow(rows(0, (np.nan,)))):
        store.register("t", given)
        assert spelt(plain_table(given)) == spelt(store.sql("FROM t").to_arrow_table())
        assert list(plain_columns(plain_table(given)).items()) == store._session.database.describe("FROM t")
    for name in ("X", "", "x\0y"):
        assert plain_table(frame.rename(columns={"n": name})) is None
    for objects in (["a", 1], ["a", b"b"], [1, 2], [None, None], [2**70, 1], ["a", "\ud800"]):
        assert plain_table(frame.assign(objects=pd.Series(objects, dtype=object))) is None


@pytest.mark.parametrize("last", ["c", "c COLLATE nocase", "c COLLATE de", "c COLLATE noaccent", "NULL::VARCHAR"])
def test_many_texts_are_counted_as_each_is_alone(store, monkeypatch, last):
    store.register("t", rows(0))
    texts = ", ".join(f"c || '{at % 2 * 'Z'}' AS c{at}" for at in range(8))
    query = f"SELECT fe_frequency(*), fe_label(*) FROM (SELECT {texts}, coalesce({last}, 'B') AS k FROM t)"
    stacked = store.sql(query).fetchall()
    monkeypatch.setattr("fstore.engine.scans.local._LEAST_STACKED", 100)
    assert stacked == store.sql(query).fetchall()


@pytest.mark.parametrize(
    ("select", "is_read"),
    [
        ("fe_scale(fe_impute(*)) FROM t", False),
        ("fe_scale(fe_impute(*)), fe_scale(x0 + x1) AS sum FROM t", True),
        ("fe_robust_scale(*) FROM t", True),
        ("fe_scale(*), fe_pca(x0, x1, n_components := 1) FROM t", True),
    ],
)
def test_duckdb_is_shown_a_wide_x_only_if_it_must_read_it(store, monkeypatch, select, is_read):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 70))).add_prefix("x")
    store.register("t", X)
    store.sql(f"CREATE VIEW v AS SELECT {select}")
    shown, register = [], Database._register
    monkeypatch.setattr(Database, "_register", lambda self, names: shown.extend(names) or register(self, names))
    step = store.transformer("v")
    step.fit(X)  # the first fit also has DuckDB plan each shape
    shown.clear()
    features = step.fit_transform(X)
    assert bool(shown) == is_read
    pd.testing.assert_frame_equal(features, store.sql("FROM v").df())


def test_folds_pass_on_a_session_that_holds_nothing_of_theirs(store):
    store.sql("CREATE MACRO twice(x) AS x + x")
    step = transformer(store, "fe_scale(fe_impute(x, z)), fe_onehot(c), twice(z) AS d FROM t")
    clone(step).fit(rows(1))
    [session] = sessions._idle[step.view]
    assert session.database.rows("FROM duckdb_views() WHERE NOT internal") == []
    other = rows(2).drop_columns("b").set_column(0, "x", rows(2)["n"])
    fresh = pickle.loads(pickle.dumps(step))
    assert spelt(clone(step).fit_transform(other)) == spelt(fresh.fit_transform(other))
    assert sessions._idle[step.view] == [session]
    del step
    gc.collect()
    with pytest.raises(duckdb.ConnectionException):
        session.database.rows("SELECT 1")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_opens_a_session_of_its_own(store):
    step = transformer(store, "fe_scale(fe_impute(x, z)) FROM t")
    expected = spelt(step.fit_transform(rows(1)))
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(spelt(step.fit_transform(rows(1))) != expected)
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
