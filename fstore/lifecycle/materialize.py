"""Materialising views, each after those that it reads."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

from fstore.catalog import Run, Version
from fstore.catalog.records import now
from fstore.engine.database import errors_at
from fstore.lifecycle.fit import chosen_views
from fstore.lifecycle.publish import Writer, publish, write_here
from fstore.lifecycle.writing import writing
from fstore.monitoring.rules import Rules, rules_of
from fstore.views.fitting import Fitter
from fstore.views.inputs import fingerprints
from fstore.views.macros import digest
from fstore.views.session import Session


def materialize(
    session: Session,
    names: Sequence[str],
    refit: bool = False,
    writer: Writer = write_here,
    then: Callable[[list[Run]], None] = lambda runs: None,
) -> list[Run]:
    """Materialise the views and those beneath them. `then` gets the runs while the project is still locked."""
    names = chosen_views(session, names)
    with writing(session):
        fitter = Fitter(session, names if refit else ())
        for name in names:  # all are fitted first, so that a mistake in the last leaves the first unchanged
            fitter.version(name)
        rules = {
            name: rules_of(session.names.definition(name) or version.definition, version, session.database)
            for name, version in fitter.chosen.items()
        }
        runs: dict[str, Run] = {}
        for name, version in fitter.chosen.items():
            beneath = {r.upstream: runs[r.upstream] for r in version.inputs if r.upstream in runs}
            if held := [run for run in beneath.values() if run.status == "failed"]:
                message = f"not run, since {held[0].view} failed."
                run = Run(version.view, version.number or 0, "materialize", "failed", now(), message=message)
            else:
                degraded = {identity: run for identity, run in beneath.items() if run.status == "degraded"}
                run = _materialize(session, version, fitter, writer, rules[name], degraded)
            runs[version.identity] = run
        then(list(runs.values()))
    return list(runs.values())


def _materialize(
    session: Session, version: Version, fitter: Fitter, writer: Writer, rules: Rules, degraded: Mapping[str, Run]
) -> Run:
    definition = session.names.definition(version.view) or version.definition
    with errors_at(definition.statement.place):
        data = fitter.fingerprints.get(version.identity) or fingerprints(version.inputs, session)
    tags, beneath = definition.tags, (run.fingerprint for run in degraded.values())
    state = digest(version.identity, data, tags.check, tags.fallback, *beneath)
    last = session.catalog.published(version.view)
    is_same = last and last.fingerprint == state and (session.home / (last.path or "")).exists()
    if last and is_same and not rules.reads("staleness"):  # a feed that has stopped is what that check is for
        if session.catalog.current(version.view) is not version:
            session.catalog.make_current(version, definition.text)
        return dataclasses.replace(last, status="up to date", message=None) if last.status == "ok" else last
    return publish(session, version, state, writer, rules, degraded)
