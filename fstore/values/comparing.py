"""Telling whether plain Python values are the same."""

import math
from decimal import Decimal
from typing import Any

import xxhash


def digest(*parts: object) -> str:
    """It is the same in every process and release, so it may be stored."""
    return xxhash.xxh3_128_hexdigest(ascii(parts).encode())


def is_close(one: Any, other: Any, relative: float, absolute: float) -> bool:
    """Equal, but for these tolerances in the floats at any depth. NaN equals itself."""
    if isinstance(one, dict) and isinstance(other, dict):
        one, other = list(one.items()), list(other.items())
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        pairs = zip(one, other, strict=True)
        return len(one) == len(other) and all(is_close(a, b, relative, absolute) for a, b in pairs)
    if isinstance(one, float) and isinstance(other, float | int | Decimal):
        are_nan = math.isnan(one) and math.isnan(other)
        return are_nan or math.isclose(one, other, rel_tol=relative, abs_tol=absolute)
    return bool(one == other)
