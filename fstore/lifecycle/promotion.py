"""Moving aliases. An alias only ever moves to a version that is ready to be served."""

import time
import warnings
from collections.abc import Iterable
from contextlib import ExitStack

from fstore import logs
from fstore.api.errors import CheckFailedError, Error, Warning, suggest
from fstore.lifecycle.materialize import guard_against_mock_rows, unchanged
from fstore.lifecycle.online import OnlineStore
from fstore.lifecycle.publish import Draft, drafted, publish
from fstore.lifecycle.settling import settle
from fstore.lifecycle.work import decide, stored_task
from fstore.lifecycle.writing import writing
from fstore.state.catalog import Catalog, Run, Version, promotions
from fstore.state.catalog.promotions import Promotion
from fstore.views.fitting import stored
from fstore.views.session import Session


def promote(session: Session, ref: str, alias: str, online: OnlineStore) -> Promotion:
    promotions.check_name(alias)
    with writing(session):
        return _move(session, stored(ref, session), alias, "promote", online)


def rollback(session: Session, view: str, alias: str, online: OnlineStore) -> Promotion:
    """Undo an alias's last promotion."""
    with writing(session):
        present = _behind(session.catalog, view, alias)
        if (number := promotions.earlier_version(session.catalog, view, alias)) is None:
            raise Error(f"{view}@{alias} had no version before {present.ref}. Promote the one that you want.")
        if number not in [version.number for version in session.catalog.versions(view)]:
            raise Error(f"{view}@{alias} was {view}@{number} before, which has been dropped. Promote another version.")
        return _move(session, session.catalog.version(f"{view}@{number}"), alias, "rollback", online)


def retire(session: Session, view: str, alias: str) -> Promotion:
    """Remove an alias, so that nothing is kept up to date for its sake."""
    started = time.perf_counter()
    with writing(session):
        _behind(session.catalog, view, alias)
        return _logged(promotions.move(session.catalog, view, alias, None, "retire"), started)


def _behind(catalog: Catalog, view: str, alias: str) -> Version:
    if "@" in view:
        raise Error(f"give the view and the alias apart, as in: {view.partition('@')[0]} {alias}")
    if alias.lower() not in (known := catalog.aliases(view)):
        raise Error(f"{view} has no alias {alias}.{suggest(alias, known)}")
    return catalog.version(f"{view}@{alias}")


def _move(session: Session, version: Version, alias: str, kind: str, online: OnlineStore) -> Promotion:
    """Nothing is published, and the alias stays, until all the rows have passed their checks and are loaded."""
    started = time.perf_counter()
    with ExitStack() as stack:
        try:
            drafts = _make_ready(session, version, online, stack) if online.exists() else []
            settle(session, [draft.task.version for draft in drafts], [])
        except Error as error:
            raise type(error)(f"{version.ref} cannot be served, so nothing was changed. {error}") from error
        with session.catalog.transaction():
            for draft in drafts:
                publish(session, draft)
            promotion = promotions.move(session.catalog, version.view, alias, version.number, kind)
    return _logged(promotion, started)


def _logged(move: Promotion, started: float) -> Promotion:
    now, before = (number and f"{move.view}@{number}" for number in (move.version, move.previous))
    seconds = logs.seconds_since(started)
    logs.event(
        "promotion", kind=move.kind, alias=f"{move.view}@{move.alias}", version=now, previous=before, seconds=seconds
    )
    return move


def _make_ready(session: Session, version: Version, online: OnlineStore, stack: ExitStack) -> list[Draft]:
    """Load the current rows of all that is looked up by key, in the version and beneath it."""
    online.claim()
    online.check_servable(version)
    keyed = [inner for inner in session.versions.with_upstreams(version) if inner.tags.is_served]
    guard_against_mock_rows(session, keyed, online)
    drafts, runs = up_to_date(session, keyed, stack)
    if runs:
        online.load_again(runs)
    return drafts


def up_to_date(session: Session, versions: Iterable[Version], stack: ExitStack) -> tuple[list[Draft], list[Run]]:
    """The runs of stored versions and those beneath them on the current rows, and the drafts of the new ones."""
    drafts: list[Draft] = []
    runs: dict[str, Run] = {}
    for identity, inner in session.versions.needed_by(versions).items():
        work = decide(session, stored_task(session, inner), runs)
        if work.action == "compute":
            drafts.append(stack.enter_context(drafted(session, work)))
        run = runs[identity] = drafts[-1].run if work.action == "compute" else unchanged(work)
        if run.status == "failed":
            raise CheckFailedError(f"{run.ref}: {run.message}")
        if run.status == "degraded":
            warnings.warn(f"{run.ref} is degraded: {run.message}", Warning, stacklevel=2)
    return drafts, list(runs.values())
