"""Reading and writing versions, aliases and runs."""

import dataclasses
import datetime as dt
import json
import threading
import time
import uuid
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import xxhash

from fstore.api.errors import Error, listed, suggest
from fstore.api.memory import without_collecting
from fstore.frontend.statements import Definition
from fstore.state.catalog import plain
from fstore.state.catalog.groups import Groups
from fstore.state.catalog.index import Index
from fstore.state.catalog.records import CallRecord, InputRecord, Run, Version, now, parse_definition
from fstore.state.storage import Storage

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
    SELECT number FROM versions WHERE view = ? UNION ALL SELECT highest_dropped FROM views WHERE view = ?
) AS used"""
_DELETE_VERSION = (
    "UPDATE views SET published = NULL WHERE published IN (SELECT id FROM runs WHERE view = ? AND version = ?)",
    "DELETE FROM snapshots WHERE view = ? AND version = ?",
    "DELETE FROM runs WHERE view = ? AND version = ?",
    "DELETE FROM versions WHERE view = ? AND number = ?",
)
_RAISE_REVISION = "UPDATE store SET revision = CASE WHEN revision < ? THEN ? ELSE revision + 1 END RETURNING lease"
"""Up to the time, so that a restored catalogue never repeats a revision."""
_FOLLOW_SECONDS = 0.2


class LeaseLostError(Error):
    def __init__(self, *_: object) -> None:
        super().__init__("this run stalled, and another writer has taken its place. It publishes no more. Run again.")


class Catalog:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.lease = 0
        """The number of the lease that this process holds on a team store, or 0."""
        self._loaded: dict[str, Version] = {}
        self._index = Index(storage, -1)
        self._followed: Index | None = None
        self._thread, self._starting, self._is_closed = threading.local(), threading.Lock(), threading.Event()

    @contextmanager
    def transaction(self) -> Iterator[Storage]:
        """Every change is made within this. It raises the revision, and refuses a writer that has lost its lease."""
        with self.storage.transaction():
            [(lease,)] = self.storage.rows(_RAISE_REVISION, [time.time_ns() // 1000] * 2)
            if self.lease and lease != self.lease:
                raise LeaseLostError
            try:
                yield self.storage
            finally:
                self._index = Index(self.storage, -1)
        if self._followed and not self.storage.in_transaction:
            self._follow()

    @contextmanager
    def as_writer(self) -> Iterator[None]:
        """For whoever has just taken the lease. From now on, earlier holders can change nothing."""
        with self.storage.transaction():
            [(last,)] = self.storage.rows("SELECT lease FROM store")
            lease = max(last + 1, time.time_ns() // 1000)
            self.storage.rows("UPDATE store SET lease = ?", [lease])
        self.lease = lease
        try:
            yield
        finally:
            self.lease = 0

    def owner_name(self) -> str:
        """What an online store knows this catalogue by. A copy has another."""
        if not self.storage.rows("SELECT 1 FROM store WHERE id IS NOT NULL"):
            with self.transaction() as storage:
                storage.rows("UPDATE store SET id = ? WHERE id IS NULL", [uuid.uuid4().hex])
        return f"{self.storage.rows('SELECT id FROM store')[0][0]} {self.storage.place()}"

    def revision(self) -> int:
        """A number that rises with every change."""
        if self._followed and getattr(self._thread, "is_serving", False):
            return self._followed.revision
        found = self.storage.rows("SELECT revision FROM store")
        return int(found[0][0]) if found else 0

    def index(self) -> Index:
        if self._followed and getattr(self._thread, "is_serving", False):
            return self._followed
        index, revision = self._index, self.revision()
        if index.revision != revision:
            index = self._index = Index(self.storage, revision)
        return index

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Within this, names mean what they did a moment ago, so that no request waits for a team's database."""
        if self.storage.is_remote and self._followed is None:
            self._start_following()
        before = getattr(self._thread, "is_serving", False)
        self._thread.is_serving = True
        try:
            yield
        finally:
            self._thread.is_serving = before

    def close(self) -> None:
        self._is_closed.set()
        self.storage.close()

    def views(self) -> list[str]:
        """The views that have a current version, in lower case."""
        return list(self.index().current)

    def has_versions(self, view: str) -> bool:
        return view.lower() in self.index().identities

    def current(self, view: str) -> Version | None:
        index = self.index()
        number = index.current.get(view.lower())
        identity = index.identities.get(view.lower(), {}).get(number) if number else None
        return self.by_identity(identity) if identity else None

    def version(self, ref: str) -> Version:
        """The version that `v`, `v@2` or `v@prod` names."""
        view, marked, which = ref.lower().partition("@")
        if not marked and (current := self.current(view)):
            return current
        index = self.index()
        aliases, identities = index.aliases.get(view, {}), index.identities.get(view, {})
        for number, identity in identities.items():
            if str(number) == str(aliases.get(which, which)) and (found := self.by_identity(identity)):
                return found
        if not identities:
            raise Error(f"no view named {view} has been fitted.{suggest(view, self.views()) or ' Run fstore fit.'}")
        known = listed(f"{view}@{name}" for name in (*aliases, *reversed(identities)))
        raise Error(
            f"{ref} is not a version. There are: {known}."
            if marked
            else f"{view} has no current version. Name one: {known}."
        )

    def identities(self, view: str | None = None) -> list[str]:
        """Those of a view's versions, or of all, by view and number."""
        by_view = self.index().identities
        chosen = [by_view.get(view.lower(), {})] if view else by_view.values()
        return [identity for by_number in chosen for identity in by_number.values()]

    def versions(self, view: str | None = None) -> list[Version]:
        return [found for identity in self.identities(view) if (found := self.by_identity(identity))]

    def by_identity(self, identity: str) -> Version | None:
        if identity not in self._loaded:
            records = self.storage.records("SELECT * FROM versions WHERE identity = ?", [identity])
            if not records:
                return None
            self._loaded.setdefault(identity, _read(records[0]))
        return self._loaded[identity]

    def add(self, version: Version, number: int | None = None) -> int:
        """Store a version, unless the same is there already, and give it the next number, or that of its original."""
        view = version.view.lower()
        with self.transaction() as storage:
            query = "SELECT number, created_at FROM versions WHERE identity = ?"
            if not storage.rows(query, [version.identity]):
                values = {
                    "view": view,
                    "number": number or storage.rows(_NEXT_NUMBER, [view, view])[0][0],
                    "identity": version.identity,
                    "created_at": now().isoformat(),
                    **_content(version),
                    "profile": version.profile,
                    "digests": json.dumps(version.digests),
                }
                storage.insert("versions", values)
                storage.rows("INSERT INTO views (view) VALUES (?) ON CONFLICT DO NOTHING", [view])
            [(given, created_at)] = storage.rows(query, [version.identity])
        version.number, version.created_at = given, dt.datetime.fromisoformat(created_at)
        return int(given)

    def amend_calls(self, version: Version) -> None:
        """Store a version's calls again, once they have noted the code that they run."""
        with self.transaction() as storage:
            query = "UPDATE versions SET specification = ?, calls = ?, checksum = ? WHERE identity = ?"
            storage.rows(query, [*_content(version).values(), version.identity])

    def make_current(self, version: Version, definition: str) -> None:
        with self.transaction() as storage:
            query = "UPDATE views SET current = ?, definition = ? WHERE view = ?"
            storage.rows(query, [version.number, definition, version.view.lower()])
            storage.rows("UPDATE versions SET definition = ? WHERE identity = ?", [definition, version.identity])

    def is_current(self, version: Version) -> bool:
        current = self.current(version.view)
        return current is not None and current.identity == version.identity

    def own_definition(self, version: Version) -> Definition:
        """A version as it was written when it was last current. Its checks may have been edited since its fit."""
        rows = self.storage.rows("SELECT definition FROM versions WHERE identity = ?", [version.identity])
        return parse_definition(rows[0][0], version.file, version.line) if rows and rows[0][0] else version.definition

    def delete(self, version: Version) -> None:
        """Remove a version for good, with its runs and snapshots."""
        view, number = version.view.lower(), version.number
        with self.transaction() as storage:
            query = "UPDATE views SET highest_dropped = ? WHERE view = ? AND highest_dropped < ?"
            storage.rows(query, [number, view, number])
            for statement in _DELETE_VERSION:
                storage.rows(statement, [view, number])
        self._loaded.pop(version.identity, None)

    def notice_drops(self) -> None:
        """Let go of the versions that another process has deleted."""
        stored = {pair for by_number in self.index().identities.values() for pair in by_number.items()}
        self._loaded = {key: one for key, one in self._loaded.copy().items() if (one.number, key) in stored}

    def drop(self, view: str) -> None:
        """Leave a view with no current version. Its versions stay."""
        with self.transaction() as storage:
            storage.rows("UPDATE views SET current = NULL WHERE view = ?", [view.lower()])

    def definition(self, view: str) -> str | None:
        """The text from which the current version was last made."""
        rows = self.storage.rows("SELECT definition FROM views WHERE view = ? AND current IS NOT NULL", [view.lower()])
        return rows[0][0] if rows else None

    def aliases(self, view: str) -> dict[str, int]:
        return dict(self.index().aliases.get(view.lower(), {}))

    def aliases_of(self, version: Version) -> list[str]:
        return [alias for alias, number in self.aliases(version.view).items() if number == version.number]

    def record(self, run: Run, publish: bool = False) -> Run:
        """Add a run. If it is published, its file becomes the view's stored data."""
        with self.transaction() as storage:
            run = dataclasses.replace(run, id=storage.next_id("runs"))
            times = {"started_at": run.started_at.isoformat(), "finished_at": run.finished_at.isoformat()}
            storage.insert("runs", vars(run) | times | {"view": run.view.lower()})
            if publish:
                storage.rows("UPDATE views SET published = ? WHERE view = ?", [run.id, run.view.lower()])
        return run

    def runs(self) -> list[Run]:
        return list(map(_run, self.storage.records("SELECT * FROM runs ORDER BY id")))

    def has_run_at(self, path: str) -> bool:
        return bool(self.storage.rows("SELECT 1 FROM runs WHERE path = ?", [path]))

    def paths(self) -> set[str]:
        """Those of all the runs, datasets and histories."""
        query = "SELECT path FROM runs UNION SELECT path FROM datasets UNION SELECT path FROM histories"
        return {path for (path,) in self.storage.rows(query) if path}

    def published(self, view: str) -> Run | None:
        """The run whose file is the view's stored data."""
        query = "SELECT runs.* FROM runs JOIN views ON id = published WHERE views.view = ?"
        return next(map(_run, self.storage.records(query, [view.lower()])), None)

    def last_written(self, version: Version) -> Run | None:
        """The latest run that wrote this version's rows and passed its checks, whether or not it is current."""
        return self.last_run(version, "path IS NOT NULL")

    def last_with_fingerprint(self, version: Version, fingerprint: str) -> Run | None:
        return self.last_run(version, "fingerprint = ?", [fingerprint])

    def last_run(self, version: Version, condition: str, values: Sequence[object] = ()) -> Run | None:
        query = f"SELECT * FROM runs WHERE view = ? AND version = ? AND {condition} ORDER BY id DESC LIMIT 1"
        return next(map(_run, self.storage.records(query, [version.view.lower(), version.number, *values])), None)

    def _start_following(self) -> None:
        with self._starting:
            if self._followed is None:
                self._followed = self._complete_index()
                arguments = weakref.ref(self), self._is_closed
                threading.Thread(target=_keep_following, args=arguments, name="fstore-follow", daemon=True).start()

    def _follow(self) -> None:
        with suppress(Error), self.storage.snapshot():  # while the database is down, what was last seen holds
            self._followed = self._complete_index()

    def _complete_index(self) -> Index:
        """With all the versions that a name or an alias relies on."""
        index = self.index()
        if index is not self._followed:
            index.complete()
            named = [*index.current.items(), *((v, n) for v, own in index.aliases.items() for n in own.values())]
            waiting, seen = [index.identities.get(view, {}).get(number) for view, number in named], set()
            while waiting:
                if (identity := waiting.pop()) and identity not in seen:
                    seen.add(identity)
                    with suppress(DamagedVersionError):  # which must not hold up the others
                        version = self.by_identity(identity)
                        waiting += [record.upstream for record in version.inputs] if version else []
        return index


class DamagedVersionError(Error):
    pass


def _keep_following(reference: "weakref.ref[Catalog]", is_closed: threading.Event) -> None:
    while not is_closed.wait(_FOLLOW_SECONDS) and (catalog := reference()):
        catalog._follow()
        del catalog


def _run(record: dict[str, Any]) -> Run:
    times: dict[str, Any] = {name: dt.datetime.fromisoformat(record[name]) for name in ("started_at", "finished_at")}
    return Run(**record | times)


def _content(version: Version) -> dict[str, Any]:
    inputs = [_renamed(vars(record), "secondary", "side") for record in version.inputs]
    specification = json.dumps({name: getattr(version, name) for name in _SPECIFIED} | {"inputs": inputs})
    calls = plain.dumps([vars(call) | {"groups": call.groups.stored()} for call in version.calls])
    return {"specification": specification, "calls": calls, "checksum": _checksum(specification, calls)}


def _renamed(fields: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    """An input's field `secondary` is stored as `side`."""
    return {new if name == old else name: value for name, value in fields.items()}


def _checksum(specification: str, calls: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(specification.encode() + calls)


@without_collecting()
def _read(row: dict[str, Any]) -> Version:
    intact = isinstance(row["calls"], bytes) and _checksum(row["specification"], row["calls"]) == row["checksum"]
    if not intact:
        raise DamagedVersionError(
            f"the stored state of {row['view']}@{row['number']} is damaged: its checksum does not match. "
            "Restore a backup, or use another version."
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
