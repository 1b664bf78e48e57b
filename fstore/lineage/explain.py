"""How one feature of some rows got its value, step by step."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from fstore.api.errors import Error, suggest
from fstore.api.expression import Expression
from fstore.api.quoting import identifier
from fstore.api.tables import Lookup
from fstore.engine.database import errors_at
from fstore.engine.fits import Fit, Origin, operator_errors
from fstore.engine.naming import proposed_name
from fstore.frontend.comments import select_item
from fstore.frontend.tokens import written
from fstore.lineage.columns import Lineage
from fstore.plan.tracing import Hop
from fstore.state.catalog import Version
from fstore.views.applying import NewRows, on_new_rows
from fstore.views.bound import BoundView
from fstore.views.changes import spoken
from fstore.views.session import Session

MOST_ROWS = 100


@dataclass(frozen=True)
class _Step:
    expression: str
    value: str | None
    note: str | None = None
    origin: object = None
    """The call's output that it is, if it is one."""


def explain(
    version: Version,
    session: Session,
    rows: NewRows,
    feature: str,
    remote: bool = False,
    online: Callable[[Version], Lookup] | None = None,
) -> list[dict[str, Any]]:
    """For each row, numbered from 1: `step`, `expression`, `value` and `note`. The last step is the feature.

    With `online`, history is looked up there.
    """
    with errors_at(version.ref), session.database.resources.holding():
        if (name := version.column(feature)) is None:
            raise Error(f"has no feature {feature}.{suggest(feature, version.features)}")
        view = on_new_rows(version, session, rows, online=online, remote=remote, past=online is None)
        new_rows = (view.alone or view).leaves()[view.new_leaves[0]].rows.sql
        if (count := session.database.count(new_rows)) > MOST_ROWS:
            raise Error(f"explains at most {MOST_ROWS} rows at a time, and is given {count:,}. Choose some with WHERE.")
        lineage = Lineage(version, session)

        def row(at: int) -> _Row:
            if not view.by_own_types:
                return _Row(lineage, view, at, session)
            alone = f"FROM ({new_rows}) LIMIT 1 OFFSET {at}"  # which gets the types of its own values again
            return _Row(lineage, on_new_rows(version, session, alone, online=online, remote=remote), 0, session)

        return [
            {"row": at + 1, "step": number, "expression": step.expression, "value": step.value, "note": step.note}
            for at in range(count)
            for number, step in enumerate(row(at).steps(name), 1)
        ]


class _Row:
    """One of the new rows, run through the view by itself."""

    def __init__(self, lineage: Lineage, view: BoundView, number: int, session: Session) -> None:
        self._whole, view = view, view.alone or view
        self._lineage, self._view, self._number, self._database = lineage, view, number, session.database
        self._views = {inner.version.identity: inner for inner in view.tree() if inner.new_leaves}

    def steps(self, feature: str) -> list[_Step]:
        steps = self._sources(feature)
        if mixing := self._view.flow([feature]).mixed_by:
            return [*steps, _Step(feature, self._in_batch(feature), f"It depends on the other rows, by {mixing[0]}.")]
        for hop in self._lineage.hops(feature):
            if view := self._views.get(self._lineage.view_of(hop).version.identity):
                steps += [step for step in self._of_hop(hop, view) if _is_new(step, steps)]
        values = self._run(self._view, f"SELECT {identifier(feature)}::VARCHAR FROM ({self._view.body})")
        if len(values) != 1:
            note = f"The view gives {len(values):,} rows for this one." if values else "The view drops this row."
            return [*steps, _Step(feature, None, note)]
        last = self._output(self._view, feature, values[0][0])
        is_shown = steps and (steps[-1].origin or steps[-1].expression) == (last.origin or last.expression)
        return steps if is_shown and steps[-1].value == last.value else [*steps, last]

    def _sources(self, feature: str) -> list[_Step]:
        leaf = self._view.leaves()[self._view.new_leaves[0]]
        sources = self._lineage.sources(feature, "value")
        is_own = (s for s in sources if s.table == leaf.record.name and all(map(self._is_of_new_rows, s.hops)))
        names = list(dict.fromkeys(source.column for source in is_own))
        if not names:
            return []
        items = ", ".join(f"{identifier(name)}::VARCHAR" for name in names)
        [values] = self._database.rows(f"SELECT {items} FROM ({self._alone(leaf.rows.sql)})")
        note = f"From the new rows, in the place of {leaf.record.name}."
        return [_Step(name, value, note) for name, value in zip(names, values, strict=True)]

    def _is_of_new_rows(self, hop: Hop) -> bool:
        return bool(self._lineage.view_of(hop).new_leaves)

    def _of_hop(self, hop: Hop, view: BoundView) -> list[_Step]:
        if (traced := self._lineage.fit_of(hop)) is None:
            name = list(view.columns)[hop.output]
            if view is self._view or name.lower() in view.origins or view.query.plan.copy_of(name):
                return []
            values = self._run(view, f"SELECT {identifier(name)}::VARCHAR FROM ({view.body})")
            return [self._output(view, name, values[0][0])] if len(values) == 1 else []
        fit = next(fit for fit in view.fits if fit.key == traced.key)
        with operator_errors(fit.call.place):
            if hop.kind == "table":
                return self._of_table_call(fit, hop.subject.columns[hop.output], view)
            return self._of_column_call(fit, hop.output, view)

    def _output(self, view: BoundView, name: str, value: str | None) -> _Step:
        entry = select_item(view.version.definition, name)
        origin = view.origins.get(name.lower())
        expression = f"{written(entry.nodes)} AS {name}" if entry else name
        note = None if view is self._view else f"In {view.version.ref}."
        return _Step(expression, value, note, origin and _key(origin))

    def _of_column_call(self, fit: Fit, output: int, view: BoundView) -> list[_Step]:
        shown = [value for value in fit.values if value.origin is None]
        texts = (value.cast("VARCHAR") for value in (*(v.expression for v in shown), fit.outputs[output].value))
        if (row := self._at_call(fit, view, [*texts, *fit.call.partition])) is None:
            return []
        steps = [_Step(value.label, text) for value, text in zip(shown, row, strict=False)]
        expression = f"{fit.operator.name}({', '.join(value.label for value in fit.values)})"
        if len(fit.outputs) > 1:
            expression += f" AS {proposed_name(fit, fit.outputs[output]).name}"
        note = _state(fit, list(row[len(shown) + 1 :]))
        return [*steps, _Step(expression, row[len(shown)], note, _key(Origin(fit, output)))]

    def _at_call(self, fit: Fit, view: BoundView, values: list[Expression]) -> tuple[Any, ...] | None:
        """The values on the row as it reaches a call. None if it does not, or the call is on other rows."""
        query = fit.input_rows.select({f"c{at}": value for at, value in enumerate(values)})
        rows = self._run(view, f"FROM ({fit.input_rows.scope.closed(query)}) LIMIT 2")
        return rows[0] if len(rows) == 1 else None

    def _of_table_call(self, fit: Fit, column: str, view: BoundView) -> list[_Step]:
        scope = fit.input_rows.scope
        values = self._run(view, scope.closed(f"SELECT {identifier(column)}::VARCHAR FROM ({fit.result}) LIMIT 2"))
        if len(values) != 1:
            return []
        step = _Step(column, values[0][0], _state(fit, []) or f"From {fit.operator.name}.")
        if any(input.online for input in view.inputs):  # an operator's own account reads the whole of history
            return [replace(step, note=f"From the online store, by {fit.operator.name}.")]
        query = fit.operator.explain(fit.table, fit.state, column)
        return [replace(step, note=self._run(view, scope.closed(query))[0][0]) if query else step]

    def _in_batch(self, feature: str) -> str | None:
        flow = self._view.flow()
        if flow.filtered or flow.multiplied_by or not flow.in_order:
            raise Error(f"makes {feature} from several rows together, so no one row has a value to explain.")
        query = f"SELECT {identifier(feature)}::VARCHAR FROM ({self._whole.sql})"
        return self._database.rows(self._alone(query))[0][0]  # type: ignore[no-any-return]

    def _run(self, view: BoundView, query: str) -> list[tuple[Any, ...]]:
        alone = {leaf: self._alone(leaf.rows.sql) for leaf in view.leaves() if leaf.has_new_rows}
        return self._database.rows(view.over(query, alone.get))

    def _alone(self, query: str) -> str:
        return f"FROM ({query}) LIMIT 1 OFFSET {self._number}"


def _is_new(step: _Step, before: list[_Step]) -> bool:
    """Whether a step says more than one that is there, as a call's input that is a plain column does not."""
    same = (other for other in before if other.value == step.value)
    is_column = step.note is None and step.origin is None
    return not (is_column and any(other.expression.rpartition(" AS ")[2] == step.expression for other in same))


def _key(origin: Origin) -> object:
    return origin.fit.call.view, origin.fit.key, origin.output


def _state(fit: Fit, group: list[Any]) -> str | None:
    """What a call learned, for the row's own group."""
    if fit.state is None:
        return None
    own = next((fit.group_state(fields) for key, fields in fit.groups if key == group), None)
    summary = spoken(dict(fit.operator.summary(own or fit.state)))
    if not fit.groups:
        return summary or None
    return f"For {spoken(group)}: {summary}" if own else f"For {spoken(group)}, which was not there at fit: {summary}"
