"""Where plain SQL tells NaN from NULL. Operators treat both as missing, and a request can only send NULL."""

from fstore.api import types
from fstore.plan.lineage import InputColumn, Live, finite_guard
from fstore.plan.nodes import Step, Term

_CHOOSING = ("coalesce", "greatest", "least")
"""These give a number, yet another one for NaN than for NULL."""
_AWARE = ("isfinite", "isnan", "row")
"""These ask for NaN on purpose, or pack the inputs of an operator's Python function."""
_NONE: frozenset[InputColumn] = frozenset()


def nan_sensitive_columns(live: Live) -> set[InputColumn]:
    """The input columns in which a NaN gives another result than a NULL would, other than NaN for NULL."""
    found: set[InputColumn] = set()
    carried: dict[Step, dict[int, frozenset[InputColumn]]] = {}

    def carries(step: Step, term: Term) -> frozenset[InputColumn]:
        """The columns whose NaN the term passes on."""
        if term.name == "column":
            side, at = step.child_of(term.value)
            return carried.get(step.children[side], {}).get(at, _NONE)
        if finite_guard(term):
            carries(step, term.arguments[0])
            return carries(step, term.arguments[2])
        given = _NONE.union(*(carries(step, part) for part in term.parts()))
        if term.name in _AWARE or _asks_for_nan(term):
            return _NONE
        if types.is_float(term.type) and term.name not in _CHOOSING and not term.reads_other_rows:
            return given
        found.update(given)
        return _NONE

    for step in reversed(live):
        if step.kind == "input":
            floats = (at for at in live[step] if types.is_float(step.outputs[at].type))
            carried[step] = {at: frozenset([InputColumn(step.input, step.outputs[at].value)]) for at in floats}
        elif step.kind == "union":
            carried[step] = {at: _NONE.union(*(carried[c].get(at, _NONE) for c in step.children)) for at in live[step]}
        else:
            carried[step] = {at: carries(step, step.outputs[at]) for at in live[step]}
            for condition in step.conditions:
                carries(step, condition)
    return found


def _asks_for_nan(term: Term) -> bool:
    return term.name == "case" and term.arguments[0].name in ("isnan", "isfinite")
