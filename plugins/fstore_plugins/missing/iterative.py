"""Imputation by chained regressions. scikit-learn fits them, and they are replayed from arrays."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

from fstore.api import Columns, Count, Error, Floats, Range
from fstore_plugins.missing.together import Imputer, constants
from fstore_plugins.outliers.trees import flattened, summed

ImputingStep = dict[str, Any]
"""One regression: the column it fills (`feat_idx`), those it reads (`neighbor_feat_idx`), and its arrays."""
Limit = float | tuple[float, ...] | None


@dataclass(frozen=True)
class Chain:
    statistics: Floats
    """Each column's first guess."""
    imputation_sequence: list[ImputingStep]
    n_iter: int
    missing_values: list[Any] | None = field(default=None, metadata={"optional": True})


@dataclass(frozen=True)
class ImputeIterative(Imputer[Chain]):
    """Fill each column by regression on the others, round after round, as scikit-learn's IterativeImputer does.

    The outputs keep the inputs' names.
    """

    name = "fe_impute_iterative"
    example = "SELECT fe_impute_iterative(a, b) FROM (VALUES (1, 2), (2, 4), (3, NULL), (5, 10)) t(a, b)"

    estimator: Literal["bayesian_ridge", "ridge", "extra_trees"] = "bayesian_ridge"
    """The regression."""
    max_iter: Annotated[int, Range(0)] = 10
    """The most rounds."""
    tol: Annotated[float, Range(0)] = 1e-3
    """Stop once a round moves no row by more than this share of the largest value."""
    initial_strategy: Literal["mean", "median", "most_frequent", "constant"] | None = None
    """The first guess. By default the mean, or with `fill_value` a constant."""
    fill_value: float | None = None
    """The constant first guess. By default, 0."""
    skip_complete: bool = False
    """Fit no regression for a column with no gaps. Its gaps in new rows then get the first guess."""
    imputation_order: Literal["ascending", "descending", "roman", "arabic", "random"] = "ascending"
    """From the fewest gaps, from the most, from the left, from the right, or shuffled."""
    n_nearest_features: Count | None = None
    """How many other columns each regression reads, drawn by their correlation. By default, all."""
    sample_posterior: bool = False
    """Draw from the prediction's distribution. A draw depends on the row and `seed`, so equal rows get equal values."""
    min_value: Limit = None
    """The least value to fill in: one number, or a list with one for each column."""
    max_value: Limit = None
    """The greatest, likewise."""
    n_estimators: Count = 10
    """For `extra_trees`, the trees in each regression."""
    max_leaf_nodes: Annotated[int, Range(2)] = 256
    """For `extra_trees`, the most leaves in a tree. It bounds the state, which holds every round's trees."""
    max_samples: Count | None = None
    """The most rows to learn from. By default 100,000, or 10,000 for `extra_trees`."""

    def __post_init__(self) -> None:
        if self.sample_posterior and self.estimator != "bayesian_ridge":
            raise Error(f"'{self.estimator}' has no posterior to sample. Use estimator := 'bayesian_ridge'.")
        if self.fill_value is not None and self.initial_strategy not in (None, "constant"):
            raise Error(f"fill_value has no effect with initial_strategy := '{self.initial_strategy}'. Remove one.")

    def fit(self, xs: Columns) -> Chain:
        low, high = self._limits(len(xs))
        rows = self.training_rows(xs, self.max_samples or (10_000 if self.estimator == "extra_trees" else 100_000))
        used, statistics = np.flatnonzero(~np.isnan(rows).all(axis=0)), np.full(len(xs), np.nan)
        if not len(used):
            return Chain(statistics, [], 0, self.markers(xs))
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.experimental import enable_iterative_imputer  # noqa: F401
        from sklearn.impute import IterativeImputer

        imputer = IterativeImputer(
            self._regressor(),
            max_iter=self.max_iter,
            tol=self.tol,
            initial_strategy=self.initial_strategy or ("mean" if self.fill_value is None else "constant"),
            fill_value=self.fill_value,
            skip_complete=self.skip_complete,
            imputation_order=self.imputation_order,
            n_nearest_features=self.n_nearest_features,
            sample_posterior=self.sample_posterior,
            min_value=low[used],
            max_value=high[used],
            random_state=self.seed,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            imputer.fit(rows[:, used])
        jumps_about = self.estimator == "extra_trees" or self.sample_posterior  # however many rounds it gets
        if 0 < self.max_iter == imputer.n_iter_ and not jumps_about:
            xs.call.notice(f"used all {self.max_iter:,} rounds, so it may not have settled. Raise max_iter or tol.")
        statistics[used] = imputer.initial_imputer_.statistics_
        known = constants(rows)
        is_known = (low <= known) & (known <= high) & (self.max_iter > 0)
        statistics[is_known] = known[is_known]
        steps = [
            {"feat_idx": int(used[column]), "neighbor_feat_idx": used[others], **self._arrays(model)}
            for column, others, model in imputer.imputation_sequence_
            if not is_known[used[column]]
        ]
        return Chain(statistics, steps, int(imputer.n_iter_), self.markers(xs))

    def _limits(self, width: int) -> tuple[Floats, Floats]:
        def each(name: str, limit: Limit, default: float) -> Floats:
            if isinstance(limit, tuple) and len(limit) != width:
                raise Error(f"{name} has {len(limit)} numbers for {width} columns. Give one, or one for each.")
            return np.full(width, default if limit is None else limit)

        low, high = each("min_value", self.min_value, -np.inf), each("max_value", self.max_value, np.inf)
        if len(crossed := np.flatnonzero(low >= high)):
            raise Error(f"min_value is {low[crossed[0]]:g} and max_value {high[crossed[0]]:g}. Make min_value less.")
        return low, high

    def _regressor(self) -> Any:
        if self.estimator == "extra_trees":
            from sklearn.ensemble import ExtraTreesRegressor

            return ExtraTreesRegressor(self.n_estimators, max_leaf_nodes=self.max_leaf_nodes, random_state=self.seed)
        from sklearn.linear_model import BayesianRidge, Ridge

        return Ridge() if self.estimator == "ridge" else BayesianRidge()

    def _arrays(self, model: Any) -> ImputingStep:
        if self.estimator == "extra_trees":
            trees = [member.tree_ for member in model.estimators_]
            return flattened(trees, [tree.value.ravel() / len(trees) for tree in trees])
        line = {"coef": model.coef_, "intercept": float(model.intercept_)}
        if not self.sample_posterior:
            return line
        return line | {"alpha": float(model.alpha_), "sigma": model.sigma_, "X_offset": model.X_offset_}

    def filler(self, state: Chain) -> Callable[[Floats], None]:
        low, high = self._limits(len(state.statistics))

        def fill(rows: Floats) -> None:
            gaps = np.isnan(rows)
            keys = _row_keys(rows, self.seed) if self.sample_posterior else None
            places = [np.flatnonzero(column) for column in gaps.T]
            np.copyto(rows, state.statistics, where=gaps)
            for number, step in enumerate(state.imputation_sequence):
                column: int = step["feat_idx"]
                if not len(at := places[column]):
                    continue
                others = rows[np.ix_(at, step["neighbor_feat_idx"])]
                guess = _predicted(step, others)
                if keys is not None:
                    guess = _drawn(guess, _spread(step, others), low[column], high[column], keys[at] + number)
                rows[at, column] = guess.clip(low[column], high[column])
            np.copyto(rows, rows.clip(low, high), where=gaps)  # a first guess that no regression replaced

        return fill

    @classmethod
    def summary(cls, state: Chain) -> Mapping[str, Any]:
        return {"rounds": state.n_iter, "regressions": len(state.imputation_sequence)}


def _predicted(step: ImputingStep, others: Floats) -> Floats:
    if "coef" not in step:
        return summed(step, others)
    # einsum, unlike BLAS, gives a row alone the same bits as in a batch.
    result: Floats = np.einsum("ij,j->i", others, step["coef"]) + step["intercept"]
    return result


def _spread(step: ImputingStep, others: Floats) -> Floats:
    """The standard deviation of a Bayesian ridge's prediction."""
    centred = others - step["X_offset"]
    variance = (np.einsum("ij,kj->ik", centred, step["sigma"]) * centred).sum(axis=1)
    result: Floats = np.sqrt(variance.clip(0) + 1 / step["alpha"])
    return result


def _drawn(mean: Floats, spread: Floats, low: float, high: float, keys: NDArray[np.uint64]) -> Floats:
    """A normal draw between two limits for each key. A mean beyond a limit stays, to be clipped."""
    from scipy.special import ndtr, ndtri

    uniform = ((_mixed(keys) >> 12) + 0.5) / 2**52
    start, end = ndtr((low - mean) / spread), ndtr((high - mean) / spread)
    return np.where((low <= mean) & (mean <= high), mean + spread * ndtri(start + (end - start) * uniform), mean)


def _row_keys(rows: Floats, seed: int) -> NDArray[np.uint64]:
    """A hash of each row. Drawing from it, and not from a stream, makes a row independent of its batch."""
    keys = _mixed(np.full(len(rows), seed, np.uint64))
    for column in np.where(np.isnan(rows), np.inf, rows + 0.0).T:  # NaN and zero each have several spellings
        keys = _mixed(keys ^ column.view(np.uint64))
    return keys


def _mixed(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """One step of SplitMix64."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys ^ (keys >> np.uint64(31))
