"""PCA and LDA against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import fstore
from fstore.api import literal

DIGITS = load_digits().data


def pca_call(**options):
    return f"fe_pca({', '.join(['*', *(f'{name} := {literal(value)}' for name, value in options.items())])})"


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (load_wine().data, {}),
        (load_breast_cancer().data, {"whiten": True}),  # its variances span 12 orders of magnitude
        (DIGITS, {"n_components": 0.9}),
        (DIGITS, {"n_components": 0.5, "svd_solver": "full", "whiten": True}),
        (DIGITS, {"n_components": 7, "svd_solver": "covariance_eigh"}),
        (DIGITS, {"n_components": 7, "svd_solver": "arpack", "tol": 1e-12}),
        (DIGITS, {"n_components": 7, "svd_solver": "randomized", "whiten": True}),
        (DIGITS[:40], {"n_components": 12}),
        (load_wine().data[:, :5], {"svd_solver": "arpack"}),
    ],
)
def test_pca_agrees(fit, rows, options):
    ours = fit(pca_call(**options), rows[::2])
    theirs = PCA(**options | {"svd_solver": "arpack" if options.get("svd_solver") == "arpack" else "full"})
    theirs.fit(rows[::2])
    slack = 100 if options.get("svd_solver") == "randomized" else 1
    assert_allclose(ours(rows), theirs.transform(rows), atol=1e-6 * slack)
    for name in ("mean", "components", "explained_variance", "explained_variance_ratio", "singular_values"):
        assert_allclose(ours[name], getattr(theirs, f"{name}_"), rtol=1e-6, atol=1e-7 * slack, err_msg=name)


@pytest.mark.parametrize(("rows", "kept"), [(load_wine().data, 3), (DIGITS, 9)])
def test_pca_inverts(store, fit, rows, kept):
    fit(pca_call(n_components=kept, whiten=True), rows)
    theirs = PCA(kept, whiten=True, svd_solver="full").fit(rows)
    restored = store.sql("FROM fe_inverse(v, (FROM v))").to_arrow_table()
    assert_allclose(np.column_stack(restored.columns), theirs.inverse_transform(theirs.transform(rows)), atol=1e-7)


@pytest.mark.parametrize("solver", ["covariance_eigh", "full"])
def test_pca_streams_drifting_rows_with_a_large_mean_and_gaps(fit, solver):
    rows = np.random.default_rng(0).normal(size=(150_000, 3)) * [1, 2, 3]
    rows[:, 0] += np.linspace(0, 50, len(rows))
    rows += 1e9
    rows[:70_000, 1] = np.nan
    with pytest.warns(fstore.Warning, match="left 70,000 of 150,000"):
        ours = fit(pca_call(svd_solver=solver), rows)
    assert_allclose(ours["explained_variance"], PCA().fit(rows[70_000:] - 1e9).explained_variance_, rtol=1e-7)


@pytest.mark.parametrize("kept", [1, 2, 7, 50])
def test_a_wide_projection_gives_a_row_the_same_bits_in_any_batch(fit, kept):
    rows = np.random.default_rng(0).normal(size=(2100, 130))
    ours = fit(pca_call(n_components=kept), rows[:200])
    rows[5, 3], rows[6, 0] = np.nan, -np.inf
    whole = ours(rows)
    assert np.flatnonzero(np.isnan(whole).any(axis=1)).tolist() == [5, 6]
    for part in (slice(63, 64), slice(3, 140), slice(2099, None), slice(5, 7), slice(0, 0)):
        assert_array_equal(ours(rows[part]), whole[part])


@pytest.mark.parametrize(("load", "kept"), [(load_wine, None), (load_breast_cancer, None), (load_digits, 4)])
def test_lda_agrees(fit, load, kept):
    rows, classes = load(return_X_y=True)
    ours = fit(f"fe_lda(*, target := y, n_components := {literal(kept)})", rows[::2], y=classes[::2])
    theirs = LinearDiscriminantAnalysis(n_components=kept).fit(rows[::2], classes[::2])
    placed, expected = ours(rows), theirs.transform(rows)
    assert_allclose(placed, expected * np.sign(placed[0] * expected[0]), atol=1e-6)
    for name in ("classes", "priors", "means", "xbar", "explained_variance_ratio"):
        assert_allclose(ours[name], getattr(theirs, f"{name}_"), atol=1e-8, err_msg=name)


def test_lda_streams_many_sorted_classes_with_a_large_mean(fit):
    random = np.random.default_rng(0)
    classes = np.arange(140_000) // 2000
    rows = random.normal(size=(len(classes), 3)) + (random.normal(size=(70, 3)) * [1, 2, 3])[classes] + 1e9
    ours = fit("fe_lda(*, target := y)", rows, y=classes.astype(str))
    expected = LinearDiscriminantAnalysis().fit(rows - 1e9, classes).transform(rows[:50] - 1e9)
    assert_allclose(np.abs(ours(rows[:50])), np.abs(expected), atol=1e-5)


def test_lda_refuses_so_many_columns_that_it_would_learn_the_labels_by_heart(store):
    noise = ", ".join(f"hash(i, {at}) / 2 ** 64 AS x{at}" for at in range(30))
    query = f"SELECT fe_lda(* EXCLUDE (y), target := y) FROM (SELECT i % 2 AS y, {noise} FROM range({{}}) t(i))"
    assert len(store.sql(query.format(150))) == 150
    with pytest.raises(fstore.Error, match=r"149 rows their own labels.*fe_pca"):
        store.sql(query.format(149))
