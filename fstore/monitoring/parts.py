"""What is watched of a view: the columns that it reads, what its calls are given and signal, and its output."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from fstore.api.expression import Expression, column
from fstore.api.operators import ColumnOperator
from fstore.api.quoting import identifier
from fstore.engine.database import Database
from fstore.engine.fits import Fit, operator_errors
from fstore.engine.render import inline
from fstore.engine.scope import InputRows, under
from fstore.plan.markers import input_name
from fstore.state.catalog import InputRecord
from fstore.views.bound import BoundInput, BoundView, Swap, inputs_clause
from fstore.views.conform import Conformed


@dataclass(frozen=True)
class Signal:
    operator: str
    name: str
    inputs: tuple[str, ...]
    """The view's inputs from which the call's are made."""
    condition: Expression


@dataclass(frozen=True, eq=False)
class ObservedPart:
    """Columns that one query gives."""

    stage: str
    inputs: Sequence[BoundInput]
    query: Callable[[Mapping[str, Expression]], str]
    """Gives a SELECT of expressions over its rows, which reads `inputs` from CTEs."""
    columns: dict[str, tuple[Expression, str]] = field(default_factory=dict)
    """Each feature's value and type."""
    signals: list[Signal] = field(default_factory=list)
    table: str | None = None
    """A SELECT of the rows, if the view need not run to give them."""

    def select(self, values: Mapping[str, Expression], swap: Swap) -> str:
        """A statement of expressions over its rows."""
        return under(inputs_clause(self.inputs, lambda input: self.table or swap(input)), self.query(values))


def parts_of(
    bound: BoundView, database: Database, written: str | None, also: Collection[str], signals: bool
) -> list[ObservedPart]:
    """`written` is the output, if it has been written. The inputs in `also` are watched even if nothing reads them."""

    def part(stage: str, types: dict[str, tuple[str, str]], table: BoundInput | None) -> ObservedPart:
        def query(values: Mapping[str, Expression]) -> str:
            items = (f"{inline(value, database)} AS {identifier(name)}" for name, value in values.items())
            return f"SELECT {', '.join(items)} FROM {input_name(0) if table else f'({bound.body})'}"

        columns = {name: (column(own), type) for name, (own, type) in types.items()}
        if table:
            return ObservedPart(stage, [table], query, columns, table=table.rows.sql)
        return ObservedPart(stage, bound.inputs, query, columns)

    watched = _watched(bound, also)
    uses = Counter(name.lower() for _, names in watched for name in names)
    inputs = [
        part(
            "input",
            {f"{input.record.base_name}.{c}" if uses[c.lower()] > 1 else c: (c, input.columns[c]) for c in names},
            input,
        )
        for input, names in watched
        if names
    ]
    outputs = {name: (name, type) for name, type in bound.columns.items()}
    record = InputRecord("", bound.version.view, "table", False, bound.columns)
    stored = BoundInput(record, Conformed(written, bound.columns), False) if written else None
    return [*inputs, *_call_inputs(bound, set(uses), signals), part("output", outputs, stored)]


def _watched(bound: BoundView, also: Collection[str]) -> list[tuple[BoundInput, list[str]]]:
    """Each input but the secondary ones, with those of its columns that the view uses."""
    needed = bound.query.plan.needed()
    return [
        (input, [name for name in input.columns if (at, name) in needed or name.lower() in also])
        for at, input in enumerate(bound.inputs)
        if not input.record.secondary
    ]


def _call_inputs(bound: BoundView, watched: set[str], signals: bool) -> list[ObservedPart]:
    """A part for each set of rows that reaches a call, with the calls' inputs that are joined or made in the view."""
    parts: dict[object, ObservedPart] = {}
    keys: dict[InputRows, object] = {}
    for fit in bound.fits:
        if not fit.inputs:
            continue
        if fit.input_rows not in keys:  # each depth of calls has rows of its own, mostly the same
            keys[fit.input_rows] = fit.input_rows.scope.clauses, fit.input_rows.inner(["1"])
        if keys[fit.input_rows] not in parts:
            parts[keys[fit.input_rows]] = ObservedPart("input", bound.inputs, partial(_at_call, fit.input_rows))
        part = parts[keys[fit.input_rows]]
        for value, input in zip(fit.values, fit.inputs, strict=True):
            if value.label.lower() not in watched and not (value.origin and _is_own(value.origin.fit, bound)):
                watched.add(value.label.lower())
                part.columns[value.label] = input, input.type
        if signals:
            with operator_errors(fit.call.place):
                conditions = fit.signals()
            inputs = tuple(dict.fromkeys(roots(fit, bound)))
            part.signals.extend(Signal(fit.operator.name, name, inputs, test) for name, test in conditions.items())
    return list(parts.values())


def _at_call(input_rows: InputRows, values: Mapping[str, Expression]) -> str:
    return input_rows.scope.closed(input_rows.select(values))


def _is_own(fit: Fit, bound: BoundView) -> bool:
    return (fit.call.view or "").lower() == bound.version.view.lower()


def roots(fit: Fit, bound: BoundView) -> Iterator[str]:
    """The names of what a call is given, looking through the view's other calls."""
    for value in fit.values:
        if value.origin is None or not _is_own(value.origin.fit, bound):
            yield value.label
        else:
            yield from output_roots(value.origin.fit, value.origin.output, bound)


def output_roots(fit: Fit, output: int, bound: BoundView) -> Iterator[str]:
    """The same for one output, which may belong to one of the call's several inputs."""
    own = None if isinstance(fit.operator, ColumnOperator) else fit.outputs[output].input
    return roots(fit if own is None else replace(fit, values=[fit.values[own]]), bound)


def made_from(bound: BoundView, input: str) -> list[str]:
    """The outputs that the view's calls make from an input."""
    origins = {name: origin for name in bound.columns if (origin := bound.origins.get(name.lower()))}
    return [
        name
        for name, origin in origins.items()
        if _is_own(origin.fit, bound)
        and input.lower() in map(str.lower, output_roots(origin.fit, origin.output, bound))
    ]


def keeps_order(bound: BoundView) -> bool:
    """Whether nothing in the view, or beneath it, can change the order of its rows."""
    flow = bound.plan.rows([at for at, leaf in enumerate(bound.leaves()) if not leaf.secondary])
    return flow is not None and flow.in_order


def row_by_row(bound: BoundView) -> BoundInput | None:
    """The view's one input, if the view on a sample of it gives a sample of the view."""
    main = [at for at, input in enumerate(bound.inputs) if not input.record.secondary]
    flow = bound.query.plan.rows(main) if len(main) == 1 and not bound.query.reads_rows else None
    return bound.inputs[main[0]] if flow and flow.effect == "one to one" else None
