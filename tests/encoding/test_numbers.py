"""Scalers, power transforms and bins against scikit-learn, fitted to some penguins and applied to the rest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing as sk
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

MEASURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
LISTED = ", ".join(MEASURES)


@pytest.mark.parametrize(
    ("call", "peer"),
    [
        ("fe_minmax({})", sk.MinMaxScaler()),
        ("fe_minmax({}, feature_range := [-2, 3], clip := true)", sk.MinMaxScaler((-2, 3), clip=True)),
        ("fe_scale({})", sk.StandardScaler()),
        ("fe_scale({}, with_mean := false)", sk.StandardScaler(with_mean=False)),
        ("fe_robust_scale({})", sk.RobustScaler()),
        (
            "fe_robust_scale({}, quantile_range := [10, 80], unit_variance := true)",
            sk.RobustScaler(quantile_range=(10, 80), unit_variance=True),
        ),
        ("fe_power({})", sk.PowerTransformer()),
        ("fe_power({}, standardize := false)", sk.PowerTransformer(standardize=False)),
        ("fe_power({}, method := 'box-cox')", sk.PowerTransformer("box-cox")),
    ],
)
def test_scalers_and_their_inverses(store, penguins, applied, call, peer):
    train, test = (half[MEASURES] for half in penguins)
    expected = peer.fit(train).transform(test)
    assert_allclose(applied(call.format(LISTED)), expected, rtol=1e-5, atol=1e-7)
    undone = store.sql("FROM fe_inverse(v, (FROM fe_apply(v, test)))").df()
    assert_allclose(undone, peer.inverse_transform(expected), rtol=1e-6)


@pytest.mark.parametrize("centre", [3500, 5000])
def test_yeo_johnson_on_both_sides_of_zero(penguins, applied, centre):
    train, test = ((half[["body_mass_g"]] - centre) / 100 for half in penguins)
    expected = sk.PowerTransformer().fit(train).transform(test)
    assert_allclose(applied(f"fe_power((body_mass_g - {centre}) / 100) AS x"), expected, atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"strategy": "quantile"},
        {"quantile_method": "linear"},
        {"quantile_method": "hazen"},
        {"strategy": "uniform"},
        {"strategy": "kmeans"},
    ],
    ids=str,
)
def test_bins_and_their_centres(store, penguins, applied, options):
    train, test = (half[MEASURES].dropna() for half in penguins)
    [(name, value)] = options.items()
    peer = sk.KBinsDiscretizer(7, encode="ordinal", **{"quantile_method": "averaged_inverted_cdf"} | options).fit(train)
    got, expected = applied(f"fe_bin({LISTED}, n_bins := 7, {name} := '{value}')").dropna(), peer.transform(test)
    # On an edge, scikit-learn's bin depends on how the edge was rounded.
    clear = np.column_stack(
        [np.abs(test[[c]].values - e).min(1) > 1e-9 for c, e in zip(test, peer.bin_edges_, strict=True)]
    )
    assert clear.mean() > 0.8
    assert_array_equal(got.values[clear], expected[clear])
    centres = store.sql("FROM fe_inverse(v, (FROM fe_apply(v, test)))").df().dropna()
    assert_allclose(centres.values[clear], peer.inverse_transform(expected)[clear])


@pytest.mark.parametrize(
    ("target", "tree"), [("species", DecisionTreeClassifier), ("body_mass_g", DecisionTreeRegressor)]
)
def test_tree_bins_are_the_leaves(penguins, applied, target, tree):
    train, test = (half.dropna(subset=MEASURES) for half in penguins)
    fitted = tree(max_leaf_nodes=4, random_state=0).fit(train[["flipper_length_mm"]], train[target]).tree_
    expected = np.searchsorted(np.sort(fitted.threshold[fitted.feature >= 0]), test.flipper_length_mm, "right")
    got = applied(f"fe_bin(flipper_length_mm, n_bins := 4, strategy := 'tree', target := {target})")
    assert_array_equal(got.dropna().flipper_length_mm, expected)
