"""Training rows from before the oldest version that is kept of a row that they join."""

from collections.abc import Iterator

from fstore.api.errors import listed
from fstore.api.quoting import identifier
from fstore.api.timeline import in_utc
from fstore.api.validity import VALID_FROM
from fstore.lineage.columns import Lineage
from fstore.lineage.findings import Finding
from fstore.views.applying import on_sources
from fstore.views.bound import BoundView
from fstore.views.inputs import history_of
from fstore.views.session import Session


def overwritten(lineage: Lineage, session: Session) -> Iterator[Finding]:
    """It needs the rows' time, and the key by which they are joined, among the view's columns."""
    version = lineage.version
    columns = {name.lower() for name in version.columns}
    fits = lineage.table_fits.values()
    times = [version.tags.timestamp, *(fit.operator.as_of_column() for fit in fits)]
    if (time := next((name for name in times if name and name.lower() in columns), None)) is None:
        return
    inputs = (input for view in lineage.view.tree() for input in view.inputs if input.record.secondary)
    for joined in dict.fromkeys(input.rows for input in inputs if isinstance(input.rows, BoundView)):
        entity = joined.version.tags.entity
        if not entity or joined.query.windows or not columns.issuperset(map(str.lower, entity)):
            continue
        origins = [joined.plan.value_sources([name])[1] for name in entity]
        if any(len(sources) != 1 for sources in origins) or len({min(sources)[0] for sources in origins}) != 1:
            continue
        record, own_key = joined.leaves()[min(origins[0])[0]].record, [min(sources)[1] for sources in origins]
        history = history_of(record, session)
        if history is None or set((kept := history.versions()).rule.key) != set(own_key):
            continue
        same_key = " AND ".join(
            f"training.{identifier(name)}::VARCHAR = oldest.{identifier(own)}::VARCHAR"
            for name, own in zip(entity, own_key, strict=True)
        )
        moment, cursor = in_utc(f"training.{identifier(time)}"), in_utc(f"oldest.{identifier(str(kept.rule.cursor))}")
        is_earlier = f" AND epoch_us({moment}) < {history.kept.since}" if history.kept else ""
        [(count, first, last)] = session.database.rows(f"""
            SELECT count(*), min({moment}), max({moment}) FROM ({on_sources(version, session).sql}) AS training
            JOIN (FROM {kept.table} WHERE {VALID_FROM} IS NULL) AS oldest ON {same_key} AND {moment} < {cursor}
            {is_earlier}""")
        if count:
            yield Finding(
                "overwritten",
                None,
                f"{version.definition.statement.place}: {count:,} of its rows, from {first} to {last}, are older than "
                f"the oldest kept version of their {listed(entity)} in {record.name}. What {joined.version.view} "
                "held for them then is lost. Leave those rows out, or accept this with @allow overwritten.",
            )
