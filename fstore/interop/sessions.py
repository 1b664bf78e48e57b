"""The sessions in which a recipe is fitted. Opening DuckDB takes a fifth of a small fit, so folds pass one on."""

import weakref
from contextlib import suppress
from pathlib import Path

from fstore.engine.registry import Registry
from fstore.interop.recipe import Recipe
from fstore.project import Project
from fstore.views.session import Session

_idle: weakref.WeakKeyDictionary[Recipe, list[Session]] = weakref.WeakKeyDictionary()
"""Apart from the recipes, which pickle. Each session closes when its recipe goes."""


def take_session(recipe: Recipe) -> Session:
    """A session with no rows and no versions, which nothing else is using."""
    with suppress(KeyError, IndexError):
        session = _idle[recipe].pop()
        if not session.lock.is_forked and session.root == Path.cwd():
            return session
        _close([session])
    session = Session(Project(settings={"duckdb": recipe.settings}))
    session.registry = Registry(recipe.operators, (), installed=False)
    return session


def leave_session(recipe: Recipe, session: Session) -> None:
    """Keep a session for the recipe's next fit, without what it learned."""
    session.queries.clear()
    session.versions.drafts.clear()
    if recipe not in _idle:
        weakref.finalize(recipe, _close, _idle.setdefault(recipe, []))
    _idle[recipe].append(session)


def _close(sessions: list[Session]) -> None:
    for session in sessions:
        if not session.lock.is_forked:  # it would wait for DuckDB's threads, which a child lacks
            session.close()
