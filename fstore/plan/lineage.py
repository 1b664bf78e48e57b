"""Which input columns each output comes from: for its value, and for the choice of rows."""

from collections.abc import Callable, Collection, Hashable, Iterable
from functools import cache
from itertools import product
from typing import NamedTuple

from fstore.plan.matches import always_matches, at_most_one_match
from fstore.plan.nodes import SET_OPERATIONS, Step, Term

Live = dict[Step, set[int]]
"""The steps that matter, each with those of its outputs that do. A step comes before those that it reads."""


class InputColumn(NamedTuple):
    input: int
    """Its place among the plan's inputs."""
    name: str


def live_columns(plan: Step, outputs: Iterable[int], skips: Callable[[Step], bool] = at_most_one_match) -> Live:
    """All that some outputs, and the choice of rows, depend on.

    A join that keeps every left row and gives no column that matters is passed over, if `skips` says so.
    """
    live: Live = {plan: set(outputs)}
    for step in reversed(plan.ordered()):
        if step not in live:
            continue
        own = live[step] = live.pop(step)
        if step.kind in SET_OPERATIONS:
            compared = () if step.kind == "union" and step.keeps_duplicates else range(len(step.outputs))
            for child in step.children:
                live.setdefault(child, set()).update(own, compared)
            continue
        read = {column for at in own for column in step.outputs[at].columns()}
        if step.kind == "join" and _gives_nothing(step, own, read) and always_matches(step) and skips(step):
            live.setdefault(step.children[0], set()).update(read)
            continue
        read.update(column for term in step.terms() for column in term.columns())
        for child in step.children:
            live.setdefault(child, set())
        for side, at in map(step.child_of, read):
            live[step.children[side]].add(at)
    return live


def _gives_nothing(join: Step, outputs: set[int], read: set[int]) -> bool:
    is_marked = any(join.outputs[at].name == "mark" for at in outputs)
    return join.join != "FULL" and not is_marked and all(column < len(join.children[0].outputs) for column in read)


def input_columns(live: Live) -> set[InputColumn]:
    inputs = ((step, own) for step, own in live.items() if step.kind == "input")
    return {InputColumn(step.input, step.outputs[at].value) for step, own in inputs for at in own}


def value_steps(plan: Step, outputs: Iterable[int]) -> Live:
    """What the values of some outputs are computed from, leaving aside what only chooses the rows."""
    found: Live = {plan: set(outputs)}
    for step in reversed(plan.ordered()):
        for at in found.get(step, ()):
            term = step.outputs[at]
            if step.kind == "union":
                sources = [(child, at) for child in step.children]
            else:
                sources = [(step.children[side], place) for side, place in map(step.child_of, term.columns())]
            for child, place in sources:
                found.setdefault(child, set()).add(place)
            if term.is_aggregate or term.name == "mark":  # as count(*) does, it may depend on rows and on no column
                for below in step.children[-1].ordered():
                    found.setdefault(below, set())
    return found


def copied_column(term: Term) -> int | None:
    """The column whose value a term repeats, through casts that lose nothing and guards that make NaN a NULL."""
    term = term.uncast()
    if (guarded := finite_guard(term)) and term.arguments[2].is_null:
        return copied_column(guarded)
    term = nan_guard(term) or term
    return int(term.value) if term.name == "column" else None


def nan_guard(term: Term) -> Term | None:
    """The column `x` of `CASE WHEN isnan(x) THEN NULL ELSE x END`, which is how a view reads NaN as NULL."""
    if term.name != "case" or len(term.arguments) != 3:
        return None
    test, if_true, otherwise = term.arguments
    if test.name != "isnan" or not if_true.is_null:
        return None
    tested, x = test.arguments[0].uncast(), otherwise.uncast()
    return x if tested.name == x.name == "column" and tested.value == x.value else None


def finite_guard(term: Term) -> Term | None:
    """The `x` of `CASE WHEN isfinite(x) THEN x ELSE ... END`, which is how an operator reads its input."""
    is_guard = term.name == "case" and len(term.arguments) == 3 and term.arguments[0].name == "isfinite"
    return term.arguments[1] if is_guard and term.arguments[0].columns() == term.arguments[1].columns() else None


class Origins:
    """Numbers the values of a plan, so that two columns have one number if they are computed alike from the inputs."""

    def __init__(self, plan: Step) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._inputs: dict[int, InputColumn] = {}
        self._outputs: dict[Step, list[int]] = {}
        for step in plan.ordered():
            self._outputs[step] = [self._output(step, at) for at in range(len(step.outputs))]

    def of_output(self, step: Step, at: int) -> int:
        return self._outputs[step][at]

    def of_term(self, step: Step, term: Term) -> int:
        """The number of a term over the step's children."""
        if (column := copied_column(term)) is not None:
            side, at = step.child_of(column)
            return self._outputs[step.children[side]][at]
        if term.reads_other_rows or term.name in ("lambda", "unnest", "value") or step.kind == "table_function":
            return self._number(term)
        return self._number((term.name, term.type, repr(term.value), *(self.of_term(step, p) for p in term.arguments)))

    def input_column(self, origin: int) -> InputColumn | None:
        """The input column that a value is a plain copy of."""
        return self._inputs.get(origin)

    def _output(self, step: Step, at: int) -> int:
        if step.kind == "input":
            column = InputColumn(step.input, step.outputs[at].value)
            self._inputs[self._number(column)] = column
            return self._number(column)
        if step.kind == "union":
            stacked = frozenset(self._outputs[child][at] for child in step.children)
            return min(stacked) if len(stacked) == 1 else self._number(stacked)
        return self.of_term(step, step.outputs[at])

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))


def related_outputs(plan: Step, outputs: Collection[int], derived: bool = False) -> frozenset[int]:
    """These outputs, and the copies of what they are made from. With `derived`, also all else that is made from that.

    A window or an aggregate reads other rows, so next week's sales are not related to this week's. What is derived
    includes a window whose frame holds the row itself.
    """

    @cache
    def related(step: Step, wanted: frozenset[int]) -> frozenset[int]:
        if not wanted or not step.children:
            return wanted
        if step.kind in SET_OPERATIONS:
            return wanted.union(*(related(child, wanted) for child in step.children))
        read = [step.child_of(column) for at in wanted for column in own_columns(step.outputs[at])]
        below = [
            related(child, frozenset(at for side, at in read if side == index))
            for index, child in enumerate(step.children)
        ]
        return wanted.union(
            place
            for place, term in enumerate(step.outputs)
            if any(at in below[side] for side, at in map(step.child_of, own_columns(term, derived)))
            and (derived or copied_column(term) is not None)
        )

    return related(plan, frozenset(outputs))


def own_columns(term: Term, in_frames: bool = False) -> list[int]:
    """Those of its own row that a term's value is made from. What an operator learned from is no part of that."""
    if term.name == "column":
        return [term.value]
    if (term.reads_other_rows and not (in_frames and term.frames_own_row)) or term.name == "mark":
        return []
    return [column for part in term.arguments for column in own_columns(part, in_frames)]


def own_row_inputs(plan: Step, outputs: Iterable[int]) -> set[InputColumn]:
    """The input columns that some outputs read in their own row, and not only in earlier or later ones."""
    found: Live = {plan: set(outputs)}
    for step in reversed(plan.ordered()):
        terms = [step.outputs[at] for at in found.get(step, ())]
        read = [column for term in terms for column in (own_columns(term, True) if term.frame else term.columns())]
        sources = [(step.children[side], at) for side, at in map(step.child_of, read)]
        for child, at in product(step.children, found.get(step, ())) if step.kind == "union" else sources:
            found.setdefault(child, set()).add(at)
    return input_columns(found)
