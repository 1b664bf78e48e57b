"""How some inputs' rows reach the output: one to one, filtered, multiplied, mixed within keys, or mixed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from fstore.plan.lineage import Live, Origins
from fstore.plan.matches import always_matches, at_most_one_match
from fstore.plan.nodes import SET_OPERATIONS, ColumnRole, Step, TableCall, Term

T = TypeVar("T")

A_JOIN = "a join"
"""What may multiply rows, and does not if the other table has each key once."""
_CHOOSING = {"limit": "LIMIT", "sample": "USING SAMPLE"}


@dataclass(frozen=True)
class CrossRowStep:
    """Something that makes one row's result depend on other rows."""

    what: str
    """Such as `GROUP BY` or `a window`."""
    keys: frozenset[int] = frozenset()
    """The values, as `Origins` numbers them, that all the rows involved share."""
    is_statistic: bool = False
    """Whether it computes a value from the rows, as against choosing among them or looking back along them."""
    call: TableCall | None = None
    """The table operator in whose SQL it stands."""

    def __str__(self) -> str:
        return self.call.name if self.call else self.what


@dataclass(frozen=True)
class RowFlow:
    """What has happened to the rows on their way to a step."""

    filtered: bool = False
    multiplied_by: tuple[str, ...] = ()
    mixed_by: tuple[CrossRowStep, ...] = ()
    regrouped_by: str | None = None
    """What has made new rows of them, which stand in no order."""
    in_order: bool = True

    @property
    def effect(self) -> Literal["one to one", "filtered", "multiplied", "mixed within keys", "mixed"]:
        if self.mixed_by:
            return "mixed within keys" if self.keys else "mixed"
        return "multiplied" if self.multiplied_by else "filtered" if self.filtered else "one to one"

    @property
    def is_row_wise(self) -> bool:
        """Whether each row's results come from that row alone."""
        return not (self.mixed_by or self.regrouped_by)

    @property
    def keys(self) -> frozenset[int]:
        """Rows that differ in any of these values never meet."""
        return frozenset.intersection(*(step.keys for step in self.mixed_by)) if self.mixed_by else frozenset()

    def mixed(self, step: CrossRowStep) -> RowFlow:
        return replace(self, mixed_by=_distinct([*self.mixed_by, step]))

    def multiplied(self, what: str) -> RowFlow:
        return replace(self, multiplied_by=_distinct([*self.multiplied_by, what]))


def row_flow(
    live: Live,
    origins: Callable[[], Origins],
    inputs: Collection[int],
    batch_functions: Mapping[str, str],
    positions_count: bool = False,
) -> RowFlow | None:
    """What becomes of the inputs' rows, or None if the output does not depend on them.

    `origins` is called only for steps with keys, since it is slow to make for a wide plan.
    `batch_functions` names the Python functions whose operators declare that they read other rows, with those
    operators. With `positions_count`, an operator that asks for a row's position mixes rows, as folds by position do.
    """
    walk = _Walk(live, origins, inputs, batch_functions, positions_count)
    for step in reversed(live):
        walk.add(step)
    plan = next(iter(live))
    if (flow := walk.flows[plan]) and live[plan] & walk.positions[plan].keys():
        return flow.mixed(_NUMBERING)
    return flow


_NUMBERING = CrossRowStep("row_number()", is_statistic=True)


@dataclass(frozen=True)
class _Position:
    """A column that numbers the rows."""

    in_order: bool
    """Whether it does so in the order given."""
    role: ColumnRole | None = None


def _position(term: Term, positions: dict[int, _Position]) -> _Position | None:
    return positions.get(term.value) if term.name == "column" else None


class _Walk:
    def __init__(
        self,
        live: Live,
        origins: Callable[[], Origins],
        inputs: Collection[int],
        batch_functions: Mapping[str, str],
        positions_count: bool,
    ) -> None:
        self._live, self._origins, self._inputs = live, origins, inputs
        self._batch_functions, self._positions_count = batch_functions, positions_count
        self.flows: dict[Step, RowFlow | None] = {}
        self.positions: dict[Step, dict[int, _Position]] = {}
        """Each step's outputs that number the rows."""

    def add(self, step: Step) -> None:
        """Work out a step's flow from its children's."""
        given = self._given_positions(step)
        flow = self._declared(step) or self._flow(step, given)
        self.positions[step] = {}
        if flow is not None:
            for at in self._live[step]:
                term = step.outputs[at]
                if term.is_position:
                    self.positions[step][at] = _Position(flow.in_order)
                elif term.name == "column" and term.value in given:
                    self.positions[step][at] = replace(given[term.value], role=given[term.value].role or term.role)
            flow = self._with_terms(step, flow, given)
        self.flows[step] = flow

    def _given_positions(self, step: Step) -> dict[int, _Position]:
        found: dict[int, _Position] = {}
        offset = 0
        for child in step.children:
            found |= {offset + at: position for at, position in self.positions.get(child, {}).items()}
            offset += len(child.outputs)
        return found

    def _declared(self, step: Step) -> RowFlow | None:
        """The flow out of a table operator, if the rows reach it."""
        if step.call is None or step.argument is not None or (after := self.flows[step.children[0]]) is None:
            return None
        arguments = {at: flow for at, table in step.call_arguments().items() if (flow := self.flows.get(table))}
        known = {mixing for flow in arguments.values() for mixing in flow.mixed_by}
        shows_how = step.call.effect == "mixed" and not known.issuperset(after.mixed_by)
        if step.call.effect is None or shows_how or arguments.keys() != {0}:
            mixed_by = (mixing if mixing in known else replace(mixing, call=step.call) for mixing in after.mixed_by)
            return replace(after, mixed_by=tuple(mixed_by))
        before = arguments[0]
        match step.call.effect:
            case "filtered":
                return replace(before, filtered=True)
            case "multiplied":
                return replace(before, filtered=True).multiplied(step.call.name)
            case "mixed":
                return replace(before, filtered=after.filtered).mixed(CrossRowStep(step.call.name, call=step.call))
        return before

    def _flow(self, step: Step, positions: dict[int, _Position]) -> RowFlow | None:
        if step.kind == "input":
            return RowFlow() if step.input in self._inputs else None
        flows = [self.flows.get(child) for child in step.children]
        # What is computed for a correlated subquery's outer values depends on those values alone.
        if step.kind == "domain" or not (reached := [flow for flow in flows if flow]):
            return None
        flow = _merged(reached)
        match step.kind:
            case "projection" | "window":
                return flow
            case "filter":
                return replace(flow, filtered=True)
            case "unnest" | "table_function":
                return replace(flow, filtered=True).multiplied("UNNEST")
            case "limit" | "sample":
                return replace(flow, filtered=True).mixed(CrossRowStep(_CHOOSING[step.kind]))
            case "order_by":
                first = step.order[0]
                position = _position(first.term, positions)
                return replace(
                    flow, in_order=position is not None and position.in_order and first.direction.startswith("ASC")
                )
            case "join":
                return self._joined(step, flow, flows)
        return self._regrouped(step, flow, all(flows))

    def _regrouped(self, step: Step, flow: RowFlow, all_reached: bool) -> RowFlow:
        if step.kind == "aggregate":
            sets = step.grouping_sets or [range(len(step.keys))]
            shared = (key for at, key in enumerate(step.keys) if all(at in chosen for chosen in sets))
            mixing = CrossRowStep("GROUP BY" if step.keys else "an aggregate", self._keys(step, shared), True)
        elif step.kind == "distinct":
            mixing = CrossRowStep("DISTINCT", self._keys(step, step.keys))
        elif step.kind == "union" and step.keeps_duplicates and all_reached:
            return replace(flow, in_order=False, regrouped_by="UNION").multiplied("UNION")
        elif step.kind in SET_OPERATIONS:
            columns = (
                {self._origins().of_output(child, at) for child in step.children} for at in range(len(step.outputs))
            )
            mixing = CrossRowStep(step.kind.upper(), frozenset(min(found) for found in columns if len(found) == 1))
        else:
            mixing = CrossRowStep(step.reason)
        filtered = flow.filtered or step.kind != "aggregate"
        return replace(flow, filtered=filtered, in_order=False, regrouped_by=mixing.what).mixed(mixing)

    def _joined(self, join: Step, flow: RowFlow, flows: Sequence[RowFlow | None]) -> RowFlow:
        flow, side = replace(flow, in_order=False), 0 if flows[0] else 1
        if join.children[1] not in self._live:  # it was passed over, as it changes nothing
            return flow
        if first := flows[0]:  # what is joined to the rows does not make new rows of them
            flow = replace(flow, regrouped_by=first.regrouped_by, filtered=first.filtered)
        if not always_matches(join, side):
            flow = replace(flow, filtered=True)
        if not at_most_one_match(join, side):
            flow = flow.multiplied("UNNEST" if _unnests(join.children[1 - side]) else A_JOIN)
        if all(flows):
            pairs = ({self._origins().of_term(join, term) for term in pair} for pair in join.equal_columns())
            keys = frozenset() if join.join == "MARK" else frozenset(min(pair) for pair in pairs if len(pair) == 1)
            return flow.mixed(CrossRowStep("a second reading of the rows", keys))
        follows = ("INNER", "LEFT", "SINGLE", "MARK", "SEMI", "ANTI") if side == 0 else ("INNER", "RIGHT")
        if join.join not in follows or (side == 1 and join.is_asof):
            return flow.mixed(CrossRowStep("a join that follows another table's rows"))
        return flow

    def _with_terms(self, step: Step, flow: RowFlow, positions: dict[int, _Position]) -> RowFlow:
        """Add what the step's expressions do: windows, and uses of a row's number other than sorting."""
        outputs = [term for at in sorted(self._live[step]) if (term := step.outputs[at]).name != "column"]
        for term in outputs:
            if term.frame and not term.is_position:
                # A window that breaks ties by an operator's position is that operator's, and documented with it.
                by = (_position(sort.term, positions) for sort in term.order)
                is_authors = not any(position and position.role == "position" for position in by)
                is_statistic = is_authors and not (term.follows_an_order and term.order[0].term.columns())
                mixing = CrossRowStep("a window", self._keys(step, term.partition), is_statistic)
                flow = replace(flow, in_order=False).mixed(mixing)
        if not positions and not self._batch_functions:
            return flow
        for root in (*outputs, *step.conditions, *step.keys):
            if any(self._is_counted(term, positions) for term in _unsorted(root)):
                flow = flow.mixed(_NUMBERING)
            for term in root.walk():
                if term.name in self._batch_functions:
                    flow = flow.mixed(CrossRowStep(self._batch_functions[term.name]))
        return flow

    def _is_counted(self, term: Term, positions: dict[int, _Position]) -> bool:
        if (position := _position(term, positions)) is None:
            return False
        role = term.role or position.role
        return role is None or (role == "position" and self._positions_count)

    def _keys(self, step: Step, terms: Iterable[Term]) -> frozenset[int]:
        return frozenset(self._origins().of_term(step, term) for term in terms if term.columns())


def _unsorted(term: Term) -> list[Term]:
    """The terms within one, but for those that a window or an aggregate only sorts by."""
    parts = [*term.arguments, *term.partition, *([term.filter] if term.filter else [])]
    return [term, *(inner for part in parts for inner in part.walk())]


def _unnests(step: Step) -> bool:
    """Whether it makes rows from the other side's values, as `FROM t, unnest(t.items)` does."""
    return any(below.kind in ("unnest", "table_function") and _reads_domain(below) for below in step.ordered())


def _reads_domain(step: Step) -> bool:
    return any(below.kind == "domain" for below in step.ordered())


def _merged(flows: Sequence[RowFlow]) -> RowFlow:
    if len(flows) == 1:
        return flows[0]
    return RowFlow(
        any(flow.filtered for flow in flows),
        _distinct(what for flow in flows for what in flow.multiplied_by),
        _distinct(step for flow in flows for step in flow.mixed_by),
    )


def _distinct(items: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(items))


def driving_steps(plan: Step) -> set[Step]:
    """The steps whose rows the output's rows follow: those on the left side of the joins."""
    seen, waiting = set(), [plan]
    while waiting:
        if (step := waiting.pop()) in seen:
            continue
        seen.add(step)
        if step.kind == "join" and step.join not in ("FULL", "POSITIONAL"):
            sides = step.children[::-1] if step.join == "RIGHT" else step.children
            waiting += [side for side in sides if any(below.kind == "input" for below in side.ordered())][:1]
        else:
            waiting += step.children[:1] if step.kind == "except" else step.children
    return seen


def authors_sort(plan: Step, origins: Origins) -> Step | None:
    """The last sort on the way to the output, leaving aside those that only put rows back in the order given."""
    driving = driving_steps(plan)
    positions = {
        origins.of_output(step, at) for step in driving for at, term in enumerate(step.outputs) if term.is_position
    }
    waiting = [plan]
    while waiting:
        step = waiting.pop()
        if step.kind == "order_by" and origins.of_term(step, step.order[0].term) not in positions:
            return step
        if step.kind != "aggregate":
            waiting += [child for child in step.children if child in driving]
    return None
