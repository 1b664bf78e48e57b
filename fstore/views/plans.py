"""A version as SQL over its inputs, for the sources' own rows or for new ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from fstore.api.copies import Copies
from fstore.api.errors import Error
from fstore.api.quoting import identifier, literal
from fstore.api.tables import Fitted, Lookup, View
from fstore.catalog import InputRecord, Version
from fstore.engine.context import Context
from fstore.engine.database import errors_at
from fstore.engine.fits import Fit, Ledger, Origin, revived, stored_operator
from fstore.engine.rewriter import Rewriter
from fstore.engine.scope import Relation, Scope, under
from fstore.engine.spans import Span
from fstore.frontend.outline import Outliner, TableRef
from fstore.frontend.statements import Definition
from fstore.frontend.tokens import Node, written
from fstore.views.conform import Conformed, conform, empty, nulls
from fstore.views.inputs import current_rows, input_key
from fstore.views.macros import with_pinned
from fstore.views.session import Session

Supply = Callable[[InputRecord, bool], str | None]
"""Given an input, and whether it is read beside the rows, returns a SELECT to take its place, or None."""


@dataclass(frozen=True)
class Plan:
    """A view's SQL, which reads its inputs from CTEs."""

    body: str
    columns: dict[str, str]
    origins: dict[str, Origin]
    context: Context
    copies: Copies | None = None

    @property
    def fits(self) -> list[Fit]:
        return self.context.fits


@dataclass(frozen=True)
class BoundInput:
    record: InputRecord
    rows: Conformed | Bound
    fed: bool
    """Whether supplied rows flow through it, other than beside the rows."""
    side: bool = False
    online: Lookup | None = None

    @property
    def columns(self) -> dict[str, str]:
        return self.rows.plan.columns if isinstance(self.rows, Bound) else self.rows.columns

    def refuse(self, version: Version, needed: Sequence[str]) -> None:
        """Raise if any of these columns is absent or unusable."""
        faults = self.rows.faults if isinstance(self.rows, Conformed) else {}
        if found := [faults[name] for name in needed if name in faults]:
            more = f" And {len(found) - 5:,} more like it." if len(found) > 5 else ""
            where, remedy = ("the new rows", "") if self.fed else (self.record.name, " Mend it, or refit the view.")
            raise Error(f"cannot use {where}: {' '.join(found[:5])}{more}{remedy}").at(version.ref)


@dataclass(frozen=True)
class Bound:
    """A version with rows for each of its inputs."""

    version: Version
    plan: Plan
    inputs: Sequence[BoundInput]

    @property
    def sql(self) -> str:
        return self.over(self.plan.body)

    def over(self, query: str, swap: Callable[[BoundInput], str | None] = lambda _: None) -> str:
        """Make a statement of a query that reads this version's inputs. `swap` may give other SQL for any of them."""
        return under(inputs_clause(self.inputs, swap), query)

    def tree(self) -> Iterator[Bound]:
        """This one and those of the views beneath it."""
        yield self
        for input in self.inputs:
            if isinstance(input.rows, Bound):
                yield from input.rows.tree()

    def leaves(self) -> list[BoundInput]:
        """The base tables, and the views that were replaced."""
        return [input for bound in self.tree() for input in bound.inputs if isinstance(input.rows, Conformed)]

    @property
    def drops_rows(self) -> bool:
        return any(bound.plan.context.drops_rows for bound in self.tree())

    def spans(self) -> list[Span]:
        """Where one supplied row's result depends on the others."""
        return [span for bound in self.tree() for find in bound.plan.context.spans for span in find()]

    def relation(self, sql: str, session: Session, fed: bool = False, online: Lookup | None = None) -> Relation:
        """This version as a table of another query."""
        beneath = {name for bound in self.tree() for name in bound.plan.context.tagged}
        tagged = frozenset(name.lower() for name in self.plan.columns if name.lower() in beneath)
        return Relation(
            sql, self.plan.origins, tagged, fed, as_view(self.version, session, online), copies=self.plan.copies
        )


def as_view(version: Version, session: Session, online: Lookup | None = None) -> View:
    return View(version.view, version.tags, _LazyCalls(version, session), online)


class _LazyCalls(Sequence[Fitted]):
    def __init__(self, version: Version, session: Session) -> None:
        self._records, self._session = version.calls, session

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> Fitted:  # type: ignore[override]
        record = self._records[index]
        operator = stored_operator(record, self._session.registry)
        return Fitted(operator, tuple(record.inputs), revived(record, operator, record.state))


def inputs_clause(inputs: Sequence[BoundInput], swap: Callable[[BoundInput], str | None] = lambda _: None) -> str:
    def rows(input: BoundInput) -> str:
        own = input.rows
        return swap(input) or (own.over(own.plan.body, swap) if isinstance(own, Bound) else own.sql)

    ctes = (f"__fe_input_{index} AS NOT MATERIALIZED ({rows(input)})" for index, input in enumerate(inputs))
    return f"WITH {', '.join(ctes)}" if inputs else ""


@dataclass(frozen=True)
class Planner:
    """Binds versions to rows. No state is learned here."""

    session: Session
    supply: Supply = lambda record, side: None
    dry: bool = False
    """Whether to read nothing: each base table is empty, to be swapped later."""
    portable: bool = False
    temporary: bool = False
    """Whether pinned macros must be TEMP, as on a user's own database file."""
    own_rows: bool = False
    """Whether the supplied rows are those that were learned from: each is kept, and gets its out-of-fold values."""
    online: Callable[[Version], Lookup] | None = None
    """If set, a view with an entity that is read beside the rows is looked up in the online store."""
    remote: bool = False

    def bind(self, version: Version, training: bool, side: bool = False) -> Bound:
        with errors_at(version.definition.statement.place if training else version.ref):
            inputs = [self.input(record, training, side) for record in version.inputs]
        plan = self.session.cache.get(self._key(version, inputs, training))
        if plan is None:
            ledger = Ledger(lambda: self.session.registry, version.calls)
            try:
                plan = self.compile(version.definition, version.macros, inputs, ledger, training, version.all_rows)
            except Error:  # most likely for a column of the wrong type, which says more
                for input in inputs:
                    if isinstance(input.rows, Conformed):
                        input.refuse(version, [name for name in input.rows.faults if name not in input.rows.absent])
                raise
            if list(plan.columns) != list(version.columns):
                raise Error("gives other columns on these rows than it did at fit. Name its columns, and refit.").at(
                    version.ref
                )
            self.remember(version, inputs, plan)
        return Bound(version, plan, inputs)

    def remember(self, version: Version, inputs: Sequence[BoundInput], plan: Plan) -> None:
        if not (plan.context.training and plan.context.reads_rows):
            self.session.cache[self._key(version, inputs, plan.context.training)] = plan

    def _key(self, version: Version, inputs: Sequence[BoundInput], training: bool) -> object:
        shape = tuple((i.fed, isinstance(i.rows, Bound), bool(i.online), tuple(i.columns.items())) for i in inputs)
        return "plan", version.identity, training, self.portable, self.own_rows, self.remote, shape

    def input(self, record: InputRecord, training: bool, side: bool = False) -> BoundInput:
        side = side or record.side
        query = self.supply(record, side)
        if query is None and record.upstream:
            pinned = self.session.pinned(record.upstream)
            if side and self.online and pinned.tags.entity:
                refusal = literal(f"the online store gives {pinned.ref} by key only, and this view reads it whole.")
                rows = f"SELECT * FROM ({nulls(pinned.columns)}) WHERE error({refusal})"
                return BoundInput(record, Conformed(rows, pinned.columns), False, side, self.online(pinned))
            # What is read beside the rows is history: it stays as it was materialised, whatever rows are supplied.
            bound = self.bind(pinned, training or side, side)
            return BoundInput(record, bound, any(input.fed for input in bound.inputs), side)
        fed = query is not None and not side
        if self.dry:
            return BoundInput(record, Conformed(empty(record.columns), record.columns), fed, side)
        query = query or current_rows(record, self.session)
        database = self.session.database
        return BoundInput(record, conform(query, record.columns or dict(database.describe(query)), database), fed, side)

    def compile(
        self,
        definition: Definition,
        macros: dict[str, str],
        inputs: Sequence[BoundInput],
        ledger: Ledger,
        training: bool,
        all_rows: bool,
    ) -> Plan:
        session, outliner = self.session, Outliner()
        relations = {}
        for index, input in enumerate(inputs):
            name, rows = f"__fe_input_{index}", input.rows
            relation = rows.relation(name, session, input.fed) if isinstance(rows, Bound) else self._leaf(name, input)
            relations[input_key(input.record.written, input.record.side)] = relation

        def resolve(ref: TableRef, scope: Scope) -> Relation | None:
            return relations.get(input_key(written(ref.nodes), ref.side))

        def pinned(nodes: list[Node]) -> list[Node]:
            return with_pinned(nodes, macros, session, self.temporary)

        statement = definition.statement
        context = Context(
            session.database,
            ledger,
            resolve,
            macros.__contains__,
            definition.name,
            statement.line,
            definition.tags,
            training=training,
            own_rows=self.own_rows,
            root=session.root,
            portable=self.portable,
            remote=self.remote,
        )
        scope = Scope(session.database, inputs_clause(inputs, lambda input: None if training else empty(input.columns)))
        rewriter = Rewriter(context)
        with errors_at(statement.place):
            if (training or self.own_rows) and not all_rows:
                context.fit_where = rewriter.condition(
                    outliner.expression(pinned(definition.condition("fit_where"))), scope
                )
            if training:
                context.drop_training = outliner.expression(pinned(definition.condition("drop_training")))
            relation = rewriter.query(outliner.query(pinned(definition.body)), scope, outermost=True)
            body, origins, copies = relation.sql, dict(relation.origins), relation.copies
            if names := definition.columns:
                copies = copies and copies.renamed()
                before = [name.lower() for name, _ in scope.describe(body)]
                after = [*map(str.lower, names), *before[len(names) :]]
                origins = {new: origins[old] for old, new in zip(before, after, strict=False) if old in origins}
                body = f"SELECT * FROM ({body}) AS renamed({', '.join(map(identifier, names))})"
            columns = dict(session.database.describe(under(scope.inputs or "WITH __fe_none AS (SELECT 1)", body)))
        return Plan(body, columns, origins, context, copies)

    def _leaf(self, name: str, input: BoundInput) -> Relation:
        if not input.record.upstream:
            return Relation(name, fed=input.fed, copies=self.session.copies.get(input.record.name.lower()))
        replaced = replace(self, supply=lambda record, side: None, dry=True, online=None).bind(
            self.session.pinned(input.record.upstream), False
        )
        return replaced.relation(name, self.session, input.fed, input.online)
