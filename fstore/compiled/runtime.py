"""The helpers that compiled code calls, where Python's meaning is not DuckDB's."""

import datetime as dt
import functools
import math
import re
import struct
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

EPOCH = dt.datetime(1970, 1, 1)
_FLOAT = struct.Struct("f")


class UndecidedError(Exception):
    """Only DuckDB can say what this row gives."""


EDGES = (ArithmeticError, ValueError)
"""How Python refuses a value: for an overflow, say, or for the root of a negative number."""


def undecided(*values: object) -> NoReturn:
    raise UndecidedError


def divide(a: float, b: float) -> float:
    if b:
        return a / b
    return math.nan if a == 0 or a != a else math.copysign(math.inf, a) * math.copysign(1, b)


def quotient(a: int, b: int) -> int:
    """Towards zero, where Python goes down."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def remainder(a: int, b: int) -> int:
    return undecided() if b == -1 else a - b * quotient(a, b)


def whole(rounding: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(rounding(x), x) if math.isfinite(x) else x


def rounded(x: float, digits: int = 0) -> float:
    """Halves go away from zero."""
    if not 0 <= digits <= 22:
        undecided()
    scaled = x * 10.0**digits
    if not math.isfinite(scaled):
        return x
    low = math.floor(abs(scaled))
    if digits and abs(abs(scaled) - low - 0.5) <= 2 * math.ulp(scaled):  # scaling may have moved it across the half
        undecided()
    return math.copysign(low + (abs(scaled) - low >= 0.5), x) / 10.0**digits


def single(x: float) -> float:
    """The nearest FLOAT."""
    result: float = _FLOAT.unpack(_FLOAT.pack(x))[0]
    return result if math.isfinite(result) or not math.isfinite(x) else undecided()


def ranked(x: Any) -> tuple[bool, Any]:
    """NaN equals itself, and is above every number."""
    return (True, 0) if x != x else (False, x)


def extreme(pick: Callable[..., Any], values: Sequence[Any]) -> Any:
    return pick((x for x in values if x is not None), key=ranked, default=None)


def among(x: Any, values: Sequence[Any]) -> bool | None:
    if x is None:
        return None
    return True if (x in values if x == x else any(v != v for v in values)) else None if None in values else False


def ascii_only(text: str) -> str:
    """Beyond ASCII, Python's and DuckDB's tables of letters differ."""
    return text if text.isascii() else undecided()


def integer(text: str) -> int:
    if not re.fullmatch(r"-?[0-9]+|0x[0-9a-f]+", text):
        undecided()
    return int(text, 16 if text.startswith("0x") else 10)


def substring(text: str, start: int, length: int = 2**31) -> str:
    return text[start - 1 : start - 1 + length] if 0 < start <= 2**31 and 0 <= length <= 2**31 else undecided()


def item(values: Sequence[Any], at: int) -> Any:
    return values[at - (at > 0)] if at and abs(at) <= len(values) else None


def naive(moment: dt.date) -> dt.datetime:
    """A date or a time in UTC, with no zone. DuckDB's infinities come as Python's first and last years."""
    if not 1582 < moment.year < 9999:
        undecided()
    if isinstance(moment, dt.datetime):
        return moment.astimezone(dt.UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return dt.datetime(moment.year, moment.month, moment.day)


def microseconds(moment: dt.date) -> int:
    since = (moment if type(moment) is dt.datetime and not moment.tzinfo else naive(moment)) - EPOCH
    return (since.days * 86400 + since.seconds) * 1_000_000 + since.microseconds


def date_diff(part: str, start: dt.date, end: dt.date) -> int:
    """How many boundaries lie between two times."""
    a, b = naive(start), naive(end)
    if part in ("year", "month"):
        return b.year - a.year if part == "year" else 12 * (b.year - a.year) + b.month - a.month
    unit = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}[part] * 10**6
    return microseconds(b) // unit - microseconds(a) // unit


def date_trunc(part: str, moment: dt.date) -> dt.datetime:
    kept = ("year", "month", "day", "hour", "minute", "second").index(part) + 1
    year, month, day, hour, minute, second = (*naive(moment).timetuple()[:kept], *(1, 1, 1, 0, 0, 0)[kept:])
    return dt.datetime(year, month, day, hour, minute, second)


@functools.lru_cache(1024)
def _pattern(like: str) -> re.Pattern[str]:
    return re.compile("".join({"%": ".*", "_": "."}.get(letter) or re.escape(letter) for letter in like), re.DOTALL)


def like(text: str, pattern: str) -> bool:
    # With many wildcards, Python's matcher can take far longer than DuckDB's.
    return bool(_pattern(pattern).fullmatch(text)) if pattern.count("%") <= 2 else undecided()


def words(text: str, pattern: str) -> list[str]:
    """The matches of one class of Unicode's letters, marks and numbers."""
    plain = pattern.replace(r"\pL", "A-Za-z").replace(r"\pN", "0-9").replace(r"\pM", "")
    return re.findall(plain, ascii_only(text))
