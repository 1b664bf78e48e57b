"""Materialising views, and the older versions that aliases rely on, each after those that it reads."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from fstore.api.errors import Error, Warning
from fstore.incremental.job import Writer
from fstore.lifecycle.garbage import unused_online
from fstore.lifecycle.online import OnlineStore
from fstore.lifecycle.publish import drafted, publish, write_here
from fstore.lifecycle.settling import settle
from fstore.lifecycle.work import Task, Work, decide, runs_beneath, stored_task, tasks_for
from fstore.lifecycle.writing import writing
from fstore.state.catalog import Run, Version
from fstore.state.catalog.records import now
from fstore.views.service import aliases_over
from fstore.views.session import Session


def materialize(
    session: Session,
    names: Sequence[str],
    refit: bool = False,
    writer: Writer = write_here,
    online: OnlineStore | None = None,
    each: Callable[[Run], None] = lambda run: None,
    full: bool = False,
) -> list[Run]:
    """Materialise the views and those beneath them, and return their runs. With `online`, load that afterwards.

    `each` is told of every run as it ends, also those of older versions. With `full`, no earlier row is taken over.
    """
    with writing(session):
        if online:
            online.claim(to_load=True)
        for source in session.project.sources.values() if full else ():
            if "connector" in source.options:  # its rows may have changed in a way that its digests cannot show
                session.reader.release(source)
        tasks = tasks_for(session, names, refit)
        if online:
            guard_against_mock_rows(session, (task.version for task in tasks), online)
        runs: dict[str, Run] = {}
        for task in tasks:
            runs[task.version.identity] = run = _run(session, task, runs, writer, full)
            if not task.becomes_current and run.status in ("degraded", "skipped"):
                warnings.warn(f"{run.ref}, which is in service, is {run.status}: {run.message}", Warning, stacklevel=2)
            each(run)
        done = [task.version for task in tasks if runs[task.version.identity].status not in ("failed", "skipped")]
        settle(session, done, [task.version for task in tasks if runs[task.version.identity].status == "failed"])
        if online:
            _remove_stale(session, online)
            online.load([run for run in runs.values() if run.status != "skipped"], full)
    return [runs[task.version.identity] for task in tasks if task.becomes_current]


def _run(session: Session, task: Task, runs: Mapping[str, Run], writer: Writer, full: bool) -> Run:
    version = task.version
    failure = Run(version.view, version.number or 0, "materialize", "failed", now())
    if held := [run for run in runs_beneath(version, runs).values() if run.status == "failed"]:
        name = held[0].view if task.becomes_current else held[0].ref
        return replace(failure, message=f"not run, since {name} failed.")
    try:
        work = decide(session, task, runs, full)
        if work.action == "compute":
            with drafted(session, work, writer) as draft:
                return publish(session, draft)
    except Error as error:
        if task.becomes_current:
            raise
        # With no key and no checks, all that it does is apply to new rows, and it still can.
        if not (version.tags.is_served or task.rules.checks) or not aliases_over(version, session):
            return replace(failure, status="skipped", message=str(error), finished_at=now())
        return session.catalog.record(replace(failure, message=str(error), finished_at=now()))
    if task.becomes_current and not session.catalog.is_current(version):
        session.catalog.make_current(version, task.definition.text)
    return unchanged(work)


def unchanged(work: Work) -> Run:
    """What is reported of work that is skipped. A run that was degraded still is."""
    assert work.last is not None
    run = replace(work.last, rows_computed=0)
    return replace(run, status="up to date", message=None) if run.status == "ok" else run


def guard_against_mock_rows(session: Session, versions: Iterable[Version], online: OnlineStore) -> None:
    """Keep a frame that stands in for a source, as in a test, from replacing the rows that an alias serves."""
    for version in versions if session.names.frames and session.project.root else ():
        for record, _ in session.versions.inputs(version) if version.tags.is_served else ():
            if record.source and record.base_name in session.names.frames:
                problem = f"the frame registered as {record.name} stands in for the source of {version.ref}"
                remedy = "For a test, use an environment: fstore.connect(path, env='test')."
                if aliases := aliases_over(version, session):
                    raise Error(f"{problem}, so its rows would be served by {aliases[0]}. {remedy}")
                if version.identity in session.versions.needed_by(online.loaded()):
                    warnings.warn(f"{problem}, and replaces its rows online. {remedy}", Warning, stacklevel=2)


def _remove_stale(session: Session, online: OnlineStore) -> None:
    """Take a version that nothing keeps fresh out of the online store once its rows are out of date.

    This comes before the load, so that the version which the load replaces stays for the requests under way.
    """
    online.remove([version for version in unused_online(session, online) if not _is_fresh(session, version, online)])


def _is_fresh(session: Session, version: Version, online: OnlineStore) -> bool:
    try:
        work = decide(session, stored_task(session, version), {})
    except Error:
        return False
    return work.action == "skip" and work.last is not None and online.holds(version, work.last)
