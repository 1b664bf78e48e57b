"""How many rows a join can find for one row."""

from collections.abc import Iterable

from fstore.plan.nodes import Step, Term

_ONE_ANSWER = ("SINGLE", "MARK", "SEMI", "ANTI")
_PASSING = ("projection", "filter", "window", "order_by", "limit", "sample")


def at_most_one_match(join: Step, side: int = 0) -> bool:
    """Whether each row of one side of a join comes out no more than once."""
    if side == 0 and (join.join in _ONE_ANSWER or join.is_asof):
        return True
    other = join.children[1 - side]
    terms = (pair[1 - side].uncast() for pair in join.equal_columns())
    return is_empty(other) or _is_unique(other, {join.child_of(t.value)[1] for t in terms if t.name == "column"})


def always_matches(join: Step, side: int = 0) -> bool:
    """Whether each row of one side of a join comes out at least once."""
    if join.join in (("LEFT", "SINGLE", "MARK", "FULL") if side == 0 else ("RIGHT", "FULL")):
        return True
    return join.join == "INNER" and not join.conditions and _is_one_row(join.children[1 - side])


def is_empty(step: Step) -> bool:
    while step.kind in (*_PASSING, "distinct", "unnest") or (step.kind == "aggregate" and _is_grouped(step)):
        step = step.children[0]
    if step.kind == "join" and step.join not in ("RIGHT", "FULL", "POSITIONAL"):
        return is_empty(step.children[0])
    return step.kind == "empty_result"


def _is_grouped(step: Step) -> bool:
    return bool(step.keys) and not step.grouping_sets


def _is_one_row(step: Step) -> bool:
    while step.kind in ("projection", "window", "order_by"):
        step = step.children[0]
    return step.kind == "dummy_scan" or (step.kind == "aggregate" and not step.keys and not step.grouping_sets)


def _is_unique(step: Step, columns: set[int]) -> bool:
    """Whether no two rows agree on these outputs."""
    if step.kind in ("dummy_scan", "empty_result") or (step.kind == "limit" and step.limit in (0, 1)):
        return True
    if step.kind in ("aggregate", "domain"):
        return not step.grouping_sets and columns.issuperset(range(len(step.keys)))
    below = _copied(step.outputs[at] for at in columns)
    if step.kind == "distinct":
        return all(key.name == "column" and key.value in below for key in step.keys)
    if step.kind in _PASSING:
        return _is_unique(step.children[0], below)
    if step.kind == "join" and step.join not in ("RIGHT", "FULL", "POSITIONAL"):
        left = step.children[0]
        return at_most_one_match(step) and _is_unique(left, {at for at in below if at < len(left.outputs)})
    return False


def _copied(terms: Iterable[Term]) -> set[int]:
    return {term.value for term in terms if term.name == "column"}
