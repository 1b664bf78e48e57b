"""A wide view of few rows, computed over Arrow. DuckDB would take longer to bind its SQL than to run it."""

import pyarrow as pa

from fstore.api import types
from fstore.api.memory import without_collecting
from fstore.engine.collation import collated_columns
from fstore.views.bound import BoundView
from fstore.views.conform import Conformed

_LEAST_WIDTH = 500
"""Beneath this, importing Arrow's functions takes longer than they save."""
_MOST_VALUES = 1 << 23


def suits_arrow(view: BoundView) -> bool:
    """Whether it is wide, plain arithmetic on one base table."""
    if not view.query.projected or len(view.columns) < _LEAST_WIDTH or view.blanked or len(view.inputs) != 1:
        return False
    is_plain = isinstance(view.inputs[0].rows, Conformed) and not view.by_own_types
    return is_plain and not view.query.context.database.changed_settings


def computed_over_arrow(view: BoundView, count: int) -> str | None:
    """A SELECT of the view's rows, computed now from the `count` rows of its input. None if DuckDB must do it."""
    if not suits_arrow(view) or not 0 < count * max(len(view.columns), len(view.inputs[0].columns)) <= _MOST_VALUES:
        return None
    result = _computed(view)
    return None if result is None else f"FROM {view.query.context.database.stage(result)}"


@without_collecting()
def _computed(view: BoundView) -> pa.Table | None:
    from fstore.compiled import UndecidedError
    from fstore.compiled.batch import compile_batch

    database, rows = view.query.context.database, view.inputs[0].rows
    if collated_columns([name for name, type in rows.columns.items() if types.is_text(type)], rows.sql, database):
        return None
    program = compile_batch(view.query.plan, list(view.columns))
    try:
        return program and program.run(database.arrow(rows.sql))
    except UndecidedError:
        return None
