import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fstore
from fstore.api import ColumnOperator
from real_data import penguins

FOLDS = KFold(3, shuffle=True, random_state=0)
ROWS = pd.DataFrame({"id": [3, 1, 2, 4], "g": list("abab"), "x": [6.0, 0.0, 2.0, 8.0], "y": [1, 0, 0, 1]})


@pytest.fixture
def birds(store):
    """X, y, and a view whose imputer is in another view beneath it."""
    rows = penguins().dropna(subset="body_mass_g").assign(id=lambda rows: range(len(rows)))
    rows.loc[::7, "bill_length_mm"] = np.nan
    store.register("penguins", rows)
    store.sql("""
        CREATE MACRO doubled(x) AS x * 2;
        CREATE VIEW filled AS SELECT * REPLACE (fe_impute(bill_length_mm) AS bill_length_mm) FROM penguins;
        -- @entity id
        -- @label body_mass_g
        -- @fit_where split = 'train'
        CREATE VIEW v AS SELECT id, body_mass_g, split, fe_scale(doubled(bill_length_mm)) AS bill, fe_onehot(island)
        FROM fe_split(filled, key := id)""")
    return rows[["bill_length_mm", "island"]], rows["body_mass_g"]


@pytest.fixture
def view(store):
    """A transformer of a SELECT over `t`."""
    store.register("t", ROWS)
    store.register("groups", [{"g": "b", "size": 20}, {"g": "c", "size": 30}])

    def make(query, *tags, **options):
        store.sql("".join(f"-- @{tag}\n" for tag in tags) + f"CREATE VIEW v AS {query}")
        return store.transformer("v", **options)

    return make


def same_in_scikit_learn():
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    return ColumnTransformer([("n", numbers, ["bill_length_mm"]), ("c", OneHotEncoder(), ["island"])])


@pytest.mark.parametrize("ref", ["v", "v@1"])
def test_each_fold_is_fitted_as_scikit_learn_fits_it(store, birds, ref):
    before = store.sql("FROM fe_runs()").fetchall()
    ours, theirs = (
        cross_val_score(make_pipeline(step, Ridge()), *birds, cv=FOLDS, error_score="raise")
        for step in (store.transformer(ref), same_in_scikit_learn())
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-9)
    assert store.sql("FROM fe_runs()").fetchall() == before


def test_a_grid_search_chooses_between_views(store, birds):
    store.sql("CREATE VIEW weak AS SELECT fe_impute(bill_length_mm) AS bill FROM penguins")
    choices = [store.transformer("weak"), store.transformer("v")]
    pipeline = Pipeline([("features", choices[0]), ("model", Ridge())])
    search = GridSearchCV(pipeline, {"features": choices}, cv=FOLDS, error_score="raise").fit(*birds)
    assert repr(search.best_estimator_["features"]) == "ViewTransformer(view='v')"
    assert search.predict(birds[0][:1]).shape == (1,)


def test_it_clones_and_pickles_after_its_store_is_closed(store, birds):
    (X, y), step = birds, store.transformer("v")
    store.close()
    fitted = pickle.loads(pickle.dumps(step)).fit(X[:300], y[:300])
    result = pickle.loads(pickle.dumps(fitted)).transform(X[300:])
    np.testing.assert_allclose(result, same_in_scikit_learn().fit(X[:300]).transform(X[300:]), atol=1e-12)
    names = ["bill", "island_Biscoe", "island_Dream", "island_Torgersen"]
    assert list(fitted.get_feature_names_out()) == list(result.columns) == names
    assert (list(fitted.feature_names_in_), fitted.n_features_in_) == (list(X.columns), 2)
    with pytest.raises(NotFittedError):
        clone(fitted).transform(X)


def test_a_pinned_upstream_version_is_refitted_from_its_own_sql(store, view):
    store.register("t", ROWS)
    store.sql("CREATE VIEW up AS SELECT fe_minmax(x) FROM t; CREATE OR REPLACE VIEW up AS SELECT 0 AS x FROM t")
    assert list(view('FROM "up@1"').fit_transform(ROWS[:3])["x"]) == [1, 0, pytest.approx(1 / 3)]


def test_a_view_in_a_project_needs_no_fit_and_no_source(project):
    folder = project({"sql/v.sql": "CREATE VIEW v AS SELECT fe_minmax(fe_numeric(*)) FROM anything"})
    with fstore.connect(folder) as store:
        assert list(store.transformer("v").fit_transform(ROWS[["g", "x"]])["x"]) == [0.75, 0, 0.25, 1]
        assert store.sql("FROM fe_versions()").fetchall() == []


def test_fit_transform_is_out_of_fold_and_takes_the_label_from_y(store):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"id": range(600), "g": random.integers(0, 300, 600), "y": random.normal(size=600)})
    store.register("t", rows)
    store.sql(
        "-- @entity id\n-- @label y\nCREATE VIEW v AS SELECT id, y, fe_target(g, target := y, smooth := 0) FROM t"
    )
    step, X = store.transformer("v"), rows[["id", "g"]]
    folded = step.fit_transform(X, rows["y"])["g"]
    np.testing.assert_allclose(folded, store.xy("v")[0]["g"])
    np.testing.assert_allclose(step.transform(rows[["g"]])["g"], rows.groupby("g")["y"].transform("mean"))
    assert abs(folded.corr(rows["y"])) < 0.15
    with pytest.raises(fstore.Error, match="X lacks y"):
        step.fit(X)
    with pytest.raises(fstore.Error, match="X lacks id"):
        step.fit(rows[["g"]], rows["y"])
    with pytest.raises(fstore.Error, match="y has 3 values for the 600 rows"):
        step.fit(X, [1, 2, 3])


@pytest.mark.parametrize("given", [["g", "x"], ["id", "g", "x"]])
def test_y_never_becomes_a_feature_where_the_view_computes_its_label(view, given):
    step = view("SELECT * EXCLUDE (x), x > 4 AS high FROM t", "label high", "keep id")
    assert list(step.fit_transform(ROWS[given], ROWS["x"] > 4).columns) == ["g"]


def test_y_stands_for_a_computed_label_whose_column_x_lacks(view):
    step = view("SELECT x > 4 AS high, fe_woe(id > 2, target := high) AS woe FROM t", "label high")
    assert step.fit_transform(ROWS[["id"]], ROWS["x"] > 4).equals(step.fit_transform(ROWS))


@pytest.mark.parametrize("tag", ["drop_training id > 3", "fit_where id IS DISTINCT FROM 4"])
def test_x_must_have_what_chooses_the_rows_to_learn_from(view, tag):
    step = view("SELECT fe_minmax(x) FROM t", tag)
    assert step.fit_transform(ROWS)["x"][3] == pytest.approx(8 / 6)
    with pytest.raises(fstore.Error, match="X lacks id, which v needs"):
        step.fit(ROWS[["x"]])


def test_only_conditions_on_a_split_that_x_lacks_are_ignored(view):
    step = view("SELECT split, fe_minmax(x) FROM fe_split(t, test_size := 1)", "fit_where split = 'train' AND x > 0")
    assert list(step.fit_transform(ROWS)["x"]) == pytest.approx([4 / 6, -2 / 6, 0, 1])


def test_a_split_in_x_is_kept_to(store):
    rows = ROWS.assign(split=["train", "train", "train", "test"])
    store.register("t", rows)
    store.sql("-- @fit_where split = 'train'\nCREATE VIEW v AS SELECT fe_minmax(x) FROM t")
    assert store.transformer("v").fit_transform(rows)["x"][3] == pytest.approx(8 / 6)
    assert store.transformer("v").fit_transform(ROWS)["x"][3] == 1


@pytest.mark.parametrize(
    ("query", "tags"),
    [
        ("SELECT x FROM t ORDER BY x", []),
        ("SELECT x FROM t", ["drop_training x > 5"]),
        ("SELECT x FROM fe_sample(t, n := 2)", []),
        ("SELECT x FROM fe_resample(t, target := x > 0, method := 'over')", []),
        ("SELECT max(x) OVER (PARTITION BY id) AS x FROM t", []),
        ("WITH s AS (SELECT g, count(*) FROM t GROUP BY g) SELECT x FROM t JOIN s USING (g)", []),
    ],
)
def test_every_row_comes_back_in_order(view, query, tags):
    assert list(view(query, *tags).fit_transform(ROWS)["x"]) == list(ROWS["x"])


def test_a_join_needs_to_know_which_table_x_is(store, view):
    with pytest.raises(fstore.Error, match="reads groups, t, so say which X replaces"):
        view("SELECT x, size FROM groups RIGHT JOIN t USING (g)")
    result = store.transformer("v", table="t").fit_transform(ROWS)
    np.testing.assert_array_equal(result, [[6, np.nan], [0, 20], [2, np.nan], [8, 20]])


def test_history_stays_whole_and_learns_from_the_fold_alone(store):
    rows = ROWS.assign(ts=pd.date_range("2024-01-01", periods=4))
    store.register("t", rows)
    store.sql("""
        -- @entity g
        -- @timestamp ts
        CREATE VIEW past AS SELECT g, ts, fe_minmax(x) AS earlier FROM t;
        CREATE VIEW v AS SELECT earlier FROM fe_history(t, past, as_of := ts, strict := true)""")
    step = store.transformer("v").fit(rows[1:3])
    np.testing.assert_array_equal(step.transform(rows[["g", "ts"]])["earlier"], [np.nan, np.nan, 3, 0])


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT x FROM t WHERE x > 0", "gives 3 rows for the 4 of X.*WHERE"),
        ("SELECT unnest([x, x]) AS x FROM t", "gives 8 rows for the 4 of X"),
        ("SELECT max(x) AS x FROM t GROUP BY id", "GROUP BY rearranges"),
        ("SELECT DISTINCT x FROM t", "DISTINCT rearranges"),
        ("WITH s AS (FROM t ORDER BY x) SELECT x FROM s", "ORDER BY rearranges"),
        ("SELECT x FROM t ORDER BY x LIMIT 9", "LIMIT rearranges"),
        ("SELECT x FROM t WHERE x > 4 UNION ALL SELECT x FROM t WHERE x <= 4", "UNION rearranges"),
        ("SELECT 1 AS x", "reads no table"),
    ],
)
def test_a_view_that_cannot_keep_the_rows_says_why(view, query, message):
    with pytest.raises(fstore.Error, match=message):
        view(query).fit_transform(ROWS)


def test_a_join_that_drops_as_many_rows_as_it_repeats_is_noticed(view):
    step = view("SELECT id, x FROM t JOIN (VALUES ('b'), ('b')) twice(g) USING (g)", "entity id")
    with pytest.raises(fstore.Error, match="drops some rows of X and repeats others"):
        step.fit_transform(ROWS)


def test_unusable_rows_are_explained(view):
    step = view("SELECT x + id AS total FROM t")
    with pytest.raises(fstore.Error, match="X lacks id, which v needs"):
        step.fit(ROWS[["x"]])
    with pytest.raises(fstore.Error, match=r"rows must be a pandas, Polars or Arrow frame.*not ndarray"):
        step.fit(np.ones((2, 2)))
    with pytest.raises(fstore.Error, match="X has no rows"):
        step.fit(ROWS[:0])
    with pytest.raises(fstore.Error, match="there is no column x"):
        step.fit(ROWS).transform(ROWS[["id"]])
    assert step.transform(ROWS[:0]).shape == (0, 1)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_comes_back_as_its_own_kind(view, make):
    given = make({"x": [0.0, 2.0, None]})
    step = view("SELECT y, fe_minmax(x) FROM t", "label y")
    result = step.fit_transform(given, make({"y": [0, 1, 0]})["y"])
    assert type(result) is type(given)
    assert pa.table(result).to_pydict() == {"x": [0, 1, None]}
    assert make_pipeline(step, SimpleImputer(), Ridge()).fit(given, [0, 1, 0]).predict(given).shape == (3,)


def test_set_output_and_the_global_setting_choose_the_kind(view):
    step, given = view("SELECT x FROM t"), ROWS.set_index("id")
    assert list(step.fit_transform(given).index) == [3, 1, 2, 4]
    with sklearn.config_context(transform_output="polars"):
        assert isinstance(step.transform(given), pl.DataFrame)
    assert isinstance(clone(step.set_output(transform="arrow")).fit_transform(given), pa.Table)
    pipeline = make_pipeline(step, StandardScaler()).set_output(transform="pandas")
    assert list(pipeline.fit_transform(pl.from_pandas(ROWS)).columns) == list(pipeline.get_feature_names_out()) == ["x"]
    with pytest.raises(fstore.Error, match="transform cannot be 'numpy'"):
        step.set_output(transform="numpy")


@dataclass(frozen=True)
class Negate(ColumnOperator[None]):
    name = "fe_negate"

    def apply(self, x, state):
        return -x


def test_it_keeps_the_operators_of_its_store():
    with fstore.connect(plugins=[Negate]) as store:
        store.register("t", ROWS)
        store.sql("CREATE VIEW v AS SELECT fe_negate(x) FROM t")
        step = store.transformer("v")
    assert list(clone(step).fit_transform(ROWS)["x"]) == [-6, 0, -2, -8]
