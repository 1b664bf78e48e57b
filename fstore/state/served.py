"""The log of what the server answered."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from fstore.state.bounded import BoundedTable
from fstore.state.storage import Storage


class Served(NamedTuple):
    served_at: int
    """In microseconds."""
    identity: str
    """The version's."""
    request: str
    """A JSON object, whose names are in lower case, as is `features`."""
    features: str
    lookups: str
    """A JSON object with the status of each version that was looked up."""


class ServedLog:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self._table = BoundedTable(storage, "served", Served._fields, ("request", "features", "lookups"))

    def add(self, rows: Sequence[Served], most_bytes: float) -> int:
        """Return how many old rows made way."""
        with self.storage.transaction():
            return self._table.add(rows, most_bytes)

    def of_version(self, identity: str) -> list[Served]:
        query = "SELECT served_at, identity, request, features, lookups FROM served WHERE identity = ? ORDER BY 1, id"
        return [Served(*row) for row in self.storage.rows(query, [identity])]

    def values(self) -> list[tuple[int, str]]:
        """Each row's id with its request, and again with its features."""
        return self.storage.rows("SELECT id, request FROM served UNION ALL SELECT id, features FROM served")

    def remove(self, ids: Collection[int]) -> None:
        if ids:
            with self.storage.transaction():
                self._table.remove(ids)

    def remove_version(self, identity: str) -> None:
        if self.storage.rows("SELECT 1 FROM served LIMIT 1"):
            with self.storage.transaction():
                self._table.delete("identity = ?", [identity])
