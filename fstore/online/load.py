"""Filling the online store with each entity's latest row, or a window view's recent events."""

import itertools
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from fstore import logs
from fstore.api.errors import Error, Warning
from fstore.api.quoting import identifier
from fstore.engine.database import Database, errors_at
from fstore.engine.fits import stored_operator
from fstore.incremental.keys import changed_keys
from fstore.online.backend import Backend, Load
from fstore.online.collation import refuse_collated
from fstore.online.layout import OnlineSchema
from fstore.online.packing import packer
from fstore.online.progress import PROGRESS, is_same_start, newest_in, read_progress, starting_progress
from fstore.online.revisions import LoadRevision, read_revision
from fstore.online.windows import OnlineWindows
from fstore.state.catalog import Run, Version, manifests
from fstore.values import fetch
from fstore.views.applying import on_sources, without_rows
from fstore.views.conform import conform
from fstore.views.planner import APPLYING, Tables, bind
from fstore.views.published import stored_rows, survives_parquet, typed
from fstore.views.session import Session
from fstore.views.volatile import volatile_call

Batches = Iterator[list[tuple[bytes, bytes]]]
_BATCH = 10_000
_MOST_CHANGED = 200_000
"""Changed keys are held in memory and written in one transaction. Beyond this many, the whole view is loaded."""


def load(
    session: Session, backend: Backend, runs: Sequence[Run], as_of: Callable[[Version], int | None], full: bool
) -> None:
    """Load the rows of these runs. A view's bare name comes to mean its current version.

    Reads are exact from the `lateness` before a version's `as_of` on. That is in microseconds, and None is now.
    """
    loads, refs, catalog, started = [], [], session.catalog, time.perf_counter()
    for run in runs:
        if run.status != "failed" and (version := catalog.version(run.ref)).tags.is_served:
            name = version.view.lower() if catalog.is_current(version) else None
            loads.append(_load(session, backend, version, run, name, as_of(version), full))
            refs.append(version.ref)
    if loads:
        session.report("Loading the online store")
        backend.write(loads)
        for ref, one in zip(refs, loads, strict=True):
            written = "all" if one.entries is not None else "changes" if one.changes else "nothing"
            logs.event("load", version=ref, written=written, seconds=logs.seconds_since(started))
    elif not any(run.status in ("failed", "degraded") for run in runs):
        warnings.warn("Nothing was loaded online: no view has a key. Tag it with @entity.", Warning, stacklevel=2)


def _load(
    session: Session, backend: Backend, version: Version, run: Run, view: str | None, as_of: int | None, full: bool
) -> Load:
    with errors_at(version.ref):
        revision = LoadRevision(run.fingerprint or "", as_of)
        reading = None if full else backend.read(version.identity, [])
        start, before = starting_progress(version, session, as_of), read_progress(backend, version.identity)
        is_alike = before is not None and is_same_start(before, start, session.journal)
        if reading and read_revision(reading.revision)[:2] == revision[:2] and is_alike:
            return Load(version.identity, reading.revision, None, view)
        layout, is_degraded = OnlineSchema.of(version, session), run.status == "degraded"
        at = start.exact_from(layout)
        if layout.text_keys:  # asked of the view itself, since Parquet keeps no collation
            bound = without_rows(version, session) if is_degraded else bind(version, session, APPLYING)
            refuse_collated(version, layout.text_keys, bound.sql, session.database)
        # Pushes change keys online that no run knows of, and may go on doing so meanwhile.
        is_as_loaded = is_alike and not start.pushed
        keys = None
        if reading and is_as_loaded:
            keys = _changed_keys(session, version, run, read_revision(reading.revision), as_of)
        if layout.windows:
            windows = OnlineWindows(layout, layout.windows, backend, session.database)
            events = on_sources(version, session, APPLYING).events.sql
            _refuse_widened(events, layout.windows.event_columns, version, session.database)
            events = windows.events(events)
            revision = revision._replace(exact_from=_exact_from(windows, events, at, session.database))
            rows, entries = events, partial(_event_entries, session.database, layout, windows, events, revision)
            changes = partial(_event_changes, session.database, layout, windows, events, revision)
        else:
            is_stored = is_degraded or _serves_as_published(version, session)
            rows = stored_rows(run, session) if is_stored else on_sources(version, session, APPLYING).sql
            _refuse_widened(rows, {name: version.columns[name] for name in layout.names}, version, session.database)
            entries, changes = (
                partial(row_entries, session.database, layout, rows, at),
                partial(_changes, session.database, layout, rows, at),
            )
        progress = start._replace(newest=newest_in(layout, rows, session.database)).packed()
        if keys is None:
            return Load(version.identity, str(revision), itertools.chain([[(PROGRESS, progress)]], entries()), view)
        return Load(version.identity, str(revision), None, view, {**changes(keys), PROGRESS: progress})


def _refuse_widened(rows: str, fitted: dict[str, str], version: Version, database: Database) -> None:
    """The online store holds values of the fitted types, and a source may since have brought 2.6 among integers."""
    found = conform(rows, fitted, database)
    for name in found.widened:
        what = name if name in version.columns else "what it aggregates"
        raise Error(
            f"the online store cannot hold {what}, which was {fitted[name]} at fit and now needs "
            f"{found.columns[name]}. Correct the source, or run: fstore materialize {version.view} --refit --online"
        )


def _changes(database: Database, layout: OnlineSchema, rows: str, at: int, keys: str) -> dict[bytes, bytes | None]:
    using = ", ".join(map(identifier, layout.entity))
    columns = {name: layout.version.columns[name] for name in (*layout.entity, *layout.columns)}
    entries = row_entries(database, layout, f"FROM ({typed(rows, columns)}) SEMI JOIN {keys} USING ({using})", at)
    return {**dict.fromkeys(_packed(database, layout, keys)), **dict(itertools.chain.from_iterable(entries))}


def _changed_keys(session: Session, version: Version, run: Run, loaded: LoadRevision, as_of: int | None) -> str | None:
    """A table of the keys that differ from those loaded, unless that is unknown or they are very many."""
    old = manifests.latest_run(session.catalog, version, loaded.fingerprint)
    if not old or loaded.as_of != as_of or run.status == "degraded" or not _serves_as_published(version, session):
        return None
    if volatile_call(bind(version, session, APPLYING, Tables(dry=True))):  # runs with one fingerprint may differ
        return None
    if (query := changed_keys(session, version, old, run)) is None:
        return None
    keys = session.database.keep(query)
    return keys if session.database.count(f"FROM {keys}") <= _MOST_CHANGED else None


def _packed(database: Database, layout: OnlineSchema, keys: str) -> list[bytes]:
    found = fetch(database.connection, f"FROM {keys}")
    return [layout.key(key) for key in found if all(part == part for part in key)]


def _serves_as_published(version: Version, session: Session) -> bool:
    """Whether the published rows are those that applying gives, with none left out of training or out of fold."""
    if not survives_parquet(version.columns.values()):
        return False
    return not any(
        inner.tags.drop_training or any(stored_operator(c, session.registry).trains_otherwise for c in inner.calls)
        for inner in session.versions.with_upstreams(version)
    )


def facts(layout: OnlineSchema, rows: str, ranked: bool = False) -> str:
    """A SELECT of each row's entity, its `rank` if asked for, and then what is stored of it."""
    columns, timeline = layout.version.columns, layout.timeline
    names = [*layout.entity, *layout.columns]
    times = (
        [timeline.rank, timeline.stamped, timeline.known(), timeline.expires or "NULL"]
        if timeline
        else ["0"] * 3 + ["NULL"]
    )
    items = [
        *(f"{identifier(name)} AS k{at}" for at, name in enumerate(layout.entity)),
        *([f"{times[0]} AS rank"] if ranked else []),
        *(f"{sql} AS {name}" for sql, name in zip(times[1:], ("stamped", "known", "expires"), strict=True)),
        *(f"{identifier(name)} AS c{at}" for at, name in enumerate(layout.columns)),
    ]
    return f"SELECT {', '.join(items)} FROM ({typed(rows, {name: columns[name] for name in names})})"


def _latest(layout: OnlineSchema, rows: str, at: int) -> str:
    """The ranked `facts` of the rows that count at a time or later, by entity and rank."""
    key_names = [f"k{place}" for place in range(len(layout.entity))]
    keys, ranked, timeline = ", ".join(key_names), facts(layout, rows, ranked=True), layout.timeline
    if timeline is None:
        return f"FROM ({ranked}) WHERE {' AND '.join(f'{key} IS NOT NULL' for key in key_names)} ORDER BY {keys}"
    # One tick earlier, for a strict join at that very time.
    counting = timeline.counting_at("facts", at - 1, key_names)
    return f"""
        WITH facts AS NOT MATERIALIZED ({ranked})
        SELECT facts.* FROM facts LEFT JOIN ({counting}) AS counting USING ({keys})
        WHERE {" AND ".join(f"{name} IS NOT NULL" for name in [*key_names, "known"])}
            AND facts.rank >= coalesce(counting.rank, facts.rank)
        ORDER BY {keys}, facts.rank"""


def row_entries(database: Database, layout: OnlineSchema, rows: str, at: int) -> Batches:
    width, pack = len(layout.entity), packer()

    def features(fact: list[Any]) -> list[bytes]:
        _stamped, _known, _expires, *columns = fact
        return [pack(columns[at]) for at in layout.feature_positions]

    def entry(key: tuple[Any, ...], group: Iterable[tuple[Any, ...]]) -> tuple[bytes, bytes]:
        ranked: dict[int, list[Any]] = {}
        for row in group:
            kept = ranked.setdefault(row[width], values := list(row[width + 1 :]))
            if kept is not values and features(kept) != features(values):
                named = ", ".join(f"{name} = {value}" for name, value in zip(layout.entity, key, strict=True))
                tag = "@created" if layout.timeline else "@timestamp"
                raise Error(
                    f"has two latest rows, with different values, for {named}. Keep one, or order them with {tag}."
                )
        return layout.key(key), pack(list(ranked.values()))

    return _by_key(database, layout, _latest(layout, rows, at), lambda key, group: [entry(key, group)])


def _exact_from(windows: OnlineWindows, events: str, at: int, database: Database) -> int | None:
    """The time by which the events that no window reaches at `at` had all left the longest one."""
    if (longest := _longest(windows)) is None:
        return None
    [(newest,)] = database.rows(f"SELECT max(stamped) FROM ({events}) WHERE stamped < {at - longest}")
    return None if newest is None else int(newest) + longest + 1


def _longest(windows: OnlineWindows) -> int | None:
    return None if None in windows.lengths else max(filter(None, windows.lengths))


def _event_entries(
    database: Database, layout: OnlineSchema, windows: OnlineWindows, events: str, revision: LoadRevision
) -> Batches:
    width = len(layout.entity)

    def entries(key: tuple[Any, ...], group: Iterable[tuple[Any, ...]]) -> list[tuple[bytes, bytes]]:
        return windows.entries(layout.key(key), [row[width:] for row in group])

    return _by_key(database, layout, _needed_events(windows, events, revision), entries)


def _event_changes(
    database: Database, layout: OnlineSchema, windows: OnlineWindows, events: str, revision: LoadRevision, keys: str
) -> dict[bytes, bytes | None]:
    """What gives the table's keys their present events, and removes their old pages."""
    names = ", ".join(windows.view.keys)
    own = f"FROM ({events}) SEMI JOIN {keys} AS changed({names}) USING ({names})"
    removed = windows.replacing(dict.fromkeys(_packed(database, layout, keys), ())).put
    return {**removed, **dict(itertools.chain.from_iterable(_event_entries(database, layout, windows, own, revision)))}


def _needed_events(windows: OnlineWindows, events: str, revision: LoadRevision) -> str:
    longest = _longest(windows)
    needed = "true" if revision.exact_from is None or longest is None else f"stamped >= {revision.exact_from - longest}"
    return f"FROM ({events}) WHERE {needed} ORDER BY {', '.join([*windows.view.keys, 'stamped'])}"


def _by_key(
    database: Database, layout: OnlineSchema, query: str, entries_of: Callable[[Any, Any], list[tuple[bytes, bytes]]]
) -> Batches:
    """The entries for each key's rows, of a query that begins with the key and is sorted by it."""
    width = len(layout.entity)
    with errors_at(layout.version.ref):
        groups = itertools.groupby(fetch(database.connection, query), lambda row: row[:width])
        # NaN is a missing key.
        entries = (one for key, group in groups if all(part == part for part in key) for one in entries_of(key, group))
        yield from iter(lambda: list(itertools.islice(entries, _BATCH)), [])
