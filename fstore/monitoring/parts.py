"""What is watched of a view: the columns that it reads, what its calls are given and signal, and its output."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from fstore.api.expression import Expression, column
from fstore.api.operators import ColumnOperator
from fstore.api.quoting import identifier
from fstore.engine.fits import Fit, operator_errors
from fstore.engine.render import inline
from fstore.engine.scope import Site
from fstore.frontend.tokens import functions, tokens_of
from fstore.views.conform import Conformed
from fstore.views.needs import needed
from fstore.views.plans import Bound, BoundInput
from fstore.views.session import Session

Swap = Callable[[BoundInput], str | None]
Select = Callable[[Mapping[str, Expression], Swap], str]
"""Gives a statement of expressions over some rows."""

_REORDERING = {"ORDER", "JOIN", "GROUP", "OVER", "UNION", "INTERSECT", "EXCEPT", "DISTINCT", "PIVOT", "UNPIVOT"}
_CHOOSING = {"WHERE", "LIMIT", "OFFSET", "QUALIFY", "SAMPLE", "TABLESAMPLE"}


@dataclass(frozen=True)
class Signal:
    operator: str
    name: str
    inputs: tuple[str, ...]
    """The view's inputs from which the call's are made."""
    condition: Expression


@dataclass(frozen=True, eq=False)
class Part:
    """Columns that one query gives."""

    stage: str
    select: Select
    columns: dict[str, tuple[Expression, str]] = field(default_factory=dict)
    """Each feature's value and type."""
    signals: list[Signal] = field(default_factory=list)
    table: str | None = None
    """A SELECT of the rows, if the view need not run to give them."""


def parts_of(bound: Bound, session: Session, written: str | None, also: Collection[str], signals: bool) -> list[Part]:
    """`written` is the output, if it has been written. The inputs in `also` are watched even if nothing reads them."""

    def part(stage: str, rows: Callable[[Swap], str], types: dict[str, tuple[str, str]], table: str | None) -> Part:
        def select(values: Mapping[str, Expression], swap: Swap) -> str:
            items = (f"{inline(value, session.database)} AS {identifier(name)}" for name, value in values.items())
            return f"SELECT {', '.join(items)} FROM ({rows(swap)})"

        return Part(stage, select, {name: (column(own), type) for name, (own, type) in types.items()}, [], table)

    watched = _watched(bound, session, also)
    uses = Counter(name.lower() for _, names in watched for name in names)
    inputs = [
        part(
            "input",
            partial(_given, input.rows.sql),
            {f"{input.record.base_name}.{c}" if uses[c.lower()] > 1 else c: (c, input.columns[c]) for c in names},
            input.rows.sql,
        )
        for input, names in watched
        if names
    ]
    outputs = {name: (name, type) for name, type in bound.plan.columns.items()}
    rows = partial(_given, written) if written else partial(bound.over, bound.plan.body)
    return [*inputs, *_sites(bound, set(uses), signals), part("output", rows, outputs, written)]


def _given(rows: str, swap: Swap) -> str:
    return rows


def _watched(bound: Bound, session: Session, also: Collection[str]) -> list[tuple[BoundInput, list[str]]]:
    """Each input that is not read beside the rows, with those of its columns that the view uses."""
    main = [input for input in bound.inputs if not input.record.side]
    certain = {name.lower() for fit in bound.plan.fits for name in roots(fit, bound)} if len(main) == 1 else set()
    certain.update(also)
    used: dict[int, list[str]] = {}
    if any(name.lower() not in certain for input in main for name in input.columns):
        direct = replace(bound, inputs=[replace(i, rows=Conformed("", i.columns)) for i in bound.inputs])
        used = dict(zip(map(id, bound.inputs), needed(direct, session, bound.plan.columns), strict=True))
    return [(i, [c for c in i.columns if c.lower() in certain or c in used.get(id(i), ())]) for i in main]


def _sites(bound: Bound, watched: set[str], signals: bool) -> list[Part]:
    """A part for each set of rows that reaches a call, with the calls' inputs that are joined or made in the view."""
    parts: dict[object, Part] = {}
    keys: dict[Site, object] = {}
    for fit in bound.plan.fits:
        if not fit.inputs:
            continue
        if fit.site not in keys:  # each depth of calls has a site of its own, mostly for the same rows
            keys[fit.site] = fit.site.scope.clauses, fit.site.inner(["1"])
        if keys[fit.site] not in parts:
            parts[keys[fit.site]] = Part("input", partial(_at_site, bound, fit.site))
        part = parts[keys[fit.site]]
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


def _at_site(bound: Bound, site: Site, values: Mapping[str, Expression], swap: Swap) -> str:
    return bound.over(site.scope.closed(site.select(values)), swap)


def _is_own(fit: Fit, bound: Bound) -> bool:
    return (fit.call.view or "").lower() == bound.version.view.lower()


def roots(fit: Fit, bound: Bound) -> Iterator[str]:
    """The names of what a call is given, looking through the view's other calls."""
    for value in fit.values:
        if value.origin is None or not _is_own(value.origin.fit, bound):
            yield value.label
        else:
            yield from output_roots(value.origin.fit, value.origin.output, bound)


def output_roots(fit: Fit, output: int, bound: Bound) -> Iterator[str]:
    """The same for one output, which may belong to one of the call's several inputs."""
    own = None if isinstance(fit.operator, ColumnOperator) else fit.outputs[output].input
    return roots(fit if own is None else replace(fit, values=[fit.values[own]]), bound)


def made_from(bound: Bound, input: str) -> list[str]:
    """The outputs that the view's calls make from an input."""
    origins = {name: origin for name in bound.plan.columns if (origin := bound.plan.origins.get(name.lower()))}
    return [
        name
        for name, origin in origins.items()
        if _is_own(origin.fit, bound)
        and input.lower() in map(str.lower, output_roots(origin.fit, origin.output, bound))
    ]


def keeps_order(bound: Bound) -> bool:
    """Whether nothing in the view, or beneath it, can change the order of its rows."""
    beneath = (i.rows for i in bound.inputs if isinstance(i.rows, Bound) and not i.record.side)
    return not _REORDERING.intersection(_words(bound)) and all(map(keeps_order, beneath))


def row_by_row(bound: Bound, session: Session) -> BoundInput | None:
    """The view's one input, if the view on a sample of it gives a sample of the view."""
    main, words = [input for input in bound.inputs if not input.record.side], _words(bound)
    is_plain = (
        len(main) == 1
        and not (_REORDERING | _CHOOSING).intersection(words)
        and not bound.plan.context.reads_rows
        and not any(fit.operator.spans_rows for fit in bound.plan.fits)
        and not any(
            session.database.is_aggregate(name)
            for name in functions(bound.version.definition.body)
            if not name.startswith("fe_")
        )
    )
    return main[0] if is_plain else None


def _words(bound: Bound) -> set[str]:
    return {token.word for token in tokens_of(bound.version.definition.body)}
