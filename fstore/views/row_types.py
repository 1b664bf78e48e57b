"""Applying a view to new rows whose values need different types, so that no row's features depend on another's.

2.6 in a column of integers makes it DOUBLE, and `k // 2` would then be 1.5 for a 3 in the next row. So the rows are
grouped by the types that their own values need, the view runs on each group, and the results are put back in order.
"""

from collections.abc import Callable

from fstore.api.quoting import identifier, literal
from fstore.engine.database import Database
from fstore.views.bound import BoundInput, BoundView
from fstore.views.conform import Cast, Conformed

_POSITION, _GROUP = "__fe_position", "__fe_group"


def by_own_types(view: BoundView, given: str, bind: Callable[[str], BoundView], database: Database) -> str | None:
    """A SELECT of the view's rows, or None if its own SQL gives the same. `bind` binds it to other `given` rows."""
    casts = _widened(view)
    if not casts or (flow := view.flow()).mixed_by or flow.regrouped_by:  # such a view asks for the other rows
        return None
    choices = ", ".join(map(_first_that_keeps, casts.values()))
    rows = database.keep(f"SELECT *, row_number() OVER () AS {_POSITION}, [{choices}] AS {_GROUP} FROM ({given})")
    groups = [group for (group,) in database.rows(f"SELECT DISTINCT {_GROUP} FROM {rows} ORDER BY 1")]
    if len(groups) == 1:
        return None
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


def _widened(view: BoundView) -> dict[str, list[Cast]]:
    """The widened columns of the new rows that the view reads, with the ways to read each."""
    leaves = view.leaves()
    new = {at: rows for at in view.new_leaves if isinstance(rows := leaves[at].rows, Conformed)}
    if len(new) != 1 or not any(rows.widened for rows in new.values()):
        return {}
    [(at, rows)] = new.items()
    return {name: rows.widened[name] for name in view.needed(view.columns)[at] if name in rows.widened}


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
