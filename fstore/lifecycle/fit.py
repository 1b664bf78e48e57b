"""Fitting views and storing their versions."""

from collections.abc import Mapping, Sequence

from fstore.api.errors import Error
from fstore.lifecycle.settling import keep_history
from fstore.lifecycle.writing import writing
from fstore.monitoring.gate import add_reference
from fstore.monitoring.rules import rules_of
from fstore.state.catalog import Run, Version
from fstore.state.catalog.records import now
from fstore.views.fitting import Fitter, default_views
from fstore.views.session import Session


def chosen_views(session: Session, names: Sequence[str]) -> list[str]:
    for name in names:
        if "@" in name:
            raise Error(f"{name} is a version, which never changes. Name the view: {name.partition('@')[0]}.")
    if not (views := list(names or default_views(session))):
        raise Error("there are no views. Write CREATE VIEW statements in sql/, or start with fstore init.")
    return views


def fit(
    session: Session, names: Sequence[str], all_rows: bool = False, params: Mapping[str, object] | None = None
) -> list[Version]:
    """Fit the views, and any new or edited ones beneath them, and store all or none."""
    started, catalog = now(), session.catalog
    with writing(session):
        names = chosen_views(session, names)
        fitter = Fitter(session, names, all_rows, params=params or {})
        wanted = [fitter.version(name) for name in names]
        fitter.refuse_unused_params()
        for name, version in fitter.chosen.items():
            rules = rules_of(session.names.definition(name) or version.definition, version, session.database)
            if version.number is None:
                add_reference(session, version, rules, fitter.kept)
        session.reader.check_unchanged()
        with catalog.transaction():
            for name, version in fitter.chosen.items():
                if name in fitter.fitted:
                    if version.number is None:
                        catalog.record(Run(name, catalog.add(version), "fit", "ok", started))
                    catalog.make_current(version, (session.names.definition(name) or version.definition).text)
        keep_history(session, [fitter.chosen[name] for name in fitter.fitted])
    return wanted
