"""scikit-learn pairs output rows with `y` by position, so a view must give each row of X, in X's order."""

import pyarrow as pa

from fstore.api.errors import Error
from fstore.state.catalog import Version
from fstore.views.bound import BoundView

_REMEDY = "Do that before scikit-learn, and give the transformer a view that works row by row."


def refuse_rearranging(view: BoundView) -> None:
    """Refuse a view after which the rows cannot be put back in the order given."""
    flow = view.flow()
    choosing = (step.what for step in flow.mixed_by if step.what in ("LIMIT", "USING SAMPLE"))
    if what := flow.regrouped_by or next(choosing, None) or (None if flow.in_order else "ORDER BY"):
        raise Error(f"{what} rearranges the rows of X. {_REMEDY}").at(view.version.definition.statement.place)


def features_and_keys(version: Version) -> list[str]:
    """The columns to compute: the features, and the entity, which `check_rows` reads."""
    wanted = {*version.features, *version.tags.entity}
    return [name for name in version.columns if name in wanted]


def check_rows(given: pa.Table, result: pa.Table, version: Version) -> None:
    if len(result) != len(given):
        cause, remedy = (
            ("WHERE, QUALIFY, a join, an aggregate or a table operator drops rows", "Leave those rows out of X and y")
            if len(result) < len(given)
            else ("a join or unnest repeats rows", "Join on a unique key")
        )
        raise Error(
            f"gives {len(result):,} rows for the {len(given):,} of X, and scikit-learn needs one for each: {cause}. "
            f"{remedy}, or change the view."
        )
    # A join can drop as many rows as it repeats.
    for name in set(version.tags.entity) & set(given.column_names) & set(result.column_names):
        if given[name].type == result[name].type and not given[name].equals(result[name]):
            before, after = given[name].to_pylist(), result[name].to_pylist()
            if set(after) < set(before) and None not in before:
                raise Error(
                    f"drops some rows of X and repeats others, as its column {name} shows. Use LEFT JOIN, on a "
                    "unique key."
                )
