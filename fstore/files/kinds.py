"""What a cell can be, as SQL: one expression names each cell's kind, and others give its value."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from fstore.api import types
from fstore.api.quoting import literal
from fstore.files.text import MARKERS


class CellType(StrEnum):
    TEXT = "text"
    BLANK = "blank"  # missing, unless the column is text
    BOOLEAN = "boolean"
    INTEGER = "integer"
    LONG = "long"  # fits a BIGINT, but perhaps not a DOUBLE
    HUGE = "huge"
    CODE = "code"  # 007, +4930123456
    SPACED = "spaced"  # 1 234, or a postcode
    FLOAT = "float"  # 1e-5, inf: no decimal mark
    INFINITY = "infinity"  # a number, or among dates a date, as a database writes it
    POINT = "point"
    COMMA = "comma"
    POINT_WHOLE = "point whole"  # 1,234,567
    COMMA_WHOLE = "comma whole"  # 1.234.567
    POINT_OR_THOUSANDS = "point or thousands"  # 1.234
    COMMA_OR_THOUSANDS = "comma or thousands"  # 1,234
    ISO = "iso"
    ZONED = "zoned"
    NANOSECONDS = "nanoseconds"
    ZONED_NANOSECONDS = "zoned nanoseconds"
    WRITTEN = "written"  # 3 Feb 2024, 03.02.2024, 01/01/2024: the same in either order
    DAY_FIRST = "day first"
    MONTH_FIRST = "month first"
    EITHER_ORDER = "either order"
    TIME = "time"


_WHOLE = r"(0|[1-9]\d*)"
_EXPONENT = r"[eE][+-]?(\d\d?|[0-2]\d\d|3[0-2]\d)"
_GROUP_MARKS = "'\u2019\u00a0\u202f\u2009"
_MINUS = "\u2212"
_SIGN = f"[-+{_MINUS}]?"
_ISO = r"\d{4}[-/]\d\d?[-/]\d\d?"
_CLOCK = r"[ T]\d\d?:\d\d(:\d\d(\.\d{1,6}0*)?)?"
_ZONE = r" ?(Z|UTC|[+-]\d\d(:?\d\d)?)"
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_WRITTEN = ("%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%Y %m %d")


def decimal_mark(options: Mapping[str, Any]) -> str | None:
    """Return the decimal mark that the options state or imply."""
    return options.get("decimal") or {",": ".", ".": ","}.get(options.get("thousands", ""))


def kind_of(cell: str, options: Mapping[str, Any]) -> str:
    """SQL for the name of a cell's kind. Common kinds come first, since CASE stops at a match."""

    def matches(pattern: str) -> str:
        return f"regexp_full_match({cell}, {literal(pattern)})"

    def iso(pattern: str, type: str) -> str:
        return f"{matches(_ISO + pattern)} AND TRY_CAST({iso_text(cell, type)} AS {type}) IS NOT NULL"

    marks = _GROUP_MARKS + options.get("thousands", "").strip(",.")
    day_first, month_first = (_numeric_date(cell, order) for order in (CellType.DAY_FIRST, CellType.MONTH_FIRST))
    tests = [
        (matches(r"-?(0|[1-9]\d{0,14})"), CellType.INTEGER),
        (matches(_SIGN + r"[1-9]\d{0,2}\.\d{3}"), CellType.POINT_OR_THOUSANDS),
        (matches(_fraction(r"\.", f", {marks}")), CellType.POINT),
        (iso(f"({_CLOCK})?", "TIMESTAMP"), CellType.ISO),
        (matches("(?i)true|false"), CellType.BOOLEAN),
        (matches(_SIGN + r"[1-9]\d{0,2},\d{3}"), CellType.COMMA_OR_THOUSANDS),
        (matches(_fraction(",", f". {marks}")), CellType.COMMA),
        (is_blank(cell), CellType.BLANK),
        (matches(r"-?0\d{1,17}|\+\d{8,18}"), CellType.CODE),
        (f"{matches(r'-?[1-9][0-9]{15,18}')} AND TRY_CAST({cell} AS BIGINT) IS NOT NULL", CellType.LONG),
        (matches(r"-?[1-9]\d{18,37}"), CellType.HUGE),
        (matches(rf"{_SIGN}(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}([{marks}]\d{{3}}){{1,4}})"), CellType.INTEGER),
        (matches(_SIGN + r"[1-9]\d{0,2}( \d{3}){1,4}"), CellType.SPACED),
        (matches(_SIGN + r"[1-9]\d{0,2}(,\d{2,3}){1,4},\d{3}"), CellType.POINT_WHOLE),
        (matches(_SIGN + r"[1-9]\d{0,2}(\.\d{3}){2,5}"), CellType.COMMA_WHOLE),
        (matches("-?infinity"), CellType.INFINITY),
        (matches(f"{_SIGN}({_WHOLE}{_EXPONENT}|(?i:inf|infinity))"), CellType.FLOAT),
        (iso(_CLOCK + _ZONE, "TIMESTAMPTZ"), CellType.ZONED),
        (iso(r"[ T]\d\d:\d\d:\d\d\.\d{7,9}", "TIMESTAMP_NS"), CellType.NANOSECONDS),
        (iso(r"[ T]\d\d:\d\d:\d\d\.\d{7,9}" + _ZONE, "TIMESTAMPTZ"), CellType.ZONED_NANOSECONDS),
        (matches(r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?"), CellType.TIME),
        (f"{_written_date(cell)} IS NOT NULL", CellType.WRITTEN),
        (f"{day_first} = {month_first}", CellType.WRITTEN),
        (f"{day_first} <> {month_first}", CellType.EITHER_ORDER),
        (f"{day_first} IS NOT NULL", CellType.DAY_FIRST),
        (f"{month_first} IS NOT NULL", CellType.MONTH_FIRST),
    ]
    return f"CASE {' '.join(f'WHEN {test} THEN {literal(kind.value)}' for test, kind in tests)} ELSE 'text' END"


def is_blank(cell: str) -> str:
    """SQL for whether a cell is empty, or a missing marker in any case."""
    return f"lower({cell}) IN ({', '.join(map(literal, sorted({'', *map(str.lower, MARKERS)})))})"


def number_text(cell: str, decimal: str) -> str:
    """SQL for a number's text as DuckDB casts it."""
    dropped = ("," if decimal == "." else ".") + " _" + _GROUP_MARKS
    translated = f"translate({cell}, {literal(decimal + _MINUS + dropped)}, '.-')"
    if decimal == ",":
        return translated
    return f"CASE WHEN TRY_CAST({cell} AS DOUBLE) IS NULL THEN {translated} ELSE {cell} END"  # translate is slow


def iso_text(cell: str, type: str) -> str:
    """SQL for an ISO date's text as DuckDB casts it, which is with no space before an offset."""
    if not types.is_zoned(type):
        return cell
    return rf"CASE WHEN regexp_matches({cell}, ' [-+Z]') THEN regexp_replace({cell}, ' ([-+Z])', '\1') ELSE {cell} END"


def timestamp(cell: str, order: CellType, type: str) -> str:
    """SQL for a cell of any of the date kinds. NULL for a blank."""
    start = literal(f"^({_ISO}|-?infinity)")
    iso = f"CASE WHEN regexp_matches({cell}, {start}) THEN TRY_CAST({iso_text(cell, type)} AS {type}) END"
    return f"coalesce({iso}, CAST(coalesce({_written_date(cell)}, {_numeric_date(cell, order)}) AS {type}))"


def formatted(cell: str, date_format: str) -> str:
    """SQL for a cell that is in the user's date format, else NULL."""
    parsed = f"try_strptime({cell}, {literal(date_format)})"
    # strptime takes short years and fields, which would turn 2024-01-15 or any id into some other date.
    test = f"regexp_matches({cell}, {literal('[0-9]{4}' if '%Y' in date_format else '[0-9]')})"
    if re.fullmatch(r"(%[YymdHMSj])+", date_format):
        test = f"strftime({parsed}, {literal(date_format)}) = {cell}"
    return f"CASE WHEN {test} THEN {parsed} END"


def _fraction(decimal: str, groups: str) -> str:
    whole = rf"({_WHOLE}|[1-9]\d{{0,2}}([{groups}]\d{{2,3}})*[{groups}]\d{{3}})"
    return rf"{_SIGN}({whole}{decimal}\d+|{decimal}\d+|{_WHOLE}{decimal})({_EXPONENT})?"


def _written_date(cell: str) -> str:
    named = r"\d{1,4}[ ./-]+[A-Za-z]{3,9}[ .,/-]+\d\d(\d\d)?|[A-Za-z]{3,9}\.? \d\d?,? \d{4}|\d{4}\.\d\d?\.\d\d?"
    dotted = r"\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"  # points go with day first wherever they are used
    return f"coalesce({_parsed(cell, named, _WRITTEN)}, {_parsed(cell, dotted, ('%d %m %y', '%d %m %Y'))})"


def _numeric_date(cell: str, order: CellType) -> str:
    fields = "%d %m" if order is CellType.DAY_FIRST else "%m %d"
    return _parsed(cell, r"\d\d?/\d\d?/\d\d(\d\d)?|\d\d?-\d\d?-\d{4}", (f"{fields} %y", f"{fields} %Y"))


def _parsed(cell: str, pattern: str, dates: tuple[str, ...]) -> str:
    """SQL that parses cells of a pattern, with or without a time, whatever separates their fields."""
    spaced = rf"regexp_replace({cell}, '^(\w+)[ .,/-]+(\w+)[ .,/-]+(\d+),?', '\1 \2 \3')"
    formats = literal([date + clock for clock in _CLOCKS for date in dates])
    whole = literal(f"({pattern})(,? .+)?")
    return f"CASE WHEN regexp_full_match({cell}, {whole}) THEN try_strptime({spaced}, {formats}) END"
