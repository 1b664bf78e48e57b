"""Binding a version to rows, and fitting a definition to them. All of a view's SQL is made here."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial

import pyarrow as pa
from cachetools import LRUCache

from fstore.api import types
from fstore.api.errors import Error
from fstore.api.memory import without_collecting
from fstore.api.quoting import identifier, literal
from fstore.api.tables import Lookup
from fstore.api.validity import VALID_TO, VALIDITY, present_rows
from fstore.engine.collation import collations
from fstore.engine.context import Context, Options, Results
from fstore.engine.database import empty, errors_at, nulls
from fstore.engine.fits import FittedCalls
from fstore.engine.relation import Relation
from fstore.engine.rewriter import Rewriter
from fstore.engine.scope import Scope, under
from fstore.engine.shares import Shares
from fstore.frontend.calls import CallFinder
from fstore.frontend.expressions import without_schemas
from fstore.frontend.outline import Outliner, Query, TableRef
from fstore.frontend.params import with_values
from fstore.frontend.tokens import Node, written
from fstore.plan import Plan, Step
from fstore.plan.markers import input_name
from fstore.state.catalog import InputRecord, Version
from fstore.views.bound import BoundInput, BoundView, Swap, ViewQuery, inputs_clause
from fstore.views.conform import Conformed, collated, conform
from fstore.views.inputs import current_rows, input_key, qualified_names
from fstore.views.macros import with_pinned
from fstore.views.outcomes import end_of_data
from fstore.views.relations import as_relation, as_view
from fstore.views.row_history import rows_by_time
from fstore.views.session import Session
from fstore.views.settings import refuse_other_settings
from fstore.views.timing import Cut
from fstore.views.workers import bound_query
from fstore.windows import WindowJoin, WindowSelect, WindowView, split_select

Supply = Callable[[InputRecord, bool], str | None]
"""Given an input, and whether it is secondary, returns a SELECT to take its place, or None."""


@dataclass(frozen=True)
class Tables:
    """Where the rows of a version's inputs come from. By default, from the sources as they are now."""

    supply: Supply = lambda record, secondary: None
    main: str | None = None
    """The one table whose supplied rows are the new rows. By default, all but the secondary ones are."""
    unread: frozenset[str] = frozenset()
    """The base tables to leave empty, since only the label needs them."""
    dry: bool = False
    """Whether to read nothing: each base table is empty, to be swapped later."""
    online: Callable[[Version], Lookup] | None = None
    """If set, a secondary view with an entity is looked up in the online store."""
    trains_history: bool = True
    """Whether a secondary view gives the rows that it was materialised with, as against being applied."""
    cut: Cut | None = None
    """If set, the sources end at an earlier time."""
    described: Mapping[str, dict[str, str]] = field(default_factory=dict)
    """For a supplied SELECT, its columns, if they are known without asking DuckDB."""


TRAINING, APPLYING, SOURCES = Options(), Options(training=False), Tables()


def bind(version: Version, session: Session, options: Options = TRAINING, tables: Tables = SOURCES) -> BoundView:
    """A version with its stored state, over some rows. Nothing is learned."""
    view = _Planner(session, options, tables).bind(version, options.training, False)
    refuse_other_settings(view, session.database)
    return view


def bind_inputs(
    records: Sequence[InputRecord], session: Session, tables: Tables = SOURCES, frame: pa.Table | None = None
) -> list[BoundInput]:
    """The inputs of a view that is about to be fitted. Each record gets the columns that its table has now.

    `frame` has the new rows, if they are in memory.
    """
    planner = _Planner(session, TRAINING, tables)
    inputs = [planner.input(replace(record, columns={}, collations={}), True, False) for record in records]
    if frame is not None:
        inputs = [replace(x, frame=frame) if x.has_new_rows and not x.record.upstream else x for x in inputs]
    return [replace(input, record=_as_it_is_now(input, session)) for input in inputs]


def _as_it_is_now(input: BoundInput, session: Session) -> InputRecord:
    record, columns = input.record, {name: type for name, type in input.columns.items() if name not in VALIDITY}
    is_duckdbs = record.kind == "table" and (record.source is None or "table" in record.source["options"])
    may_collate = is_duckdbs and record.base_name not in session.names.frames and input.frame is None
    texts = [name for name, type in columns.items() if type == "VARCHAR" and may_collate]
    return replace(record, columns=columns, collations=collations(texts, input.rows.sql, session.database))


def _as_read(table: str, input: BoundInput) -> str:
    names = [identifier(name) for name in input.record.nan_as_null if types.is_float(input.columns.get(name, ""))]
    items = ", ".join(f"CASE WHEN isnan({x}) THEN NULL ELSE {x} END AS {x}" for x in names)
    return f"(SELECT * REPLACE ({items}) FROM {table})" if names else table


def fit_version(
    unfitted: Version,
    inputs: Sequence[BoundInput],
    session: Session,
    kept: Swap = lambda input: None,
    keeps_state: bool = False,
) -> BoundView:
    """Learn a version's state, and make it a draft. `unfitted` needs no columns, calls or inputs.

    `kept` gives the rows of any views beneath it that have been computed already. With `keeps_state` it is a draft
    that has learned from these very values, and only takes the inputs' new records.
    """
    planner = _Planner(session, TRAINING, SOURCES, kept)
    fitted = FittedCalls(lambda: session.registry, unfitted if keeps_state else None)
    query = planner.rewrite(unfitted, inputs, fitted, training=True)
    version = replace(
        unfitted,
        inputs=[input.record for input in inputs],
        columns=query.columns,
        calls=list(fitted.records.values()),
        skipped=fitted.skipped,
        number=None,
    )
    version.definition = unfitted.definition
    planner.remember(version, inputs, query)
    return BoundView(version, query, inputs)


class _Planner:
    def __init__(self, session: Session, options: Options, tables: Tables, kept: Swap = lambda input: None) -> None:
        self.session, self.options, self.tables, self.kept = session, options, tables, kept
        self.bind = cache(self._bind)  # a view that several others read is bound once

    def _bind(self, version: Version, training: bool, secondary: bool) -> BoundView:
        with errors_at(version.definition.statement.place if training else version.ref):
            made = None if training or secondary else version.made_rows
            records = version.applied_inputs if made and self.tables.supply(made, False) else version.inputs
            inputs = [self.input(record, training, secondary) for record in records]
        query = self.session.queries.get(self._key(version, inputs, training))
        if query is None:
            query = self._rewrite_stored(version, inputs, training)
            self.remember(version, inputs, query)
        self.session.database.resources.hold(query.held)
        return BoundView(version, query, inputs)

    def _rewrite_stored(self, version: Version, inputs: Sequence[BoundInput], training: bool) -> ViewQuery:
        fitted = FittedCalls(lambda: self.session.registry, version)
        try:
            query = self.rewrite(version, inputs, fitted, training)
        except Error:  # most likely for a column of the wrong type, which says more
            for input in inputs:
                if isinstance(input.rows, Conformed):
                    input.refuse(version, [name for name in input.faults if name not in input.rows.absent])
            raise
        if list(query.columns) != list(version.columns):
            message = "gives other columns on these rows than it did at fit. Name its columns, and refit."
            raise Error(message).at(version.ref)
        if any(fitted.records[call.key] is not call for call in version.calls):  # it has adopted its plugins' code
            version.calls = list(fitted.records.values())
            with suppress(Error):  # a reader that cannot write leaves that to the first that can
                self.session.catalog.amend_calls(version)
        return query

    def remember(self, version: Version, inputs: Sequence[BoundInput], query: ViewQuery) -> None:
        training = query.context.options.training
        if not (query.context.options.reads_outcomes and query.reads_rows):
            self.session.queries[self._key(version, inputs, training)] = query

    def _key(self, version: Version, inputs: Sequence[BoundInput], training: bool) -> object:
        shape = tuple(
            (
                input.record.kind,
                input.has_new_rows,
                isinstance(input.rows, BoundView),
                bool(input.online),
                *input.columns.items(),
            )
            for input in inputs
        )
        return version.identity, replace(self.options, training=training), shape

    def input(self, record: InputRecord, training: bool, secondary: bool) -> BoundInput:
        tables, secondary = self.tables, secondary or record.secondary
        is_outcome = record.secondary and record.upstream and self.session.versions.pinned(record.upstream).tags.horizon
        if is_outcome and not replace(self.options, training=training).reads_outcomes:
            return BoundInput(record, Conformed(empty(record.columns), record.columns), False, True, is_unread=True)
        query = tables.supply(record, secondary)
        if query is None and record.upstream:
            return self._upstream(record, self.session.versions.pinned(record.upstream), training, secondary)
        is_new = query is not None and not secondary and tables.main in (None, record.base_name)
        is_unread = not secondary and record.base_name in tables.unread
        if tables.dry or is_unread:
            rows = Conformed(empty(record.columns), record.columns)
            return BoundInput(record, rows, is_new and not is_unread, secondary, is_unread=is_unread)
        query, database = query or current_rows(record, self.session), self.session.database
        rows = collated(
            conform(query, record.columns or None, database, tables.described.get(query)), record.collations
        )
        input = BoundInput(record, rows, is_new, secondary)
        return tables.cut.of(input) if tables.cut else input

    def _upstream(self, record: InputRecord, version: Version, training: bool, secondary: bool) -> BoundInput:
        if secondary and self.tables.online and version.tags.is_served:
            refusal = literal(f"the online store gives {version.ref} by key only, and this view reads it whole.")
            rows = Conformed(f"SELECT * FROM ({nulls(version.columns)}) WHERE error({refusal})", version.columns)
            return BoundInput(record, rows, False, secondary, self.tables.online(version))
        # A secondary view is history: it stays as it was materialised, whatever rows are supplied.
        view = self.bind(version, training or (secondary and self.tables.trains_history), secondary)
        if record.secondary:
            view = view.as_joined
        if record.secondary and not (self.tables.dry or self.options.portable):  # another database has no past
            own = [leaf for leaf in view.leaves() if self.tables.supply(leaf.record, True) is None]
            if versions := rows_by_time(view, record, own, self.session, self.tables.cut):
                return BoundInput(record, Conformed(versions, view.columns | VALIDITY), False, secondary)
        return BoundInput(record, view, any(input.has_new_rows for input in view.inputs), secondary)

    @without_collecting()
    def rewrite(self, version: Version, inputs: Sequence[BoundInput], fitted: FittedCalls, training: bool) -> ViewQuery:
        database, definition = self.session.database, version.definition
        with database.resources.holding() as held, errors_at(definition.statement.place):
            context = self._context(version, inputs, fitted, training)
            no_rows = inputs_clause(inputs, lambda input: empty(input.columns))
            scope = Scope(database, inputs_clause(inputs, self.kept) if training else no_rows, no_rows)
            if training and self.session.workers:
                scope = replace(scope, divide=partial(self._divided, version, inputs, context))
            relation, select = self._rewritten(version, inputs, context, scope)
            sql, origins, copies = relation.sql, dict(relation.origins), relation.copies
            if not select and (names := definition.columns):
                before = [name.lower() for name, _ in scope.describe(sql)]
                after = [*map(str.lower, names), *before[len(names) :]]
                origins = {new: origins[old] for old, new in zip(before, after, strict=False) if old in origins}
                copies = copies and copies.renamed()
                sql = f"SELECT * FROM ({sql}) AS renamed({', '.join(map(identifier, names))})"
            same = None if training or select else self._trained_alike(version, inputs, sql, context)
            projection = None if same or select or definition.columns or self.options.traced else relation.projection
            steps = projection.plan(database) if projection else None
            if same:
                columns = same.columns
            elif projection and steps:
                columns = {name: term.type for name, term in zip(projection.outputs, steps.outputs, strict=True)}
            else:
                columns = dict(database.describe(under(no_rows or "WITH __fe_none AS (SELECT 1)", sql)))
            query = ViewQuery(sql, columns, origins, copies, [input.columns for input in inputs], context, scope, held)
            query.same_as, query.projected = same, same.projected if same else steps
            if select:
                windows = WindowView(select, version.tags, columns, scope.without_rows(sql), database)
                events = replace(query, origins={}, copies=None, windows=windows)
                sql, linked = windows.snapshot(f"({sql})"), LRUCache[object, Plan](4)
                query = replace(events, sql=sql, columns=windows.columns, linked=linked, events=events)
        database.resources.hold(held)
        return query

    def _divided(self, version: Version, inputs: Sequence[BoundInput], context: Context, sql: str) -> Shares | None:
        """The rows that a call learns from."""
        workers = self.session.workers
        return workers.rows_of(bound_query(sql, version, inputs, context)) if workers else None

    def _trained_alike(
        self, version: Version, inputs: Sequence[BoundInput], sql: str, context: Context
    ) -> ViewQuery | None:
        """The version's query in training, if that is known and has this very SQL. Wide SQL is slow to bind."""
        if context.options.traced or context.results.table_calls:  # their plans name the calls of one rewrite
            return None
        own_rows = [replace(input, has_new_rows=False) for input in inputs]
        trained = self.session.queries.get(self._key(version, own_rows, training=True))
        return trained if trained and trained.sql == sql else None

    def _rewritten(
        self, version: Version, inputs: Sequence[BoundInput], context: Context, scope: Scope
    ) -> tuple[Relation, WindowSelect | None]:
        """The view's query, or a window view's events and the rest of its SELECT."""
        definition, outliner, rewriter = version.definition, Outliner(), Rewriter(context)
        tables = qualified_names([input.record for input in inputs])

        def prepared(nodes: list[Node]) -> list[Node]:
            nodes = with_values(without_schemas(nodes, tables), definition.tags.params)
            return with_pinned(nodes, version, self.session)

        if (context.options.training or context.options.own_rows) and not version.all_rows:
            condition = outliner.expression(prepared(definition.condition("fit_where")))
            context.fit_where = rewriter.condition(condition, scope)
        if context.options.training:
            context.drop_training = outliner.expression(prepared(definition.condition("drop_training")))
        query, select = outliner.query(prepared(definition.body)), None

        def names_of(part: Query) -> list[str]:
            apart = Rewriter(replace(context, results=Results(said=context.results.said)))
            return [name for name, _ in scope.describe(apart.query(part, scope).sql)]

        if version.tags.windows:
            finder, operator = (
                CallFinder(context.is_macro, context.database.is_aggregate),
                context.fitted_calls.operator,
            )
            select = split_select(query, version.tags, definition.columns, finder, names_of, operator)
        return rewriter.query(select.events if select else query, scope, outermost=True), select

    def _context(self, version: Version, inputs: Sequence[BoundInput], fitted: FittedCalls, training: bool) -> Context:
        results = Results()
        relations = {
            input_key(input.record.written, input.record.secondary): replace(
                self._relation(_as_read(input_name(at), input), input, results),
                input=None if VALID_TO in input.columns or input.record.nan_as_null else (at, input.columns),
                frame=None if input.record.nan_as_null else input.frame,
            )
            for at, input in enumerate(inputs)
        }
        upstreams = [input.rows if isinstance(input.rows, BoundView) else None for input in inputs]
        labels = {label for view in upstreams if view for label in view.query.context.labels}

        def resolve(ref: TableRef, scope: Scope) -> Relation | None:
            return relations.get(input_key(ref.name if ref.kind == "operator" else written(ref.nodes), ref.secondary))

        def upstream(step: Step) -> Step:
            view = upstreams[step.input]
            return view.plan.root if view else step

        return Context(
            self.session.database,
            fitted,
            resolve,
            version.macros.__contains__,
            self.session.root,
            replace(self.options, training=training),
            results,
            view=version.definition.name,
            line=version.definition.statement.line,
            tags=version.tags,
            labels=frozenset(labels | ({version.tags.label.lower()} if version.tags.label else set())),
            waits=[wait for view in upstreams if view for wait in view.waits()],
            upstream=upstream,
        )

    def _relation(self, name: str, input: BoundInput, results: Results) -> Relation:
        session, view = self.session, input.rows
        if not input.record.upstream:
            copies = session.names.copies.get(input.record.name.lower())
            return Relation(name, has_new_rows=input.has_new_rows, copies=copies)
        if not isinstance(view, BoundView):  # its rows are supplied, and what it learned still counts
            version = session.versions.pinned(input.record.upstream)
            view = _Planner(session, self.options, Tables(dry=True)).bind(version, False, False)
        versions = name if VALID_TO in input.columns else None
        table = present_rows(name) if versions else name
        relation, given = as_relation(view, table, session), as_view(view.version, session, input.online)
        given = replace(given, has_trailing_window=view.has_trailing_window)
        if (windows := view.query.windows) and input.record.secondary and not input.online:
            join = WindowJoin(
                windows, name, session.database, results.plain_forms, self.options.portable, bool(versions)
            )

            def end(named: str | None, events: BoundView = view) -> str:
                results.reads_rows |= named is None or any(leaf.cut_at for leaf in events.leaves())
                return end_of_data(events, named)

            given = given if input.is_unread else replace(given, windows=join, end_of_data=end)
            return Relation(f"({windows.snapshot(table)})", view=given, columns=windows.columns)
        return replace(relation, has_new_rows=input.has_new_rows, view=replace(given, versions=versions))
