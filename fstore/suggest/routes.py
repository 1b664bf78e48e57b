"""The ways from a row of labels to the rows of other tables, and the columns that each way offers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from fstore.api import types
from fstore.suggest import words
from fstore.suggest.schema import Entity, SourceTable
from fstore.suggest.words import NameMaker, spelt

MOST_LATE = 0.05
"""A date that is more often than this still to come, when it is asked for, was written afterwards."""
_INSPECTED_ROWS = 200_000
_UNITS = {"m": 60, "h": 3600, "d": 86400, "r": 1}
_MOST_LOOKUPS = 2
"""How many links are followed from a row. Fewer are, where the row was itself reached by one."""


@dataclass(frozen=True)
class Field:
    """A column of a route's rows: the table's own, or one that is looked up."""

    name: str
    sql: str
    type: str
    source: str
    """Such as `orders.amount`."""
    joins: tuple[str, ...] = ()
    entity: Entity | None = None
    """What it stands for, if it is a key."""
    is_plain: bool = False
    """Whether the table has it under this name."""


@dataclass(frozen=True, eq=False)
class Anchor:
    """A key that each row of labels has: one of its columns, or what an earlier reading gives."""

    column: str
    entity: Entity
    prefix: str
    """Of its features' names. The entity's own have none."""
    meaning: str
    reading: RouteReading | None = None


@dataclass(frozen=True, eq=False)
class Route:
    """The rows of one table that belong to an anchor: its events, or its one row."""

    name: str
    anchor: Anchor
    table: SourceTable
    key: Field
    time: Field | None
    fields: Sequence[Field] = field(repr=False)
    has_events: bool

    def rows(self, fields: Iterable[Field]) -> str:
        """What follows FROM, to give these fields beside the key and the time."""
        used = list(dict.fromkeys((self.key, *filter(None, [self.time]), *fields)))
        source = spelt(self.table.name)
        if all(one.is_plain for one in used):
            return source
        items = ",\n           ".join(one.sql if one.is_plain else f"{one.sql} AS {spelt(one.name)}" for one in used)
        joins = "".join(f"\n    {join}" for join in dict.fromkeys(join for one in used for join in one.joins))
        return f"(\n    SELECT {items}\n    FROM {source}{joins}\n)"


@dataclass(frozen=True)
class RouteReading:
    """One column of a view over a route: an aggregate over a window, or a value of the one row."""

    route: Route
    alias: str
    sql: str
    fields: tuple[Field, ...]
    window: str | None = None

    @property
    def column(self) -> str:
        """Its name once `fe_history` has joined it."""
        if self.window is None:
            return self.alias
        amount, _, unit = self.window.partition(" ")
        return f"{self.alias}_{amount}{unit[:1]}"


def length_of(window: str) -> float:
    """In seconds, or for a window of rows, in rows."""
    amount, _, unit = window.partition(" ")
    return math.inf if window == "all" else int(amount) * _UNITS[unit[0]]


def routes_from(anchor: Anchor, tables: Sequence[SourceTable], names: NameMaker, notes: list[str]) -> Iterator[Route]:
    """The tables that hold the anchor's key, themselves or through a row that they link to."""
    for table in tables:
        is_direct = anchor.entity in table.links.values()
        if not is_direct and not any(anchor.entity in parent.links.values() for _, parent in table.parents):
            continue
        time, fields = _Fields(table, anchor, notes).all()
        keys = [one for one in fields if one.entity == anchor.entity and one.is_plain == is_direct]
        for key in keys if is_direct else keys[:1]:
            is_one_row = key.is_plain and key.name == table.key and (anchor.entity.table is table or time is None)
            if time is None and not is_one_row:
                if is_direct and not anchor.reading:
                    notes.append(f"Left out {table.name}: it has no time, so what was known when cannot be told.")
                continue
            role = words.stem(key.name) if len(keys) > 1 and is_direct else ""
            name = names.new(anchor.prefix, table.name, role and f"as {role}")
            others = [one for one in fields if one is not key and not (one.is_plain and one.name == table.key)]
            yield Route(name, anchor, table, key, time, others, not is_one_row)


class _Fields:
    """The columns of a table's rows, with those of the rows that they link to."""

    def __init__(self, table: SourceTable, anchor: Anchor, notes: list[str]) -> None:
        self.table, self.entity, self.notes = table, anchor.entity, notes
        self.lookups = _MOST_LOOKUPS if anchor.reading is None else int(anchor.entity not in table.links.values())
        self.names = NameMaker(table.name, *table.columns)
        self.alias = spelt(table.name)
        self.timed_alias = spelt(self.names.new("its", words.stem(table.time or "")))
        """Of the row that gives this one its time, if it has none of its own."""
        # A customer's tags do not date from when the customer signed up.
        is_timeless = table.links.get(table.time or "") == self.entity
        self.time = None if is_timeless or table.time is None else self._time(table.time)

    def all(self) -> tuple[Field | None, list[Field]]:
        return self.time, list(self._of(self.table, self.alias, "", (), (self.table,)))

    def _time(self, column: str) -> Field:
        table, sql, source = self.table, f"{self.alias}.{spelt(column)}", f"{self.table.name}.{column}"
        if types.is_moment(table.columns[column]):
            return Field(column, sql, table.columns[column], source, is_plain=True)
        if parent := dict(table.parents).get(column):
            assert parent.time is not None
            alias = self.timed_alias
            join = f"JOIN {spelt(parent.name)} AS {alias} ON {alias}.{spelt(parent.key or '')} = {sql}"
            return Field(self.names.new(parent.time), _moment(parent, alias), "TIMESTAMP", source, (join,))
        return Field(self.names.new("year_end"), _moment(table, self.alias), "DATE", source)

    def _of(
        self, table: SourceTable, alias: str, prefix: str, joins: tuple[str, ...], path: tuple[SourceTable, ...]
    ) -> Iterator[Field]:
        if table.updated_by:
            self.notes.append(
                f"Left out the values of {table.name}: {table.updated_by} shows that its rows are updated in place, "
                "so they may hold what came later."
            )
        for column, type in table.columns.items():
            is_fixed = column in table.links or column == table.time
            if (is_fixed or not table.updated_by) and not (joins and column == table.key):
                name = self.names.new(prefix, column) if joins else column
                sql, source = f"{alias}.{spelt(column)}", f"{table.name}.{column}"
                yield Field(name, sql, type, source, joins, table.links.get(column), not joins)
        for column, parent in table.parents:
            if len(path) <= self.lookups and parent not in path and parent is not self.entity.table:
                yield from self._looked_up(f"{alias}.{spelt(column)}", column, parent, joins, path)

    def _looked_up(
        self, sql: str, column: str, parent: SourceTable, joins: tuple[str, ...], path: tuple[SourceTable, ...]
    ) -> Iterator[Field]:
        """A row that has a time is joined only to events that are no earlier."""
        prefix = words.stem(column)
        if self.time and column == self.table.time and not joins:
            yield from self._of(parent, self.timed_alias, prefix, self.time.joins, (*path, parent))
            return
        alias = spelt(self.names.new("its", prefix))
        join = f"LEFT JOIN {spelt(parent.name)} AS {alias} ON {alias}.{spelt(parent.key or '')} = {sql}"
        if parent.time is not None:
            if self.time is None or parent.time in parent.links:
                return
            joins, in_time = (*self.time.joins, *joins), f"{_moment(parent, alias)} <= {self.time.sql}"
            # Under a time such as last_seen, that a row is joined at all would tell what came later.
            if not parent.settings.get("time") and self._share(f"NOT {in_time}", (*joins, join)) > MOST_LATE:
                self.notes.append(
                    f"Did not look up {parent.name} from {self.table.name}: its {parent.time} is often later."
                )
                return
            join += f" AND {in_time}"
        yield from self._of(parent, alias, prefix, (*joins, join), (*path, parent))

    def _share(self, condition: str, joins: tuple[str, ...]) -> float:
        rows = f"(FROM ({self.table.rows}) LIMIT {_INSPECTED_ROWS}) AS {self.alias} {' '.join(dict.fromkeys(joins))}"
        return float(self.table.database.rows(f"SELECT avg(({condition})::INTEGER) FROM {rows}")[0][0] or 0)


def _moment(table: SourceTable, alias: str) -> str:
    """A year's record is complete, and so known, on its last day."""
    assert table.time is not None
    sql = f"{alias}.{spelt(table.time)}"
    return sql if types.is_moment(table.columns[table.time]) else f"make_date({sql}::INTEGER, 12, 31)"
