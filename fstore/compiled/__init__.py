"""A typed plan as a Python function of one row, or of an Arrow batch.

A plan that cannot be compiled raises `UnsupportedError`. The function gives DuckDB's answer or raises `UndecidedError`,
and its caller then hands the row to DuckDB. So an overflow or a rare edge needs no second implementation, and every
error message is DuckDB's own. Any other exception is a bug, and nobody catches it.
"""

from fstore.compiled.runtime import UndecidedError
from fstore.compiled.steps import Program, compile_plan, compile_select

__all__ = ["Program", "UndecidedError", "compile_plan", "compile_select"]
