"""What `materialize` would do. New and edited views are fitted in memory, and nothing is stored."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from fstore.api.errors import Error
from fstore.engine.database import errors_at
from fstore.lifecycle.materialize import unchanged
from fstore.lifecycle.work import Task, decide, prepare, tasks_for
from fstore.plan.digests import output_digests
from fstore.state.catalog import Run, Version
from fstore.state.catalog.records import now
from fstore.views.applying import without_rows
from fstore.views.fitting import is_edited
from fstore.views.service import aliases_over
from fstore.views.session import Session


@dataclass(frozen=True)
class PlannedRun:
    """What would become of one version, if every check passes."""

    view: str
    version: int | None
    """None for one that is yet to be stored."""
    action: str
    """`fit` (and then compute), `compute` or `skip`."""
    reason: str
    features: list[str] = field(default_factory=list)
    """Those that would be added, removed or computed otherwise than by the current version."""
    aliases: list[str] = field(default_factory=list)
    """Those that rely on this version or, for an edit, on the one that it follows. An edit never moves them."""
    pinned: list[str] = field(default_factory=list)
    """Its upstream versions that would not be current."""
    incremental: bool = False
    """Whether rows would be taken over from an earlier run."""
    computes: str | None = None
    """Which rows would be computed, where a source has several parts."""


def plan(session: Session, names: Sequence[str], refit: bool = False, full: bool = False) -> list[PlannedRun]:
    with session.reader.snapshot(), session.database.resources.holding():
        session.versions.notice_drops()
        tasks = tasks_for(session, names, refit)
        newest = {view: session.catalog.version(view).identity for view in session.catalog.views()}
        newest |= {task.version.view.lower(): task.version.identity for task in tasks if task.becomes_current}
        runs: dict[str, Run] = {}
        planned = []
        for task in tasks:
            upstreams = [session.versions.pinned(r.upstream) for r in task.version.inputs if r.upstream]
            older = [inner.ref for inner in upstreams if newest.get(inner.view.lower()) != inner.identity]
            planned.append(replace(_planned(session, task, runs, full), pinned=list(dict.fromkeys(older))))
    return planned


def _planned(session: Session, task: Task, runs: dict[str, Run], full: bool) -> PlannedRun:
    version, current = task.version, session.catalog.current(task.version.view)
    is_incremental, computes = False, None
    is_stored = session.catalog.by_identity(version.identity) is not None
    try:
        work = decide(session, task, runs, full)
        action, reason = str(work.action), work.reason
        if action == "compute" and is_stored:
            with suppress(Error), errors_at(None):  # the run itself will say what is wrong
                update = prepare(session, work)[1]
                is_incremental, computes = update.base is not None, update.description
    except Error as error:
        if task.becomes_current:
            raise
        action, reason = "compute", f"it would not succeed: {error}"
    expected = Run(version.view, 0, "materialize", "ok", now())
    runs[version.identity] = unchanged(work) if action == "skip" else expected
    found = PlannedRun(version.view, version.number, action, reason, aliases=aliases_over(version, session))
    found = replace(found, incremental=is_incremental, computes=computes)
    if not task.becomes_current or session.catalog.is_current(version):
        return found
    return replace(
        found,
        action=action if is_stored else "fit",
        reason=_why_another(session, task, current),
        features=_changed_features(session, current, version),
        aliases=sorted({*found.aliases, *(aliases_over(current, session) if current else ())}),
    )


def _why_another(session: Session, task: Task, current: Version | None) -> str:
    if current is None:
        return "it is new"
    if is_edited(task.definition, current, session):
        return "it has been edited"
    pinned = {record.upstream for record in current.inputs}
    for record in task.version.inputs:
        if record.upstream and record.upstream not in pinned:
            return f"its upstream {record.base_name} has another version"
    return "it is refitted on other rows"


def _changed_features(session: Session, old: Version | None, new: Version) -> list[str]:
    if old is None:
        return new.features
    names = list(dict.fromkeys((*new.features, *old.features)))
    try:
        before, after = _digests(session, old), _digests(session, new)
    except Error:  # as when the old version's plugin is gone
        return names
    return [name for name in names if before.get(name) != after.get(name)]


def _digests(session: Session, version: Version) -> dict[str, str]:
    """By feature. A source's reading options count as part of it."""
    bound = without_rows(version, session)
    inputs = []
    for leaf in bound.leaves():
        options = (leaf.record.source or {}).get("options", {})
        inputs.append(f"{leaf.record.base_name} {sorted(item for item in options.items() if item[0] != 'seen')}")
    return {name: digest for name, digest in output_digests(bound.plan, inputs).items() if name in version.features}
