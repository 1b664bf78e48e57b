"""A term as a Python expression. Every value of the plan, and every name of the user's, stays outside the text."""

import datetime as dt
import hashlib
import math
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import duckdb

from fstore.api import types
from fstore.api.quoting import spelled_in
from fstore.compiled import runtime
from fstore.compiled.fallback import COMPARISONS, constant, term_sql
from fstore.compiled.kernels import for_one_row
from fstore.compiled.rules import HELPERS, MAY_GIVE_NULL, ONLY_WITH, RULES, SECOND_MAY_BE_NULL, family, limits
from fstore.engine.database import Database
from fstore.plan import Term, UnsupportedError

_ORDERED = ("int", "text", "bool", "date", "timestamp", "zoned", "decimal", "double", "float", "blob")
_OPPOSITE = {">": "<=", ">=": "<"}


@dataclass(frozen=True)
class Code:
    text: str
    """A name, or an expression in brackets."""
    nullable: bool = True
    indicates: tuple[str, Any] | None = None
    """A variable and a constant, if this only tells whether they are equal, as a one-hot column does."""


ColumnCodes = Sequence[Code | None]
Direct = Callable[[Term], tuple[Callable[..., Any], Sequence[Term]] | None]
"""May give a function to call in a term's place, and its arguments after the `context` of the call."""
NULL = Code("None")


class TermWriter:
    def __init__(self, database: Database, direct: Direct) -> None:
        self.database, self._direct = database, direct
        self._kernels: dict[tuple[str, tuple[str, ...]], Code] = {}
        self.globals: dict[str, Any] = {**vars(runtime), **HELPERS, "hashlib": hashlib, "isfinite": math.isfinite}
        self.fallbacks: list[str] = []
        self.assigned: dict[str, str] = {}
        """The variables that earlier statements have set, by the text of their values."""
        self._numbers, self._values = count(), dict[str, Any]()
        self._present: frozenset[str] = frozenset()
        """The variables that an enclosing CASE has shown not to be NULL."""

    def variable(self) -> str:
        return f"v{next(self._numbers)}"

    def value(self, value: Any) -> Code:
        name = f"k{next(self._numbers)}"
        self.globals[name] = self._values[name] = value
        return NULL if value is None else Code(name, False)

    def code(self, term: Term, columns: ColumnCodes) -> Code:
        if family(term.type) is None:
            raise UnsupportedError(f"a value of the type {term.type}")
        if term.name == "column":
            if (found := columns[term.value]) is None:
                raise UnsupportedError("a column that is not computed")
            return Code(found.text, found.nullable and found.text not in self._present, found.indicates)
        before = len(self.fallbacks)
        try:
            code = self._compiled(term, columns)
        except UnsupportedError as reason:
            del self.fallbacks[before:]
            return self._in_duckdb(term, columns, str(reason))
        return Code(self.assigned[code.text], code.nullable) if code.text in self.assigned else code

    def _compiled(self, term: Term, columns: ColumnCodes) -> Code:
        name = term.name
        if name == "constant":
            return self.value(constant(term.value, term.type))
        if name == "case":
            return self._case(term, columns)
        if name in ("list_transform", "list_filter") and term.arguments[1].parameters == 1:
            return self._lambda(term, columns)
        if direct := self._direct(term):
            given = (self.code(part, columns).text for part in direct[1])
            return Code(f"({self.value(direct[0]).text}(context, {', '.join(given)}))")
        if function := self.database.functions.get(name):
            kinds = tuple(part.type for part in term.arguments)
            if (name, kinds) not in self._kernels:
                self._kernels[name, kinds] = self.value(for_one_row(function, kinds, self.database))
            given = (self.code(part, columns).text for part in term.arguments[function.hints :])
            return Code(f"({self._kernels[name, kinds].text}({', '.join(given)}))")
        if name == "cast" and term.arguments[0].name == "row" and types.parse(term.type).name == "STRUCT":
            return self._struct(term.arguments[0], term.type, columns)
        if name == "struct_pack":
            return self._struct(term, term.type, columns)
        parts = [self.code(part, columns) for part in term.arguments]
        if name in ("cast", "try_cast"):
            return self._cast(term, parts[0])
        if name in COMPARISONS:
            return self._compare(name, family(term.arguments[0].type), *parts)
        return self._with_nulls(term, parts) or self._by_rule(name, term, parts)

    def _with_nulls(self, term: Term, parts: list[Code]) -> Code | None:
        """The functions that may give a value for a NULL."""
        name, listed = term.name, "".join(f"{part.text}, " for part in parts)
        kinds = {family(part.type) for part in term.arguments} - {"null"}
        if name in ("is_null", "is_not_null"):
            return Code(f"({parts[0].text} is {'not ' if name == 'is_not_null' else ''}None)", False)
        if name in ("and", "or"):
            return self._and_or(name, parts)
        if name == "coalesce":
            return self._coalesce(parts)
        if name in ("least", "greatest") and kinds <= set(_ORDERED):
            return Code(f"(extreme({'min' if name == 'least' else 'max'}, ({listed})))")
        if name == "in" and kinds <= set(_ORDERED):
            return Code(f"(among({parts[0].text}, ({listed.removeprefix(parts[0].text + ', ')})))")
        if name == "concat" and kinds == {"text"}:
            return Code(f"(''.join(filter(None, ({listed}))))", False)
        if name == "list_value":
            return Code(f"([{listed}])", False)
        if name == "error":
            return Code("(undecided())")
        if name == "struct_extract" and term.arguments[1].type == "VARCHAR":
            return self._field(parts[0], term.arguments[0].type, self._values.get(parts[1].text, ""))
        return None

    def _and_or(self, name: str, parts: list[Code]) -> Code:
        if not any(part.nullable for part in parts):
            return Code(f"({f' {name} '.join(part.text for part in parts)})", False)
        named, decisive = [self._named(part) for part in parts], name == "or"
        decided = " or ".join(f"{first} is {decisive}" for first, _ in named)
        unknown = " or ".join(f"{again} is None" for _, again in named)
        return Code(f"({decisive} if {decided} else None if {unknown} else {not decisive})")

    def _coalesce(self, parts: list[Code]) -> Code:
        tried = "".join(f"{again} if {first} is not None else " for first, again in map(self._named, parts[:-1]))
        return Code(f"({tried}{parts[-1].text})", all(part.nullable for part in parts))

    def _field(self, struct: Code, type: str, name: str) -> Code:
        field = spelled_in((own for own, _ in types.parse(type).fields), name) or name
        return Code(self._strict("{0}[{1}]", [struct, self.value(field)]).text)

    def _by_rule(self, name: str, term: Term, parts: list[Code]) -> Code:
        kinds = tuple(family(part.type) or "" for part in term.arguments)
        rule = RULES.get((name, kinds))
        if rule and name in ONLY_WITH:
            at, pattern = ONLY_WITH[name]
            rule = rule if re.fullmatch(pattern, self._values.get(parts[at].text, "")) else None
        if rule is None:
            raise UnsupportedError(f"{name.partition(' ')[0]}({', '.join(part.type for part in term.arguments)})")
        if family(term.type) == "int" and (name in ("+", "-", "*", "//", "abs", "cast to int") and kinds != ("bool",)):
            (low, high), result = limits(term.type), self.variable()
            rule = f"{result} if {low} <= ({result} := ({rule})) < {high} else undecided()"
        if name == "/" and self._values.get(parts[1].text):
            rule = "{0} / {1}"
        if name in SECOND_MAY_BE_NULL:
            second = self.variable()
            rule = f"(lambda {second}, other: {rule.format('other', second)})({{1}}, {{0}})"
            parts = [parts[0], Code(f"({parts[1].text})", False)]
        code = self._strict(rule, parts)
        return Code(code.text) if name in MAY_GIVE_NULL else code

    def _strict(self, rule: str, parts: Sequence[Code]) -> Code:
        """NULL if any argument is. Each is computed once."""
        if NULL in parts:
            return NULL
        names, tests = [], []
        for at, part in enumerate(parts):
            is_simple = not part.nullable and (part.text.isidentifier() or rule.count(f"{{{at}}}") == 1)
            first, again = (part.text, part.text) if is_simple else self._named(part)
            names.append(again)
            if not is_simple:
                tests.append(f"({first} is None)")
        # With `|`, an argument that fails does so even beside a NULL, as in DuckDB.
        either = (" | " if any(":=" in test for test in tests[1:]) else " or ").join(tests)
        text = rule.format(*names)
        return Code(f"(None if {either} else {text})" if tests else f"({text})", any(part.nullable for part in parts))

    def _named(self, code: Code) -> tuple[str, str]:
        """Text for a value's first use, and for those after it."""
        if code.text.isidentifier():
            return code.text, code.text
        name = self.variable()
        return f"({name} := {code.text})", name

    def _cast(self, term: Term, part: Code) -> Code:
        given = term.arguments[0].type
        if given == term.type or part == NULL:
            return part
        if part.indicates and given == "BOOLEAN" and family(term.type) == "int":
            return Code(f"(1 if {part.text} else 0)", False, part.indicates)
        if part.text in self._values and not term.columns():
            return self._folded(term, part)
        return self._by_rule(f"cast to {family(term.type)}", term, [part])

    def _folded(self, term: Term, part: Code) -> Code:
        value = self._values[part.text]
        if type(value) is int and abs(value) < 2**31 and term.type in ("DOUBLE", "BIGINT", "INTEGER"):
            return self.value(float(value) if term.type == "DOUBLE" else value)
        sql = term_sql(term, lambda part: None)
        months = f"year({sql}) <> 0 OR month({sql}) <> 0" if term.type == "INTERVAL" else "false"
        try:
            [(value, has_months)] = self.database.rows(f"SELECT {sql}, {months}")
        except duckdb.Error:
            return Code("(undecided())")
        if has_months:
            raise UnsupportedError("an interval of months")
        return self.value(value)

    def _compare(self, name: str, kind: str | None, a: Code, b: Code) -> Code:
        if kind not in _ORDERED and not (kind in ("enum", "uuid") and name[0] in "=I") and kind != "interval":
            raise UnsupportedError(f"a comparison of {kind} values")
        known = self._values.get(b.text, math.nan)
        may_be_nan = kind in ("double", "float")
        if name == "IS NOT DISTINCT FROM" and kind in ("text", "int") and a.text.isidentifier() and known == known:
            return Code(f"({a.text} == {b.text})", False, (a.text, known))
        if name.startswith("IS"):
            sides = f"ranked({a.text})", f"ranked({b.text})"
            return Code(
                f"({(' == ' if 'NOT' in name else ' != ').join(sides if may_be_nan else (a.text, b.text))})", False
            )
        symbol = {"=": "==", "<>": "!="}.get(name, name)
        if may_be_nan and known != known:
            return self._strict(f"ranked({{0}}) {symbol} ranked({{1}})", [a, b])
        if may_be_nan and name in _OPPOSITE:
            return self._strict(f"not {{0}} {_OPPOSITE[name]} {{1}}", [a, b])
        return self._strict(f"{{0}} {symbol} {{1}}", [a, b])

    def _case(self, term: Term, columns: ColumnCodes) -> Code:
        outer, pieces, results = self._present, [], []
        for test, result in zip(term.arguments[:-1:2], term.arguments[1::2], strict=True):
            condition = self.code(test, columns).text
            if test.name in ("isfinite", "is_not_null") and test.arguments[0].name == "column":
                self._present = outer | {self.code(test.arguments[0], columns).text}
            try:
                results.append(self.code(result, columns))
            finally:
                self._present = outer
            pieces.append(f"{results[-1].text} if {condition} else ")
        results.append(self.code(term.arguments[-1], columns))
        return Code(f"({''.join(pieces)}{results[-1].text})", any(result.nullable for result in results))

    def _lambda(self, term: Term, columns: ColumnCodes) -> Code:
        values, function, *captured = term.arguments
        if not all(part.name == "column" for part in captured):
            raise UnsupportedError("a lambda over computed values")
        item = self.variable()
        body = self.code(function.value, [Code(item), *(self.code(part, columns) for part in captured)])
        walk = "map" if term.name == "list_transform" else "filter"
        escaped = body.text.replace("{", "{{").replace("}", "}}")
        return self._strict(f"list({walk}(lambda {item}: {escaped}, {{0}}))", [self.code(values, columns)])

    def _struct(self, term: Term, type: str, columns: ColumnCodes) -> Code:
        fields = types.parse(type).fields
        pairs = (
            f"{self.value(name).text}: {self.code(Term('cast', str(wanted), [part]), columns).text}"
            for (name, wanted), part in zip(fields, term.arguments, strict=True)
        )
        return Code(f"({{{', '.join(pairs)}}})", False)

    def _in_duckdb(self, term: Term, columns: ColumnCodes, reason: str) -> Code:
        """One function in DuckDB, on arguments that are still computed here."""
        parts: list[str] = []

        def given(part: Term) -> str | None:
            # A timedelta forgets whether it was days or hours. TRY must see its argument fail.
            is_inside = family(part.type) in (None, "interval") or term.name == "try" or not part.columns()
            if is_inside and part.name != "column":
                return None
            if part.type == "INTERVAL":
                raise UnsupportedError(reason)
            parts.append(self.code(part, columns).text)
            return f"CAST(${len(parts)} AS {part.type})"

        if term.type == "INTERVAL" or self._direct(term) or term.reads_other_rows:
            raise UnsupportedError(reason)
        query = f"SELECT {term_sql(term, given)}"
        self.fallbacks.append(f"{reason} has no compiled form")
        return Code(f"({self.value(_asker(self.database.connection.cursor(), query)).text}({', '.join(parts)}))")


def _asker(cursor: duckdb.DuckDBPyConnection, query: str) -> Callable[..., Any]:
    lock = threading.Lock()

    def ask(*values: Any) -> Any:
        if any(value != value or (isinstance(value, dt.date) and value.year in (1, 9999)) for value in values):
            runtime.undecided()  # as a parameter, NaN would become NULL
        try:
            with lock:
                [(result,)] = cursor.execute(query, values).fetchall()
        except duckdb.Error:  # in the whole query, this term may never be reached
            runtime.undecided()
        return runtime.undecided() if isinstance(result, dt.date) and result.year in (1, 9999) else result

    return ask
