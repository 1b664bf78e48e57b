"""Fitting a recipe to rows, and applying it, in a database of its own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from fstore.api import types
from fstore.api.errors import Error, listed
from fstore.api.quoting import identifier
from fstore.api.tags import SPLIT
from fstore.engine.context import Options
from fstore.engine.database import BATCH_ROWS, empty, errors_at
from fstore.frontend.expressions import conjuncts, mentions
from fstore.frontend.statements import Definition
from fstore.frontend.tokens import tokens_of, written
from fstore.interop.alignment import check_rows, features_and_keys, refuse_rearranging
from fstore.interop.containers import for_model, select_list
from fstore.interop.recipe import Recipe
from fstore.interop.sessions import leave_session, take_session
from fstore.interop.shortcut import Shortcut, plain_columns, plain_table, shortcut_of
from fstore.plan.lineage import own_row_inputs
from fstore.state.catalog import InputRecord, Version
from fstore.views.applying import checked, checked_with_past
from fstore.views.bound import BoundView
from fstore.views.cautions import refuse_batch_statistics, warn_of_batch_statistics
from fstore.views.frames import scannable
from fstore.views.nan import reading_nan_as_null
from fstore.views.past import look_back
from fstore.views.planner import Tables, bind, bind_inputs, fit_version
from fstore.views.row_types import new_rows_apart
from fstore.views.session import Session


@contextmanager
def workbench(recipe: Recipe, rows: Any, fitted: Mapping[str, Version] | None = None) -> Iterator[Workbench]:
    session, is_reusable = take_session(recipe), False
    try:
        with session.database.resources.holding(), errors_at(recipe.ref):
            session.versions.drafts.update(fitted or {})
            bench = Workbench(recipe, session, rows)
            yield bench
        # A view with a shortcut leaves no tables behind, and few rows leave no large buffers.
        is_reusable = bench.shortcut is not None and len(bench.rows) <= BATCH_ROWS
    finally:
        if is_reusable:
            leave_session(recipe, session)
        else:
            session.close()


class Workbench:
    def __init__(self, recipe: Recipe, session: Session, frame: Any) -> None:
        self.recipe, self.session, database = recipe, session, session.database
        plain = plain_table(frame)
        if (rows := plain) is None:
            rows = database.arrow(f"FROM {database.stage(scannable(frame, database.connection))}")
        self.rows: pa.Table = rows
        self._others = {name: f"FROM {database.stage(table)}" for name, table in recipe.others.items()}
        self._staged = database.stage(rows, lazily=True)  # a fit may take all its columns from memory
        self._supplied = f"SELECT * FROM {self._staged}"
        self._described = {} if plain is None else {self._supplied: plain_columns(plain)}
        self.shortcut: Shortcut | None = None
        """Set by `fit`, if the view is simple enough."""
        self.past: pa.Table | None = None
        """The rows that were seen at fit, if the view looks back at them."""

    def fit(self, labels: pa.Array | None) -> dict[str, Version]:
        """Fit every view of the recipe, and return them by identity."""
        if not len(self.rows):
            raise Error("X has no rows to learn from.")
        label = self.recipe.view.tags.label or ""
        if labels is None or label.lower() in map(str.lower, self.rows.column_names):
            return self._fit_all(self.rows)
        if len(labels) != len(self.rows):
            raise Error(f"y has {len(labels):,} values for the {len(self.rows):,} rows of X. Give one for each.")
        if label.lower() not in map(str.lower, self.recipe.columns):  # the SQL may make the label itself
            with suppress(Error), errors_at(None):
                return self._fit_all(self.rows)
            self.session.queries.clear()
        fitted = self._fit_all(self.rows.append_column(label, labels))
        self._refuse_label_as_feature(label)
        return fitted

    def _fit_all(self, rows: pa.Table) -> dict[str, Version]:
        has_split = SPLIT in map(str.lower, rows.column_names)
        absent = self._complete(rows)
        for identity, unfitted in self.recipe.views.items():
            version = replace(unfitted, settings=None)
            if identity in self.recipe.over_x and not has_split:
                version.definition = without_split(unfitted.definition)
            try:
                bound = self._fit(version)
            except Error as error:
                if not absent:
                    raise
                message = f"{error} X lacks {listed(absent.values())}, which may be the cause."
                raise Error(message).at(self.recipe.ref) from error
            if absent:
                self._refuse_absent(bound, absent)
        self.shortcut = shortcut_of(bound, self.rows.schema, self.recipe, self.session.database)
        if self.shortcut is None:  # one that has a shortcut works row by row
            applied = self._applied(bound.version, own_rows=True)
            refuse_rearranging(applied)
            warn_of_batch_statistics(applied, self.recipe.ref, self.session.names)
            self.past = rows if look_back(self._applied(bound.version, own_rows=False), self.recipe.table) else None
        return dict(self.session.versions.drafts)

    def features(self, own_rows: bool = False) -> pa.Table:
        """The features of the rows. With `own_rows` they are those just learned from, and get out-of-fold values."""
        if self.shortcut and (features := self.shortcut.features(self.rows)) is not None:
            return features
        version = self.session.versions.drafts[self.recipe.view.identity]
        bound = self._applied(version, own_rows)
        if own_rows or (past := self.past) is None:
            bound = checked(bound)
        else:
            bound = checked_with_past(bound, self.recipe.table, lambda _: f"FROM {self.session.database.stage(past)}")
        if not own_rows:
            refuse_batch_statistics(bound, self.session.names)
            bound = new_rows_apart(bound, self._supplied, lambda part: self._applied(version, False, part))
        wanted = select_list(version.columns, features_and_keys(version))
        result = self.session.database.arrow(f"SELECT {wanted} FROM ({bound.sql})")
        check_rows(self.rows, result, version)
        return for_model(result, version.features)

    def feature_names(self) -> list[str]:
        version = self.session.versions.drafts[self.recipe.view.identity]
        if not any(types.is_list(version.columns[name]) for name in version.features):  # only an array spreads
            return list(version.features)
        shape = self.session.database.arrow(empty({name: version.columns[name] for name in version.features}))
        return list(for_model(shape, version.features).column_names)

    def _applied(self, version: Version, own_rows: bool, part: str | None = None) -> BoundView:
        return bind(version, self.session, Options(training=False, own_rows=own_rows), self._tables(part))

    def _tables(self, part: str | None = None) -> Tables:
        """`part` is a SELECT that stands for the supplied rows."""
        rows = part or self._supplied

        def supply(record: InputRecord, secondary: bool) -> str | None:
            if record.upstream:
                return None
            return rows if self.recipe.is_replaced(record, secondary) else self._others[record.base_name]

        return Tables(supply, main=self.recipe.table, described=self._described)

    def _complete(self, rows: pa.Table) -> dict[str, str]:
        """Supply the rows, with NULLs for the table's other columns that the SQL names. Returns those."""
        definitions = [version.definition for version in self.recipe.views.values()]
        named = {token.value.lower() for definition in definitions for token in tokens_of(definition.nodes)}
        named |= {name.lower() for definition in definitions for name in definition.tags.columns}
        lacking = named - {name.lower() for name in rows.column_names}
        absent = {name.lower(): name for name in self.recipe.columns if name.lower() in lacking}
        nulls = (f", CAST(NULL AS {self.recipe.columns[name]}) AS {identifier(name)}" for name in absent.values())
        staged = self._staged if rows is self.rows else self.session.database.stage(rows)
        self._supplied = f"SELECT *{''.join(nulls)} FROM {staged}"
        return absent

    def _fit(self, unfitted: Version) -> BoundView:
        inputs = bind_inputs(unfitted.inputs, self.session, self._tables(), self.rows)
        bound = reading_nan_as_null(fit_version(unfitted, inputs, self.session), self.session)
        self.session.versions.drafts[unfitted.identity] = bound.version
        if unfitted.identity == self.recipe.view.identity and not bound.version.features:
            raise Error("has no features: each of its columns is tagged. Select some more.")
        return bound

    def _refuse_label_as_feature(self, label: str) -> None:
        """`y` has joined X under the label's name. Where the SQL makes the label too, a star may pass `y` on."""
        version = self.session.versions.drafts[self.recipe.view.identity]
        bound = self._applied(version, own_rows=False)
        plan, is_of_source = bound.plan, label.lower() in map(str.lower, self.recipe.columns)
        for name in version.features:
            # The source's own label may be read in earlier rows.
            read = own_row_inputs(plan.root, plan.places([name])) if is_of_source else plan.value_sources([name])[1]
            if any(at in bound.new_leaves and column == label for at, column in read):
                raise Error(
                    f"would make its feature {name} from y. If the view makes {label} itself, leave the columns "
                    "that it is made from in X."
                )

    def _refuse_absent(self, fitted: BoundView, absent: Mapping[str, str]) -> None:
        """A stand-in of NULLs must not choose the rows to learn from, nor reach a feature, even as a target or key."""
        version, origins = fitted.version, fitted.origins
        filters = [node for fit in fitted.fits for node in fit.filters]
        used = mentions([*filters, *version.definition.condition("drop_training")], qualified=True)
        outputs = version.features if version.identity == self.recipe.view.identity else []
        if version.identity not in self.recipe.over_x:  # history: it learns from X, and is then read whole
            outputs = [name for name in version.columns if (o := origins.get(name.lower())) and o.fit.state]
        if outputs:
            bound = self._applied(version, own_rows=True)
            read = zip(bound.leaves(), bound.needed(outputs), strict=True)
            used |= {name.lower() for leaf, names in read if leaf.has_new_rows for name in names}
        if lacking := [name for key, name in absent.items() if key in used]:
            is_label = (self.recipe.view.tags.label or "").lower() in map(str.lower, lacking)
            raise Error(f"X lacks {listed(lacking)}, which {version.view} needs.{' Pass y.' if is_label else ''}")


def without_split(definition: Definition) -> Definition:
    """The caller's folds are the split, so conditions on `split` go from `@fit_where` and the others stay."""
    parts = conjuncts(definition.condition("fit_where"))
    kept = [f"({written(part)})" for part in parts if SPLIT not in mentions(part, qualified=True)]
    if len(kept) == len(parts):
        return definition
    return replace(definition, tags=replace(definition.tags, fit_where=" AND ".join(kept) or "true"))
