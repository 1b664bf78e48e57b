"""The reader's options: the formats that each suits, and the values that it takes."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import duckdb

from fstore.api import types
from fstore.api.errors import Error, suggest
from fstore.api.quoting import literal
from fstore.files.variables import shown


@dataclass(frozen=True)
class Option:
    formats: tuple[str, ...]
    expected: str
    accepts: Callable[[Any], bool]


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value)


def _are_names(value: object) -> bool:
    if not isinstance(value, list) or not all(map(_is_text, value)):
        return False
    return 0 < len(value) == len({name.lower() for name in value})


def _are_markers(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and all(isinstance(item, str) for item in value))


def _is_delimiter(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value.encode()) <= 4 and not set(value) & set('"\r\n\0')


def _is_encoding(value: Any) -> bool:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=value)
    except (LookupError, TypeError, ValueError):
        return False
    return True


def _is_date_format(value: object) -> bool:
    if not isinstance(value, str) or "%" not in value:
        return False
    try:
        types.evaluate(f"try_strptime('', {literal(value)})")
    except duckdb.Error:
        return False
    return True


_GRIDS = ("csv", "xlsx")
_FILES = (*_GRIDS, "json", "parquet")
_THOUSANDS = (",", ".", " ", "'", "_")
OPTIONS = {
    "header": Option(_GRIDS, "true or false", lambda value: isinstance(value, bool)),
    "columns": Option(_GRIDS, 'a list of distinct names, such as ["age", "zip"]', _are_names),
    "skip": Option(_GRIDS, "a number of lines, 0 or more", lambda value: type(value) is int and value >= 0),
    "decimal": Option(_GRIDS, '"." or ","', lambda value: value in (".", ",")),
    "thousands": Option(_GRIDS, "a comma, point, space, apostrophe or underscore", lambda value: value in _THOUSANDS),
    "null": Option((*_GRIDS, "json"), 'a list of texts, such as ["?", "-999"]', _are_markers),
    "date_format": Option((*_GRIDS, "json"), 'a strptime format, such as "%d/%m/%Y"', _is_date_format),
    "delimiter": Option(("csv",), 'a separator, such as ";" or "\\t"', _is_delimiter),
    "encoding": Option(("csv",), 'the name of an encoding, such as "cp1252" or "utf-16"', _is_encoding),
    "sheet": Option(("xlsx",), "a sheet's name", _is_text),
    "table": Option(("database",), "a table's name", _is_text),
    "storage_options": Option(_FILES, "a table of fsspec's options", lambda value: isinstance(value, Mapping)),
    "key": Option((*_FILES, "database"), 'a list of column names, such as ["id"]', _are_names),
    "cursor": Option((*_FILES, "database"), 'a column\'s name, such as "updated_at"', _is_text),
    "types": Option(
        (*_FILES, "database"),
        'a table of DuckDB types, such as { zip = "VARCHAR" }',
        lambda value: isinstance(value, Mapping) and all(map(_is_text, value.values())),
    ),
}
COMMON = ("key", "types")
"""The options that suit every kind of source."""


def check(options: Mapping[str, Any], format: str | None) -> None:
    """Refuse an unknown option, a bad value, or an option that `format`, if known, has no use for."""
    for name, value in options.items():
        if name not in OPTIONS:
            raise Error(f"there is no option {name}.{suggest(name, ['path', 'database', 'push', 'history', *OPTIONS])}")
        option = OPTIONS[name]
        if not option.accepts(value):
            raise Error(f"{name} must be {option.expected}, not {shown(repr(value))}.")
        if format and format not in option.formats:
            raise Error(f"{name} is for {' and '.join(option.formats)} sources, and this one is {format}. Remove it.")
    if "decimal" in options and options["decimal"] == options.get("thousands"):
        raise Error(f'decimal and thousands are both "{options["decimal"]}". Change one.')
    for column, text in options.get("types", {}).items():
        type_named(text, column)


def type_named(text: str, column: str) -> str:
    """Return DuckDB's own spelling of a type, which is safe to put in SQL."""
    try:
        return types.spelled(text).text
    except duckdb.Error:
        common = ("VARCHAR", "BIGINT", "INTEGER", "DOUBLE", "BOOLEAN", "DATE", "TIMESTAMP", "TIMESTAMPTZ")
        raise Error(f"types gives {column} the type {text}, which DuckDB lacks.{suggest(text, common)}") from None
