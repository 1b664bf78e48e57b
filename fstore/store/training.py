"""The calls that hand a view's rows to a model."""

from __future__ import annotations

from typing import Any

import duckdb

from fstore.store.base import Base, after_edits


class Training(Base):
    @after_edits
    def xy(
        self,
        ref: str,
        split: str | None = None,
        *,
        sparse: bool = False,
        categories: bool = False,
        index: bool = False,
        dataset: str | None = None,
    ) -> tuple[Any, Any]:
        """A version's features and label, on the sources' current rows or on one side of the split.

        `sparse` gives the features as a SciPy matrix. `categories` gives text as categories, for LightGBM and its like.
        `index` indexes the rows by the entity, timestamp and kept columns.
        `dataset` reads a saved training set in the place of the sources.
        """
        from fstore.interop.arrays import xy

        return xy(self._session, ref, split, dataset, sparse=sparse, categories=categories, index=index)

    @after_edits
    def x(
        self,
        ref: str,
        rows: Any = None,
        *,
        as_of: Any = None,
        sparse: bool = False,
        categories: bool = False,
        index: bool = False,
        past: bool = True,
    ) -> Any:
        """The features of new rows in just the form of `xy`, whose options it takes. `past` is as in `apply`.

        With `as_of` in the place of rows, it gives every entity that the view's `fe_cutoffs` would have at that time.
        """
        from fstore.interop.arrays import Form, x

        return x(self._session, ref, rows, as_of, Form(sparse, categories, index), past)

    @after_edits
    def backtest(
        self,
        view: str,
        model: Any,
        n_splits: int = 3,
        scoring: Any = None,
        *,
        sparse: bool = False,
        categories: bool = False,
    ) -> duckdb.DuckDBPyRelation:
        """Fit the view and a scikit-learn model again on each fold's past, and score them on the rows that came next.

        It gives `fold`, `test_from`, `train_rows`, `test_rows` and `score`, and stores nothing.
        """
        from fstore.interop.arrays import Form
        from fstore.interop.backtest import backtest

        folds = backtest(self._session, view, model, n_splits, scoring, Form(sparse, categories))
        return self._session.database.connection.from_arrow(folds)

    @after_edits
    def transformer(self, view: str, *, table: str | None = None, categories: bool = False, past: bool = True) -> Any:
        """A scikit-learn transformer that fits the view in memory on the rows that it is given.

        `table` names the source or upstream view that those rows replace, if there are several. `categories` is as in
        `xy`. Where the view looks back, new rows see those of the fit, unless `past` is False.
        """
        from fstore.interop.transformer import transformer

        return transformer(self._session, view, table, categories, past)
