"""Whether running a plan on each share of its tables gives, all together, the rows that one run would.

The check follows each column through the plan. Rows may be grouped, windowed or joined only on a column whose value
decides which share a row is in.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from fstore.plan.lineage import nan_guard
from fstore.plan.nodes import EQUALITIES, SET_OPERATIONS, Step, Term, UnsupportedError

Partitioning = Mapping[int, str | None]
"""The base tables that are divided: each by the hash of a column or, for None, into runs of rows. Others are whole."""
Division = tuple[int, str | None]
"""An entry for a layout."""

_KEY = "key"
_POSITIONS = "the rows' positions in the whole table"


class UnsafeError(UnsupportedError):
    """A layout would change the rows. Any one of `changes` may mend that."""

    def __init__(self, what: str, changes: Iterable[Division] = ()) -> None:
        super().__init__(what)
        self.changes = list(changes)


@dataclass(frozen=True)
class _Traced:
    origins: tuple[Division, ...] = ()
    """The columns of base tables that it repeats."""
    home: object = None
    """Set if equal values are in one share: to `_KEY`, or to the window that numbered the share's rows."""
    nulled: bool = False
    """Whether it may have been made NULL on the way. NULLs are then in any share."""
    numbered: bool = False
    """Whether it is a position within the share, and so not the number that one machine would give."""


@dataclass(frozen=True)
class _Rows:
    columns: Sequence[_Traced]
    divided: bool


def check(plan: Step, layout: Partitioning) -> list[tuple[Division, Division]]:
    """Raise `UnsafeError`, or return the columns on which a whole table is joined to a divided one, in that order."""
    checker = _Checker(layout)
    rows = checker.rows(plan)
    if not rows.divided:
        raise UnsafeError("no row of its largest table")
    if any(column.numbered for column in rows.columns):
        raise UnsafeError(_POSITIONS)
    return checker.links


def key_outputs(plan: Step, layout: Partitioning) -> list[int]:
    """The outputs whose value tells which share a row came from, for a layout that is safe."""
    columns = _Checker(layout).rows(plan).columns
    return [at for at, column in enumerate(columns) if column.home == _KEY and not column.nulled]


class _Checker:
    def __init__(self, layout: Partitioning) -> None:
        self.layout = layout
        self.links: list[tuple[Division, Division]] = []
        self.rows = cache(self._rows)

    def _rows(self, step: Step) -> _Rows:
        if step.kind == "input":
            key = self.layout.get(step.input)
            fields = [_Traced(((step.input, t.value),), _KEY if key and t.value == key else None) for t in step.outputs]
            return _Rows(fields, step.input in self.layout)
        if step.kind == "sample":
            raise UnsafeError("USING SAMPLE")
        children = [self.rows(child) for child in step.children]
        given = [column for child in children for column in child.columns]
        divided = any(child.divided for child in children)
        if step.kind in SET_OPERATIONS:
            return _combined(step, children)
        if step.kind == "join":
            given = self._joined(step, *children)
        elif step.kind == "domain":  # a share asks about its own outer values only, so to it these are all there are
            return _Rows([_Traced(numbered=_value(term, given).numbered) for term in step.outputs], False)
        elif divided:
            _check_step(step, given)
        return _Rows([_output(step, term, given, divided) for term in step.outputs], divided)

    def _joined(self, step: Step, left: _Rows, right: _Rows) -> list[_Traced]:
        given, width = [*left.columns, *right.columns], len(left.columns)
        pairs, meet = _equal_columns(step, given)
        alone = ("INNER", "LEFT", "SINGLE", "SEMI", "ANTI", "MARK") if left.divided else ("INNER", "RIGHT")
        if left.divided != right.divided and step.join in alone and (left.divided or not step.is_asof):
            whole_first = [(b, a) if left.divided else (a, b) for a, b in pairs]
            self.links += [(x, y) for a, b in whole_first for x in a.origins for y in b.origins]
        elif (left.divided or right.divided) and not (meet and left.divided and right.divided):
            changes = (origin for pair in pairs for column in pair for origin in column.origins)
            raise UnsafeError("a join or a subquery that needs rows of other shares", changes)
        padded = [step.join in ("RIGHT", "FULL"), step.join in ("LEFT", "SINGLE", "FULL")]
        return [replace(column, nulled=column.nulled or padded[at >= width]) for at, column in enumerate(given)]


def _equal_columns(join: Step, given: Sequence[_Traced]) -> tuple[list[tuple[_Traced, _Traced]], bool]:
    """The pairs of columns that a join holds equal, and whether any pair puts matching rows in one share."""
    pairs, meet = [], False
    equal = {id(left) for left, _ in join.equal_columns()}
    for condition in join.conditions:
        if condition.name not in EQUALITIES or id(condition.arguments[0]) not in equal:
            _value(condition, given)
            continue
        a, b = (_value(side, given) for side in condition.arguments)
        if (a.numbered or b.numbered) and not (a.home and a.home == b.home):
            raise UnsafeError(_POSITIONS)
        pairs.append((a, b))
        # IN gives NULL if the other side holds one, and only one share would know.
        nulls_matter = join.join == "MARK" if condition.name == "=" else a.nulled or b.nulled
        meet |= a.home is not None and a.home == b.home and not nulls_matter
    return pairs, meet


def _check_step(step: Step, given: Sequence[_Traced]) -> None:
    if step.kind == "limit":
        raise UnsafeError("LIMIT")
    if step.kind == "distinct":
        _together("DISTINCT", step.keys, given)
    if step.kind == "aggregate":
        for chosen in step.grouping_sets or [range(len(step.keys))]:
            _together("GROUP BY" if chosen else "an aggregate", [step.keys[at] for at in chosen], given)
    for term in step.conditions:
        _value(term, given)
    for sort in step.order:
        _value(sort.term, given)


def _together(what: str, keys: Sequence[Term], given: Sequence[_Traced]) -> None:
    """Require that the rows which agree on `keys` are in one share."""
    columns = [_value(key, given) for key in keys]
    if not any(column.home and not column.nulled for column in columns):
        changes = [origin for column in columns if not column.nulled for origin in column.origins]
        varies = any(key.columns() for key in keys)
        cause = (
            "all rows" if not varies else "another key than the rest" if changes else "a key that is no source column"
        )
        raise UnsafeError(f"{what} over {cause}", changes)
    if any(column.numbered and not column.home for column in columns):
        raise UnsafeError(_POSITIONS)


def _output(step: Step, term: Term, given: Sequence[_Traced], divided: bool) -> _Traced:
    if divided and term.frame:
        if term.is_position:
            return _Traced(home=term, numbered=True)
        _together("a window", term.partition, given)
    column = _value(term, given)
    return replace(column, nulled=True) if step.grouping_sets else column


def _value(term: Term, given: Sequence[_Traced]) -> _Traced:
    term = term.uncast()
    term = nan_guard(term) or term  # NaN is hashed as NULL, so the two are in one share
    if term.name == "column":
        return given[term.value]  # type: ignore[no-any-return]
    if term.name == "mark":  # its conditions were checked with the join
        return _Traced()
    if term.name == "case" and len(term.arguments) == 3 and term.arguments[2].is_null:
        _value(term.arguments[0], given)
        return replace(_value(term.arguments[1], given), nulled=True)
    # Positions still put one share's rows in the right order. They must not be used in any other way.
    if any(_value(part, given).numbered for part in term.arguments) or any(
        (column := _value(sort.term, given)).numbered and not column.home for sort in term.order
    ):
        raise UnsafeError(_POSITIONS)
    offsets = (term.frame.start_offset, term.frame.end_offset) if term.frame else ()
    for part in filter(None, (term.filter, *offsets)):
        _value(part, given)
    return _Traced()


def _combined(step: Step, children: Sequence[_Rows]) -> _Rows:
    columns = [
        _Traced(
            tuple(origin for column in stack for origin in column.origins),
            _KEY if all(column.home == _KEY for column in stack) else None,
            any(column.nulled for column in stack),
            any(column.numbered for column in stack),
        )
        for stack in zip(*(child.columns for child in children), strict=True)
    ]
    if not any(child.divided for child in children):
        return _Rows(columns, False)
    if whole := [step for step, child in zip(step.children, children, strict=True) if not child.divided]:
        leaves = [(inner.input, None) for inner in whole[0].ordered() if inner.kind == "input"]
        raise UnsafeError("a set operation that adds rows which every share would repeat", leaves)
    if step.kind != "union" or not step.keeps_duplicates:
        _together(step.kind.upper(), step.outputs, columns)
    return _Rows(columns, True)
