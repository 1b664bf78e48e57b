"""The outlier operators against scikit-learn and matplotlib, and in a project."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.cbook import boxplot_stats
from scipy.stats import zscore
from sklearn.cluster import KMeans
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.neural_network import MLPRegressor
from sklearn.svm import OneClassSVM

from fstore_plugins.outliers.tree_kernels import sweep
from fstore_plugins.outliers.trees import flattened, ranked, summed
from real_data import penguins

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ROWS = pd.DataFrame(zscore(load_breast_cancer().data[:, :6]), columns=list("abcdef"))
TRAIN, NEW = ROWS[:400], ROWS[400:]
DETECTORS = ["fe_iforest", "fe_lof", "fe_outlier_knn", "fe_ocsvm", "fe_outlier_cluster", "fe_autoencoder"]


def detected(store, name, options, rows=NEW, train=TRAIN):
    store.register("t", train)
    named = "".join(f", {key} := {value!r}" for key, value in options.items())
    store.sql(f"CREATE OR REPLACE VIEW v AS SELECT {name}(*{named}) AS d FROM t")
    result = store.apply("v", rows).df()
    return result.d_score.to_numpy(), result.d_outlier.to_numpy()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_estimators": 20, "max_samples": 0.3, "contamination": 0.1},
        {"n_estimators": 20, "max_samples": 2, "contamination": 0.1},
        {"n_estimators": 20, "max_features": 2, "bootstrap": True},
        {"n_estimators": 20, "max_features": 0.5, "max_samples": 1.0},
        {"n_estimators": 20, "max_features": 0.01, "max_samples": 1.0, "bootstrap": True},
    ],
    ids=str,
)
def test_iforest(store, options):
    score, outlier = detected(store, "fe_iforest", options | {"seed": 5})
    peer = IsolationForest(**options, random_state=5).fit(TRAIN)
    np.testing.assert_allclose(score, -peer.score_samples(NEW))
    np.testing.assert_array_equal(outlier, peer.decision_function(NEW) < -1e-12)


@pytest.mark.parametrize("size", [300, 301, 1.0], ids=["a hundredth", "just more", "trees too large to sweep"])
def test_iforest_on_many_rows(store, size):
    train = pd.DataFrame(np.random.default_rng(0).normal(size=(30_000, 6)), columns=ROWS.columns)
    options = {"n_estimators": 5, "max_samples": size}
    score, _ = detected(store, "fe_iforest", options, train=train)
    np.testing.assert_allclose(score, -IsolationForest(**options, random_state=0).fit(train).score_samples(NEW))


@pytest.mark.parametrize(
    ("values", "count"), [(1, 3), (3, 20), (1000, 20), (1000, 1500)], ids=["leaves", "ties", "usual", "wide ranks"]
)
def test_sweeping_trees_gives_what_walking_them_gives(values, count):
    random = np.random.default_rng(0)
    train = random.integers(values, size=(200, 2))
    members = [member.tree_ for member in IsolationForest(n_estimators=count, random_state=0).fit(train).estimators_]
    trees = flattened(members, [random.normal(size=tree.node_count) for tree in members])
    # Several blocks of rows, with values on the thresholds and beyond them all.
    rows = random.choice(np.r_[trees["threshold"], -1e30, 1e30], size=(2100, 2)).astype(np.float32)
    np.testing.assert_array_equal(sweep(rows, *ranked(trees, 2)), summed(trees, rows))


@pytest.mark.parametrize("options", [{}, {"n_neighbors": 7, "metric": "manhattan", "contamination": 0.1}, {"p": 3}])
def test_lof_of_training_rows_and_new_rows(store, options):
    score, outlier = detected(store, "fe_lof", options, ROWS)
    peer = LocalOutlierFactor(**options, novelty=True).fit(TRAIN.to_numpy())
    wanted = np.r_[peer.negative_outlier_factor_, peer.score_samples(NEW.to_numpy())]
    np.testing.assert_allclose(score, -wanted)
    np.testing.assert_array_equal(outlier, wanted < peer.offset_)


@pytest.mark.parametrize(("method", "reduce"), [("largest", np.max), ("mean", np.mean), ("median", np.median)])
def test_neighbour_distance_and_its_fence(store, method, reduce):
    score, outlier = detected(store, "fe_outlier_knn", {"method": method}, ROWS)
    peer = NearestNeighbors().fit(TRAIN)
    wanted = reduce(np.r_[peer.kneighbors()[0], peer.kneighbors(NEW)[0]], axis=1)
    np.testing.assert_allclose(score, wanted)
    q1, q3 = np.quantile(wanted[:400], [0.25, 0.75])
    np.testing.assert_array_equal(outlier, wanted > q3 + 1.5 * (q3 - q1))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nu": 0.1, "gamma": "auto", "tol": 0.01},
        {"kernel": "linear"},
        {"kernel": "poly", "degree": 2, "coef0": 1},
        {"kernel": "sigmoid", "gamma": 0.05},
    ],
    ids=str,
)
def test_ocsvm(store, options):
    score, outlier = detected(store, "fe_ocsvm", options)
    peer = OneClassSVM(**options).fit(TRAIN)
    np.testing.assert_allclose(score, -peer.decision_function(NEW), atol=1e-9)
    np.testing.assert_array_equal(outlier, peer.predict(NEW) < 0)


def test_cluster(store):
    score, _ = detected(store, "fe_outlier_cluster", {"alpha": 0.8})
    peer = KMeans(random_state=0).fit(TRAIN)
    shares = pd.Series(peer.labels_).value_counts(normalize=True)
    large = shares.index[shares.cumsum() - shares < 0.8]
    assert 1 < len(large) < 8
    np.testing.assert_allclose(score, peer.transform(NEW)[:, large].min(axis=1))


@pytest.mark.parametrize("activation", ["tanh", "relu", "logistic", "identity"])
def test_autoencoder(store, activation):
    options = {"activation": activation, "max_iter": 10, "hidden_layer_sizes": [8, 2], "learning_rate_init": 0.02}
    score, _ = detected(store, "fe_autoencoder", options)
    train, new = (((rows - TRAIN.mean()) / TRAIN.std(ddof=0)).to_numpy() for rows in (TRAIN, NEW))
    peer = MLPRegressor(**options, random_state=0).fit(train, train)
    np.testing.assert_allclose(score, ((peer.predict(new) - new) ** 2).mean(axis=1), rtol=1e-6)


@pytest.mark.filterwarnings("ignore::fstore.Warning")
@pytest.mark.parametrize("name", DETECTORS)
def test_a_row_alone_gives_what_it_gives_in_a_batch_and_a_refit_repeats(store, name):
    batch, _ = detected(store, name, {"max_samples": 100}, ROWS)
    for at in (0, 257, 568):
        assert store.apply("v", ROWS[at : at + 1]).fetchall()[0][0] == batch[at]
    assert store.apply("v", ROWS[:0]).fetchall() == []
    for seed in (0, 1):
        again = store.sql(f"SELECT {name}(*, max_samples := 100, seed := {seed}).score FROM t").df().squeeze()
        assert np.array_equal(again, batch[:400]) == (seed == 0)


def test_limits_on_penguins(store):
    length = penguins().query("species == 'Gentoo'")[["bill_length_mm"]].dropna()
    store.register("t", length)
    got = store.sql("SELECT fe_outlier_iqr(*, k := 1) AS box, fe_outlier_sigma(*, k := 2) AS band FROM t").df()
    values = length.bill_length_mm.to_numpy()
    assert sorted(values[got.iloc[:, 0]]) == sorted(boxplot_stats(values, whis=1)[0]["fliers"]) != []
    np.testing.assert_array_equal(got.iloc[:, 1], abs(zscore(values)) > 2)


@pytest.mark.parametrize("name", DETECTORS)
def test_drop_training_spares_held_out_rows_until_all_rows_are_fitted(project, cli, name):
    rows = [f"{i},{np.sin(i):.4f},{np.sin(i) + np.cos(7 * i) / 5:.4f},{i < 200}" for i in range(220)]
    project(
        {
            "t.csv": "\n".join(["id,a,b,old", *rows, "-1,6,-6,True", "-2,-7,7,False"]),
            "sql/v.sql": f"""
                -- @entity id
                -- @keep old
                -- @fit_where old
                -- @drop_training {name}(a, b, contamination := 0.02).outlier
                CREATE VIEW v AS SELECT id, old, fe_minmax(a) FROM 't.csv';""",
        }
    )

    def strays(rows):
        query = f"SELECT id, a NOT BETWEEN 0 AND 1 AS beyond FROM {rows} WHERE id < 0"
        return {row["id"]: row["beyond"] for row in json.loads(cli("sql", query, "--format", "json").stdout)}

    cli("fit")
    assert strays("v") == {-2: True}
    cli("fit", "--all-rows")
    assert strays("v") == {}
    assert strays("fe_apply(v, (SELECT -1 AS id, 6 AS a))") == {-1: True}
