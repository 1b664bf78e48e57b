"""The leaks that show in a view's definition alone."""

import warnings
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NoReturn

from fstore.api import types
from fstore.api.errors import listed
from fstore.api.tags import SPLIT
from fstore.engine.fits import Fit
from fstore.frontend.expressions import mentions
from fstore.lineage.columns import Lineage, SourceColumn
from fstore.lineage.findings import Finding
from fstore.plan import Step
from fstore.plan.future import LookAhead
from fstore.plan.lineage import related_outputs
from fstore.plan.tracing import Hop
from fstore.views.bound import BoundView
from fstore.views.cautions import BATCH_REMEDY, batch_statistics, main_leaves


def label_source(lineage: Lineage) -> Iterator[Finding]:
    version = lineage.version
    if (label := version.label) is None:
        return
    plan = lineage.traced.plan
    related = related_outputs(plan.root, plan.places([label]), derived=True)
    made_from = {(source.table, source.column) for source in lineage.sources(label, "value")}
    for feature in version.features:
        if plan.places([feature]) <= related:
            shared = [s for s in lineage.sources(feature, "value") if (s.table, s.column) in made_from]
            what = f"{shared[0].table}.{shared[0].column}" if shared else "the same value"
            yield Finding(
                "label_source",
                feature,
                f"{_place(lineage)}: {feature} and the label {label} are both made from {what} of the same row"
                f"{_path(lineage, shared)}. Leave the feature out, or make it from what is known before the label is. "
                "A window's frame must end at 1 PRECEDING.",
            )


def fit_on_test(lineage: Lineage) -> Iterator[Finding]:
    top = lineage.traced
    if not _has_split(top):
        return
    leaves = top.leaves()
    split_tables = {leaves[at].record.base_name for at in main_leaves(top)}
    learns = cache(_learns)

    def is_unguarded(hop: Hop) -> bool:
        if (fit := lineage.fit_of(hop)) is None or not (learns(fit) if fit.inputs else fit.state is not None):
            return False
        view = lineage.view_of(hop)
        return bool(view.driving_tables() & split_tables) and SPLIT not in hop.chosen_by and not _is_guarded(fit, view)

    for feature in lineage.version.features:
        sources = lineage.sources(feature, "state")
        if found := next(((source, hop) for source in sources for hop in source.hops if is_unguarded(hop)), None):
            source, hop = found
            fit, version = lineage.fit_of(hop), lineage.view_of(hop).version
            assert fit is not None
            remedy = f"Call it after the split, in a view with -- @fit_where {SPLIT} = 'train'."
            if version.all_rows:
                remedy = f"{version.ref} was fitted on all rows: measure a model on a version that was not."
            yield Finding(
                "fit_on_test",
                feature,
                f"{fit.call.place} learned from held-out rows, and {feature} is made with it"
                f"{_path(lineage, [source])}. {remedy}",
            )


def _has_split(view: BoundView) -> bool:
    conditions = (inner.version.definition.condition("fit_where") for inner in view.tree() if inner.new_leaves)
    return SPLIT in map(str.lower, view.columns) or any(SPLIT in mentions(c, qualified=True) for c in conditions)


def _is_guarded(fit: Fit, view: BoundView) -> bool:
    """Whether a condition holds the fit to one side of the split, or to the rows before some time."""
    fit_where = [] if view.version.all_rows else view.version.definition.condition("fit_where")
    columns = [view.columns, *(input.columns for input in view.inputs)]
    times = {name.lower() for table in columns for name, type in table.items() if types.is_moment(type)}
    return bool(mentions([*fit.filters, *fit_where], qualified=True) & {SPLIT, *times})


class _Asked(BaseException):
    """Stops a fit at its first look at the rows."""


class _NoRows:
    def __getattr__(self, name: str) -> NoReturn:
        raise _Asked


def _learns(fit: Fit) -> bool:
    """Whether an operator looks at the rows, as `fe_impute` with a constant does not."""
    rows: Any = _NoRows()
    try:
        with warnings.catch_warnings(action="ignore"):
            fit.fitted_to(rows)
    except _Asked:
        return fit.state is not None
    return False


def future(lineage: Lineage, share_a_time: Callable[[frozenset[int]], bool] = lambda keys: False) -> Iterator[Finding]:
    view = lineage.view
    plan = view.plan
    timestamps: set[int] = set()
    timed: set[Step] = set()
    for root, inner in zip(plan.views, view.tree(), strict=True):
        if timestamp := inner.version.tags.timestamp:
            timestamps.update(plan.origins.of_output(root, at) for at in inner.query.plan.places([timestamp]))
            timed.update(root.ordered())
    windows = [root for root, inner in zip(plan.views, view.tree(), strict=True) if inner.query.events]
    times = LookAhead(plan.root, plan.origins, timestamps, timed, windows, cache(share_a_time))
    for feature in lineage.version.features:
        [place] = plan.places([feature])
        if what := next(times.seen_by(place), None):
            yield Finding(
                "future",
                feature,
                f"{_place(lineage)}: {feature} can see past its row's time, since {what}"
                f"{_path(lineage, lineage.sources(feature))}. Read earlier rows only: with lag, with a frame that "
                "ends at the row, or with a @window view joined by fe_history.",
            )


def batch_statistic(lineage: Lineage) -> Iterator[Finding]:
    view = lineage.view
    inputs, features = main_leaves(view), lineage.version.features
    if not (anywhere := batch_statistics(view)):
        return
    of_the_rows = anywhere if view.query.events else view.plan.batch_statistics(inputs, [])
    for step in of_the_rows[:1]:
        message = f"{_place(lineage)}: {step} is computed anew over whichever rows are scored together. {BATCH_REMEDY}"
        yield Finding("batch_statistic", None, message)
    for feature in () if view.query.events else features:
        if found := [step for step in view.plan.batch_statistics(inputs, [feature]) if step not in of_the_rows]:
            yield Finding(
                "batch_statistic",
                feature,
                f"{_place(lineage)}: {feature} comes from {found[0]}, which is computed anew over whichever rows are "
                f"scored together{_path(lineage, lineage.sources(feature))}. {BATCH_REMEDY}",
            )


def _place(lineage: Lineage) -> str:
    return lineage.version.definition.statement.place


def _path(lineage: Lineage, sources: list[SourceColumn]) -> str:
    values = [source for source in sources if source.role == "value"] or sources[:1]
    return f" ({listed(map(lineage.path, values), 2)})" if values else ""
