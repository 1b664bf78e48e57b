"""Reading NaN as NULL wherever a view's SQL would tell them apart, since a request can only send NULL."""

import warnings
from dataclasses import replace

from fstore.api.errors import Notice, listed
from fstore.api.quoting import identifier
from fstore.views.bound import BoundInput, BoundView, Swap
from fstore.views.cautions import main_leaves
from fstore.views.planner import fit_version
from fstore.views.session import Session


def reading_nan_as_null(view: BoundView, session: Session, kept: Swap = lambda input: None) -> BoundView:
    """The view just fitted, with those columns marked. That is so even if they hold no NaN yet, as later rows may."""
    if not (sensitive := _sensitive_columns(view)):
        return view
    own = view.query.plan.nan_sensitive(view.version.features)
    inputs = [_marked(input, {name for n, name in own if n == at}) for at, input in enumerate(view.inputs)]
    for leaf, names in sensitive:
        tests = ", ".join(f"bool_or(isnan({identifier(name)}))" for name in names)
        [has_nan] = session.database.rows(f"SELECT {tests} FROM ({leaf.rows.sql})")
        if found := [name for name, is_there in zip(names, has_nan, strict=True) if is_there]:
            held = f"{view.version.definition.statement.place}: {listed(found)} of {leaf.record.name} holds NaN"
            warnings.warn(f"{held}, which is read as NULL, as a request will send it.", Notice, stacklevel=2)
            return fit_version(view.version, inputs, session, kept)
    # A joined table may hold NaN that was not looked for, and a view beneath may compute it.
    scanned = [leaf for leaf, _ in sensitive]
    is_unchanged = all(view.inputs[at] in scanned or view.inputs[at].secondary for at, _ in own)
    return fit_version(view.version, inputs, session, kept, keeps_state=is_unchanged)


def _sensitive_columns(view: BoundView) -> list[tuple[BoundInput, list[str]]]:
    """Each table that a request stands for, with its columns in which NaN gives other features than NULL."""
    if view.query.events:  # no request brings events
        return []
    if all(one.query.projected for one in view.tree()):  # only operators read the columns, and they take both alike
        return []
    leaves, sensitive = view.leaves(), view.plan.nan_sensitive(view.version.features)
    found = ((leaves[at], [name for name in leaves[at].columns if (at, name) in sensitive]) for at in main_leaves(view))
    return [(leaf, names) for leaf, names in found if names]


def _marked(input: BoundInput, names: set[str]) -> BoundInput:
    if input.secondary:
        return input
    return replace(input, record=replace(input.record, nan_as_null=sorted(names.union(input.record.nan_as_null))))
