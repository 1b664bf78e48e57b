"""Carrying out an update."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from fstore.incremental.by_keys import write_by_keys, write_windows
from fstore.incremental.by_parts import write_by_parts
from fstore.incremental.job import Job, Writer
from fstore.incremental.narrowing import narrowed
from fstore.incremental.reach import period_of
from fstore.incremental.scheme import IndivisibleError, Link
from fstore.incremental.update import IncrementalUpdate
from fstore.monitoring.gate import NewParts
from fstore.state.catalog.manifests import Manifest
from fstore.views.session import Session


@dataclass(frozen=True)
class Written:
    rows: int
    rows_computed: int
    manifest: Manifest


def write_update(session: Session, update: IncrementalUpdate, writer: Writer, is_local: bool, path: Path) -> Written:
    """Write all the view's rows to a new path."""
    scheme = update.scheme
    in_order = is_local or (scheme is not None and scheme.kind == "parts" and len(update.tables) == 1)
    manifest = Manifest([table.state for table in update.tables], in_order=in_order)
    if scheme is None:
        rows = writer(session, update.bound, path)
        return Written(rows, rows, manifest)
    job = Job(session, update, scheme, writer, is_local, in_order, path, path.with_suffix(".scratch"))
    if update.base and not update.base.manifest.in_order:
        manifest = replace(manifest, in_order=False)
        job.in_order = False
    job.scratch.mkdir()
    try:
        with session.database.resources.holding():  # the tables of reached rows go before the next view starts
            rows, manifest = _write(job, manifest)
    except IndivisibleError:
        shutil.rmtree(path, ignore_errors=True)
        rows = writer(session, update.bound, path)
        return Written(rows, rows, Manifest(in_order=in_order))
    finally:
        shutil.rmtree(job.scratch, ignore_errors=True)
    return Written(rows, job.rows_computed, replace(manifest, summaries=_summaries_for_later(job)))


def _write(job: Job, manifest: Manifest) -> tuple[int, Manifest]:
    if job.scheme.kind == "windows":
        rows, newest = write_windows(job)
        return rows, replace(manifest, newest=newest)
    if job.scheme.kind == "parts" or (job.scheme.one_to_one and job.in_order):
        rows, blocks = write_by_parts(job)
        return rows, replace(manifest, blocks=blocks)
    return write_by_keys(job) if job.update.base else job.compute_all(), manifest


def _summaries_for_later(job: Job) -> list[str]:
    """Note each part's keys and times now, since a part that is corrected or removed can no longer be asked."""
    ids = list(job.main.summary_ids(Link(time=job.scheme.time), job.main.parts).values())
    for leaf, link in job.scheme.links.items():
        table = job.update.tables[leaf]
        if len(table.parts) > 1:  # if the only part changes, nearly all rows are reached anyway
            table.summaries(link)
        ids += table.summary_ids(link, table.parts).values()
    return ids


def new_parts(update: IncrementalUpdate, session: Session) -> NewParts | None:
    """The view on the new and corrected parts alone, unless those are none or all."""
    scheme, tables = update.scheme, update.tables
    new = {
        leaf: list(change.new)
        for leaf, change in update.changes.items()
        if 0 < len(change.new) < len(tables[leaf].parts) and not tables[leaf].leaf.secondary
    }
    if not new:
        return None
    names = [name for parts in new.values() for name in parts]
    if scheme and scheme.kind == "parts" and new.keys() == {scheme.main}:
        main = tables[scheme.main]
        summaries = main.summaries(Link(time=scheme.time))
        period = period_of([summaries[name] for name in names])
        return NewParts(names, narrowed(update, main.select(names), session, period), has_own_rows=True)
    rows = {tables[leaf].leaf: tables[leaf].select(parts) for leaf, parts in new.items()}
    return NewParts(names, update.bound.swapped(rows.get), has_own_rows=False)
