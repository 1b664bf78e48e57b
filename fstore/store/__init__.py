"""The Python API. Each method hands over to the module that does the work."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb

from fstore import project
from fstore.api.errors import CheckFailedError, Error
from fstore.engine.resources import keep_with
from fstore.frontend.statements import Parameters, statements
from fstore.lifecycle.statements import outcome_of, run_script
from fstore.state.catalog import Run, Version
from fstore.state.catalog.display import Records
from fstore.store.base import after_edits, locked
from fstore.store.browsing import Browsing, PathOrUrl
from fstore.store.fresh import Fresh
from fstore.store.inspecting import Inspecting
from fstore.store.production import Production
from fstore.store.suggesting import Suggesting
from fstore.store.training import Training
from fstore.views.fitting import stored
from fstore.views.frames import register
from fstore.views.functions import add_function
from fstore.views.session import Session

if TYPE_CHECKING:
    from fstore.incremental.job import Writer
    from fstore.serving.features import Features

F = TypeVar("F", bound=Callable[..., Any])


def connect(path: PathOrUrl | None = None, *, plugins: Sequence[object] = (), env: str | None = None) -> Store:
    """Open the project in a folder. With no path, the store is in memory and writes nothing that outlasts it.

    `plugins` are modules or objects with the `fstore_operators` hook, or operator classes, beside those installed.
    `env`, by default FSTORE_ENV, names an environment with a catalogue, data and online store of its own.
    """
    if path is None:
        return Store(Session(project.Project(), plugins))
    name = os.environ.get(project.ENV_VARIABLE) if env is None else env
    return Store(Session(project.load(Path(path), name or None), plugins))


class Store(Suggesting, Production, Browsing, Inspecting, Training, Fresh):
    """An open project, which threads may share. Keep it open while you use its relations."""

    def __enter__(self) -> Store:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        if self._session.lock.is_forked:  # the connections are the parent's
            return
        with self._session.lock:
            if "_applier" in vars(self):
                self._applier.close()
            self._session.close()

    @locked
    def register(self, name: str, frame: Any) -> None:
        """Make a pandas, Polars or Arrow frame, or a list of dicts, a table, in the place of any source so named."""
        register(name, frame, self._session)

    @after_edits
    def function(self, body: F, *, returns: Any = None) -> F:
        """Let SQL call a function of a notebook or a script, as it calls those in functions/. It works as a decorator.

        Its text is taken now, with the constants, imports and other functions that it uses.
        """
        add_function(body, returns, self._session)
        return body

    @after_edits
    def sql(self, query: str, params: Parameters | None = None) -> duckdb.DuckDBPyRelation:
        """Run statements, and return the last one's result as a DuckDB relation. CREATE VIEW returns None."""
        return run_script(self._session, query, params)  # type: ignore[return-value]

    def script(self, text: str, file: str | None = None) -> Iterator[duckdb.DuckDBPyRelation | Version | None]:
        """Run statements one by one. Each gives its rows, or the version of the view that it creates, or None."""
        for statement in statements(text, file):
            with (lock := self._session.lock):
                self._notice_edits()
                outcome = lock.guard(outcome_of(self._session, statement))
            yield outcome

    def fit(self, view: str, *, all_rows: bool = False, params: Mapping[str, Any] | None = None) -> Version:
        """Fit a view on the current data, and store a version if anything changed.

        `all_rows` ignores `@fit_where`. `params` sets each `@param` by name, here and in the views beneath.
        """
        return self.fit_views(view, all_rows=all_rows, params=params)[0]

    @after_edits
    def fit_views(
        self,
        *views: str,
        all_rows: bool = False,
        params: Mapping[str, Any] | None = None,
        engine: str = "local",
        scheduler: str | None = None,
    ) -> list[Version]:
        """Fit several views, by default all, and store all or none. It warns of the leaks that need no scan to find."""
        from fstore.lifecycle.fit import fit
        from fstore.lineage.audit import warn_of_leaks

        with self._on_engine(engine, scheduler):
            versions = fit(self._session, views, all_rows, params)
        for version in versions:
            warn_of_leaks(version, self._session)
        return Records(versions)

    @contextmanager
    def _on_engine(self, engine: str, scheduler: str | None) -> Iterator[Writer]:
        if engine not in ("local", "dask") or (scheduler and engine != "dask"):
            raise Error("engine must be 'local' or 'dask', and a scheduler needs 'dask'.")
        if engine == "local":
            from fstore.lifecycle.publish import write_here

            yield write_here
        else:
            from fstore.cluster import on_cluster

            with on_cluster(self._session, scheduler) as cluster:
                yield cluster.write

    @locked
    def version(self, ref: str) -> Version:
        """The stored version that `v`, `v@2` or `v@prod` names."""
        return stored(ref, self._session)

    @after_edits
    def materialize(
        self,
        *views: str,
        refit: bool = False,
        full: bool = False,
        online: bool = False,
        as_of: Any = None,
        take_over: bool = False,
        engine: str = "local",
        scheduler: str | None = None,
        each: Callable[[Run], None] = lambda run: None,
    ) -> list[Run]:
        """Write the views, by default all, and those beneath them. Raises `CheckFailedError` if one is held back.

        Only the rows that changes to the sources can reach are computed, unless `full` is set.
        The older versions that aliases rely on are refreshed too. `each` is told of every run as it ends, theirs too.
        With `online`, a past `as_of` loads the online store as of that time, so that a day can be replayed.
        `take_over` loads it even if it belongs to another catalogue, which can then no longer write to it.
        """
        from fstore.lifecycle.materialize import materialize
        from fstore.values import moment

        if as_of is not None and not online:
            raise Error("as_of is the time that the online store is loaded as of, so it needs online.")
        if take_over and not online:
            raise Error("take_over is for the online store, so it needs online.")
        loaded = self._online.for_load(as_of, take_over) if online else None
        every: list[Run] = []

        def ended(run: Run) -> None:
            every.append(run)
            each(run)

        with ExitStack() as stack:
            writer = stack.enter_context(self._on_engine(engine, scheduler))
            self._session.replayed_at = None if as_of is None else moment(as_of)
            stack.callback(setattr, self._session, "replayed_at", None)
            runs = materialize(self._session, views, refit, writer, loaded, ended, full)
        if failed := [run for run in every if run.status == "failed"]:
            raise CheckFailedError("\n".join(f"{r.view if r in runs else r.ref}: {r.message}" for r in failed))
        return Records(runs)

    @locked
    def apply(
        self,
        ref: str,
        rows: Any = None,
        *,
        online: bool = False,
        tables: Mapping[str, Any] | None = None,
        past: bool = True,
    ) -> duckdb.DuckDBPyRelation:
        """A stored version on new rows: a frame, a path or a list of dicts.

        `tables` replaces sources or upstream views by name. With `online`, `fe_history` reads the online store.
        `past=False` says that the rows bring their own past, so that `lag` and its like read none of the source's.
        """
        with suppress(Error):  # a stored version needs nothing of a file that is half written
            self._notice_edits()
        with self._session.database.resources.holding() as held:
            version = self._applier.servable(ref) if online and not tables else self.version(ref)
            return keep_with(self._applier.relation(version, rows, tables or {}, online, past), held)

    @locked
    def compile(self, ref: str) -> Features:
        """A stored version as a quick function from one dict to another. `fe_history` reads the online store."""
        from fstore.serving.features import Features

        return Features(ref, self._applier)

    def online(self, ref: str, keys: Sequence[Mapping[str, Any]], *, as_of: Any = None) -> list[dict[str, Any]]:
        """Each key's row in the online store at `as_of`, by default now. With no such row, its values are None."""
        self._session.lock.refuse_fork()
        return self._applier.online.read(ref, keys, as_of)[1]

    @after_edits
    def apply_on_cluster(
        self,
        ref: str,
        rows: PathOrUrl | None,
        output: PathOrUrl,
        *,
        tables: Mapping[str, PathOrUrl] | None = None,
        scheduler: str | None = None,
        past: bool = True,
    ) -> int:
        """Apply a version to files with Dask, write a new folder of Parquet files, and return how many rows."""
        from fstore.cluster import cluster_apply

        named = {name: Path(path).absolute() for name, path in (tables or {}).items()}
        main = None if rows is None else Path(rows).absolute()
        return cluster_apply(self._session, self.version(ref), main, named, os.fspath(output), scheduler, past)

    @after_edits
    def monitor(
        self,
        ref: str,
        rows: Any = None,
        *,
        by: str | None = None,
        reference: Any = None,
        tables: Mapping[str, Any] | None = None,
        served: bool = False,
        each: Callable[[str, str], None] = lambda status, problem: None,
    ) -> duckdb.DuckDBPyRelation:
        """Record a snapshot of new rows, or of the sources' current ones, and return it. `by` makes one per period.

        With `served`, the rows are the recorded requests; for a bare name, those of the version last served.
        `each` is told the status and the wording of each problem, worst first.
        """
        from fstore.monitoring.findings import summaries
        from fstore.monitoring.monitor import as_relation, record_snapshots

        with self._session.database.resources.holding() as held:
            if served and (rows is not None or tables):
                raise Error("served takes its rows from the server's log, so give no others.")
            if served:
                from fstore.monitoring.served import last_requests

                ref, rows = last_requests(ref, self._session)
            taken = record_snapshots(self._session, ref, rows, by=by, reference=reference, tables=tables)
            for summary in summaries(taken):
                each(summary.worst.status, str(summary))
            return keep_with(as_relation(self._session.database, taken), held)

    @contextmanager
    def reporting(self, step: Callable[[str], None]) -> Iterator[Callable[[], float]]:
        """Within this, `step` is told of each long step. It gives a function for the running query's percentage."""
        session, before = self._session, self._session.report
        with session.lock:
            session.database.rows("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
        session.report = step
        try:
            yield session.database.connection.query_progress
        finally:
            session.report = before

    @after_edits
    def attach(self, connection: duckdb.DuckDBPyConnection) -> None:
        """Register every stored version, and each of its fitted calls, as functions on a connection of your own."""
        from fstore.views.attach import attach

        attach(self._session, connection)
