"""Column calls: spreading their arguments, and fitting those of one depth together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import duckdb

from fstore.api import types
from fstore.api.call import ColumnRef
from fstore.api.copies import Copies
from fstore.api.errors import Error, suggest
from fstore.api.expression import Expression, joined, present, sql
from fstore.api.operators import MultiColumnOperator, Output
from fstore.api.quoting import identifier, spelled_in
from fstore.api.tables import TableOperator
from fstore.engine.accepts import checked_input, refuse_nested
from fstore.engine.context import Context
from fstore.engine.database import errors_at
from fstore.engine.fits import Fit, Origin, Value, operator_errors
from fstore.engine.from_clause import FromClause
from fstore.engine.naming import ProposedName, prefix_of, proposed_name
from fstore.engine.render import plain_sql, rebuilt
from fstore.engine.scans import Condition, Scans
from fstore.engine.scope import InputRows
from fstore.frontend.calls import ColumnCall, calls_in, only_call
from fstore.frontend.expressions import (
    column_name,
    is_unpacked,
    mentions,
    patterns,
    reference,
    replacements,
    spreads,
    star_at,
)
from fstore.frontend.tokens import (
    Group,
    Node,
    Nodes,
    first,
    function_at,
    mapped,
    name_at,
    parens_at,
    spliced,
    text,
    word_at,
    written,
)
from fstore.plan.markers import fit_name

SELECTORS: dict[str, Callable[[str], bool]] = {"fe_numeric": types.is_numeric, "fe_categorical": types.is_categorical}


@dataclass
class Result:
    """A call's outputs."""

    values: list[Value]
    fits: list[Fit]

    def proposals(self, alias: str | None) -> list[ProposedName]:
        if not self.fits:
            several = len(self.values) > 1
            return [ProposedName(f"{alias}_{v.label}" if alias and several else alias or v.label) for v in self.values]
        return [proposed_name(fit, output, alias, len(self.fits) > 1) for fit in self.fits for output in fit.outputs]

    def fields(self) -> dict[str, Expression] | None:
        """The struct that it is inside a larger expression, or None for a lone value."""
        outputs = self.fits[0].outputs if len(self.fits) == 1 else []
        if len(self.values) == 1 and not (outputs and outputs[0].suffix is not None):
            return None
        if outputs and all(output.suffix and output.input is None for output in outputs):
            return {output.suffix or "": output.value for output in outputs}
        return {value.label: value.expression for value in self.values}


class Binder:
    """Works through the calls of one SELECT."""

    def __init__(
        self,
        context: Context,
        source: FromClause,
        skipped: Callable[[], frozenset[str]],
        is_aggregated: bool,
        copies: Copies | None,
    ) -> None:
        self.context, self.source, self.skipped, self.is_aggregated = context, source, skipped, is_aggregated
        self.copies = copies
        self.results: dict[ColumnCall, Result] = {}

    def settle(self, calls: Sequence[ColumnCall], input_rows: InputRows) -> None:
        """Fit, or load, calls that do not depend on one another."""
        spread = {}
        for call in calls:
            with errors_at(call.place):
                operator = None if call.name in SELECTORS else self._operator(call)
                spread[call] = (operator, [value for nodes in call.positional for value in self._spread(nodes, call)])
        known = self._types({call: values for call, (_, values) in spread.items()}, input_rows)
        conditions: dict[Fit, Condition] = {}
        results: dict[ColumnCall, Result] = {}
        for call, (operator, values) in spread.items():
            with errors_at(call.place):
                values = [_typed(value, known) for value in values]
                if operator is None:
                    results[call] = Result([v for v in values if SELECTORS[call.name](v.expression.type or "")], [])
                else:
                    condition = self._condition(call)
                    results[call] = Result([], self._fits(call, operator, values, input_rows, condition))
                    conditions.update(dict.fromkeys(results[call].fits, condition))
        fitted_calls = self.context.fitted_calls
        if not fitted_calls.is_stored:
            scans = Scans(input_rows)
            learned = scans.settle([partial(fit.learn, scans, condition) for fit, condition in conditions.items()])
            for fit, (state, groups) in zip(conditions, learned, strict=True):
                fitted_calls.keep(fit, [value.label for value in fit.values], state, groups)
        for call in calls:
            for fit in results[call].fits:
                fitted_calls.restore(fit, [value.label for value in fit.values])
                results[call].values += self._apply(fit)
        self.results |= results

    def spliced_in(self, nodes: Nodes) -> list[Node]:
        """The nodes with each call's SQL in its place. A call not yet fitted is NULL."""
        result: list[Node] = []
        at = 0
        while at < len(nodes):
            node, end = nodes[at], at + 1
            if isinstance(node, ColumnCall):
                field = (
                    name_at(nodes, at + 2) if word_at(nodes, at + 1) == "." and not parens_at(nodes, at + 3) else None
                )
                value, took_field = self._as_one(node, field)
                end += 2 * took_field
                node = spliced(nodes[at:end], value)
            result.append(node.holding(self.spliced_in(node.nodes)) if isinstance(node, Group) else node)
            at = end
        return result

    def _as_one(self, call: ColumnCall, field: str | None) -> tuple[str, bool]:
        if call not in self.results:
            return "NULL", field is not None
        with errors_at(call.place):
            fields = self.results[call].fields()
            if fields is None:
                return self.context.inline(self.results[call].values[0].expression), False
            if not fields:
                raise Error("gives no columns here, so it cannot be part of an expression.")
            if field is None:
                pairs = (f"{identifier(name)} := {self.context.inline(value)}" for name, value in fields.items())
                return f"struct_pack({', '.join(pairs)})", False
            name = field if field in fields else spelled_in(fields, field)
            if name is None:
                raise Error(f"has no output {field}.{suggest(field, fields)}")
            return self.context.inline(fields[name]), True

    def _operator(self, call: ColumnCall) -> Any:
        operator: Any = self.context.fitted_calls.operator(call.name)
        if issubclass(operator, TableOperator):
            raise Error(f"works on a table, so it goes in FROM: FROM {call.name}(my_table).")
        if not call.positional:
            raise Error(f"needs a column: {call.name}(x).")
        if call.partition and getattr(operator, "partition", "refuse") == "refuse":
            raise Error("cannot be fitted per group. Remove OVER (PARTITION BY ...).")
        return operator

    def _value(self, nodes: Nodes) -> Value:
        name = reference(nodes)
        known = self.source.unique.get(name.lower()) if name else None
        type = known[1] if known and len(nodes) == 1 else None
        label = known[0] if known else name or column_name(nodes)
        leaf = identifier(label) if type else text(self.spliced_in(nodes))
        return Value(Expression((leaf,), "leaf", type=type), label, name is not None, self.source.origin(nodes))

    def _spread(self, nodes: list[Node], call: ColumnCall) -> list[Value]:
        if inner := only_call(nodes):
            values = self.results[inner].values
            if inner.stage == call.stage:
                return values
            # A grouping key: above GROUP BY it exists only as the very text that was grouped by.
            return [v._replace(expression=Expression((self.context.inline(v.expression),), "leaf")) for v in values]
        if len(nodes) == 1 and first(nodes).kind in ("string", "number"):
            raise Error(f"{written(nodes)} is not a column. Name a column, or a parameter: name := {written(nodes)}.")
        nodes = nodes[1:] if word_at(nodes, 0) == "*" and word_at(nodes, 1) == "COLUMNS" else nodes
        found = next((found for found in patterns(nodes) if not is_unpacked(*found)), None)
        if found is None and star_at(nodes) is None:
            return self._around_call(nodes) or [self._value(nodes)]
        return self._matched(nodes, found[0][found[1] : found[1] + 2] if found else nodes, call)

    def _around_call(self, nodes: list[Node]) -> list[Value] | None:
        """An expression around a call that spreads, as in `ln(1 + fe_numeric(*))`, once for each of its columns."""
        spreading = [call for call in dict.fromkeys(calls_in(nodes)) if _spreads(call)]
        if len(spreading) != 1 or _takes_field(nodes, inner := spreading[0]):
            return None
        if len(self.results[inner].values) == 1 and self.results[inner].fields() is None:
            return None

        def with_value(value: Value) -> Value:
            token = spliced([inner], self.context.inline(value.expression))
            filled = mapped(nodes, lambda level: [token if node is inner else node for node in level])
            return Value(Expression((text(self.spliced_in(filled)),), "leaf"), value.label, value.named)

        return list(map(with_value, self.results[inner].values))

    def _matched(self, nodes: list[Node], pattern: Nodes, call: ColumnCall) -> list[Value]:
        """An argument, once for each column that the star or `COLUMNS(...)` in it matches."""
        group = parens_at(pattern, 1) if word_at(pattern, 0) == "COLUMNS" else None
        star = group.nodes if group else pattern
        if any(node.word == "RENAME" for node in star):
            raise Error("cannot spread a star with RENAME. Do that in a subquery.")
        replaced = {(entry.alias or "").lower(): self._value(entry.nodes) for entry in replacements(star)}
        at = star_at(star)
        qualifier = star[:at] if at else []
        skipped = self.skipped().union(*(_names(a.nodes) for a in call.named if (a.name or "").lower() == "target"))
        origins = self.source.origins(name_at(qualifier, len(qualifier) - 2))
        spelt, values = text(self.spliced_in(pattern)), []
        for name, type in self.source.columns_of(spelt):
            if name.lower() in skipped:
                continue
            leaf, origin = text(qualifier) + identifier(name), origins.get(name.lower())
            if name.lower() in replaced:
                leaf, origin = f"({replaced[name.lower()].expression.parts[0]})", None
            if len(nodes) == len(pattern):
                values.append(Value(Expression((leaf,), "leaf", type=type), name, True, origin))
            else:
                around = text(self.spliced_in(nodes)).replace(spelt, f" {leaf} ")
                values.append(Value(Expression((around,), "leaf"), name, True))
        return values

    def _types(self, spread: dict[ColumnCall, list[Value]], input_rows: InputRows) -> dict[Expression, str]:
        unknown = {call: [v.expression for v in values if v.expression.type is None] for call, values in spread.items()}
        wanted = list(dict.fromkeys(value for values in unknown.values() for value in values))
        try:
            return dict(zip(wanted, input_rows.types(wanted), strict=True)) if wanted else {}
        except duckdb.Error:
            for call, values in unknown.items():  # find the call at fault
                with errors_at(call.place):
                    input_rows.types(values)
            raise

    def _condition(self, call: ColumnCall) -> Condition:
        own = [(self.spliced_in(nodes), f"FILTER (WHERE {written(nodes)})") for nodes in call.filters]
        if fit_where := self.context.fit_where:
            own.append((fit_where, f"@fit_where {written(fit_where)}"))
        tests = [Expression((text(nodes),), "leaf") for nodes, _ in own]
        return Condition(joined("", tests, " AND ", "", "BOOLEAN") if tests else None, " and ".join(s for _, s in own))

    def _fits(
        self, call: ColumnCall, operator: Any, values: list[Value], input_rows: InputRows, condition: Condition
    ) -> list[Fit]:
        def cleaned(nodes: Nodes) -> tuple[Value, Expression]:
            value = self._value(nodes)
            return value, present(value.expression, value.expression.type or input_rows.types([value.expression])[0])

        def ref(nodes: list[Node]) -> ColumnRef:
            value, clean = cleaned(nodes)
            return ColumnRef(clean, value.label, context, str(value.expression.parts[0]))

        keys = [cleaned(key) for key in call.partition or ()]
        for value, clean in keys:
            refuse_nested(value.label, clean.type or types.NULL)
        partition = tuple(clean for _, clean in keys)
        learned = (
            {} if condition.test is None else {"learned": sql("coalesce({}, false)", condition.test, type="BOOLEAN")}
        )
        grouped = self.is_aggregated and call.stage in ("having", "group")
        context = self.context.call(
            call.place,
            self.context.options.own_rows,
            partition=partition,
            grouped=grouped,
            copies=self.copies,
            **learned,
        )
        if not values:
            if issubclass(operator, MultiColumnOperator):
                raise Error("is given no columns: nothing matches, apart from tagged columns and the target.")
            context.warn("is given no columns: nothing matches, apart from tagged columns and the target.")
            return []
        key = self.context.key(call.token)
        instance, constants = self.context.operator_with(operator, key, call.named, ref)
        if getattr(instance, "partition", None) == "window" and call.stage != "group":
            raise Error(
                "reads neighbouring rows, as a window function does, so it cannot be in WHERE, GROUP BY, HAVING or an "
                "aggregate. Use QUALIFY, or call it in a subquery."
            )
        batches = [values] if isinstance(instance, MultiColumnOperator) else [[value] for value in values]
        filters = [node for nodes in (*call.filters, self.context.fit_where) for node in nodes]
        fits = []
        for index, batch in enumerate(batches):
            own = context if len(batches) == 1 else replace(context, place=f"{context.place} on {batch[0].label}")
            inputs = [checked_input(value, instance.accepts, own, input_rows) for value in batch]
            fits.append(
                Fit(
                    f"{key}#{index}",
                    instance,
                    constants,
                    own,
                    input_rows,
                    batch,
                    inputs,
                    [v.label for v, _ in keys],
                    filters,
                )
            )
        return fits

    def _apply(self, fit: Fit) -> list[Value]:
        fit.outputs = fit.apply()
        if self.context.options.portable:
            done: dict[Expression, Expression] = {}
            with operator_errors(fit.call.place):
                fit.outputs = [replace(output, value=rebuilt(output.value, plain_sql, done)) for output in fit.outputs]
        if self.context.options.traced:
            fit.outputs = _markers(fit, len(self.context.results.fits))
        self.context.results.fits.append(fit)
        return [
            Value(
                output.value,
                proposed_name(fit, output).name,
                (source := prefix_of(fit, output)) is None or source.named,
                Origin(fit, index),
            )
            for index, output in enumerate(fit.outputs)
        ]


def _markers(fit: Fit, number: int) -> list[Output]:
    """In the place of each output, an expression of its type that shows a plan what the call reads."""
    unknown = [output.value for output in fit.outputs if output.value.type is None]
    found = dict(zip(unknown, fit.input_rows.types(unknown), strict=True)) if unknown else {}
    others = joined("row(", (*fit.column_parameters(), fit.call.learned), ", ", ")")
    inputs = joined("row(", (*fit.inputs, *fit.call.partition), ", ", ")")
    markers = []
    for at, output in enumerate(fit.outputs):
        type = output.value.type or found[output.value]
        test = sql("hash({}, {}, {}) IS NULL", fit_name(number, at), inputs, others)
        marker = Expression(("CASE WHEN ", *test.parts, f" THEN CAST(NULL AS {type}) END"), type=type, finite=True)
        markers.append(replace(output, value=marker))
    return markers


def _spreads(call: ColumnCall) -> bool:
    inner = (only_call(nodes) for nodes in call.positional)
    return any(map(spreads, call.positional)) or any(_spreads(found) for found in inner if found)


def _takes_field(nodes: Nodes, call: ColumnCall) -> bool:
    """Whether the call's outputs are used as a struct: by `.name`, `['name']` or a struct function."""
    for at, node in enumerate(nodes):
        after = nodes[at + 1] if at + 1 < len(nodes) else None
        if only_call([node]) is call and after and (after.word == "." or isinstance(after, Group)):
            return True
        if isinstance(node, Group):
            is_of_struct = (function_at(nodes, at - 1) or "").startswith(("struct_", "to_json"))
            if (is_of_struct and call in node.nodes) or _takes_field(node.nodes, call):
                return True
    return False


def _names(nodes: Nodes) -> set[str]:
    """The columns that a `target :=` is made of, however it is spelt."""
    return mentions(nodes) | {name.lower() for name in (reference(nodes), first(nodes).value) if name}


def _typed(value: Value, known: dict[Expression, str]) -> Value:
    if (x := value.expression).type is not None:
        return value
    typed = Expression(x.parts, x.kind, type=known[x], finite=x.finite, payload=x.payload, as_sql=x.as_sql)
    return value._replace(expression=typed)
