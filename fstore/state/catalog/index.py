"""What the catalogue's names mean at one revision. Once complete, it answers with no database."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from fstore.state.storage import Storage

_WRITTEN = """
SELECT view, version FROM runs WHERE path IS NOT NULL AND status <> 'failed' GROUP BY 1, 2 ORDER BY max(id) DESC"""


T = TypeVar("T")


class _ReadOnce(Generic[T]):
    """As `cached_property`, whose lock in Python 3.11 would deadlock with that of the storage."""

    def __init__(self, read: Callable[[Any], T]) -> None:
        self._read = read

    def __get__(self, index: object, owner: type) -> T:
        value = vars(index)[self._read.__name__] = self._read(index)
        return value


class Index:
    """Views' names are in lower case. Each part is read when it is first asked for."""

    def __init__(self, storage: Storage, revision: int) -> None:
        self._storage, self.revision = storage, revision

    @_ReadOnce
    def current(self) -> dict[str, int]:
        """Each view's current version, in the order of their names."""
        return dict(self._storage.rows("SELECT view, current FROM views WHERE current IS NOT NULL ORDER BY 1"))

    @_ReadOnce
    def identities(self) -> dict[str, dict[int, str]]:
        """By view and number, both in order."""
        return self._by_view("SELECT view, number, identity FROM versions ORDER BY 1, 2")

    @_ReadOnce
    def aliases(self) -> dict[str, dict[str, int]]:
        return self._by_view("SELECT view, alias, version FROM aliases ORDER BY 1, 2")

    @_ReadOnce
    def written(self) -> dict[str, list[int]]:
        """By view, the versions that have been materialised, latest first."""
        found = defaultdict(list)
        for view, version in self._storage.rows(_WRITTEN):
            found[view].append(version)
        return dict(found)

    @_ReadOnce
    def forgotten(self) -> dict[str, dict[str, list[str]]]:
        """By source and column, the hashes of the values that are left out."""
        found: dict[str, dict[str, list[str]]] = {}
        for source, column, hashed in self._storage.rows("SELECT source, name, hash FROM forgotten ORDER BY 1, 2, 3"):
            found.setdefault(source, {}).setdefault(column, []).append(hashed)
        return found

    @_ReadOnce
    def secret(self) -> str:
        """The key of those hashes."""
        return next((secret for (secret,) in self._storage.rows("SELECT secret FROM store")), None) or ""

    def complete(self) -> None:
        for name in ("current", "identities", "aliases", "written", "forgotten", "secret"):
            getattr(self, name)

    def _by_view(self, query: str) -> dict[str, dict]:  # type: ignore[type-arg]
        found: dict[str, dict] = {}  # type: ignore[type-arg]
        for view, key, value in self._storage.rows(query):
            found.setdefault(view, {})[key] = value
        return found
