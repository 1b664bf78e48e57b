"""Random draws beneath an operator, which reads its rows once to fit and again to transform."""

from collections.abc import Iterator, Mapping

from fstore.api.errors import Error
from fstore.engine.context import Context
from fstore.engine.fits import Fit
from fstore.frontend.outline import Outliner, table_refs
from fstore.frontend.tokens import Nodes, functions, parse
from fstore.plan import UnsupportedError
from fstore.plan.lineage import live_columns
from fstore.views.bound import BoundView
from fstore.views.functions import called_in
from fstore.views.macros import used_macros
from fstore.views.names import Names
from fstore.views.session import Session
from fstore.views.volatile import volatile_in_text

_DRAWS = frozenset(("random", "uuid", "gen_random_uuid", "uuidv4", "uuidv7"))


def draw_in(outline: Nodes, session: Session) -> str | None:
    """Such as `random`, if some SQL calls it, or a macro or a view of any kind beneath it does."""
    names, waiting, seen = session.names, [outline], set[str]()
    while waiting:
        nodes = waiting.pop()
        if found := _draw_called(nodes, names.macros):
            return found
        for name in {ref.name.lower() for ref in table_refs(nodes) if ref.kind in ("name", "string")} - seen:
            seen.add(name)
            written = names.temporary_views.get(name) or session.project.helpers.get(name)
            if names.is_view(name):
                if found := _draw_in_stored(name, session):
                    return found
                written = definition.statement if "@" not in name and (definition := names.definition(name)) else None
            waiting += [Outliner().statement(written.nodes)] if written else []
    return None


def _draw_called(nodes: Nodes, macros: Mapping[str, str]) -> str | None:
    return min(_DRAWS & called_in(nodes, used_macros(nodes, macros).values()), default=None)


def _draw_in_stored(ref: str, session: Session) -> str | None:
    try:
        versions = session.versions.with_upstreams(session.catalog.version(ref))
    except Error:  # it has no such version yet
        return None
    return next(filter(None, (_draw_called(version.definition.nodes, version.macros) for version in versions)), None)


def refuse_draws_in_statement(context: Context, names: Names) -> None:
    """The rewriter has run each table and subquery that draws, so a draw that is left stands beside a call."""
    for fit, query in _learned_from(context):
        if found := _draw_called(parse(query), names.macros):
            raise _refusal(fit, found, "Move it into a subquery, which is drawn once.")


def refuse_draws_in_view(view: BoundView, session: Session) -> None:
    """A view draws anew at each read. A split made so would hold out rows that an operator has learned from."""
    learner = next((fit for fit in view.fits if fit.state is not None), None)
    for table in (leaf.record for leaf in view.leaves() if leaf.record.kind == "table"):
        if learner and (draw := draw_in(Outliner().statement(parse(f"FROM {table.written}")), session)):
            raise _refusal(learner, draw, f"Make {table.name} a table.")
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
