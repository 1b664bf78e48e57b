"""`fe_inverse`: undoing a version's invertible operators."""

from collections.abc import Sequence

from fstore.api.errors import Error, listed
from fstore.api.expression import Expression, column, present
from fstore.api.operators import ColumnOperator
from fstore.catalog import Version
from fstore.engine.fits import Fit, operator_errors
from fstore.engine.naming import Wish, granted
from fstore.engine.scope import Scope, Site
from fstore.views.applying import without_rows
from fstore.views.session import Session

Held = dict[tuple[Fit, int], list[tuple[int, str, Expression]]]
"""For each output of a fit that is at hand: its place in the result, the name that it would keep, and its value."""


def inverse(version: Version, rows: str, scope: Scope, session: Session) -> str:
    """A SELECT of `rows` in which each invertible call's outputs have become its inputs. The rest pass as they are."""
    origins = without_rows(version, session).plan.origins
    schema = dict(scope.describe(f"FROM {rows}"))
    given = {name.lower(): present(column(name), type) for name, type in schema.items()}
    held: Held = {}
    done: list[tuple[int, Wish, Expression]] = []
    for place, name in enumerate(schema):
        if origin := origins.get(name.lower()):
            held.setdefault((origin.fit, origin.output), []).append((place, name, given[name.lower()]))
        else:
            done.append((place, Wish(name, is_alias=True), column(name)))
    while fit := next(
        (f for f, _ in held if all((f, at) in held for at in range(len(f.outputs))) and _undo(f, held, given)), None
    ):
        inputs = _undo(fit, held, given) or []
        place, kept, _ = min((held[fit, at][0] for at in range(len(fit.outputs))), key=lambda entry: entry[0])
        for at in range(len(fit.outputs)):
            held[fit, at].pop(0)
            held = {key: entries for key, entries in held.items() if entries}
        for value, undone in zip(fit.values, inputs, strict=True):
            name = value.label if value.named else kept
            if value.origin:
                held.setdefault((value.origin.fit, value.origin.output), []).append((place, name, undone))
            else:
                done.append((place, Wish(name, kept), undone))
    for (fit, _), entries in held.items():
        lacking = [name for name, o in origins.items() if o.fit is fit and name not in given]
        if lacking and fit.operator.invert([column("x", "DOUBLE")] * len(fit.outputs), fit.state) is not None:
            raise Error(f"cannot be undone without {listed(lacking)}. Give all its outputs, or none.").at(
                fit.call.place
            )
        done += [(place, Wish(name), value) for place, name, value in entries]
    done.sort(key=lambda entry: entry[0])
    names = [name for [name] in granted([[wish] for _, wish, _ in done], ())]
    site = Site(scope, lambda items: f"SELECT {', '.join(items)} FROM {rows}")
    return site.select({name: value for name, (_, _, value) in zip(names, done, strict=True)})


def _undo(fit: Fit, held: Held, given: dict[str, Expression]) -> Sequence[Expression] | None:
    outputs = [held[fit, at][0][2] for at in range(len(fit.outputs))]

    def undone(state: object) -> Sequence[Expression]:
        result = fit.operator.invert(outputs, state)
        return [] if result is None else [result] if isinstance(fit.operator, ColumnOperator) else result

    with operator_errors(fit.call.place):
        if not undone(fit.state):
            return None
        if lacking := [name for name in fit.partition_names if fit.groups and name.lower() not in given]:
            raise Error(f"was fitted per group, so undoing it needs the column {lacking[0]}. Select it in the view.")
        return fit.per_group(undone, [given[name.lower()] for name in fit.partition_names if fit.groups])
