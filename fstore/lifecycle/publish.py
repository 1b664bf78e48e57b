"""Writing one version's rows, and making them the view's stored data."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from fstore.api.errors import Error, listed
from fstore.api.quoting import identifier
from fstore.engine.database import Database, errors_at
from fstore.files import write
from fstore.incremental.compute import new_parts, write_update
from fstore.incremental.job import Writer
from fstore.lifecycle.work import Task, Work, prepare
from fstore.monitoring.gate import Inspection, inspect
from fstore.state.blobs import DATA, new_path
from fstore.state.catalog import Run, Version, manifests, snapshots
from fstore.state.catalog.manifests import Manifest
from fstore.state.catalog.records import now
from fstore.views.bound import BoundView
from fstore.views.published import restored, rows_at
from fstore.views.session import Session


def write_here(session: Session, bound: BoundView, path: Path) -> int:
    return write(session.database.connection, bound.sql, path)


@dataclass(frozen=True)
class Draft:
    """A version's rows, written under a new name and checked. They count for nothing until they are published."""

    task: Task
    run: Run
    inspection: Inspection
    manifest: Manifest | None


@contextmanager
def drafted(session: Session, work: Work, writer: Writer = write_here) -> Iterator[Draft]:
    """Write and check a version's rows. Unless they are published within, they are removed afterwards."""
    paths = [new_path(DATA, work.task.version.view) for _ in ("as computed", "with fallbacks")]
    try:
        with errors_at(work.task.definition.statement.place):
            draft = _write(session, work, writer, paths)
        session.reader.check_unchanged()
        if draft.run.path:
            session.state.blobs.save(draft.run.path)
        yield draft
    finally:
        with suppress(Error):  # the next writer clears up
            for path in paths:
                if not session.catalog.has_run_at(path):
                    session.state.blobs.erase(path)


def publish(session: Session, draft: Draft) -> Run:
    """In one transaction, store the version and the run and, if it passed its checks, switch to its rows."""
    catalog, task, version = session.catalog, draft.task, draft.task.version
    with catalog.transaction():
        run = replace(draft.run, version=catalog.add(version))
        snapshots.add(catalog, draft.inspection.of(version))
        if run.path and task.becomes_current:
            catalog.make_current(version, task.definition.text)
        run = catalog.record(run, publish=bool(run.path) and catalog.is_current(version))
        if draft.manifest:
            manifests.add(catalog, run, draft.manifest)
        return run


def _write(session: Session, work: Work, writer: Writer, paths: Sequence[str]) -> Draft:
    version, rules = work.task.version, work.task.rules
    run = Run(version.view, version.number or 0, "materialize", "ok", now(), path=paths[0])
    session.report(f"Writing {version.ref}")
    is_local, places = writer is write_here, list(map(session.state.blobs.place, paths))
    feed, update = prepare(session, work, is_local)
    result = write_update(session, update, writer, is_local, places[0])
    run = replace(run, rows=result.rows, rows_computed=result.rows_computed)
    raw = rows_at(places[0], session)
    written = restored(raw, version.columns, session.database)
    inspection = inspect(session, feed, written, rules, new_parts(update, session) if rules.checks else None)
    verdict = inspection.verdict
    run = replace(run, status=verdict.status, message=verdict.message)
    if verdict.fallbacks:
        items = ", ".join(f"{value} AS {identifier(name)}" for name, value in verdict.fallbacks.items())
        write(session.database.connection, f"SELECT * REPLACE ({items}) FROM ({written})", places[1])
        run = replace(run, path=paths[1])
    if work.degraded and version.tags.windows:  # it is joined by its events, which hold no fallbacks
        reads = listed(other.view for other in work.degraded.values())
        run = replace(run, status="failed", message=f"a window view cannot read the fallbacks of {reads}.")
    if run.status == "failed":
        run = replace(run, path=None)
    elif work.degraded:
        reads = f"It reads the fallbacks of {listed(other.view for other in work.degraded.values())}."
        run = replace(run, status="degraded", message=f"{run.message}\n  {reads}" if verdict.fallbacks else reads)
    elif update.why_all and run.status == "ok":
        run = replace(run, message="; ".join(filter(None, (f"computed {update.description}", run.message))))
    manifest = result.manifest if run.status == "ok" and _is_exact(raw, version, session.database) else None
    return Draft(work.task, replace(run, fingerprint=work.fingerprint, finished_at=now()), inspection, manifest)


def _is_exact(written: str, version: Version, database: Database) -> bool:
    """One HUGEINT that is too large for Parquet makes text of its column, and then others' rows depend on it."""
    huge = [name for name, type in version.columns.items() if type.endswith("HUGEINT")]
    return not huge or all(type != "VARCHAR" for name, type in database.describe(written) if name in huge)
