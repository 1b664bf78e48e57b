"""`fe_inverse`: undoing a version's invertible operators."""

from collections.abc import Sequence

from fstore.api.errors import Error, listed
from fstore.api.expression import Expression, column, present
from fstore.api.operators import ColumnOperator
from fstore.engine.fits import Fit, operator_errors
from fstore.engine.naming import ProposedName, unique_names
from fstore.engine.scope import InputRows, Scope
from fstore.state.catalog import Version
from fstore.views.applying import without_rows
from fstore.views.session import Session

OutputsAtHand = dict[tuple[Fit, int], list[tuple[int, str, Expression]]]
"""For each output of a fit that is at hand: its place in the result, the name that it would keep, and its value."""
Done = list[tuple[int, ProposedName, Expression]]
"""The result's columns, each with its place."""


def inverse(version: Version, rows: str, scope: Scope, session: Session) -> str:
    """A SELECT of `rows` in which each invertible call's outputs have become its inputs. The rest pass as they are."""
    origins = without_rows(version, session).origins
    schema = dict(scope.describe(f"FROM {rows}"))
    given = {name.lower(): present(column(name), type) for name, type in schema.items()}
    held: OutputsAtHand = {}
    done: Done = []
    for place, name in enumerate(schema):
        if origin := origins.get(name.lower()):
            held.setdefault((origin.fit, origin.output), []).append((place, name, given[name.lower()]))
        else:
            done.append((place, ProposedName(name, is_alias=True), column(name)))
    while _undo_one(held, done, given):
        pass
    for (fit, _), entries in held.items():
        _refuse_partial(fit, [name for name, origin in origins.items() if origin.fit is fit and name not in given])
        done += [(place, ProposedName(name), value) for place, name, value in entries]
    done.sort(key=lambda entry: entry[0])
    names = [name for [name] in unique_names([[proposal] for _, proposal, _ in done], ())]
    input_rows = InputRows(scope, lambda items: f"SELECT {', '.join(items)} FROM {rows}")
    return input_rows.select({name: value for name, (_, _, value) in zip(names, done, strict=True)})


def _undo_one(held: OutputsAtHand, done: Done, given: dict[str, Expression]) -> bool:
    """Turn the outputs of one call into its inputs, if any call has them all at hand and can be undone."""
    for fit, _ in held:
        keys = [(fit, at) for at in range(len(fit.outputs))]
        if all(key in held for key in keys) and (inputs := _undo(fit, held, given)):
            break
    else:
        return False
    place, kept, _ = min((held[key].pop(0) for key in keys), key=lambda entry: entry[0])
    for key in keys:
        if not held[key]:
            del held[key]
    for value, undone in zip(fit.values, inputs, strict=True):
        name = value.label if value.named else kept
        if value.origin:
            held.setdefault((value.origin.fit, value.origin.output), []).append((place, name, undone))
        else:
            done.append((place, ProposedName(name, kept), undone))
    return True


def _refuse_partial(fit: Fit, lacking: list[str]) -> None:
    if lacking and fit.operator.invert([column("x", "DOUBLE")] * len(fit.outputs), fit.state) is not None:
        raise Error(f"cannot be undone without {listed(lacking)}. Give all its outputs, or none.").at(fit.call.place)


def _undo(fit: Fit, held: OutputsAtHand, given: dict[str, Expression]) -> Sequence[Expression] | None:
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
