"""The one way in: a value from Python or JSON as a column's own type, exactly or not at all."""

import datetime as dt
import json
import math
import numbers
import re
import struct
import uuid
from collections.abc import Callable, Mapping, Sequence
from decimal import Context, Decimal
from functools import lru_cache
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from fstore.api import types
from fstore.api.types import DataType
from fstore.values.forms import Interval, decoder, is_held, or_none

ValueReader = Callable[[Any], Any]
"""Gives a value's form, or None for a missing one. Raises one of `MISFITS` if the type cannot hold the value."""
MISFITS = (ValueError, TypeError, ArithmeticError)

_PLAIN = frozenset({bool, int, str, bytes, list, dict, tuple, dt.datetime, dt.date, dt.time, dt.timedelta, Interval})
_SINGLE = struct.Struct("f")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d(:?\d\d)?)?)?")
_ISO_DURATION = re.compile(
    r"(-?)P(?=.)(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)W)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?)?"
)
_UNITS = ("years", "months", "weeks", "days", "hours", "minutes", "seconds")
_DIGITS_OF_A_SECOND = {"DATE": 0, "TIMESTAMP_S": 0, "TIMESTAMP_MS": 3}


def plain(value: Any) -> Any:
    """A value of NumPy, pandas or Arrow as Python's own, or as text if it has nanoseconds. NaN, NaT and NA are None."""
    if value is None or type(value) in _PLAIN:
        return value
    if isinstance(value, float | np.floating):
        return None if math.isnan(value) else float(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _from_numpy_time(value)
    if isinstance(value, np.ndarray):
        return list(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, pa.Scalar):
        return plain(value.as_py())
    if isinstance(value, pa.MonthDayNano):
        return f"{value.months} months {value.days} days {_whole_microseconds(value.nanoseconds)} microseconds"
    if isinstance(value, Decimal):
        return None if value.is_nan() else value
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    return _from_pandas(value) if type(value).__module__.startswith("pandas") else value


def _from_numpy_time(value: Any) -> Any:
    if np.isnat(value):
        return None
    unit, _ = np.datetime_data(value.dtype)
    if isinstance(value, np.timedelta64):
        if unit in ("Y", "M"):
            return f"{int(value.astype('m8[M]').astype(int))} months"
        return dt.timedelta(microseconds=_whole_microseconds(int(value.astype(int)))) if unit == "ns" else value.item()
    if unit == "ns" and int(value.astype(int)) % 1000 == 0:
        value = value.astype("M8[us]")
    return found if isinstance(found := value.item(), dt.date) else str(value)


def _from_pandas(value: Any) -> Any:
    """A period is its start and an interval its text, as in a frame."""
    match type(value).__name__:
        case "NAType" | "NaTType":
            return None
        case "Timestamp":
            return value.isoformat() if value.nanosecond else value.to_pydatetime()
        case "Timedelta":
            return _from_numpy_time(value.to_timedelta64())
        case "Period":
            return _from_pandas(value.to_timestamp())
        case "Interval":
            return str(value)
    return value


def _whole_microseconds(nanoseconds: int) -> int:
    if nanoseconds % 1000:
        raise ValueError("an interval holds no nanoseconds")
    return nanoseconds // 1000


@lru_cache(1024)
def reader(type: str) -> ValueReader:
    read, holds_infinity = _reader(types.parse(type)), types.is_float(type)

    def read_any(given: Any) -> Any:
        value = plain(given)
        if value is None or (isinstance(value, float) and not holds_infinity and math.isinf(value)):
            return None
        return read(value)

    return read_any


NEEDS_READER = {
    "BIGINT": "type({0}) is not int or not -2**63 <= {0} < 2**63",
    "DOUBLE": "type({0}) is not float or {0} != {0}",
    "TIMESTAMP": "type({0}) is not dt.datetime or {0}.tzinfo",
    "VARCHAR": "type({0}) is not str or not {0}.isascii()",
}
"""The opposite of `are_exact` for one value, as Python's text for compiled code."""


def are_exact(values: Sequence[Any], column_type: str) -> bool:
    """A quick test for the usual column, none of whose values its reader would change or refuse."""
    kinds = set(map(type, values))
    if column_type == "BIGINT":
        return kinds == {int} and min(values) >= -(2**63) and max(values) < 2**63
    if column_type == "DOUBLE":
        return kinds == {float} and not math.isnan(sum(values))
    return column_type == "VARCHAR" and kinds == {str} and all(map(str.isascii, values))


def _reader(type: DataType) -> ValueReader:
    if not is_held(type.text) or type.text == types.NULL:
        return _refuse
    if type.fields:
        return _nested(type)
    if types.is_integer(type.text):
        return _integers(*type.limits)
    if types.is_moment(type.text):
        return _moments(type.text)
    if type.name == "DECIMAL":
        return _decimals(type.precision, type.scale)
    if type.name == "ENUM":
        labels = frozenset(type.labels)
        return lambda value: value if _text(value) in labels else _refuse(value)
    return _READERS.get(type.name) or _others(type.text)


def key_reader(type: str) -> ValueReader:
    """Like `reader`, so that equal keys pack alike. A number or label that the type cannot hold is merely not found."""
    if type == "FLOAT":
        return lambda value: or_none(_number_key)(reader(type)(value))
    if types.is_decimal(type):  # a long one is text in JSON
        return lambda value: _number_key(Decimal(value) if isinstance(value, str) else value)
    if types.is_numeric(type):
        return _number_key
    if type == "INTERVAL":
        return lambda value: span + dt.timedelta() if isinstance(span := reader(type)(value), Interval) else span
    return reader("VARCHAR" if types.is_text(type) else type)


def moment(value: Any) -> dt.datetime:
    """A date, a datetime or ISO text, in UTC. One with no zone is in UTC already."""
    if isinstance(value := plain(value), str):
        value = dt.datetime.fromisoformat(value)
    if not isinstance(value, dt.datetime):
        value = dt.datetime.combine(value, dt.time())
    exact = dt.datetime.combine(value.date(), value.timetz())
    return exact.astimezone(dt.UTC) if exact.tzinfo else exact.replace(tzinfo=dt.UTC)


def _refuse(value: Any) -> Any:
    raise TypeError(value)


def _text(value: Any) -> str:
    return str.encode(value).decode()  # which refuses half of a surrogate pair


def _cast(text: Any, *steps: str) -> Any:
    """Have DuckDB cast text to each of these types in turn, and give the form of the result."""
    sql = "?::VARCHAR"
    for type in steps:
        sql = f"CAST({sql} AS {type})"
    decode = decoder(steps[-1])
    try:
        found = types.evaluate(f"CAST({sql} AS VARCHAR)" if decode else sql, _text(text))
    except duckdb.Error:
        raise ValueError(text) from None
    return decode(found) if decode else found


def _others(type: str) -> ValueReader:
    return lambda value: _cast(str(value) if isinstance(value, int) else value, type)


def _exact_number(value: Any) -> Decimal | None:
    """A float counts as the number that it prints as. What is not finite is missing."""
    if isinstance(value, str):
        return number if value.isascii() and (number := Decimal(value)).is_finite() else _refuse(value)
    if not isinstance(value, int | float | Decimal):
        raise TypeError(value)
    number = Decimal(repr(value) if isinstance(value, float) and not value.is_integer() else value)
    return number if number.is_finite() else None


def _integers(low: int, high: int) -> ValueReader:
    def read(value: Any) -> int | None:
        if (number := value if type(value) is int else _exact_number(value)) is None:
            return None
        if not low <= number < high or int(number) != number:
            raise ValueError(value)
        return int(number)

    return read


def _decimals(digits: int, scale: int) -> ValueReader:
    step, context = Decimal(1).scaleb(-scale), Context(digits)

    def read(value: Any) -> Decimal | None:
        if (number := _exact_number(value)) is None:
            return None
        if number != (fitted := number.quantize(step, context=context)):
            raise ValueError(value)
        return fitted

    return read


def _double(value: Any) -> float:
    if not isinstance(value, float | int | Decimal) and not (isinstance(value, str) and value.isascii()):
        raise TypeError(value)
    return float(value)


def _single(value: Any) -> float:
    """Like any floating-point column, it holds the nearest number that it can."""
    nearest: float = _SINGLE.unpack(_SINGLE.pack(number := _double(value)))[0]
    return _refuse(value) if math.isinf(nearest) and math.isfinite(number) else nearest


def _boolean(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_cast(value, "BOOLEAN"))
    return bool(value) if isinstance(value, int | float | Decimal) and value in (0, 1) else _refuse(value)


def _blob(value: Any) -> bytes:
    return value if isinstance(value, bytes) else _cast(value, "BLOB")


def _number_key(value: Any) -> int | float | str | None:
    if type(value) is int:
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Real | Decimal):
        raise TypeError(value)
    if not math.isfinite(value):
        return None
    exact = Decimal(str(value))
    return int(exact) if exact == int(exact) else str(exact).rstrip("0")


def _moments(type: str) -> ValueReader:
    is_zoned, is_fine = types.is_zoned(type), types.has_nanoseconds(type)
    digits = 9 if is_fine else _DIGITS_OF_A_SECOND.get(type, 6)
    step = 10 ** max(0, 6 - digits)

    def by_duckdb(text: str) -> Any:
        # Through a zoned type, since DuckDB otherwise drops an offset.
        fine = "_NS" if is_fine else ""
        if re.search(rf"\.\d{{{max(digits, 6)}}}0*[1-9]", text):
            raise ValueError(text)
        found = _cast(text, f"TIMESTAMPTZ{fine}", *([] if is_zoned else [f"TIMESTAMP{fine}"]), type)
        if digits < 6 and _cast(str(found), "TIMESTAMP") != _cast(text, "TIMESTAMPTZ", "TIMESTAMP"):
            raise ValueError(text)
        return found

    def read(value: Any) -> Any:
        if isinstance(value, str):
            if not _ISO.fullmatch(value):
                return by_duckdb(value)
            value = dt.datetime.fromisoformat(value)
        if type == "TIMESTAMP" and value.__class__ is dt.datetime and not value.tzinfo:
            return value
        exact = moment(value)
        if exact.microsecond % step or (type == "DATE" and exact.time() != dt.time()):
            raise ValueError(value)
        if is_fine and not 1677 < exact.year < 2262:
            return by_duckdb(str(exact))
        return exact.date() if type == "DATE" else exact if is_zoned else exact.replace(tzinfo=None)

    return read


def _times(type: str) -> ValueReader:
    def read(value: Any) -> Any:
        if isinstance(value, dt.time) and bool(value.tzinfo) == (type == "TIME WITH TIME ZONE"):
            return value
        text = str(value) if isinstance(value, dt.time) else value
        has_lost_zone = type != "TIME WITH TIME ZONE" and re.search(r":\d\d(\.\d+)? ?[+-]\d*:?\d*[1-9]", text)
        if has_lost_zone or (type != "TIME_NS" and re.search(r"\.\d{6}0*[1-9]", text)):
            raise ValueError(value)
        return _cast(text, type)

    return read


def _interval(value: Any) -> Any:
    if isinstance(value, dt.timedelta):
        return value
    if re.search(r"\.\d{6}0*[1-9]", value):
        raise ValueError(value)
    if found := _ISO_DURATION.fullmatch(value):
        sign, *counts = found.groups()
        value = " ".join(f"{sign}{count} {unit}" for count, unit in zip(counts, _UNITS, strict=True) if count)
    return _cast(value, "INTERVAL")


def _nested(type: DataType) -> ValueReader:
    names = [name for name, _ in type.fields]
    inner = [or_none(reader(field.text)) for _, field in type.fields]

    def items(value: Any, count: int = 0) -> Any:
        return value if isinstance(value, list | tuple) and count in (0, len(value)) else _refuse(value)

    def struct(value: Any) -> dict[str, Any]:
        given = {_text(name).lower(): item for name, item in value.items()} if isinstance(value, Mapping) else None
        if given is None or len(given) < len(value) or given.keys() - set(map(str.lower, names)):
            raise ValueError(value)
        return {name: read(given.get(name.lower())) for name, read in zip(names, inner, strict=True)}

    def mapping(value: Any) -> dict[Any, Any]:
        pairs = value.items() if isinstance(value, Mapping) else items(value)
        found = {inner[0](key): inner[1](item) for key, item in pairs}
        return found if len(found) == len(value) and None not in found else _refuse(value)

    shapes: dict[str, ValueReader] = {
        "LIST": lambda value: list(map(inner[0], items(value))),
        "ARRAY": lambda value: tuple(map(inner[0], items(value, type.size))),
        "TUPLE": lambda value: tuple(read(item) for read, item in zip(inner, items(value), strict=True)),
        "STRUCT": struct,
        "MAP": mapping,
    }
    shape = shapes[type.name]
    # As text it is how DuckDB writes it to CSV. Its single values stay text, so that none is rounded.
    as_texts = type.with_text_for(lambda part: not part.fields)
    return lambda value: shape(_cast(value, as_texts) if isinstance(value, str) else value)


def _json(value: Any) -> str:
    if isinstance(value, str):
        return str(_cast(value, "JSON"))
    return _text(json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False))


_READERS: dict[str, ValueReader] = {
    "DOUBLE": _double,
    "FLOAT": _single,
    "VARCHAR": lambda value: str(value) if isinstance(value, uuid.UUID) else _text(value),
    "JSON": _json,
    "BOOLEAN": _boolean,
    "BLOB": _blob,
    "INTERVAL": _interval,
    "UUID": lambda value: value if isinstance(value, uuid.UUID) else uuid.UUID(_text(value)),
    **{name: _times(name) for name in ("TIME", "TIME_NS", "TIME WITH TIME ZONE")},
}
