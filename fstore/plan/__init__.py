"""What a view does, read from DuckDB's bound plan. No other package reads SQL to learn that."""

from fstore.plan.duckdb import UnboundError, binds_alike, input_step, read_plan, read_view, with_fits
from fstore.plan.nodes import Frame, Sort, Step, TableCall, Term, UnsupportedError
from fstore.plan.questions import Plan
from fstore.plan.rows import A_JOIN, CrossRowStep, RowFlow

__all__ = [
    "A_JOIN",
    "CrossRowStep",
    "Frame",
    "Plan",
    "RowFlow",
    "Sort",
    "Step",
    "TableCall",
    "Term",
    "UnboundError",
    "UnsupportedError",
    "binds_alike",
    "input_step",
    "read_plan",
    "read_view",
    "with_fits",
]
