"""The Python API. Each method hands over to the module that does the work."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial, wraps
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import duckdb

from fstore import project
from fstore.api.errors import CheckFailedError
from fstore.catalog import Run, Version
from fstore.engine.resources import keep_with
from fstore.frontend.statements import Parameters
from fstore.lifecycle.statements import run_script
from fstore.views.attach import attach
from fstore.views.fitting import stored
from fstore.views.frames import register
from fstore.views.session import Session

if TYPE_CHECKING:
    from fstore.serving.applier import Applier

P = ParamSpec("P")
T = TypeVar("T")


def connect(path: str | os.PathLike[str] | None = None, *, plugins: Sequence[object] = ()) -> Store:
    """Open the project in a folder. With no path, the store is in memory and writes nothing that outlasts it.

    `plugins` are modules or objects with the `fstore_operators` hook, or operator classes, beside those installed.
    """
    return Store(Session(project.Project() if path is None else project.load(Path(path)), plugins))


def _in_turn(method: Callable[Concatenate[Store, P], T]) -> Callable[Concatenate[Store, P], T]:
    """Threads take turns at a method that has this, and at the relation that it returns."""

    @wraps(method)
    def call(store: Store, /, *arguments: P.args, **named: P.kwargs) -> T:
        with (turns := store._session.turns):
            return turns.guard(method(store, *arguments, **named))

    return call


class Store:
    """An open project, which threads may share. Keep it open while you use its relations."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def __enter__(self) -> Store:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        if self._session.turns.is_forked:  # the connections are the parent's
            return
        with self._session.turns:
            if "_applier" in vars(self):
                self._applier.close()
            self._session.close()

    @_in_turn
    def register(self, name: str, frame: Any) -> None:
        """Make a pandas, Polars or Arrow frame, or a list of dicts, a table, in the place of any source so named."""
        register(name, frame, self._session)

    @_in_turn
    def sql(self, query: str, params: Parameters | None = None) -> duckdb.DuckDBPyRelation:
        """Run statements, and return the last one's result as a DuckDB relation. CREATE VIEW returns None."""
        return run_script(self._session, query, params)  # type: ignore[return-value]

    @_in_turn
    def fit(self, view: str, *, all_rows: bool = False) -> Version:
        """Fit a view on the current data, and store a version if anything changed. `all_rows` ignores `@fit_where`."""
        from fstore.lifecycle.fit import fit

        return fit(self._session, [view], all_rows)[0]

    @_in_turn
    def version(self, ref: str) -> Version:
        """The stored version that `v`, `v@2` or `v@prod` names."""
        return stored(ref, self._session)

    @_in_turn
    def promote(self, ref: str, alias: str) -> None:
        """Point an alias, such as `prod`, at a version."""
        self._session.catalog.promote(self.version(ref), alias)

    @_in_turn
    def materialize(self, *views: str, refit: bool = False, online: bool = False) -> list[Run]:
        """Write the views, by default all, and those beneath them. Raises `CheckFailedError` if one is held back."""
        from fstore.lifecycle.materialize import materialize

        runs = materialize(self._session, views, refit, then=self._loader(online))
        if failed := [run for run in runs if run.status == "failed"]:
            raise CheckFailedError("\n".join(f"{run.view}: {run.message}" for run in failed))
        return runs

    @_in_turn
    def apply(
        self, ref: str, rows: Any = None, *, online: bool = False, tables: Mapping[str, Any] | None = None
    ) -> duckdb.DuckDBPyRelation:
        """A stored version on new rows: a frame, a path or a list of dicts.

        `tables` replaces sources or upstream views by name. With `online`, `fe_history` reads the online store.
        """
        with self._session.database.resources.holding() as held:
            return keep_with(self._applier.relation(self.version(ref), rows, tables or {}, online), held)

    @_in_turn
    def online(self, ref: str, keys: Sequence[Mapping[str, Any]], *, as_of: Any = None) -> list[dict[str, Any]]:
        """Each key's row in the online store at `as_of`, by default now. With no such row, its values are None."""
        return self._applier.online.read(ref, keys, as_of)[1]

    @cached_property
    def _applier(self) -> Applier:
        from fstore.serving.applier import Applier

        return Applier(self._session)

    def _loader(self, online: bool) -> Callable[[list[Run]], None]:
        """What follows a materialisation: with `online`, loading the online store."""
        if not online:
            return lambda runs: None
        from fstore.serving.load import load

        return partial(load, self._session, self._applier.online.backend)

    @_in_turn
    def xy(
        self, ref: str, split: str | None = None, *, sparse: bool = False, categories: bool = False
    ) -> tuple[Any, Any]:
        """A version's features and label, on the sources' current rows or on one side of the split.

        `sparse` gives the features as a SciPy matrix. `categories` gives text as categories, for LightGBM and its like.
        """
        from fstore.interop.arrays import xy

        return xy(self._session, ref, split, sparse=sparse, categories=categories)

    @_in_turn
    def transformer(self, view: str, *, table: str | None = None, categories: bool = False) -> Any:
        """A scikit-learn transformer that fits the view in memory on the rows that it is given.

        If the view joins several tables, `table` names the one that those rows replace. `categories` is as in `xy`.
        """
        from fstore.interop.transformer import transformer

        return transformer(self._session, view, table, categories)

    @_in_turn
    def monitor(
        self, ref: str, rows: Any = None, *, by: str | None = None, reference: Any = None
    ) -> duckdb.DuckDBPyRelation:
        """Record a snapshot of new rows, or of the sources' current ones, and return it. `by` makes one per period."""
        from fstore.monitoring.monitor import monitor

        with self._session.database.resources.holding() as held:
            return keep_with(monitor(self._session, ref, rows, by=by, reference=reference), held)

    @_in_turn
    def attach(self, connection: duckdb.DuckDBPyConnection) -> None:
        """Register every stored version, and each of its fitted calls, as functions on a connection of your own."""
        attach(self._session, connection)
