"""A version bound to rows for each of its inputs: the statement that gives its rows, and its plan."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import pyarrow as pa
from cachetools import LRUCache

from fstore.api.copies import Copies
from fstore.api.errors import Error
from fstore.api.quoting import identifier
from fstore.api.tables import Lookup
from fstore.engine.context import Context
from fstore.engine.fits import Fit, Origin
from fstore.engine.render import functions_in
from fstore.engine.resources import Held
from fstore.engine.scope import Scope, under
from fstore.plan import Plan, RowFlow, Step, read_view, with_fits
from fstore.plan.markers import input_name
from fstore.plan.outcomes import horizons_passed, outcomes_in
from fstore.state.catalog import InputRecord, Version
from fstore.views.conform import Conformed
from fstore.windows import WindowView

Swap = Callable[["BoundInput"], str | None]
"""Gives other SQL for an input, or None."""
_MOST_COPIES = 2
"""A view that would be computed more often than this in one statement is computed once, and its rows are kept."""


@dataclass(eq=False)
class ViewQuery:
    """A view's SQL with its operators written out. It reads its inputs from CTEs, so it serves for any rows."""

    sql: str
    columns: dict[str, str]
    origins: dict[str, Origin]
    copies: Copies | None
    input_columns: list[dict[str, str]]
    context: Context
    scope: Scope
    held: Held
    """The functions and tables that the SQL needs."""
    linked: LRUCache[object, Plan] = field(default_factory=lambda: LRUCache(4))
    """Its plan joined to those of the views beneath it, for each way in which they were bound."""
    windows: WindowView | None = None
    events: ViewQuery | None = None
    """For a view with `@window`: the query of its events, from which `sql` makes each key's latest values."""
    same_as: ViewQuery | None = None
    """The query that was fitted, if applying gave just the same SQL. Its plan is then not read a second time."""
    projected: Step | None = None
    """The steps of a wide SELECT of plain arithmetic, which were made without reading all its SQL."""

    @property
    def reads_rows(self) -> bool:
        return self.context.results.reads_rows

    @cached_property
    def plan(self) -> Plan:
        """The plan of this view alone. Its inputs are numbered as the version's are."""
        if self.same_as:
            return self.same_as.plan
        if self.projected:
            return Plan(self.projected, self.columns, self._batch_functions())
        context, results = self.context, self.context.results
        query = context.for_planning(self.sql, self.scope)
        root = read_view(query, context.database.connection, results.table_calls, self.input_columns, self.columns)
        root = with_fits(root, results.fits) if context.options.traced else root
        return Plan(root, self.columns, self._batch_functions())

    def _batch_functions(self) -> dict[str, str]:
        """The Python functions of the operators that say that they read other rows, which no plan can show."""
        found: dict[str, str] = {}
        for fit in self.context.results.fits:
            if fit.operator.spans_rows:
                outputs = [output.value for output in fit.outputs]
                found |= dict.fromkeys(functions_in(outputs) - functions_in(fit.inputs), fit.operator.name)
        return found


@dataclass(frozen=True, eq=False)
class BoundInput:
    record: InputRecord
    rows: Conformed | BoundView
    has_new_rows: bool
    """Whether the rows given at apply flow through it."""
    secondary: bool = False
    online: Lookup | None = None
    is_unread: bool = False
    """Whether it is left empty, since only the label needs it."""
    is_swapped: bool = False
    """Whether its rows stand in for others, as when they are only the changed ones of a table."""
    frame: pa.Table | None = None
    """Some or all of its columns, if they are in memory just as DuckDB would give them."""
    cut_at: str | None = None
    """SQL for a time, if its rows from then on are left out."""

    @property
    def columns(self) -> dict[str, str]:
        return self.rows.columns

    @property
    def faults(self) -> dict[str, str]:
        return self.rows.faults if isinstance(self.rows, Conformed) else {}

    def refuse(self, version: Version, needed: Sequence[str]) -> None:
        """Raise if any of these columns is absent or unusable."""
        if not (found := [self.faults[name] for name in needed if name in self.faults]):
            return
        more = f" And {len(found) - 5:,} more like it." if len(found) > 5 else ""
        problems = " ".join(found[:5]) + more
        if self.has_new_rows:
            raise Error(f"cannot use the new rows: {problems}").at(version.ref)
        raise Error(f"cannot use {self.record.name}: {problems} Mend it, or refit the view.").at(version.ref)


@dataclass(frozen=True, eq=False)
class BoundView:
    version: Version
    query: ViewQuery
    inputs: Sequence[BoundInput]
    blanked: tuple[str, ...] = ()
    """The outputs that come out NULL, since what they are made from is not there."""
    by_own_types: str | None = None
    """The statement to run, if the rows of a leaf need different types. See `row_types`."""
    chosen: str = ""
    """A clause that picks the new rows out of the result, if rows from the past were added to them."""
    alone: BoundView | None = None
    """If so, the view on the new rows alone."""

    @property
    def columns(self) -> dict[str, str]:
        return self.query.columns

    @property
    def origins(self) -> dict[str, Origin]:
        return self.query.origins

    @property
    def fits(self) -> list[Fit]:
        return self.query.context.results.fits

    @property
    def training(self) -> bool:
        return self.query.context.options.training

    @cached_property
    def events(self) -> BoundView:
        """A window view's events in the place of its rows: their key, their times and the aggregates' arguments."""
        assert self.query.events is not None
        return BoundView(self.version, self.query.events, self.inputs)

    @property
    def as_joined(self) -> BoundView:
        """What a table operator reads of it: a window view's events, or any other's rows."""
        return self.events if self.query.events else self

    def tagged(self) -> set[str]:
        """In lower case, the columns that it or a view beneath it has tagged."""
        return {name for inner in self.tree() for name in inner.query.context.tagged}

    def driving_tables(self) -> set[str]:
        """The base tables whose rows its rows follow."""
        leaves = self.leaves()
        return {leaves[at].record.base_name for at in self.plan.driving_inputs()}

    def newest_event(self) -> int | None:
        """For a window view: the time, in ticks, at which its newest event was known."""
        assert self.query.windows is not None
        [(newest,)] = self.query.context.database.rows(self.query.windows.newest(f"({self.events.sql})"))
        return None if newest is None else int(newest)

    def at_time(self, ticks: int | None) -> BoundView:
        """A window view's rows at a time, as an ordinary view in which no key depends on another."""
        windows, events = self.query.windows, self.query.events
        assert windows is not None
        assert events is not None
        sql = windows.snapshot(f"({events.sql})", ticks or 0)
        return replace(self, query=replace(self.query, sql=sql, linked=LRUCache(4), windows=None, events=None))

    def at_fixed_time(self) -> BoundView:
        """The view itself, or a window view at the time of its newest event."""
        return self.at_time(self.newest_event()) if self.query.events else self

    def swapped(self, swap: Swap) -> BoundView:
        """The same view with other rows for some inputs, at any depth. Those become leaves."""

        @cache
        def of_view(view: BoundView) -> BoundView:
            return replace(view, inputs=list(map(of_input, view.inputs)), by_own_types=None)

        def of_input(input: BoundInput) -> BoundInput:
            if rows := swap(input):
                return replace(input, rows=Conformed(rows, input.columns), is_swapped=True)
            return replace(input, rows=of_view(input.rows)) if isinstance(input.rows, BoundView) else input

        return of_view(self)

    def with_new_rows(self, change: Callable[[BoundInput], Conformed]) -> BoundView:
        """The same view with other rows for each leaf that has new ones."""

        @cache
        def of_view(view: BoundView) -> BoundView:
            return replace(view, inputs=[of_input(input) if input.has_new_rows else input for input in view.inputs])

        def of_input(input: BoundInput) -> BoundInput:
            return replace(input, rows=of_view(input.rows) if isinstance(input.rows, BoundView) else change(input))

        return of_view(self)

    def has_trailing_window(self) -> bool:
        """Whether it has an SQL window with `RANGE ... PRECEDING` over its `@timestamp`."""
        if self.query.windows or not self.version.tags.timestamp:
            return False
        plan = self.plan
        timestamp = plan.origins_of([self.version.tags.timestamp])
        return any(
            plan.origins.of_term(step, part) in timestamp
            for step, places in plan.live(self.version.features).items()
            for term in (step.outputs[at] for at in places)
            if term.frame and term.frame.start == "EXPR_PRECEDING_RANGE"
            for part in term.order[0].term.walk()
        )

    @property
    def body(self) -> str:
        """Its SELECT, which reads the inputs from CTEs."""
        values = {name: f"CAST(NULL AS {self.columns[name]})" for name in self.blanked} or self._awaited_label
        items = ", ".join(f"{value} AS {identifier(name)}" for name, value in values.items())
        body = f"SELECT * REPLACE ({items}) FROM ({self.query.sql})" if items else self.query.sql
        return f"SELECT __fe_all.* FROM ({body}) AS __fe_all {self.chosen}" if self.chosen else body

    def waits(self) -> list[str]:
        """For each view with `@horizon` here or beneath, the interval after which its outcome is known."""
        return [*self.query.context.waits, *filter(None, [self.version.tags.longest_wait])]

    @cached_property
    def _awaited_label(self) -> dict[str, str]:
        """The label as NULL until its horizon has passed, which `coalesce` and its like would hide."""
        label = self.version.label
        if not (label and self.query.context.options.reads_outcomes and self.query.context.waits):
            return {}
        passed = horizons_passed(self.plan, label)
        return {label: f"CASE WHEN {passed} THEN {identifier(label)} END"} if passed else {}

    @property
    def sql(self) -> str:
        return self.by_own_types or self.over(self.body)

    def over(self, query: str, swap: Swap = lambda input: None) -> str:
        """Make a statement of a query that reads this version's inputs."""
        return under(inputs_clause(self.inputs, swap), query)

    def tree(self) -> list[BoundView]:
        """This one and those of the views beneath it, each once."""
        return [self, *reversed(_views_beneath(self.inputs, lambda input: None))]

    def leaves(self) -> list[BoundInput]:
        """The base tables, and the views that were replaced. These are the inputs of `plan`, in order."""
        return [input for view in self.tree() for input in view.inputs if isinstance(input.rows, Conformed)]

    @cached_property
    def plan(self) -> Plan:
        """The plan of this view and those beneath it."""
        tree = self.tree()
        places = {view: at for at, view in enumerate(tree)}
        links = (
            tuple(places[i.rows] if isinstance(i.rows, BoundView) else str(i.is_unread) for i in view.inputs)
            for view in tree
        )
        key = (*(view.query for view in tree[1:]), *links)  # with its own query in it, that would be freed late
        if (plan := self.query.linked.get(key)) is None:
            plan = self.query.linked[key] = self._linked(tree)
        return plan

    def _linked(self, tree: list[BoundView]) -> Plan:
        numbers = {leaf: at for at, leaf in enumerate(self.leaves())}
        roots: dict[BoundView, Step] = {}
        for view in reversed(tree):

            def filled(step: Step, inputs: Sequence[BoundInput] = view.inputs) -> Step:
                input = inputs[step.input]
                if isinstance(input.rows, BoundView):
                    return roots[input.rows]
                return Step("empty_result" if input.is_unread else "input", (), step.outputs, input=numbers[input])

            roots[view] = view.query.plan.root.with_inputs(filled)
        functions = {name: by for view in tree for name, by in view.query.plan.batch_functions.items()}
        entities = {roots[view]: view.query.plan.places(view.version.tags.entity) for view in tree}
        return Plan(roots[self], self.columns, functions, entities)

    def needed(self, outputs: Iterable[str] | None = None) -> list[list[str]]:
        """For each of `leaves()`, the columns on which the outputs depend. By default, those that must be right."""
        if outputs is None:
            outputs = self.columns if self.training or self.query.windows else self.version.features
        needed = self.plan.needed(outputs)
        return [[name for name in leaf.columns if (at, name) in needed] for at, leaf in enumerate(self.leaves())]

    def lacking(self, absent: Collection[tuple[int, str]]) -> BoundView:
        """The view with NULL for a label or kept column that is made from these columns, or from an unread table."""
        unread = {at for at, leaf in enumerate(self.leaves()) if leaf.is_unread}
        blanked = list(self.blanked)
        for name in self.columns:
            if name not in blanked and not self.version.tags.is_feature(name):
                tables, columns = self.plan.value_sources([name])
                if tables & unread or not columns.isdisjoint(absent) or (unread and outcomes_in(self.plan, name)):
                    blanked.append(name)
        return replace(self, blanked=tuple(blanked))

    @property
    def new_leaves(self) -> list[int]:
        """The places in `leaves()` of the rows given at apply."""
        return [at for at, leaf in enumerate(self.leaves()) if leaf.has_new_rows]

    def flow(self, outputs: Iterable[str] | None = None) -> RowFlow:
        """What becomes of the rows given at apply."""
        outputs = [name for name in (self.columns if outputs is None else outputs) if name not in self.blanked]
        return self.plan.rows(self.new_leaves, outputs) or RowFlow(filtered=True, regrouped_by="the view")


def inputs_clause(inputs: Sequence[BoundInput], swap: Swap = lambda input: None) -> str:
    """The WITH clause that defines a view's inputs. A view that several others read is written once."""
    swapped: dict[BoundInput, str | None] = {}

    def swap_once(input: BoundInput) -> str | None:
        if input not in swapped:
            swapped[input] = swap(input)
        return swapped[input]

    names: dict[BoundView, str] = {}

    def rows(input: BoundInput) -> str:
        if other := swap_once(input):
            return other
        if isinstance(input.rows, Conformed):
            return input.rows.sql
        return f"FROM {names[input.rows]}" if input.rows in names else statement(input.rows)

    def ctes(inputs: Sequence[BoundInput]) -> list[str]:
        return [f"{input_name(at)} AS NOT MATERIALIZED ({rows(input)})" for at, input in enumerate(inputs)]

    def statement(view: BoundView) -> str:
        return under(_with(ctes(view.inputs)), view.body)

    shared = []
    for view, is_kept in shared_views(inputs, swap_once).items():
        sql, names[view] = statement(view), f"__fe_view_{len(names)}"
        shared.append(f"{names[view]} AS {'MATERIALIZED' if is_kept else 'NOT MATERIALIZED'} ({sql})")
    return _with([*shared, *ctes(inputs)])


def _with(ctes: Sequence[str]) -> str:
    return f"WITH {', '.join(ctes)}" if ctes else ""


def _upstreams(inputs: Sequence[BoundInput], swap: Swap) -> list[BoundView]:
    return [input.rows for input in inputs if isinstance(input.rows, BoundView) and not swap(input)]


def _views_beneath(inputs: Sequence[BoundInput], swap: Swap) -> list[BoundView]:
    """Each once, and after those that it reads."""
    found: dict[BoundView, None] = {}

    def visit(inputs: Sequence[BoundInput]) -> None:
        for view in reversed(_upstreams(inputs, swap)):
            if view not in found:
                visit(view.inputs)
                found[view] = None

    visit(inputs)
    return list(found)


def shared_views(inputs: Sequence[BoundInput], swap: Swap) -> dict[BoundView, bool]:
    """The views that are read more than once, each after those that it reads, and whether to keep its rows."""
    views = _views_beneath(inputs, swap)
    readers, copies = Counter(_upstreams(inputs, swap)), Counter(_upstreams(inputs, swap))
    for view in reversed(views):
        for upstream in _upstreams(view.inputs, swap):
            readers[upstream] += 1
            copies[upstream] += 1 if copies[view] > _MOST_COPIES else copies[view]
    return {view: copies[view] > _MOST_COPIES for view in views if readers[view] > 1}
