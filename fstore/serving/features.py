"""What `store.compile` returns, and what the server answers with."""

from collections.abc import Callable, Iterable, Mapping
from math import inf
from time import monotonic
from typing import Any, TypeVar

from fstore.online.backend import OnlineError
from fstore.serving.applier import Answer, Applier
from fstore.serving.bodies import with_context
from fstore.serving.compiled import CompiledVersion
from fstore.values import Row

T = TypeVar("T")
_POLL_SECONDS = 0.0002
"""Asking whether the catalogue has changed takes as long as a row, so it is done this often at most."""


class Features:
    """A view as a function from a dict of fields to a dict of features. It follows its alias, and new loads."""

    def __init__(self, ref: str, applier: Applier) -> None:
        self._ref, self._applier, self._lock = ref, applier, applier.session.lock
        self._poll_at, self._choose_at, self._calls = 0.0, 0.0, -1
        """`_choose_at` is when to choose the version again, though the catalogue has not changed."""
        self._catalogue: object = None
        self._compiled: CompiledVersion
        self.current()

    def __call__(self, row: Mapping[str, Any]) -> Row | None:
        """The row's features, or None if the view drops it."""
        is_fresh = monotonic() < self._poll_at and self._calls == self._lock.calls
        try:
            return (self._compiled if is_fresh else self.current()).one(row)
        except OnlineError:
            return self.answers([row])[1][0][0]

    def many(self, rows: Iterable[Mapping[str, Any]], context: Mapping[str, Any] | None = None) -> list[Row | None]:
        """One result for each row, all from one version and one load. The fields of `context` hold for every row."""
        whole = with_context(list(rows), context)
        return self._following(lambda compiled: compiled.many(whole))

    @property
    def fallbacks(self) -> list[str]:
        """What still runs in DuckDB, and why."""
        return list(self.current().fallbacks)

    def answers(self, rows: list[Any]) -> tuple[CompiledVersion, list[Answer]]:
        return self._following(lambda compiled: (compiled, compiled.answers(rows) or []))

    def _following(self, run: Callable[[CompiledVersion], T]) -> T:
        compiled = self.current()
        try:
            return run(compiled)
        except OnlineError:  # a load may have taken that version's place
            self._choose_at = 0
            if (other := self.current()) is compiled:
                raise
            return run(other)

    def unchanged(self) -> CompiledVersion | None:
        """The compiled version, if nothing has happened that could make it another. It never waits for DuckDB."""
        self._lock.refuse_fork()
        now = monotonic()
        if now >= self._choose_at or self._calls != self._lock.calls:
            return None
        if now >= self._poll_at:
            if self._catalogue != self._catalogue_now() or self._compiled.is_stale():
                return None
            self._poll_at = now + _POLL_SECONDS
        return self._compiled

    def current(self) -> CompiledVersion:
        if compiled := self.unchanged():
            return compiled
        with self._applier.session.catalog.serving():
            return self._chosen()

    def _chosen(self) -> CompiledVersion:
        compiled = None
        now, calls, catalogue = monotonic(), self._lock.calls, self._catalogue_now()
        version = self._applier.servable(self._ref)
        if not self._is_compiled(version):
            with self._lock:
                if not self._is_compiled(version):  # another thread may have done it meanwhile
                    self._compiled = CompiledVersion(version, self._applier)
                compiled = self._compiled
        is_waiting = "@" not in self._ref and version is not self._applier.session.catalog.current(self._ref)
        self._calls, self._catalogue, self._poll_at = calls, catalogue, now + _POLL_SECONDS
        self._choose_at = now + _POLL_SECONDS if is_waiting else inf
        return compiled or self._compiled

    def _is_compiled(self, version: Any) -> bool:
        compiled = vars(self).get("_compiled")
        return bool(compiled and compiled.version.identity == version.identity and not compiled.is_stale())

    def _catalogue_now(self) -> object:
        with (catalog := self._applier.session.catalog).serving():
            return catalog.revision()
