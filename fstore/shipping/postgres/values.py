"""Types, constants and casts.

Within a query, a TIMESTAMPTZ is a plain timestamp in UTC, so that the session's time zone changes nothing.
"""

from decimal import Decimal

from fstore.api import types
from fstore.api.quoting import identifier
from fstore.plan import Term, UnsupportedError

ZONED = "TIMESTAMP WITH TIME ZONE"
DOUBLE = "double precision"
_MOST_NAME_BYTES = 63
_TYPES = {
    "BOOLEAN": "boolean",
    **dict.fromkeys(("TINYINT", "UTINYINT", "SMALLINT"), "smallint"),
    **dict.fromkeys(("USMALLINT", "INTEGER", "NULL", types.NULL), "integer"),
    **dict.fromkeys(("UINTEGER", "BIGINT"), "bigint"),
    **dict.fromkeys(("UBIGINT", "HUGEINT", "UHUGEINT"), "numeric(39,0)"),
    "FLOAT": "real",
    "DOUBLE": DOUBLE,
    "DATE": "date",
    "TIME": "time",
    "INTERVAL": "interval",
    "UUID": "uuid",
    "BLOB": "bytea",
}


def name(text: str) -> str:
    if len(text.encode()) > _MOST_NAME_BYTES:
        raise UnsupportedError(f"the name {text}, which would be cut to {_MOST_NAME_BYTES} bytes")
    return identifier(text)


def type_of(type: str) -> str:
    if types.is_list(type) and not types.is_list(item := types.item_of(type)) and not types.is_zoned(item):
        return f"{type_of(item)}[]"
    if types.is_decimal(type):
        return type.replace("DECIMAL", "numeric")
    if types.is_text(type):
        return "text"
    if type not in _TYPES and not types.is_moment(type):
        raise UnsupportedError(f"the type {type}")
    return _TYPES.get(type, "timestamp")


def string(value: str) -> str:
    if "\0" in value:
        raise UnsupportedError("text with a NUL character")
    quoted = "'" + value.replace("'", "''") + "'"
    return "E" + quoted.replace("\\", "\\\\") if "\\" in value else quoted  # whatever standard_conforming_strings is


def constant(value: object, type: str) -> str:
    """A value as DuckDB's plan holds it, or as DuckDB prints it."""
    if value is None:
        return f"NULL::{type_of(type)}"
    if isinstance(value, dict) and type == "INTERVAL":
        value = f"{value['months']} months {value['days']} days {value['micros']} microseconds"
    elif isinstance(value, int) and type in ("DATE", "TIMESTAMP", ZONED):
        return f"(TIMESTAMP '1970-01-01' + INTERVAL '{value} {'days' if type == 'DATE' else 'us'}')::{type_of(type)}"
    elif types.parse(type).holds("ENUM") or not (isinstance(value, str) or type == "BOOLEAN" or types.is_numeric(type)):
        raise UnsupportedError(f"a constant of the type {type}")
    if type == "BOOLEAN" or (type == "INTEGER" and not str(value).startswith("-")):
        return str(value).lower()
    return f"{string(f'{value:f}' if isinstance(value, Decimal) else str(value))}::{type_of(type)}"


def failure(message: str) -> str:
    """An integer that stops the query. `random` keeps the planner from trying it where a CASE would not."""
    return f"CAST('fstore: ' || {message} || left(random()::text, 0) AS integer)"


def read(column: str, type: str) -> str:
    """A source's column, as the type that it had at fit."""
    x, target = name(column), type_of(type)
    if types.is_zoned(type):
        return f"({x} AT TIME ZONE 'UTC')"
    if types.is_integer(type):
        refusal = failure(string(f"{column} held whole numbers at fit, and now holds a fraction"))
        return f"CASE WHEN {x} <> CAST({x} AS {target}) THEN {refusal} ELSE CAST({x} AS {target}) END"
    return f"CAST({x} AS {target})" + ' COLLATE "C"' * (target == "text")


def written(x: str, type: str) -> str:
    """An output column."""
    return f"({x} AT TIME ZONE 'UTC')" if types.is_zoned(type) else x


def cast(x: str, term: Term) -> str:
    before, after = term.arguments[0].type, term.type
    source, target = type_of(before), type_of(after)
    plain = f"CAST({x} AS {target})"
    cannot_fail = before in (after, "NULL") or (types.is_numeric(before) and after == "DOUBLE") or after == "VARCHAR"
    if types.parse(after).holds("ENUM") or (term.name == "try_cast" and not cannot_fail):
        raise UnsupportedError(f"{term.name.upper()} from {before} to {after}")
    if before == "NULL":
        return f"CASE WHEN {x} IS NULL THEN NULL::{target} END"
    if source == target and after not in ("TIMESTAMP_S", "TIMESTAMP_MS"):
        return x
    if before == "BOOLEAN" and types.is_numeric(after):
        return f"CAST({x} AS integer)" if target == "integer" else f"CAST(CAST({x} AS integer) AS {target})"
    if types.is_numeric(before) and after == "BOOLEAN":
        return f"({x} <> 0)"
    if before == "DATE" and target == "text":
        return f"coalesce(to_char(CAST({x} AS timestamp), 'YYYY-MM-DD'), {plain})"
    if before == "TIMESTAMP" and target == "text":
        return f"coalesce(rtrim(rtrim(to_char({x}, 'YYYY-MM-DD HH24:MI:SS.US'), '0'), '.'), {plain})"
    if source == "text" and types.is_numeric(after):
        return _number_from_text(x, after)
    if not _casts_alike(before, after):
        raise UnsupportedError(f"a cast from {before} to {after}")
    return plain


def _casts_alike(before: str, after: str) -> bool:
    """Whether PostgreSQL's own cast gives what DuckDB's does."""
    source, target = type_of(before), type_of(after)
    is_exact = types.is_numeric(before) and not types.is_float(before)
    cases = (
        # PostgreSQL keeps only 15 digits of a float in a numeric.
        types.is_numeric(before) and types.is_numeric(after) and (is_exact or not target.startswith("numeric")),
        {source, target} == {"date", "timestamp"},
        target == "text" and (is_exact or before in ("BOOLEAN", "UUID")),
        all(types.is_integer(types.item_of(kind)) for kind in (before, after)),
        source == "text" and after == "UUID",
    )
    return any(cases)


def _number_from_text(x: str, type: str) -> str:
    """DuckDB allows `1_000`, and for an integer also `1.5`, `1e3`, `0x1F` and `0b11`."""
    digits = f"replace({x}, '_', '')"
    if not types.is_integer(type):
        return f"CAST({digits} AS {type_of(type)})"
    number = """CASE
        WHEN digits ~* '^0x[0-9a-f]{1,15}$' THEN ('x' || lpad(substr(digits, 3), 16, '0'))::bit(64)::bigint
        WHEN digits ~* '^0b[01]{1,63}$' THEN lpad(substr(digits, 3), 64, '0')::bit(64)::bigint
        ELSE digits::numeric END"""
    return f"(SELECT CAST({number} AS {type_of(type)}) FROM (SELECT {digits} AS digits OFFSET 0) AS once)"
