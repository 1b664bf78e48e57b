"""Choosing how to divide a version's base tables among the workers, or refusing to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from fstore.api.errors import Error, listed
from fstore.api.quoting import identifier
from fstore.api.tables import TableOperator
from fstore.engine.database import Database
from fstore.plan import Step, UnsupportedError
from fstore.plan.partitions import Division, Partitioning, UnsafeError, check
from fstore.views.bound import BoundInput, BoundView
from fstore.views.volatile import volatile_call

_MOST_TRIES = 500
_MOST_WHOLE_ROWS = 1_000_000
"""Each task reads the whole of a joined table up to this size, which is cheaper than shuffling both sides."""
_SAMPLED_ROWS = 100_000


@dataclass(frozen=True)
class ClusterTable:
    """A base table of the version."""

    input: BoundInput
    sql: str
    rows: int


def choose(bound: BoundView, tables: Sequence[ClusterTable], database: Database) -> Partitioning:
    """A safe layout that divides the largest table, and as many of the other large ones as can be."""
    try:
        plan = bound.plan.known_root
        if call := volatile_call(bound):
            raise UnsupportedError(f"{call}, which would give each worker another value")
        read = {
            step.input for step in plan.ordered() if step.kind == "input" and not tables[step.input].input.secondary
        }
        if not read:
            raise UnsupportedError("no table")
        # An incremental run gives some rows of the table that the view follows, which may then be the smallest.
        read = {leaf for leaf in read & bound.plan.driving_inputs() if tables[leaf].input.is_swapped} or read
        search = _Search(plan, tables, database)
        return search.widened(search.mended({max(sorted(read), key=lambda leaf: tables[leaf].rows): None}))
    except UnsupportedError as error:
        raise Error(
            f"{bound.version.view} cannot be split among workers: it uses {error}.{_suspects(bound)} "
            "Give each window, group and table operator one key that is a source column, or use --engine local."
        ) from None


class _Search:
    def __init__(self, plan: Step, tables: Sequence[ClusterTable], database: Database) -> None:
        self.plan, self.tables, self.database = plan, tables, database
        self.spread = cache(self._spread)

    def mended(self, start: Partitioning) -> Partitioning:
        """`start`, with further tables shuffled until it is safe. Raises the last fault of its first attempt."""
        waiting, tried = [start], list[Partitioning]()
        fault: UnsafeError | None = None
        while waiting and len(tried) < _MOST_TRIES:
            if (layout := waiting.pop()) in tried:
                continue
            tried.append(layout)
            try:
                check(self.plan, layout)
                return layout
            except UnsafeError as error:
                changed = self._changed(layout, error.changes)
                fault = fault or (None if changed else error)
                waiting += changed
        raise fault or UnsafeError("more keys than can be tried")

    def widened(self, layout: Partitioning) -> Partitioning:
        """Also shuffle the largest history, or other large table, that is joined by a key. Then the next."""
        links = sorted(
            check(self.plan, layout), key=lambda link: (-self.tables[link[0][0]].rows, -self.spread(link[1]))
        )
        for (leaf, key), (other, other_key) in links:
            is_worth = self.tables[leaf].input.secondary or self.tables[leaf].rows > _MOST_WHOLE_ROWS
            if is_worth and leaf not in layout and layout.get(other) in (None, other_key):
                try:
                    return self.widened(self.mended({**layout, leaf: key, other: other_key}))
                except UnsafeError:
                    continue
        return layout

    def _changed(self, layout: Partitioning, changes: Iterable[Division]) -> list[Partitioning]:
        """The layouts to try next, with the most promising last."""
        new = [(leaf, key) for leaf, key in changes if leaf not in layout or (key and layout[leaf] is None)]
        return [{**layout, leaf: key} for leaf, key in sorted(new, key=self.spread if len(new) > 1 else str)]

    def _spread(self, change: Division) -> int:
        """About how many values a key has. The more there are, the more even the shares."""
        leaf, key = change
        if key is None:
            return 0
        first = f"SELECT {identifier(key)} AS k FROM ({self.tables[leaf].sql}) LIMIT {_SAMPLED_ROWS}"
        return int(self.database.rows(f"SELECT approx_count_distinct(k) FROM ({first})")[0][0])


def _suspects(bound: BoundView) -> str:
    """Name the calls that may have written the SQL in question, which the author cannot see."""
    fits = [fit for inner in bound.tree() for fit in inner.fits]
    calls = [fit.call.place for fit in fits if isinstance(fit.operator, TableOperator) or fit.operator.spans_rows]
    flow = bound.plan.rows(range(len(bound.leaves())))
    own = f"{bound.version.definition.statement.place}: "
    places = [*calls, *(own + step.what for step in (flow.mixed_by if flow else ()) if not step.call)]
    return f" Look at {listed(dict.fromkeys(places), 5)}." if places else ""
