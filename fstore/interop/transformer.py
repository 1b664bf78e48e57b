"""`store.transformer`: a view as a scikit-learn step."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fstore.api.errors import Error, suggest
from fstore.api.memory import without_collecting
from fstore.engine.database import errors_at
from fstore.interop.containers import as_kind, categories_of, kind_of, model_names, with_categories
from fstore.interop.recipe import Recipe, recipe_of
from fstore.interop.refit import Workbench, workbench
from fstore.interop.shortcut import plain_table
from fstore.views.session import Session

_OUTPUTS = ("default", "pandas", "polars", "arrow")


def transformer(
    session: Session, view: str, table: str | None = None, categories: bool = False, past: bool = True
) -> "ViewTransformer":
    return ViewTransformer(replace(recipe_of(session, view, table), keeps_past=past), categories)


class ViewTransformer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[misc,call-arg]
    """Fits a view, and those beneath it, on the rows that it is given. It stores nothing, and outlives its store.

    Make one with `store.transformer(view)`.
    """

    _past: pa.Table | None = None

    def __init__(self, view: Recipe, categories: bool = False, **params: Any) -> None:
        self.view = view
        self.categories = categories
        self._params = params

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Also each `@param` of the view, so that a grid can set `features__bins`."""
        return {**self.view.params, **self._params, "view": self.view, "categories": self.categories}

    def set_params(self, **params: Any) -> Self:
        for name, value in params.items():
            if name in ("view", "categories"):
                setattr(self, name, value)
            elif name in self.view.params:
                self._params = {**self._params, name: value}
            else:
                raise ValueError(f"{self.view!r} has no parameter {name}.{suggest(name, self.view.params)}")
        return self

    @without_collecting()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from `X`. If it lacks the view's `@label`, `y` takes that name."""
        with workbench(self.view.with_params(self._params), X) as bench:
            self._learn(bench, y)
        return self

    @without_collecting()
    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn from `X` and return its features, which are out-of-fold where an operator reads the label."""
        with workbench(self.view.with_params(self._params), X) as bench:
            self._learn(bench, y)
            return self._output(bench.features(own_rows=True), X)

    @without_collecting()
    def transform(self, X: Any) -> Any:
        """The features of new rows: one row for each, in order."""
        check_is_fitted(self)
        if self._shortcut and (rows := plain_table(X)) is not None:
            with errors_at(self.view.ref):
                features = self._shortcut.features(rows)
            if features is not None:
                return self._output(features, X)
        with workbench(self.view, X, self.versions_) as bench:
            bench.shortcut, bench.past = self._shortcut, self._past
            return self._output(bench.features(), X)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        check_is_fitted(self)
        if input_features is not None and list(input_features) != list(self.feature_names_in_):
            raise ValueError("input_features is not equal to feature_names_in_")
        return np.array(self._names_out, dtype=object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose `pandas`, `polars` or `arrow`. The `default` is the kind of frame that was given."""
        if transform is not None:
            if transform not in _OUTPUTS:
                raise Error(f"transform cannot be {transform!r}. Give one of {', '.join(_OUTPUTS)}.")
            self._sklearn_output_config = {"transform": transform}  # the name that clone() copies
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _learn(self, bench: Workbench, y: Any) -> None:
        self.versions_ = bench.fit(_labels(y) if self.view.view.tags.label else None)
        self._shortcut, self._past = bench.shortcut, bench.past if self.view.keeps_past else None
        self.feature_names_in_ = np.array(bench.rows.column_names, dtype=object)
        self.n_features_in_ = bench.rows.num_columns
        self._names_out = model_names(bench.feature_names())
        self.categories_ = categories_of(bench.features(own_rows=True)) if self.categories else {}

    def _output(self, features: pa.Table, given: Any) -> Any:
        wanted = getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        features = with_categories(features, self.categories_).rename_columns(self._names_out)
        result = as_kind(features, kind_of(given) if wanted == "default" else wanted)
        if kind_of(result) == kind_of(given) == "pandas":
            result.index = given.index
        return result


def _labels(y: Any) -> pa.Array | None:
    if y is None or isinstance(y, pa.Array | pa.ChunkedArray):
        return y
    values = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if values.ndim != 1 and values.shape[1:] != (1,):
        raise Error(f"y has the shape {values.shape}, and @label is one column. Give one value for each row.")
    try:
        return pa.array(values.reshape(-1), from_pandas=True)
    except pa.ArrowException as error:
        raise Error(f"the values of y are not of one type: {error}.") from None
