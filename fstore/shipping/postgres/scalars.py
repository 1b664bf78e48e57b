"""Scalar expressions."""

from collections.abc import Callable, Sequence
from functools import cached_property

from fstore.api import types
from fstore.api.quoting import literal
from fstore.engine.database import Database
from fstore.plan import Sort, Term, UnsupportedError
from fstore.shipping.postgres import values
from fstore.shipping.postgres.functions import BY_SIGNATURE, ON_ANYTHING, RETYPED, family, filled, rounding
from fstore.shipping.postgres.values import type_of

_ORDERING = ("<", ">", "<=", ">=", "least", "greatest")
_UNITS = {"year": 0, "quarter": 0, "month": 0, "week": 0, "day": 86400, "hour": 3600, "minute": 60, "second": 1}
"""What times are cut to, and the seconds in each that has a fixed length."""


class Scalars:
    """Spells terms. `column` gives the SQL for a column by its place."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.column: Callable[[int], str] = "c{}".format

    def sql(self, term: Term) -> str:
        if term.name == "column":
            return self.column(term.value)
        if term.name == "constant":
            return values.constant(term.value, term.type)
        if term.name in ("cast", "try_cast"):
            return self._folded(term) or self._from_hex(term) or values.cast(self.sql(term.arguments[0]), term)
        if term.name == "error":
            return values.failure(self._message(term.arguments[0]))
        if term.name in ("list_transform", "list_filter", "list_sort"):
            return self._over_items(term)
        return self._function(term)

    def _function(self, term: Term) -> str:
        spell = self.ordered if term.name in _ORDERING else self.sql
        parts = [spell(argument) for argument in term.arguments]
        if sql := self._variadic(term, parts):
            return sql
        signature = "".join(family(argument.type) for argument in term.arguments)
        signature = "l?" if signature.startswith("l") and len(signature) == 2 else signature
        if sql := self._with_constant(term, signature, parts):
            return sql
        if not (template := ON_ANYTHING.get(term.name) or BY_SIGNATURE.get((term.name, signature))):
            raise UnsupportedError(f"{term.name}({', '.join(argument.type for argument in term.arguments)})")
        sql = filled(template, parts)
        is_settled = term.type == "DOUBLE" or (term.name == "-" and signature != "dd")
        return f"CAST({sql} AS {type_of(term.type)})" if term.name in RETYPED and not is_settled else sql

    def ordered(self, term: Term) -> str:
        """A value that is to be compared for order. DuckDB orders text by its bytes."""
        if types.is_enum(term.type) or types.is_list(term.type):
            raise UnsupportedError(f"the order of values of the type {term.type}")
        return f'({self.sql(term)} COLLATE "C")' if term.type == "VARCHAR" else self.sql(term)

    def order_by(self, order: Sequence[Sort]) -> str:
        keys = [f"{self.ordered(sort.term)} {sort.direction}" for sort in order if sort.term.columns()]
        return f" ORDER BY {', '.join(keys)}" if keys else ""

    def _variadic(self, term: Term, parts: Sequence[str]) -> str | None:
        match term.name:
            case "and" | "or":
                return f"({f' {term.name.upper()} '.join(parts)})"
            case "case":
                cases = "".join(
                    f" WHEN {test} THEN {value}" for test, value in zip(parts[:-1:2], parts[1::2], strict=True)
                )
                return f"CASE{cases}{'' if parts[-1].startswith('NULL::') else f' ELSE {parts[-1]}'} END"
            case "in" | "not_in":
                return f"({parts[0]} {term.name.replace('_', ' ').upper()} ({', '.join(parts[1:])}))"
            case "coalesce" | "least" | "greatest":
                return f"{term.name}({', '.join(parts)})"
            case "list_value" | "array_value":
                return f"ARRAY[{', '.join(parts)}]::{type_of(term.type)}"
            case "concat" | "concat_ws" if all(types.is_text(argument.type) for argument in term.arguments):
                return f"{term.name}({', '.join(parts)})"
        return None

    def _message(self, term: Term) -> str:
        """Text that is only shown, so that PostgreSQL may spell its values in its own way."""
        if term.name == "concat":
            return f"concat({', '.join(map(self._message, term.arguments))})"
        return f"{self.sql(term.arguments[0])}::text" if term.name == "cast" else self.sql(term)

    def _over_items(self, term: Term) -> str:
        listed, *rest = term.arguments
        is_distinct = term.name == "list_sort" and listed.name == "list_distinct"  # alone, its order is arbitrary
        whole = self.sql(listed.arguments[0] if is_distinct else listed)
        outer, given = self.column, ["u.v", *map(self.sql, rest[1:])]
        self.column = given.__getitem__
        try:
            if term.name == "list_sort" and not rest:
                item = "DISTINCT " * is_distinct + self.ordered(Term("column", types.item_of(listed.type), value=0))
                end = " WHERE u.v IS NOT NULL" * is_distinct + " ORDER BY 1"
            elif rest[0].parameters != 1 or any(t.name == "lambda" for t in rest[0].value.walk()):
                raise UnsupportedError(f"this form of {term.name}")
            elif term.name == "list_filter":
                item, end = "u.v", f" WHERE {self.sql(rest[0].value)} ORDER BY u.n"
            else:
                item, end = self.sql(rest[0].value), " ORDER BY u.n"
        finally:
            self.column = outer
        made = f"ARRAY(SELECT {item} FROM unnest(whole.items) WITH ORDINALITY AS u(v, n){end})"
        return f"(SELECT {made} FROM (SELECT {whole} AS items OFFSET 0) AS whole WHERE whole.items IS NOT NULL)"

    def _from_hex(self, term: Term) -> str | None:
        """`CAST('0x' || digits AS BIGINT)`."""
        [text] = term.arguments
        if (term.name, term.type, text.name) != ("cast", "BIGINT", "||") or _constant(text.arguments[0]) != "0x":
            return None
        return f"('x' || lpad({self.sql(text.arguments[1])}, 16, '0'))::bit(64)::bigint"

    def _with_constant(self, term: Term, signature: str, parts: Sequence[str]) -> str | None:
        """The functions whose form depends on a constant argument."""
        given = [_constant(argument) for argument in term.arguments]
        match term.name, signature:
            case "/", "ff" if given[1]:
                return f"({parts[0]} / {parts[1]})"
            case "round", "fi" if isinstance(given[1], int) and 0 <= given[1] <= 11 and term.type == "DOUBLE":
                return filled(rounding(given[1]), parts[:1])
            case "date_trunc", "ts" | "td" if given[0] in _UNITS:
                return f"date_trunc({parts[0]}, {parts[1]}::timestamp)"
            case "date_diff" | "datediff", "tss" | "tdd" if _UNITS.get(str(given[0])):
                start, end = (f"date_trunc({parts[0]}, {part}::timestamp)" for part in parts[1:])
                return f"CAST(EXTRACT(epoch FROM {end} - {start}) / {_UNITS[str(given[0])]} AS bigint)"
            case "substring" | "substr", "ti" | "tii" if all(isinstance(n, int) and n > 0 for n in given[1:]):
                return f"substr({parts[0]}, {', '.join(str(min(int(str(n)), 10**9)) for n in given[1:])})"
            case "list_contains", "l?" if term.arguments[1].type == "NULL" or parts[1].startswith("NULL::"):
                raise UnsupportedError("list_contains of a constant NULL")
            case "string_split", "tt" if given[1]:
                return filled("CASE WHEN {0} = '' THEN ARRAY[''] ELSE string_to_array({0}, {1}) END", parts)
            case "lower" | "upper", "t":
                ascii = f'{term.name}({{0}} COLLATE "C")'
                other = f"translate({ascii}, {self._letters[term.name]})"
                return filled(f"CASE WHEN octet_length({{0}}) = length({{0}}) THEN {ascii} ELSE {other} END", parts)
        return None

    @cached_property
    def _letters(self) -> dict[str, str]:
        """How DuckDB changes the case of letters beyond ASCII, which in PostgreSQL would depend on the locale."""
        letters = "SELECT TRY(chr(range::INTEGER)) AS c FROM range(128, 131072) WHERE range NOT BETWEEN 55296 AND 57343"
        both = "string_agg(c, '' ORDER BY c), string_agg({0}(c), '' ORDER BY c)"
        query = f"SELECT {both} FROM ({letters}) WHERE c <> {{0}}(c)"
        return {
            name: ", ".join(map(values.string, self.database.rows(query.format(name))[0]))
            for name in ("lower", "upper")
        }

    def _folded(self, term: Term) -> str | None:
        """A cast of a constant, done by DuckDB."""
        [given] = term.arguments
        if (
            given.name != "constant"
            or types.is_nested(term.type)
            or types.parse(term.type).holds("ENUM", "BLOB", "INTERVAL")
        ):
            return self._interval(given) if given.name == "constant" and term.type == "INTERVAL" else None
        is_widened = types.is_integer(given.type) and term.type in ("BIGINT", "HUGEINT", "DOUBLE")
        if given.value is None or given.type == term.type or is_widened:
            return values.constant(given.value, term.type)
        if given.type != "VARCHAR" and not types.is_numeric(given.type):
            return None
        value = f"{term.name}(CAST({literal(given.value)} AS {given.type}) AS {term.type})"
        value = f"CAST({value} AS TIMESTAMP)" if term.type == values.ZONED else value
        return values.constant(self.database.rows(f"SELECT CAST({value} AS VARCHAR)")[0][0], term.type)

    def _interval(self, given: Term) -> str | None:
        if given.type != "VARCHAR" or given.value is None:
            return None
        parts = "year(v) * 12 + month(v), day(v), (hour(v) * 60 + minute(v)) * 60000000 + microsecond(v)"
        [row] = self.database.rows(f"SELECT {parts} FROM (SELECT CAST({literal(given.value)} AS INTERVAL) AS v)")
        return values.constant(dict(zip(("months", "days", "micros"), row, strict=True)), "INTERVAL")


def _constant(term: Term) -> object:
    """A number or text that is known now, or else None."""
    if term.name == "cast" and types.is_integer(term.arguments[0].type) and term.type in ("BIGINT", "DOUBLE"):
        return _constant(term.arguments[0])
    return term.value if term.name == "constant" else None
