"""A typed plan as a Python function of one row.

The function gives DuckDB's answer or raises. Whoever calls it hands a row that raises to DuckDB, so an overflow or a
rare edge needs no second implementation, and every error message is DuckDB's own.
"""

from fstore.compiled.steps import Program, compile_plan

__all__ = ["Program", "compile_plan"]
