"""A push from start to end: check the rows, store them, and update the online store."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from fstore.api.errors import Error, suggest
from fstore.engine.database import errors_at
from fstore.files import Source
from fstore.ingest.checking import Checker, Needs, Row, UnknownFieldError
from fstore.ingest.feed import Fact, Feed
from fstore.ingest.following import Batch, Following, Pushed
from fstore.online.backend import OnlineError
from fstore.online.progress import pushed_sources, read_progress
from fstore.online.reader import Online
from fstore.serving.applier import Applier
from fstore.state.catalog import Version
from fstore.values import fetch
from fstore.views.frames import new_rows
from fstore.views.service import in_service
from fstore.views.session import Session


class UnknownSourceError(Error):
    pass


class Pusher:
    """For one thread at a time. It takes the session's turn only while it needs DuckDB."""

    def __init__(self, applier: Applier) -> None:
        self._applier, self._session = applier, applier.session
        self._inlets: dict[str, _Inlet] = {}

    def push(self, name: str, rows: Any) -> Pushed:
        source = self.source(name)
        try:
            inlet = self.inlet(source)
            try:
                return inlet.push(rows)
            except UnknownFieldError:
                if inlet.has_all_columns():
                    raise
                del self._inlets[name.lower()]
                return self.inlet(source).push(rows)
        except Error as error:
            raise type(error)(f"nothing was pushed to {source.name}: {error}") from error.__cause__

    def catch_up(self) -> list[Pushed]:
        """Give every loaded version the pushed rows that it lacks."""
        sources = self._session.project.sources
        return [self.inlet(sources[name]).catch_up() for name in self.lagging()]

    def lagging(self) -> set[str]:
        """The sources with rows that a loaded version could take, and lacks. Any thread may ask."""
        journal, sources, found = self._session.journal, self._session.project.sources, set()
        for name, identity in journal.followers():
            if name in sources and sources[name].push and not self._is_deferred(name, identity):
                progress = read_progress(self._applier.online.backend, identity)
                if progress and progress.pushed.get(name, math.inf) < journal.state(name)[0]:
                    found.add(name)
        return found

    def columns(self, name: str) -> Mapping[str, str]:
        return self.inlet(self.source(name)).checker.columns

    def _is_deferred(self, name: str, identity: str) -> bool:
        inlet = self._inlets.get(name)
        feed = inlet.feeds.get(identity) if inlet else None
        return feed is not None and not (isinstance(feed, Feed) and feed.is_row_wise)

    def source(self, name: str) -> Source:
        sources = self._session.project.sources
        if (source := sources.get(name.lower())) is None:
            raise UnknownSourceError(f"fstore.toml has no source named {name}.{suggest(name, sources)}")
        if not source.push:
            raise Error(f"{name} takes no pushed rows. To allow them, {source.how_to_set('push = true')}.")
        if name.lower() in self._session.names.frames:
            raise Error(f"a registered frame stands in for {name}, and would hide the pushed rows.")
        return source

    def inlet(self, source: Source) -> "_Inlet":
        name = str(source.name).lower()
        inlet = self._inlets.get(name)
        if inlet is None or not inlet.suits(source):
            with self._session.turns:
                inlet = self._inlets[name] = _Inlet(source, self._applier.online)
        return inlet


class _Inlet:
    """All that is worked out once for the pushes to one source."""

    def __init__(self, source: Source, online: Online) -> None:
        self._source, self._online, self._name = source, online, str(source.name).lower()
        self._session = session = online.session
        self._last_version = _last_version(session)
        served = [v for v in in_service(session).values() if self._name in pushed_sources(v, session)]
        self._columns = self._file_columns(served)
        self.feeds: dict[str, Feed | Error] = {}
        self.checker = Checker(source, self._columns, Needs(frozenset(), ()), session)
        keyed = [version for version in served if version.tags.is_served]
        feeds = self._usable([version.identity for version in keyed])
        needs = Needs(frozenset().union(*(feed.fields for feed in feeds)), [feed.keys_and_times for feed in feeds])
        self.checker = Checker(source, self._columns, needs, session)
        self._following = Following(self._name, online.backend, session)
        self._key = str(self.checker.key)
        self._served = served
        self._followers = [identity for name, identity in session.journal.followers() if name == self._name]
        with suppress(OnlineError):  # those that were loaded before the source took pushes
            stamps = online.backend.stamps([version.identity for version in keyed])
            session.journal.follow((self._name, v.identity) for v, stamp in zip(keyed, stamps, strict=True) if stamp)

    def suits(self, source: Source) -> bool:
        return (source is self._source or source == self._source) and self._last_version == _last_version(self._session)

    def has_all_columns(self) -> bool:
        return self._columns == self._file_columns(self._served)

    def push(self, rows: Any) -> Pushed:
        typed = given = self.checker.typed(rows if isinstance(rows, list | tuple) else self._records(rows))
        keys = self.checker.key.numbers(typed) if self._key else None
        if keys is not None and len(set(keys)) < len(keys):
            last_of_each = dict(zip(keys, typed, strict=True))
            keys, typed = list(last_of_each), list(last_of_each.values())
        values = self.checker.stored(typed)
        # Before they are stored, so that a row on which a view fails is refused.
        facts = {
            feed: self._facts(feed, values, typed, given) for feed in self._usable(self._followers) if feed.is_row_wise
        }
        appended = self._session.journal.append(self._name, self._key, keys, values)
        self._followers = appended.followers
        reply = Pushed(str(self._source.name), len(given), len(given) - appended.stored)
        return self._update(appended.last, reply, Batch(appended, keys, facts))

    def catch_up(self) -> Pushed:
        journal = self._session.journal
        self._followers = [identity for name, identity in journal.followers() if name == self._name]
        return self._update(journal.state(self._name)[0], Pushed(str(self._source.name), 0))

    def _update(self, last: int, reply: Pushed, batch: Batch | None = None) -> Pushed:
        self._following.update(self._usable(self._followers), last, reply, batch)
        for identity in self._followers:
            if isinstance(error := self.feeds[identity], Error) and (version := self._session.versions.find(identity)):
                reply.behind[version.ref] = str(error)
        return reply

    def _usable(self, identities: Sequence[str]) -> list[Feed]:
        """A version that cannot be planned, as when its plugin is gone, must not stop the rows from being stored."""
        for identity in identities:
            if identity not in self.feeds:
                try:
                    version = self._session.versions.pinned(identity)
                    if self._name not in pushed_sources(version, self._session):
                        raise Error("it no longer reads the source.")
                    with self._session.turns:
                        self.feeds[identity] = Feed(version, self._name, self.checker, self._online)
                except Error as error:
                    self.feeds[identity] = error
        return [feed for identity in identities if isinstance(feed := self.feeds[identity], Feed)]

    def _facts(self, feed: Feed, values: Sequence[str], typed: Sequence[Row], given: Sequence[Row]) -> list[Fact]:
        try:
            return feed.facts(values, typed)
        except Error as error:
            if len(values) == 1:
                at = next(at for at, row in enumerate(given) if row is typed[0])
                raise Error(f"rows[{at}] fails in {error}") from None
            half = len(values) // 2
            self._facts(feed, values[:half], typed[:half], given)
            self._facts(feed, values[half:], typed[half:], given)
            raise

    def _file_columns(self, served: Sequence[Version]) -> dict[str, str]:
        """The columns of the source's files, as the newest version in service reads them."""
        source, fitted = self._source, None
        if served:
            source, record = pushed_sources(max(served, key=lambda v: str(v.created_at)), self._session)[self._name]
            fitted = record.columns
        with self._session.turns, errors_at(None):
            return dict(
                self._session.database.describe(self._session.reader.select(replace(source, push=False), fitted))
            )

    def _records(self, rows: Any) -> list[Row]:
        """A frame or a file as dicts. A value that Python would cut short comes as text."""
        session, database = self._session, self._session.database
        if isinstance(rows, Mapping):
            raise Error("rows must be a list of dicts, a frame or a path. Put a single row in a list.")
        with session.turns, database.resources.holding(), errors_at(None):
            if isinstance(rows, str | os.PathLike):
                query = session.reader.select(self._source.replaced_by(str(Path(rows).absolute())), self._columns)
            else:
                query = str(new_rows(rows, session))
            columns, found = database.describe(query), list(fetch(database.connection, query))
        return [dict(zip((name for name, _ in columns), row, strict=True)) for row in found]


def _last_version(session: Session) -> object:
    """What changes when a version is stored or dropped."""
    return session.catalog.storage.rows("SELECT count(*), max(created_at) FROM versions")
