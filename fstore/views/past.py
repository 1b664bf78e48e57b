"""A new row's past: the source's rows, among which it takes its place where a view looks back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from fstore.api.call import POSITION
from fstore.api.errors import Error, listed
from fstore.api.quoting import identifier
from fstore.plan import Step, Term
from fstore.plan.future import within_calls
from fstore.plan.lineage import input_columns, own_row_inputs, value_steps
from fstore.plan.nodes import RANKS
from fstore.views.bound import BoundInput, BoundView
from fstore.views.conform import Conformed, conform

PastRows = Callable[[BoundInput], str]
"""Gives a SELECT of the rows that came before those supplied for an input."""
OWN_PAST = "past=False, past := false or --no-past"


@dataclass(frozen=True)
class LookBack:
    """How a view's ordered windows read the table that new rows replace."""

    table: str
    partition: frozenset[str]
    """The table's columns by which every such window is partitioned."""
    place: frozenset[str]
    """Those in which a new row equals the source's row that it replaces."""
    values: frozenset[int]
    """What the windows are partitioned and ordered by, as the plan's `origins` numbers them."""


def look_back(view: BoundView, table: str) -> LookBack | None:
    """None unless a feature, or the choice of rows, comes from a window that follows the order of the table's rows."""
    if not view.flow(view.version.features).mixed_by:
        return None
    plan = view.plan
    leaves = {at for at in view.new_leaves if view.leaves()[at].record.base_name == table}

    def sources(step: Step, terms: Iterable[Term]) -> set[str]:
        read = (step.child_of(column) for term in terms for column in term.columns())
        found = (input_columns(value_steps(step.children[side], [at])) for side, at in read)
        return {name for columns in found for leaf, name in columns if leaf in leaves}

    partitions, place, values = [], set[str](), set[int]()
    of_operators, of_features = within_calls(plan.root), value_steps(plan.root, plan.places(view.version.features))
    for step, outputs in plan.live(view.version.features).items():
        # A rank that only chooses rows, as in keeping each key's latest, chooses among the new ones.
        read = (at for at in outputs if at in of_features.get(step, ()) or step.outputs[at].name not in RANKS)
        for term in (step.outputs[at] for at in read if step.outputs[at].follows_an_order and step not in of_operators):
            order = [sort.term for sort in term.order if sources(step, [sort.term])]
            if order:
                copies = (plan.origins.input_column(plan.origins.of_term(step, key)) for key in term.partition)
                partitions.append(frozenset(copy.name for copy in copies if copy and copy.input in leaves))
                place |= sources(step, [*term.partition, *order])
                values |= {
                    plan.origins.of_term(step, key) for key in (*term.partition, *order) if key.type != "BOOLEAN"
                }
    if not partitions:
        return None
    place |= {name for leaf, name in plan.value_sources(view.version.tags.entity)[1] if leaf in leaves}
    return LookBack(table, frozenset.intersection(*partitions), frozenset(place), frozenset(values))


def without_need_of_the_label(view: BoundView) -> BoundView:
    """New rows may lack the label's own column, if the features read it only in other rows, as `lag(sold)` does."""
    plan, leaves = view.plan, view.leaves()
    _, of_label = plan.value_sources(filter(None, [view.version.label]))
    spare = of_label - own_row_inputs(plan.root, plan.places(view.version.features)) - plan.needed([])

    def excused(leaf: BoundInput) -> Conformed:
        assert isinstance(leaf.rows, Conformed)
        absent = {name for name in leaf.rows.absent if (leaves.index(leaf), name) in spare}
        return replace(leaf.rows, faults={name: why for name, why in leaf.faults.items() if name not in absent})

    return view.with_new_rows(excused)


def with_past(view: BoundView, back: LookBack, past_rows: PastRows) -> BoundView:
    """The view on the new rows and their past together. It gives the new rows' results alone."""
    database = view.query.context.database
    pasts = {
        leaf: _kept_past(view, leaf, back, past_rows)
        for leaf in view.leaves()
        if leaf.has_new_rows and leaf.record.base_name == back.table
    }

    def together(leaf: BoundInput) -> Conformed:
        assert isinstance(leaf.rows, Conformed)
        return replace(leaf.rows, sql=f"{pasts[leaf]} UNION ALL ({leaf.rows.sql})") if leaf in pasts else leaf.rows

    flow = view.flow([])
    if flow.in_order and not flow.mixed_by:  # each row gives its own results, so those of the past come first
        count = database.count(view.over(view.body, pasts.get))
        return replace(view.with_new_rows(together), chosen=f"OFFSET {count}", alone=view)
    outputs = view.plan.outputs_by_origin
    if outputs.keys() >= back.values:
        names = sorted({*(outputs[value] for value in back.values), *view.version.tags.entity})
        if (copies := [view.plan.copy_of(name) for name in names]) and all(copies):
            given = ", ".join(identifier(copy.name) for copy in copies if copy)
            own = ", ".join(f"__fe_all.{identifier(name)}" for name in names)
            new = f"SELECT row({given}) AS place, row_number() OVER () AS number FROM ({next(iter(pasts)).rows.sql})"
            places = f"(SELECT place, min(number) AS number FROM ({new}) GROUP BY place) AS __fe_new"
            chosen = f"JOIN {places} ON __fe_new.place = row({own}) ORDER BY __fe_new.number"
            return replace(view.with_new_rows(together), chosen=chosen, alone=view)
    raise Error(
        f"looks back along {listed(sorted(back.place))}, and its results cannot be told from those of the source's "
        f"rows. Select those columns, or give rows that bring their own past, and say so: {OWN_PAST}."
    )


def _kept_past(view: BoundView, leaf: BoundInput, back: LookBack, past_rows: PastRows) -> str:
    """A SELECT of the source's rows of the new rows' partitions, but for those that they replace."""
    database = view.query.context.database

    def has_same(names: Iterable[str]) -> str:
        tests = (f"new.{x} IS NOT DISTINCT FROM past.{x}" for x in map(identifier, sorted(names)))
        return f"EXISTS (FROM ({leaf.rows.sql}) AS new WHERE {' AND '.join(tests) or 'true'})"

    try:
        rows = conform(past_rows(leaf), leaf.columns, database)
        for name in view.needed()[view.leaves().index(leaf)]:
            if name in rows.faults:
                raise Error(rows.faults[name])
    except Error as error:
        raise Error(
            f"looks back at earlier rows of {leaf.record.name}, which cannot be read: {error} "
            f"If the new rows bring their own past, say so: {OWN_PAST}."
        ) from error
    typed = ", ".join(
        f"TRY_CAST({identifier(name)} AS {type}) AS {identifier(name)}" for name, type in leaf.columns.items()
    )
    numbered = f"SELECT {typed}, row_number() OVER () AS {POSITION} FROM ({rows.sql})"
    table = database.keep(
        f"SELECT * EXCLUDE ({POSITION}) FROM ({numbered}) AS past "
        f"WHERE {has_same(back.partition)} AND NOT {has_same(back.place)} ORDER BY {POSITION}"
    )
    return f"SELECT * FROM {table}"
