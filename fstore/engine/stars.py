"""What a star in an operator's arguments leaves out, so that a label cannot slip in."""

from collections.abc import Sequence

from fstore.engine.context import Context
from fstore.engine.from_clause import FromClause
from fstore.frontend.calls import has_window
from fstore.frontend.expressions import Item, mentions, reference
from fstore.plan import UnsupportedError
from fstore.plan.lineage import related_outputs


def skipped_columns(context: Context, source: FromClause, items: Sequence[Item], key: str) -> frozenset[str]:
    """In lower case: the tagged columns, and those that a label is made from. `key` names the SELECT."""
    names = set(context.tagged | source.tagged)
    label = (context.tags.label or "").lower()
    for entry in items:
        alias = (entry.alias or "").lower()
        if alias and alias == label:
            names |= mentions(entry.nodes, qualified=True)
        elif alias in context.tagged:
            names.add((reference(entry.nodes) or "").lower())
    fitted = context.fitted_calls
    if context.labels and not fitted.is_stored and (related := _related(context, source, items) - names):
        fitted.skipped[key] = sorted(related)  # frozen with the version, as what the star took is
    return frozenset(names.union(fitted.skipped.get(key, ())))


def _related(context: Context, source: FromClause, items: Sequence[Item]) -> set[str]:
    """The columns of FROM that a label is made from, at any depth and under any name."""
    words = set(context.labels)
    for entry in reversed(items):  # an item may use the aliases before it
        if (entry.alias or "").lower() in words and not has_window(entry.nodes):
            words |= mentions(entry.nodes, qualified=True)
    columns = [name.lower() for name, _ in source.schema]
    if not (wanted := [at for at, name in enumerate(columns) if name in words]):
        return set()
    try:
        plan = context.plan(f"SELECT *{source.sql}", source.scope).with_inputs(context.upstream)
    except UnsupportedError:
        return {columns[at] for at in wanted}
    return {columns[at] for at in related_outputs(plan, wanted)}
