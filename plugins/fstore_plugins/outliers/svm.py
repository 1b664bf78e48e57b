"""One-class support vector machine."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fstore.api import Columns, Count, Floats, Positive, Share
from fstore_plugins.outliers.detector import Detector, Model, Scorer
from fstore_plugins.outliers.samples import sampled

_MOST_CELLS = 500_000
"""Kernel values to hold at once."""


@dataclass(frozen=True)
class Boundary(Model):
    support_vectors: Floats
    dual_coef: Floats
    intercept: float
    gamma: float


@dataclass(frozen=True)
class OcSvm(Detector[Boundary]):
    """One-class SVM: how far a row lies outside a boundary around the training rows. Scale the columns first.

    `score` is scikit-learn's decision function, negated. By default `outlier` is true above 0, which it is for about
    the share `nu` of the training rows.
    """

    name = "fe_ocsvm"
    example = "SELECT x, fe_ocsvm(x, contamination := 0.1) FROM (VALUES (1), (2), (2), (3), (3), (4), (9)) t(x)"
    holds_rows = True
    natural_threshold = 0.0

    nu: Share = 0.5
    """About the share of the training rows to leave outside the boundary."""
    kernel: Literal["rbf", "linear", "poly", "sigmoid"] = "rbf"
    """The kernel."""
    gamma: Literal["scale", "auto"] | Positive = "scale"
    """The kernel's coefficient. `'auto'` is 1 over the number of columns; `'scale'` also divides by the variance."""
    degree: Count = 3
    """The power of the `poly` kernel."""
    coef0: float = 0.0
    """The constant of the `poly` and `sigmoid` kernels."""
    tol: Positive = 1e-3
    """The solver's tolerance."""
    max_samples: Count = 10_000
    """The most rows to learn from."""

    def learn(self, xs: Columns) -> tuple[Boundary, Floats]:
        rows = sampled(xs, self.max_samples, self.seed)
        from sklearn.svm import OneClassSVM

        named = {"auto": 1 / len(xs), "scale": 1 / (len(xs) * float(rows.var()) or 1)}
        gamma = named[self.gamma] if isinstance(self.gamma, str) else self.gamma
        svm = OneClassSVM(
            kernel=self.kernel, degree=self.degree, gamma=gamma, coef0=self.coef0, tol=self.tol, nu=self.nu
        ).fit(rows)
        return Boundary(svm.support_vectors_, svm.dual_coef_[0], float(svm.intercept_[0]), gamma), rows

    def scorer(self, state: Boundary) -> Scorer:
        from scipy.spatial.distance import cdist

        def similarities(rows: Floats) -> Any:
            if self.kernel == "rbf":
                return np.exp(-state.gamma * cdist(rows, state.support_vectors, "sqeuclidean"))
            products = np.einsum("ij,kj->ik", rows, state.support_vectors)
            if self.kernel == "linear":
                return products
            shifted = state.gamma * products + self.coef0
            return shifted**self.degree if self.kernel == "poly" else np.tanh(shifted)

        def score(rows: Floats) -> Floats:
            parts = np.array_split(rows, 1 + len(rows) * len(state.dual_coef) // _MOST_CELLS)
            sums = [(similarities(part) * state.dual_coef).sum(axis=1) for part in parts]
            return np.asarray(-state.intercept - np.concatenate(sums))

        return score

    @classmethod
    def summary(cls, state: Boundary) -> Mapping[str, Any]:
        return {**super().summary(state), "support vectors": len(state.dual_coef)}
