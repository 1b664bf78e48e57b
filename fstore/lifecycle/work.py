"""What a run has to do. `plan` shows these decisions, and `materialize` and `promote` carry them out."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from fstore.engine.database import errors_at
from fstore.frontend.statements import Definition
from fstore.incremental.update import IncrementalUpdate, update_of
from fstore.lifecycle.fit import chosen_views
from fstore.monitoring.feeds import MonitoredFeed, from_sources
from fstore.monitoring.rules import Rules, rules_of
from fstore.state.catalog import Run, Version
from fstore.views.applying import on_sources
from fstore.views.fitting import Fitter, default_views
from fstore.views.inputs import fingerprints
from fstore.views.published import restored, run_fingerprint, stored_rows
from fstore.views.service import relied_on
from fstore.views.session import Session
from fstore.views.volatile import volatile_in_text


@dataclass(frozen=True)
class Task:
    """A version that a run must bring up to date."""

    version: Version
    definition: Definition
    """The text whose checks it is held to."""
    rules: Rules
    becomes_current: bool = False
    """Whether it is what sql/ defines now, as against an older version that something relies on."""
    data: list[str] | None = None
    """The fingerprints of its inputs, if its fit has just taken them."""


@dataclass(frozen=True)
class Work:
    task: Task
    action: Literal["compute", "skip"]
    reason: str
    fingerprint: str
    """A digest of all that the rows depend on."""
    last: Run | None
    """The run that wrote the version's present rows."""
    degraded: Mapping[str, Run]
    """By identity, the runs of the upstream versions that were published with a fallback."""
    full: bool = False


def tasks_for(session: Session, names: Sequence[str], refit: bool) -> list[Task]:
    """The views, by default all, then their older versions that are in service; each after those that it reads.

    All are fitted here and none is stored, so that a mistake in the last leaves the first unchanged.
    """
    views = chosen_views(session, names)
    fitter = Fitter(session, views if refit else ())
    for name in views:
        fitter.version(name)
    tasks = {}
    for name, version in fitter.chosen.items():
        definition = session.names.definition(name) or version.definition
        rules = rules_of(definition, version, session.database)
        tasks[version.identity] = Task(version, definition, rules, True, fitter.fingerprints.get(version.identity))
    older = [version for version in relied_on(session).values() if not names or version.view.lower() in fitter.chosen]
    # A view that is left out of this run goes on joining the versions that it pins.
    left_out = (session.catalog.current(name) for name in default_views(session) if name not in fitter.chosen)
    pinned = session.versions.needed_by(filter(None, left_out)).values()
    older += [version for version in pinned if version.tags.is_served and version.view.lower() in fitter.chosen]
    versions = session.versions.needed_by([*fitter.chosen.values(), *older])
    return [tasks.get(identity) or stored_task(session, version) for identity, version in versions.items()]


def stored_task(session: Session, version: Version) -> Task:
    """A stored version, under its own checks."""
    definition = session.catalog.own_definition(version)
    return Task(version, definition, rules_of(definition, version, session.database))


def decide(session: Session, task: Task, runs: Mapping[str, Run], full: bool = False) -> Work:
    """Whether a version's rows must be computed, and why. `runs` has those of the versions beneath it, by identity."""
    version, tags = task.version, task.definition.tags
    degraded = {identity: run for identity, run in runs_beneath(version, runs).items() if run.status == "degraded"}
    with errors_at(task.definition.statement.place):
        data = task.data or fingerprints(version.inputs, session)
    beneath = (run.fingerprint for run in degraded.values())
    volatile = volatile_in_text(session.versions.with_upstreams(version))
    fingerprint = run_fingerprint(version, data, tags, *beneath, *([uuid.uuid4().hex] if volatile else []))
    last = session.catalog.last_written(version)
    if last is None:
        reason = "it has not been materialised"
    elif full:
        reason = "a full run was asked for"
    elif volatile:
        reason = f"it calls {volatile}, whose value can change from run to run"
    elif last.fingerprint != fingerprint:
        before = session.catalog.own_definition(version).tags
        same_checks = (before.check, before.fallback) == (tags.check, tags.fallback)
        reason = "the rows beneath it have changed" if same_checks else "its checks have been edited"
    elif not session.state.blobs.has(last.path):
        reason = "its stored rows are gone"
    elif task.becomes_current and last != session.catalog.published(version.view):
        reason = "another version's rows are published"
    elif task.rules.reads("staleness"):  # a feed that has stopped is what that check is for
        reason = "it has a check on staleness"
    else:
        return Work(task, "skip", "it is up to date", fingerprint, last, degraded)
    return Work(task, "compute", reason, fingerprint, last, degraded, full)


def prepare(session: Session, work: Work, is_local: bool = True) -> tuple[MonitoredFeed, IncrementalUpdate]:
    """Bind the version to its rows, and decide how many of them to compute.

    A degraded upstream is read as it was published. A lost column is an error, unless a fallback may cover it.
    """
    version = work.task.version
    published = {
        identity: restored(stored_rows(run, session), session.versions.pinned(identity).columns, session.database)
        for identity, run in work.degraded.items()
    }
    if work.task.rules.fallbacks or published:
        feed = from_sources(version, session, lambda record, secondary: published.get(record.upstream or ""))
    else:
        feed = MonitoredFeed(on_sources(version, session), [], [])
    if published or feed.faults or feed.unneeded:
        return feed, IncrementalUpdate(feed.bound)
    return feed, update_of(feed.bound, session, work.full, is_local)


def runs_beneath(version: Version, runs: Mapping[str, Run]) -> dict[str, Run]:
    pinned = (record.upstream for record in version.inputs if record.upstream)
    return {identity: runs[identity] for identity in pinned if identity in runs}
