"""Checking a value against a type annotation. Operators' parameters and fstore.toml's settings both go by this."""

import dataclasses
import math
import types
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from fstore.api.call import ColumnName, ColumnRef
from fstore.api.errors import Error, listed, suggest
from fstore.api.operators import Range
from fstore.api.quoting import literal

T = TypeVar("T")

MISFIT = object()
_NOUNS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text in single quotes",
    bytes: "a BLOB",
    ColumnRef: "a column",
    ColumnName: "a column's name",
}


def from_settings(kind: type[T], given: Mapping[str, Any]) -> T:
    """A dataclass from settings by name, each checked against its field."""
    hints = get_type_hints(kind, include_extras=True)
    known = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    values = {}
    for name, value in given.items():
        if name not in known:
            raise Error(f"{name} is not a setting.{suggest(name, known)}")
        values[name] = coerce(hints[name], value)
        if values[name] is MISFIT:
            raise Error(f"{name} cannot be {value!r}. Give {describe(hints[name])}.")
    return kind(**values)


def coerce(annotation: Any, value: Any) -> Any:
    """The value as the annotation's type, or `MISFIT`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, types.UnionType):
        return next((fit for option in arguments if (fit := coerce(option, value)) is not MISFIT), MISFIT)
    if origin is Annotated:
        fit = coerce(arguments[0], value)
        return fit if fit is MISFIT or all(_within(fit, r) for r in arguments[1:] if isinstance(r, Range)) else MISFIT
    if origin is Literal:
        given = value.lower() if isinstance(value, str) else value
        return next((option for option in arguments if option == given), MISFIT)
    return _as_tuple(arguments, value) if origin is tuple else _as_plain(origin or annotation, value)


def _as_tuple(arguments: tuple[Any, ...], value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return MISFIT
    kinds = arguments[:1] * len(value) if arguments[-1] is Ellipsis else arguments
    items = tuple(coerce(kind, item) for kind, item in zip(kinds, value, strict=False))
    return MISFIT if len(kinds) != len(value) or any(item is MISFIT for item in items) else items


def _as_plain(kind: Any, value: Any) -> Any:
    if kind in (Any, object):
        return value
    if isinstance(value, bool) != (kind is bool):
        return MISFIT
    if kind is float:
        return float(value) if isinstance(value, int | float | Decimal) and not math.isnan(value) else MISFIT
    return value if isinstance(value, kind) else MISFIT


def _within(value: float, limits: Range) -> bool:
    low, high = -math.inf if limits.low is None else limits.low, math.inf if limits.high is None else limits.high
    return low < value < high if limits.open else low <= value <= high


def describe(annotation: Any) -> str:
    """What an annotation allows, in words."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, types.UnionType):
        return ", or ".join(describe(option) for option in arguments if option is not type(None))
    if origin is Annotated:
        limits = next((r for r in arguments if isinstance(r, Range)), Range())
        return ", ".join(filter(None, (describe(arguments[0]), _limits(limits))))
    if origin is Literal:
        return "one of " + listed(map(literal, arguments))
    if origin is tuple and arguments[0] is ColumnRef:
        return "a column or a list of columns"
    if origin is tuple:
        return f"a list{'' if arguments[-1] is Ellipsis else f' of {len(arguments)}'}, each {describe(arguments[0])}"
    if origin in (dict, Mapping):
        return "pairs such as {name: column}" if arguments[-1] is not Any else "pairs such as {name: value}"
    return _NOUNS.get(annotation, "a value" if annotation in (Any, object) else f"a {annotation.__name__}")


def _limits(limits: Range) -> str:
    words = ("above", "below") if limits.open else ("at least", "at most")
    ends = zip(words, (limits.low, limits.high), strict=True)
    return " and ".join(f"{word} {end:,}" for word, end in ends if end is not None)
