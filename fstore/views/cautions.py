"""What would make a view's features differ between training and scoring."""

import warnings

from fstore.api.errors import Error, Warning
from fstore.plan import CrossRowStep
from fstore.views.bound import BoundView
from fstore.views.names import Names

BATCH_REMEDY = (
    "For a statistic that stays as it was at fit, use fe_agg(x) OVER (PARTITION BY ...). For each key's own history, "
    "tag the key with @entity."
)


def main_leaves(view: BoundView) -> list[int]:
    """The places in `leaves()` of the rows that are given at apply or, on the sources, that would be."""
    if view.new_leaves:
        return view.new_leaves
    leaves, names = view.leaves(), view.driving_tables()
    return [at for at, leaf in enumerate(leaves) if leaf.record.base_name in names and not leaf.secondary]


def batch_statistics(view: BoundView) -> list[CrossRowStep]:
    """The windows and aggregates that give a row's features other values when other rows are scored with it."""
    if view.query.events:  # a window view's own aggregates are over each key's history
        return view.events.plan.batch_statistics(main_leaves(view.events), view.events.columns)
    return view.plan.batch_statistics(main_leaves(view), view.version.features)


def refuse_batch_statistics(view: BoundView, names: Names) -> None:
    """Refuse a statistic or a rank that is attached to single rows. A view that only aggregates gets a warning."""
    if view.query.events or view.flow().regrouped_by in ("GROUP BY", "an aggregate"):
        warn_of_batch_statistics(view, view.version.ref, names)
    elif found := _not_allowed(view, names):
        raise Error(
            f"{found[0]} is computed anew over whichever rows are scored together, so a row's features would depend on "
            f"the rows sent with it. {BATCH_REMEDY} If that is meant, add: -- @allow batch_statistic"
        ).at(view.version.ref)


def _not_allowed(view: BoundView, names: Names) -> list[CrossRowStep]:
    """The batch statistics that no `@allow` accepts, in a version or in its view as that is written now."""
    if not (found := batch_statistics(view)):
        return []
    versions = [inner.version for inner in view.tree()]
    written = (names.definition(version.view) for version in versions)
    definitions = [*(version.definition for version in versions), *filter(None, written)]
    pairs = (pair for definition in definitions for pair in definition.tags.allowed)
    allowed = {feature.lower() for finding, feature in pairs if finding == "batch_statistic"}
    if not allowed or "" in allowed:
        return [] if allowed else found
    return view.plan.batch_statistics(main_leaves(view), (x for x in view.version.features if x.lower() not in allowed))


def warn_of_batch_statistics(view: BoundView, place: str, names: Names) -> None:
    if found := _not_allowed(view, names):
        warnings.warn(
            f"{place}: {found[0]} is computed anew over whichever rows are scored together, so a row's features "
            f"depend on the rows sent with it. {BATCH_REMEDY}",
            Warning,
            stacklevel=2,
        )
