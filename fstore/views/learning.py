"""Fitting one view to its inputs, and checking what comes of it."""

import dataclasses
from collections.abc import Sequence

from fstore.api.errors import Error, suggest
from fstore.api.memory import without_collecting
from fstore.api.tags import SPLIT
from fstore.engine.database import errors_at
from fstore.frontend.statements import Definition
from fstore.frontend.tokens import first
from fstore.state.catalog import InputRecord, Version
from fstore.views.applying import without_rows
from fstore.views.bound import BoundInput, BoundView, Swap
from fstore.views.cautions import warn_of_batch_statistics
from fstore.views.draws import refuse_draws_in_view
from fstore.views.inputs import input_refs, source_of
from fstore.views.nan import reading_nan_as_null
from fstore.views.outcomes import refuse_outcomes_as_features
from fstore.views.planner import bind_inputs, fit_version
from fstore.views.session import Session
from fstore.views.volatile import clock_call


def pinned_inputs(records: Sequence[InputRecord], definition: Definition, session: Session) -> list[BoundInput]:
    """A definition's inputs. Each file's options are pinned, so that a new file of one row is read as this one was."""
    inputs = []
    for record, ref in zip(records, input_refs(definition), strict=True):
        with errors_at(first(ref.nodes).place):
            [input] = bind_inputs([record], session)
            if source := source_of(record, session):
                pinned = {"path": source.path, "options": dict(session.reader.settled(source).options)}
                input = dataclasses.replace(input, record=dataclasses.replace(input.record, source=pinned))
        inputs.append(input)
    return inputs


@without_collecting()
def fitted_view(unfitted: Version, inputs: Sequence[BoundInput], session: Session, kept: Swap) -> BoundView:
    view, place = fit_version(unfitted, inputs, session, kept), unfitted.definition.statement.place
    check_view(view)
    view = reading_nan_as_null(view, session, kept)
    refuse_draws_in_view(view, session)
    if view.query.context.waits:
        view.body  # noqa: B018  which raises if the label would have a value before its time
        refuse_outcomes_as_features(without_rows(view.version, session))
    warn_of_batch_statistics(view, place, session.names)
    return view


def check_view(view: BoundView) -> None:
    """Hold a view's tags to its columns."""
    definition, tags, columns = view.version.definition, view.version.tags, {name.lower() for name in view.columns}
    for tag in ("entity", "timestamp", "created", "label", "keep"):
        value = (
            None if tags.windows and tag in ("timestamp", "created") else getattr(tags, tag)
        )  # the events have those
        for name in (value,) if isinstance(value, str) else value or ():
            if name.lower() not in columns:
                place = dataclasses.replace(first(definition.body), line=definition.tag_lines[tag]).place
                raise Error(f"@{tag} names {name}, which the view does not select.{suggest(name, view.columns)}").at(
                    place
                )
    if not tags.timestamp and (timed := [tag for tag in ("ttl", "delay", "created") if getattr(tags, tag)]):
        raise Error(f"@{timed[0]} needs a @timestamp to count from. Add one.")
    if tags.windows and (clock := clock_call(view.version)):
        raise Error(
            f"{clock} is the time at which the view is run, and not that of the row which asks, so training would "
            "differ from serving. Use fe_as_of() around the aggregates, as in epoch(fe_as_of() - max(ts))."
        )
    unguarded = [
        fit for fit in view.fits if fit.state is not None and fit.inputs and fit.call.learned.kind == "constant"
    ]
    reads_split = any(i.record.upstream and SPLIT in map(str.lower, i.columns) for i in view.inputs)
    if reads_split and unguarded and not tags.fit_where:
        unguarded[0].call.warn("may learn from test rows, as its input has a split. Add: -- @fit_where split = 'train'")
