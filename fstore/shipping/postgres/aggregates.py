"""Aggregates and window functions."""

from dataclasses import dataclass

from fstore.api import types
from fstore.plan import Frame, Term, UnsupportedError
from fstore.shipping.postgres.scalars import Scalars
from fstore.shipping.postgres.values import DOUBLE, type_of

_ON_ANYTHING = ("count", "row_number", "rank", "dense_rank", "percent_rank", "cume_dist", "first_value", "last_value")
_ON_NUMBERS = {
    **{name: name for name in ("sum", "avg", "stddev_pop", "stddev_samp", "var_pop", "var_samp")},
    **{name: name for name in ("covar_pop", "covar_samp")},
    "mean": "avg",
    "stddev": "stddev_samp",
    "variance": "var_samp",
}
_FIRST = ("first", "arbitrary")
_BY_PLACE = ("lag", "lead", "ntile", "first_value", "last_value", "nth_value")


def aggregate(term: Term, scalars: Scalars) -> str:
    """An aggregate or a window function, of DuckDB's type."""
    if term.frame and (term.frame.argument_order or (not term.order and _needs_order(term, term.frame))):
        raise UnsupportedError(f"{term.name} in a window with no ORDER BY of its own")
    call = _Call(term, scalars, _over(term, term.frame, scalars) if term.frame else "")
    if is_digest(term):
        return call(term.name, f"md5(ROW({', '.join(map(scalars.sql, term.arguments[0].arguments))})::text)")
    parts = [scalars.sql(argument) for argument in term.arguments]
    if term.frame and term.frame.ignores_nulls:
        return _ignoring_nulls(term, parts, call)
    if sql := _of_the_same_type(term, parts, call):
        return sql
    if sql := _of_another_type(term, parts, call):
        return f"CAST({sql} AS {type_of(term.type)})"
    raise UnsupportedError(f"{term.name}({', '.join(argument.type for argument in term.arguments)})")


@dataclass(frozen=True)
class _Call:
    """Spells a PostgreSQL function with a term's DISTINCT, FILTER and OVER."""

    term: Term
    scalars: Scalars
    over: str

    def __call__(self, function: str, *arguments: str, where: str | None = None, ordered: bool = False) -> str:
        term = self.term
        if term.is_distinct and self.over:
            raise UnsupportedError("DISTINCT in a window")
        if term.is_distinct and ordered and term.order:
            raise UnsupportedError(f"{term.name} with both DISTINCT and ORDER BY")
        order = self.scalars.order_by(term.order) if ordered and not self.over else ""
        conditions = filter(None, [self.scalars.sql(term.filter) if term.filter else None, where])
        kept = f" FILTER (WHERE {both})" if (both := " AND ".join(conditions)) else ""
        return f"{function}({'DISTINCT ' if term.is_distinct else ''}{', '.join(arguments)}{order}){kept}{self.over}"


def _first_type(term: Term) -> str:
    return term.arguments[0].type if term.arguments else ""


def _ignoring_nulls(term: Term, parts: list[str], call: _Call) -> str:
    if term.name not in ("first_value", "last_value") or types.is_list(_first_type(term)):
        raise UnsupportedError(f"{term.name} with IGNORE NULLS")
    found = call("array_agg", *parts, where=f"{parts[0]} IS NOT NULL")
    return f"({found})[{1 if term.name == 'first_value' else call('count', *parts)}]"


def _of_the_same_type(term: Term, parts: list[str], call: _Call) -> str | None:
    """The functions to which PostgreSQL gives the type that DuckDB does."""
    name, first = term.name, _first_type(term)
    if name == "count_star" or (name == "count" and not parts):
        return call("count", "*")
    if name in _ON_ANYTHING or name in ("bool_and", "bool_or", "rank_dense"):
        return call(name.replace("rank_dense", "dense_rank"), *parts)
    if name in ("min", "max") and len(parts) == 1 and first not in ("UUID", "BLOB"):
        function = {"min": "bool_and", "max": "bool_or"}[name] if first == "BOOLEAN" else name
        return call(function, call.scalars.ordered(term.arguments[0]))
    if name in _FIRST and not types.is_list(first):
        return f"({call('array_agg', *parts, ordered=True)})[1]"
    if term.frame:
        return None
    if name == "string_agg" and term.order:
        return call(name, parts[0], parts[1] if len(parts) > 1 else "','", ordered=True)
    if name == "median" and term.type == "DOUBLE" and not term.is_distinct:
        return call("percentile_cont(0.5) WITHIN GROUP ", f"ORDER BY {parts[0]}")
    return None


def _of_another_type(term: Term, parts: list[str], call: _Call) -> str | None:
    name, first = term.name, _first_type(term)
    if name in ("lag", "lead", "nth_value", "ntile"):
        at = int(name != "ntile")
        if name == "nth_value":  # DuckDB gives NULL for a place before the first, where PostgreSQL stops
            parts = [parts[0], f"CASE WHEN {parts[1]} > 0 THEN {parts[1]} END"]
        return call(name, *(f"CAST({part} AS integer)" if index == at else part for index, part in enumerate(parts)))
    if name in _ON_NUMBERS and all(types.is_numeric(argument.type) for argument in term.arguments):
        return call(_ON_NUMBERS[name], *(f"CAST({part} AS {DOUBLE})" if first == "FLOAT" else part for part in parts))
    if name in ("count_if", "sum") and first == "BOOLEAN":
        return call("sum", f"CAST({parts[0]} AS integer)")
    return None


def is_digest(term: Term) -> bool:
    """Whether it is `min(hash(...))` or `max(...)`. Comparing the two tells if a group's rows differ, with any hash."""
    return term.name in ("min", "max") and [argument.name for argument in term.arguments] == ["hash"]


def takes_any_row(term: Term) -> bool:
    return term.name in _FIRST and not term.order


def _needs_order(term: Term, frame: Frame) -> bool:
    bounds = (frame.start, frame.end)
    return term.name in (*_BY_PLACE, *_FIRST) or (
        term.name != "row_number" and any(bound.endswith("_ROWS") for bound in bounds)
    )


def _over(term: Term, frame: Frame, scalars: Scalars) -> str:
    bounds, units = [], "ROWS"
    for bound, offset in ((frame.start, frame.start_offset), (frame.end, frame.end_offset)):
        if bound.startswith("UNBOUNDED"):
            bounds.append(bound.replace("_", " "))
            continue
        kind, _, units = bound.rpartition("_")
        if offset is None:
            bounds.append("CURRENT ROW")
            continue
        if units == "RANGE":  # DuckDB has the bound itself: the sorting key, plus or minus the offset
            if offset.name not in ("+", "-"):
                raise UnsupportedError("this RANGE frame")
            offset = offset.arguments[1]
        if offset.columns():
            raise UnsupportedError("a frame whose size varies by row")
        size = scalars.sql(offset)
        if units == "RANGE" and term.order[0].term.type == "DATE" and types.is_integer(offset.type):
            size = f"({size} * INTERVAL '1 day')"
        bounds.append(f"{size} {kind.removeprefix('EXPR_')}")
    keys = ", ".join(map(scalars.sql, term.partition))
    rows = f" {units} BETWEEN {bounds[0]} AND {bounds[1]}"
    if frame.exclude != "NO_OTHER":
        rows += f" EXCLUDE {frame.exclude.replace('_', ' ')}"
    rows = rows.removesuffix(" RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW")
    return f" OVER ({((f'PARTITION BY {keys}' if keys else '') + scalars.order_by(term.order) + rows).strip()})"
