"""`store.xy` and `store.x`: a version's rows, ready to train on and to score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import pyarrow as pa

from fstore.api import types
from fstore.api.errors import Error, suggest
from fstore.api.quoting import identifier, literal
from fstore.api.tables import RowMaker
from fstore.api.tags import SPLIT
from fstore.api.timeline import moment_of
from fstore.engine.database import Database, errors_at
from fstore.interop.containers import (
    as_kind,
    as_sparse,
    categories_of,
    for_model,
    model_names,
    select_list,
    with_categories,
    with_nan,
)
from fstore.interop.ordering import order_by
from fstore.state.catalog import Version, datasets
from fstore.views.applying import on_new_rows, on_sources, tell_of_new_rows, without_rows
from fstore.views.bound import BoundView
from fstore.views.fitting import stored
from fstore.views.frames import new_rows
from fstore.views.published import select_reusing
from fstore.views.queries import dataset_rows
from fstore.views.session import Session


@dataclass(frozen=True)
class Form:
    """The options in which `xy` and `x` must agree."""

    sparse: bool = False
    categories: bool = False
    index: bool = False

    def __post_init__(self) -> None:
        if self.sparse and self.categories:
            raise Error("a sparse matrix cannot hold categories. Give sparse=True or categories=True.")
        if self.index and not find_spec("pandas"):
            raise Error("index=True needs pandas. Install it.")


def xy(session: Session, ref: str, split: str | None, dataset: str | None = None, **options: bool) -> tuple[Any, Any]:
    """A DataFrame and a Series where pandas is installed, and otherwise an Arrow table and a NumPy array."""
    form = Form(**options)
    saved = None if dataset is None else datasets.named(session.catalog, dataset)
    version = stored(saved.ref if saved and saved.view == ref.lower() else ref, session)
    if saved and saved.ref != version.ref.lower():
        raise Error(f"the dataset {saved.name} has the rows of {saved.ref}, not of {version.ref}. Name that version.")
    with errors_at(version.ref), session.database.resources.holding():
        label = label_of(version)
        bound = without_rows(version, session) if saved else on_sources(version, session)
        source = f"({dataset_rows(saved, session) if saved else select_reusing(bound, session)})"
        is_awaited = any(inner.tags.horizon for inner in session.versions.with_upstreams(version))
        conditions = [_on_side(version, split), f"{identifier(label)} IS NOT NULL" if is_awaited else "true"]
        query = f"FROM {source} WHERE {' AND '.join(conditions)}{'' if saved else order_by(bound)}"
        features, labels = features_and_labels(query, bound, form, lambda: source)
        if split is not None and not len(labels):
            raise _no_rows(source, split, session.database)
    return features, labels


def x(session: Session, ref: str, rows: Any, as_of: Any, form: Form, past: bool) -> Any:
    """The features of new rows, or of those that the view's `fe_cutoffs` would have at a time."""
    version = stored(ref, session)
    with errors_at(version.ref), session.database.resources.holding():
        if (rows is None) == (as_of is None):
            raise Error("needs either new rows, or as_of for every entity at that time.")
        if form.index and form.sparse:
            raise Error("a sparse matrix has no index. Give sparse=True or index=True.")
        given = _rows_at(as_of, version, session) if rows is None else new_rows(rows, session.database)
        bound = on_new_rows(version, session, given, past=past)
        tell_of_new_rows(bound, session)

        def trained_on() -> str:
            return f"({select_reusing(on_sources(version, session), session)})"

        order = order_by(bound) if bound.flow().regrouped_by else ""
        table = _fetched(f"FROM ({select_reusing(bound, session)}){order}", bound, form, [])
        return _features(table, bound, form, trained_on)


def features_and_labels(query: str, bound: BoundView, form: Form, trained_on: Callable[[], str]) -> tuple[Any, Any]:
    """`query` has some of the view's rows, and `trained_on` gives those that decide the categories."""
    label = label_of(bound.version)
    rows = _fetched(query, bound, form, [label])
    features, labels = _features(rows, bound, form, trained_on), for_model(rows, [label])
    if find_spec("pandas"):
        return features, _indexed(as_kind(labels, "pandas"), rows, bound, form).squeeze(axis="columns")
    return features, with_nan(rows[label] if labels.num_columns > 1 else labels[label]).to_numpy()


def _rows_at(as_of: Any, version: Version, session: Session) -> str:
    if not any(record.kind == "operator" for record, _ in session.versions.inputs(version, applied=True)):
        raise Error("has no fe_cutoffs, which would say what entities there are at a time. Give it rows.")
    views = [on_sources(version, session)]
    for view in views:
        for fit in view.fits:
            if isinstance(fit.operator, RowMaker) and fit.table:
                rows = fit.table.query(fit.operator.at(fit.table, moment_of(as_of, "as_of")))
                return f"FROM {session.database.stage(rows)}"
        views += [input.rows for input in view.inputs if isinstance(input.rows, BoundView) and not input.secondary]
    raise AssertionError


def _index_of(version: Version, form: Form) -> list[str]:
    if not form.index:
        return []
    tags = version.tags
    names = map(version.column, (*tags.entity, tags.timestamp, *tags.keep))
    if not (found := list(dict.fromkeys(filter(None, names)))):
        raise Error("has no columns to index its rows by. Tag some with @entity, @timestamp or @keep.")
    return found


def _fetched(query: str, bound: BoundView, form: Form, more: Sequence[str]) -> pa.Table:
    names = dict.fromkeys([*bound.version.features, *more, *_index_of(bound.version, form)])
    return bound.query.context.database.arrow(f"SELECT {select_list(bound.columns, names)} FROM ({query})")


def _features(rows: pa.Table, bound: BoundView, form: Form, trained_on: Callable[[], str]) -> Any:
    version = bound.version
    features = for_model(rows, version.features)
    if form.sparse:
        return as_sparse(features, _sparse_widths(bound))
    if form.categories and (texts := [name for name in version.features if types.is_text(version.columns[name])]):
        every_side = bound.query.context.database.arrow(
            f"SELECT {', '.join(map(identifier, texts))} FROM {trained_on()}"
        )
        features = with_categories(features, categories_of(every_side))
    features = features.rename_columns(model_names(features.column_names))
    return _indexed(as_kind(features, "pandas"), rows, bound, form) if find_spec("pandas") else features


def _indexed(frame: Any, rows: pa.Table, bound: BoundView, form: Form) -> Any:
    if names := _index_of(bound.version, form):
        frame.index = as_kind(rows.select(names), "pandas").set_index(names).index
    return frame


def label_of(version: Version) -> str:
    """Raises unless the version has both a label and features."""
    if version.label is None:
        raise Error("has no label. Put `-- @label <column>` above the view, and fit it again.")
    if not version.features:
        raise Error("has no features: each of its columns is tagged. Select some more.")
    return version.label


def _on_side(version: Version, split: str | None) -> str:
    """A condition for the rows of one side of the split, or for all."""
    if split is None:
        return "true"
    if SPLIT not in map(str.lower, version.columns):
        raise Error(f"has no column named {SPLIT}. Read from fe_split(...) and select {SPLIT}, or leave out split=.")
    return f"{SPLIT}::VARCHAR = {literal(str(split))}"


def _no_rows(source: str, split: str, database: Database) -> Error:
    sides = database.rows(f"SELECT DISTINCT {SPLIT}::VARCHAR FROM {source} ORDER BY 1")
    if (str(split),) in sides:
        return Error(f"has no label yet for any row whose split is {literal(str(split))}. End the cutoffs earlier.")
    known = suggest(str(split), (side for (side,) in sides if side is not None))
    return Error(f"has no rows whose split is {literal(str(split))}.{known}")


def _sparse_widths(bound: BoundView) -> dict[str, int]:
    """How many columns each feature stands for that is an operator's sparse output."""
    widths = {}
    for name in bound.version.features:
        origin = bound.origins.get(name.lower())
        if origin and (width := origin.fit.outputs[origin.output].sparse_width) is not None:
            widths[name] = width
    return widths
