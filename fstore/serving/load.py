"""Filling the online store with each entity's latest row, or a window view's recent events."""

import itertools
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from fstore.api.errors import Error, Warning
from fstore.api.quoting import identifier
from fstore.catalog import Run, Version
from fstore.engine.database import errors_at
from fstore.engine.fits import stored_operator
from fstore.serving.backend import Backend, Load
from fstore.serving.collation import refuse_collated
from fstore.serving.layout import OnlineSchema
from fstore.serving.packing import packer
from fstore.serving.stamps import Stamp, read_stamp
from fstore.serving.windows import OnlineWindows
from fstore.views.applying import on_sources, without_rows
from fstore.views.planner import APPLYING, bind
from fstore.views.published import stored_rows, survives_parquet
from fstore.views.session import Session

Batches = Iterator[list[tuple[bytes, bytes]]]
_BATCH = 10_000


def load(session: Session, backend: Backend, runs: Sequence[Run], as_of: int | None = None) -> None:
    """Load the rows of these runs. A view's bare name comes to mean its current version.

    Reads are exact from `as_of` on, which is in microseconds and by default now.
    """
    loads, catalog = [], session.catalog
    for run in runs:
        if run.status != "failed" and (version := catalog.version(run.ref)).tags.entity:
            name = version.view.lower() if catalog.is_current(version) else None
            loads.append(_load(session, backend, version, run, name, as_of))
    if loads:
        session.report("Loading the online store")
        backend.write(loads)
    elif not any(run.status in ("failed", "degraded") for run in runs):
        warnings.warn("Nothing was loaded online: no view has a key. Tag it with @entity.", Warning, stacklevel=2)


def _load(session: Session, backend: Backend, version: Version, run: Run, view: str | None, as_of: int | None) -> Load:
    with errors_at(version.ref):
        stamp = Stamp(run.fingerprint or "", as_of)
        if (reading := backend.read(version.identity, [])) and read_stamp(reading[1])[:2] == stamp[:2]:
            return Load(version.identity, reading[1], None, view)
        layout, is_degraded = OnlineSchema.of(version, session), run.status == "degraded"
        at = (time.time_ns() // 1000 if as_of is None else as_of) * layout.ticks_per_microsecond
        if layout.text_keys:  # asked of the view itself, since Parquet keeps no collation
            bound = without_rows(version, session) if is_degraded else bind(version, session, APPLYING)
            refuse_collated(version, layout.text_keys, bound.sql, session.database)
        if layout.windows:
            windows = OnlineWindows(layout, layout.windows, backend, session.database)
            events = windows.events(on_sources(version, session, APPLYING).events.sql)
            stamp = stamp._replace(exact_from=_exact_from(windows, events, at, session))
            return Load(version.identity, str(stamp), _event_entries(session, layout, windows, events, stamp), view)
        if is_degraded or _serves_as_published(version, session):
            rows = stored_rows(run, session)
        else:
            rows = on_sources(version, session, APPLYING).sql
        return Load(version.identity, str(stamp), _entries(session, layout, rows, at), view)


def _serves_as_published(version: Version, session: Session) -> bool:
    """Whether the published rows are those that applying gives, with none left out of training or out of fold."""
    if not survives_parquet(version.columns.values()):
        return False
    return not any(
        inner.tags.drop_training or any(stored_operator(c, session.registry).trains_otherwise for c in inner.calls)
        for inner in session.versions.with_upstreams(version)
    )


def _latest(layout: OnlineSchema, rows: str, at: int) -> str:
    """A SELECT of the entity, rank, times and columns of the rows that count at a time or later, by entity and rank."""
    columns, timeline = layout.version.columns, layout.timeline
    names = [*layout.entity, *layout.columns]
    typed = ", ".join(f"CAST({identifier(name)} AS {columns[name]}) AS {identifier(name)}" for name in names)
    key_names = [f"k{place}" for place in range(len(layout.entity))]
    keys = ", ".join(key_names)
    times = (
        [timeline.rank, timeline.stamped, timeline.known(), timeline.expires or "NULL"]
        if timeline
        else ["0"] * 3 + ["NULL"]
    )
    items = [
        *(f"{identifier(name)} AS k{at}" for at, name in enumerate(layout.entity)),
        *(f"{sql} AS {name}" for sql, name in zip(times, ("rank", "stamped", "known", "expires"), strict=True)),
        *(f"{identifier(name)} AS c{at}" for at, name in enumerate(layout.columns)),
    ]
    facts = f"SELECT {', '.join(items)} FROM (SELECT {typed} FROM ({rows}))"
    if timeline is None:
        return f"FROM ({facts}) WHERE {' AND '.join(f'{key} IS NOT NULL' for key in key_names)} ORDER BY {keys}"
    # One tick earlier, for a strict join at that very time.
    counting = timeline.counting("facts", f"(SELECT DISTINCT {keys}, {at - 1} AS t FROM facts)", key_names)
    return f"""
        WITH facts AS NOT MATERIALIZED ({facts})
        SELECT facts.* FROM facts LEFT JOIN ({counting}) AS counting USING ({keys})
        WHERE {" AND ".join(f"{name} IS NOT NULL" for name in [*key_names, "known"])}
            AND facts.rank >= coalesce(counting.rank, facts.rank)
        ORDER BY {keys}, facts.rank"""


def _entries(session: Session, layout: OnlineSchema, rows: str, at: int) -> Batches:
    width, pack = len(layout.entity), packer()

    def entry(key: tuple[Any, ...], group: Iterable[tuple[Any, ...]]) -> tuple[bytes, bytes]:
        ranked: dict[int, list[Any]] = {}
        for row in group:
            kept = ranked.setdefault(row[width], values := list(row[width + 1 :]))
            if kept is not values and any(
                pack(kept[3 + at]) != pack(values[3 + at]) for at in layout.feature_positions
            ):
                named = ", ".join(f"{name} = {value}" for name, value in zip(layout.entity, key, strict=True))
                tag = "@created" if layout.timeline else "@timestamp"
                raise Error(
                    f"has two latest rows, with different values, for {named}. Keep one, or order them with {tag}."
                )
        return layout.key(key), pack(list(ranked.values()))

    return _by_key(session, layout, _latest(layout, rows, at), lambda key, group: [entry(key, group)])


def _exact_from(windows: OnlineWindows, events: str, at: int, session: Session) -> int | None:
    """The time by which the events that no window reaches at `at` had all left the longest one."""
    if (longest := _longest(windows)) is None:
        return None
    [(newest,)] = session.database.rows(f"SELECT max(stamped) FROM ({events}) WHERE stamped < {at - longest}")
    return None if newest is None else int(newest) + longest + 1


def _longest(windows: OnlineWindows) -> int | None:
    return None if None in windows.lengths else max(filter(None, windows.lengths))


def _event_entries(
    session: Session, layout: OnlineSchema, windows: OnlineWindows, events: str, stamp: Stamp
) -> Batches:
    width, longest = len(layout.entity), _longest(windows)
    needed = "true" if stamp.exact_from is None or longest is None else f"stamped >= {stamp.exact_from - longest}"
    query = f"FROM ({events}) WHERE {needed} ORDER BY {', '.join(windows.view.keys)}, stamped"

    def entries(key: tuple[Any, ...], group: Iterable[tuple[Any, ...]]) -> list[tuple[bytes, bytes]]:
        return windows.entries(layout.key(key), [windows.event(row[width:]) for row in group])

    return _by_key(session, layout, query, entries)


def _by_key(
    session: Session, layout: OnlineSchema, query: str, entries_of: Callable[[Any, Any], list[tuple[bytes, bytes]]]
) -> Batches:
    """The entries for each key's rows, of a query that begins with the key and is sorted by it."""
    width = len(layout.entity)
    with errors_at(layout.version.ref):
        result = session.database.connection.execute(query)
        fetched = itertools.chain.from_iterable(iter(lambda: result.fetchmany(_BATCH), []))
        groups = itertools.groupby(fetched, lambda row: row[:width])
        # NaN is a missing key.
        entries = (one for key, group in groups if all(part == part for part in key) for one in entries_of(key, group))
        yield from iter(lambda: list(itertools.islice(entries, _BATCH)), [])
