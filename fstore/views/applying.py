"""A stored version on its sources' current rows, or on new ones."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from fstore.api.errors import Error, Notice, listed, suggest
from fstore.api.tables import Lookup
from fstore.engine.context import Options
from fstore.engine.database import empty, errors_at
from fstore.frontend.tokens import first
from fstore.plan import A_JOIN
from fstore.state.catalog import InputRecord, Version
from fstore.views.bound import BoundView
from fstore.views.cautions import refuse_batch_statistics
from fstore.views.conform import Conformed
from fstore.views.inputs import current_rows, file_in_place_of
from fstore.views.outcomes import refuse_choosing_by_outcomes
from fstore.views.past import PastRows, look_back, with_past, without_need_of_the_label
from fstore.views.planner import APPLYING, TRAINING, Tables, bind
from fstore.views.records import DictRows, select_records
from fstore.views.relations import joins_events
from fstore.views.row_types import by_own_types, new_rows_apart, tells_types_apart, widened_leaves
from fstore.views.session import Session
from fstore.views.versions import Versions

NewRows = str | Path | DictRows
"""A SELECT, a file, or dicts."""


def on_sources(version: Version, session: Session, options: Options = TRAINING) -> BoundView:
    """What `FROM v` reads."""
    view = checked(bind(version, session, options))
    widened = widened_leaves(view)
    if not widened or not tells_types_apart(view, bind(version, session, options, Tables(dry=True))):
        return view
    (at, casts), *others = widened.items()
    leaf = view.leaves()[at]

    def over_part(part: str) -> BoundView:
        return bind(version, session, options, Tables(lambda record, _: part if record is leaf.record else None))

    is_row_wise = not (others or leaf.secondary or any(inner.query.reads_rows for inner in view.tree()))
    if is_row_wise and (statement := by_own_types(view, at, current_rows(leaf.record, session), over_part)):
        return replace(view, by_own_types=statement)
    name = next(iter(casts))
    raise Error(
        f"{name} of {leaf.record.name} was {leaf.record.columns[name]} at fit, and now needs {leaf.columns[name]}. "
        "That would change the features of its other rows too. Correct the new values, or refit the view."
    ).at(version.ref)


def on_new_rows(
    version: Version,
    session: Session,
    rows: NewRows | None,
    named: Mapping[str, NewRows] | None = None,
    online: Callable[[Version], Lookup] | None = None,
    remote: bool = False,
    past: bool = False,
) -> BoundView:
    """What `fe_apply` reads. `named` replaces sources or upstream views by name.

    With `past`, the rows take their places among the source's wherever the view looks back.
    """
    named = {name.lower(): value for name, value in (named or {}).items()}
    inputs = [*session.versions.inputs(version), *session.versions.inputs(version, applied=True)]
    known = {record.base_name: record for record, _ in inputs}
    with errors_at(version.ref):
        for name in named.keys() - known:
            raise Error(f"reads nothing named {name}.{suggest(name, sorted(known))}")
        for record, _ in session.versions.inputs(version):
            if record.base_name in named and joins_events(record, session.versions):
                raise Error(f"joins the window view {record.name}, which rows cannot replace. Replace its source.")
        main = (
            None
            if rows is None
            else main_input(version, session, _replaced(version, session.versions, frozenset(named)))
        )
        unread = label_tables(version, session, frozenset(named))
    if rows is None:  # a call that names its tables gets the label too, where that can be had
        unread = frozenset(name for name in unread if not _is_there(known[name], session))

    queries: dict[bool, str] = {}
    """The SELECT of what was given, by whether it is history."""

    def supply(record: InputRecord, secondary: bool) -> str | None:
        is_main = not secondary and not record.upstream and record.base_name == main
        given = rows if is_main else named.get(record.base_name)
        if given is None:
            return None
        queries[secondary] = select_given(given, record, session)
        return queries[secondary]

    def bound(supplier: Callable[[InputRecord, bool], str | None]) -> BoundView:
        tables = Tables(supplier, None, unread, online=online)
        view = bind(version, session, replace(APPLYING, remote=remote), tables)
        refuse_choosing_by_outcomes(view)
        if past and (table := main or _followed_table(view)) and known[table].kind not in ("operator", "view"):
            return checked_with_past(view, table, lambda leaf: current_rows(leaf.record, session))
        return checked(view)

    def over_part(part: str) -> BoundView:
        return bound(lambda record, secondary: part if record in new and not secondary else supply(record, secondary))

    view = bound(supply)
    new = [leaf.record for leaf in view.leaves() if leaf.has_new_rows]
    return new_rows_apart(view, queries[False], over_part) if new else view


def _followed_table(view: BoundView) -> str | None:
    """Of the tables that were replaced by name, the one whose rows the view's follow."""
    names = {view.leaves()[at].record.base_name for at in view.plan.driving_inputs() if at in view.new_leaves}
    return names.pop() if len(names) == 1 else None


def checked_with_past(view: BoundView, table: str, past_rows: PastRows) -> BoundView:
    """As `checked`, and where the view looks back, the new rows of that table are put among earlier ones."""
    if (back := look_back(view, table)) is None:
        return checked(view)
    view = checked(without_need_of_the_label(view))
    with errors_at(view.version.ref):
        return with_past(view, back, past_rows)


def select_given(given: NewRows, record: InputRecord, session: Session) -> str:
    """A SELECT of rows that stand in for an input. A file or dicts are read by the types that it had at fit."""
    if isinstance(given, Path):
        return session.reader.select(file_in_place_of(record, given, session), record.columns)
    return given if isinstance(given, str) else select_records(given, record.columns, session.database)


def _replaced(version: Version, versions: Versions, named: frozenset[str]) -> frozenset[str]:
    """The named inputs that new rows cannot also stand for. Where the only table is its own history, they can."""
    if base_tables(version, versions, named):
        return named
    history = {record.base_name for record, secondary in versions.inputs(version) if secondary}
    return named - history.intersection(base_tables(version, versions))


def without_rows(
    version: Version, session: Session, portable: bool = False, unread: frozenset[str] = frozenset()
) -> BoundView:
    """A version as it is applied, over empty tables that `BoundView.over` can swap for others. It reads no data."""
    return bind(version, session, replace(APPLYING, portable=portable), Tables(supply_nothing, unread=unread, dry=True))


def supply_nothing(record: InputRecord, secondary: bool) -> str | None:
    """Gives no rows as the new rows of each base table."""
    return None if secondary or record.upstream else empty(record.columns)


def checked(view: BoundView) -> BoundView:
    """Refuse rows that lack, or have spoilt, a column that is needed. What else is made from such a column is NULL."""
    leaves = view.leaves()
    if not any(leaf.faults or leaf.is_unread for leaf in leaves):
        return view
    for leaf, names in zip(leaves, view.needed(), strict=True):
        leaf.refuse(view.version, names)
    absent = {
        (at, name) for at, leaf in enumerate(leaves) if isinstance(leaf.rows, Conformed) for name in leaf.rows.absent
    }
    return view if view.training else view.lacking(absent)


def _is_there(record: InputRecord, session: Session) -> bool:
    try:
        current_rows(record, session)
    except Error:
        return False
    return True


def base_tables(version: Version, versions: Versions, stop: frozenset[str] = frozenset()) -> list[str]:
    """The tables that new rows could replace. The inputs named in `stop` are left out, with all beneath them."""
    found = versions.inputs(version, stop, applied=True)
    return list(dict.fromkeys(record.base_name for record, secondary in found if not secondary and not record.upstream))


def main_input(version: Version, session: Session, stop: frozenset[str] = frozenset()) -> str:
    """The base table that new rows replace: of several, the one that the output's rows follow."""
    names = base_tables(version, session.versions, stop)
    if not names:
        raise Error("reads no table, so there is nothing for new rows to replace.")
    if len(names) > 1:
        driving = _shape(version, session, stop).driving_tables()
        needed = [name for name in names if name not in label_tables(version, session, stop)]
        names = [name for name in needed if name in driving] or needed or names
    if len(names) > 1:
        raise Error(
            f"reads {listed(names)}, so say which the rows replace: fe_apply({version.view}, {names[0]} := new_rows), "
            f"or on the command line {names[0]}=FILE."
        )
    return names[0]


def main_records(version: Version, session: Session) -> list[InputRecord]:
    """Each place where the version reads the table that new rows stand in for."""
    main = main_input(version, session)
    inputs = session.versions.inputs(version, applied=True)
    return [record for record, secondary in inputs if not secondary and record.base_name == main]


def label_tables(version: Version, session: Session, stop: frozenset[str] = frozenset()) -> frozenset[str]:
    """The base tables that are joined for the label alone."""
    names = base_tables(version, session.versions, stop)
    if version.label is None or len(names) + len(stop) < 2:
        return frozenset()
    shape = _shape(version, session, stop)
    only = shape.plan.inputs_only_for(version.label)
    leaves = [(leaf.record.base_name, at in only) for at, leaf in enumerate(shape.leaves()) if not leaf.secondary]
    return frozenset(name for name in names if all(is_only for other, is_only in leaves if other == name))


def _shape(version: Version, session: Session, stop: frozenset[str]) -> BoundView:
    """A version over empty tables, with no history beneath it."""

    def supply(record: InputRecord, secondary: bool) -> str | None:
        return empty(record.columns) if secondary or record.base_name in stop or not record.upstream else None

    return bind(version, session, APPLYING, Tables(supply, dry=True))


def for_requests(view: BoundView) -> BoundView:
    """The view as it answers a request. Raises unless each row gets its features by itself."""
    label = view.version.label
    flow = view.flow(name for name in view.columns if name != label)
    for step in flow.mixed_by:
        raise Error(
            f"cannot answer for one request: {step} at {_where_mixed(view)} spans the supplied rows, so a row's "
            "features would depend on those sent with it. Use fe_agg for a statistic that is learned at fit, or move "
            "that part into a view of its own with @entity, or with @window for a row's past, and join it with "
            "fe_history."
        ).at(view.version.ref)
    for what in flow.multiplied_by:
        if what != A_JOIN:  # a join is held to one match as it runs
            raise Error(
                f"cannot answer for one request: {what} can give several rows for one. Use fstore apply, or keep the "
                "values in a list."
            ).at(view.version.ref)
    return replace(view, blanked=(*view.blanked, label)) if label and view.flow().mixed_by else view


def _where_mixed(view: BoundView) -> str:
    """The place of the lowest view that mixes the new rows."""
    lowest = next((inner for inner in reversed(view.tree()) if inner.new_leaves and inner.flow().mixed_by), view)
    return first(lowest.version.definition.body).place


def tell_of_new_rows(view: BoundView, session: Session) -> None:
    """Refuse what depends on the batch, and say how many of the supplied rows give no output row."""
    refuse_batch_statistics(view, session.names)
    supplied = {leaf.rows.sql for leaf in (view.alone or view).leaves() if leaf.has_new_rows}
    flow = view.flow()
    if len(supplied) == 1 and flow.filtered and flow.regrouped_by not in ("GROUP BY", "an aggregate"):
        counts = f"SELECT (SELECT count(*) FROM ({supplied.pop()})), (SELECT count(*) FROM ({view.sql}))"
        [(given, kept)] = session.database.rows(counts)
        say_dropped(view.version, given, kept)


def say_dropped(version: Version, given: int, kept: int) -> None:
    if kept < given:
        warnings.warn(f"{version.ref} dropped {given - kept:,} of {given:,} rows.", Notice, stacklevel=2)
