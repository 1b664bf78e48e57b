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
from fstore.api.operators import RowEffect
from fstore.api.tables import Table, TableOperator
from fstore.engine.context import Context
from fstore.engine.database import nulls
from fstore.engine.fits import Fit, operator_errors
from fstore.engine.learning_rows import LearningRows
from fstore.engine.relation import Relation
from fstore.engine.render import plain_sql, rebuilt
from fstore.engine.scans import Condition, Scans
from fstore.engine.scope import InputRows, Scope
from fstore.frontend.calls import call_place
from fstore.frontend.expressions import reference
from fstore.frontend.outline import Argument, TableRef
from fstore.frontend.tokens import Node, first, text, written
from fstore.plan import TableCall
from fstore.plan.markers import call_name, marked


class TableArgument(Table):
    def __init__(self, relation: Relation, marker: str, scope: Scope, context: Context, call: Call) -> None:
        self.sql = _marked(marker, f"SELECT * FROM {relation.sql}", context)
        self.columns = dict(relation.columns or scope.database.describe(scope.without_rows(f"FROM {self.sql}")))
        self.call, self.view, self.made_by = call, relation.view, relation.made_by
        self.tagged = context.tagged | relation.tagged
        self.input_rows = InputRows(scope, lambda items: f"SELECT {', '.join(items)} FROM {self.sql}")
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
        return LearningRows(Scans(self.input_rows).scan(condition))

    def query(self, sql: str) -> pa.Table:
        self.was_read = True
        return self._scope.database.arrow(self._scope.whole(sql))

    def describe(self, sql: str) -> dict[str, str]:
        return dict(self._scope.describe(sql))

    def render(self, value: Expression) -> str:
        return self._context.inline(rebuilt(value, plain_sql, {}) if self._context.options.portable else value)

    def stage(self, rows: pa.Table) -> str:
        if self._context.options.portable:
            raise Error("makes rows in Python and has no SQL form.")
        database = self._scope.database
        name = database.stage(rows)
        self._context.results.stand_ins.append(
            f"{name} AS ({nulls(dict(database.describe(f'FROM {name}')))} FROM range(2))"
        )
        return name

    def parameter(self, nodes: list[Node]) -> ColumnRef:
        if len(nodes) == 1 and (name := reference(nodes)):
            return self.ref(name)
        leaf = Expression((text(nodes),), "leaf")
        return ColumnRef(present(leaf, self.input_rows.types([leaf])[0]), written(nodes), self.call, f"({text(nodes)})")


def table_operator(ref: TableRef, context: Context) -> Any:
    """The class of the operator that a call in FROM names."""
    operator = context.fitted_calls.operator(ref.name)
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
    number = len(context.results.table_calls)
    effect: RowEffect | None = operator.row_effect or ("mixed" if operator.spans_rows else None)
    marker = TableCall(ref.name, call.place, effect)
    context.results.table_calls.append(marker)
    table, *others = (
        TableArgument(relation, call_name(number, at), scope, context, call) for at, relation in enumerate(given)
    )
    table.others = others
    key, fitted_calls = context.key(first(ref.nodes)), context.fitted_calls
    instance, constants = context.operator_with(operator, key, named, table.parameter)
    fit = Fit(f"{key}#0", instance, constants, call, table.input_rows, filters=context.fit_where, table=table)
    names = [ref.tables[0].name or "subquery"]
    with operator_errors(call.place):
        if not fitted_calls.is_stored:
            fitted_calls.keep(fit, names, fit.operator.fit(table))
        fitted_calls.restore(fit, names)
        for argument in (table, *others):
            argument.was_read = False
        query = fit.result = fit.operator.apply(table, fit.state)
        marker.outcomes = fit.operator.outcomes(table)
        context.waits += [marker.outcomes.wait] if marker.outcomes else []
        context.results.reads_rows |= any(argument.was_read for argument in (table, *others))
        if context.view:  # only a view's plan has markers
            marker.columns.extend(name for name, _ in scope.describe(query))
        copies = merged([fit.operator.copies(table), call.copies]) if context.options.training else None
    context.results.fits.append(fit)
    context.results.table_fits[marker] = fit
    origins = {
        name: o
        for relation in given[1:]
        for name, o in relation.origins.items()
        if name not in map(str.lower, table.columns)
    }
    return Relation(
        _marked(call_name(number), query, context),
        origins | dict(given[0].origins),
        given[0].tagged,
        given[0].has_new_rows,
        made_by=(fit.operator, table),
        copies=copies,
    )


def _marked(marker: str, query: str, context: Context) -> str:
    """A view's plan shows where each call begins and ends. Other queries, and exported SQL, need no markers."""
    return marked(marker, query) if context.view and not context.options.portable else f"({query})"
