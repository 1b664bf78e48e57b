"""Names and values as SQL text. Whatever comes from data or from a user goes through here."""

import datetime as dt
import math
import re
import uuid
from collections.abc import Iterable, Mapping
from decimal import Decimal

from fstore.api.errors import Error

_NAME = re.compile(r"""'(?:[^']|'')*'|"((?:[^"]|"")*)"|(\w+)\b(?!\s*\()""")
"""A string, or else a quoted or bare name that is not a function's."""


def identifier(name: str) -> str:
    """Quote a column or table name."""
    return '"' + name.replace("\0", "\\0").replace('"', '""') + '"'


def spelled_in(names: Iterable[str], name: str) -> str | None:
    """The one of `names` that SQL would take `name` for, since it ignores case."""
    wanted = name.lower()
    return next((own for own in names if own.lower() == wanted), None)


def literal(value: object) -> str:
    """Spell a value exactly and with its type: a float stays a DOUBLE to the last bit, and NaN stays NaN."""
    match value:
        case None:
            return "NULL"
        case bool():
            return "true" if value else "false"
        case int():
            return f"({value})" if value < 0 else str(value)
        case float():
            return _double(float(value))
        case str():
            quoted = "'" + value.replace("'", "''") + "'"
            return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in value else quoted
        case Decimal():
            return f"({value:f})" if value.is_finite() else _double(float(value))
        case bytes():
            return f"from_hex('{value.hex()}')"
        case dt.date() | dt.time() | dt.timedelta():
            return _temporal(value)
        case uuid.UUID():
            return f"CAST('{value}' AS UUID)"
        case list() | tuple():
            return "[" + ", ".join(map(literal, value)) + "]"
        case Mapping():
            return "{" + ", ".join(f"{literal(str(key))}: {literal(item)}" for key, item in value.items()) + "}"
    for method in ("as_py", "to_pylist", "tolist"):  # Arrow and NumPy values
        if hasattr(value, method):
            return literal(getattr(value, method)())
    raise Error(f"a {type(value).__name__} has no SQL form. Pass a number, text, a date or a list of those.")


def _temporal(value: dt.date | dt.time | dt.timedelta) -> str:
    if isinstance(value, dt.datetime):
        unit = "_NS" if getattr(value, "nanosecond", 0) else ""
        return f"CAST('{value.isoformat(' ')}' AS {'TIMESTAMPTZ' if value.tzinfo else 'TIMESTAMP'}{unit})"
    if isinstance(value, dt.date):
        return f"CAST('{value.isoformat()}' AS DATE)"
    if isinstance(value, dt.time):
        return f"CAST('{value.isoformat()}' AS {'TIMETZ' if value.tzinfo else 'TIME'})"
    return f"CAST('{value.days} days {value.seconds} seconds {value.microseconds} microseconds' AS INTERVAL)"


def _double(value: float) -> str:
    if not math.isfinite(value) or (value == 0 and math.copysign(1, value) < 0):
        return f"CAST('{value}' AS DOUBLE)"
    text = repr(value) if "e" in repr(value) else f"{value!r}e0"  # without an exponent DuckDB reads a DECIMAL
    return f"({text})" if value < 0 else text


def names_in(sql: str) -> set[str]:
    """In lower case, each word of an SQL expression that may be a column."""
    return {(quoted.replace('""', '"') or bare).lower() for quoted, bare in _NAME.findall(sql)} - {""}
