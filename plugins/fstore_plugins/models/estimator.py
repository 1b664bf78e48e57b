"""Any scikit-learn estimator as an operator."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

from fstore.api import (
    Call,
    Column,
    ColumnRef,
    Columns,
    Count,
    Error,
    Expression,
    Floats,
    Input,
    MultiColumnOperator,
    Output,
    Outputs,
    Range,
    Seed,
    listed,
    matrix_function,
    numbered,
    position,
    take,
    types,
    when,
)
from fstore_plugins.encoding.folds import fold_of, keep_copies_together, key_of, require_fold
from fstore_plugins.models.building import built
from fstore_plugins.models.saving import releases, restored, saved

Method = Literal["transform", "predict_proba", "predict", "decision_function", "score_samples"]

_DEFAULT_METHODS: tuple[Method, ...] = ("transform", "predict_proba", "predict")
_PROBE_ROWS = 16


@dataclass(frozen=True)
class Estimators:
    estimator: str
    method: Method
    releases: dict[str, str]
    whole: bytes
    """The estimator that learned from all the rows."""
    folds: list[bytes]
    """For each fold, the one that learned from the others. Empty if training rows get no out-of-fold values."""
    classes: list[Any]
    labels: list[str]
    """Each class as DuckDB spells it."""
    class_type: str
    takes_missing: bool
    by_input: bool
    """Whether each output stands for one input, as a scaler's do."""
    probe: Floats
    """Made-up rows, by which another release of the library is tested."""
    probed: Floats
    """What they gave at fit."""
    alignments: list[Floats] = field(default_factory=list)
    """For each fold of a transformer, the affine map from its outputs to the whole's. The last row is the offset."""


@dataclass(frozen=True)
class Sklearn(MultiColumnOperator[Estimators]):
    """Fit any scikit-learn estimator, or one that follows its conventions, as LightGBM's do.

    With a `target`, the rows that it learned from get the values of a model fitted to the other folds, as with
    `fe_target`. A selector only passes inputs on, and is fitted once. A row with a missing input gets NULL, unless the
    estimator takes NaN.
    """

    name = "fe_sklearn"
    example = (
        "SELECT x, round(fe_sklearn(x, estimator := 'sklearn.linear_model.Ridge', params := {alpha: 0.5}, "
        "target := y), 1) AS fitted\nFROM (SELECT i AS x, 3 * i + i % 2 AS y FROM range(10) t(i))"
    )
    trains_otherwise = True
    holds_rows = True  # some estimators do

    estimator: str
    """The class, with its module: `'sklearn.decomposition.FastICA'`."""
    params: dict[str, Any] | None = None
    """Its parameters, such as `{n_components: 2}`. Name an inner estimator in full, and its own `estimator__C`."""
    method: Method | None = None
    """By default the first of transform, predict_proba and predict that it has. Of two classes, predict_proba gives
    one column, the greater's."""
    target: ColumnRef | None = None
    """What it learns to predict; by default the view's `@label`, if it needs one. Rows that lack it are left out."""
    cv: Annotated[int, Range(2, 20)] = 5
    """How many folds there are."""
    key: tuple[ColumnRef, ...] = ()
    """Rows with the same key share a fold. By default the `@entity`, or else the inputs."""
    max_samples: Count | None = None
    """Learn from a sample of this many rows. By default it learns from all, in memory."""
    seed: Seed = 0
    """Decides the folds and the sample, and is the estimator's `random_state`."""

    def __post_init__(self) -> None:
        from sklearn.utils import get_tags

        if self.target is None and get_tags(self._unfitted).target_tags.required:
            raise Error(f"{self.estimator} needs target := the column to predict, or a @label on the view.")

    @cached_property
    def _unfitted(self) -> Any:
        return built(self.estimator, self.params or {}, self.seed)

    @classmethod
    def outside(cls, parameters: Mapping[str, Any], root: Path) -> object:
        return releases(parameters["estimator"])

    def fit(self, xs: Columns) -> Estimators:
        from sklearn.base import is_regressor
        from sklearn.feature_selection import SelectorMixin
        from sklearn.utils import get_tags

        method, takes_missing = self._method(), bool(get_tags(self._unfitted).input_tags.allow_nan)
        if self.target is not None:
            xs = Columns(xs.values, xs.rows.where(self.target.is_not_null()))
        if not xs.rows.count:
            raise Error(f"has no rows to learn from{' that have a target' if self.target is not None else ''}.")
        xs = xs if takes_missing else xs.complete()
        classes, labels, beside = [], [], []
        if self.target is not None:
            is_number = types.is_numeric(self.target.type)
            if is_regressor(self._unfitted) and not (is_number or self.target.type == "BOOLEAN"):
                raise Error(f"{self.estimator} predicts numbers, but {self.target.name} is no number. Cast it.")
            if get_tags(self._unfitted).estimator_type == "classifier" or not (
                is_number or is_regressor(self._unfitted)
            ):
                counts = Column(self.target, xs.rows).counts
                classes, labels = counts.values, counts.labels
            beside = [(position(self.target, classes, self.target.type) if classes else self.target).cast("DOUBLE")]
            if not (method == "transform" and isinstance(self._unfitted, SelectorMixin)):
                beside.append(self._checked_fold(xs))
        matrix, others = xs.sample(self.max_samples, self.seed, *beside)
        matrix, y = np.ascontiguousarray(matrix), None
        if others:
            y = _class_values(classes)[others[0].astype(int)] if classes else others[0]
        whole = self._fitted(matrix, y, xs.call)
        folds = self._fitted_folds(matrix, y, others[1], xs.call) if y is not None and len(others) > 1 else []
        probe, transformers = _made_up_rows(matrix, self.seed), folds if method == "transform" else []
        return Estimators(
            self.estimator,
            method,
            releases(self.estimator),
            saved(whole),
            [saved(one) for one in folds],
            classes,
            labels,
            self.target.type if self.target is not None and classes else "",
            takes_missing,
            method == "transform" and _keeps_names(whole, len(xs)),
            probe,
            _results(whole, method, classes, probe),
            [_alignment(one, whole, matrix[others[1] != at]) for at, one in enumerate(transformers)],
        )

    def _method(self) -> Method:
        wanted = (self.method,) if self.method else _DEFAULT_METHODS
        if method := next((one for one in wanted if hasattr(self._unfitted, one)), None):
            return method
        offered = [one for one in (*_DEFAULT_METHODS, "decision_function") if hasattr(self._unfitted, one)]
        remedy = f"Give method := one of {listed(offered)}" if offered else "Choose one that can take new rows"
        raise Error(f"{self.estimator} has no {' or '.join(wanted)}. {remedy}.")

    def _fold(self, xs: Sequence[Input]) -> Expression:
        """A number's last bits may differ from run to run, so the inputs count as FLOAT."""
        key = key_of(self.key, xs[0].call) or [x.clip(-1e38, 1e38).cast("FLOAT") for x in xs]
        return fold_of(key, self.cv, self.seed)

    def _checked_fold(self, xs: Columns) -> Expression:
        fold = self._fold(xs.values)
        keep_copies_together(self.key, xs.call)
        if not self.key and xs.call.tags.entity:
            require_fold(xs.rows, xs.call, fold)
        elif not self.key:
            named = {f"x{at}": x for at, x in enumerate(xs.values)}
            distinct = xs.rows.query(named, "SELECT count(*) FROM (SELECT DISTINCT * FROM rows)")[0][0].as_py()
            if distinct < min(xs.rows.count / 2, 200 * self.cv):  # each fold would lack whole categories
                raise Error(
                    f"cannot deal its rows into folds by their inputs, which have only {distinct:,} distinct values. "
                    "Add -- @entity, or give key := id."
                )
        return fold

    def _fitted(self, matrix: Floats, y: NDArray[Any] | None, call: Call) -> Any:
        from sklearn.base import clone

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                fitted = clone(self._unfitted).fit(matrix.copy(), y)
            except (ValueError, TypeError) as error:
                raise Error(f"{self.estimator} did not fit: {' '.join(str(error).split())}") from error
        for said in caught:
            call.warn(" ".join(str(said.message).partition("\n\n")[0].split()))
        return fitted

    def _fitted_folds(self, matrix: Floats, y: NDArray[Any], fold: NDArray[Any], call: Call) -> list[Any]:
        if len(np.unique(fold)) < 2:
            raise Error(
                f"cannot keep rows from their own labels: all {len(fold):,} fall in one fold. "
                "Give key := a column with more distinct values."
            )
        return [self._fitted(matrix[fold != at], y[fold != at], call) for at in range(self.cv)]

    def apply(self, xs: Sequence[Input], state: Estimators) -> Outputs:
        _require_readable(state)
        call, width = xs[0].call, state.probed.shape[1]
        if call.training and state.folds and self.target is not None:
            model = when((call.learned & self.target.is_not_null(), self._fold(xs) + 1), otherwise=0)
            values = matrix_function(partial(_by_fold, state), [*xs, model], width, with_missing=state.takes_missing)
        else:
            function = partial(_of_model, state, state.whole)
            values = matrix_function(function, xs, width, with_missing=state.takes_missing)
        if state.method == "predict" and state.classes:
            return take(values[0].cast("BIGINT"), state.classes, state.class_type)
        if width == 1:
            return values[0]
        if state.by_input:
            return [Output(value, input=at) for at, value in enumerate(values)]
        is_by_class = state.method != "transform" and len(state.labels) == width
        return list(map(Output, values, state.labels)) if is_by_class else numbered(values)

    @classmethod
    def summary(cls, state: Estimators) -> Mapping[str, Any]:
        import xxhash

        facts = {"estimator": state.estimator, "method": state.method, "model": xxhash.xxh3_64_hexdigest(state.whole)}
        return facts | ({"classes": state.labels} if state.classes else {}) | {"releases": state.releases}


def _class_values(classes: Sequence[Any]) -> NDArray[Any]:
    """The classes as the estimator sees them: themselves where it can take them, so that `class_weight` works."""
    return np.array(classes) if all(type(one) in (int, str, bool) for one in classes) else np.arange(len(classes))


def _keeps_names(fitted: Any, count: int) -> bool:
    from sklearn.base import OneToOneFeatureMixin

    return isinstance(fitted, OneToOneFeatureMixin) and len(fitted.get_feature_names_out()) == count


def _made_up_rows(matrix: Floats, seed: int) -> Floats:
    """Each value is from another training row."""
    chosen = np.random.default_rng(seed).integers(len(matrix), size=(_PROBE_ROWS, matrix.shape[1]))
    return np.take_along_axis(matrix, chosen, axis=0)


def _results(fitted: Any, method: Method, classes: Sequence[Any], matrix: Floats) -> Floats:
    """A method's results as a matrix. A predicted class is its place among `classes`."""
    result = getattr(fitted, method)(matrix.copy())
    result = np.asarray(result.toarray() if hasattr(result, "toarray") else result)
    if classes and method in ("predict", "predict_proba"):
        places = {value: at for at, value in enumerate(_class_values(classes).tolist())}
        if method == "predict":
            return np.array([[places[value]] for value in result.tolist()], float)
        chances = np.zeros((len(matrix), len(classes)))  # a fold may have lacked a rare class
        chances[:, [places[value] for value in fitted.classes_.tolist()]] = result
        return chances[:, 1:] if len(classes) == 2 else chances
    result = result.astype(float).reshape(len(matrix), -1)
    return np.where(np.isinf(result), np.nan, result)


def _alignment(fold: Any, whole: Any, matrix: Floats) -> Floats:
    """Two fits can give their components other signs, scales and orders. `matrix` has the fold's own training rows."""
    own, wanted = (_results(model, "transform", (), matrix) for model in (fold, whole))
    is_known = ~(np.isnan(own).any(axis=1) | np.isnan(wanted).any(axis=1))
    own, wanted = own[is_known], wanted[is_known]
    linear = np.linalg.lstsq(own - own.mean(axis=0), wanted - wanted.mean(axis=0))[0]
    return np.vstack([linear, wanted.mean(axis=0) - own.mean(axis=0) @ linear])


def _of_model(state: Estimators, model: bytes, matrix: Floats) -> Floats:
    return _results(restored(model), state.method, state.classes, matrix)


def _by_fold(state: Estimators, matrix: Floats) -> Floats:
    """The last column numbers each row's model: 0 for the whole, and then the folds."""
    results = np.empty((len(matrix), state.probed.shape[1]))
    for number, model in enumerate((state.whole, *state.folds)):
        if (own := matrix[:, -1] == number).any():
            values = _of_model(state, model, matrix[own, :-1])
            if number and state.alignments:
                alignment = state.alignments[number - 1]
                values = values @ alignment[:-1] + alignment[-1]
            results[own] = values
    return results


def _require_readable(state: Estimators) -> None:
    """Under other releases of its libraries, a model must still give the made-up rows what it gave them at fit."""
    now = releases(state.estimator)
    changed = [f"{name} {was} (now {now.get(name)})" for name, was in state.releases.items() if now.get(name) != was]
    if not changed:
        restored(state.whole)
        return
    try:
        with warnings.catch_warnings(action="ignore"):  # scikit-learn's own, about the release
            results = _of_model(state, state.whole, state.probe)
        if np.allclose(results, state.probed, rtol=1e-6, atol=1e-9, equal_nan=True):
            return
        problem = "it now gives other values"
    except Exception as error:
        problem = f"it cannot be read now ({type(error).__name__}: {error})"
    raise Error(f"was fitted with {listed(changed)}, and {problem}. Install those releases, or run fstore fit.")
