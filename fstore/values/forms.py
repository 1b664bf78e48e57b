"""A value's one form in Python: from DuckDB's results, and back as a function's."""

import datetime as dt
import re
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any

import duckdb

from fstore.api import types
from fstore.api.errors import Error
from fstore.api.types import DataType

Convert = Callable[[Any], Any]
"""Takes a value that is not None."""
FetchedRow = tuple[Any, ...]

_BATCH = 10_000
_DAY, _MICROSECOND = dt.timedelta(1), dt.timedelta(microseconds=1)
_SPAN = re.compile(
    r"(?:(?P<days>-?\d+) days?)? ?(?:(?P<minus>-?)(?P<hours>\d+):(?P<minutes>\d\d):(?P<seconds>[\d.]+))?"
)


class Interval(dt.timedelta):
    """A duration that DuckDB divides into days and hours in another way than Python does, such as 36 hours."""

    whole_days: int

    @classmethod
    def of(cls, span: dt.timedelta, whole_days: int) -> "Interval":
        divided = cls(span.days, span.seconds, span.microseconds)
        divided.whole_days = whole_days
        return divided


def is_native(type: DataType) -> bool:
    """Whether Python, Arrow and DuckDB all hold every value of this type, leaving aside those within it."""
    if types.is_integer(type.text):
        return type.name not in ("HUGEINT", "UHUGEINT")
    return type.name in ("DOUBLE", "FLOAT", "VARCHAR", "BOOLEAN", "BLOB", "DECIMAL", types.NULL) or bool(type.fields)


def is_held(type: str) -> bool:
    """Whether its values have a form in Python. A union's would lose its member's name, and a list is no dict's key."""
    return not any(
        part.name in ("UNION", "VARIANT")
        or (part.name == "STRUCT" and not part.fields)
        or (part.name == "MAP" and part.item.fields)
        for part in types.parse(type).walk()
    )


def refuse_unheld(columns: Mapping[str, str], holder: str) -> None:
    for name, type in columns.items():
        if not is_held(type):
            raise Error(f"{holder} cannot hold {name}, which is {type}. Select its parts, or cast it to text.")


def converter(type: DataType, of_single: Callable[[DataType], Convert | None]) -> Convert | None:
    """A function that converts each single value within a value. None if `of_single` leaves them all as they are."""
    if not type.fields:
        return of_single(type)
    found = [converter(inner, of_single) for _, inner in type.fields]
    if not any(found) or not is_held(type.text):
        return None
    inner = [or_none(convert) for convert in found]
    names = [name for name, _ in type.fields]
    shapes: dict[str, Convert] = {
        "LIST": lambda value: list(map(inner[0], value)),
        "ARRAY": lambda value: tuple(map(inner[0], value)),
        "MAP": lambda value: {inner[0](key): inner[1](item) for key, item in value.items()},
        "TUPLE": lambda value: tuple(convert(item) for convert, item in zip(inner, value, strict=True)),
        "STRUCT": lambda value: {name: convert(value[name]) for name, convert in zip(names, inner, strict=True)},
    }
    return shapes[type.name]


def or_none(convert: Convert | None) -> Convert:
    """Let None through."""
    return lambda value: value if value is None or convert is None else convert(value)


def fetched_as(sql: str, type: str) -> str:
    """SQL for a value as it is handed to Python, for `decoder`. Times go as text, since DuckDB would round some."""
    if not decoder(type):
        return sql
    return f"CAST({sql} AS {types.parse(type).with_text_for(lambda part: part.name in _FROM_TEXT)})"


@lru_cache(1024)
def decoder(type: str) -> Convert | None:
    """What gives the form of a value that was fetched as `fetched_as` says. None if it has its form already."""
    return converter(types.parse(type), lambda single: _FROM_TEXT.get(single.name))


def fetch(connection: duckdb.DuckDBPyConnection, query: str) -> Iterator[FetchedRow]:
    """A query's rows, with each value in its exact form. Run nothing else on the connection until all are taken."""
    kinds = list(map(str, connection.sql(query).types))
    result = connection.execute(for_fetching(query, kinds))
    while rows := result.fetchmany(_BATCH):
        yield from decoded(rows, kinds)


def for_fetching(query: str, kinds: Collection[str]) -> str:
    """A query with columns of these types, as one whose rows `decoded` takes."""
    if not any(map(decoder, kinds)):
        return query
    return f"SELECT {', '.join(fetched_as(f'#{at}', type) for at, type in enumerate(kinds, 1))} FROM ({query})"


def decoded(rows: list[FetchedRow], kinds: Collection[str]) -> list[FetchedRow]:
    if not rows or not any(map(decoder, kinds)):
        return rows
    columns = (
        [None if value is None else decode(value) for value in column] if decode else column
        for column, decode in zip(zip(*rows, strict=True), map(decoder, kinds), strict=True)
    )
    return list(zip(*columns, strict=True))


@lru_cache(1024)
def for_function(type: str) -> Convert:
    """What makes a value, or None, fit to be returned by a Python function that SQL calls.

    DuckDB would make NULL of a NaN, and change some times. It casts text to the function's type.
    """

    def of_single(single: DataType) -> Convert | None:
        if types.is_float(single.text):
            return lambda value: "NaN" if value != value else value
        return as_text if single.name in _FROM_TEXT else None

    return or_none(converter(types.parse(type), of_single))


@lru_cache(1024)
def refuser_of_text(type: str) -> Convert | None:
    """What raises ValueError if a time within a value is text, which Python cannot compute with."""

    def checked(value: Any) -> Any:
        if isinstance(value, str):
            raise ValueError(value)
        return value

    return converter(types.parse(type), lambda single: checked if single.name in _FROM_TEXT else None)


def as_text(value: Any) -> str:
    """Text that DuckDB casts back to a single value."""
    if isinstance(value, dt.timedelta):
        days, rest = in_days(value)
        return f"{days} days {rest // _MICROSECOND} microseconds"
    if isinstance(value, bytes):
        return "".join(f"\\x{byte:02X}" for byte in value)
    return str(value)


def in_time_order(value: dt.date | str) -> float:
    """What orders dates and timestamps of any form."""
    if value in ("infinity", "-infinity"):
        return float(str(value))
    if isinstance(value, str):
        return int(types.evaluate("epoch_us(?::TIMESTAMPTZ)", value))
    moment = value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
    return (moment.replace(tzinfo=None) - dt.datetime(1970, 1, 1)) // _MICROSECOND


def in_days(span: dt.timedelta) -> tuple[int, dt.timedelta]:
    """Whole days and the rest. Unless it says otherwise, both have its sign, as in the difference of two timestamps."""
    days = getattr(span, "whole_days", abs(span).days * (-1 if span.days < 0 else 1))
    return days, span - days * _DAY


def _date(text: str) -> dt.date | str:
    return dt.date.fromisoformat(text) if len(text) == len("2024-05-01") else text


def _timestamp(text: str) -> dt.datetime | str:
    try:
        value = dt.datetime.fromisoformat(text)
    except ValueError:  # infinity, or a year that Python lacks
        return text
    return value.astimezone(dt.UTC) if value.tzinfo else value


def _fine_timestamp(text: str) -> dt.datetime | str:
    return re.sub(r"\+00$", "Z", text.replace(" ", "T")) if re.search(r"\.\d{7}", text) else _timestamp(text)


def _time(text: str) -> dt.time | str:
    return text if re.search(r"^24|\.\d{7}", text) else dt.time.fromisoformat(text)


def _interval(text: str) -> dt.timedelta | str:
    """From DuckDB's text. Months have no length in days, so they stay text."""
    found = _SPAN.fullmatch(text)
    if not found or abs(days := int(found["days"] or 0)) >= dt.timedelta.max.days // 2:
        return text
    seconds, _, fraction = (found["seconds"] or "0").partition(".")
    minutes = int(found["hours"] or 0) * 60 + int(found["minutes"] or 0)
    clock = dt.timedelta(minutes=minutes, seconds=int(seconds), microseconds=int(fraction.ljust(6, "0")))
    whole = days * _DAY + (-clock if found["minus"] else clock)
    return whole if in_days(whole)[0] == days else Interval.of(whole, days)


_FROM_TEXT: dict[str, Convert] = {
    "DATE": _date,
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", types.ZONED), _timestamp),
    **dict.fromkeys(("TIMESTAMP_NS", "TIMESTAMPTZ_NS"), _fine_timestamp),
    **dict.fromkeys(("TIME", "TIME_NS", "TIME WITH TIME ZONE"), _time),
    "INTERVAL": _interval,
    "UUID": uuid.UUID,
    "GEOMETRY": str,
}
