"""Labels that look ahead: where their data ends, and that no feature is made of them."""

from fstore.api.errors import Error
from fstore.api.quoting import identifier, literal
from fstore.api.timeline import newest_time
from fstore.plan.lineage import value_steps
from fstore.plan.outcomes import outcomes_choosing_rows, outcomes_in
from fstore.views.bound import BoundView
from fstore.windows.select import TIMESTAMP


def end_of_data(events: BoundView, named: str | None) -> str:
    """SQL for the time that the author has named, or else that of the source's newest event."""
    if cut_at := next((leaf.cut_at for leaf in events.leaves() if leaf.cut_at), None):
        return f"least({named}, {cut_at})" if named else cut_at
    if named:
        return named
    rows, column = _before_any_filter(events, TIMESTAMP)
    [(end,)] = events.query.context.database.rows(f"SELECT ({newest_time(identifier(column), f'({rows})')})::VARCHAR")
    return f"CAST({literal(end)} AS TIMESTAMP)"


def _before_any_filter(view: BoundView, column: str) -> tuple[str, str]:
    """A SELECT of the lowest table that has this column as it is, and its name there."""
    if (source := view.query.plan.copy_of(column)) is None:
        return view.sql, column
    rows = view.inputs[source.input].rows
    return _before_any_filter(rows, source.name) if isinstance(rows, BoundView) else (rows.sql, source.name)


def refuse_outcomes_as_features(applied: BoundView) -> None:
    """`applied` is the view as it is applied, since in training an operator may learn from the label."""
    plan = applied.plan
    whole = {root: view for root, view in zip(plan.views, applied.tree(), strict=True) if view.version.tags.horizon}
    for feature in applied.version.features:
        steps = value_steps(plan.root, plan.places([feature]))
        ahead = [name for _, name in outcomes_in(plan, feature)]
        ahead += [view.version.view for root, view in whole.items() if steps.get(root)]
        if ahead:
            what = "looks ahead" if ahead[0] == feature else f"is made from {ahead[0]}, which looks ahead"
            raise Error(f"{feature} {what}, so it cannot be a feature. Tag it with @label or @keep, or leave it out.")


def refuse_choosing_by_outcomes(applied: BoundView) -> None:
    if any(leaf.is_unread for leaf in applied.leaves()):
        for name in outcomes_choosing_rows(applied.plan):
            raise Error(
                f"chooses its rows by {name}, which is not known for new rows. Move that condition to @drop_training. "
                "Rows with no label yet need none, since xy leaves them out."
            ).at(applied.version.ref)
