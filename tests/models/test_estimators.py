"""fe_sklearn gives what the estimator does, and keeps rows from their own labels."""

import importlib
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.metrics import roc_auc_score

import fstore
from fstore.api import literal
from fstore_plugins.models import estimator as plugin

pytestmark = pytest.mark.filterwarnings("ignore::fstore.Warning")

ESTIMATORS = [
    ("sklearn.decomposition.FastICA", {"n_components": 2}, None, "transform"),
    ("sklearn.preprocessing.QuantileTransformer", {"n_quantiles": 20}, None, "transform"),
    ("sklearn.preprocessing.KBinsDiscretizer", {"n_bins": 3}, None, "transform"),
    ("sklearn.kernel_approximation.Nystroem", {"n_components": 3, "gamma": 0.5}, None, "transform"),
    ("sklearn.discriminant_analysis.LinearDiscriminantAnalysis", {}, "kind", "transform"),
    ("sklearn.mixture.GaussianMixture", {"n_components": 3}, None, "predict_proba"),
    ("sklearn.linear_model.LogisticRegression", {"C": 0.5, "max_iter": 500}, "first", "predict_proba"),
    ("sklearn.ensemble.RandomForestClassifier", {"n_estimators": 5}, "kind", "predict_proba"),
    ("sklearn.ensemble.HistGradientBoostingClassifier", {"max_iter": 5}, "first", "predict_proba"),
    ("sklearn.svm.SVC", {}, "kind", "predict"),
    ("sklearn.neighbors.KNeighborsRegressor", {}, "amount", "predict"),
    ("sklearn.neural_network.MLPRegressor", {"hidden_layer_sizes": [4], "max_iter": 20}, "amount", "predict"),
    ("lightgbm.LGBMClassifier", {"n_estimators": 5, "verbose": -1, "n_jobs": 1}, "kind", "predict_proba"),
    ("lightgbm.LGBMRegressor", {"n_estimators": 5, "verbose": -1, "n_jobs": 1}, "amount", "predict"),
]
IN_A_NEW_PROCESS = """
import json, pickle, sys, fstore
pickle.load = pickle.loads = None
with fstore.connect(sys.argv[1]) as store:
    rows = store.sql("SELECT a, b, c FROM 'wine.parquet'").df() + 0.01
    results = {}
    for view in (one["view"] for one in store.views()):
        version, compiled = store.version(view), store.compile(view)
        results[view] = store.apply(view, rows).df()[version.features].values.tolist()
        results[view].append([compiled(rows.iloc[0].to_dict())[name] for name in version.features])
print(json.dumps(results))
"""


def wine():
    data = load_wine()
    rows = pd.DataFrame(data.data[:, :4], columns=["a", "b", "c", "amount"])
    return rows.assign(kind=np.array(["red", "it's", "white"])[data.target], first=data.target == 0)


def spelt(params):
    return f", params := {{{', '.join(f'{key}: {literal(value)}' for key, value in params.items())}}}" if params else ""


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_new_process_gives_what_the_estimator_itself_does(tmp_path):
    (rows := wine()).to_parquet(tmp_path / "wine.parquet")
    with fstore.connect(tmp_path) as store:
        for at, (name, params, label, _) in enumerate(ESTIMATORS):
            tag, kept = (f"-- @label {label}\n", f'"{label}", ') if label else ("", "")
            call = f"fe_sklearn(a, b, c, estimator := '{name}'{spelt(params)}, cv := 2)"
            store.sql(f"{tag}CREATE VIEW v{at} AS SELECT {kept}{call} AS out FROM 'wine.parquet'")
    said = subprocess.run([sys.executable, "-c", IN_A_NEW_PROCESS, tmp_path], check=True, stdout=subprocess.PIPE)
    results, matrix = json.loads(said.stdout), np.ascontiguousarray(rows[["a", "b", "c"]])
    for at, (name, params, label, method) in enumerate(ESTIMATORS):
        module, _, last = name.rpartition(".")
        own = getattr(importlib.import_module(module), last)(**params)
        own.set_params(**{"random_state": 0} if "random_state" in own.get_params() else {})
        wanted = getattr(own.fit(matrix, rows[label].to_numpy() if label else None), method)(matrix + 0.01)
        wanted = (wanted.toarray() if hasattr(wanted, "toarray") else wanted).reshape(len(rows), -1)
        wanted = wanted[:, 1:] if label == "first" else wanted
        wanted = np.vstack([wanted, wanted[:1]]).ravel().tolist()
        wanted = wanted if isinstance(wanted[0], str) else pytest.approx(wanted, rel=1e-9, abs=1e-12)
        assert np.ravel(results[f"v{at}"]).tolist() == wanted, name


TREE = "estimator := 'sklearn.tree.DecisionTreeClassifier'"


@pytest.fixture
def noise(store):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"id": range(400), "x": random.normal(size=400), "y": random.integers(2, size=400)})
    store.register("t", rows.assign(split=np.where(rows.id < 300, "train", "test")))
    return rows


@pytest.mark.parametrize(("tag", "key"), [("", ""), ("-- @entity id\n", ""), ("", ", key := id")])
def test_training_rows_get_out_of_fold_values(store, noise, tag, key):
    store.sql(
        f"{tag}-- @label y\n-- @fit_where split = 'train'\n"
        f"CREATE VIEW v AS SELECT id, y, fe_sklearn(x, {TREE}{key}) AS p FROM t"
    )
    trained, applied = store.sql("FROM v").df(), store.apply("v", noise[["id", "x"]]).df()
    assert applied.p[:300].tolist() == noise.y[:300].tolist()  # the tree knows each by heart
    assert roc_auc_score(noise.y[:300], trained.p[:300]) < 0.6
    assert trained.p[300:].tolist() == applied.p[300:].tolist()
    transformer = store.transformer("v")
    assert roc_auc_score(noise.y, transformer.fit_transform(noise[["id", "x"]], noise.y).p) < 0.6
    assert pickle.loads(pickle.dumps(transformer)).transform(noise[["id", "x"]]).p.tolist() == noise.y.tolist()


@pytest.mark.parametrize(
    ("estimator", "inputs"),
    [
        ("discriminant_analysis.LinearDiscriminantAnalysis'", "COLUMNS('^n')"),
        ("cross_decomposition.PLSRegression', params := {n_components: 1}", "COLUMNS('^n')"),
        ("preprocessing.TargetEncoder'", "id // 2"),
    ],
)
def test_a_supervised_transformer_does_not_see_a_rows_own_label(store, noise, estimator, inputs):
    columns = pd.DataFrame(np.random.default_rng(1).normal(size=(400, 150))).add_prefix("n")
    store.register("t", noise.join(columns))
    call = f"fe_sklearn({inputs}, estimator := 'sklearn.{estimator}, target := y)"
    store.sql(f"-- @entity id\n-- @label y\nCREATE VIEW v AS SELECT id, y, {call} AS p FROM t")
    trained, applied = (store.sql(f"FROM {rows}").df().p for rows in ("v", "fe_apply(v, t)"))
    assert abs(roc_auc_score(noise.y, applied) - 0.5) > 0.3
    assert abs(roc_auc_score(noise.y, trained) - 0.5) < 0.1


def test_each_fold_of_a_transformer_gives_the_components_of_the_whole(store):
    store.register("t", wine())
    call = (
        "fe_sklearn(a, b, c, estimator := 'sklearn.discriminant_analysis.LinearDiscriminantAnalysis', target := kind)"
    )
    store.sql(f"CREATE VIEW v AS SELECT {call} AS c FROM t")
    trained, applied = (store.sql(f"FROM {rows}").df() for rows in ("v", "fe_apply(v, t)"))
    assert 0 < (trained - applied).abs().mean().max() < 0.1 * applied.std().min()


def test_missing_inputs_reach_only_an_estimator_that_takes_them(store, noise):
    store.sql(
        f"CREATE VIEW v AS SELECT fe_sklearn(x, {TREE}, target := y) AS tree, fe_sklearn(x, target := y, "
        "estimator := 'sklearn.linear_model.Ridge') AS line FROM (SELECT if(id > 9, x, NULL) AS x, y FROM t)"
    )
    [(tree, line)] = store.apply("v", [{"id": 1, "x": None}]).fetchall()
    assert (0 <= tree <= 1, line) == (True, None)


def test_outputs_are_named_by_class_or_by_input(store):
    store.register("t", wine())
    scaled = "fe_sklearn(a, b, estimator := 'sklearn.preprocessing.MinMaxScaler', params := {feature_range: [0, 2]})"
    bagged = (
        "fe_sklearn(a, target := kind, estimator := 'sklearn.ensemble.BaggingClassifier', key := amount, "
        "params := {estimator__C: 0.5, estimator: 'sklearn.linear_model.LogisticRegression', n_estimators: 2}) AS p"
    )
    result = store.sql(f"SELECT {scaled}, {bagged} FROM t").df()
    assert list(result) == ["a", "b", "p_it's", "p_red", "p_white"]
    assert result.a.max() == pytest.approx(2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("x, estimator := 'Ridge'", "Give its module too"),
        ("x, estimator := 'sklearn.linear_model.Rigde'", r"Did you mean Ridge\?"),
        ("x, estimator := 'nowhere.Model'", "needs nowhere, which did not import"),
        ("x, estimator := 'pathlib.Path'", "is no scikit-learn estimator"),
        (f"x, {TREE}", "needs target :="),
        (f"x, {TREE}, target := y, params := {{max_dept: 2}}", r"no parameter max_dept. Did you mean max_depth\?"),
        (f"x, {TREE}, target := y, params := {{max_depth: -1}}", "did not fit: The 'max_depth' parameter"),
        (f"x, {TREE}, target := y, method := 'transform'", "has no transform. Give method := one of predict_proba"),
        (f"id % 3, {TREE}, target := y", "only 3 distinct values. Add -- @entity, or give key := id"),
        ("x, estimator := 'sklearn.cluster.DBSCAN'", "Choose one that can take new rows"),
        ("x, estimator := 'sklearn.linear_model.Ridge', target := split", "predicts numbers, but split"),
    ],
)
def test_a_fault_has_its_place_and_remedy(store, noise, arguments, message):
    with pytest.raises(fstore.Error, match=rf"line 1: fe_sklearn.*{message}"):
        store.sql(f"SELECT fe_sklearn({arguments}) FROM t")


def test_copies_of_a_row_must_share_a_fold(store, noise):
    with pytest.raises(fstore.Error, match="repeats rows"):
        store.sql(f"SELECT fe_sklearn(x, {TREE}, target := y) FROM fe_resample(t, target := y, method := 'over')")


@pytest.mark.parametrize(
    ("change", "problem"),
    [(lambda x: x, None), (lambda x: x + 1, "other values"), (lambda x: x.gone, "cannot be read")],
)
def test_another_release_must_give_what_the_first_did(project, monkeypatch, change, problem):
    from sklearn.preprocessing import StandardScaler

    view = "CREATE VIEW v AS SELECT fe_sklearn(x, estimator := 'sklearn.preprocessing.StandardScaler') FROM 't.csv'"
    with fstore.connect(folder := project({"t.csv": "x\n1\n3\n", "sql/v.sql": view})) as store:
        store.fit("v")
        with pytest.raises(fstore.Error, match=r"fe_sklearn.*runs in Python"):
            store.export("v")
    releases, transform = plugin.releases, StandardScaler.transform
    monkeypatch.setattr(plugin, "releases", lambda name: releases(name) | {"sklearn": "9.0"})
    with fstore.connect(folder) as store, monkeypatch.context() as patch:
        patch.setattr(StandardScaler, "transform", lambda self, x: change(transform(self, x)))
        if problem:
            with pytest.raises(fstore.Error, match=rf"fitted with sklearn \S+ \(now 9.0\).*{problem}.*fstore fit"):
                store.apply("v", [{"x": 3}])
        else:
            assert store.apply("v", [{"x": 3}]).fetchall() == [(1,)]
        patch.undo()
        assert store.fit("v").ref == "v@2"
