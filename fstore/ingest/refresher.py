"""The online store as the lifecycle works on it: loading, checking and removing versions."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fstore.api.errors import Error, Warning
from fstore.engine.database import errors_at
from fstore.ingest.garbage import drop_needless_rows, drop_unused_copies
from fstore.ingest.pusher import Pusher
from fstore.online.backend import Backend
from fstore.online.layout import ROW_TIMES
from fstore.online.load import load
from fstore.online.opening import owner_name
from fstore.online.packing import pack, unpack
from fstore.online.progress import PROGRESS, read_progress
from fstore.online.reader import Online, microseconds
from fstore.online.revisions import read_revision
from fstore.state.catalog import Run, Version
from fstore.values import key_reader
from fstore.views.applying import without_rows
from fstore.views.session import Session


@dataclass(frozen=True)
class Refresher:
    """See `OnlineStore` for what each method does."""

    online: Online
    prepare: Callable[[Version], object]
    """Plans a version for requests, or raises an Error."""
    as_of: int | None = None
    take_over: bool = False

    @property
    def _session(self) -> Session:
        return self.online.session

    @property
    def _backend(self) -> Backend:
        return self.online.backend

    def for_load(self, as_of: Any, take_over: bool) -> "Refresher":
        if (at := None if as_of is None else microseconds(as_of)) is not None and at > time.time_ns() // 1000:
            raise Error(f"as_of is {as_of}, which is still to come. Times with no zone are UTC.")
        return replace(self, as_of=at, take_over=take_over)

    def claim(self, to_load: bool = False) -> None:
        if owner := owner_name(self._session):
            self._backend.claim(owner, self._session.catalog.lease, self.take_over)
        elif to_load and self._session.state.is_shared:
            raise Error("with [store], the online store must be shared too. Set url under [online] in fstore.toml.")

    def exists(self) -> bool:
        return self._backend.is_remote or bool(self._identities())

    def load(self, runs: Sequence[Run], full: bool = False) -> None:
        load(self._session, self._backend, runs, lambda version: self.as_of, full)
        self._after_load()

    def load_again(self, runs: Sequence[Run], full: bool = False) -> None:
        def as_of(version: Version) -> int | None:
            [revision] = self._backend.revisions([version.identity])
            return read_revision(revision).as_of if revision else None

        load(self._session, self._backend, runs, as_of, full)
        self._after_load()

    def _after_load(self) -> None:
        for pushed in Pusher(self.online).catch_up():  # with the rows that were pushed while it ran
            for ref, why in pushed.behind.items():
                warnings.warn(f"{ref} lacks the latest rows of {pushed.source}: {why}", Warning, stacklevel=2)
        drop_unused_copies(self._session, self._backend, self._session.state.blobs.remove)

    def holds_events(self, version: Version) -> bool:
        progress = read_progress(self._backend, version.identity)
        return bool(version.tags.windows or (progress and any(progress.seen.values())))

    def erase_unused_copies(self) -> None:
        drop_unused_copies(self._session, self._backend, self._session.state.blobs.erase)

    def drop_needless_pushes(self) -> int:
        return drop_needless_rows(self._session, self._backend)

    def check_servable(self, version: Version) -> None:
        session = self._session
        with errors_at(version.ref):
            without_rows(version, session)
        joined = (record.upstream for record, secondary in session.versions.inputs(version) if secondary)
        if not version.tags.is_served and any(session.versions.pinned(one).tags.is_served for one in joined if one):
            self.prepare(version)

    def loaded(self) -> list[Version]:
        return [self._session.versions.pinned(identity) for identity in self._identities()]

    def named(self) -> list[Version]:
        catalog = self._session.catalog
        readings = (self._backend.read(view, []) for view in catalog.index().identities)
        return [version for reading in readings if reading and (version := catalog.by_identity(reading.identity))]

    def holds(self, version: Version, run: Run) -> bool:
        [revision] = self._backend.revisions([version.identity])
        return revision is not None and read_revision(revision).fingerprint == run.fingerprint

    def remove(self, versions: Sequence[Version]) -> int:
        identities = [version.identity for version in versions]
        count = self._backend.prune((), identities) if versions else 0
        self._session.journal.unfollow(identities)
        return count

    def erase(self, version: Version, values: Mapping[str, Any], dry_run: bool) -> int:
        layout, count = self.online.layout(version), 0
        in_key = {
            at: pack(key_reader(version.columns[name])(values[name]))
            for at, name in enumerate(layout.entity)
            if name in values
        }
        in_row = {
            ROW_TIMES + at: values[name]
            for at, name in enumerate(layout.columns)
            if name in values and not layout.windows
        }

        def is_unwanted(key: bytes, value: bytes) -> bool:
            nonlocal count
            if key == PROGRESS:
                return False
            parts, rows = unpack(key), unpack(value) if in_row else ()
            found = any(pack(parts[at]) == wanted for at, wanted in in_key.items())
            found = found or any(row[at] == wanted for row in rows for at, wanted in in_row.items())
            count += found and len(parts) == len(layout.entity)  # a longer key is that of a page of events
            return found and not dry_run

        if in_key or in_row:
            self._backend.erase(version.identity, is_unwanted)
        return count

    def scrub(self) -> None:
        self._backend.scrub()

    def _identities(self) -> list[str]:
        known = self._session.catalog.identities()
        return [identity for identity, revision in zip(known, self._backend.revisions(known), strict=True) if revision]
