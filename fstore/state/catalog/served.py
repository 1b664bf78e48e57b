"""The log of what the server answered: one SQLite file, from which the oldest rows go when it is full."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from fstore.state.catalog.sqlite_file import SideFile

_SCHEMA = """
CREATE TABLE IF NOT EXISTS served (
    id INTEGER PRIMARY KEY, served_at INTEGER, identity TEXT, request TEXT, features TEXT, lookups TEXT);
"""
_USED_BYTES = """
SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
_DROP_TENTH = """
DELETE FROM served WHERE id <= (9 * (SELECT min(id) FROM served) + (SELECT max(id) FROM served)) / 10"""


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


class ServedLog(SideFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path, _SCHEMA, "the log of served rows", synced=False)

    def add(self, rows: Sequence[Served], most_bytes: float) -> int:
        """Return how many old rows made way."""
        dropped = 0
        with self.transaction() as connection:
            connection.executemany("INSERT INTO served VALUES (NULL, ?, ?, ?, ?, ?)", rows)
            while connection.execute(_USED_BYTES).fetchone()[0] > most_bytes:
                if not (count := connection.execute(_DROP_TENTH).rowcount):
                    break
                dropped += count
        return dropped

    def of_version(self, identity: str) -> list[Served]:
        query = "SELECT served_at, identity, request, features, lookups FROM served WHERE identity = ? ORDER BY 1, id"
        return [Served(*row) for row in self.rows(query, identity)]

    def values(self) -> list[tuple[int, str]]:
        """Each row's id with its request, and again with its features."""
        return self.rows("SELECT id, request FROM served UNION ALL SELECT id, features FROM served")

    def remove(self, ids: Collection[int]) -> None:
        if ids:
            with self.transaction() as connection:
                connection.executemany("DELETE FROM served WHERE id = ?", [(id,) for id in ids])

    def remove_version(self, identity: str) -> None:
        if self.path.exists():
            with self.transaction() as connection:
                connection.execute("DELETE FROM served WHERE identity = ?", [identity])
