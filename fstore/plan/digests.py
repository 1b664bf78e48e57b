"""Telling whether two plans compute an output alike."""

from collections.abc import Sequence
from dataclasses import replace

import xxhash

from fstore.plan.nodes import SET_OPERATIONS, Step, Term
from fstore.plan.questions import Plan


def output_digests(plan: Plan, input_names: Sequence[str]) -> dict[str, str]:
    """For each output, a digest of how its values are computed and its rows are chosen."""
    walk = _DigestWalk(plan, input_names)
    for step in plan.root.ordered():
        walk.add(step)
    columns = zip(plan.columns, walk.columns[plan.root], strict=False)
    return {name: _digest(column, walk.rows[plan.root]) for name, column in columns}


class _DigestWalk:
    def __init__(self, plan: Plan, input_names: Sequence[str]) -> None:
        self._names, self._deciding = input_names, plan.live([])
        self.columns: dict[Step, list[str]] = {}
        self.rows: dict[Step, str] = {}

    def add(self, step: Step) -> None:
        if step.kind == "input":
            self.rows[step] = self._names[step.input]
            self.columns[step] = [_digest(self.rows[step], term.value) for term in step.outputs]
            return
        below = [column for child in step.children for column in self.columns[child]]
        beneath = [self.rows[child] for child in step.children]
        how = (step.kind, step.join, step.is_asof, step.keeps_duplicates, step.limit, step.offset, step.grouping_sets)
        directions = [sort.direction for sort in step.order]
        rows = _digest(how, directions, [_term(term, below) for term in step.terms()], beneath)
        if step.kind in (*SET_OPERATIONS, "unknown", "values"):
            self.rows[step] = _digest(rows, below)
            self.columns[step] = [_digest(self.rows[step], at) for at in range(len(step.outputs))]
            return
        if step.kind == "join":  # what comes from the right depends on how it is matched
            width = len(step.children[0].outputs)
            below = [*below[:width], *(_digest(column, rows) for column in below[width:])]
        self.columns[step] = [
            _digest(_term(term, below), rows) if term.reads_other_rows or term.name == "mark" else _term(term, below)
            for term in step.outputs
        ]
        is_lookup = step.kind == "join" and step in self._deciding and step.children[1] not in self._deciding
        self.rows[step] = beneath[0] if step.kind in ("projection", "window") or is_lookup else rows


def _term(term: Term, columns: Sequence[str]) -> str:
    if term.name == "column":
        return columns[term.value] if term.value < len(columns) else str(term.value)
    value = term.value
    if isinstance(value, Term):
        value = _term(value, ())
    elif isinstance(value, float):
        value = f"{value:.12g}"  # two fits of the same rows may differ in their last bits
    frame = term.frame and replace(term.frame, start_offset=None, end_offset=None, argument_order=())
    shape = (len(term.arguments), len(term.partition), [sort.direction for sort in term.order], term.is_distinct, frame)
    return _digest(term.name, term.type, value, shape, [_term(part, columns) for part in term.parts()])


def _digest(*parts: object) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(parts).encode())
