"""Selecting by what one fitted model makes of the columns."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fstore.api import ColumnRef, Columns, Count, Error, Floats, Positive, Seed
from fstore_plugins.selection.selector import Selection, Selector, best_first, by_score, check_k, per_column, subset
from fstore_plugins.selection.target import Task, labelled, relaying_warnings, require_task

_PENALISED: dict[str, Task] = {"l1_svc": "classification", "l1_logistic": "classification", "lasso": "regression"}
_USED_BY = {"C": ("l1_svc", "l1_logistic"), "alpha": ("lasso",), "n_estimators": ("extra_trees", "random_forest")}
_NOT_ZERO = 1e-5


@dataclass(frozen=True)
class SelectModel(Selector):
    """Keep the numeric columns that a forest finds important, or that an L1 penalty leaves a weight.

    The score is the forest's impurity importance, or the weight's size summed over the classes. A penalty depends on
    the columns' units, so scale them first. A missing input counts as its column's mean.
    """

    name = "fe_select_model"
    example = (
        "FROM fe_select_model((SELECT i AS visits, i % 3 AS floor, i > 9 AS bought FROM range(20) t(i)), "
        "target := bought, n_estimators := 10)"
    )

    model: Literal["extra_trees", "random_forest", "l1_svc", "l1_logistic", "lasso"] = "extra_trees"
    """The forests serve both tasks, `lasso` regression, and the other two classification."""
    C: Positive = 1.0
    """For `l1_svc` and `l1_logistic`: the smaller, the fewer columns."""
    alpha: Positive = 1.0
    """For `lasso`: the larger, the fewer columns."""
    n_estimators: Count = 100
    """How many trees a forest has."""
    threshold: float | Literal["mean", "median"] | None = None
    """The least score to keep. By default 0.00001 under a penalty; for a forest the mean, or none if `k` is given."""
    k: Count | None = None
    """The most columns to keep."""
    task: Task | None = None
    """Inferred from the target unless given."""
    max_samples: Count = 50_000
    """How many rows the model is fitted to, at most."""
    seed: Seed = 0
    """For the sample and the model."""

    def __post_init__(self) -> None:
        for name, models in _USED_BY.items():
            if self.model not in models and getattr(self, name) != getattr(SelectModel, name):
                raise Error(f"{name} has no effect on {self.model}. Remove it, or set model := '{models[0]}'.")

    def judge(self, xs: Columns, target: ColumnRef | None) -> Selection:
        check_k(self.k, xs)
        only = _PENALISED.get(self.model)
        xs, y = labelled(xs, target, self.task, only)
        require_task(y, only, f"model := '{self.model}'", "'l1_logistic' or a forest" if y.classes else "'lasso'")
        filled = np.flatnonzero(per_column(xs, "count({})")[0])
        if not len(filled):
            raise next(iter(xs)).no_values()
        matrix, values = y.filled_sample(subset(xs, filled), self.max_samples, self.seed)
        scores = np.full(len(xs), np.nan)
        with relaying_warnings(xs.call, "Scale the columns first, as with fe_scale."):
            scores[filled] = self._weights(matrix, values) if only else self._importances(matrix, values, y.task)
        if not only and not scores[filled].any():
            raise Error(f"found no column that helps to predict {y.name}. Check that they vary.")
        measure = "weight" if only else "importance"
        support, reasons = by_score(measure, scores, best_first(scores), self.k, self._least(scores[filled]))
        if self.k and self.threshold is None and 0 < support.sum() < self.k:
            xs.call.warn(f"keeps {support.sum()} columns, though k is {self.k}: the others have no {measure}.")
        return Selection(xs.names, scores, support, reasons, task=y.task)

    def _least(self, scores: Floats) -> float:
        if isinstance(self.threshold, float):
            return self.threshold
        if self.threshold is None and (self.model in _PENALISED or self.k):
            return _NOT_ZERO if self.model in _PENALISED else 0.0
        return float(np.median(scores) if self.threshold == "median" else min(scores.mean(), scores.max()))

    def _importances(self, matrix: Floats, y: Floats, task: Task) -> Floats:
        from sklearn import ensemble

        classifier, regressor = {
            "extra_trees": (ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
            "random_forest": (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
        }[self.model]
        forest = classifier if task == "classification" else regressor
        return np.asarray(
            forest(self.n_estimators, random_state=self.seed, n_jobs=-1).fit(matrix, y).feature_importances_
        )

    def _weights(self, matrix: Floats, y: Floats) -> Floats:
        from sklearn.linear_model import Lasso, LogisticRegression
        from sklearn.multiclass import OneVsRestClassifier
        from sklearn.svm import LinearSVC

        if self.model == "lasso":
            fitted = [Lasso(self.alpha).fit(matrix, y)]
        elif self.model == "l1_svc":
            fitted = [LinearSVC(C=self.C, penalty="l1", dual=False, random_state=self.seed).fit(matrix, y)]
        else:
            each = LogisticRegression(C=self.C, l1_ratio=1, solver="liblinear", random_state=self.seed)
            fitted = OneVsRestClassifier(each).fit(matrix, y).estimators_
        return np.asarray(np.abs(np.vstack([model.coef_ for model in fitted])).sum(axis=0))
