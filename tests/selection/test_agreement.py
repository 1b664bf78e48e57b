"""The selectors against scikit-learn, SciPy and pandas, on real data."""

import json

import numpy as np
import pytest
from scipy import stats
from sklearn import datasets, ensemble, linear_model, neighbors, svm, tree
from sklearn import feature_selection as fs
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from real_data import penguins


def load(name):
    data = getattr(datasets, f"load_{name}")(as_frame=True)
    return data.data, data.target


@pytest.fixture
def select(store):
    """The state of a selector, having checked that the view has just the kept columns and the target."""

    def run(x, y, operator, parameters):
        store.register("t", x.assign(y=y))
        store.sql(f"CREATE OR REPLACE VIEW v AS FROM fe_select_{operator}(t, target := y, {parameters})")
        state = {name: json.loads(value) for name, value in store.sql("SELECT name, value FROM fe_state(v)").fetchall()}
        assert state["feature_names_in"] == list(x)
        assert store.sql("FROM v").columns == [*x.columns[state["support"]], "y"]
        return state | {name: np.array(state[name], float) for name in ("scores", "pvalues")}

    return run


@pytest.mark.parametrize("threshold", [0, 20])
def test_variance(select, threshold):
    x, y = load("digits")
    state, theirs = select(x, y, "variance", f"threshold := {threshold}"), fs.VarianceThreshold(threshold).fit(x)
    assert state["support"] == list(theirs.get_support())
    np.testing.assert_allclose(state["scores"], x.var(ddof=0))


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Features")
@pytest.mark.parametrize(
    ("data", "score", "function"),
    [
        ("digits", "f", fs.f_classif),
        ("breast_cancer", "f", fs.f_classif),
        ("diabetes", "f", fs.f_regression),
        ("digits", "chi2", fs.chi2),
        ("wine", "mutual_info", lambda x, y: fs.mutual_info_classif(x, y, random_state=0)),
        ("diabetes", "mutual_info", lambda x, y: fs.mutual_info_regression(x, y, random_state=0)),
        ("diabetes", "pearson", lambda x, y: np.abs(np.transpose([stats.pearsonr(c, y) for c in x.T])).tolist()),
        ("diabetes", "spearman", lambda x, y: np.abs(np.transpose([stats.spearmanr(c, y) for c in x.T])).tolist()),
    ],
)
def test_k_best(select, data, score, function):
    x, y = load(data)
    state, theirs = select(x, y, "kbest", f"score := '{score}', k := 4"), fs.SelectKBest(function, k=4).fit(x, y)
    assert state["support"] == list(theirs.get_support())
    np.testing.assert_allclose(state["scores"], theirs.scores_, rtol=1e-8)
    if theirs.pvalues_ is not None:
        np.testing.assert_allclose(state["pvalues"], theirs.pvalues_, rtol=1e-6)


def test_ties_fall_as_in_scikit_learn(select):
    x, y = load("iris")
    x = x.assign(copy=x["petal length (cm)"])
    assert select(x, y, "kbest", "k := 1")["support"] == list(fs.SelectKBest(k=1).fit(x, y).get_support())


@pytest.mark.parametrize(
    ("score", "target", "function"),
    [
        ("f", "species", lambda x, y: fs.f_classif(x, y)[0][0]),
        ("chi2", "sex", lambda x, y: fs.chi2(x, y)[0][0]),
        ("f", "body_mass_g", lambda x, y: fs.f_regression(x, y)[0][0]),
        ("spearman", "body_mass_g", lambda x, y: abs(stats.spearmanr(x, y)[0])),
        ("mutual_info", "species", lambda x, y: fs.mutual_info_classif(x, y, random_state=0)[0]),
    ],
)
def test_each_column_is_scored_where_it_has_values(select, score, target, function):
    birds = penguins()
    x, y = birds[["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]], birds[target]
    x = x.mask(np.random.default_rng(0).random(x.shape) < 0.2)
    pairs = [x[[name]].assign(y=y).dropna() for name in x]
    expected = [function(pair.iloc[:, :1], pair["y"]) for pair in pairs]
    np.testing.assert_allclose(select(x, y, "kbest", f"score := '{score}'")["scores"], expected)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_uncorrelated_in_any_order(select, missing):
    x, y = load("breast_cancer")
    x = x.mask(np.random.default_rng(0).random(x.shape) < missing)
    state = select(x, y, "uncorrelated", "threshold := 0.8")
    kept = x.columns[state["support"]]
    with_kept = (x.corr().abs() - np.eye(x.shape[1]))[kept].max(axis=1)
    np.testing.assert_allclose(state["scores"], with_kept, atol=1e-9)
    assert list(with_kept <= 0.8) == state["support"]
    shuffled = x.sample(frac=1, axis=1, random_state=1)
    assert set(shuffled.columns[select(shuffled, y, "uncorrelated", "threshold := 0.8")["support"]]) == set(kept)


@pytest.mark.parametrize(
    ("data", "method", "model", "estimator"),
    [
        ("diabetes", "forward", "linear", linear_model.LinearRegression()),
        ("iris", "backward", "knn", neighbors.KNeighborsClassifier()),
        ("iris", "backward", "svm", svm.LinearSVC()),
        ("wine", "forward", "tree", tree.DecisionTreeClassifier(random_state=0)),
    ],
)
def test_sequential_search(select, data, method, model, estimator):
    x, y = load(data)
    estimator = estimator if model == "tree" else make_pipeline(StandardScaler(), estimator)
    theirs = fs.SequentialFeatureSelector(estimator, n_features_to_select=2, direction=method).fit(x, y)
    state = select(x, y, "wrapper", f"method := '{method}', model := '{model}', k := 2")
    assert state["support"] == list(theirs.get_support())


@pytest.mark.parametrize(
    ("data", "model", "estimator"),
    [
        ("diabetes", "linear", linear_model.LinearRegression()),
        ("wine", "linear", linear_model.LogisticRegression()),
        ("wine", "svm", svm.LinearSVC()),
        ("wine", "tree", tree.DecisionTreeClassifier(random_state=0)),
    ],
)
def test_recursive_elimination(select, data, model, estimator):
    x, y = load(data)
    theirs = fs.RFE(estimator).fit(StandardScaler().fit_transform(x), y)
    assert select(x, y, "wrapper", f"method := 'rfe', model := '{model}'")["support"] == list(theirs.get_support())


@pytest.mark.parametrize(
    ("method", "model", "is_classes"),
    [
        ("rfe", "naive_bayes", True),
        ("forward", "mlp", True),
        ("rfe", "mlp", False),
        ("rfe", "svm", False),
        ("rfe", "knn", False),
        ("backward", "tree", False),
    ],
)
def test_every_model_finds_the_signal(select, method, model, is_classes):
    import pandas as pd

    x = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=["a", "signal", "b"])
    y = x["signal"] > 0 if is_classes else 1e5 * x["signal"]
    state = select(x, y, "wrapper", f"method := '{method}', model := '{model}', cv := 2, shuffle := true")
    assert state["support"] == [False, True, False]
    assert state["scores"].argmax() == 1


@pytest.mark.parametrize(
    ("data", "parameters", "estimator", "options"),
    [
        ("digits", "n_estimators := 10", ensemble.ExtraTreesClassifier(10, random_state=0), {}),
        (
            "diabetes",
            "model := 'random_forest', n_estimators := 10, threshold := 'median', seed := 3",
            ensemble.RandomForestRegressor(10, random_state=3),
            {"threshold": "median"},
        ),
        ("diabetes", "model := 'lasso', alpha := 4", linear_model.Lasso(4), {}),
        ("diabetes", "model := 'lasso', k := 2", linear_model.Lasso(), {"max_features": 2}),
        ("wine", "model := 'l1_svc', C := 0.01", svm.LinearSVC(C=0.01, penalty="l1", random_state=0), {}),
        (
            "wine",
            "model := 'l1_logistic', C := 0.03",
            OneVsRestClassifier(
                linear_model.LogisticRegression(C=0.03, l1_ratio=1, solver="liblinear", random_state=0)
            ),
            {"threshold": 1e-5, "importance_getter": lambda ovr: np.vstack([each.coef_ for each in ovr.estimators_])},
        ),
    ],
)
def test_from_model(select, data, parameters, estimator, options):
    x, y = load(data)
    x = (x - x.mean()) / x.std().replace(0, 1)
    support = list(fs.SelectFromModel(estimator, **options).fit(x, y).get_support())
    assert select(x, y, "model", parameters)["support"] == support
    assert not all(support)
