"""The sources as they stood at an earlier time, for a backtest and for the audit."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from fstore.api import types
from fstore.api.quoting import identifier
from fstore.api.timeline import in_utc
from fstore.views.bound import BoundInput, BoundView
from fstore.views.conform import Conformed
from fstore.windows.select import TIMESTAMP


@dataclass(frozen=True)
class Cut:
    """Takes away the rows from a time on."""

    columns: Mapping[str, Collection[str]]
    """By base table, the columns that date its rows. A row stays if any is earlier. Any other table stays whole."""
    moment: str
    """SQL for a TIMESTAMP in UTC."""

    def of(self, input: BoundInput) -> BoundInput:
        times = [
            in_utc(identifier(name)) for name in input.columns if name in self.columns.get(input.record.base_name, ())
        ]
        if not times or not isinstance(input.rows, Conformed):
            return input
        is_later = f"coalesce(least({', '.join(times)}) >= {self.moment}, false)"
        rows = replace(input.rows, sql=f"SELECT * FROM ({input.rows.sql}) WHERE NOT {is_later}")
        return replace(input, rows=rows, cut_at=self.moment)


def time_columns(bound: BoundView) -> dict[str, set[str]]:
    """By base table, each column that is the one time from which a view's `@timestamp` is made."""
    found: dict[str, set[str]] = {}
    for view in bound.tree():
        times = [source for source, type in (timestamp_sources(view) or {}).items() if types.is_moment(type)]
        if len(times) == 1:
            [(table, column)] = times
            found.setdefault(table, set()).add(column)
    return found


def timestamp_sources(view: BoundView) -> dict[tuple[str, str], str] | None:
    """By base table and name, the type of each column from which its `@timestamp` is made. None if it has no tag."""
    view = view.as_joined
    if not (timestamp := TIMESTAMP if view.query.windows else view.version.tags.timestamp):
        return None
    leaves, (_, sources) = view.leaves(), view.plan.value_sources([timestamp])
    return {(leaves[at].record.base_name, name): leaves[at].columns[name] for at, name in sources}
