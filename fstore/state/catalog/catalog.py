"""Reading and writing versions, aliases and runs."""

import dataclasses
import datetime as dt
import json
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xxhash

from fstore.api.errors import Error, listed, suggest
from fstore.api.memory import without_collecting
from fstore.frontend.statements import Definition
from fstore.state.catalog import plain, promotions
from fstore.state.catalog.groups import Groups
from fstore.state.catalog.records import CallRecord, InputRecord, Run, Version, now, parse_definition
from fstore.state.catalog.storage import Storage, insert

_SPECIFIED = (
    "view",
    "signature",
    "sql",
    "file",
    "line",
    "macros",
    "columns",
    "all_rows",
    "skipped",
    "settings",
    "functions",
)
_NEXT_NUMBER = """
SELECT coalesce(max(number), 0) + 1 FROM (
    SELECT number FROM versions WHERE view = :view UNION ALL SELECT highest_dropped FROM views WHERE view = :view
)"""
_DELETE_VERSION = (
    "UPDATE views SET published = NULL WHERE (:view, :number) = (SELECT view, version FROM runs WHERE id = published)",
    "UPDATE views SET highest_dropped = max(highest_dropped, :number) WHERE view = :view",
    "DELETE FROM snapshots WHERE view = :view AND version = :number",
    "DELETE FROM runs WHERE view = :view AND version = :number",
    "DELETE FROM versions WHERE view = :view AND number = :number",
)


class Catalog:
    def __init__(self, path: Path | None) -> None:
        self.storage = Storage(path)
        self._loaded: dict[str, Version] = {}

    def views(self) -> list[str]:
        """The views that have a current version, in lower case."""
        return [row[0] for row in self.storage.rows("SELECT view FROM views WHERE current IS NOT NULL ORDER BY 1")]

    def has_versions(self, view: str) -> bool:
        return bool(self.storage.rows("SELECT 1 FROM versions WHERE view = ? LIMIT 1", [view.lower()]))

    def current(self, view: str) -> Version | None:
        query = "SELECT identity FROM versions JOIN views USING (view) WHERE view = ? AND number = current"
        rows = self.storage.rows(query, [view.lower()])
        return self.by_identity(rows[0][0]) if rows else None

    def version(self, ref: str) -> Version:
        """The version that `v`, `v@2` or `v@prod` names."""
        view, marked, which = ref.lower().partition("@")
        if not marked and (current := self.current(view)):
            return current
        aliases = self.aliases(view)
        rows = self.storage.rows("SELECT number, identity FROM versions WHERE view = ? ORDER BY 1", [view])
        for number, identity in rows:
            if str(number) == str(aliases.get(which, which)) and (found := self.by_identity(identity)):
                return found
        if not rows:
            raise Error(f"no view named {view} has been fitted.{suggest(view, self.views()) or ' Run fstore fit.'}")
        known = listed(f"{view}@{name}" for name in (*aliases, *(row[0] for row in reversed(rows))))
        raise Error(
            f"{ref} is not a version. There are: {known}."
            if marked
            else f"{view} has no current version. Name one: {known}."
        )

    def versions(self, view: str | None = None) -> list[Version]:
        query = "SELECT identity FROM versions WHERE view = coalesce(?, view) ORDER BY view, number"
        return [
            found for row in self.storage.rows(query, [view and view.lower()]) if (found := self.by_identity(row[0]))
        ]

    def by_identity(self, identity: str) -> Version | None:
        if identity not in self._loaded:
            rows = self.storage.rows("SELECT * FROM versions WHERE identity = ?", [identity])
            if not rows:
                return None
            self._loaded[identity] = _read(rows[0])
        return self._loaded[identity]

    def add(self, version: Version, number: int | None = None) -> int:
        """Store a version, unless the same is there already, and give it the next number, or that of its original."""
        view = version.view.lower()
        with self.storage.transaction() as connection:
            query = "SELECT number, created_at FROM versions WHERE identity = ?"
            if not (row := connection.execute(query, [version.identity]).fetchone()):
                inputs = [_renamed(vars(record), "secondary", "side") for record in version.inputs]
                specification = json.dumps({name: getattr(version, name) for name in _SPECIFIED} | {"inputs": inputs})
                calls = plain.dumps([vars(call) | {"groups": call.groups.stored()} for call in version.calls])
                values = {
                    "view": view,
                    "number": number or connection.execute(_NEXT_NUMBER, {"view": view}).fetchone()[0],
                    "identity": version.identity,
                    "created_at": now().isoformat(),
                    "specification": specification,
                    "calls": calls,
                    "checksum": _checksum(specification, calls),
                    "profile": version.profile,
                    "digests": json.dumps(version.digests),
                }
                insert(connection, "versions", values)
                connection.execute("INSERT OR IGNORE INTO views (view) VALUES (?)", [view])
                row = connection.execute(query, [version.identity]).fetchone()
        version.number, version.created_at = row[0], dt.datetime.fromisoformat(row[1])
        return int(row[0])

    def make_current(self, version: Version, definition: str) -> None:
        with self.storage.transaction() as connection:
            query = "UPDATE views SET current = ?, definition = ? WHERE view = ?"
            connection.execute(query, [version.number, definition, version.view.lower()])
            connection.execute("UPDATE versions SET definition = ? WHERE identity = ?", [definition, version.identity])

    def is_current(self, version: Version) -> bool:
        current = self.current(version.view)
        return current is not None and current.identity == version.identity

    def own_definition(self, version: Version) -> Definition:
        """A version as it was written when it was last current. Its checks may have been edited since its fit."""
        rows = self.storage.rows("SELECT definition FROM versions WHERE identity = ?", [version.identity])
        return parse_definition(rows[0][0], version.file, version.line) if rows and rows[0][0] else version.definition

    def delete(self, version: Version) -> None:
        """Remove a version for good, with its runs and snapshots."""
        with self.storage.transaction() as connection:
            for statement in _DELETE_VERSION:
                connection.execute(statement, {"view": version.view.lower(), "number": version.number})
        self._loaded.pop(version.identity, None)

    def notice_drops(self) -> None:
        """Let go of the versions that another process has deleted."""
        stored = {tuple(row) for row in self.storage.rows("SELECT identity, number FROM versions")}
        self._loaded = {key: version for key, version in self._loaded.items() if (key, version.number) in stored}

    def drop(self, view: str) -> None:
        """Leave a view with no current version. Its versions stay."""
        with self.storage.transaction() as connection:
            connection.execute("UPDATE views SET current = NULL WHERE view = ?", [view.lower()])

    def definition(self, view: str) -> str | None:
        """The text from which the current version was last made."""
        rows = self.storage.rows("SELECT definition FROM views WHERE view = ? AND current IS NOT NULL", [view.lower()])
        return rows[0][0] if rows else None

    def aliases(self, view: str) -> dict[str, int]:
        rows = self.storage.rows("SELECT alias, version FROM aliases WHERE view = ? ORDER BY 1", [view.lower()])
        return {alias: number for alias, number in rows}  # noqa: C416

    def promote(self, version: Version, alias: str) -> None:
        promotions.move(self.storage, version.view, alias, version.number, "promote")

    def record(self, run: Run, publish: bool = False) -> Run:
        """Add a run. If it is published, its file becomes the view's stored data."""
        values = vars(run) | {
            "view": run.view.lower(),
            "started_at": run.started_at.isoformat(),
            "finished_at": run.finished_at.isoformat(),
        }
        with self.storage.transaction() as connection:
            id = insert(connection, "runs", values)
            if publish:
                connection.execute("UPDATE views SET published = ? WHERE view = ?", [id, values["view"]])
        return dataclasses.replace(run, id=id)

    def runs(self) -> list[Run]:
        return [_run(row) for row in self.storage.rows("SELECT * FROM runs ORDER BY id")]

    def has_run_at(self, path: str) -> bool:
        return bool(self.storage.rows("SELECT 1 FROM runs WHERE path = ?", [path]))

    def published(self, view: str) -> Run | None:
        """The run whose file is the view's stored data."""
        rows = self.storage.rows(
            "SELECT runs.* FROM runs JOIN views ON id = published WHERE views.view = ?", [view.lower()]
        )
        return _run(rows[0]) if rows else None

    def last_written(self, version: Version) -> Run | None:
        """The latest run that wrote this version's rows and passed its checks, whether or not it is current."""
        return self.last_run(version, "path IS NOT NULL")

    def last_run(self, version: Version, condition: str, values: Sequence[object] = ()) -> Run | None:
        query = f"SELECT * FROM runs WHERE view = ? AND version = ? AND {condition} ORDER BY id DESC LIMIT 1"
        rows = self.storage.rows(query, [version.view.lower(), version.number, *values])
        return _run(rows[0]) if rows else None


def _run(row: sqlite3.Row) -> Run:
    return Run(**{**row, **{name: dt.datetime.fromisoformat(row[name]) for name in ("started_at", "finished_at")}})


def _renamed(fields: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    """An input's field `secondary` is stored as `side`."""
    return {new if name == old else name: value for name, value in fields.items()}


def _checksum(specification: str, calls: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(specification.encode() + calls)


@without_collecting()
def _read(row: sqlite3.Row) -> Version:
    intact = isinstance(row["calls"], bytes) and _checksum(row["specification"], row["calls"]) == row["checksum"]
    if not intact:
        raise Error(
            f"the stored state of {row['view']}@{row['number']} is damaged: its checksum does not match. "
            "Restore .fstore from a backup, or use another version."
        )
    specification = json.loads(row["specification"])
    return Version(
        **{name: specification[name] for name in _SPECIFIED if name in specification},
        inputs=[InputRecord(**_renamed(record, "side", "secondary")) for record in specification["inputs"]],
        calls=[CallRecord(**call | {"groups": Groups.read(call["groups"])}) for call in plain.loads(row["calls"])],
        identity=row["identity"],
        number=row["number"],
        created_at=dt.datetime.fromisoformat(row["created_at"]),
        profile=row["profile"],
        digests=json.loads(row["digests"] or "{}"),
    )
