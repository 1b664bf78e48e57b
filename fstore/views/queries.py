"""A statement that stores nothing, with its operators fitted and its views, files and `fe_` tables put in."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from fstore.api.errors import Error, suggest
from fstore.engine.context import Context
from fstore.engine.database import empty
from fstore.engine.fits import FittedCalls
from fstore.engine.relation import Relation
from fstore.engine.rewriter import Rewriter
from fstore.engine.scope import Scope
from fstore.files import Source
from fstore.frontend.outline import PREFIX, Outliner, TableRef, arguments
from fstore.frontend.tokens import Group, Nodes, functions, parse, text
from fstore.rows.history import History, as_shown
from fstore.state.catalog import InputRecord, Version, datasets
from fstore.state.catalog.datasets import Dataset
from fstore.views import listings
from fstore.views.applying import NewRows, on_new_rows, on_sources, tell_of_new_rows
from fstore.views.conform import conform
from fstore.views.draws import draw_in, refuse_draws_in_statement
from fstore.views.fitting import Fitter, for_query, stored
from fstore.views.helpers import create_helpers
from fstore.views.inputs import file_of, located
from fstore.views.inverse import inverse
from fstore.views.names import INSPECTIONS, VIEW_FUNCTIONS
from fstore.views.published import held_place, restored, rows_at, select_reusing, stored_rows
from fstore.views.relations import as_joined, as_relation, as_view
from fstore.views.service import relied_on
from fstore.views.session import Session

Inspector = Callable[[TableRef, Version, NewRows | None, Session], pa.Table]
"""Answers `fe_column_lineage`, `fe_explain` or `fe_audit`, given the call, its view and its rows."""


def rewritten(nodes: Nodes, session: Session, inspection: Inspector) -> Relation:
    rewriter = _Query(session, inspection).rewriter
    statement = Outliner().statement(nodes)
    if draws := any(name.startswith(PREFIX) for name in functions(nodes)) and draw_in(statement, session):
        rewriter.context.draws = lambda nodes: bool(draw_in(nodes, session))
    relation = rewriter.statement(statement, Scope(session.database))
    if draws:
        refuse_draws_in_statement(rewriter.context, session.names)
    return relation


def dataset_rows(dataset: Dataset, session: Session) -> str:
    """A SELECT of a saved training set, with its version's types, or the wider ones that its values needed."""
    if (place := held_place(dataset.path, session)) is None:
        raise Error(f"the dataset {dataset.name} is gone from {dataset.path}. Restore it from a backup.")
    return conform(rows_at(place, session), session.catalog.version(dataset.ref).columns, session.database).sql


def _only_name(call: TableRef, shown_as: str) -> str:
    if len(call.tables) != 1 or call.tables[0].kind not in ("name", "string", "cte") or call.named:
        raise Error(f"expected {call.name}({shown_as}).")
    return call.tables[0].name


class _Query:
    def __init__(self, session: Session, inspection: Inspector) -> None:
        self.session, self._inspection = session, inspection
        self.fitter = Fitter(session, follow=False)
        fitted_calls = FittedCalls(lambda: session.registry)
        context = Context(
            session.database, fitted_calls, self._resolve, session.names.macros.__contains__, session.root
        )
        context.without_rows = self._without_rows
        self.rewriter = Rewriter(context)

    def _resolve(self, ref: TableRef, scope: Scope) -> Relation | None:
        session = self.session
        if ref.kind == "operator" and ref.name in session.names.macros:
            return None
        if ref.kind == "operator" and ref.name == "fe_changes":
            return self._changes(ref)
        if ref.kind == "operator" and ref.name == "fe_rejected":
            return Relation(session.database.stage(listings.rejected(self._source_name(ref).lower(), session.journal)))
        if ref.kind == "operator" and ref.name == "fe_dataset":
            return self._dataset(ref)
        if ref.kind == "operator" and ref.name in listings.TABLES:
            if ref.tables or ref.named:
                raise Error("takes no arguments. Filter it with WHERE.")
            return Relation(session.database.stage(listings.TABLES[ref.name](session)))
        if ref.kind == "operator" and ref.name in INSPECTIONS:
            return self._inspected(ref, scope)
        if ref.kind == "operator" and ref.name in VIEW_FUNCTIONS:
            return self._view_function(ref, scope)
        if session.names.means_view(ref):
            bound = on_sources(for_query(ref.name, self.fitter), session)
            self.rewriter.context.waits += bound.waits()
            rows = f"({select_reusing(bound, session)})"
            if ref.secondary:
                record = InputRecord(ref.name, ref.name, "view", True, {}, upstream=bound.version.identity)
                return as_joined(bound, rows, record, session)
            return as_relation(bound, rows, session)
        if path := file_of(ref, session.names):
            return Relation(f"({session.reader.select(Source(located(path, session.root)))})")
        if ref.kind == "name" and (copies := session.names.copies.get(ref.name.lower())):
            return Relation(text(ref.nodes), copies=copies)
        return None

    def _without_rows(self, ref: TableRef) -> Relation | None:
        if not self.session.names.means_view(ref):
            return None
        version = for_query(ref.name, self.fitter)
        return Relation(f"({empty(version.columns)})", view=as_view(version, self.session))

    def _dataset(self, ref: TableRef) -> Relation:
        dataset = datasets.named(self.session.catalog, _only_name(ref, "'name'"))
        return self._as_stored(dataset_rows(dataset, self.session), dataset.ref)

    def _source_name(self, ref: TableRef) -> str:
        name, sources = _only_name(ref, "source"), self.session.project.sources
        if name.lower() not in sources:
            raise Error(f"there is no source named {name}.{suggest(name, sources)}")
        return name

    def _changes(self, ref: TableRef) -> Relation:
        name, sources = self._source_name(ref), self.session.project.sources
        if (history := History.of(self.session.reader, sources[name.lower()], None)) is None:
            raise Error(f"{name} keeps no versions. They need a key, a cursor that is a time, and no history = false.")
        return Relation(f"({as_shown(history.versions())})")

    def _inspected(self, ref: TableRef, scope: Scope) -> Relation:
        if not 1 <= len(ref.tables) <= 2 or ref.tables[0].kind not in ("name", "string", "cte"):
            raise Error("takes a view, such as v or 'v@2', as its first argument.")
        view, *rest = ref.tables
        rows = self._rows(rest[0], scope) if rest else None
        version = stored(view.name, self.session) if rest else for_query(view.name, self.fitter)
        return Relation(self.session.database.stage(self._inspection(ref, version, rows, self.session)))

    def _stored(self, ref: str) -> Relation:
        catalog, view = self.session.catalog, ref.partition("@")[0]
        run = catalog.published(view)
        if "@" in ref and (run is None or run.version != catalog.version(ref).number):
            run = catalog.last_written(catalog.version(ref))
            # An older version's rows are kept up to date only while it is in service.
            if run and catalog.version(ref).identity not in relied_on(self.session):
                run = None
        if run is None:
            stored(ref, self.session)
            raise Error(f"{ref} is not materialised. Run: fstore materialize {view}")
        rows = restored(stored_rows(run, self.session), catalog.version(run.ref).columns, self.session.database)
        return self._as_stored(rows, run.ref)

    def _as_stored(self, rows: str, ref: str) -> Relation:
        return Relation(f"({rows})", tagged=frozenset(map(str.lower, self.session.catalog.version(ref).tags.columns)))

    def _view_function(self, ref: TableRef, scope: Scope) -> Relation:
        session, (view, *rest) = self.session, ref.tables or [ref]
        takes_rows = ref.name in ("fe_apply", "fe_inverse")
        by_name = ref.name == "fe_apply" and bool(ref.named)
        if (
            view.kind not in ("name", "string", "cte")
            or len(rest) > takes_rows
            or (takes_rows and not rest and not by_name)
            or (ref.named and not by_name)
        ):
            raise Error(f"expected {ref.name}(view{', rows' * takes_rows}), where the view is such as v or 'v@2'.")
        if ref.name == "fe_stored":
            return self._stored(view.name)
        if ref.name == "fe_state":
            table = session.database.stage(listings.state(for_query(view.name, self.fitter)))
            return Relation(f"(SELECT * REPLACE (value::JSON AS value) FROM {table})")
        version = stored(view.name, session)
        if ref.name == "fe_inverse":
            return Relation(f"({inverse(version, self.rewriter.table(rest[0], scope).sql, scope, session)})")
        group = ref.nodes[1]
        assert isinstance(group, Group)
        outliner = Outliner(frozenset(scope.ctes))
        given = {argument.name: argument.nodes for argument in arguments(group) if argument.name}
        flags = {name: text(nodes).lower() for name, nodes in given.items() if text(nodes).lower() in ("true", "false")}
        if unknown := [name for name in flags if name.lower() != "past"]:
            raise Error(f"has no option {unknown[0]}. Its only one is past := false.")
        named = {name: self._rows(outliner.table(nodes), scope) for name, nodes in given.items() if name not in flags}
        rows = self._rows(rest[0], scope) if rest else None
        bound = on_new_rows(version, session, rows, named, past="false" not in flags.values())
        tell_of_new_rows(bound, session)
        return as_relation(bound, f"({bound.sql if named else select_reusing(bound, session)})", session)

    def _rows(self, ref: TableRef, scope: Scope) -> NewRows:
        if path := file_of(ref, self.session.names):
            return Path(located(path, self.session.root))
        create_helpers([*parse("FROM"), *ref.nodes], self.session)
        return scope.closed(f"SELECT * FROM {self.rewriter.table(ref, scope).sql}")
