"""Where a value can see past its row's time."""

from collections.abc import Callable, Collection, Iterable, Iterator

from fstore.api import types
from fstore.plan.lineage import Origins, value_steps
from fstore.plan.nodes import RANKS, SHARES, Step, Term
from fstore.plan.rows import driving_steps

_INEQUALITIES = ("<", "<=", ">", ">=", "between")


class LookAhead:
    """`timestamps` has the values that views tag as their `@timestamp`, and `timed` those views' steps.

    `windows` has the last step of each window view that is read as it stands after its newest event.
    `share_a_time` tells whether the rows that agree in some values are all of one time.
    """

    def __init__(
        self,
        plan: Step,
        origins: Origins,
        timestamps: Collection[int],
        timed: Collection[Step],
        windows: Iterable[Step],
        share_a_time: Callable[[frozenset[int]], bool],
    ) -> None:
        self._share_a_time = share_a_time
        self._plan, self._origins, self._timestamps, self._timed = plan, origins, timestamps, timed
        self._driving = driving_steps(plan)
        self._rows_have_times = _has_times(self._driving)
        self._driving.update(step for view in windows if view in self._driving for step in view.ordered())
        self._of_operators = within_calls(plan)

    def seen_by(self, output: int) -> Iterator[str]:
        """What, in the making of an output, reads later rows."""
        for step, outputs in value_steps(self._plan, [output]).items():
            for term in (step.outputs[at] for at in sorted(outputs) if step not in self._of_operators):
                if term.frame and not term.is_position and (what := self._window(step, term)):
                    keys = frozenset(self._origins.of_term(step, key) for key in term.partition)
                    if not (keys and self._share_a_time(keys)):
                        yield what
                elif term.is_aggregate and step.kind == "aggregate" and self._is_over_all_times(step):
                    yield f"{term.name.removesuffix('_star')}() takes in rows of every time"

    def _window(self, step: Step, term: Term) -> str | None:
        assert term.frame is not None
        is_timed = step in self._timed or self._plan in self._timed
        if any(self._is_time(step, key) for key in term.partition):
            return None
        if not term.order:
            return f"{term.name}() OVER a window with no ORDER BY takes in later rows" if is_timed else None
        by_time = self._is_time(step, term.order[0].term)
        if not (by_time or is_timed):
            return None
        is_reversed = by_time and term.order[0].direction.startswith("DESC")
        if term.name in ("lead", "lag"):
            looks_ahead = (term.name == "lead") != _is_negative(term.arguments[1:2])
            return f"{term.name}() reads a later row" if looks_ahead != is_reversed else None
        if term.name in (*RANKS, *SHARES):
            return f"{term.name}() counts later rows" if is_reversed or term.name in SHARES else None
        reaches = "PRECEDING" in term.frame.start if is_reversed else "FOLLOWING" in term.frame.end
        return f"the frame of {term.name}() takes in later rows" if reaches else None

    def _is_over_all_times(self, step: Step) -> bool:
        beneath = step.ordered()
        if not _has_times(beneath) or any(self._is_time(step, key) for key in step.keys):
            return False
        for below in beneath:
            comparisons = (term for root in _conditions(below) for term in root.walk() if term.name in _INEQUALITIES)
            if any(self._is_time(below, term) for term in comparisons):
                return False
        stamped = [
            term for at, term in enumerate(step.outputs) if self._origins.of_output(step, at) in self._timestamps
        ]
        if any(term.name == "max" for term in stamped):  # the row is dated by the last that it takes in
            return False
        return bool(stamped) or (step not in self._driving and self._rows_have_times)

    def _is_time(self, step: Step, term: Term) -> bool:
        columns = [part for part in term.walk() if part.name == "column"]
        return any(types.is_moment(c.type) or self._origins.of_term(step, c) in self._timestamps for c in columns)


def _conditions(step: Step) -> list[Term]:
    return [*step.conditions, *(term.filter for term in step.outputs if term.filter)]


def _has_times(steps: Iterable[Step]) -> bool:
    return any(types.is_moment(term.type) for step in steps if step.kind == "input" for term in step.outputs)


def _is_negative(offsets: Iterable[Term]) -> bool:
    terms = [term.uncast() for term in offsets]
    return any(term.name == "-" or (isinstance(term.value, int) and term.value < 0) for term in terms)


def within_calls(plan: Step) -> set[Step]:
    """The steps of table operators' own SQL, for which those operators answer."""
    found: set[Step] = set()
    for result in (step for step in plan.ordered() if step.call and step.argument is None):
        waiting = list(result.children)
        while waiting:
            if (step := waiting.pop()) not in found and step.call is not result.call:
                found.add(step)
                waiting += step.children
    return found
