"""The online store as the lifecycle works on it: loading, checking and removing versions."""

import time
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from fstore.api.errors import Error, Warning
from fstore.engine.database import errors_at
from fstore.ingest.garbage import drop_needless_rows, drop_unused_keys
from fstore.ingest.pusher import Pusher
from fstore.online.load import load
from fstore.online.packing import pack, unpack
from fstore.online.progress import PROGRESS
from fstore.online.reader import microseconds
from fstore.online.stamps import read_stamp
from fstore.serving.applier import Applier
from fstore.state.catalog import Run, Version
from fstore.values import key_reader
from fstore.views.applying import without_rows

_TIMES = 3
"""How many values stand before a stored row's columns."""


class Refresher:
    """See `OnlineStore` for what each method does."""

    def __init__(self, applier: Applier, as_of: int | None = None) -> None:
        self._as_of = as_of
        self._applier, self._session, self._backend = applier, applier.session, applier.online.backend

    def as_of(self, moment: Any) -> "Refresher":
        if moment is None:
            return self
        if (at := microseconds(moment)) > time.time_ns() // 1000:
            raise Error(f"as_of is {moment}, which is still to come. Times with no zone are UTC.")
        return Refresher(self._applier, at)

    def exists(self) -> bool:
        return self._backend.is_remote or bool(self._identities())

    def load(self, runs: Sequence[Run], full: bool = False) -> None:
        load(self._session, self._backend, runs, self._as_of, full)
        for pushed in Pusher(self._applier).catch_up():  # with the rows that were pushed while it ran
            for ref, why in pushed.behind.items():
                warnings.warn(f"{ref} lacks the latest rows of {pushed.source}: {why}", Warning, stacklevel=2)
        drop_unused_keys(self._session, self._backend)

    def drop_needless_pushes(self) -> int:
        return drop_needless_rows(self._session, self._backend)

    def check_servable(self, version: Version) -> None:
        session = self._session
        with errors_at(version.ref):
            without_rows(version, session)
        joined = (record.upstream for record, secondary in session.versions.inputs(version) if secondary)
        if not version.tags.is_served and any(session.versions.pinned(one).tags.is_served for one in joined if one):
            self._applier.prepared(version, online=True)

    def loaded(self) -> list[Version]:
        return [self._session.versions.pinned(identity) for identity in self._identities()]

    def named(self) -> list[Version]:
        catalog = self._session.catalog
        readings = (self._backend.read(view, []) for (view,) in catalog.storage.rows("SELECT view FROM views"))
        return [version for reading in readings if reading and (version := catalog.by_identity(reading[0]))]

    def holds(self, version: Version, run: Run) -> bool:
        [stamp] = self._backend.stamps([version.identity])
        return stamp is not None and read_stamp(stamp).fingerprint == run.fingerprint

    def remove(self, versions: Sequence[Version]) -> int:
        identities = [version.identity for version in versions]
        count = self._backend.prune((), identities) if versions else 0
        self._session.journal.unfollow(identities)
        return count

    def erase(self, version: Version, values: Mapping[str, Any], dry_run: bool) -> int:
        layout, count = self._applier.online.layout(version), 0
        in_key = {
            at: pack(key_reader(version.columns[name])(values[name]))
            for at, name in enumerate(layout.entity)
            if name in values
        }
        in_row = {
            _TIMES + at: values[name] for at, name in enumerate(layout.columns) if name in values and not layout.windows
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
        known = [identity for (identity,) in self._session.catalog.storage.rows("SELECT identity FROM versions")]
        return [identity for identity, stamp in zip(known, self._backend.stamps(known), strict=True) if stamp]
