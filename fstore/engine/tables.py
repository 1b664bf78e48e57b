"""Table operators' calls."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa

from fstore.api.call import Call, ColumnRef
from fstore.api.columns import Rows
from fstore.api.copies import merged
from fstore.api.errors import Error
from fstore.api.expression import Expression, present, sql
from fstore.api.operators import TableOperator
from fstore.api.tables import Table
from fstore.engine import parameters
from fstore.engine.context import Context
from fstore.engine.fits import Fit, operator_errors
from fstore.engine.render import plain_sql, rebuilt
from fstore.engine.scans import Condition, LearningRows, Scans
from fstore.engine.scope import Relation, Scope, Site
from fstore.engine.spans import Span
from fstore.frontend.calls import call_place
from fstore.frontend.expressions import reference
from fstore.frontend.outline import Argument, TableRef
from fstore.frontend.tokens import Node, first, text, written


class TableArgument(Table):
    def __init__(self, relation: Relation, scope: Scope, context: Context, call: Call) -> None:
        self.sql = f"(SELECT * FROM {relation.sql})"
        self.columns = dict(scope.database.describe(scope.whole(f"FROM {self.sql}")))
        self.call, self.view, self.made_by = call, relation.view, relation.made_by
        self.tagged = context.tagged | relation.tagged
        self.site = Site(scope, lambda items: f"SELECT {', '.join(items)} FROM {self.sql}")
        self._scope, self._context = scope, context
        self.was_read = False

    @property
    def rows(self) -> Rows:
        self.was_read = True
        return self._rows

    @cached_property
    def _rows(self) -> Rows:
        fit_where = self._context.fit_where
        condition = Condition(self.call.learned, f"@fit_where {written(fit_where)}") if fit_where else Condition()
        return LearningRows(Scans(self.site).scan(condition))

    def query(self, sql: str) -> pa.Table:
        self.was_read = True
        return self._scope.database.arrow(self._scope.whole(sql))

    def describe(self, sql: str) -> dict[str, str]:
        return dict(self._scope.describe(sql))

    def render(self, value: Expression) -> str:
        return self._context.inline(rebuilt(value, plain_sql, {}) if self._context.portable else value)

    def stage(self, rows: pa.Table) -> str:
        if self._context.portable:
            raise Error("makes rows in Python and has no SQL form.")
        return self._scope.database.stage(rows)

    def parameter(self, nodes: list[Node]) -> ColumnRef:
        if len(nodes) == 1 and (name := reference(nodes)):
            return self.ref(name)
        leaf = Expression((text(nodes),), "leaf")
        return ColumnRef(present(leaf, self.site.types([leaf])[0]), written(nodes), self.call, f"({text(nodes)})")


def table_operator(ref: TableRef, context: Context) -> Any:
    """The class of the operator that a call in FROM names."""
    operator = context.ledger.operator(ref.name)
    if not issubclass(operator, TableOperator):
        raise Error(f"works on columns, so it goes in the select list: SELECT {ref.name}(x) FROM my_table.")
    if operator.is_report and context.view:
        raise Error("is a report, so it cannot be part of a feature view. Query it directly, or use CREATE TEMP VIEW.")
    least, most = operator.tables
    if not least <= len(ref.tables) <= (most or len(ref.tables)):
        wanted = f"{least} table{'s' * (least != 1)}" + ("" if most == least else " or more")
        raise Error(f"takes {wanted}, and is given {len(ref.tables)}. Write parameters as name := value.")
    return operator


def apply_table_operator(
    ref: TableRef, operator: Any, given: Sequence[Relation], named: Sequence[Argument], scope: Scope, context: Context
) -> Relation:
    learned = sql("coalesce({}, false)", Expression((text(context.fit_where),), "leaf"), type="BOOLEAN")
    more: dict[str, Any] = {"learned": learned} if context.fit_where else {}
    call = context.call(call_place(ref.nodes), copies=merged(relation.copies for relation in given), **more)
    table, *others = (TableArgument(relation, scope, context, call) for relation in given)
    table.others = others
    key, ledger = context.key(first(ref.nodes)), context.ledger
    constants = ledger.constants(key) or parameters.constants(operator, named, context.database)
    fit = Fit(f"{key}#0", parameters.build(operator, constants, named, table.parameter), constants, call, table.site)
    names = [ref.tables[0].name or "subquery"]
    with operator_errors(call.place):
        if not ledger.is_stored:
            ledger.keep(fit, names, fit.operator.fit(table))
        ledger.restore(fit, names)
        for argument in (table, *others):
            argument.was_read = False
        query = fit.operator.apply(table, fit.state)
        context.reads_rows |= any(argument.was_read for argument in (table, *others))
        scope.describe(query)
        copies = merged([fit.operator.copies(table), call.copies]) if context.training else None
    context.fits.append(fit)
    if given[0].fed:
        context.drops_rows |= fit.operator.drops_rows
        context.spans.append(lambda: [Span(first(ref.nodes).place, ref.name)] if fit.operator.spans_rows else [])
    origins = {
        name: o
        for relation in given[1:]
        for name, o in relation.origins.items()
        if name not in map(str.lower, table.columns)
    }
    return Relation(
        f"({query})",
        origins | dict(given[0].origins),
        given[0].tagged,
        given[0].fed,
        made_by=(fit.operator, table),
        copies=copies,
    )
