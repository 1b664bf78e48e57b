"""Outliers by the error with which a narrow neural network reproduces a row."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np

from fstore.api import Columns, Count, Error, Floats, Positive, Range
from fstore_plugins.outliers.detector import Detector, Model, Scorer
from fstore_plugins.outliers.samples import sampled

_ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "logistic": lambda x: (1 + np.tanh(x / 2)) / 2,
    "identity": lambda x: x,
}


@dataclass(frozen=True)
class Network(Model):
    mean: Floats
    scale: Floats
    coefs: list[Floats]
    intercepts: list[Floats]
    n_iter: int
    loss: float


@dataclass(frozen=True)
class Autoencoder(Detector[Network]):
    """Score a row by the mean squared error with which a network with a narrow middle layer reproduces it.

    It standardises the columns itself, and finds rows that break the relations between them. By default `outlier` is
    true beyond the upper box-plot fence of the training rows' scores.
    """

    name = "fe_autoencoder"
    example = (
        "SELECT a, b FROM (SELECT a, if(a = 5, 190, 2 * a) AS b FROM range(100) t(a)) "
        "WHERE fe_autoencoder(a, b, contamination := 0.01).outlier"
    )

    hidden_layer_sizes: tuple[Count, ...] = ()
    """The layers' widths. By default three: half as wide as the input, between two twice as wide (at least 8)."""
    activation: Literal["tanh", "relu", "logistic", "identity"] = "tanh"
    """The hidden layers' function."""
    alpha: Annotated[float, Range(0)] = 1e-4
    """The L2 penalty."""
    learning_rate_init: Positive = 0.01
    """Adam's step size."""
    batch_size: Count = 200
    """The most rows in a step."""
    max_iter: Count = 200
    """The most passes over the rows. It stops sooner once the loss stalls."""
    max_samples: Count = 20_000
    """The most rows to learn from."""

    def learn(self, xs: Columns) -> tuple[Network, Floats]:
        if len(xs) < 2:
            raise Error("needs at least 2 columns to relate, and has 1. Use fe_outlier_iqr.")
        outer = max(8, 2 * len(xs))
        layers = self.hidden_layer_sizes or (outer, len(xs) // 2, outer)
        rows = sampled(xs, self.max_samples, self.seed)
        if min(layers) >= len(xs):
            xs.call.warn(
                f"no layer is narrower than the {len(xs)} columns, so it may copy outliers too. Put a smaller number "
                "in hidden_layer_sizes."
            )
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPRegressor
        from threadpoolctl import threadpool_limits

        mean, scale = rows.mean(axis=0), np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1.0)
        standard = (rows - mean) / scale
        network = MLPRegressor(
            hidden_layer_sizes=layers,
            activation=self.activation,
            alpha=self.alpha,
            learning_rate_init=self.learning_rate_init,
            batch_size=min(self.batch_size, len(rows)),
            max_iter=self.max_iter,
            random_state=self.seed,
        )
        # Stopping short is no fault here: a network that trains on learns the outliers as well.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("error", "Training interrupted")  # scikit-learn swallows Ctrl-C
            with threadpool_limits(1):  # the matrices are too small for threads to pay
                network.fit(standard, standard)
        return Network(mean, scale, network.coefs_, network.intercepts_, network.n_iter_, float(network.loss_)), rows

    def scorer(self, state: Network) -> Scorer:
        weights = [np.ascontiguousarray(coef.T) for coef in state.coefs]

        def score(rows: Floats) -> Floats:
            signal = standard = (rows - state.mean) / state.scale
            for depth, (weight, intercept) in enumerate(zip(weights, state.intercepts, strict=True)):
                active = _ACTIVATIONS[self.activation](signal) if depth else signal
                signal = np.einsum("ij,kj->ik", active, weight) + intercept
            return np.asarray(((signal - standard) ** 2).mean(axis=1))

        return score

    @classmethod
    def summary(cls, state: Network) -> Mapping[str, Any]:
        return {**super().summary(state), "passes": state.n_iter, "loss": state.loss}
