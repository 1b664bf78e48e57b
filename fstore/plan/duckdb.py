"""The only reader of DuckDB's plan. Its JSON is no stable interface, so pyproject.toml bounds DuckDB's release."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import duckdb

from fstore.api.call import POSITION
from fstore.api.memory import without_collecting
from fstore.api.quoting import identifier, literal
from fstore.plan.markers import read_name
from fstore.plan.nodes import ColumnRole, Frame, Sort, Step, TableCall, Term, UnsupportedError, columns_of

PlanJson = dict[str, Any]

_VIRTUAL = 2**63
"""From this index on, a scan's column is not one of its table's."""
_COMPARISONS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_NOTEQUAL": "<>",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
    "COMPARE_DISTINCT_FROM": "IS DISTINCT FROM",
    "COMPARE_NOT_DISTINCT_FROM": "IS NOT DISTINCT FROM",
}
_JOINS = ("comparison_join", "any_join", "asof_join", "cross_product", "positional_join")
_JOIN_TYPES = ("INNER", "LEFT", "RIGHT", "FULL", "SINGLE", "SEMI", "ANTI", "MARK", "POSITIONAL")
_ROLES: dict[str, ColumnRole] = {POSITION: "position", "delim_index": "row id"}
_COSMETIC = ("alias", "query_location", "query_location_length", "arguments", "original_arguments")


class UnboundError(UnsupportedError):
    """The query does not bind by itself, as a correlated subquery does not."""


def read_plan(query: str, connection: duckdb.DuckDBPyConnection, calls: Sequence[TableCall] = ()) -> Step:
    """The plan of a query. It reads no data. Raises `UnsupportedError` for what the reader does not know."""
    with without_collecting():
        return _Reader(calls).step(_serialized(query, connection), {})


def read_view(
    query: str,
    connection: duckdb.DuckDBPyConnection,
    calls: Sequence[TableCall],
    inputs: Sequence[Mapping[str, str]],
    columns: Mapping[str, str],
) -> Step:
    """The plan of a view with these inputs and columns. What the reader does not know counts as the worst case."""
    try:
        return read_plan(query, connection, calls)
    except UnsupportedError as error:
        children = [input_step(number, table) for number, table in enumerate(inputs)]
        everything = columns_of(children)
        outputs = [Term("unknown", type, everything, is_aggregate=True) for type in columns.values()]
        return Step("unknown", children, outputs, conditions=everything, reason=str(error))


def with_fits(plan: Step, fits: Sequence[object]) -> Step:
    """The plan with a `call` term for each marked output of a column operator."""

    def read(term: Term) -> Term:
        test = term.arguments[0] if term.name == "case" else term
        hashed = test.arguments[0].arguments if test.name == "is_null" else ()
        name = hashed[0].uncast().value if hashed else None
        marker = read_name(name) if isinstance(name, str) else None
        if term.name == "case" and marker:
            return Term("call", term.type, [read(hashed[1])], (fits[marker[1]], marker[2]), state=read(hashed[2]))
        if not term.parts():
            return term
        order = [replace(sort, term=read(sort.term)) for sort in term.order]
        parts = {"arguments": list(map(read, term.arguments)), "partition": list(map(read, term.partition))}
        return replace(term, **parts, order=order, filter=term.filter and read(term.filter))  # type: ignore[arg-type]

    for step in plan.ordered():
        step.outputs, step.conditions = list(map(read, step.outputs)), list(map(read, step.conditions))
        step.keys = list(map(read, step.keys))
    return plan


def input_step(number: int, columns: Mapping[str, str]) -> Step:
    return Step("input", (), [Term("field", type, value=name) for name, type in columns.items()], input=number)


def binds_alike(
    query: str, connection: duckdb.DuckDBPyConnection, other: str, other_connection: duckdb.DuckDBPyConnection
) -> bool:
    """Whether DuckDB makes just the same of two texts."""

    def essence(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: essence(value) for key, value in node.items() if key not in _COSMETIC}
        return list(map(essence, node)) if isinstance(node, list) else repr(node)

    try:
        return bool(essence(_serialized(query, connection)) == essence(_serialized(other, other_connection)))
    except UnsupportedError:
        return False


def _serialized(query: str, connection: duckdb.DuckDBPyConnection) -> PlanJson:
    [(text,)] = connection.execute(f"SELECT json_serialize_plan({literal(query)}, optimize := false)").fetchall()
    result = json.loads(text)
    if not result["error"]:
        return dict(result["plans"][0])
    message = result["error_message"]
    if result["error_type"] in ("binder", "catalog", "parser"):
        raise UnboundError(message)
    raise UnsupportedError("rows that an operator makes in Python" if "process-local" in message else message)


class _Reader:
    def __init__(self, calls: Sequence[TableCall]) -> None:
        self._calls = calls

    def step(self, node: PlanJson, ctes: Mapping[int, Step | int]) -> Step:
        """`ctes` has the steps of each CTE in scope or, for an input, its number."""
        kind = node["type"].removeprefix("LOGICAL_").lower()
        if kind == "materialized_cte":
            return self.step(node["children"][1], {**ctes, node["table_index"]: self._cte(node, ctes)})
        if kind == "recursive_cte":
            raise UnsupportedError("a recursive CTE")
        if kind != "cte_ref":
            return _step(kind, node, [self.step(child, ctes) for child in node.get("children", ())])
        if isinstance(found := ctes[node["cte_index"]], Step):
            return found
        return input_step(found, dict(zip(node["bound_columns"], map(_type, node["chunk_types"]), strict=True)))

    def _cte(self, node: PlanJson, ctes: Mapping[int, Step | int]) -> Step | int:
        marker, number, argument = read_name(node["ctename"]) or (None, 0, None)
        if marker == "input":
            return number
        step = self.step(node["children"][0], ctes)
        if marker == "call":
            return Step("projection", [step], columns_of([step]), call=self._calls[number], argument=argument)
        if node["ctename"].startswith("__duckdb_delim_dedup") and step.kind == "aggregate":
            return replace(step, kind="domain")
        return step


def _step(kind: str, node: PlanJson, children: list[Step]) -> Step:
    if kind == "projection":
        return Step("projection", children, _terms(node, "expressions"))
    if kind in _JOINS:
        return _join(kind, node, children)
    if kind == "aggregate_and_group_by":
        return _aggregate(node, children)
    if not children or kind == "get":
        return _source(kind, node, children)
    given = columns_of(children)
    match kind:
        case "filter":
            return Step(kind, children, _chosen(given, node.get("projection_map")), _terms(node, "expressions"))
        case "window" | "unnest":
            return Step(kind, children, [*given, *_terms(node, "expressions")])
        case "distinct":
            return Step(
                kind, children, given, keys=_terms(node, "distinct_targets"), order=_sorts(node.get("order_by"))
            )
        case "order_by":
            return Step(kind, children, _chosen(given, node.get("projections")), order=_sorts(node.get("orders")))
        case "limit":
            return Step(kind, children, given, limit=_count(node["limit_val"]), offset=_count(node["offset_val"]))
        case "sample":
            return Step(kind, children, given)
        case "union" | "except" | "intersect":
            return Step(kind, children, columns_of(children[:1]), keeps_duplicates=node["setop_all"])
    return _source(kind, node, children)


def _source(kind: str, node: PlanJson, children: list[Step]) -> Step:
    """A step that makes rows."""
    match kind:
        case "dummy_scan":
            return Step(kind, children, [Term("constant", "INTEGER")])
        case "empty_result":
            return Step(kind, children, [Term("constant", _type(type)) for type in node["return_types"]])
        case "expression_get":
            rows = [list(map(_term, row)) for row in node["expressions"]]
            return Step("values", children, [Term("value", term.type) for term in rows[0]], rows=rows)
        case "get":
            return _table_function(node, children)
    raise UnsupportedError(f"DuckDB's {kind.replace('_', ' ')}")


def _table_function(node: PlanJson, children: list[Step]) -> Step:
    children = list(map(_arguments_of_function, children))
    function, given = node["qname"]["path"][-1], columns_of(children)
    places = [column["index"] for column in node["column_indexes"]]
    types = [_type(node["returned_types"][at]) if at < _VIRTUAL else "BIGINT" for at in places]
    passed = [given[index] for index in node.get("projected_input", ())]
    outputs = [*(Term(function, type, given) for type in types), *passed]
    return Step("table_function", children, outputs, conditions=given)


def _arguments_of_function(step: Step) -> Step:
    """DuckDB leaves the columns unnumbered beneath a table function, so each argument may read any of them."""
    if step.kind != "projection" or step.children[0].kind not in ("domain", "dummy_scan"):
        raise UnsupportedError("a table function over a subquery")
    return replace(step, outputs=[Term("unknown", term.type, columns_of(step.children)) for term in step.outputs])


def _aggregate(node: PlanJson, children: list[Step]) -> Step:
    keys, sets = _terms(node, "groups"), node.get("grouping_sets", ())
    groupings = [Term("grouping", "BIGINT", is_aggregate=True) for _ in node.get("grouping_functions", ())]
    outputs = [*keys, *_terms(node, "expressions"), *groupings]
    return Step("aggregate", children, outputs, keys=keys, grouping_sets=sets if len(sets) > 1 else ())


def _join(kind: str, node: PlanJson, children: list[Step]) -> Step:
    join = "POSITIONAL" if kind == "positional_join" else node.get("join_type", "INNER")
    if join not in _JOIN_TYPES:
        raise UnsupportedError(f"a {join} join")
    given, width = columns_of(children), len(children[0].outputs)
    conditions = [_term(node["condition"])] if node.get("condition") else []
    for part in node.get("conditions", ()):
        if part["comparison"] == "INVALID":  # an expression over both sides
            conditions.append(_term(part["left"]))
        else:
            sides = [_term(part["left"]), _term(part["right"], width)]
            conditions.append(Term(_COMPARISONS[part["comparison"]], "BOOLEAN", sides))
    outputs = _chosen(given[:width], node.get("left_projection_map"))
    if join == "MARK":
        outputs.append(Term("mark", "BOOLEAN", conditions))
    elif join not in ("SEMI", "ANTI"):
        outputs += _chosen(given[width:], node.get("right_projection_map"))
    return Step("join", children, outputs, conditions, join=join, is_asof=kind == "asof_join")


def _chosen(columns: Sequence[Term], indices: Sequence[int] | None) -> list[Term]:
    return [columns[index] for index in indices] if indices else list(columns)


def _count(node: PlanJson) -> Any:
    if node["type"] == "UNSET":
        return None
    return node["constant_integer"] if node["type"] == "CONSTANT_VALUE" else "computed"


def _terms(node: PlanJson, key: str, offset: int = 0) -> list[Term]:
    return [_term(part, offset) for part in node.get(key) or ()]


def _term(node: PlanJson, offset: int = 0) -> Term:
    kind = node["type"]
    if kind == "VALUE_CONSTANT":
        return Term("constant", _type(node["value"]["type"]), value=_value(node["value"]))
    type = _type(node["return_type"]) if "return_type" in node else "BOOLEAN"
    if kind == "BOUND_REF":
        return Term("column", type, value=node["index"] + offset, role=_ROLES.get(node["alias"]))
    if kind == "LAMBDA":
        return Term("lambda", type, value=_term(node["lambda_expr"]), parameters=node["parameter_count"])
    if kind == "CASE_EXPR":
        checks = [check[key] for check in node["case_checks"] for key in ("when_expr", "then_expr")]
        return Term("case", type, [_term(part, offset) for part in (*checks, node["else_expr"])])
    arguments = [_term(node["child"], offset)] if "child" in node else _terms(node, "children", offset)
    term = Term(_function_name(node), type, arguments)
    if node["expression_class"] == "BOUND_WINDOW":
        return _window(term, node)
    if node["expression_class"] == "BOUND_AGGREGATE":
        is_distinct, order = node["aggregate_type"] == "DISTINCT", _sorts(node.get("order_bys"))
        return replace(term, is_aggregate=True, is_distinct=is_distinct, order=order, filter=_optional(node, "filter"))
    return term


def _function_name(node: PlanJson) -> str:
    kind: str = node["type"]
    if kind == "OPERATOR_CAST":
        return "try_cast" if node["function_data"]["try_cast"] else "cast"
    if kind in _COMPARISONS:
        return _COMPARISONS[kind]
    return str(node["qname"]["path"][-1]) if "qname" in node else kind.partition("_")[2].lower() or kind.lower()


def _window(term: Term, node: PlanJson) -> Term:
    frame = Frame(
        node["start"],
        node["end"],
        _optional(node, "start_expr"),
        _optional(node, "end_expr"),
        node["exclude_clause"],
        node["ignore_nulls"],
        _sorts(node.get("arg_orders")),
    )
    return replace(
        term,
        partition=_terms(node, "partitions"),
        order=_sorts(node.get("orders")),
        filter=_optional(node, "filters"),
        frame=frame,
        is_distinct=node["distinct"],
    )


def _optional(node: PlanJson, key: str) -> Term | None:
    return _term(node[key]) if node.get(key) else None


def _sorts(keys: PlanJson | list[PlanJson] | None) -> list[Sort]:
    listed = keys["orders"] if isinstance(keys, dict) else keys or ()
    return [Sort(_term(k["expression"]), f"{k['type'].removesuffix('ENDING')} {k['null_order']}") for k in listed]


def _type(node: PlanJson) -> str:
    """A type as SQL spells it."""
    name, details = str(node["id"]), node.get("type_info")
    if not details:
        return name
    match name:
        case "DECIMAL":
            return f"DECIMAL({details['width']},{details['scale']})"
        case "LIST" | "ARRAY":
            return f"{_type(details['child_type'])}[{details.get('size') or ''}]"
        case "ENUM":
            return f"ENUM({', '.join(map(literal, details['values']))})"
        case "MAP":
            return f"MAP({', '.join(_type(m['second']) for m in details['child_type']['type_info']['child_types'])})"
        case "STRUCT" | "TUPLE":
            members = ((member["first"], _type(member["second"])) for member in details["child_types"])
            return f"{name}({', '.join(f'{identifier(key)} {type}' if key else type for key, type in members)})"
    return name


def _value(node: PlanJson) -> Any:
    value = node.get("value")
    if isinstance(value, dict) and "upper" in value:
        value = (value["upper"] << 64) + value["lower"]
    if value is not None and node["type"]["id"] == "DECIMAL":
        return Decimal(f"{value}e-{node['type']['type_info']['scale']}")
    return value
