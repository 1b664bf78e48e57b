"""A query as DuckDB's binder understands it: macros and stars expanded, columns numbered, every cast spelt out.

A plan is a graph of steps, and a step's outputs are terms over its children's outputs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from fstore.api import types
from fstore.api.errors import Error
from fstore.api.operators import RowEffect
from fstore.api.tables import Outcomes

StepKind = Literal[
    "input",  # a table that the view reads
    "projection",
    "filter",
    "window",
    "unnest",
    "aggregate",
    "domain",  # the distinct outer values for which a correlated subquery is run
    "distinct",
    "order_by",
    "limit",
    "sample",
    "join",
    "union",
    "except",
    "intersect",
    "values",
    "dummy_scan",  # the one row of a SELECT with no FROM
    "empty_result",
    "table_function",
    "unknown",  # the worst case: it reads every column of its children, and mixes all their rows
]
ColumnRole = Literal["position", "row id"]
"""A row's number that no author asked for: an operator did, or DuckDB, to match a subquery's result to its row."""
SET_OPERATIONS = ("union", "except", "intersect")
RANKS = ("row_number", "rank", "dense_rank", "rank_dense")
SHARES = ("ntile", "percent_rank", "cume_dist")
"""The ranks that depend on how many rows there are in all."""
EQUALITIES = ("=", "IS NOT DISTINCT FROM")


class UnsupportedError(Error):
    """Something in a plan cannot be carried over. The message is a noun phrase that says what."""


@dataclass(frozen=True)
class Sort:
    term: Term
    direction: str
    """Such as `ASC NULLS LAST`."""


@dataclass(frozen=True)
class Frame:
    """The rows that a window function reads."""

    start: str
    """DuckDB's name, such as `UNBOUNDED_PRECEDING`, `EXPR_PRECEDING_ROWS` or `CURRENT_ROW_RANGE`."""
    end: str
    start_offset: Term | None = None
    end_offset: Term | None = None
    exclude: str = "NO_OTHER"
    ignores_nulls: bool = False
    argument_order: Sequence[Sort] = ()
    """An ORDER BY between the function's own brackets."""


@dataclass(eq=False, slots=True)  # never changed, but not frozen: that would take five times as long to make one
class Term:
    """An expression: a `column`, a `constant`, a `cast`, a `case`, a `lambda`, or an operator or function by name."""

    name: str
    type: str
    arguments: Sequence[Term] = ()
    value: Any = None
    """A column's place among the outputs of the step's children, laid end to end; a constant's value; the name of an
    input's `field`; or a lambda's body, whose columns are its parameters and then the arguments that follow it."""
    role: ColumnRole | None = None
    partition: Sequence[Term] = ()
    order: Sequence[Sort] = ()
    filter: Term | None = None
    state: Term | None = None
    """For a marked `call` of a column operator, whose `value` is its fit and output: what else the call names."""
    frame: Frame | None = None
    """Set for a window function."""
    is_aggregate: bool = False
    is_distinct: bool = False
    parameters: int = 0
    """How many a lambda has."""

    def parts(self) -> list[Term]:
        """The terms that it is made of."""
        if not (self.partition or self.order or self.filter or self.state or self.frame):
            return list(self.arguments)
        parts = [*self.arguments, *self.partition, *(sort.term for sort in self.order), self.filter, self.state]
        if self.frame:
            parts += [self.frame.start_offset, self.frame.end_offset, *(s.term for s in self.frame.argument_order)]
        return [part for part in parts if part]

    def walk(self) -> Iterator[Term]:
        """It and all the terms within it."""
        waiting = [self]
        while waiting:
            term = waiting.pop()
            yield term
            waiting += reversed(term.parts())

    def columns(self) -> list[int]:
        return [term.value for term in self.walk() if term.name == "column"]

    def uncast(self) -> Term:
        """The term within any casts that keep every value as it is."""
        if self.name != "cast":
            return self
        before, after = self.arguments[0].type, self.type
        is_kept = before == after or any(kind(before) and kind(after) for kind in (types.is_integer, types.is_text))
        return self.arguments[0].uncast() if is_kept else self

    @property
    def is_null(self) -> bool:
        return self.arguments[0].is_null if self.name == "cast" else self.name == "constant" and self.value is None

    @property
    def is_position(self) -> bool:
        """Whether it is `row_number() OVER ()`."""
        return self.name == "row_number" and not self.partition and not self.order

    @property
    def reads_other_rows(self) -> bool:
        return self.is_aggregate or self.frame is not None

    @property
    def frames_own_row(self) -> bool:
        """Whether it is a window function that reads its arguments in the row itself, among others."""
        if self.frame is None or self.name in ("lag", "lead") or self.frame.exclude in ("CURRENT_ROW", "GROUP"):
            return False
        start, end = self.frame.start_offset, self.frame.end_offset
        is_before = "PRECEDING" in self.frame.end and not (end and end.uncast().value == 0 and not end.columns())
        is_after = "FOLLOWING" in self.frame.start and not (start and start.uncast().value == 0 and not start.columns())
        return not (is_before or is_after or self.name in ("first_value", "nth_value"))

    @property
    def follows_an_order(self) -> bool:
        """Whether it is a window function that reads its neighbours in an order, as `lag` does. A rank is not."""
        if self.frame is None or not self.order or self.name in SHARES:
            return False
        return self.name not in RANKS or types.is_moment(self.order[0].term.type)  # that counts the earlier rows


@dataclass(eq=False)
class TableCall:
    """A call of a table operator."""

    name: str
    place: str
    effect: RowEffect | None
    """What the operator declares. With None, its SQL is judged."""
    columns: list[str] = field(default_factory=list)
    """The names of those that it gives."""
    outcomes: Outcomes | None = None


@dataclass(eq=False)
class Step:
    """A relational operator. The steps of a CTE or an upstream view are shared by all that read it."""

    kind: StepKind
    children: Sequence[Step]
    outputs: Sequence[Term]
    conditions: Sequence[Term] = ()
    keys: Sequence[Term] = ()
    """What it groups by, or is distinct on."""
    grouping_sets: Sequence[Sequence[int]] = ()
    """Places in `keys`, if it groups in more ways than one."""
    order: Sequence[Sort] = ()
    rows: Sequence[Sequence[Term]] = ()
    input: int = -1
    """For an input, its number. Each output's `value` is then a column's name."""
    join: str = "INNER"
    """Or LEFT, RIGHT, FULL, SEMI, ANTI, POSITIONAL, SINGLE (a scalar subquery) or MARK (IN and EXISTS)."""
    is_asof: bool = False
    keeps_duplicates: bool = False
    """Whether a set operation has ALL."""
    limit: int | Literal["computed"] | None = None
    offset: int | Literal["computed"] | None = None
    call: TableCall | None = None
    """Set on the projections, which change nothing, that mark a table operator's result and its arguments."""
    argument: int | None = None
    """Which argument of `call` it marks, or None for the result."""
    reason: str = ""
    """What an unknown step stands for."""

    def child_of(self, column: int) -> tuple[int, int]:
        """Which child a column comes from, and which of that child's outputs it is."""
        for index, child in enumerate(self.children):
            if column < len(child.outputs):
                return index, column
            column -= len(child.outputs)
        raise IndexError(column)

    def terms(self) -> Iterator[Term]:
        """Those that decide its rows, whichever outputs are read."""
        yield from (*self.conditions, *self.keys, *(sort.term for sort in self.order))
        yield from (term for row in self.rows for term in row)

    def ordered(self) -> list[Step]:
        """It and the steps beneath it, each once, and after those that it reads."""
        found: dict[Step, None] = {}
        waiting = [self]
        while waiting:  # with no recursion, since a long chain of views is deeper than Python's stack
            if unseen := [child for child in waiting[-1].children if child not in found]:
                waiting += reversed(unseen)
            else:
                found[waiting.pop()] = None
        return list(found)

    def equal_columns(self) -> list[tuple[Term, Term]]:
        """For a join, the pairs of a term over the left side and one over the right that must be equal."""
        width, pairs = len(self.children[0].outputs), []
        for condition in self.conditions:
            is_left = [{column < width for column in side.columns()} for side in condition.arguments]
            if condition.name in EQUALITIES and is_left == [{True}, {False}]:
                pairs.append((condition.arguments[0], condition.arguments[1]))
        return pairs

    def call_arguments(self) -> dict[int, Step]:
        """For the result of a table operator's call, the tables that its SQL reads, by their place in the call."""
        found, seen, waiting = {}, set(), list(self.children)
        while waiting:
            step = waiting.pop()
            if step.call is self.call and step.argument is not None:
                found[step.argument] = step
            elif step not in seen:
                seen.add(step)
                waiting += step.children
        return found

    def with_inputs(self, change: Callable[[Step], Step]) -> Step:
        """A copy of the plan with what `change` returns in the place of each input."""
        copies: dict[Step, Step] = {}
        for step in self.ordered():
            is_input = step.kind == "input"
            copies[step] = change(step) if is_input else replace(step, children=[copies[c] for c in step.children])
        return copies[self]


def columns_of(children: Sequence[Step]) -> list[Term]:
    """A term for each output of the children."""
    outputs = (term for child in children for term in child.outputs)
    return [Term("column", term.type, value=index) for index, term in enumerate(outputs)]
