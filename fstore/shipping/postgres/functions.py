"""DuckDB's functions as PostgreSQL's. Each is tested to agree, on NaN, infinities and awkward text too."""

from collections.abc import Sequence

from fstore.api import types
from fstore.shipping.postgres.values import DOUBLE

_MOST_REPEATED = 200
"""A longer argument is named in a subquery before a template repeats it."""
_INF, _NAN = f"'Infinity'::{DOUBLE}", f"'NaN'::{DOUBLE}"
_SPACES = "' \u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000'"
_HALF_AWAY = "(trunc({0}) + CASE WHEN abs({0} - trunc({0})) >= 0.5 THEN sign({0}) ELSE 0 END)"
_MICROS = "CAST(EXTRACT(epoch FROM {0}) * 1000000 AS bigint)"
_LENGTH = "CAST(CASE WHEN abs({1}) > 1e9 THEN sign({1}) * 1e9 ELSE {1} END AS integer)"
"""PostgreSQL takes a length as 32 bits, and no text of its own is longer than this."""
_PARTS = {
    **{part: part for part in ("year", "quarter", "month", "week", "day", "hour", "minute", "isodow", "isoyear")},
    "dayofweek": "dow",
    "weekday": "dow",
    "dayofmonth": "day",
    "dayofyear": "doy",
    "weekofyear": "week",
}
ON_ANYTHING = {
    **{symbol: f"({{0}} {symbol} {{1}})" for symbol in ("=", "<>", "<", ">", "<=", ">=")},
    **{words: f"({{0}} {words} {{1}})" for words in ("IS DISTINCT FROM", "IS NOT DISTINCT FROM")},
    "not": "(NOT {0})",
    "is_null": "({0} IS NULL)",
    "is_not_null": "({0} IS NOT NULL)",
}
BY_SIGNATURE = {
    # By the families of the arguments: b(oolean), i(nteger), n(umeric), f(loat), t(ext), d(ate), s(tamp), v(interval).
    # A l(ist) may be followed by ?, for an item.
    **{(symbol, pair): f"({{0}} {symbol} {{1}})" for symbol in "+-*" for pair in ("ii", "nn", "ff")},
    **{(symbol, pair): f"({{0}} {symbol} {{1}})" for symbol in "+-" for pair in ("sv", "dv", "di", "vv")},
    **{(name, one): f"{name}({{0}})" for name in ("abs", "floor", "ceil", "trunc") for one in "nf"},
    **{("-", one): "(- {0})" for one in "infv"},
    **{(name, "s"): f"CAST(EXTRACT({part} FROM {{0}}) AS bigint)" for name, part in _PARTS.items()},
    **{(name, "d"): f"CAST(EXTRACT({part} FROM {{0}}::timestamp) AS bigint)" for name, part in _PARTS.items()},
    **{(name, "f"): f"{name}({{0}})" for name in ("atan", "tanh", "degrees", "radians", "cbrt")},
    **{
        (name, "f"): f"CASE WHEN abs({{0}}) = {_INF} THEN {_NAN} ELSE {name}({{0}}) END"
        for name in ("sin", "cos", "tan")
    },
    **{
        (name, "f"): f"CASE WHEN {{0}} = 0 THEN -{_INF} WHEN {{0}} < 0 THEN {_NAN} ELSE {call} END"
        for name, call in {"ln": "ln({0})", "log": "log({0})", "log10": "log({0})", "log2": "ln({0}) / ln(2)"}.items()
    },
    **{
        (name, "ff"): f"CASE WHEN {{0}} = 0 AND {{1}} < 0 THEN power(replace({{0}}::text, '0', 'Infinity')::{DOUBLE}, "
        f"CASE WHEN {{1}} = trunc({{1}}) THEN -{{1}} ELSE 2 END) "
        f"WHEN {{0}} < 0 AND {{1}} <> trunc({{1}}) THEN "
        f"CASE WHEN {{0}} = -{_INF} THEN power({_INF}, {{1}}) ELSE {_NAN} END ELSE power({{0}}, {{1}}) END"
        for name in ("pow", "power", "**", "^")
    },
    **{("isfinite", one): "isfinite({0})" for one in "ds"},
    **{("epoch_us", one): f"CASE WHEN isfinite({{0}}) THEN {_MICROS} END" for one in "ds"},
    **{("epoch", one): f"CASE WHEN isfinite({{0}}) THEN EXTRACT(epoch FROM {{0}})::{DOUBLE} END" for one in "ds"},
    **{("dayname", one): "to_char({0}::timestamp, 'FMDay')" for one in "ds"},
    **{("monthname", one): "to_char({0}::timestamp, 'FMMonth')" for one in "ds"},
    **{(f"to_{unit}s", "i"): f"({{0}} * INTERVAL '1 {unit}')" for unit in ("year", "month", "day", "hour", "minute")},
    **{(name, "tt"): "starts_with({0}, {1})" for name in ("starts_with", "prefix")},
    **{(name, "tt"): "(right({0}, length({1})) = {1})" for name in ("ends_with", "suffix")},
    **{(name, "tt"): "CAST(strpos({0}, {1}) AS bigint)" for name in ("strpos", "instr", "position")},
    **{(name, "t"): "CAST(length({0}) AS bigint)" for name in ("length", "len")},
    **{(name, "ti"): f"{name}({{0}}, {_LENGTH})" for name in ("left", "right")},
    **{(name, "t"): f"{own}({{0}}, {_SPACES})" for name, own in (("trim", "btrim"), ("ltrim",) * 2, ("rtrim",) * 2)},
    # PostgreSQL stops at a zero, where DuckDB gives an infinity of the zero's sign, or NaN.
    (
        "/",
        "ff",
    ): f"CASE WHEN {{1}} = 0 THEN {{0}} * replace({{1}}::text, '0', 'Infinity')::{DOUBLE} ELSE {{0}} / {{1}} END",
    ("//", "ii"): "div({0}, {1})",
    ("%", "ii"): "mod({0}, {1})",
    ("%", "nn"): "mod({0}, {1})",
    ("-", "dd"): "({0} - {1})",
    ("abs", "i"): "abs({0})",
    ("sign", "i"): "sign({0})",
    ("sign", "f"): f"CASE WHEN {{0}} = {_NAN} THEN 0 ELSE sign({{0}}) END",
    ("round", "f"): _HALF_AWAY,
    ("round", "n"): "round({0})",
    ("round", "ni"): "round({0}, {1})",
    ("sqrt", "f"): f"CASE WHEN {{0}} < 0 THEN {_NAN} ELSE sqrt({{0}}) END",
    ("exp", "f"): f"CASE WHEN {{0}} < -745.13 THEN 0 WHEN {{0}} > 709.7827 THEN {{0}} * {_INF} ELSE exp({{0}}) END",
    ("atan2", "ff"): "atan2({0}, {1})",
    ("pi", ""): "pi()",
    ("isfinite", "f"): f"(abs({{0}}) < {_INF})",  # NaN sorts above infinity in both databases
    ("isinf", "f"): f"(abs({{0}}) = {_INF})",
    ("isnan", "f"): f"({{0}} = {_NAN})",
    ("contains", "tt"): "(strpos({0}, {1}) > 0)",
    ("||", "tt"): "({0} || {1})",
    ("~~", "tt"): "({0} LIKE {1} ESCAPE '')",
    ("!~~", "tt"): "({0} NOT LIKE {1} ESCAPE '')",
    ("replace", "ttt"): "replace({0}, {1}, {2})",
    ("list_position", "l?"): "array_position({0}, {1})",
    (
        "list_contains",
        "l?",
    ): "CASE WHEN {0} IS NOT NULL AND {1} IS NOT NULL THEN array_position({0}, {1}) IS NOT NULL END",
    ("md5", "t"): "md5({0})",
    ("second", "s"): "CAST(floor(EXTRACT(second FROM {0})) AS bigint)",
    ("make_date", "iii"): "make_date({0}::integer, {1}::integer, {2}::integer)",
    ("make_timestamp", "i"): "(TIMESTAMP '1970-01-01' + ({0} || ' microseconds')::interval)",
}
RETYPED = {"//", "%", "sign", "floor", "ceil", "trunc", "round", "/", "-"}
"""Those whose result may have another type in PostgreSQL."""


def rounding(digits: int) -> str:
    """A template that rounds a double by its exact value, as DuckDB does. It holds for up to 11 digits.

    The scaled value may itself have been rounded onto a half. Dekker's exact product tells from which side.
    """
    scale, x = f"'1e{digits}'::{DOUBLE}", "abs({0})"
    high, scaled = f"({x} * 134217729 - ({x} * 134217729 - {x}))", f"({x} * {scale})"
    beyond = f"({scaled} - floor({scaled}), {high} * {scale} - {scaled} + ({x} - {high}) * {scale}) >= (0.5, 0)"
    rounded = f"sign({{0}}) * (floor({scaled}) + CAST({beyond} AS integer)) / {scale}"
    return f"CASE WHEN {x} < 2 ^ 52 / {scale} THEN {rounded} ELSE {{0}} END"


def family(type: str) -> str:
    if types.is_numeric(type):
        return "i" if types.is_integer(type) else "f" if types.is_float(type) else "n"
    if types.is_list(type):
        return "l"
    if types.is_moment(type):
        return "d" if type == "DATE" else "s"
    return "t" if types.is_text(type) else {"BOOLEAN": "b", "INTERVAL": "v"}.get(type, "?")


def filled(template: str, parts: Sequence[str]) -> str:
    long = [at for at, part in enumerate(parts) if len(part) > _MOST_REPEATED and template.count(f"{{{at}}}") > 1]
    body = template.format(*(f"a{at}" if at in long else part for at, part in enumerate(parts)))
    if not long:
        return body
    return f"(SELECT {body} FROM (SELECT {', '.join(f'{parts[at]} AS a{at}' for at in long)} OFFSET 0) AS once)"
