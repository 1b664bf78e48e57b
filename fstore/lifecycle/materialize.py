"""Materialising views, each after those that it reads."""

import dataclasses
from collections.abc import Callable, Sequence

from fstore.catalog import Run, Version
from fstore.catalog.records import now
from fstore.engine.database import errors_at
from fstore.lifecycle.fit import chosen_views
from fstore.lifecycle.publish import Writer, publish, write_here
from fstore.lifecycle.writing import writing
from fstore.views.fitting import Fitter
from fstore.views.inputs import fingerprint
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
        runs: dict[str, Run] = {}
        for version in fitter.chosen.values():
            held = [
                runs[r.upstream] for r in version.inputs if r.upstream in runs and runs[r.upstream].status == "failed"
            ]
            if held:
                message = f"not run, since {held[0].view} failed."
                runs[version.identity] = Run(
                    version.view, version.number or 0, "materialize", "failed", now(), message=message
                )
            else:
                runs[version.identity] = _materialize(session, version, fitter, writer)
        then(list(runs.values()))
    return list(runs.values())


def _materialize(session: Session, version: Version, fitter: Fitter, writer: Writer) -> Run:
    definition = session.definition(version.view) or version.definition
    with errors_at(definition.statement.place):
        data = fitter.fingerprints.get(version.identity) or [fingerprint(record, session) for record in version.inputs]
    state = digest(version.identity, data, definition.tags.check, definition.tags.fallback)
    last = session.catalog.published(version.view)
    if last and last.fingerprint == state and (session.home / (last.path or "")).exists():
        if session.catalog.current(version.view) is not version:
            session.catalog.make_current(version, definition.text)
        return dataclasses.replace(last, status="up to date") if last.status == "ok" else last
    return publish(session, version, state, writer)
