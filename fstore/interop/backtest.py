"""`store.backtest`: a view and a model, fitted again on each fold's past and scored on what came next."""

import datetime as dt
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
from sklearn.base import clone
from sklearn.metrics import check_scoring

from fstore.api import types
from fstore.api.errors import Error, Warning
from fstore.api.quoting import identifier, literal
from fstore.api.timeline import in_utc, moment_of
from fstore.engine.context import Options
from fstore.engine.database import Database, errors_at
from fstore.frontend.statements import Definition
from fstore.interop.arrays import Form, features_and_labels, label_of
from fstore.interop.ordering import order_by
from fstore.interop.refit import without_split
from fstore.state.catalog import Version
from fstore.views.bound import BoundView
from fstore.views.fitting import Fitter, for_query
from fstore.views.planner import Tables, bind, bind_inputs, fit_version
from fstore.views.session import Session
from fstore.views.timing import Cut, time_columns, timestamp_sources

_SCORED = Options(training=False, labelled=True)
_COLUMNS = ("fold", "test_from", "train_rows", "test_rows", "score")


def backtest(session: Session, ref: str, model: Any, n_splits: int, scoring: Any, form: Form) -> pa.Table:
    """The times that have labels are cut into `n_splits + 1` equal runs. Each but the first is a fold's test."""
    version = for_query(ref, Fitter(session, follow=False))
    with errors_at(version.ref), session.database.resources.holding():
        whole, scorer = bind(version, session, _SCORED), check_scoring(model, scoring)
        labelled, time = f"{identifier(label_of(version))} IS NOT NULL", in_utc(identifier(_timestamp(version)))
        starts = _test_starts(f"SELECT {time} AS time FROM ({whole.sql}) WHERE {labelled}", n_splits, session.database)
        wait, folds = whole.query.context.call("").horizon, []
        for number, (start, end) in enumerate(zip(starts, [*starts[1:], None], strict=True), 1):
            session.report(f"Backtesting {version.view}: fold {number} of {n_splits}")
            first = moment_of(start, "test_from")
            with _fitted_before(first, whole, session) as past:
                is_known = f"{time} < {first}" + (f" AND {time} + INTERVAL {literal(wait)} <= {first}" if wait else "")
                train = session.database.keep(f"FROM ({past.sql}) WHERE {labelled} AND {is_known}{order_by(past)}")
                X, y = features_and_labels(f"FROM {train}", past, form, partial(str, train))
                if not len(y):
                    raise Error(f"no label is known by {start}, where the first test begins. Give fewer n_splits.")
                is_tested = f"{time} >= {first}" + (f" AND {time} < {moment_of(end, 'end')}" if end else "")
                later = bind(past.version, session, _SCORED)
                test = f"FROM ({later.sql}) WHERE {labelled} AND {is_tested}{order_by(later)}"
                X_test, y_test = features_and_labels(test, later, form, partial(str, train))
            folds.append((number, start, len(y), len(y_test), float(scorer(clone(model).fit(X, y), X_test, y_test))))
    return pa.table(dict(zip(_COLUMNS, map(list, zip(*folds, strict=True)), strict=True)))


def _timestamp(version: Version) -> str:
    if (name := version.column(version.tags.timestamp)) and types.is_moment(version.columns[name]):
        return name
    raise Error("has no time to divide its rows by. Tag a date or a timestamp with -- @timestamp.")


def _test_starts(times: str, n_splits: int, database: Database) -> list[dt.datetime]:
    """As scikit-learn's TimeSeriesSplit has them, over the distinct times."""
    if type(n_splits) is not int or n_splits < 1:
        raise Error(f"n_splits must be a whole number from 1 on, not {n_splits!r}.")
    table = database.keep(f"SELECT DISTINCT time FROM ({times}) WHERE time IS NOT NULL ORDER BY time")
    count = database.count(f"FROM {table}")
    if not (size := count // (n_splits + 1)):
        raise Error(f"has labels at {count:,} different times, and {n_splits} folds need {n_splits + 1}.")
    places = range(count - n_splits * size, count, size)
    return [database.rows(f"FROM {table} LIMIT 1 OFFSET {place}")[0][0] for place in places]


@contextmanager
def _fitted_before(moment: str, whole: BoundView, session: Session) -> Iterator[BoundView]:
    """The view and all beneath it, fitted on the sources as they stood before a time. Nothing is stored."""
    columns, drafts = time_columns(whole), dict[str, str]()
    tables = Tables(cut=Cut(columns, moment))
    views = {view.version.identity: view for view in whole.tree()}
    try:
        for version in session.versions.with_upstreams(whole.version):
            drafts[version.identity] = uuid.uuid4().hex
            records = [replace(record, upstream=drafts.get(record.upstream or "")) for record in version.inputs]
            unfitted = replace(version, identity=drafts[version.identity], all_rows=False, calls=[])
            unfitted.definition = without_split(version.definition)
            if version.identity in views and not _is_cut(views[version.identity], columns):
                unfitted.definition = _learning_before(moment, unfitted)
            with warnings.catch_warnings(action="ignore", category=Warning):  # fitting the view itself has given them
                fitted = fit_version(unfitted, bind_inputs(records, session, tables), session)
            session.versions.drafts[unfitted.identity] = fitted.version
        yield fitted
    finally:
        for identity in drafts.values():
            session.versions.drafts.pop(identity, None)


def _is_cut(view: BoundView, columns: dict[str, set[str]]) -> bool:
    """Whether cutting the sources leaves the view no later row. Not if its time is parsed from text, say."""
    sources = timestamp_sources(view)
    return sources is None or any(columns.get(table) == {name} for table, name in sources)


def _learning_before(moment: str, version: Version) -> Definition:
    definition, tags = version.definition, version.tags
    condition = f"({tags.fit_where or 'true'}) AND {in_utc(identifier(tags.timestamp or ''))} < {moment}"
    lines = {"fit_where": definition.statement.line, **definition.tag_lines}
    return replace(definition, tags=replace(tags, fit_where=condition), tag_lines=lines)
