"""Giving rows the columns, order and types that an input had at fit, without losing a value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fstore.api import types
from fstore.api.errors import Error, printable, suggest
from fstore.api.quoting import identifier, literal
from fstore.engine.database import Database

_SAFE = {("INTEGER", "BIGINT"), ("SMALLINT", "BIGINT"), ("TINYINT", "BIGINT")}


class Cast(NamedTuple):
    """A way to read a column."""

    sql: str
    type: str
    spoils: str = "false"
    """SQL for whether it would change or lose the row's value."""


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
    widened: dict[str, list[Cast]] = field(default_factory=dict)
    """For each column with a value that its fitted type cannot hold, the ways to read it, best first."""


def conform(
    query: str, fitted: dict[str, str] | None, database: Database, own: dict[str, str] | None = None
) -> Conformed:
    """With no `fitted` columns, the rows stay as they are. `own` has the query's columns, if they are known."""
    schema = list(own.items()) if own else database.describe(query)
    fitted = fitted or dict(schema)
    if schema == list(fitted.items()):
        return Conformed(query, fitted, given=schema)
    given = _by_name(schema, fitted)
    options = {name: _casts(*given[name.lower()], type) for name, type in fitted.items() if name.lower() in given}
    # Most columns take their best cast, so the others are tried only where that fails.
    spoilt = _first_spoilt({name: casts[:1] for name, casts in options.items()}, given, query, database)
    spoilt |= _first_spoilt({name: options[name][1:] for name, _ in spoilt}, given, query, database)
    items, columns, faults, widened = [], {}, {}, {}
    for name, type in fitted.items():
        sql, columns[name] = f"CAST(NULL AS {type})", type
        if name not in options:
            faults[name] = _no_column(name, schema, fitted)
        elif cast := next((cast for cast in options[name] if (name, cast) not in spoilt), None):
            sql, columns[name] = cast.sql, cast.type
            if cast is not options[name][0]:
                widened[name] = options[name]
        else:
            sql, columns[name] = given[name.lower()]
            faults[name] = misfit(name, type, types.spoken(columns[name]), spoilt[name, options[name][-1]])
        items.append(f"{sql} AS {identifier(name)}")
    absent, selected = frozenset(fitted.keys() - options.keys()), ", ".join(items)
    return Conformed(f"SELECT {selected} FROM ({query})", columns, faults, absent, schema, selected, widened)


def collated(rows: Conformed, collations: Mapping[str, str]) -> Conformed:
    """The rows with the collations that their columns had at fit."""
    if not (collations := {name: rule for name, rule in collations.items() if rows.columns[name] == "VARCHAR"}):
        return rows
    items = ", ".join(f"{identifier(name)} COLLATE {rule} AS {identifier(name)}" for name, rule in collations.items())
    return replace(rows, sql=f"SELECT * REPLACE ({items}) FROM ({rows.sql})")


def misfit(name: str, fitted: str, given: str, example: str) -> str:
    """The message for a value that neither its column's type nor a wider one can hold."""
    first = literal(printable(example[:80]))
    remedy = "Correct the value, or cast the column."
    return f"{name} was {types.spoken(fitted)} at fit, and is {given} here (first: {first}). {remedy}"


def _first_spoilt(
    options: dict[str, list[Cast]], given: dict[str, tuple[str, str]], query: str, database: Database
) -> dict[tuple[str, Cast], str]:
    """For each of a column's casts that would spoil some value, the first such value."""
    asked = [(name, cast) for name, casts in options.items() for cast in casts if cast.spoils != "false"]
    if not asked:
        return {}
    firsts = (f"first({given[name.lower()][0]}::VARCHAR) FILTER (WHERE {cast.spoils})" for name, cast in asked)
    [found] = database.rows(f"SELECT {', '.join(firsts)} FROM ({query})")
    return {one: value for one, value in zip(asked, found, strict=True) if value is not None}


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


def _casts(x: str, given: str, wanted: str) -> list[Cast]:
    """Ways to read a column, best first. They do to a column what `values.reader` does to one value."""
    if given == wanted or wanted == types.NULL:
        return [Cast(x, given)]
    is_number = types.is_numeric(given) or given == "BOOLEAN"
    widens = (is_number and wanted == "DOUBLE") or (types.is_text(given) and wanted == "VARCHAR")
    if widens or given == types.NULL or (given, wanted) in _SAFE:
        return [Cast(f"CAST({x} AS {wanted})", wanted)]
    if types.is_float(given) and wanted != "FLOAT":
        x = f"(CASE WHEN isfinite({x}) THEN {x} END)"
    if types.is_text(given):
        return [_from_text(f"CAST({x} AS VARCHAR)", type) for type in (wanted, *types.wider(wanted))]
    if is_number and (types.is_numeric(wanted) or wanted == "BOOLEAN"):
        return [_exactly(x, given, type) for type in (wanted, *types.wider(wanted))]
    if types.is_moment(given) and types.is_moment(wanted):
        return [*(_exactly(x, given, type) for type in (wanted, *types.wider(wanted))), Cast(x, given)]
    if types.is_nested(given) and types.is_nested(wanted):
        return [_exactly(x, given, wanted), Cast(x, given)]
    if given == "UUID" and wanted == "VARCHAR":
        return [Cast(f"CAST({x} AS VARCHAR)", wanted)]
    if {given, wanted} == {"TIME", "TIME_NS"}:
        return [_whole_from_text(f"CAST({x} AS VARCHAR)", wanted)]
    return [_if(x, f"CAST(NULL AS {wanted})", wanted, "false")]  # as pandas types a column with no values


def _exactly(x: str, given: str, wanted: str) -> Cast:
    cast = f"TRY_CAST({x} AS {wanted})"
    if types.is_float(wanted):  # which holds the nearest number that it can, as it did at fit
        return _if(x, cast, wanted, f"{cast} IS NOT NULL")
    if types.has_nanoseconds(given) or types.has_nanoseconds(wanted):  # DuckDB lacks some of the casts between them
        return _whole_from_text(f"CAST({x} AS VARCHAR)", wanted)
    return _round_trip(x, given, wanted)


def _round_trip(x: str, given: str, wanted: str) -> Cast:
    cast = f"TRY_CAST({x} AS {wanted})"
    rounded = types.parse(wanted).holds("FLOAT", "DOUBLE") and not types.parse(wanted).holds("STRUCT", "TUPLE", "MAP")
    if rounded and types.is_list(given):  # as for a single float
        return _if(x, cast, wanted, f"try(CAST({x} AS {wanted})) IS NOT NULL")
    return _if(x, cast, wanted, f"TRY_CAST({cast} AS {given}) = {x}")


def _whole_from_text(x: str, wanted: str) -> Cast:
    """Like `_from_text`, for a time that must keep all its digits."""
    cast = _from_text(x, wanted)
    return cast._replace(spoils=f"{cast.spoils} OR {_has_digit_after(x, 9 if types.has_nanoseconds(wanted) else 6)}")


def _has_digit_after(x: str, places: int) -> str:
    return rf"regexp_matches({x}, '\.\d{{{places}}}0*[1-9]\d*([^eE\d]|$)') IS TRUE"


def _from_text(x: str, wanted: str) -> Cast:
    cast = f"TRY_CAST({x} AS {wanted})"
    if types.is_numeric(wanted):
        number = f"TRY_CAST({x} AS DOUBLE)"
        if types.is_float(wanted):
            return _if(x, nearest := f"TRY_CAST({number} AS {wanted})", wanted, f"{nearest} IS NOT NULL")
        same = f"TRY_CAST({cast}::VARCHAR AS DOUBLE) = {number}"
        return _if(x, cast, wanted, f"{same} AND NOT ({_has_digit_after(x, types.parse(wanted).scale)})")
    if types.is_moment(wanted):
        # Through a zoned type, since DuckDB otherwise drops an offset.
        unit = "_NS" if types.has_nanoseconds(wanted) else ""
        zoned = f"try(CAST({x} AS TIMESTAMPTZ{unit}))"
        moment = zoned if types.is_zoned(wanted) else f"{zoned}::TIMESTAMP{unit}"
        cast = f"TRY_CAST({moment} AS {wanted})"
        return _if(x, cast, wanted, f"{cast} = {moment}")
    if wanted in ("TIME", "INTERVAL"):
        has_offset = rf"regexp_matches({x}, ':\d\d(\.\d+)? ?[+-]\d*:?\d*[1-9]')" if wanted == "TIME" else "false"
        return _if(x, cast, wanted, f"{cast} IS NOT NULL AND NOT ({_has_digit_after(x, 6)} OR {has_offset})")
    return _if(x, cast, wanted, f"try(CAST({x} AS {wanted})) IS NOT NULL")


def _if(x: str, sql: str, type: str, keeps: str) -> Cast:
    return Cast(sql, type, f"{x} IS NOT NULL AND ({keeps}) IS NOT TRUE")
