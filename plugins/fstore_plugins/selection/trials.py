"""Trying a model on subsets of the columns."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fstore.api import Floats
from fstore_plugins.selection.target import Task

Model = Literal["linear", "tree", "knn", "naive_bayes", "svm", "mlp"]
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Trials:
    model: Model
    task: Task
    x: Floats
    y: Floats
    folds: list[tuple[Indices, Indices]]
    standardize: bool
    seed: int

    @property
    def measure(self) -> str:
        return "accuracy" if self.task == "classification" else "R2"

    def score(self, columns: list[int]) -> float:
        """The mean score on the held-out folds. With no column, that of the best constant guess."""
        from sklearn.dummy import DummyClassifier, DummyRegressor

        guess = DummyClassifier() if self.task == "classification" else DummyRegressor()
        x, scores = self.x[:, columns], []
        for train, test in self.folds:
            model = self._fitted(x[train], self.y[train]) if columns else guess.fit(x[train], self.y[train])
            scores.append(model.score(x[test], self.y[test]))
        return float(np.mean(scores))

    def importances(self, columns: list[int]) -> Floats:
        """The model's own weights or importances. If it has none, what shuffling a column costs on held-out folds."""
        from sklearn.inspection import permutation_importance

        x = self.x[:, columns]
        if self.model == "tree":
            return np.asarray(self._fitted(x, self.y)[-1].feature_importances_)
        if self.model in ("linear", "svm"):
            return np.asarray(np.linalg.norm(np.atleast_2d(self._fitted(x, self.y)[-1].coef_), axis=0))
        losses = [
            permutation_importance(
                self._fitted(x[train], self.y[train]), x[test], self.y[test], n_repeats=2, random_state=self.seed
            ).importances_mean
            for train, test in self.folds
        ]
        return np.asarray(np.mean(losses, axis=0))

    def _fitted(self, x: Floats, y: Floats) -> Any:
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        scaler = [StandardScaler()] if self.standardize and self.model != "tree" else []
        return make_pipeline(*scaler, self._estimator(len(y))).fit(x, y)

    def _estimator(self, rows: int) -> Any:
        from sklearn import linear_model, naive_bayes, neighbors, neural_network, svm, tree

        is_classes = self.task == "classification"
        match self.model:
            case "linear":
                return linear_model.LogisticRegression(max_iter=1000) if is_classes else linear_model.LinearRegression()
            case "tree":
                grown = tree.DecisionTreeClassifier if is_classes else tree.DecisionTreeRegressor
                return grown(random_state=self.seed)
            case "knn":
                return (neighbors.KNeighborsClassifier if is_classes else neighbors.KNeighborsRegressor)(min(5, rows))
            case "naive_bayes":
                return naive_bayes.GaussianNB()
            case "svm" if is_classes:
                return svm.LinearSVC(dual=False)
            case "svm":
                return svm.LinearSVR(loss="squared_epsilon_insensitive", dual=False)
            case "mlp":
                network = neural_network.MLPClassifier if is_classes else neural_network.MLPRegressor
                return network(hidden_layer_sizes=(16,), solver="lbfgs", max_iter=100, random_state=self.seed)
