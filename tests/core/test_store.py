import dataclasses
import datetime as dt

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fstore
from fstore.engine.database import Database
from fstore.views.changes import changes
from real_data import penguins

MEASURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]


@pytest.fixture
def colors(store):
    store.register("t", [{"x": 0, "c": "blue", "y": 1}, {"x": 4, "c": "red", "y": 0}])
    store.sql("-- @label y\nCREATE VIEW v AS SELECT y, fe_minmax(x), fe_onehot(c) FROM t")
    return store


def test_a_view_gives_what_a_scikit_learn_pipeline_gives(store):
    data = penguins()
    store.register("penguins", data)
    store.sql(f"""-- @fit_where year < 2009
        CREATE VIEW v AS
        SELECT fe_pca(fe_scale(fe_impute({", ".join(MEASURES)}, strategy := 'median')), n_components := 2),
               fe_onehot(fe_impute(island, sex))
        FROM penguins""")
    pipeline = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), PCA(2)), MEASURES),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(sparse_output=False)), ["island", "sex"]),
    ).fit(data[data.year < 2009])
    np.testing.assert_allclose(store.sql("FROM v").df(), pipeline.transform(data), atol=1e-9)


def test_the_calls_of_one_depth_share_a_scan(store, monkeypatch):
    scans, rows = [], Database.rows
    monkeypatch.setattr(Database, "rows", lambda self, sql: scans.append(sql) or rows(self, sql))
    columns = ", ".join(f"i * {n} AS x{n}" for n in range(1, 30))
    store.sql(f"SELECT fe_scale(fe_impute(*)), fe_minmax(x1) FROM (SELECT {columns} FROM range(9) t(i))")
    assert sum("count(*)" in sql for sql in scans) == 2


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda columns: pa.table(columns).to_reader(),
        lambda columns: pl.DataFrame(columns).lazy(),
        lambda columns: duckdb.from_arrow(pa.table(columns)),
    ],
)
def test_frames_of_each_library(store, make):
    store.register("t", make({"x": [0.0, 4.0, None]}))
    store.sql("CREATE VIEW v AS SELECT fe_minmax(fe_impute(x)) FROM t")
    assert store.apply("v", make({"x": [1.0, None]})).fetchall() == [(0.25,), (0.5,)]


@pytest.mark.parametrize("make", [lambda table: table, pa.Table.to_reader, duckdb.from_arrow, pa.Table.to_pylist])
def test_a_long_arrow_table_keeps_its_rows_and_their_order(store, make):
    numbers = range(70_001)
    table = pa.table(
        {
            "x": [None if n % 7 == 0 else float(n) for n in numbers],
            "flag": [None if n % 5 == 0 else n % 3 == 0 for n in numbers],
            "items": [None if n % 11 == 0 else [n] * (n % 3) for n in numbers],
            "pair": [None if n % 13 == 0 else {"n": n, "text": str(n)} for n in numbers],
            "kind": pa.array([None if n % 17 == 0 else "abc"[n % 3] for n in numbers]).dictionary_encode(),
        }
    ).slice(3)
    store.register("t", make(table))
    assert store.sql("FROM t").to_arrow_table().to_pylist() == table.to_pylist()


def test_a_wide_fit_leaves_the_frame_as_it_was(store):
    values = np.random.default_rng(0).normal(size=(20, 100))
    table = pa.table({f"x{at}": column.copy() for at, column in enumerate(values)})
    store.register("t", table)
    store.sql("SELECT fe_pca(*), fe_pca(x0) AS alone FROM t").fetchall()
    np.testing.assert_array_equal(np.array(table.columns), values)


def test_a_pandas_category_is_its_text(store):
    store.register("t", pd.DataFrame({"c": pd.Categorical(["b", "a"], ["b", "a"])}))
    store.sql("CREATE VIEW v AS SELECT fe_label(c) FROM t")
    assert store.apply("v", pd.DataFrame({"c": pd.Categorical(["z", "a", "b"])})).fetchall() == [(-1,), (0,), (1,)]


def test_a_version_describes_itself(colors):
    version = colors.fit("v")
    assert (version.ref, version.features, version.label) == ("v@1", ["x", "c_blue", "c_red"], "y")


def test_an_alias_names_a_version(colors):
    colors.promote("v@1", "prod")
    colors.register("t", [{"x": 0, "c": "blue", "y": 1}, {"x": 8, "c": "red", "y": 0}])
    assert colors.fit("v").ref == "v@2"
    assert colors.sql('SELECT max(x) FROM "v@prod"').fetchall() == [(2.0,)]
    with pytest.raises(fstore.Error, match="cannot be an alias"):
        colors.promote("v@1", "2")


def test_dicts_may_lack_keys(colors):
    assert colors.apply("v", [{"x": 1, "c": "red"}, {"x": 2.5}]).fetchall() == [(None, 0.25, 0, 1), (None, 0.625, 0, 0)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [(7, "not int"), ([], "at least one"), ([{"x": 1}, {"x": "a"}], "values of x"), ("gone.csv", "does not exist")],
)
def test_bad_rows(colors, rows, message):
    with pytest.raises(fstore.Error, match=message):
        colors.apply("v", rows)


@pytest.mark.parametrize(
    ("query", "params"),
    [
        ("SELECT fe_minmax(i, feature_range := ?), ? AS s FROM range(9) t(i) WHERE i < ?", [[0, 0.1], "it's", 2]),
        (
            "SELECT fe_minmax(i, feature_range := $2), $1 AS s FROM range(9) t(i) WHERE i < length($1) / 2",
            ["it's", [0, 0.1]],
        ),
        (
            "SELECT fe_minmax(i, feature_range := $r), $s AS s FROM range(9) t(i) WHERE i < day($d)",
            {"r": [0, 0.1], "s": "it's", "d": dt.date(2024, 1, 2)},
        ),
    ],
)
def test_query_parameters(store, query, params):
    assert store.sql(query, params=params).fetchall() == [(0, "it's"), (0.1, "it's")]


def test_a_view_keeps_its_parameters(store):
    store.sql("CREATE VIEW v AS SELECT fe_minmax(i) FROM range(?) t(i)", params=[3])
    assert store.sql("FROM v").fetchall() == [(0,), (0.5,), (1,)]


@pytest.mark.parametrize("params", [None, [], [1, 2]])
def test_parameters_must_match(store, params):
    with pytest.raises(fstore.Error, match=r"\$\d"):
        store.sql("SELECT fe_scale(i) FROM range(?) t(i)", params=params)


def test_python_variables_are_not_tables(store):
    rows = pa.table({"x": [1]})
    with pytest.raises(fstore.Error, match="rows"):
        store.sql("SELECT fe_scale(x) FROM rows")
    assert len(rows) == 1


def test_a_failed_view_changes_nothing(colors):
    with pytest.raises(fstore.Error, match="nope"):
        colors.sql("CREATE OR REPLACE VIEW v AS SELECT fe_scale(nope) FROM t")
    assert colors.sql("SELECT ref FROM fe_versions()").fetchall() == [("v@1",)]
    assert colors.sql("FROM v").columns == ["y", "x", "c_blue", "c_red"]


def test_a_store_in_memory_writes_nothing(colors, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    computed = colors.sql("FROM v").fetchall()
    colors.materialize("v")
    assert colors.sql("FROM fe_stored(v)").fetchall() == computed
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("on_disk", [False, True])
def test_versions_work_on_a_connection_of_ones_own(store, tmp_path, on_disk):
    store.register(
        "t", pd.DataFrame(np.random.default_rng(0).normal(size=(50, 20))).add_prefix("x").assign(y=1, n=range(50))
    )
    store.sql("CREATE MACRO twice(a) AS 2 * a")
    store.sql("-- @label y\nCREATE VIEW v AS SELECT y, twice(n) AS m, fe_minmax(n), fe_pca(COLUMNS('^x')) FROM t")
    store.promote("v", "prod")
    new = store.sql("SELECT * EXCLUDE (y) REPLACE (n + 0.5::DOUBLE AS n) FROM t").to_arrow_table()
    with duckdb.connect(tmp_path / "own.duckdb" if on_disk else ":memory:") as own:
        store.attach(own)
        own.register("fresh", new)
        assert own.sql('FROM "v@prod"(fresh)').fetchall() == store.apply("v", new).fetchall()
        assert own.sql('SELECT "v@1:minmax_n"(24.5)').fetchall() == [(0.5,)]
        assert own.sql("SELECT count(*) FROM duckdb_functions() WHERE function_name LIKE 'v@%'").fetchall() == [(4,)]


@pytest.mark.parametrize(
    ("query", "remedy"),
    [
        ("SELECT fe_onehot(i) FROM range(1000000) t(i)", "max_categories.*fe_hash.*sparse"),
        ("SELECT fe_onehot(i), fe_onehot(-i) AS n FROM range(6000) t(i)", "12,000 columns.*limit is 10,000"),
        ("SELECT " + "fe_scale(" * 101 + "i" + ")" * 101 + " FROM range(2) t(i)", "more than 100 deep.*WITH"),
        ("SELECT '" + "x" * 20_000_000 + "'", "limit is 20,000,000.*in a file"),
    ],
    ids=["one-hot width", "output columns", "nesting", "SQL size"],
)
def test_a_limit_names_the_remedy(store, query, remedy):
    with pytest.raises(fstore.Error, match=remedy):
        store.sql(query)


def test_a_parameter_added_since_the_fit_is_no_change(store):
    store.sql("CREATE VIEW v AS SELECT fe_bin(i) FROM range(9) t(i)")
    new = store.version("v")
    [call] = new.calls
    fewer = {name: value for name, value in call.parameters.items() if name not in ("special", "monotonic")}
    old = dataclasses.replace(new, calls=[dataclasses.replace(call, parameters=fewer)])
    assert changes(old, new, store._session) == []


def test_a_missing_column_is_offered_its_whole_near_name(store):
    store.sql('CREATE TABLE t AS SELECT 1.5 AS "net price"; CREATE VIEW v AS SELECT fe_scale("net price") FROM t')
    store.fit("v")
    with pytest.raises(fstore.Error, match=r"Is it net prices\?"):
        store.apply("v", [{"net prices": 2}]).fetchall()
