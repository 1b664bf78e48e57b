"""Families of DuckDB types, told from a type's text."""

import re

NULL = '"NULL"'
"""The type of a bare NULL."""

_INTEGER = re.compile(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)")
_DECIMAL = re.compile(r"DECIMAL\(\d+,\s*\d+\)")
_MOMENT = re.compile(r"DATE|TIMESTAMP(TZ)?(_[A-Z]+| WITH TIME ZONE)?")


def is_integer(type: str) -> bool:
    return _INTEGER.fullmatch(type) is not None


def is_float(type: str) -> bool:
    return type in ("DOUBLE", "FLOAT")


def is_numeric(type: str) -> bool:
    return is_float(type) or is_integer(type) or _DECIMAL.fullmatch(type) is not None


def is_simple(type: str) -> bool:
    """Whether it is a number, a moment, a boolean or plain text."""
    return type in ("DOUBLE", "VARCHAR", "BOOLEAN") or is_numeric(type) or is_moment(type)


def is_text(type: str) -> bool:
    return not is_list(type) and type.startswith(("VARCHAR", "ENUM"))


def is_categorical(type: str) -> bool:
    return is_text(type) or type == "BOOLEAN"


def is_moment(type: str) -> bool:
    """Whether it is a date or a timestamp."""
    return _MOMENT.fullmatch(type) is not None


def is_zoned(type: str) -> bool:
    """Whether it is a timestamp with a time zone."""
    return type in ("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ", "TIMESTAMPTZ_NS")


def is_list(type: str) -> bool:
    """Whether it is a list or a fixed-size array."""
    return type.endswith("]")


def is_nested(type: str) -> bool:
    return is_list(type) or type.startswith(("STRUCT", "MAP", "UNION", "TUPLE"))


def spoken(type: str) -> str:
    """Name a type in a message."""
    return "text" if is_text(type) else type
