"""Running a view on rows whose values need different types, so that no row's features depend on another's.

2.6 in a column of integers makes it DOUBLE, and `k // 2` would then be 1.5 for a 3 in the next row. So the rows are
grouped by the types that their own values need, the view runs on each group, and the results are put back in order.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

from fstore.api import types
from fstore.api.quoting import identifier, literal
from fstore.plan import Plan, Step, Term
from fstore.views.bound import BoundInput, BoundView
from fstore.views.conform import Cast, Conformed

_POSITION, _GROUP = "__fe_position", "__fe_group"


def widened_leaves(view: BoundView) -> dict[int, dict[str, list[Cast]]]:
    """By its place, each leaf's widened columns that the view reads, with the ways to read each."""
    found = {at: leaf.rows.widened for at, leaf in enumerate(view.leaves()) if isinstance(leaf.rows, Conformed)}
    needed = view.needed(view.columns) if any(found.values()) else []
    read = {at: {name: casts for name, casts in own.items() if name in needed[at]} for at, own in found.items()}
    return {at: casts for at, casts in read.items() if casts}


def tells_types_apart(view: BoundView, as_fitted: BoundView) -> bool:
    """Whether widening has changed what the view gives for the other values, as 3 // 2 and the text of 3 do."""

    def count(plan: Plan) -> int:
        terms = (part for step, places in plan.live().items() for term in _terms(step, places) for part in term.walk())
        return sum(
            any(part.type in ("DOUBLE", "TIMESTAMP") for part in term.arguments)
            for term in terms
            if term.name in ("//", "hash") or (types.is_text(term.type) and term.name != "case")
        )

    return count(view.plan) > count(as_fitted.plan)


def _terms(step: Step, places: Iterable[int]) -> list[Term]:
    return [*(step.outputs[at] for at in places), *step.conditions, *step.keys]


def new_rows_apart(view: BoundView, given: str, bind: Callable[[str], BoundView]) -> BoundView:
    """The view, which runs `by_own_types` if its new rows need that."""
    if len(view.new_leaves) != 1 or view.alone or (leaf := view.new_leaves[0]) not in widened_leaves(view):
        return view
    return replace(view, by_own_types=by_own_types(view, leaf, given, bind))


def by_own_types(view: BoundView, leaf: int, given: str, bind: Callable[[str], BoundView]) -> str | None:
    """A SELECT of the view's rows. None if it reads across the rows of the leaf at this place.

    `given` is a SELECT of the leaf's rows, and `bind` binds the view to some of them.
    """
    database, casts = view.query.context.database, widened_leaves(view)[leaf]
    flow = view.plan.rows([leaf], (name for name in view.columns if name not in view.blanked), view.training)
    if flow is None or not flow.is_row_wise:
        return None
    choices = ", ".join(map(_first_that_keeps, casts.values()))
    rows = database.keep(f"SELECT *, row_number() OVER () AS {_POSITION}, [{choices}] AS {_GROUP} FROM ({given})")
    groups = [group for (group,) in database.rows(f"SELECT DISTINCT {_GROUP} FROM {rows} ORDER BY 1")]
    if len(groups) == 1:
        return view.sql
    selects = []
    for group in groups:
        chosen = zip(casts.items(), group, strict=True)
        items = ", ".join(f"{options[at].sql} AS {identifier(name)}" for (name, options), at in chosen)
        members = f"FROM {rows} WHERE {_GROUP} = {literal(group)}"
        own = f"SELECT * EXCLUDE ({_POSITION}, {_GROUP}) REPLACE ({items}) {members}"
        part, positions = bind(own), f"(SELECT {_POSITION} {members}) AS __fe_row"
        if flow.effect == "one to one":
            joined = f"({part.sql}) AS result POSITIONAL JOIN {positions}"
        else:
            joined = f"{positions}, LATERAL ({_for_one_row(part, own)}) AS result"
        selects.append(f"SELECT {_as_in_whole(part, view)}, __fe_row.{_POSITION} FROM {joined}")
    return f"SELECT * EXCLUDE ({_POSITION}) FROM ({' UNION ALL '.join(selects)}) ORDER BY {_POSITION}"


def _first_that_keeps(casts: list[Cast]) -> str:
    return f"CASE {' '.join(f'WHEN NOT ({cast.spoils}) THEN {at}' for at, cast in enumerate(casts))} END"


def _for_one_row(view: BoundView, rows: str) -> str:
    """The view over the one row at `__fe_row`'s position, since its results cannot be paired with rows by counting."""

    def one_row(input: BoundInput) -> str | None:
        if not (input.has_new_rows and isinstance(input.rows, Conformed)):
            return None
        return input.rows.sql.replace(rows, f"{rows} AND {_POSITION} = __fe_row.{_POSITION}")

    return view.over(view.body, one_row)


def _as_in_whole(part: BoundView, whole: BoundView) -> str:
    """A select list that gives one group's results the types that all the rows share."""
    items = []
    for name, shared in whole.columns.items():
        value, own = f"result.{identifier(name)}", part.columns[name]
        if own != shared:
            cast = f"TRY_CAST({value} AS {shared})"
            message = f"other rows make {name} {shared}, which would round this one's value. Apply them apart: "
            failure = f"error({literal(message)} || {value}::VARCHAR)"
            value = f"CASE WHEN TRY_CAST({cast} AS {own}) IS DISTINCT FROM {value} THEN {failure} ELSE {cast} END"
        items.append(f"{value} AS {identifier(name)}")
    return ", ".join(items)
