"""Each output's way from the input columns: in what role each counts, and through which calls and views."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from fstore.plan.matches import always_matches, at_most_one_match
from fstore.plan.nodes import Step, TableCall, Term

Role = Literal["value", "rows", "state"]
MADE = -1
"""In an input's place, for a table operator's column that is made of no values: `split` at apply, or a count."""


@dataclass(frozen=True)
class Hop:
    """Something that a value passes through."""

    kind: Literal["view", "call", "table"]
    subject: Any
    """The view's root step, the column operator's fit, or the `TableCall`."""
    output: int
    chosen_by: frozenset[str] = field(default=frozenset(), compare=False)
    """For an operator, the columns that choose the rows which reach it."""


Sources = dict[tuple[int, str, Role], tuple[Hop, ...]]
"""By an input's number, its column and that column's role: the hops from there, innermost first."""
Learned = Callable[[TableCall], Collection[int] | None]
"""Gives the further columns of its first table that a table operator learns from, or None if it learns nothing."""


def trace(plan: Step, views: Collection[Step], learned: Learned) -> list[Sources]:
    """The sources of each output of a plan in which the column operators' calls are marked."""
    tracer = _Tracer(views, learned)
    for step in plan.ordered():
        tracer.add(step)
    return [_merged([own, tracer.rows[plan]]) for own in tracer.outputs[plan]]


class _Tracer:
    def __init__(self, views: Collection[Step], learned: Learned) -> None:
        self._views, self._learned = views, learned
        self.outputs: dict[Step, list[Sources]] = {}
        self.rows: dict[Step, Sources] = {}
        """What chooses each step's rows."""

    def add(self, step: Step) -> None:
        given = [sources for child in step.children for sources in self.outputs[child]]
        rows = [self.rows[child] for child in step.children]
        deciding = [self._term(term, given, {}) for term in _deciding(step)] + self._sorted_by(step)
        own_rows = _merged([*rows, *(_as("rows", sources) for sources in deciding)])
        if step.kind == "join" and step.join != "FULL" and always_matches(step) and at_most_one_match(step):
            # The left rows stay as they are, so what finds their matches bears on the right columns alone.
            width, matching = len(step.children[0].outputs), _merged([rows[1], *(_as("rows", s) for s in deciding)])
            given, own_rows = [*given[:width], *(_merged([sources, matching]) for sources in given[width:])], rows[0]
        self.rows[step] = own_rows
        outputs = [self._output(step, at, given) for at in range(len(step.outputs))]
        if step.call and step.argument is None:
            outputs = self._through_table(step, step.call, outputs)
        if step in self._views:
            outputs = [_through(sources, Hop("view", step, at)) for at, sources in enumerate(outputs)]
        self.outputs[step] = outputs

    def _output(self, step: Step, at: int, given: list[Sources]) -> Sources:
        if step.kind == "input":
            return {(step.input, step.outputs[at].value, "value"): ()}
        if step.kind == "union":
            return _merged([self.outputs[child][at] for child in step.children])
        return self._term(step.outputs[at], given, self.rows[step])

    def _term(self, term: Term, given: list[Sources], rows: Sources) -> Sources:
        if term.name == "column":
            return given[term.value]  # type: ignore[no-any-return]
        values = _merged([self._term(part, given, rows) for part in term.arguments])
        others = [self._term(part, given, rows) for part in term.parts()[len(term.arguments) :]]
        if term.name != "call":
            return _merged([values, *(_as("rows", sources) for sources in others)])
        fit, output = term.value
        if fit.state is None:
            sources = _merged([values, *(_as("rows", sources) for sources in others)])
        else:
            sources = _merged([values, *(_as("state", sources) for sources in (values, *others))])
        return _through(sources, Hop("call", fit, output, _names(rows)))

    def _sorted_by(self, step: Step) -> list[Sources]:
        """For a LIMIT, what the rows beneath it are sorted by."""
        if step.kind != "limit":
            return []
        while step.kind in ("limit", "projection"):
            step = step.children[0]
        return [self._term(sort.term, self.outputs[step.children[0]], {}) for sort in step.order]

    def _through_table(self, step: Step, call: TableCall, outputs: list[Sources]) -> list[Sources]:
        first = step.call_arguments().get(0)
        passed, learned = self.outputs[first] if first else [], self._learned(call)
        state = _merged([_as("state", passed[at]) for at in learned or ()])
        unchanged = {id(sources) for sources in passed}
        result = []
        for at, sources in enumerate(outputs):
            hop = Hop("table", call, at, _names(self.rows[first]) if first else frozenset())
            if learned is not None:
                result.append(_through(_merged([sources, _as("state", sources), state]), hop))
            elif id(sources) in unchanged:
                result.append(sources)
            else:
                has_value = any(role == "value" for _, _, role in sources)
                made: Sources = {} if has_value else {(MADE, call.columns[at], "value"): ()}
                result.append(_through(sources | made, hop))
        return result


def _deciding(step: Step) -> list[Term]:
    """The terms that decide which rows come out."""
    if step.kind in ("order_by", "domain"):
        return []
    return [term for term in step.terms() if not _only_guards(term)]


def _only_guards(condition: Term) -> bool:
    """Whether a condition is true unless it stops the query."""
    if condition.name == "case":
        return all(map(_only_guards, (*condition.arguments[1::2], condition.arguments[-1])))
    if condition.name == "cast":
        return _only_guards(condition.arguments[0])
    return condition.name == "error" or (condition.name == "constant" and condition.value in (True, "t"))


def _merged(parts: Iterable[Sources]) -> Sources:
    if len(parts := [part for part in parts if part]) == 1:
        return parts[0]
    merged: Sources = {}
    for part in parts:
        for key, hops in part.items():
            merged[key] = _joined(merged[key], hops) if key in merged else hops
    return merged


def _joined(one: tuple[Hop, ...], other: tuple[Hop, ...]) -> tuple[Hop, ...]:
    return one if one is other else tuple(dict.fromkeys((*one, *other)))


def _as(role: Role, sources: Sources) -> Sources:
    """The same columns, now counting in another role. What chose rows on the way still does only that."""
    return _merged(
        [{(input, name, "rows" if was == "rows" else role): hops} for (input, name, was), hops in sources.items()]
    )


def _through(sources: Mapping[tuple[int, str, Role], tuple[Hop, ...]], hop: Hop) -> Sources:
    return {key: (*hops, hop) for key, hops in sources.items()}


def _names(sources: Sources) -> frozenset[str]:
    return frozenset(name.lower() for _, name, _ in sources)
