"""Giving a view's rows in the same order each time, which GROUP BY and joins do not."""

from fstore.api.quoting import identifier
from fstore.plan.rows import authors_sort
from fstore.views.bound import BoundView


def order_by(view: BoundView) -> str:
    """A clause over the view's columns. It is empty if the rows keep their source's order."""
    plan, tags = view.plan, view.version.tags
    flow = plan.rows(plan.driving_inputs())
    if flow is None or (flow.in_order and not flow.regrouped_by):
        return ""
    outputs, keys = plan.outputs_by_origin, []
    if step := authors_sort(plan.root, plan.origins):
        for sort in step.order:
            if (name := outputs.get(plan.origins.of_term(step, sort.term))) is None:
                return ""  # the author's order is of something that is no longer there
            keys.append(f"{identifier(name)} {sort.direction}")
    keys += map(identifier, [*filter(None, [tags.timestamp]), *tags.entity, *view.columns])
    return f" ORDER BY {', '.join(keys)}"
