"""What all of a store's methods share."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from fstore.views.session import Session

if TYPE_CHECKING:
    from fstore.ingest.pusher import Pusher
    from fstore.lifecycle.online import OnlineStore
    from fstore.serving.applier import Applier

P = ParamSpec("P")
S = TypeVar("S", bound="Base")
T = TypeVar("T")


def locked(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], T]:
    """A method that has this runs under the session's lock, and so does the relation that it returns."""

    @wraps(method)
    def call(store: S, /, *arguments: P.args, **named: P.kwargs) -> T:
        with (lock := store._session.lock):
            return lock.guard(method(store, *arguments, **named))

    return call


def after_edits(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], T]:
    """As `locked`, and the method sees sql/ and fstore.toml as they are now.

    The methods that serve stored versions go without, so that a half-written file cannot stop them.
    """

    @wraps(method)
    def call(store: S, /, *arguments: P.args, **named: P.kwargs) -> T:
        store._notice_edits()
        return method(store, *arguments, **named)

    return locked(call)


class Base:
    def __init__(self, session: Session) -> None:
        self._session = session

    def _notice_edits(self) -> None:
        before = self._session.project.settings.get("online")
        self._session.notice_edits()
        if self._session.project.settings.get("online") != before and "_applier" in vars(self):
            vars(self).pop("_pusher", None)
            vars(self).pop("_applier").close()

    @cached_property
    def _applier(self) -> Applier:
        from fstore.serving.applier import Applier

        return Applier(self._session)

    @cached_property
    def _pusher(self) -> Pusher:
        from fstore.ingest.pusher import Pusher

        return Pusher(self._applier.online)

    @property
    def _online(self) -> OnlineStore:
        from fstore.ingest.refresher import Refresher

        return Refresher(self._applier.online, lambda version: self._applier.prepared(version, online=True))
