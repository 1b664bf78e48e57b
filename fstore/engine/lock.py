"""Sharing one DuckDB connection among threads, and keeping a forked child away from it.

DuckDB refuses a second call on a busy connection. A cursor for each thread would not see the frames, temporary
tables and settings of the others, so the threads share one lock instead.
"""

import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import duckdb

from fstore.api.errors import Error

T = TypeVar("T")
_READING = ("__len__", "__str__", "__repr__", "__contains__", "__getattr__", "__getitem__", "_repr_mimebundle_")
_owners: weakref.WeakKeyDictionary["ConnectionLock", weakref.ref[Any]] = weakref.WeakKeyDictionary()
_lock_of: dict[int, "ConnectionLock"] = {}
"""For each relation that was handed out, by its `id`."""


class ConnectionLock:
    """`with lock:` waits until no other thread is inside. In a forked child it raises."""

    def __init__(self, owner: object) -> None:
        self.is_forked = False
        self.calls = 0
        """Grows with each of the user's calls, any of which may have changed a table or an alias."""
        self.is_shared = False
        """Whether a second thread has held it."""
        self._lock, self._first_thread = threading.RLock(), threading.get_ident()
        _watch_forks()
        _owners[self] = weakref.ref(owner)

    def refuse_fork(self) -> None:
        if self.is_forked:
            raise Error(
                "this store was opened before the process forked, and its connections cannot follow. "
                "Call fstore.connect in the child, or start the child with spawn."
            )

    def __enter__(self) -> None:
        self.refuse_fork()
        if threading.get_ident() != self._first_thread:
            self.is_shared = True
        self._lock.acquire()

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    def guard(self, result: T) -> T:
        """A relation runs when it is read, so make it, and those made from it, take the lock too. Other values pass."""
        self.calls += 1
        kind: type = type(result)
        if kind is duckdb.DuckDBPyRelation or kind.__name__ == "GroupedRelation":
            result.__class__ = _locking(kind)
            _lock_of[id(result)] = self
            weakref.finalize(result, _lock_of.pop, id(result), None)
        return result


@functools.cache
def _locking(base: type) -> type:
    """A subclass whose methods take the lock. DuckDB would refuse a wrapper, as in `join(other)`, and Python cannot
    construct a relation, so `guard` changes the class of the one that DuckDB made.
    """

    def locked(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(self: Any, *arguments: Any, **named: Any) -> Any:
            with (lock := _lock_of[id(self)]):
                # A stream would keep the connection busy after the lock is released.
                if lock.is_shared and method.__name__ in _STREAMS:
                    return _STREAMS[method.__name__](self.to_arrow_table(), *arguments, **named)
                return lock.guard(method(self, *arguments, **named))

        return call

    members: dict[str, Any] = {"__slots__": (), "__module__": base.__module__}
    for name, member in vars(base).items():
        if not name.startswith("_") or name in _READING or name in _STREAMS:
            if isinstance(member, property) and member.fget:
                members[name] = property(locked(member.fget), doc=member.__doc__)
            elif callable(member):
                members[name] = locked(member)
    return type(base.__name__ if base is duckdb.DuckDBPyRelation else "Grouped", (base,), members)


_STREAMS: dict[str, Callable[..., Any]] = {
    "__arrow_c_stream__": lambda table, requested_schema=None: table.__arrow_c_stream__(requested_schema),
    "to_arrow_reader": lambda table, batch_size=None: table.to_reader(batch_size),
}


@functools.cache
def _watch_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_abandon)


def _abandon() -> None:
    """Closing a connection waits for DuckDB's threads, which a child lacks. So the child never frees what it got.

    Python drops every reference of its own at exit, so this one is taken through the C API.
    """
    for lock, owner in list(_owners.items()):
        lock.is_forked = True
        lock.calls += 1
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner()))
