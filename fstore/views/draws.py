"""Random draws beneath an operator, which reads its rows once to fit and again to transform."""

from collections.abc import Iterator, Mapping

from fstore.api.errors import Error
from fstore.engine.context import Context
from fstore.engine.fits import Fit
from fstore.frontend.outline import PREFIX
from fstore.frontend.tokens import Nodes, functions, parse
from fstore.plan import UnsupportedError
from fstore.plan.lineage import live_columns
from fstore.views.bound import BoundView
from fstore.views.macros import used_macros
from fstore.views.volatile import volatile_in_text

_DRAWS = frozenset(("random", "uuid", "gen_random_uuid", "uuidv4", "uuidv7"))


def drawing_functions(statement: Nodes, macros: Mapping[str, str]) -> frozenset[str]:
    """The functions and macros by which a statement draws at random, if it has operators."""
    called = set(functions(statement))
    if not any(name.startswith(PREFIX) for name in called):
        return frozenset()
    drawing = set(_DRAWS)
    for name, sql in used_macros(statement, macros).items():
        if drawing.intersection(functions(parse(sql))):
            drawing.add(name)
    return frozenset(drawing & called)


def refuse_draws_in_statement(context: Context) -> None:
    """The rewriter has run each subquery that draws, so a draw that is left stands beside a call."""
    for fit, query in _learned_from(context) if context.drawing else ():
        if found := context.drawing.intersection(functions(parse(query))):
            raise _refusal(fit, min(found), "Move it into a subquery, which is drawn once.")


def refuse_draws_in_view(view: BoundView) -> None:
    """A view draws anew at each read. A split made so would hold out rows that an operator has learned from."""
    if not volatile_in_text(inner.version for inner in view.tree()):
        return
    remedy = "Choose rows with fe_split, fe_sample or USING SAMPLE, and make noise from a key: hash(id) / 2 ** 64."
    context = view.query.context
    for fit, query in _learned_from(context):
        try:
            plan = context.plan(query, fit.input_rows.scope).with_inputs(context.upstream)
        except UnsupportedError:
            called = set(functions(parse(fit.input_rows.scope.whole(query))))
        else:
            live = live_columns(plan, range(len(plan.outputs))).items()
            roots = (root for step, own in live for root in (*(step.outputs[at] for at in own), *step.terms()))
            called = {term.name for root in roots for term in root.walk()}
        if found := called & _DRAWS:
            raise _refusal(fit, min(found), remedy)


def _learned_from(context: Context) -> Iterator[tuple[Fit, str]]:
    """Each call that has a state, with a query of the values that it learned from."""
    for fit in context.results.fits:
        if fit.state is not None:
            values = (*fit.inputs, *fit.column_parameters(), *fit.call.partition, fit.call.learned)
            yield fit, fit.input_rows.select({f"c{at}": value for at, value in enumerate(values)})


def _refusal(fit: Fit, function: str, remedy: str) -> Error:
    return Error(f"would learn from one draw of {function}(), and transform another. {remedy}").at(fit.call.place)
