"""Values that exist only to help DuckDB along, and that would be different ones in PostgreSQL.

A row's position may keep the rows in order, tell them apart and break ties. It may not decide anything else, since a
PostgreSQL table has no order. A hash may only be compared with another.
"""

from collections.abc import Iterable, Mapping, Sequence

from fstore.plan import Sort, Step, Term, UnsupportedError
from fstore.shipping.postgres.aggregates import is_digest, takes_any_row

_POSITION = "the order in which a table's rows are stored (name an order, such as order_by := a column)"
_HASH = "hash()"


def refuse_unportable(wanted: Mapping[Step, Sequence[int]]) -> None:
    """`wanted` has each step's outputs that are read, and puts a step after those that it reads."""
    marks: dict[Step, list[str | None]] = {}
    for step, outputs in wanted.items():
        given = [mark for child in step.children for mark in marks[child]]
        own: list[str | None] = [None] * len(step.outputs)
        for term in (*step.conditions, *step.keys):
            _mark(term, given)
        for at in outputs:
            term = step.outputs[at]
            own[at] = _mark(term, given)
            _check_order(term.order, term.partition, step, given, term.name == "row_number" and not term.is_position)
            if takes_any_row(term) and not _proves_one_row(step):
                raise UnsupportedError(_POSITION)
        if step.kind == "distinct" and (step.order or set(outputs) - {key.value for key in step.keys}):
            _check_order(step.order, step.keys, step, given, required=True)
        if step.kind == "limit":
            sorting = _sorting(step.children[0])
            _check_order(sorting.order, (), step, marks[sorting.children[0]] if sorting.order else [], required=True)
        if step.kind in ("union", "except", "intersect") and any(given):
            raise UnsupportedError(next(filter(None, given)))
        marks[step] = own
    if leaked := next(filter(None, own), None):
        raise UnsupportedError(leaked)


def _mark(term: Term, given: Sequence[str | None]) -> str | None:
    if term.name == "column":
        return given[term.value]  # type: ignore[no-any-return]
    if term.is_position or is_digest(term):
        return _POSITION if term.is_position else _HASH
    found = {_mark(argument, given) for argument in term.arguments}
    if any(found) and not (term.name == "=" and len(found) == 1):
        raise UnsupportedError(next(filter(None, found)))
    return None


def _check_order(
    order: Sequence[Sort], keys: Iterable[Term], step: Step, given: Sequence[str | None], required: bool = False
) -> None:
    """Refuse to choose among rows by position alone, unless they are the same in all else."""
    if not (_mark(order[0].term, given) if order else required):
        return
    grouped = {column for key in keys if key.name in ("column", "case") for column in key.columns()}
    if step.kind == "limit" or any(mark is None and at not in grouped for at, mark in enumerate(given)):
        raise UnsupportedError(_POSITION)


def _sorting(step: Step) -> Step:
    while step.kind == "projection":
        step = step.children[0]
    return step


def _proves_one_row(step: Step) -> bool:
    """Whether an aggregate is there to check that its rows are alike, or that a subquery gave just one."""
    return any(map(is_digest, step.outputs)) or [term.name for term in step.outputs] == ["first", "count_star"]
