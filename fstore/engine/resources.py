"""How long frames, tables and Python functions stay in DuckDB: until nothing that may read them is left."""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, TypeVar

T = TypeVar("T")
ResourceKind = Literal["frame", "table", "function"]
Held = list[object]
"""Whoever keeps this list keeps what is in it registered."""


class Resource:
    """Stands for one registered thing, which goes when this object does."""


class Resources:
    def __init__(self, remove: Callable[[ResourceKind, str], None]) -> None:
        self._remove = remove
        self._forever: Held = []
        self._thread = threading.local()
        # Python may collect an object in the middle of a query, so its removal waits for a quiet moment.
        self._unused: deque[tuple[ResourceKind, str]] = deque()

    def add(self, kind: ResourceKind, name: str) -> Resource:
        resource = Resource()
        weakref.finalize(resource, self._unused.append, (kind, name))
        self.hold(resource)
        return resource

    def hold(self, thing: object) -> None:
        """Keep something with the innermost `holding` block, or with none, until the connection closes."""
        getattr(self._thread, "held", self._forever).append(thing)

    def hold_forever(self, thing: object) -> None:
        self._forever.append(thing)

    @contextmanager
    def holding(self) -> Iterator[Held]:
        """What is registered within goes afterwards, unless the list is kept."""
        outer = getattr(self._thread, "held", self._forever)
        self._thread.held = []
        try:
            yield self._thread.held
        finally:
            self._thread.held = outer
            if outer is self._forever:
                self._remove_unused()

    def _remove_unused(self) -> None:
        for _ in range(len(self._unused)):
            self._remove(*self._unused.popleft())


def keep_with(owner: T, held: Held) -> T:
    """Keep what is held for as long as an object lives, such as the relation that reads it."""
    weakref.finalize(owner, held.clear)
    return owner
