"""The journal of pushed rows: one SQLite file, synced at each push. It is the only copy of those rows."""

import json
import sqlite3
import time
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from fstore.api.errors import Error
from fstore.state.catalog.sqlite_file import SideFile, insert_many

_SCHEMA = """
CREATE TABLE IF NOT EXISTS sources (name TEXT PRIMARY KEY, key TEXT, last INTEGER, removals INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS rows (sequence INTEGER PRIMARY KEY, source TEXT, key INTEGER, replaces INTEGER, value TEXT);
CREATE INDEX IF NOT EXISTS rows_by_key ON rows (key) WHERE key IS NOT NULL;
CREATE TABLE IF NOT EXISTS followers (source TEXT, identity TEXT, PRIMARY KEY (source, identity)) WITHOUT ROWID;
"""
_EARLIER = """
SELECT rows.key, sequence, rows.value FROM json_each(?) AS asked CROSS JOIN rows ON rows.key = asked.value
WHERE source = ?"""
_SINCE = """
SELECT new.sequence, new.key, new.value, old.sequence, old.value
FROM rows AS new LEFT JOIN rows AS old ON old.sequence = new.replaces
WHERE new.sequence > ? AND new.source = ? ORDER BY new.sequence LIMIT ?"""


class Appended(NamedTuple):
    before: int
    """The source's last sequence number before the push."""
    last: int
    stored: int
    """How many rows were not there already."""
    replaced: int
    followers: list[str]


class Change(NamedTuple):
    sequence: int
    key: int | None
    value: str
    old_sequence: int | None
    """That of the row that it replaces."""
    old_value: str | None


class Journal(SideFile):
    """A row is a JSON object. Its sequence number rises with each row, and is the time of its push in microseconds.

    So no number is used twice, even after a backup is restored. A source's followers are the versions whose rows
    online are made from it.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path, _SCHEMA, "the pushed rows", synced=True)

    def append(self, source: str, key: str, keys: Sequence[int] | None, values: Sequence[str]) -> Appended:
        """Store all the rows or none. `key` describes the source's key, and `keys` has each row's, none twice."""
        with self.transaction() as connection:
            sources = {row[0]: row for row in connection.execute("SELECT name, key, last FROM sources")}
            _, old_key, before = sources.get(source, (source, key, 0))
            if old_key != key and connection.execute("SELECT 1 FROM rows WHERE source = ?", [source]).fetchone():
                raise Error(
                    f"its rows were pushed with {old_key or 'no key'}, and it now has {key or 'no key'}. Put the key "
                    "back. It can be changed once the files hold those rows, and fstore gc has dropped them."
                )
            first = max([time.time_ns() // 1000, *(last + 1 for _, _, last in sources.values())])
            rows, replaced = _new_rows(connection, source, first, keys, values)
            if rows:
                insert_many(connection, "INSERT INTO rows VALUES {rows}", "(?, ?, ?, nullif(?, 0), ?)", rows)
                connection.execute(
                    "INSERT INTO sources VALUES (?1, ?2, ?3, 0) ON CONFLICT DO UPDATE SET key = ?2, last = ?3",
                    [source, key, rows[-1][0]],
                )
            followers = connection.execute("SELECT identity FROM followers WHERE source = ?", [source])
            return Appended(before, rows[-1][0] if rows else before, len(rows), replaced, [i for (i,) in followers])

    def state(self, source: str) -> tuple[int, int]:
        """The source's last sequence number, and how often rows were removed. Together they tell any change."""
        found = self.rows("SELECT last, removals FROM sources WHERE name = ?", source)
        return found[0] if found else (0, 0)

    def values(self, source: str, last: int) -> list[tuple[int, str]]:
        """Each row's sequence number and JSON, up to one."""
        return self.rows("SELECT sequence, value FROM rows WHERE source = ? AND sequence <= ?", source, last)

    def keys(self, source: str) -> list[tuple[int, int, int | None]]:
        """Each row's sequence number, its key, and the number of the row that it replaces."""
        return self.rows("SELECT sequence, key, replaces FROM rows WHERE source = ? AND key NOTNULL ORDER BY 1", source)

    def since(self, source: str, sequence: int, most: int) -> list[Change]:
        return [Change(*row) for row in self.rows(_SINCE, sequence, source, most)]

    def sources(self) -> list[str]:
        return [name for (name,) in self.rows("SELECT name FROM sources")]

    def remove(self, source: str, sequences: Collection[int]) -> None:
        """Remove these rows and those that they replaced, which would otherwise count again."""
        if not sequences:
            return
        earlier = "DELETE FROM rows WHERE key = (SELECT key FROM rows WHERE sequence = ?1) AND sequence < ?1"
        with self.transaction() as connection:
            connection.executemany(f"{earlier} AND source = ?2", [(one, source) for one in sequences])
            connection.executemany("DELETE FROM rows WHERE sequence = ?", [(one,) for one in sequences])
            connection.execute("UPDATE sources SET removals = removals + 1 WHERE name = ?", [source])

    def followers(self) -> list[tuple[str, str]]:
        """Each source, with the identity of a version that follows it."""
        return self.rows("SELECT source, identity FROM followers")

    def follow(self, pairs: Iterable[tuple[str, str]]) -> None:
        if new := set(pairs).difference(self.followers()):
            with self.transaction() as connection:
                connection.executemany("INSERT OR IGNORE INTO followers VALUES (?, ?)", new)

    def unfollow(self, identities: Collection[str]) -> None:
        if identities := {identity for _, identity in self.followers()}.intersection(identities):
            with self.transaction() as connection:
                connection.executemany("DELETE FROM followers WHERE identity = ?", [(one,) for one in identities])


def _new_rows(
    connection: sqlite3.Connection, source: str, first: int, keys: Sequence[int] | None, values: Sequence[str]
) -> tuple[list[tuple[int, str, int | None, int, str]], int]:
    """The records of the rows that differ from their key's last one, and how many replace a row.

    A record that replaces none has 0 there, since sqlite3 is slow to bind None.
    """
    if keys is None:
        return [(sequence, source, None, 0, value) for sequence, value in enumerate(values, first)], 0
    found = connection.execute(_EARLIER, [json.dumps(keys), source])
    earlier = {key: (sequence, value) for key, sequence, value in sorted(found)}
    rows: list[tuple[int, str, int | None, int, str]] = []
    for key, value in zip(keys, values, strict=True):
        old_sequence, old_value = earlier.get(key, (0, None))
        if value != old_value:
            rows.append((first + len(rows), source, key, old_sequence, value))
    return rows, len(rows) + len(earlier) - len(keys)
