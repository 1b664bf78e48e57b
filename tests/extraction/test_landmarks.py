"""The methods with landmarks: against scikit-learn where it has them, and against their own costs where not."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import entr, log_softmax
from sklearn import manifold
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

import fstore
from fstore_plugins.extraction.fitting_kernels import sne_cost
from fstore_plugins.extraction.neighbour_kernels import calibrate, nearest

pytestmark = pytest.mark.filterwarnings("ignore:.*(a sample of|pieces):fstore.Warning")

CANCER = scale(load_breast_cancer().data)
SEEN, UNSEEN = CANCER[:250], CANCER[250:300]
METHODS = ["mds", "isomap", "lle", "sne", "tsne", "largevis"]
EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/digits.py"))


def chances(rows, landmarks, perplexity, are_landmarks=False):
    indices, squares = nearest(rows.copy(), landmarks.T.copy(), 3 * perplexity, are_landmarks)
    return indices, calibrate(squares, float(perplexity))


@pytest.mark.parametrize(
    ("call", "least"),
    [
        ("fe_mds(*, max_samples := 600)", 0.5),
        ("fe_isomap(*)", 0.75),
        ("fe_lle(*)", 0.7),
        ("fe_sne(*, max_iter := 50)", 0.75),
        ("fe_tsne(*, max_iter := 300)", 0.93),
        ("fe_largevis(*)", 0.93),
    ],
)
def test_held_out_digits_land_among_their_kind(call, least):
    train, test = EXAMPLE["split"]()
    assert EXAMPLE["accuracy"](*EXAMPLE["embed"](call, train, test), train, test) >= least


@pytest.mark.parametrize("shift", [0, 1e7])
@pytest.mark.parametrize(
    ("call", "theirs"),
    [
        ("fe_isomap(*)", manifold.Isomap()),
        ("fe_isomap(*, n_components := 3, n_neighbors := 9)", manifold.Isomap(n_components=3, n_neighbors=9)),
        (
            "fe_lle(*, n_neighbors := 12, reg := 0.01)",
            manifold.LocallyLinearEmbedding(n_neighbors=12, reg=0.01, random_state=0),
        ),
    ],
)
def test_isomap_and_lle_agree(fit, call, theirs, shift):
    placed = fit(call, SEEN + shift)(CANCER[:300] + shift)
    expected = np.vstack([theirs.fit_transform(SEEN), theirs.transform(UNSEEN)])
    assert_allclose(placed, expected * np.sign(placed[0] * expected[0]), atol=1e-6)


def test_mds_agrees(fit):
    theirs = manifold.MDS(init="classical_mds", n_init=1, normalized_stress=True).fit(SEEN)
    ours = fit("fe_mds(*)", SEEN)
    assert_allclose(np.abs(ours(SEEN)), np.abs(theirs.embedding_), atol=1e-5)
    assert ours["stress"] == pytest.approx(theirs.stress_)


@pytest.mark.parametrize("method", METHODS)
def test_a_row_lands_alike_alone_in_a_batch_and_after_a_second_fit(fit, method):
    call = f"fe_{method}(*, max_samples := 60, seed := {{}})"
    ours = fit(call.format(1), CANCER)
    whole = ours(CANCER)
    assert np.isfinite(whole).all()
    assert_array_equal(ours(CANCER[::-1]), whole[::-1])
    for at in (0, 7, 568):
        assert_array_equal(ours(CANCER[at : at + 1]), whole[at : at + 1])
    assert_array_equal(ours(ours["landmarks"]), ours["embedding"])
    assert not np.allclose(fit(call.format(2), CANCER)(CANCER), whole)
    assert_array_equal(fit(call.format(1) + " AS again", CANCER)(CANCER), whole)


@pytest.mark.parametrize("method", ["mds", "sne", "tsne", "largevis"])
def test_a_new_row_rests_at_a_minimum_of_its_own_cost(fit, method):
    ours = fit(f"fe_{method}(*)", SEEN[:120])
    embedding, distances = ours["embedding"], cdist(UNSEEN, SEEN[:120])
    pushes = ours["repulsion"] if method == "largevis" else None

    def cost(point, row, near, weights):
        squares = np.square(point - embedding).sum(axis=1)
        if method == "mds":
            return np.square(np.sqrt(squares) - distances[row]).sum()
        if method == "largevis":
            return weights @ np.log1p(squares[near]) + pushes @ np.log((1 + squares) / (0.1 + squares)) / 0.9
        return -weights @ log_softmax(-squares if method == "sne" else -np.log1p(squares))[near]

    for row, (point, *near) in enumerate(zip(ours(UNSEEN[:20]), *chances(UNSEEN[:20], SEEN[:120], 5), strict=True)):
        assert_allclose(minimize(cost, point, (row, *near)).x, point, atol=0.01 * embedding.std())


def test_neighbours_are_exact_and_their_chances_have_the_perplexity():
    indices, found = chances(SEEN * 1e-9, SEEN * 1e-9, 10, are_landmarks=True)
    assert_array_equal(indices, cdist(SEEN, SEEN).argsort(axis=1)[:, 1:31])
    assert_allclose(found.sum(axis=1), 1)
    assert_allclose(np.exp(entr(found).sum(axis=1)), 10, rtol=1e-5)


def test_sne_has_the_papers_cost_and_its_gradient():
    indices, weights = chances(SEEN[:20], SEEN[:20], 4, are_landmarks=True)
    points = np.random.default_rng(0).normal(size=(2, 20)) * 3

    def plain(points):
        squares = cdist(points.T, points.T, "sqeuclidean") + np.diag(np.full(20, np.inf))
        return -np.sum(weights * np.take_along_axis(log_softmax(-squares, axis=1), indices, axis=1))

    cost, gradient = sne_cost(points, indices, weights)
    slopes = [(plain(points + step) - plain(points - step)) / 2e-5 for step in np.eye(40).reshape(40, 2, 20) * 1e-5]
    assert cost == pytest.approx(plain(points))
    assert_allclose(gradient.ravel(), slopes, atol=1e-5)


def test_tsne_needs_its_extra_only_to_fit(fit, monkeypatch):
    ours = fit("fe_tsne(*)", SEEN[:40])
    before = ours(UNSEEN)
    monkeypatch.setitem(sys.modules, "openTSNE", None)
    assert_array_equal(ours(UNSEEN), before)
    with pytest.raises(fstore.Error, match=r"pip install '.\[tsne\]'"):
        fit("fe_tsne(*, seed := 1)", SEEN[:40])
