"""How a view's rows can be divided, as its plan shows. Whatever is in doubt makes it indivisible."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from fstore.api import types
from fstore.api.operators import Operator
from fstore.api.quoting import identifier
from fstore.api.tables import TableOperator
from fstore.plan import Plan, RowFlow, UnsupportedError
from fstore.plan.partitions import Partitioning, UnsafeError, check, key_outputs
from fstore.plan.rows import authors_sort
from fstore.views.bound import BoundInput, BoundView
from fstore.views.published import survives_parquet
from fstore.views.volatile import volatile_call
from fstore.windows.select import TIMESTAMP

ROW_NUMBER = "file_row_number"
"""DuckDB's name for a row's position in a Parquet file."""


class IndivisibleError(Exception):
    """All the rows must be computed. The message is a clause that says why."""


@dataclass(frozen=True)
class Link:
    """Which rows of the main table a row of some table can reach."""

    keys: dict[str, str] = field(default_factory=dict)
    """Only those in which these columns of the main table equal these of its own."""
    time: str | None = None
    """Only those whose `Scheme.time` is no earlier than this column of its own."""
    longest: int | None = None
    """And no more than this many microseconds later."""


@dataclass(frozen=True)
class Scheme:
    kind: Literal["parts", "keys", "windows"]
    main: int
    """The leaf whose rows the view's rows follow."""
    links: dict[int, Link]
    """By leaf. Unless the kind is `parts`, the main one is here too. A leaf that is not can reach any row."""
    in_order: bool = False
    """Whether the rows keep the order of the main table's."""
    one_to_one: bool = False
    """Whether they also are as many, so that a row's position tells which it came from."""
    outputs: dict[str, str] = field(default_factory=dict)
    """For each key column of the main table, an output that repeats it."""
    order_by: str = ""
    time: str | None = None
    """For the kind `parts`: the main table's column as of which it joins history."""


def scheme_of(bound: BoundView) -> Scheme:
    """Raises `IndivisibleError` if there is none."""
    if bound.by_own_types:
        raise IndivisibleError("some values of a source need a wider type than it had at fit")
    _refuse_whole_table_steps(bound)
    view = bound.events if bound.query.windows else bound
    plan = view.plan
    try:
        plan.known_root  # noqa: B018
    except UnsupportedError as error:
        raise IndivisibleError(f"it uses {error}") from None
    if len(driving := plan.driving_inputs()) != 1:
        raise IndivisibleError("its rows follow no one table")
    [main] = driving
    flow = plan.rows([main], positions_count=True)
    if flow is None or flow.effect == "mixed":
        steps = [step for step in flow.mixed_by if not step.keys] or flow.mixed_by if flow else ()
        raise IndivisibleError(f"{' and '.join(dict.fromkeys(map(str, steps))) or 'it'} can mix any rows")
    if bound.query.windows:
        return _for_windows(view, main, flow)
    in_order = flow.in_order and not flow.regrouped_by
    one_to_one = in_order and not flow.filtered and not flow.multiplied_by
    if flow.mixed_by or authors_sort(plan.root, plan.origins):
        return _by_keys(view, main, flow, in_order, one_to_one)
    try:
        check(plan.root, {main: None})
    except UnsafeError as error:
        raise IndivisibleError(f"it uses {error}") from None
    time = _as_of(view, main)
    links = {leaf: Link(keys) for leaf, keys in _joined_keys(view, main, [None]).items()}
    for leaf, timed in _timed_links(view).items() if time else ():
        links[leaf] = replace(timed, keys=links.get(leaf, timed).keys)
    return Scheme("parts", main, links, in_order, one_to_one, time=time)


def _refuse_whole_table_steps(bound: BoundView) -> None:
    if call := volatile_call(bound):
        raise IndivisibleError(f"it calls {call}, whose value can change from run to run")
    if ROW_NUMBER in map(str.lower, bound.columns):
        raise IndivisibleError(f"it has a column named {ROW_NUMBER}")
    for view in bound.tree():
        if view.query.context.database.changed_settings.get("default_collation"):
            raise IndivisibleError("DuckDB's default_collation is set")
        operators: list[Operator[object]] = [fit.operator for fit in view.fits]
        for operator in operators:
            if operator.trains_otherwise or (view.query.reads_rows and isinstance(operator, TableOperator)):
                raise IndivisibleError(f"{operator.name} looks at all the training rows together")


def _by_keys(view: BoundView, main: int, flow: RowFlow, in_order: bool, one_to_one: bool) -> Scheme:
    """A view that only sorts its rows is divided by the columns that it copies."""
    if in_order and not one_to_one:
        raise IndivisibleError(f"{flow.mixed_by[0]} mixes rows whose order must be kept, and not all are kept")
    keys = _keys(view, main, flow)
    outputs = {key: names[0] for key, names in keys.items() if names}
    if not (chosen := list(keys if one_to_one else outputs)):
        what = f"{flow.mixed_by[0]} mixes rows" if flow.mixed_by else "it sorts its rows"
        raise IndivisibleError(f"{what}, and its key is no column of the source that the view also gives")
    links = _links_by_key(view, main, chosen)
    return Scheme("keys", main, links, in_order, one_to_one, outputs, _order_by(view))


def _for_windows(events: BoundView, main: int, flow: RowFlow) -> Scheme:
    windows = events.query.windows
    assert windows is not None
    if windows.select.reads_the_time or windows.longest_wait:
        raise IndivisibleError("every key's values move with the time of the newest event")
    found = _keys(events, main, flow).items()
    outputs = {key: name for key, names in found for name in names if name in windows.entity}
    if not outputs:
        raise IndivisibleError("its @entity is no column of the source")
    links = _links_by_key(events, main, list(outputs))
    links[main] = replace(_timed_link(events).get(events.leaves()[main], Link()), keys=links[main].keys)
    order_by = ", ".join(_typed(name, windows.columns) for name in windows.entity)
    return Scheme("windows", main, links, outputs=outputs, order_by=order_by)


def _keys(view: BoundView, main: int, flow: RowFlow) -> dict[str, list[str]]:
    """The main table's columns in which two rows that meet are always equal, each with the outputs that repeat it."""
    plan, columns, found = view.plan, view.leaves()[main].columns, {}
    sources = map(plan.origins.input_column, flow.keys) if flow.mixed_by else map(plan.copy_of, plan.columns)
    for leaf, name in sorted(set(filter(None, sources))):
        if leaf == main and _is_hashable(columns[name]) and _is_safe(plan, {main: name}):
            found[name] = [plan.columns[at] for at in key_outputs(plan.root, {main: name})]
    return found


def _links_by_key(view: BoundView, main: int, keys: Sequence[str]) -> dict[int, Link]:
    links = {leaf: Link(pairs) for leaf, pairs in _joined_keys(view, main, keys).items()}
    return links | {main: Link({key: key for key in keys})}


def _joined_keys(view: BoundView, main: int, keys: Sequence[str | None]) -> dict[int, dict[str, str]]:
    """For each other leaf, the columns by which alone its rows meet the main table's. None stands for any key."""
    plan, leaves = view.plan, view.leaves()
    if plan.batch_functions or any(step.call and step.call.effect == "mixed" for step in plan.root.ordered()):
        return {}  # such an operator may mix another table's rows in ways that no plan shows
    found: dict[int, dict[str, str]] = {}
    for key in keys:
        for (leaf, own), (other, name) in dict.fromkeys(check(plan.root, {main: key})):
            if other != main or leaf == main or not own or not name or key not in (None, name):
                continue
            type, own_type = leaves[main].columns[name], leaves[leaf].columns[own]
            is_alike = _is_hashable(type) and types.for_hashing(type) == types.for_hashing(own_type)
            if is_alike and _is_safe(plan, {main: name, leaf: own}):
                found.setdefault(leaf, {}).setdefault(name, own)
    return found


def _is_safe(plan: Plan, layout: Partitioning) -> bool:
    try:
        check(plan.root, layout)
    except UnsafeError:
        return False
    return True


def _is_hashable(type: str) -> bool:
    return not types.is_nested(type) and type != types.NULL and survives_parquet([type])


def _order_by(view: BoundView) -> str:
    plan = view.plan
    if (step := authors_sort(plan.root, plan.origins)) is None:
        return ""
    names = plan.outputs_by_origin
    items = []
    for sort in step.order:
        name = names.get(plan.origins.of_term(step, sort.term))
        if name is None or not _is_hashable(view.columns[name]):
            raise IndivisibleError("it sorts its rows by something that is not one of its columns")
        items.append(f"{_typed(name, view.columns)} {sort.direction}")
    return ", ".join(items)


def _typed(name: str, columns: dict[str, str]) -> str:
    return f"CAST({identifier(name)} AS {columns[name]})"


def _primary_views(view: BoundView) -> list[BoundView]:
    """The view, and those beneath it that are not reached through a table operator's further tables."""
    inputs = (input for inner in view.tree() for input in inner.inputs if not input.secondary)
    return [view, *dict.fromkeys(input.rows for input in inputs if isinstance(input.rows, BoundView))]


def joined_views(view: BoundView) -> list[BoundInput]:
    """The views that table operators are given, but for those beneath another such."""
    inputs = (input for inner in _primary_views(view) for input in inner.inputs)
    return [input for input in inputs if input.secondary and isinstance(input.rows, BoundView)]


def _as_of(view: BoundView, main: int) -> str | None:
    """The main table's column, if every operator that is given further tables reads them as of it."""
    plan, found = view.plan, set()
    fits = {call: fit for inner in _primary_views(view) for call, fit in inner.query.context.results.table_fits.items()}
    for step in plan.root.ordered():
        fit = fits.get(step.call) if step.call and step.argument is None else None
        if fit is None or fit.table is None or not fit.table.others:
            continue
        assert isinstance(fit.operator, TableOperator)
        name, names, rows = fit.operator.as_of_column(), list(fit.table.columns), step.call_arguments().get(0)
        if name not in names or rows is None or len(rows.outputs) != len(names):
            return None
        found.add(plan.origins.input_column(plan.origins.of_output(rows, names.index(name))))
    source = found.pop() if len(found) == 1 else None
    is_time = source and source[0] == main and types.is_moment(view.leaves()[main].columns[source[1]])
    return source[1] if source and is_time else None


def _timed_links(view: BoundView) -> dict[int, Link]:
    """By leaf, where it is read through one joined view and gives that its times."""
    leaves, joined = view.leaves(), [input.rows for input in joined_views(view) if isinstance(input.rows, BoundView)]
    return {
        leaves.index(leaf): link
        for inner in joined
        for leaf, link in _timed_link(inner).items()
        if sum(leaf in other.leaves() for other in set(joined)) == 1
    }


def _timed_link(view: BoundView) -> dict[BoundInput, Link]:
    """The leaf whose column the view's `@timestamp` repeats, if the view treats each of its rows by itself."""
    windows = view.query.windows
    name = TIMESTAMP if windows else view.version.tags.timestamp
    if not name or not (source := view.plan.copy_of(name)):
        return {}
    leaf, flow = view.leaves()[source[0]], view.plan.rows([source[0]], positions_count=True)
    if flow is None or flow.mixed_by or not types.is_moment(leaf.columns[source[1]]):
        return {}
    lengths = list(windows.windows.values()) if windows else [None]
    return {leaf: Link(time=source[1], longest=None if None in lengths else max(filter(None, lengths)) * 10**6)}
