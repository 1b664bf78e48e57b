"""The names, mostly of CTEs, by which a view's SQL shows the plan's reader where its parts begin."""

import re

_NAME = re.compile(r"__fe_(input|call|fit)_(\d+)(?:_(\d+))?")


def input_name(number: int) -> str:
    """A table that the view reads. What defines it is no part of the view's plan."""
    return f"__fe_input_{number}"


def call_name(number: int, argument: int | None = None) -> str:
    """The result of a table operator's call, or one of its arguments."""
    return f"__fe_call_{number}" if argument is None else f"__fe_call_{number}_{argument}"


def fit_name(number: int, output: int) -> str:
    """An output of a column operator. It is text in `CASE WHEN hash(name, inputs, others) IS NULL THEN NULL END`."""
    return f"__fe_fit_{number}_{output}"


def marked(name: str, query: str) -> str:
    """Text that can follow FROM, and gives the query's rows under a marker. DuckDB's optimiser removes the CTE."""
    return f"(WITH {name} AS NOT MATERIALIZED ({query}) FROM {name})"


def read_name(name: str) -> tuple[str, int, int | None] | None:
    """The kind, number and argument that a marker stands for."""
    found = _NAME.fullmatch(name)
    return (found[1], int(found[2]), int(found[3]) if found[3] else None) if found else None
