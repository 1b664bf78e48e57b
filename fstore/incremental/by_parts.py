"""Updating a view whose stored rows follow the parts of its main table.

They stand in blocks, each of which came from some consecutive parts. A block is taken over or computed. Where each row
gives one row, in order, a block is one part, and single rows of it can be replaced too.
"""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fstore.api.quoting import literal
from fstore.incremental.files import POSITION, StoredFiles, Stretch, WholeResult, assemble
from fstore.incremental.job import Job
from fstore.incremental.narrowing import narrowed
from fstore.incremental.reach import Period, Reach, is_reached, period_of, reaches
from fstore.incremental.scheme import IndivisibleError, Link
from fstore.incremental.tables import PART

_QUERIES = range(4, 65)
"""How many queries a run may take to learn which rows come from which parts."""
_JOINED_ROWS = 2_000_000
_CHEAP_ROWS = 2_000_000
"""The queries may together read this many rows of the other tables, or as many as they read of the main one."""


@dataclass(frozen=True)
class _Block:
    parts: Sequence[str]
    stretches: Sequence[Stretch]

    @property
    def rows(self) -> int:
        return sum(stretch.rows for stretch in self.stretches)


def write_by_parts(job: Job) -> tuple[int, list[list[int]]]:
    """Return how many rows the result has, and its blocks as a manifest lists them."""
    writing = _Writing(job)
    blocks = writing.by_position() if job.scheme.one_to_one and job.in_order else writing.by_blocks()
    stretches = [stretch for block in blocks for stretch in block.stretches]
    if not isinstance(writing.computed, WholeResult):
        like = (writing.computed or job.stored()).files[0]
        assemble(stretches, writing.patch, like, job.path, job.session.database)
    return sum(block.rows for block in blocks), [[len(block.parts), block.rows] for block in blocks]


def _expect(computed: StoredFiles | WholeResult, rows: int) -> None:
    if computed.rows != rows:
        raise IndivisibleError("an operator that declares its rows one to one is not")


class _Writing:
    def __init__(self, job: Job) -> None:
        self.job, self.session, self.names = job, job.session, list(job.main.parts)
        self.places = {name: at for at, name in enumerate(self.names)}
        self.summaries = job.main.summaries(Link(time=job.scheme.time))
        self.reaches: list[Reach] = reaches(job.update, job.session) if job.update.base else []
        self.computed: StoredFiles | WholeResult | None = None
        self.patch: str | None = None

    def by_position(self) -> list[_Block]:
        blocks = {block.parts[0]: block for block in self._unchanged() if len(block.parts) == 1}
        kept, fresh = set(blocks), [name for name in self.names if name not in blocks]
        # Within keys, a new part's rows need the old rows too, so all of them are in the patch.
        is_apart = self.job.scheme.kind == "parts" or not kept
        for parts in self._batches(fresh) if fresh or not kept else ():
            computed, start = self._compute(parts) if is_apart else None, 0
            if computed:
                _expect(computed, sum(self.summaries[name].rows for name in parts))
            for name in parts:
                rows = self.summaries[name].rows
                stretches = list(computed.stretches(start, rows)) if computed else [Stretch(None, 0, rows)]
                blocks[name], start = _Block([name], stretches), start + rows
        if kept and (candidates := self._candidates(kept if is_apart else self.names)):
            self._compute_patch(candidates)
        return [blocks[name] for name in self.names]

    def by_blocks(self) -> list[_Block]:
        blocks = self._unchanged()
        if candidates := self._candidates({name for block in blocks for name in block.parts}):
            query = f"SELECT DISTINCT {PART} FROM ({self.job.main.select(candidates, True)}) WHERE {self._condition()}"
            reached = {name for (name,) in self.session.database.rows(query)}
            blocks = [block for block in blocks if reached.isdisjoint(block.parts)]
        kept = {name for block in blocks for name in block.parts}
        fresh = [name for name in self.names if name not in kept]
        size = math.ceil(len(fresh) / self._most_queries(fresh)) if fresh else 1
        for is_kept, neighbours in itertools.groupby(self.names, kept.__contains__):
            names = [] if is_kept else list(neighbours)
            for parts in (names[start : start + size] for start in range(0, len(names), size)):
                computed = self._compute(parts)
                blocks.append(_Block(parts, list(computed.stretches(0, computed.rows))))
        if not self.names:
            self._compute([])
        return sorted(blocks, key=lambda block: self.places[block.parts[0]])

    def _batches(self, names: Sequence[str]) -> list[list[str]]:
        """A join as of each row's time holds its rows in memory, so very many are taken a few parts at a time."""
        batches, rows = [list[str]()], 0
        for name in names:
            if self.job.scheme.time and rows >= _JOINED_ROWS:
                batches, rows = [*batches, []], 0
            batches[-1].append(name)
            rows += self.summaries[name].rows
        return batches

    def _unchanged(self) -> list[_Block]:
        """The stored blocks whose parts are as they were, with no new one between them."""
        job = self.job
        if job.update.base is None:
            return []
        manifest, stored = job.update.base.manifest, job.stored()
        old = manifest.tables[job.scheme.main].parts
        names, found, start = iter(old), [], 0
        for count, rows in manifest.blocks or [[len(old), stored.rows]]:
            parts = list(itertools.islice(names, count))
            is_same = bool(parts) and all(job.main.parts.get(name) == old[name] for name in parts)
            if is_same and self.places[parts[-1]] - self.places[parts[0]] == count - 1:
                found.append(_Block(parts, list(stored.stretches(start, rows))))
            start += rows
        return found

    def _candidates(self, names: Collection[str]) -> list[str]:
        """Those of these parts that have rows of a time that a change reaches."""
        periods = [reach.period for reach in self.reaches]
        found = (name for name in self.names if name in names)
        return [name for name in found if any(period.overlaps(self.summaries[name]) for period in periods)]

    def _condition(self) -> str:
        return is_reached(self.reaches, self.job.main, self.session, self.job.scheme.time)

    def _compute(self, parts: Sequence[str]) -> StoredFiles | WholeResult:
        job = self.job
        if len(parts) == len(self.names):
            self.computed = WholeResult(job.compute_all())
        else:
            period = period_of([self.summaries[name] for name in parts])
            self.computed = job.compute(narrowed(job.update, job.main.select(parts), self.session, period))
        return self.computed

    def _compute_patch(self, candidates: Sequence[str]) -> None:
        """Compute the rows of these parts that a change reaches, each with its position in the result."""
        job, database, time = self.job, self.session.database, self.job.scheme.time
        chosen, skipped, shifts = set(candidates), 0, []
        for name in self.names:
            if name in chosen:
                shifts.append(skipped)
            else:
                skipped += self.summaries[name].rows
        shift = f"{literal(shifts)}[list_position({literal(list(candidates))}, {PART})]"
        numbered = f"SELECT *, row_number() OVER () - 1 AS {POSITION} FROM ({job.main.select(candidates, True)})"
        reached = database.keep(f"""
            SELECT * EXCLUDE ({PART}, {POSITION}), {POSITION} + {shift} AS {POSITION} FROM ({numbered})
            WHERE {self._condition()} ORDER BY {POSITION}""")
        moment = job.main.microseconds(time) if time else "NULL"
        [(count, first, last)] = database.rows(f"SELECT count(*), min({moment}), max({moment}) FROM {reached}")
        if count:
            period = None if first is None else Period(first, last)
            rows = f"SELECT * EXCLUDE ({POSITION}) FROM {reached}"
            computed = job.compute(narrowed(job.update, rows, self.session, period))
            _expect(computed, count)
            self.patch = database.keep(f"FROM ({computed.sql}) POSITIONAL JOIN (SELECT {POSITION} FROM {reached})")

    def _most_queries(self, fresh: Sequence[str]) -> int:
        """Each query reads the other tables again, so the larger those are, the fewer there may be."""
        job = self.job
        if not job.is_local and job.update.base is None:  # the driver would fetch the blocks, to join them
            return 1
        if len(fresh) <= _QUERIES[0] or not job.is_local:  # a cluster takes a second to start a query
            return _QUERIES[0]
        others = (table.leaf.rows.sql for table in job.update.tables if table is not job.main)
        other_rows = sum(self.session.database.count(rows) for rows in others)
        budget = max(_CHEAP_ROWS, sum(self.summaries[name].rows for name in fresh))
        return int(min(max(budget // (other_rows + 1), _QUERIES[0]), _QUERIES[-1]))
