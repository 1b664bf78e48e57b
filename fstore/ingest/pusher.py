"""Pushes and deletes, by the name of their source."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fstore.api.errors import Error, suggest
from fstore.engine.database import errors_at
from fstore.files import Source
from fstore.ingest.checking import UnknownFieldError
from fstore.ingest.feed import Feed
from fstore.ingest.following import Pushed
from fstore.ingest.intake import Deletion, Intake
from fstore.online.progress import read_progress
from fstore.online.reader import Online
from fstore.state.journal import Consumed
from fstore.values import Row, fetch
from fstore.views.frames import new_rows


class UnknownSourceError(Error):
    pass


class Pusher:
    """For one thread at a time. It takes the session's lock only while it needs DuckDB."""

    def __init__(self, online: Online) -> None:
        self._online, self._session = online, online.session
        self._intakes: dict[str, Intake] = {}

    def push(self, name: str, rows: Any, consumed: Consumed | None = None) -> Pushed:
        """A list of rows may have `Deletion`s among them. `consumed` is stored in the same transaction."""
        return self._take(name, "pushed to", lambda intake: intake.take(self._records(rows, intake), consumed))

    def delete(self, name: str, keys: Any) -> Pushed:
        return self._take(
            name, "deleted from", lambda intake: intake.take([*map(Deletion, self._records(keys, intake))])
        )

    def catch_up(self) -> list[Pushed]:
        """Give every loaded version the pushed rows that it lacks."""
        sources = self._session.project.sources
        return [self.intake(sources[name]).catch_up() for name in self.lagging()]

    def lagging(self) -> set[str]:
        """The sources with rows that a loaded version could take, and lacks. Any thread may ask."""
        journal, sources, found = self._session.journal, self._session.project.sources, set()
        for name, identity in journal.followers():
            if name in sources and sources[name].push and not self._is_deferred(name, identity):
                progress = read_progress(self._online.backend, identity)
                if progress and progress.pushed.get(name, math.inf) < journal.state(name).last:
                    found.add(name)
        return found

    def columns(self, name: str) -> Mapping[str, str]:
        return self.intake(self.source(name)).checker.columns

    def source(self, name: str) -> Source:
        sources = self._session.project.sources
        if (source := sources.get(name.lower())) is None:
            raise UnknownSourceError(f"fstore.toml has no source named {name}.{suggest(name, sources)}")
        if not source.push:
            raise Error(f"{name} takes no pushed rows. To allow them, {source.how_to_set('push = true')}.")
        if name.lower() in self._session.names.frames:
            raise Error(f"a registered frame stands in for {name}, and would hide the pushed rows.")
        return source

    def intake(self, source: Source) -> Intake:
        name = str(source.name).lower()
        intake = self._intakes.get(name)
        if intake is None or not (intake.source is source or intake.source == source) or not intake.is_up_to_date():
            with self._session.lock:
                intake = self._intakes[name] = Intake(source, self._online)
        return intake

    def _take(self, name: str, action: str, take: Callable[[Intake], Pushed]) -> Pushed:
        source = self.source(name)
        try:
            intake = self.intake(source)
            try:
                return take(intake)
            except UnknownFieldError:
                if intake.has_all_columns():
                    raise
                del self._intakes[name.lower()]
                return take(self.intake(source))
        except Error as error:
            raise type(error)(f"nothing was {action} {source.name}: {error}") from error.__cause__

    def _is_deferred(self, name: str, identity: str) -> bool:
        intake = self._intakes.get(name)
        feed = intake.feeds.get(identity) if intake else None
        return feed is not None and not (isinstance(feed, Feed) and feed.is_row_wise)

    def _records(self, rows: Any, intake: Intake) -> Sequence[Row]:
        """A frame or a file as dicts."""
        if isinstance(rows, list | tuple):
            return rows
        if isinstance(rows, Mapping):
            raise Error("rows must be a list of dicts, a frame or a path. Put a single row in a list.")
        session, database = self._session, self._session.database
        with session.lock, database.resources.holding(), errors_at(None):
            if isinstance(rows, str | os.PathLike):
                file = intake.source.replaced_by(str(Path(rows).absolute()))
                query = session.reader.select(file, intake.checker.columns)
            else:
                query = str(new_rows(rows, session.database))
            names, found = [name for name, _ in database.describe(query)], list(fetch(database.connection, query))
        return [dict(zip(names, row, strict=True)) for row in found]
