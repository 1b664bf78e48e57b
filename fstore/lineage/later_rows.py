"""What only the data can tell about time: whether later rows reach a feature, and whether a window has any."""

from collections.abc import Iterator

from fstore.api import types
from fstore.api.errors import Error, listed
from fstore.api.quoting import identifier
from fstore.api.timeline import Timeline
from fstore.lineage.columns import Lineage
from fstore.lineage.findings import Finding
from fstore.views.applying import on_sources
from fstore.views.bound import BoundView
from fstore.views.inputs import current_rows
from fstore.views.planner import APPLYING, Tables, bind
from fstore.views.session import Session
from fstore.views.timing import Cut, time_columns
from fstore.views.volatile import volatile_call

_CUTS = (0.27, 0.53, 0.81)
"""Where among the rows' times the sources are cut short. Uneven, so that not all fall at a period's end."""
_TOLERANCE = 1e-6


def changed_by_later_rows(lineage: Lineage, session: Session) -> Iterator[Finding]:
    """A feature must not change when the sources' rows after its time are taken away."""
    version, database = lineage.version, session.database
    timestamp = version.column(version.tags.timestamp)
    if not timestamp or version.tags.windows or not version.features or not types.is_moment(version.columns[timestamp]):
        return
    whole = on_sources(version, session, APPLYING)
    if not (columns := time_columns(whole)) or volatile_call(whole):
        return
    before, found = database.keep(_digests(whole)), set[str]()
    [(times,)] = database.rows(f"SELECT quantile_disc(DISTINCT known, {list(_CUTS)}) FROM {before}")
    for time in dict.fromkeys(times or ()):
        cut = bind(version, session, APPLYING, Tables(cut=Cut(columns, f"make_timestamp({time + 1}::BIGINT)")))
        tests = ", ".join(f"bool_or({_differs(name, whole)})" for name in version.features)
        pairs = f"{before} AS a JOIN ({_digests(cut)}) AS b USING (key, known, size)"
        [(moment, *differ)] = database.rows(
            f"SELECT make_timestamp({time}::BIGINT), {tests} FROM {pairs} WHERE known <= {time}"
        )
        for feature in (name for name, differs in zip(version.features, differ, strict=True) if differs):
            if feature not in found:
                found.add(feature)
                paths = listed(map(lineage.path, lineage.sources(feature)), 2)
                yield Finding(
                    "future",
                    feature,
                    f"{version.definition.statement.place}: {feature} sees past its row's time: up to {moment}, it "
                    f"changes when later rows are taken away ({paths}). "
                    "Stamp a period's total at its end or give it a @delay, and read history as of the row's own time.",
                )


def _digests(view: BoundView) -> str:
    """For the rows of each entity and time: how many they are, and a sum of each feature."""
    tags = view.version.tags
    timeline = Timeline(tags, view.columns)
    sums = (
        f"{x} := sum({x}::DOUBLE)" if types.is_numeric(view.columns[name]) else f"{x} := sum(hash({x}))"
        for name in view.version.features
        for x in [identifier(name)]
    )
    key = f"hash({', '.join([*map(identifier, tags.entity), timeline.stamped])})"
    known = f"{timeline.known()} // {timeline.ticks_per_microsecond}"
    return (
        f"SELECT {key} AS key, {known} AS known, count(*) AS size, struct_pack({', '.join(sums)}) AS features "
        f"FROM ({view.sql}) GROUP BY 1, 2"
    )


def _differs(feature: str, view: BoundView) -> str:
    a, b = (f"{side}.features.{identifier(feature)}" for side in "ab")
    is_near = f"abs({a} - {b}) <= {_TOLERANCE} * (1 + abs({a}))" if types.is_numeric(view.columns[feature]) else "false"
    return f"{a} IS DISTINCT FROM {b} AND ({is_near}) IS NOT TRUE"


def share_a_time(lineage: Lineage, session: Session, keys: frozenset[int]) -> bool:
    """Whether the rows that agree in these values of the plan all have one `@timestamp`, as those of one race do."""
    view, timestamp = lineage.view, lineage.version.tags.timestamp
    plan = view.plan
    if not timestamp or not plan.places([timestamp]):
        return False
    values = [*plan.origins_of([timestamp]), *keys]
    outputs = plan.outputs_by_origin
    copies = [copy for value in values if (copy := plan.origins.input_column(value))]
    try:
        if len(copies) == len(values) and len({leaf for leaf, _ in copies}) == 1:
            rows, names = current_rows(view.leaves()[copies[0].input].record, session), [name for _, name in copies]
        elif outputs.keys() >= set(values):
            rows, names = on_sources(lineage.version, session, APPLYING).sql, [outputs[value] for value in values]
        else:
            return False
    except Error:  # there is no data to ask
        return False
    time, *partition = map(identifier, names)
    return not session.database.rows(
        f"SELECT 1 FROM ({rows}) GROUP BY {', '.join(partition)} HAVING min({time}) < max({time}) LIMIT 1"
    )
