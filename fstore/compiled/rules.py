"""The functions that are compiled. The differential test holds each entry to DuckDB.

A rule is Python text over its arguments, none of which is NULL. It may use `runtime`, `math`, `dt` and `hashlib`.
"""

import unicodedata
from itertools import product

from fstore.api import types

_FAMILIES = {"VARCHAR": "text", "BOOLEAN": "bool", "TIMESTAMP WITH TIME ZONE": "zoned"}
_PLAIN = ("DOUBLE", "FLOAT", "DATE", "TIMESTAMP", "INTERVAL", "BLOB", "UUID", "TIME", "NULL")
_MOMENT = "date|timestamp|zoned"

RULES: dict[tuple[str, tuple[str, ...]], str] = {}
"""By a function's name and the families of its arguments. A cast is named `cast to` and a family."""
MAY_GIVE_NULL = {"list_extract", "array_extract", "list_contains"}
SECOND_MAY_BE_NULL = {"list_contains", "string_split", "str_split", "split"}
"""The exceptions, whose rules see a NULL second argument."""
_UNITS = "year|month|day|hour|minute|second"
ONLY_WITH = {
    "date_diff": (0, _UNITS),
    "datediff": (0, _UNITS),
    "date_trunc": (0, _UNITS),
    "regexp_extract_all": (1, r"\[\\pL(\\p[MN]|\w)*\](\+|\{[1-9],\})"),
}
"""The functions whose rules hold only if the argument at a place is a constant that matches a pattern."""
HELPERS = {
    "normalize": unicodedata.normalize,
    "DAYS": ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"),
}


def family(type: str) -> str | None:
    """The kind of Python value that holds a type. None if none holds it exactly."""
    parsed = types.parse(type)
    if types.is_list(type):
        inner = family(parsed.item.text)
        return inner and (f"{inner}s" if parsed.name == "LIST" else "array")
    if parsed.name in ("STRUCT", "TUPLE"):
        is_exact = not any(types.has_nanoseconds(part.name) for part in parsed.walk())
        return "struct" if is_exact and not parsed.holds("INTERVAL", "MAP", "UNION") else None
    if types.is_integer(type):
        return "int"
    if parsed.name in ("DECIMAL", "ENUM"):
        return parsed.name.lower()
    return type.lower() if type in _PLAIN else _FAMILIES.get(type)


def limits(type: str) -> tuple[int, int]:
    """The least integer of a type, and the first that is too large."""
    return types.parse(type).limits


def _add(arguments: str, rules: dict[str, str]) -> None:
    for families in product(*(choice.split("|") for choice in arguments.split())):
        RULES.update({(name, families): text for names, text in rules.items() for name in names.split(", ")})


_add("int|double", {"-": "-{0}", "abs": "abs({0})", "sign": "({0} > 0) - ({0} < 0)"})
_ARITHMETIC = {"+": "{0} + {1}", "-": "{0} - {1}", "*": "{0} * {1}"}
_add("int int", _ARITHMETIC | {"//": "quotient({0}, {1})", "%": "remainder({0}, {1})"})
_add("double double", _ARITHMETIC | {"/": "{0} / {1} if {1} else divide({0}, {1})", "%": "math.fmod({0}, {1})"})
_add("double double", {"pow, power, **, ^": "math.pow({0}, {1})", "atan2": "math.atan2({0}, {1})"})
_add("double", {name: f"math.{name}({{0}})" for name in ("sqrt", "exp", "log2", "log10", "sin", "cos", "tan", "tanh")})
_add("double", {name: f"math.{name}({{0}})" for name in ("asin", "acos", "atan", "radians", "degrees")})
_add("double", {name: f"whole(math.{name})({{0}})" for name in ("floor", "ceil", "trunc")})
_add("double", {"ln": "math.log({0})", "log": "math.log10({0})", "round": "rounded({0})"})
_add("double int", {"round": "rounded({0}, {1})"})
_add("double|float", {"isfinite": "isfinite({0})", "isnan": "{0} != {0}", "isinf": "math.isinf({0})"})
_add("bool", {"not": "not {0}", "cast to int": "1 if {0} else 0", "cast to double": "1.0 if {0} else 0.0"})
_add("bool", {"cast to text": "'true' if {0} else 'false'"})
_add("int", {"cast to int": "{0}", "cast to text": "str({0})", "cast to bool": "{0} != 0"})
_add("int", {"cast to double": "float({0}) if abs({0}) < 2**63 else undecided()"})
_add("decimal", {"cast to double": "float({0}) if len({0}.as_tuple().digits) < 16 else undecided()"})
_add("double", {"cast to int": "round({0})", "cast to float": "single({0})", "cast to bool": "{0} != 0"})
_add("float", {"cast to double": "{0}"})
_add("enum", {"cast to text": "{0}"})

_add("text", {"lower, lcase": "ascii_only({0}).lower()", "upper, ucase": "ascii_only({0}).upper()"})
_add("text", {name: f"ascii_only({{0}}).{name[:-4]}strip(' ')" for name in ("trim", "ltrim", "rtrim")})
_add("text", {"length, len": "len({0})", "md5": "hashlib.md5({0}.encode()).hexdigest()"})
_add("text", {"nfc_normalize": "normalize('NFC', {0})"})
_add("text", {"cast to int": "integer({0})"})
_add("text text", {"||": "{0} + {1}", "contains": "{1} in {0}", "strpos, instr, position": "{0}.find({1}) + 1"})
_add("text text", {"starts_with, prefix": "{0}.startswith({1})", "ends_with, suffix": "{0}.endswith({1})"})
_add("text text", {"string_split, str_split, split": "[{0}] if {1} is None else {0}.split({1})"})
_add("text text", {"~~": "like({0}, {1})", "!~~": "not like({0}, {1})"})
_add("text text", {"regexp_extract_all": "words({0}, {1})"})
_add("text text text", {"replace": "{0}.replace({1}, {2}) if {1} else {0}"})
_add("text text int", {"split_part": "item({0}.split({1}), {2}) or ''"})
_add("text int", {"substr, substring": "substring({0}, {1})", "left": "substring({0}, 1, {1})"})
_add("text int", {"right": "{0}[-{1}:] if 0 < {1} < 2**31 else undecided()"})
_add("text int int", {"substr, substring": "substring({0}, {1}, {2})"})

_LISTS = "ints|doubles|texts|bools"
_add(_LISTS, {"len, length, array_length": "len({0})"})
_add(f"{_LISTS} int", {"list_extract, array_extract": "item({0}, {1})"})
for _kind in ("int", "text"):
    _add(f"{_kind}s {_kind}", {"list_contains": "(None if {0} else False) if {1} is None else {1} in {0}"})

_PARTS = {name: f"naive({{0}}).{name}" for name in ("year", "month", "day", "hour", "minute", "second")}
_add(_MOMENT, _PARTS | {"dayofmonth": _PARTS["day"], "quarter": "(naive({0}).month + 2) // 3"})
_add(_MOMENT, {"isodow": "naive({0}).isoweekday()", "dayofweek, weekday": "naive({0}).isoweekday() % 7"})
_add(_MOMENT, {"dayofyear": "naive({0}).timetuple().tm_yday", "week, weekofyear": "naive({0}).isocalendar().week"})
_add(_MOMENT, {"dayname": "DAYS[naive({0}).weekday()]", "isfinite": "bool(naive({0}))"})
_add(_MOMENT, {"epoch_us": "microseconds({0})", "epoch": "microseconds({0}) / 1e6"})
_add(_MOMENT, {"epoch_ns": "microseconds({0}) * 1000 if 1678 <= naive({0}).year <= 2261 else undecided()"})
_add(_MOMENT, {"cast to date": "naive({0}).date()", "cast to timestamp": "naive({0})"})
_add(_MOMENT, {"cast to zoned": "naive({0}).replace(tzinfo=dt.UTC)"})
_add("int int int", {"make_date": "dt.date({0}, {1}, {2})"})
_add("int", {f"to_{unit}": f"dt.timedelta({unit}={{0}})" for unit in ("days", "hours", "minutes")})
_add("interval", {"epoch": "{0}.total_seconds()"})
_add("date int", {"+": "naive({0}).date() + dt.timedelta({1})", "-": "naive({0}).date() - dt.timedelta({1})"})
_add("date date", {"-": "(naive({0}) - naive({1})).days"})
_add("date|timestamp interval", {"+": "naive({0}) + {1}", "-": "naive({0}) - {1}"})
_add("zoned interval", {sign: f"(naive({{0}}) {sign} {{1}}).replace(tzinfo=dt.UTC)" for sign in "+-"})
_add("text date|timestamp", {"date_trunc": "date_trunc({0}, {1})"})
_add("text zoned", {"date_trunc": "date_trunc({0}, {1}).replace(tzinfo=dt.UTC)"})
for _kind in ("timestamp", "zoned"):
    _add(f"{_kind} {_kind}", {"-": "naive({0}) - naive({1})"})
for _kind in ("date", "timestamp", "zoned"):
    _add(f"text {_kind} {_kind}", {"date_diff, datediff": "date_diff({0}, {1}, {2})"})
