"""Aggregates and window functions."""

from fstore.api import types
from fstore.shipping.logical import Term, UnsupportedError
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
    name, node = term.name, term.node
    if node.get("arg_orders") or (term.frame and not term.order and _needs_order(term)):
        raise UnsupportedError(f"{name} in a window with no ORDER BY of its own")
    conditions = [scalars.sql(term.filter)] if term.filter else []
    over = _over(term, scalars) if term.frame else ""

    def call(function: str, *arguments: str, where: str | None = None, ordered: bool = False) -> str:
        distinct = "DISTINCT " * (node.get("aggregate_type") == "DISTINCT" or bool(node.get("distinct")))
        if distinct and over:
            raise UnsupportedError("DISTINCT in a window")
        if distinct and ordered and term.order:
            raise UnsupportedError(f"{name} with both DISTINCT and ORDER BY")
        order = scalars.order_by(term.order) if ordered and not over else ""
        kept = " AND ".join([*conditions, *filter(None, [where])])
        return f"{function}({distinct}{', '.join(arguments)}{order}){f' FILTER (WHERE {kept})' if kept else ''}{over}"

    if is_digest(term):
        return call(name, f"md5(ROW({', '.join(map(scalars.sql, term.arguments[0].arguments))})::text)")
    parts = [scalars.sql(argument) for argument in term.arguments]
    first = term.arguments[0].type if parts else ""
    if node.get("ignore_nulls"):
        if name not in ("first_value", "last_value") or types.is_list(first):
            raise UnsupportedError(f"{name} with IGNORE NULLS")
        found = call("array_agg", *parts, where=f"{parts[0]} IS NOT NULL")
        return f"({found})[{1 if name == 'first_value' else call('count', *parts)}]"
    if name == "count_star" or (name == "count" and not parts):
        return call("count", "*")
    if name in _ON_ANYTHING or name in ("bool_and", "bool_or", "rank_dense"):
        return call(name.replace("rank_dense", "dense_rank"), *parts)
    if name in ("lag", "lead", "nth_value", "ntile"):
        at = int(name != "ntile")
        if name == "nth_value":  # DuckDB gives NULL for a place before the first, where PostgreSQL stops
            parts[1] = f"CASE WHEN {parts[1]} > 0 THEN {parts[1]} END"
        sql = call(name, *(f"CAST({part} AS integer)" if index == at else part for index, part in enumerate(parts)))
    elif name in ("min", "max") and len(parts) == 1 and first not in ("UUID", "BLOB"):
        function = {"min": "bool_and", "max": "bool_or"}[name] if first == "BOOLEAN" else name
        return call(function, scalars.ordered(term.arguments[0]))
    elif name in _ON_NUMBERS and all(types.is_numeric(argument.type) for argument in term.arguments):
        sql = call(_ON_NUMBERS[name], *(f"CAST({part} AS {DOUBLE})" if first == "FLOAT" else part for part in parts))
    elif name in ("count_if", "sum") and first == "BOOLEAN":
        sql = call("sum", f"CAST({parts[0]} AS integer)")
    elif name in _FIRST and not types.is_list(first):
        return f"({call('array_agg', *parts, ordered=True)})[1]"
    elif name == "string_agg" and term.order and not over:
        return call(name, parts[0], parts[1] if len(parts) > 1 else "','", ordered=True)
    elif name == "median" and term.type == "DOUBLE" and not over and node["aggregate_type"] != "DISTINCT":
        return call("percentile_cont(0.5) WITHIN GROUP ", f"ORDER BY {parts[0]}")
    else:
        raise UnsupportedError(f"{name}({', '.join(argument.type for argument in term.arguments)})")
    return f"CAST({sql} AS {type_of(term.type)})"


def is_digest(term: Term) -> bool:
    """Whether it is `min(hash(...))` or `max(...)`. Comparing the two tells if a group's rows differ, with any hash."""
    return term.name in ("min", "max") and [argument.name for argument in term.arguments] == ["hash"]


def takes_any_row(term: Term) -> bool:
    return term.name in _FIRST and not term.order


def _needs_order(term: Term) -> bool:
    bounds = (term.node["start"], term.node["end"])
    return term.name in (*_BY_PLACE, *_FIRST) or (
        term.name != "row_number" and any(bound.endswith("_ROWS") for bound in bounds)
    )


def _over(term: Term, scalars: Scalars) -> str:
    assert term.frame is not None
    node, bounds, units = term.node, [], "ROWS"
    for bound, offset in zip((node["start"], node["end"]), term.frame, strict=True):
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
    frame = f" {units} BETWEEN {bounds[0]} AND {bounds[1]}"
    if node["exclude_clause"] != "NO_OTHER":
        frame += f" EXCLUDE {node['exclude_clause'].replace('_', ' ')}"
    frame = frame.removesuffix(" RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW")
    return f" OVER ({((f'PARTITION BY {keys}' if keys else '') + scalars.order_by(term.order) + frame).strip()})"
