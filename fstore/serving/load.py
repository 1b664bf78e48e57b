"""Filling the online store with each entity's latest row."""

import itertools
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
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
from fstore.views.applying import on_sources, without_rows
from fstore.views.planner import APPLYING, bind
from fstore.views.queries import stored_rows
from fstore.views.session import Session

_BATCH = 10_000
_ROUNDED_BY_PARQUET = ("HUGEINT[", "HUGEINT,", "HUGEINT)", "INTERVAL", "TIME WITH", "UNION", "BIT", "BIGNUM")


def load(session: Session, backend: Backend, runs: Sequence[Run]) -> None:
    """Load the rows of these runs. A view's bare name comes to mean its current version."""
    loads, catalog = [], session.catalog
    for run in runs:
        if run.status != "failed" and (version := catalog.version(run.ref)).tags.entity:
            name = version.view.lower() if catalog.is_current(version) else None
            loads.append(_load(session, backend, version, run, name))
    if loads:
        session.report("Loading the online store")
        backend.write(loads)
    elif not any(run.status in ("failed", "degraded") for run in runs):
        warnings.warn("Nothing was loaded online: no view has a key. Tag it with @entity.", Warning, stacklevel=2)


def _load(session: Session, backend: Backend, version: Version, run: Run, view: str | None) -> Load:
    with errors_at(version.ref):
        stamp = run.fingerprint or ""
        if (reading := backend.read(version.identity, [])) and reading[1] == stamp:
            return Load(version.identity, stamp, None, view)
        layout, is_degraded = OnlineSchema(version), run.status == "degraded"
        if layout.text_keys:  # asked of the view itself, since Parquet keeps no collation
            bound = without_rows(version, session) if is_degraded else bind(version, session, APPLYING)
            refuse_collated(version, layout.text_keys, bound.sql, session.database)
        if is_degraded or _serves_as_published(version, session):
            rows = stored_rows(run, session)
        else:
            rows = on_sources(version, session, APPLYING).sql
        return Load(version.identity, stamp, _entries(session, layout, rows), view)


def _serves_as_published(version: Version, session: Session) -> bool:
    """Whether the published rows are those that applying gives, with none left out of training or out of fold."""
    if any(word in type for type in version.columns.values() for word in _ROUNDED_BY_PARQUET):
        return False
    return not any(
        inner.tags.drop_training or any(stored_operator(c, session.registry).trains_otherwise for c in inner.calls)
        for inner in session.versions.with_upstreams(version)
    )


def _latest(layout: OnlineSchema, rows: str) -> str:
    """A SELECT of the entity, rank, times and columns of the rows that count now or will, by entity and rank."""
    columns, timeline = layout.version.columns, layout.timeline
    names = [*layout.entity, *layout.columns]
    typed = ", ".join(f"CAST({identifier(name)} AS {columns[name]}) AS {identifier(name)}" for name in names)
    keys = ", ".join(f"k{at}" for at in range(len(layout.entity)))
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
    now = time.time_ns() // 1000 * layout.ticks_per_microsecond
    return (
        f"WITH facts AS NOT MATERIALIZED (SELECT {', '.join(items)} FROM (SELECT {typed} FROM ({rows}))), "
        f"best AS (SELECT {keys}, max(CASE WHEN known <= {now} THEN rank END) AS counting FROM facts GROUP BY ALL) "
        f"SELECT facts.* FROM facts JOIN best USING ({keys}) "
        f"WHERE known IS NOT NULL AND rank >= coalesce(counting, rank) ORDER BY {keys}, rank"
    )


def _entries(session: Session, layout: OnlineSchema, rows: str) -> Iterator[list[tuple[bytes, bytes]]]:
    width, pack, ref = len(layout.entity), packer(), layout.version.ref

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

    with errors_at(ref):
        result = session.database.connection.execute(_latest(layout, rows))
        fetched = itertools.chain.from_iterable(iter(lambda: result.fetchmany(_BATCH), []))
        groups = itertools.groupby(fetched, lambda row: row[:width])
        entries = (entry(key, group) for key, group in groups if all(part == part for part in key))  # NaN is missing
        yield from iter(lambda: list(itertools.islice(entries, _BATCH)), [])
