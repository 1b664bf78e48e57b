"""Snapshots of new rows, or of the sources' current ones, that publish nothing."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import duckdb

from fstore.api import types
from fstore.api.errors import Error
from fstore.engine.database import Database, errors_at
from fstore.frontend.tokens import parse
from fstore.monitoring.checks import failures
from fstore.monitoring.feeds import MonitoredFeed, from_new_rows, from_sources
from fstore.monitoring.findings import note
from fstore.monitoring.observer import NO_PERIOD, Observation, observing
from fstore.monitoring.readings import ReadingJudge
from fstore.monitoring.reference import Reference, observed, stored_reference
from fstore.monitoring.rules import Rules, rules_of
from fstore.state.catalog import Version, snapshots
from fstore.state.catalog.records import now
from fstore.state.catalog.snapshots import Snapshot
from fstore.views.fitting import stored
from fstore.views.frames import new_rows
from fstore.views.session import Session


def as_relation(database: Database, taken: Sequence[Snapshot]) -> duckdb.DuckDBPyRelation:
    return database.connection.sql(f"FROM {database.stage(snapshots.as_table(taken))}")


def record_snapshots(
    session: Session,
    ref: str,
    rows: Any = None,
    *,
    by: str | None = None,
    reference: Any = None,
    tables: Mapping[str, Any] | None = None,
) -> list[Snapshot]:
    """A snapshot, or with `by` one for each period, in order. A failed check is a status here, and no error."""
    version, catalog, moment = stored(ref, session), session.catalog, now()
    is_current = catalog.current(version.view) is version
    rules = rules_of(
        (is_current and session.names.definition(version.view)) or version.definition, version, session.database
    )
    is_new = rows is not None or bool(tables)
    kind, taken = "new rows" if is_new else "sources", []
    with errors_at(version.ref), session.database.resources.holding():
        against = stored_reference(version) if reference is None else _reference(session, version, reference, rules)
        feed = _feed(session, version, rows, tables or {}) if is_new else from_sources(version, session)
        periods, is_ordered = _observe(session, feed, by, rules)
    judge = ReadingJudge(session, feed.bound, against, feed.faults)
    previous = None if by else snapshots.last_rows(catalog, version.view, kind)
    for period, observation in periods.items():
        count, previous = observation.outputs[0].rows, None if period == NO_PERIOD else previous
        given = _without_absent(observation, feed) if is_new else observation
        readings = judge.readings(given, None if by else moment, count / previous if previous else 1.0)
        for reading, why in failures(rules, readings, version.tags, against.name, session.database, False):
            note(reading, "failed", why)
        taken.append(
            Snapshot(version.view, version.number or 0, moment, period, kind, against.name, count, previous, readings)
        )
        previous = count if is_ordered else None
    with catalog.transaction():
        for snapshot in taken:
            snapshots.add(catalog, snapshot)
    return taken


def _feed(session: Session, version: Version, rows: Any, tables: Mapping[str, Any]) -> MonitoredFeed:
    named = {name: new_rows(table, session.database) for name, table in tables.items()}
    return from_new_rows(version, session, None if rows is None else new_rows(rows, session.database), named)


def _reference(session: Session, version: Version, rows: Any, rules: Rules) -> Reference:
    feed = _feed(session, version, rows, {})
    if feed.faults:
        raise Error(f"cannot use the reference. {feed.faults[0].message}")
    [observation] = _observe(session, feed, None, rules)[0].values()
    if not observation.outputs[0].rows:
        raise Error("the reference gives no rows, so there is nothing to compare with. Give one that has some.")
    name = Path(rows).name if isinstance(rows, str | os.PathLike) else "the reference rows"
    return observed(name, _without_absent(observation, feed), version)


def _observe(
    session: Session, feed: MonitoredFeed, by: str | None, rules: Rules
) -> tuple[dict[Any, Observation], bool]:
    """The observation of each period, in order, and whether one period follows another in time."""
    with observing(session, feed.bound, feed.with_past, also=rules.named) as observer:
        if by is None:
            return {None: observer.whole(exact_signals=True)}, False
        with errors_at("by"):
            if not (key := parse(by, "by")):
                raise Error("needs an SQL expression, such as date_trunc('month', ts).")
            periods, type = observer.by(key)
    if not periods:
        raise Error("there are no rows to divide into periods. Leave out by to record that.")
    is_number = types.is_numeric(type)
    order = sorted(periods, key=lambda p: (p == NO_PERIOD, float(p) if is_number and p != NO_PERIOD else 0, p))
    shown = {period: period for period in order}
    if types.is_moment(type):  # a truncated timestamp reads better as a date
        days = {period: period.removesuffix("+00").removesuffix(" 00:00:00") for period in order}
        shown = shown if any(":" in day for day in days.values()) else days
    return {shown[period]: periods[period] for period in order}, is_number or types.is_moment(type)


def _without_absent(observation: Observation, feed: MonitoredFeed) -> Observation:
    """New rows need no label, kept column or split, so one that they lack is not missing data."""
    tags, absent = feed.bound.version.tags, [fault for fault in feed.unneeded if fault.status == "vanished"]
    inputs, outputs = (
        [
            x
            for x in samples
            if x.missing < x.rows or (tags.is_feature(x.name) and not any(fault.is_of(x.name) for fault in faults))
        ]
        for samples, faults in ((observation.inputs, absent), (observation.outputs, []))
    )
    return Observation(inputs, outputs, observation.signals)
