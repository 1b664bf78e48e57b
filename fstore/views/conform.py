"""Giving rows the columns, order and types that an input had at fit, without losing a value."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from fstore.api import types
from fstore.api.errors import Error, suggest
from fstore.api.quoting import identifier, literal
from fstore.engine.database import Database

_SAFE = {("INTEGER", "BIGINT"), ("SMALLINT", "BIGINT"), ("TINYINT", "BIGINT"), ("DATE", "TIMESTAMP")}
_Cast = tuple[str, str, str]
"""A way to read a column: the SQL, its type, and an aggregate that finds a value that it would spoil."""


@dataclass(frozen=True)
class Conformed:
    sql: str
    columns: dict[str, str]
    faults: dict[str, str] = field(default_factory=dict)
    """Why each absent or unusable column is so. It matters only if something needs that column."""
    absent: frozenset[str] = frozenset()
    given: Sequence[tuple[str, str]] = ()
    """The columns and types that the rows came with."""
    items: str = ""
    """The select list that conforms them, if they need one."""


def conform(query: str, fitted: dict[str, str] | None, database: Database) -> Conformed:
    """With no `fitted` columns, the rows stay as they are."""
    schema = database.describe(query)
    fitted = fitted or dict(schema)
    if schema == list(fitted.items()):
        return Conformed(query, fitted, given=schema)
    given = _by_name(schema, fitted)
    options = {name: _casts(*given[name.lower()], type) for name, type in fitted.items() if name.lower() in given}
    tests = [test for casts in options.values() for _, _, test in casts if test]
    misfits = (
        dict(zip(tests, database.rows(f"SELECT {', '.join(tests)} FROM ({query})")[0], strict=True)) if tests else {}
    )
    items, columns, faults = [], {}, {}
    for name, type in fitted.items():
        sql, columns[name] = f"CAST(NULL AS {type})", type
        if name not in options:
            faults[name] = _no_column(name, schema, fitted)
        elif fit := next((option for option in options[name] if misfits.get(option[2]) is None), None):
            sql, columns[name], _ = fit
        else:
            sql, columns[name] = given[name.lower()]
            faults[name] = (
                f"{name} was {types.spoken(type)} at fit, and is {types.spoken(columns[name])} here "
                f"(first: {literal(misfits[options[name][-1][2]][:80])}). Correct the value, or cast the column."
            )
        items.append(f"{sql} AS {identifier(name)}")
    absent, selected = frozenset(fitted.keys() - options.keys()), ", ".join(items)
    return Conformed(f"SELECT {selected} FROM ({query})", columns, faults, absent, schema, selected)


def _by_name(schema: list[tuple[str, str]], fitted: dict[str, str]) -> dict[str, tuple[str, str]]:
    """Each given column's SQL and type, by its name in lower case."""
    given: dict[str, tuple[str, str]] = {}
    for name, type in schema:
        if name.lower() in given and any(name.lower() == wanted.lower() for wanted in fitted):
            raise Error(f"the rows have two columns named {name}. Keep one.")
        given[name.lower()] = (identifier(name), type)
    return given


def _no_column(name: str, schema: list[tuple[str, str]], fitted: dict[str, str]) -> str:
    near = suggest(name, (other for other, _ in schema if other.lower() not in map(str.lower, fitted)))
    return f"there is no column {name}." + (near.replace("Did you mean", "Is it") if "Did you mean" in near else "")


def blind_cast(name: str, wanted: str) -> str:
    """A select item for where the rows cannot be looked at first, as in a macro. It casts only what loses nothing."""
    x = identifier(name)
    if types.is_numeric(wanted) and not types.is_float(wanted):
        return f"CASE WHEN isfinite({x}) THEN {x} END AS {x}"
    return f"CAST({x} AS {wanted}) AS {x}" if wanted in ("DOUBLE", "VARCHAR") else x


def forced(rows: Conformed, fitted: dict[str, str]) -> str:
    """A SELECT of the rows in which what cannot be read as it was at fit is NULL."""
    casts = (f"TRY_CAST({identifier(name)} AS {fitted[name]}) AS {identifier(name)}" for name in rows.faults)
    return f"SELECT * REPLACE ({', '.join(casts)}) FROM ({rows.sql})"


def _casts(x: str, given: str, wanted: str) -> list[_Cast]:
    """Ways to read a column, best first."""
    if given == wanted or wanted == types.NULL:
        return [(x, given, "")]
    is_number = types.is_numeric(given) or given == "BOOLEAN"
    widens = (is_number and wanted == "DOUBLE") or (types.is_text(given) and wanted == "VARCHAR")
    if widens or given == types.NULL or (given, wanted) in _SAFE:
        return [(f"CAST({x} AS {wanted})", wanted, "")]
    if types.is_float(given):
        x = f"(CASE WHEN isfinite({x}) THEN {x} END)"

    unless = partial(_unless, x)
    cast = f"TRY_CAST({x} AS {wanted})"
    if types.is_text(given):
        return _from_text(x, wanted)
    if is_number and wanted == "FLOAT":
        # 0.1 in a file or a request is how that FLOAT prints. As a DOUBLE it would be below its own bin's edge.
        is_float = f"TRY_CAST({x} AS DOUBLE) IN ({cast}::DOUBLE, {cast}::VARCHAR::DOUBLE)"
        mixed = f"CASE WHEN {is_float} THEN {cast}::DOUBLE ELSE {x}::DOUBLE END"
        return [unless(cast, wanted, is_float), (mixed, "DOUBLE", "")]
    if is_number and types.is_numeric(wanted):
        wider = (x, given, "") if types.is_integer(given) else (f"CAST({x} AS DOUBLE)", "DOUBLE", "")
        return [unless(cast, wanted, f"TRY_CAST({cast} AS {given}) = {x}"), wider]
    alike = any(family(given) and family(wanted) for family in (types.is_moment, types.is_nested))
    if alike or (is_number and wanted == "BOOLEAN"):
        return [unless(cast, wanted, f"TRY_CAST({cast} AS {given}) = {x}"), *([(x, given, "")] if alike else [])]
    return [unless(f"CAST(NULL AS {wanted})", wanted, "false")]  # as pandas types a column with no values


def _from_text(x: str, wanted: str) -> list[_Cast]:
    cast = f"TRY_CAST({x} AS {wanted})"
    if types.is_numeric(wanted):
        wide, value = "DOUBLE", f"TRY_CAST({x} AS DOUBLE)"
    elif types.is_moment(wanted):
        unit = "_NS" if wanted.endswith("_NS") else ""
        wide, value = f"TIMESTAMP{unit}", f"TRY_CAST({x} AS TIMESTAMPTZ{unit})::TIMESTAMP{unit}"
        cast = f"TRY_CAST({value} AS {wanted})"
    elif types.is_text(wanted):
        return [_unless(x, cast, wanted, f"{cast} IS NOT NULL"), (f"{x}::VARCHAR", "VARCHAR", "")]
    else:
        return [_unless(x, cast, wanted, f"{cast} IS NOT NULL")]
    return [_unless(x, cast, wanted, f"{cast} = {value}"), _unless(x, value, wide, f"{value} IS NOT NULL")]


def _unless(x: str, sql: str, type: str, holds: str) -> _Cast:
    return sql, type, f"first({x}::VARCHAR) FILTER (WHERE {x} IS NOT NULL AND ({holds}) IS NOT TRUE)"
