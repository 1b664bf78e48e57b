"""The values that JSON lacks, in requests and replies."""

import base64
import datetime as dt
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

from fstore.api import types
from fstore.values import MISFITS, FieldError, Row, as_text
from fstore.values.forms import Convert, converter, in_days


def with_bytes(rows: Sequence[Row], columns: Mapping[str, str]) -> Sequence[Row]:
    """JSON has no bytes, so a BLOB comes as base64, in either alphabet."""
    decoders = {name.lower(): decode for name, type in columns.items() if (decode := _from_base64(type))}

    def decoded(name: str, value: Any) -> Any:
        try:
            return value if value is None or name.lower() not in decoders else decoders[name.lower()](value)
        except (*MISFITS, KeyError, AttributeError):
            raise FieldError(f"{name} holds bytes, so it must be base64 text, not {value!r:.80}.", [name]) from None

    return [{name: decoded(name, value) for name, value in row.items()} for row in rows] if decoders else rows


@lru_cache(1024)
def _from_base64(type: str) -> Convert | None:
    def decode(text: str | bytes) -> bytes:
        return text if isinstance(text, bytes) else base64.b64decode(text, "-_", validate=True)

    return converter(types.parse(type), lambda single: decode if single.name == "BLOB" else None)


def for_reply(columns: Mapping[str, str]) -> dict[str, Convert]:
    """What each column's values need before they are written as JSON, if anything."""
    durations = {
        name: converter(types.parse(type), lambda single: _duration if single.name == "INTERVAL" else None)
        for name, type in columns.items()
    }
    decimals = {name: _number for name, type in columns.items() if types.is_decimal(type)}
    return {name: convert for name, convert in durations.items() if convert} | decimals


def _number(value: Any) -> Any:
    """A decimal goes as a number if that loses nothing, and else as text."""
    return float(value) if isinstance(value, Decimal) and Decimal(repr(float(value))) == value else value


def _duration(value: dt.timedelta | str) -> str:
    """ISO 8601, in days and less, since a year is not 365 days. One that it cannot spell goes as DuckDB's text."""
    if isinstance(value, str):
        return value
    days, rest = in_days(value)
    if days * rest.total_seconds() < 0:
        return as_text(value)
    minutes, seconds = divmod(abs(rest) // dt.timedelta(seconds=1), 60)
    exact_seconds = f"{seconds}.{abs(rest).microseconds:06}".rstrip("0").removesuffix(".")
    counts = {"H": str(minutes // 60), "M": str(minutes % 60), "S": exact_seconds}
    clock = "".join(count + unit for unit, count in counts.items() if count != "0") or ("" if days else "0S")
    return f"{'-' * (value.days < 0)}P{f'{abs(days)}D' if days else ''}{clock and 'T'}{clock}"
