"""Writing one version's rows, and making them the view's stored data."""

import urllib.parse
import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from fstore.api.errors import listed
from fstore.api.quoting import identifier
from fstore.catalog import Run, Version, snapshots
from fstore.catalog.records import now
from fstore.engine.database import errors_at
from fstore.files import write
from fstore.lifecycle.writing import DATA, remove
from fstore.monitoring.feeds import Feed, from_sources
from fstore.monitoring.gate import inspect
from fstore.monitoring.rules import Rules
from fstore.views.applying import on_sources
from fstore.views.bound import BoundView
from fstore.views.queries import stored_rows
from fstore.views.session import Session

Writer = Callable[[Session, BoundView, Path], int]
"""Writes a version's rows as Parquet, to a file or a folder of files at the path, and returns how many."""


def file_stem(view: str) -> str:
    """A view's name as part of a file's, whatever it holds. Different views get different stems."""
    return urllib.parse.quote(view.lower(), safe="").replace(".", "%2E")


def write_here(session: Session, bound: BoundView, path: Path) -> int:
    return write(session.database.connection, bound.sql, path)


def publish(
    session: Session, version: Version, fingerprint: str, writer: Writer, rules: Rules, degraded: Mapping[str, Run]
) -> Run:
    """The file is written under a new name and checked. One transaction then stores the version and switches to both.

    `degraded` has the runs of the upstream versions that were published with a fallback, by identity.
    """
    catalog, paths = session.catalog, [_new_path(version.view)]
    run = Run(version.view, 0, "materialize", "ok", now(), path=paths[0], fingerprint=fingerprint)
    (session.home / DATA).mkdir(exist_ok=True)
    session.report(f"Writing {version.view}")
    try:
        with errors_at(version.definition.statement.place):
            feed = _feed(session, version, rules, degraded)
            rows = writer(session, feed.bound, session.home / paths[0])
            written = stored_rows(run, session)
            inspection = inspect(session, feed, written, rules)
            verdict = inspection.verdict
            if verdict.fallbacks:
                paths.append(_new_path(version.view))
                items = ", ".join(f"{value} AS {identifier(name)}" for name, value in verdict.fallbacks.items())
                write(
                    session.database.connection, f"SELECT * REPLACE ({items}) FROM ({written})", session.home / paths[1]
                )
        run = replace(run, status=verdict.status, message=verdict.message, rows=rows, path=paths[-1])
        if run.status == "failed":
            run = replace(run, path=None)
        elif degraded:
            reads = f"It reads the fallbacks of {listed(other.view for other in degraded.values())}."
            run = replace(run, status="degraded", message=f"{run.message}\n  {reads}" if verdict.fallbacks else reads)
        session.reader.check_unchanged()
        with catalog.storage.transaction():
            run = replace(run, version=catalog.add(version), finished_at=now())
            snapshots.add(catalog, inspection.of(version))
            if run.path:
                catalog.make_current(version, (session.names.definition(version.view) or version.definition).text)
            return catalog.record(run, publish=bool(run.path))
    finally:
        for path in paths:
            if not catalog.has_run_at(path):
                remove(session.home / path)


def _new_path(view: str) -> str:
    return f"{DATA}/{file_stem(view)[:60]}-{uuid.uuid4().hex[:12]}.parquet"


def _feed(session: Session, version: Version, rules: Rules, degraded: Mapping[str, Run]) -> Feed:
    """A degraded upstream is read as it was published. A lost column is an error, unless a fallback may cover it."""
    if not rules.fallbacks and not degraded:
        return Feed(on_sources(version, session), [], [])
    published = {identity: stored_rows(run, session) for identity, run in degraded.items()}
    return from_sources(version, session, lambda record, side: published.get(record.upstream or ""))
