"""Each row with the features that were known at its time."""

from dataclasses import dataclass

from fstore.api import ColumnRef, Error, Table, TableOperator, Timeline, identifier
from fstore_plugins.history.joins import ROW, in_asked_order, left_join, matches, own_outcomes
from fstore_plugins.history.notes import note
from fstore_plugins.history.use import Joined, require_moment


@dataclass(frozen=True)
class History(TableOperator[None]):
    """Join each row to the features of views as they stood at its time. Every row comes back once, in order.

    From each view it takes the entity's latest row that was known by `as_of` and had not expired, or else NULLs.
    From a view with `@window` it takes the aggregates over the windows that end at `as_of`.
    """

    name = "fe_history"
    example = """CREATE TABLE logs AS FROM (VALUES (1, DATE '2024-05-01', 4), (1, DATE '2024-05-03', 9)) t(id, day, x);
-- @entity id
-- @timestamp day
CREATE VIEW meters AS FROM logs;
FROM fe_history((SELECT 1 AS id, DATE '2024-05-02' AS asked), meters, as_of := asked)"""
    tables = (2, None)
    row_effect = "one to one"

    as_of: ColumnRef | None = None
    """Each row's time. It is needed if any view has a `@timestamp`."""
    strict: bool = False
    """Leave out what is stamped at exactly `as_of`."""

    def fit(self, table: Table) -> None:
        for joined in self._joined(table):
            timeline = self._timeline(joined)
            if joined.view.has_trailing_window():
                table.call.warn(
                    f"{joined.view.name} has a RANGE ... PRECEDING window, which ends at a key's last event and not at "
                    "the row's own time. For a window that does, write a GROUP BY under the tag @window."
                )
            if timeline is None or self.as_of is None or self.strict or timeline.tags.delay or timeline.tags.window:
                continue
            if share := own_outcomes(table, joined, timeline, self.as_of):
                table.call.warn(
                    f"{share:.0%} of the matches in {joined.view.name} are stamped at exactly {self.as_of.name}, "
                    "so rows are probably seeing their own outcome. Set strict := true, or give the view a @delay."
                )

    def apply(self, table: Table, state: None) -> str:
        taken = set(map(str.lower, table.columns))
        items = [f"asked.{identifier(name)}" for name in table.columns]
        lookups, joins = [], []
        for index, joined in enumerate(self._joined(table)):
            found, timeline = f"__fe_found_{index}", self._timeline(joined)
            if lookup := joined.view.online:
                at = self.as_of.sql if timeline and self.as_of is not None else None
                if at and self.as_of is not None and self.as_of.type == "TIMESTAMPTZ_NS":
                    at = f"make_timestamp_ns(epoch_ns({at}))"  # a type that a view in microseconds can read
                lookups.append(
                    f"{lookup([table.render(key) for key in joined.keys.values()], at, self.strict)} AS {found}"
                )
            else:
                query = matches("__fe_asked", table, joined, timeline, self.as_of, self.strict)
                joins.append(left_join(query, found))
            names = {name: joined.claim(name, taken) for name in joined.features}
            if names and not lookup and all(own == new for own, new in names.items()):
                items.append(f"{found}.* EXCLUDE ({ROW})")  # hundreds of names are slow to parse
            else:
                items += [f"{found}.{identifier(own)} AS {identifier(new)}" for own, new in names.items()]
        numbers = [f"row_number() OVER () AS {ROW}"] * bool(joins)
        asked = f"SELECT {', '.join(['*', *lookups, *numbers])} FROM {table.sql}"
        if not joins:
            return f"SELECT {', '.join(items)} FROM ({asked}) AS asked"
        return in_asked_order(items, asked, joins)

    def explain(self, table: Table, state: None, column: str) -> str | None:
        taken = set(map(str.lower, table.columns))
        for joined in self._joined(table):
            for name in joined.features:
                if joined.claim(name, taken) == column:
                    return note(table, joined, name, self._timeline(joined), self.as_of, self.strict)
        return None

    def as_of_column(self) -> str | None:
        return None if self.as_of is None else self.as_of.name

    def _joined(self, table: Table) -> list[Joined]:
        views = [Joined.of(other, table) for other in table.others]
        for joined in views:
            if joined.view.tags.horizon:
                raise Error(f"cannot join {joined.view.name}, which looks ahead by its @horizon. Use fe_future.")
        return views

    def _timeline(self, joined: Joined) -> Timeline | None:
        if not joined.view.tags.timestamp:
            return None
        if self.as_of is None:
            raise Error(f"needs as_of := the rows' time, since {joined.view.name} has a @timestamp.")
        require_moment(self.as_of, "as_of")
        return Timeline(joined.view.tags, joined.table.columns, self.as_of.type)
