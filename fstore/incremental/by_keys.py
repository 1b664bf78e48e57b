"""Updating a view by keys: the rows of those that a change reaches are computed, and the others' are taken over."""

from collections.abc import Sequence

from fstore.api.quoting import identifier
from fstore.files import write
from fstore.incremental.files import POSITION, StoredFiles
from fstore.incremental.job import Job
from fstore.incremental.narrowing import narrowed
from fstore.incremental.reach import Period, Reach, is_reached, reaches
from fstore.views.bound import BoundView


def write_by_keys(job: Job) -> int:
    """Return how many rows the result has."""
    found = reaches(job.update, job.session)
    computed = job.compute(_on_keys(job, found)) if found else None
    return _merge(job, computed, _unreached(job, found))


def write_windows(job: Job) -> tuple[int, int | None]:
    """Return how many rows a window view has, and their time.

    When that time moves, so do the windows of the keys that have recent events. Other keys' windows stay empty.
    """
    update, main, link = job.update, job.main, job.scheme.links[job.scheme.main]
    if update.base is None:
        return job.compute_all(), update.bound.newest_event()
    before, change = update.base.manifest.newest, update.changes.get(job.scheme.main)
    view = update.bound.query.windows
    assert before is not None
    assert view is not None
    new = list(change.new) if change else []
    has_only_grown = update.changes.keys() <= {job.scheme.main} and not (change and change.lost)
    if has_only_grown:
        latest = narrowed(update, main.select(new), job.session).newest_event()
        newest: int | None = before if latest is None else max(before, latest)
    else:
        newest = update.bound.newest_event()
    start = min(before, before if newest is None else newest) // view.timeline().ticks_per_microsecond
    longest = max(filter(None, view.windows.values()), default=0) * 10**6
    period = Period(start, None).widened(longest, None)
    recent = {name: main.parts[name] for name, part in main.summaries(link).items() if period.overlaps(part)}
    found = reaches(update, job.session)
    if newest != before:
        found.append(Reach(list(link.keys), main.buckets(main.summary_ids(link, recent).values()), Period()))
    if has_only_grown and link.longest is not None:
        # Older events tell only which keys there are, and the stored rows say that too.
        bound = _on_keys(job, found, [name for name in main.parts if name in recent or name in new])
        computed = job.compute(bound.at_time(newest))
        keys = ", ".join(map(identifier, view.entity))
        return _merge(job, computed, f"FROM ({job.stored().sql}) ANTI JOIN ({computed.sql}) USING ({keys})"), newest
    return _merge(job, job.compute(_on_keys(job, found).at_time(newest)), _unreached(job, found)), newest


def _on_keys(job: Job, found: Sequence[Reach], parts: Sequence[str] | None = None) -> BoundView:
    """The view on the reached rows of these parts, by default all."""
    main, database = job.main, job.session.database
    rows, condition = main.select(main.parts if parts is None else parts), is_reached(found, main, job.session)
    needed = set(job.update.bound.needed()[job.scheme.main]) | set(job.scheme.outputs)
    items = [
        identifier(name) if name in needed else f"CAST(NULL AS {type}) AS {identifier(name)}"
        for name, type in main.leaf.columns.items()
    ]
    if job.scheme.kind == "windows":  # it puts its events in order itself
        query = f"SELECT {', '.join(items)} FROM ({rows}) WHERE {condition}"
    else:  # an aggregate such as first() goes by the rows' order, which the condition's join may not keep
        numbered = f"SELECT *, row_number() OVER () AS {POSITION} FROM ({rows})"
        query = f"SELECT {', '.join(items)} FROM ({numbered}) WHERE {condition} ORDER BY {POSITION}"
    return narrowed(job.update, f"FROM {database.keep(query)}", job.session)


def _unreached(job: Job, found: Sequence[Reach]) -> str:
    return f"FROM ({job.stored().sql}) WHERE NOT {is_reached(found, job.main, job.session, names=job.scheme.outputs)}"


def _merge(job: Job, computed: StoredFiles | None, kept: str) -> int:
    rows = f"{kept} UNION ALL {computed.sql}" if computed else kept
    order = job.scheme.order_by and f" ORDER BY {job.scheme.order_by}"
    return write(job.session.database.connection, f"FROM ({rows}){order}", job.path)
