"""A query as DuckDB's binder understands it: macros and stars expanded, columns numbered, every cast spelt out.

Translating a view and splitting it both start here, so that neither has to guess at names or types.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from fstore.api.errors import Error
from fstore.api.quoting import identifier, literal
from fstore.engine.database import Database
from fstore.views.conform import empty
from fstore.views.plans import Bound, BoundInput

Json = dict[str, Any]

_LEAF = "__fe_leaf_"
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


class UnsupportedError(Error):
    """Something in a plan cannot be carried over. The message is a noun phrase that says what."""


@dataclass(frozen=True, eq=False)
class Term:
    """An expression: a `column`, a `constant`, a `cast`, a `case`, or an operator or function by its name."""

    name: str
    type: str
    arguments: Sequence[Term] = ()
    value: Any = None
    """A constant's value; or a column's place among the outputs of the step's children, laid end to end."""
    partition: Sequence[Term] = ()
    order: Sequence[Sort] = ()
    filter: Term | None = None
    frame: tuple[Term | None, Term | None] | None = None
    """For a window, the expressions of its two bounds."""
    node: Json = field(default_factory=dict, repr=False)

    def walk(self) -> Iterator[Term]:
        yield self
        sorted_by = (sort.term for sort in self.order)
        for part in (*self.arguments, *self.partition, *sorted_by, self.filter, *(self.frame or ())):
            if part:
                yield from part.walk()

    def columns(self) -> list[int]:
        return [term.value for term in self.walk() if term.name == "column"]

    @property
    def is_position(self) -> bool:
        """Whether it is `row_number() OVER ()`."""
        return self.name == "row_number" and not self.partition and not self.order


@dataclass(frozen=True)
class Sort:
    term: Term
    direction: str
    """Such as `ASC NULLS LAST`."""


@dataclass(eq=False)
class Step:
    """A relational operator. A CTE's steps are shared by all that read it."""

    kind: str
    """DuckDB's name in lower case, except that every join is a `join`, and a base table is a `leaf`."""
    children: Sequence[Step]
    outputs: Sequence[Term]
    conditions: Sequence[Term] = ()
    keys: Sequence[Term] = ()
    """What it groups by, or is distinct on."""
    order: Sequence[Sort] = ()
    rows: Sequence[Sequence[Term]] = ()
    leaf: int = -1
    """For a base table, its place in `Bound.leaves()`. Each output's `value` is then a column's name."""
    node: Json = field(default_factory=dict, repr=False)

    @property
    def join(self) -> str:
        return str(self.node.get("join_type", "INNER"))

    @property
    def is_asof(self) -> bool:
        return bool(self.node["type"] == "LOGICAL_ASOF_JOIN")

    def child_of(self, column: int) -> tuple[int, int]:
        """Which child a column comes from, and which of that child's outputs it is."""
        width = len(self.children[0].outputs)
        return (0, column) if column < width else (1, column - width)

    def terms(self) -> Iterator[Term]:
        """Those that decide its rows, whichever outputs are read."""
        yield from (*self.conditions, *self.keys, *(sort.term for sort in self.order))
        yield from (term for row in self.rows for term in row)

    def ordered(self) -> list[Step]:
        """It and the steps beneath it, each once, and after those that it reads."""
        found: dict[Step, None] = {}

        def visit(step: Step) -> None:
            if step not in found:
                for child in step.children:
                    visit(child)
                found[step] = None

        visit(self)
        return list(found)


def serialized(query: str, database: Database) -> Json:
    [(text,)] = database.rows(f"SELECT json_serialize_plan({literal(query)}, optimize := false)")
    result = json.loads(text)
    if result["error"]:
        made = "process-local" in result["error_message"]
        raise UnsupportedError("rows that an operator makes in Python" if made else result["error_message"])
    return dict(result["plans"][0])


def logical_plan(bound: Bound, database: Database) -> Step:
    """The plan of a version over empty tables. It reads no data."""
    leaves = bound.leaves()
    tables = {id(leaf): f"{_LEAF}{index}" for index, leaf in enumerate(leaves)}

    def probe(input: BoundInput) -> str | None:
        return f"FROM {identifier(tables[id(input)])}" if id(input) in tables else None

    try:
        for leaf in leaves:
            database.rows(f"CREATE OR REPLACE TEMP TABLE {tables[id(leaf)]} AS {empty(leaf.columns)}")
        return _step(serialized(bound.over(bound.plan.body, probe), database), {})
    finally:
        for table in tables.values():
            database.rows(f"DROP TABLE IF EXISTS {table}")


def _step(node: Json, ctes: dict[int, Step]) -> Step:
    kind = node["type"].removeprefix("LOGICAL_").lower()
    if kind == "materialized_cte":
        definition, query = node["children"]
        return _step(query, ctes | {node["table_index"]: _cte(_step(definition, ctes), node)})
    if kind == "recursive_cte":
        raise UnsupportedError("a recursive CTE")
    if kind == "cte_ref":
        return ctes[node["cte_index"]]
    children = [_step(child, ctes) for child in node.get("children", ())]
    given = _passed(children)
    own = [] if kind == "expression_get" else [_term(part) for part in node.get("expressions", ())]
    step = Step(kind, children, _chosen(given, node.get("projection_map")), node=node)
    match kind:
        case "projection":
            return replace(step, outputs=own)
        case "filter":
            return replace(step, conditions=own)
        case "window" | "unnest":
            return replace(step, outputs=[*given, *own])
        case "aggregate_and_group_by":
            keys = [_term(part) for part in node.get("groups", ())]
            groupings = [Term("grouping", "BIGINT") for _ in node.get("grouping_functions", ())]
            return replace(step, kind="aggregate", outputs=[*keys, *own, *groupings], keys=keys)
        case "distinct":
            return replace(step, keys=list(map(_term, node["distinct_targets"])), order=_sorts(node.get("order_by")))
        case "order_by":
            return replace(step, outputs=_chosen(given, node.get("projections")), order=_sorts(node))
        case "limit" | "sample":
            return step
        case "union" | "except" | "intersect":
            return replace(step, outputs=_passed(children[:1]))
        case "comparison_join" | "any_join" | "asof_join" | "cross_product":
            return _join(step, given)
        case "dummy_scan":
            return replace(step, outputs=[Term("constant", "INTEGER")])
        case "empty_result":
            return replace(step, outputs=[Term("constant", _type(type)) for type in node["return_types"]])
        case "expression_get":
            rows = [list(map(_term, row)) for row in node["expressions"]]
            return replace(step, kind="values", outputs=[Term("value", term.type) for term in rows[0]], rows=rows)
        case "get":
            return _scan(step, given)
    raise UnsupportedError(f"DuckDB's {kind.replace('_', ' ')}")


def _cte(definition: Step, node: Json) -> Step:
    if node["ctename"].startswith("__duckdb_delim_dedup"):  # the outer values that a correlated subquery is run for
        return replace(definition, kind="domain") if definition.kind == "aggregate" else definition
    return definition


def _passed(children: Sequence[Step]) -> list[Term]:
    outputs = (term for child in children for term in child.outputs)
    return [Term("column", term.type, value=index) for index, term in enumerate(outputs)]


def _chosen(columns: Sequence[Term], indices: Sequence[int] | None) -> list[Term]:
    return [columns[index] for index in indices] if indices else list(columns)


def _join(step: Step, given: Sequence[Term]) -> Step:
    node, width = step.node, len(step.children[0].outputs)
    left = _chosen(given[:width], node.get("left_projection_map"))
    right = _chosen(given[width:], node.get("right_projection_map"))
    if step.join not in ("INNER", "LEFT", "RIGHT", "FULL", "SINGLE", "SEMI", "ANTI", "MARK"):
        raise UnsupportedError(f"a {step.join} join")
    conditions = [_term(node["condition"])] if node.get("condition") else []
    for part in node.get("conditions", ()):
        if part["comparison"] == "INVALID":  # an expression over both sides
            conditions.append(_term(part["left"]))
        else:
            sides = [_term(part["left"]), _term(part["right"], width)]
            conditions.append(Term(_COMPARISONS[part["comparison"]], "BOOLEAN", sides))
    added = {"SEMI": [], "ANTI": [], "MARK": [Term("mark", "BOOLEAN")]}.get(step.join, right)
    return replace(step, kind="join", outputs=[*left, *added], conditions=conditions)


def _scan(step: Step, given: Sequence[Term]) -> Step:
    node = step.node
    outputs = [
        Term("field", _type(node["returned_types"][at]), value=node["names"][at])
        if (at := column["index"]) < _VIRTUAL
        else Term("constant", "BIGINT")
        for column in node["column_indexes"]
    ]
    if (function := node["qname"]["path"][-1]) != "seq_scan":
        passed = [given[index] for index in node.get("projected_input", ())]
        generated = [Term(function, term.type, given) for term in outputs]
        return replace(step, kind="table_function", outputs=[*generated, *passed])
    if not (table := node["function_data"]["table"]).startswith(_LEAF):
        raise UnsupportedError(f"the table {table}, which is not one of its inputs")
    return replace(step, kind="leaf", outputs=outputs, leaf=int(table.removeprefix(_LEAF)))


def _term(node: Json, offset: int = 0) -> Term:
    def part(key: str) -> Term | None:
        return _term(node[key], offset) if node.get(key) else None

    kind = node["type"]
    if kind == "VALUE_CONSTANT":
        return Term("constant", _type(node["value"]["type"]), value=_value(node["value"]))
    type = _type(node["return_type"]) if "return_type" in node else "BOOLEAN"
    if kind == "BOUND_REF":
        return Term("column", type, value=node["index"] + offset)
    if kind == "LAMBDA":  # its body numbers its own parameters, and then the arguments that follow it
        return Term("lambda", type, value=_term(node["lambda_expr"]), node=node)
    parts = node.get("children") or ([node["child"]] if "child" in node else [])
    if kind == "CASE_EXPR":
        parts = [*(case[key] for case in node["case_checks"] for key in ("when_expr", "then_expr")), node["else_expr"]]
        name = "case"
    elif kind == "OPERATOR_CAST":
        name = "try_cast" if node["function_data"]["try_cast"] else "cast"
    elif kind in _COMPARISONS:
        name = _COMPARISONS[kind]
    else:
        name = node["qname"]["path"][-1] if "qname" in node else kind.partition("_")[2].lower() or kind.lower()
    return Term(
        name,
        type,
        [_term(child, offset) for child in parts],
        partition=[_term(key, offset) for key in node.get("partitions", ())],
        order=_sorts(node.get("order_bys") or node),
        filter=part("filter") or part("filter_expr"),
        frame=(part("start_expr"), part("end_expr")) if node["expression_class"] == "BOUND_WINDOW" else None,
        node=node,
    )


def _sorts(holder: Json | None) -> list[Sort]:
    return [
        Sort(_term(key["expression"]), f"{key['type'].removesuffix('ENDING')} {key['null_order']}")
        for key in (holder or {}).get("orders", ())
    ]


def _type(node: Json) -> str:
    """A type's text, without the members of an enum or a struct."""
    details = node.get("type_info") or {}
    if node["id"] == "DECIMAL":
        return f"DECIMAL({details['width']},{details['scale']})"
    return f"{_type(details['child_type'])}[]" if node["id"] in ("LIST", "ARRAY") else str(node["id"])


def _value(node: Json) -> Any:
    value = node.get("value")
    if isinstance(value, dict) and "upper" in value:
        value = (value["upper"] << 64) + value["lower"]
    if value is not None and node["type"]["id"] == "DECIMAL":
        return Decimal(f"{value}e-{node['type']['type_info']['scale']}")
    return value
