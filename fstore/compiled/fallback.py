"""Parts of a plan as SQL again, for DuckDB to run: a function with no rule, or the tables that a row is joined to."""

import datetime as dt
from collections.abc import Callable, Sequence
from typing import Any

from fstore.api import types
from fstore.api.quoting import identifier, literal
from fstore.plan import Step, Term, UnsupportedError

COMPARISONS = ("=", "<>", "<", ">", "<=", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM")
_FORMS = {"not": "NOT {}", "is_null": "{} IS NULL", "is_not_null": "{} IS NOT NULL", "try": "TRY({})"}


def constant(value: Any, type: str) -> Any:
    """A constant of the plan as Python's value."""
    if value is None:
        return None
    if (parsed := types.parse(type)).name == "LIST" and not parsed.holds("DECIMAL"):
        return [constant(child.get("value"), parsed.item.text) for child in value["children"]]
    if type in ("DOUBLE", "FLOAT"):
        return float(value)
    if type == "INTERVAL" and not value["months"]:
        return dt.timedelta(value["days"], microseconds=value["micros"])
    if (types.is_numeric(type) or type in ("VARCHAR", "BOOLEAN")) and not isinstance(value, dict):
        return value
    raise UnsupportedError(f"a constant of the type {type}")


def term_sql(term: Term, given: Callable[[Term], str | None], depth: int = 0) -> str:
    """`given` returns SQL for the terms, columns among them, whose values come from elsewhere."""
    if term.name == "constant":
        if term.type == "INTERVAL" and term.value:
            return "INTERVAL '{months} months {days} days {micros} microseconds'".format(**term.value)
        return "NULL" if term.type == "NULL" else f"CAST({literal(constant(term.value, term.type))} AS {term.type})"
    if term.frame or term.order or term.name in ("lambda", "struct_pack", "row", "mark"):
        raise UnsupportedError(f"{term.name} in this place")
    parts = [_part(part, term, given, depth) for part in term.arguments[: _own_arguments(term)]]
    name, listed = term.name, ", ".join(parts)
    if name in ("cast", "try_cast"):
        return f"{name}({parts[0]} AS {term.type})"
    if name in (*COMPARISONS, "and", "or"):
        return f" {name} ".join(parts)
    if name == "case":
        cases = " ".join(f"WHEN {test} THEN {value}" for test, value in zip(parts[:-1:2], parts[1::2], strict=True))
        return f"CASE {cases} ELSE {parts[-1]} END"
    if name in _FORMS:
        return _FORMS[name].format(*parts)
    if name == "in":
        return f"{parts[0]} IN ({', '.join(parts[1:])})"
    only = f" FILTER (WHERE {_part(term.filter, term, given, depth)})" if term.filter else ""
    return (
        f"{name if name == 'coalesce' else identifier(name)}({'DISTINCT ' if term.is_distinct else ''}{listed}){only}"
    )


def _own_arguments(term: Term) -> int:
    """What follows a lambda is what it captures."""
    return next((at + 1 for at, part in enumerate(term.arguments) if part.name == "lambda"), len(term.arguments))


def _part(part: Term, parent: Term, given: Callable[[Term], str | None], depth: int) -> str:
    if part.name != "lambda" or part.parameters != 1:
        return given(part) or f"({term_sql(part, given, depth)})"
    captured = parent.arguments[_own_arguments(parent) :]
    names = [f"item{depth}", *(_part(one, parent, given, depth) for one in captured)]
    return f"lambda {names[0]}: {_part(part.value, part, _columns(names), depth + 1)}"


def _columns(names: Sequence[str]) -> Callable[[Term], str | None]:
    return lambda term: names[term.value] if term.name == "column" else None


def step_sql(step: Step, inputs: Sequence[str]) -> str:
    """A SELECT of a step's rows, with the columns c0, c1 and so on."""
    names = [f"t{side}.c{at}" for side, child in enumerate(step.children) for at in range(len(child.outputs))]

    def sql(term: Term) -> str:
        return identifier(term.value) if term.name == "field" else _part(term, term, _columns(names), 0)

    tables = [f"({step_sql(child, inputs)}) AS t{side}" for side, child in enumerate(step.children)]
    conditions = " AND ".join(map(sql, step.conditions)) or "true"
    if step.kind == "values":
        rows = ", ".join(f"({', '.join(map(sql, row))})" for row in step.rows)
        return f"FROM (VALUES {rows}) AS t({', '.join(f'c{at}' for at in range(len(step.outputs)))})"
    if step.kind == "input":
        rest = f"FROM ({inputs[step.input]})"
    elif step.kind == "dummy_scan":
        rest = ""
    elif step.kind in ("projection", "filter", "order_by"):
        rest = f"FROM {tables[0]} WHERE {conditions}"
    elif step.kind == "aggregate" and not step.grouping_sets:
        rest = f"FROM {tables[0]} GROUP BY {', '.join(str(at + 1) for at in range(len(step.keys))) or '()'}"
    elif step.kind == "join" and step.join in ("INNER", "LEFT", "SEMI", "ANTI") and not step.is_asof:
        rest = f"FROM {tables[0]} {step.join} JOIN {tables[1]} ON {conditions}"
    else:
        raise UnsupportedError(f"a joined table with a step of the kind {step.kind}")
    return f"SELECT {', '.join(f'{sql(term)} AS c{at}' for at, term in enumerate(step.outputs))} {rest}"
