"""What a view makes of the columns that look ahead."""

from collections.abc import Iterator

from fstore.api.errors import Error
from fstore.api.quoting import identifier
from fstore.plan.lineage import Live, nan_guard, value_steps
from fstore.plan.nodes import Step
from fstore.plan.questions import Plan

_HIDING_NULL = {
    *("case", "coalesce", "ifnull", "greatest", "least", "concat", "concat_ws", "list_value"),
    *("is_null", "is_not_null", "IS DISTINCT FROM", "IS NOT DISTINCT FROM", "and", "or", "count"),
}


def outcomes_in(plan: Plan, output: str) -> list[tuple[Step, str]]:
    """Those that an output's value is made from, each with the step that marks its operator's result."""
    return list(_outcomes(value_steps(plan.root, plan.places([output]))))


def outcomes_choosing_rows(plan: Plan) -> list[str]:
    return [name for _, name in _outcomes(plan.live([]))]


def _outcomes(steps: Live) -> Iterator[tuple[Step, str]]:
    for step, outputs in steps.items():
        if step.call and step.argument is None and step.call.outcomes:
            names = (step.call.columns[at] for at in sorted(outputs))
            yield from ((step, name) for name in names if name in step.call.outcomes.passed)


def horizons_passed(plan: Plan, label: str) -> str | None:
    """A condition over the view's columns, for the rows whose label is known. None if it is NULL in the others."""
    outputs = plan.outputs_by_origin
    conditions = []
    for step, name in outcomes_in(plan, label):
        assert step.call is not None
        assert step.call.outcomes is not None
        columns, time = step.call.columns, step.call.outcomes.time
        if outputs.get(plan.origins.of_output(step, columns.index(name))) == label:
            continue
        if time in columns and (selected := outputs.get(plan.origins.of_output(step, columns.index(time)))):
            conditions.append(step.call.outcomes.passed[name](identifier(selected)))
        elif _hides_null(plan, label, step):
            raise Error(
                f"the label {label} would have a value while {name} is NULL, since its horizon has not passed. Select "
                f"{time} and tag it with @timestamp, or make the label in the view with @horizon."
            )
    return " AND ".join(conditions) or None


def _hides_null(plan: Plan, label: str, start: Step) -> bool:
    beneath = set(start.ordered())
    steps = value_steps(plan.root, plan.places([label])).items()
    roots = (step.outputs[at] for step, outputs in steps if step not in beneath for at in outputs)
    return any(term.name in _HIDING_NULL and not nan_guard(term) for root in roots for term in root.walk())
