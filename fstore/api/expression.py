"""SQL expressions as values. An operator's `apply` builds one, and the engine decides how to run it."""

from __future__ import annotations

import math
import string
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import xxhash

from fstore.api import types
from fstore.api.per_group import PerGroup, agreed
from fstore.api.quoting import identifier, literal

ExpressionKind = Literal["sql", "constant", "leaf", "window", "function"]
"""A leaf is the author's own text. A function runs Python over Arrow batches."""
_IF_FINITE = "CASE WHEN isfinite("


class Expression:
    """SQL text around other expressions. Use one as often as you like: the engine computes it once.

    `+ - * /`, `< <= > >=` and `& | ~` build SQL. `==` compares expressions themselves; for SQL's, call `eq`.
    """

    __slots__ = ("_hash", "as_sql", "finite", "kind", "parts", "payload", "type")

    def __init__(
        self,
        parts: Iterable[str | Expression],
        kind: ExpressionKind = "sql",
        *,
        type: str | None = None,
        finite: bool = False,
        payload: Any = None,
        as_sql: Callable[[], Expression] | None = None,
    ) -> None:
        self.parts = tuple(parts)
        self.kind = kind
        self.type = type
        """The DuckDB type, where it is known without asking DuckDB."""
        self.finite = finite
        """Whether it is known to hold no NaN or infinity."""
        self.payload = payload
        """A constant's value, or a function's `ArrowFunction`."""
        self.as_sql = as_sql
        """Builds the same in plain SQL, where the engine chose a faster way."""
        self._hash = hash((kind, self.parts))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Expression)
            and (self._hash, self.kind, self.parts) == (other._hash, other.kind, other.parts)
        )

    def __bool__(self) -> bool:
        raise TypeError("An SQL expression has no truth value in Python. Use when(), & or |.")

    def __repr__(self) -> str:
        return "".join(part if isinstance(part, str) else f"({part!r})" for part in self.parts)

    def _arithmetic(self, symbol: str, other: object, flipped: bool = False) -> Expression:
        operand = expression(other)
        both = {self.type, operand.type}
        double = "DOUBLE" in both and all(kind and types.is_numeric(kind) for kind in both)
        left, right = (operand, self) if flipped else (self, operand)
        return Expression((left, f" {symbol} ", right), type="DOUBLE" if double else None)

    def _test(self, symbol: str, other: object) -> Expression:
        return Expression((self, f" {symbol} ", expression(other)), type="BOOLEAN")

    def __add__(self, other: object) -> Expression:
        return self._arithmetic("+", other)

    def __radd__(self, other: object) -> Expression:
        return self._arithmetic("+", other, flipped=True)

    def __sub__(self, other: object) -> Expression:
        return self._arithmetic("-", other)

    def __rsub__(self, other: object) -> Expression:
        return self._arithmetic("-", other, flipped=True)

    def __mul__(self, other: object) -> Expression:
        return self._arithmetic("*", other)

    def __rmul__(self, other: object) -> Expression:
        return self._arithmetic("*", other, flipped=True)

    def __truediv__(self, other: object) -> Expression:
        return self._arithmetic("/", other)

    def __rtruediv__(self, other: object) -> Expression:
        return self._arithmetic("/", other, flipped=True)

    def __neg__(self) -> Expression:
        return sql("- {}", self)

    def __lt__(self, other: object) -> Expression:
        return self._test("<", other)

    def __le__(self, other: object) -> Expression:
        return self._test("<=", other)

    def __gt__(self, other: object) -> Expression:
        return self._test(">", other)

    def __ge__(self, other: object) -> Expression:
        return self._test(">=", other)

    def __and__(self, other: object) -> Expression:
        return self._test("AND", other)

    def __or__(self, other: object) -> Expression:
        return self._test("OR", other)

    def __invert__(self) -> Expression:
        return sql("NOT {}", self, type="BOOLEAN")

    def eq(self, other: object) -> Expression:
        """SQL's `=`: NULL if either side is."""
        return self._test("=", other)

    def same(self, other: object) -> Expression:
        """SQL's `IS NOT DISTINCT FROM`: never NULL."""
        return self._test("IS NOT DISTINCT FROM", other)

    def is_null(self) -> Expression:
        return sql("{} IS NULL", self, type="BOOLEAN")

    def is_not_null(self) -> Expression:
        return sql("{} IS NOT NULL", self, type="BOOLEAN")

    def cast(self, type: str) -> Expression:
        if type == self.type:
            return self
        exact = self.type is not None and (types.is_numeric(self.type) or self.type == "BOOLEAN")
        finite = self.finite or (exact and not types.is_float(self.type or ""))
        return Expression(("CAST(", self, f" AS {type})"), type=type, finite=finite)

    def fill(self, other: object) -> Expression:
        """SQL's `coalesce`."""
        value = expression(other)
        type = self.type if self.type == value.type else None
        parts: Iterable[str | Expression] = ("coalesce(", self, ", ", value, ")")
        if len(self.parts) == 5 and self.parts[0] == _IF_FINITE:  # one pass over the rows instead of two
            parts = (*self.parts[:4], " ELSE ", value, " END")
        return Expression(parts, type=type, finite=self.finite and value.finite)

    def clip(self, low: object, high: object) -> Expression:
        """Hold a value between two limits. NULL stays NULL, which `least` and `greatest` would not do."""
        return when((self < low, low), (self > high, high), otherwise=self)

    def field(self, name: str) -> Expression:
        """A field of a struct."""
        return Expression(("struct_extract(", self, f", {literal(name)})"))


def expression(value: object) -> Expression:
    """Pass an expression through, and make any other value an exact constant."""
    if isinstance(value, Expression):
        return value
    if isinstance(value, PerGroup):  # the engine puts a lookup in its place
        name = f"per_group_{xxhash.xxh3_128_hexdigest(value.values.tobytes())}"
        return Expression((name,), "constant", type="DOUBLE", finite=agreed(np.isfinite(value.values)), payload=value)
    type = "DOUBLE" if isinstance(value, float) else None
    finite = not isinstance(value, float) or math.isfinite(value)
    return Expression((literal(value),), "constant", type=type, finite=finite, payload=value)


def sql(template: str, *values: object, type: str | None = None) -> Expression:
    """Fill `{}` or `{0}` in SQL text with expressions or constants: `sql("ln({0}) * {0}", x)`.

    Write a brace as `{{`. Put data in `values`, never in the template, so that text stays text.
    """
    return Expression(_fill(template, values), type=type)


def window(template: str, *values: object, type: str | None = None) -> Expression:
    """Like `sql`, for one window function call. Windows built this way can be nested."""
    return Expression(_fill(template, values), "window", type=type)


def joined(prefix: str, values: Iterable[object], separator: str, suffix: str, type: str | None = None) -> Expression:
    """Any number of values with SQL text between them: `joined("greatest(", xs, ", ", ")")`."""
    parts = [part for value in values for part in (separator, expression(value))]
    return Expression((prefix, *parts[1:], suffix), type=type)


def when(*cases: tuple[Expression, object], otherwise: object = None) -> Expression:
    """SQL's `CASE`, from pairs of a condition and a result."""
    if not cases:
        return expression(otherwise)
    parts = [part for test, value in cases for part in (" WHEN ", test, " THEN ", expression(value))]
    ending = () if otherwise is None else (" ELSE ", expression(otherwise))
    return Expression(("CASE", *parts, *ending, " END"))


def present(value: Expression, type: str) -> Expression:
    """A value of a known type, with NULL for NaN and infinity, and an enum as text."""
    if types.is_enum(type):
        return value.cast("VARCHAR")
    if (types.is_float(type) or types.is_moment(type)) and not value.finite:
        tested = sql("CAST({} AS TIMESTAMPTZ)", value) if type == "TIMESTAMPTZ_NS" else value  # isfinite lacks it
        return Expression((_IF_FINITE, tested, ") THEN ", value, " END"), type=type, finite=True)
    return Expression(value.parts, value.kind, type=type, finite=True, payload=value.payload, as_sql=value.as_sql)


def column(name: str, type: str | None = None) -> Expression:
    """A column of the rows at hand, by name."""
    return Expression((identifier(name),), "leaf", type=type)


def _fill(template: str, values: Sequence[object]) -> list[str | Expression]:
    arguments = [expression(value) for value in values]
    return [part if isinstance(part, str) else arguments[part] for part in _parse(template)]


@lru_cache(maxsize=1024)
def _parse(template: str) -> tuple[str | int, ...]:
    parts: list[str | int] = []
    unnumbered = 0
    for text, field, _, _ in string.Formatter().parse(template):
        if text:
            parts.append(text)
        if field is not None:
            parts.append(int(field) if field else unnumbered)
            unnumbered += not field
    return tuple(parts)
