"""Values from Python or JSON as a column's own type, exactly or not at all."""

import datetime as dt
import math
import numbers
import re
import uuid
from collections.abc import Callable
from decimal import Context, Decimal
from typing import Any

from fstore.api import types

Reader = Callable[[Any], Any]
"""Takes a value that is not None. Raises one of `MISFITS` if the type cannot hold it."""
MISFITS = (ValueError, TypeError, ArithmeticError)

_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}


def reader(type: str) -> Reader | None:
    """For a type that has none, such as a list, DuckDB must do the conversion."""
    if types.is_integer(type):
        size = 2 ** _BITS[type.removeprefix("U")]
        return _integers(0, size) if type.startswith("U") else _integers(-size // 2, size // 2)
    if type.endswith("[]") and (item := reader(type[:-2])):
        return lambda values: [None if value is None else item(value) for value in _of(list)(values)]
    if found := re.fullmatch(r"DECIMAL\((\d+),\s*(\d+)\)", type):
        return _decimals(*map(int, found.groups()))
    return _READERS.get(type)


def key_reader(type: str) -> Reader:
    """Like `reader`, so that equal keys pack alike. A number that the type cannot hold is merely not found."""
    if types.is_numeric(type):
        return _number_key
    return _of(str) if types.is_text(type) else _READERS.get(type, lambda value: value)


def moment(value: Any) -> dt.datetime:
    """A date, a datetime or ISO text, in UTC. One with no zone is in UTC already."""
    if isinstance(value, str):
        value = dt.datetime.fromisoformat(value)
    if not isinstance(value, dt.datetime):
        value = dt.datetime.combine(value, dt.time())
    if getattr(value, "nanosecond", 0) or value != value:  # pandas' own; the second is its NaT
        raise ValueError(value)
    plain = dt.datetime.combine(value.date(), value.timetz())
    return plain.astimezone(dt.UTC) if plain.tzinfo else plain.replace(tzinfo=dt.UTC)


def _of(kind: type) -> Reader:
    def read(value: Any) -> Any:
        if not isinstance(value, kind):
            raise TypeError(value)
        return kind(value)

    return read


def _double(value: Any) -> float | None:
    if not isinstance(value, float | int):
        raise TypeError(value)
    return None if math.isnan(value) else float(value)


def _integers(low: int, high: int) -> Reader:
    def read(value: Any) -> int:
        if not isinstance(value, int | float) or (whole := int(value)) != value or not low <= whole < high:
            raise ValueError(value)
        return whole

    return read


def _decimals(digits: int, scale: int) -> Reader:
    step, context = Decimal(1).scaleb(-scale), Context(digits)

    def read(value: Any) -> Decimal:
        if type(value) not in (int, float, Decimal):
            raise TypeError(value)
        if (exact := Decimal(str(value))) != (fitted := exact.quantize(step, context=context)):
            raise ValueError(value)
        return fitted

    return read


def _text(value: Any) -> str:
    return str.encode(value).decode()  # which refuses half of a surrogate pair


def _number_key(value: Any) -> int | float | str | None:
    if type(value) is int:
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Real | Decimal):
        raise TypeError(value)
    if not math.isfinite(value):
        return None
    exact = Decimal(str(value))
    return int(exact) if exact == int(exact) else str(exact).rstrip("0")


def _date(value: Any) -> dt.date:
    if (exact := moment(value)).time() != dt.time():
        raise ValueError(value)
    return exact.date()


def _naive(value: Any) -> dt.datetime:
    if type(value) is str:
        value = dt.datetime.fromisoformat(value)
    return value if type(value) is dt.datetime and not value.tzinfo else moment(value).replace(tzinfo=None)


_READERS: dict[str, Reader] = {
    "DOUBLE": _double,
    "VARCHAR": _text,
    "BOOLEAN": _of(bool),
    "BLOB": _of(bytes),
    "DATE": _date,
    "TIMESTAMP": _naive,
    "TIMESTAMP WITH TIME ZONE": moment,
    "UUID": lambda value: uuid.UUID(str(value)),
}
