"""Which rows of the main table the changed parts can reach."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fstore.api.arrays import to_arrow
from fstore.incremental.scheme import Link
from fstore.incremental.tables import BaseTable, Buckets, Change, bucket_of
from fstore.incremental.update import IncrementalUpdate
from fstore.state.catalog import manifests
from fstore.state.catalog.manifests import PartSummary
from fstore.views.session import Session

_MOST_APART = 8
"""If more of a table's parts have changed, their keys and times are taken together."""


@dataclass(frozen=True)
class Period:
    """In microseconds, ends included. None is no limit."""

    first: int | None = None
    last: int | None = None

    def overlaps(self, part: PartSummary) -> bool:
        if part.first is None or part.last is None:
            return self == Period()
        is_before = self.first is not None and part.last < self.first
        return not is_before and (self.last is None or part.first <= self.last)

    def widened(self, before: int | None, after: int | None) -> "Period":
        """By a microsecond more, since finer times are cut to that."""
        first = None if self.first is None or before is None else self.first - before - 1
        return Period(first, None if self.last is None or after is None else self.last + after + 1)


def period_of(parts: Collection[PartSummary]) -> Period | None:
    """From the first of their times to the last, if they have any."""
    times = [time for part in parts for time in (part.first, part.last) if time is not None]
    return Period(min(times), max(times)) if times else None


@dataclass(frozen=True)
class Reach:
    """The rows with certain keys in a period."""

    keys: Sequence[str]
    """Columns of the main table. With none, any key is reached."""
    buckets: Buckets | None
    period: Period


def reaches(update: IncrementalUpdate, session: Session) -> list[Reach]:
    """Only a view that is divided by parts goes by time. Its main table's own changes are not among these."""
    scheme, found = update.scheme, []
    assert scheme is not None
    for leaf, change in update.changes.items():
        if link := scheme.links.get(leaf):
            found += _of_change(update.tables[leaf], link, change, scheme.kind == "parts", session)
    return found


def _of_change(table: BaseTable, link: Link, change: Change, by_time: bool, session: Session) -> list[Reach]:
    table.summaries(link)
    ids = [id for parts in (change.new, change.lost) for id in table.summary_ids(link, parts).values()]
    known, found = manifests.summaries(session.catalog, ids), []
    by_time = by_time and link.time is not None
    for group in [[id] for id in ids] if by_time and len(ids) <= _MOST_APART else [ids]:
        period = Period()
        if by_time and all(id in known for id in group):
            if (times := period_of([known[id] for id in group])) is None:
                continue  # a row with no time never counts
            period = times.widened(0, link.longest)
        found.append(Reach(list(link.keys), table.buckets(group) if link.keys else None, period))
    return found


def is_reached(
    found: Sequence[Reach],
    main: BaseTable,
    session: Session,
    time: str | None = None,
    names: Mapping[str, str] | None = None,
) -> str:
    """A condition, never NULL, over the main table's rows, or over rows that have its keys under these `names`."""
    conditions = []
    for reach in found:
        tests = ["true"]
        if time and reach.period.first is not None:
            tests.append(f"{main.microseconds(time)} >= {reach.period.first}")
        if time and reach.period.last is not None:
            tests.append(f"{main.microseconds(time)} <= {reach.period.last}")
        if reach.buckets is not None:
            columns = [(names[key] if names else key, main.leaf.columns[key]) for key in reach.keys]
            buckets = to_arrow(np.flatnonzero(reach.buckets).astype(np.int32))
            listed = session.database.stage(pa.Table.from_arrays([buckets], ["bucket"]))
            tests.append(f"{bucket_of(dict(columns))} IN (SELECT bucket FROM {listed})")
        conditions.append(f"({' AND '.join(tests)})")
    return f"coalesce({' OR '.join(conditions) or 'false'}, false)"
