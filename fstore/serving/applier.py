"""Applying stored versions to rows from Python or from a request, offline or online."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import duckdb

from fstore.api.errors import Error, Warning
from fstore.engine.database import errors_at
from fstore.online.backend import OnlineError
from fstore.online.reader import Looked, Online
from fstore.serving.prepared import Prepared, looked_up
from fstore.state.catalog import Version
from fstore.values.forms import decoded, for_fetching
from fstore.views.applying import for_requests, on_new_rows, say_dropped, tell_of_new_rows
from fstore.views.bound import BoundView
from fstore.views.fitting import stored
from fstore.views.frames import is_in_memory, new_rows
from fstore.views.over_arrow import computed_over_arrow
from fstore.views.published import select_reusing
from fstore.views.session import Session
from fstore.views.settings import refuse_other_settings

T = TypeVar("T")
Answer = tuple[dict[str, Any] | None, list[Looked]]
"""A row's features, or None if the view drops it, and its lookups."""


class Applier:
    def __init__(self, session: Session, remote: bool = False) -> None:
        self.session, self.remote = session, remote
        self._prepared: dict[tuple[str, bool], Prepared] = {}

    @cached_property
    def online(self) -> Online:
        return Online(self.session)

    def close(self) -> None:
        if "online" in vars(self):
            self.online.backend.close()

    def prepared(self, version: Version, online: bool) -> Prepared:
        if (key := (version.identity, online)) not in self._prepared:
            with errors_at(version.ref):
                self._prepared[key] = Prepared(
                    version, self.session, self.online.lookup if online else None, self.remote
                )
        refuse_other_settings(self._prepared[key].bound, self.session.database)
        return self._prepared[key]

    def servable(self, ref: str) -> Version:
        """A bare name means the current version or, until what that joins is loaded, the last one published."""
        current, catalog = stored(ref, self.session), self.session.catalog
        if "@" in ref or not self.lacking(current):
            return current
        for number in catalog.index().written.get(current.view.lower(), ()):
            if not self.lacking(version := catalog.version(f"{current.view}@{number}")):
                return version
        return current

    def lacking(self, version: Version) -> OnlineError | None:
        """Why the online store cannot serve what a version joins, if it cannot."""
        if (prepared := self._prepared.get((version.identity, True))) is None:
            with self.session.lock:
                prepared = self.prepared(version, online=True)
        try:
            if prepared.looked_up:
                self.online.revisions(prepared.looked_up)
        except OnlineError as error:
            return error
        return None

    def answers(self, prepared: Prepared, rows: Sequence[Any]) -> tuple[list[Answer], set[tuple[str, str]]]:
        """Each row's answer from DuckDB, and the revisions of the load that it read."""

        def run() -> tuple[list[Answer], set[tuple[str, str]]]:
            revisions = self.online.revisions(prepared.looked_up) if prepared.looked_up else {}
            return self._paired(prepared, rows), set(revisions.items())

        return self.from_one_load(prepared.bound, run)

    def _paired(self, prepared: Prepared, rows: Sequence[Any]) -> list[Answer]:
        """A batch is halved until its results can be paired with its rows."""
        if len(rows) == 1 or not prepared.flow.multiplied_by:
            results, logs = self._run(prepared, rows)
            if len(results) == len(rows) and all(len(log) == len(rows) for log in logs):
                return [(row, [log[at] for log in logs]) for at, row in enumerate(results)]
            if len(rows) == 1 and len(results) > 1:
                raise Error(f"gives {len(results):,} rows for one, so it cannot be served. Use fstore apply.")
            if len(rows) == 1:
                return [(next(iter(results), None), [log[-1] for log in logs])]
        return self._paired(prepared, rows[: len(rows) // 2]) + self._paired(prepared, rows[len(rows) // 2 :])

    def _run(self, prepared: Prepared, rows: Sequence[Any]) -> tuple[list[dict[str, Any]], list[list[Looked]]]:
        database, version, log = self.session.database, prepared.bound.version, self.online.log
        with database.resources.holding():
            statement, kinds = prepared.statement(rows, as_fetched=True), prepared.bound.columns.values()
            if statement is None:
                bound = self.bound(version, list(rows), {}, online=True)
                statement, kinds = for_fetching(bound.sql, bound.columns.values()), bound.columns.values()
            log.clear()
            results = decoded(database.rows(statement), kinds)
        return [dict(zip(version.columns, row, strict=True)) for row in results], list(log.values())

    def bound(
        self, version: Version, rows: Any, tables: Mapping[str, Any], online: bool, past: bool = False
    ) -> BoundView:
        """The general way, which casts what it can without loss and says what it cannot."""
        named = {name: new_rows(table, self.session.database) for name, table in tables.items()}
        given = None if rows is None else new_rows(rows, self.session.database)
        lookup = self.online.lookup if online else None
        bound = on_new_rows(
            version, self.session, given, named, online=lookup, remote=self.remote, past=past and not online
        )
        return for_requests(bound) if online else bound

    def relation(
        self, version: Version, rows: Any, tables: Mapping[str, Any], online: bool, past: bool = True
    ) -> duckdb.DuckDBPyRelation:
        connection = self.session.database.connection
        if rows is None and not tables:
            raise Error("needs rows to apply it to.").at(version.ref)
        with errors_at(version.ref):
            prepared = self.prepared(version, online) if isinstance(rows, list) and not tables else None
            if prepared and (statement := prepared.statement(rows)):
                relation = self.from_one_load(prepared.bound, lambda: connection.sql(statement))
                if prepared.flow.filtered:
                    say_dropped(version, len(rows), len(relation))
            else:
                bound = self.bound(version, rows, tables, online, past)
                if not online:
                    tell_of_new_rows(bound, self.session)
                    if tables:
                        return connection.sql(bound.sql)
                    computed = computed_over_arrow(bound, len(rows)) if is_in_memory(rows) else None
                    return connection.sql(computed or select_reusing(bound, self.session))
                tell_of_new_rows(bound, self.session)
                # Run now: a relation would read the online store again at each fetch.
                relation = connection.sql(
                    f"FROM {self.from_one_load(bound, lambda: self.session.database.keep(bound.sql))}"
                )
        if online:
            self._warn_of_past(version)
        return relation

    def from_one_load(self, bound: BoundView, run: Callable[[], T]) -> T:
        """Run a query, and again if the online store switched over meanwhile."""
        versions = looked_up(bound, self.session.versions)
        return self.online.from_one_load(versions, run) if versions else run()

    def _warn_of_past(self, version: Version) -> None:
        early = [one.version for log in self.online.log.values() for one in log if one.status == "not_yet_known"]
        self.online.log.clear()
        if early:
            warnings.warn(
                f"{version.ref}: {len(early):,} lookups gave NULL, since they ask for a time before the latest row of "
                f"{early[0]}. The online store holds no earlier ones: for past times, leave out online=True.",
                Warning,
                stacklevel=4,
            )
