"""Each table's key, its links to others, and its time: found from names and values, or given in fstore.toml."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fstore.api import types
from fstore.api.errors import Error, listed, suggest
from fstore.api.quoting import identifier, spelled_in
from fstore.engine.database import Database
from fstore.suggest import words

_COMPARED_VALUES = 2000
_LEAST_SHARE_BY_NAME, _LEAST_SHARE_BY_VALUES = 0.3, 0.8
"""How many of a column's values another must hold, for the two to be linked. Only text is linked by values alone."""


@dataclass(eq=False)
class SourceTable:
    name: str
    rows: str
    """A SELECT."""
    database: Database
    settings: Mapping[str, Any]
    """Its `time`, `links`, `key` and `cursor` in fstore.toml."""
    key: str | None = None
    links: dict[str, Entity] = field(default_factory=dict)
    """What each of its columns stands for, if that is known. Its own key is among them."""

    @cached_property
    def columns(self) -> dict[str, str]:
        return dict(self.database.describe(self.rows))

    @cached_property
    def count(self) -> int:
        return int(self.value("count(*)"))

    def value(self, aggregate: str) -> Any:
        return self.database.rows(f"SELECT {aggregate} FROM ({self.rows})")[0][0]

    def column(self, name: str, setting: str) -> str:
        if column := spelled_in(self.columns, name):
            return column
        raise Error(f"{setting} names {name}, and {self.name} has no such column.{suggest(name, self.columns)}")

    def family(self, column: str) -> str | None:
        """Keys can be compared within a family."""
        type = self.columns[column]
        if types.is_integer(type) or (types.is_numeric(type) and words.is_id(column)):
            return "number"
        return "text" if types.is_text(type) else type if type == "UUID" else None

    def is_unique(self, column: str) -> bool:
        x = identifier(column)
        if not self.value(f"count({x}) = count(*) AND approx_count_distinct({x}) > count(*) / 2"):
            return False
        return bool(self.value(f"count(DISTINCT {x}) = count(*)"))

    def share_within(self, column: str, other: SourceTable, other_column: str) -> float:
        """Of a sample of a column's distinct values, the share that another column has."""
        if self.family(column) != other.family(other_column):
            return 0
        distinct = f"SELECT DISTINCT {identifier(column)} AS x FROM ({self.rows}) WHERE x IS NOT NULL"
        [(found, tried)] = self.database.rows(f"""
            WITH tried AS MATERIALIZED (FROM ({distinct}) ORDER BY hash(x) LIMIT {_COMPARED_VALUES})
            SELECT count(DISTINCT y), (SELECT count(*) FROM tried)
            FROM (SELECT {identifier(other_column)} AS y FROM ({other.rows})) WHERE y IN (FROM tried)""")
        return float(found / max(tried, 1))

    def holds_years(self, column: str) -> bool:
        x = identifier(column)
        is_number = types.is_numeric(self.columns[column])
        return is_number and bool(self.value(f"bool_and({x} BETWEEN 1000 AND 2999 AND {x} = floor({x}))"))

    @property
    def parents(self) -> Iterator[tuple[str, SourceTable]]:
        """The other tables in which a row can be looked up, each with the column that leads there."""
        return ((column, to.table) for column, to in self.links.items() if to.table and to.table is not self)

    @cached_property
    def updated_by(self) -> str | None:
        """The column that shows its rows to be updated in place. Their present values say nothing sure of the past."""
        given, cursor = self.settings.get("time"), self.settings.get("cursor")
        moments = [column for column, type in self.columns.items() if types.is_moment(type)]
        updates = [column for column in moments if words.is_update_time(column)]
        if cursor and self.settings.get("key") and [cursor.lower()] != [column.lower() for column in moments]:
            updates.insert(0, self.column(cursor, "cursor"))
        return next((column for column in updates if column.lower() != str(given).lower()), None)

    @cached_property
    def time(self) -> str | None:
        """The column of each row's time. It may be a year, or a link to the row that has the time."""
        if (given := self.settings.get("time")) is not None:
            return self._given_time(given) if given else None
        found = [column for column, type in self.columns.items() if types.is_moment(type) and column != self.updated_by]
        found = [column for column in found if not words.is_update_time(column)]
        if not found and any(column != self.key for column in self.links):
            found = [column for column in self.columns if words.is_year(column) and self.holds_years(column)]
        if not found:
            found = [column for column, parent in self.parents if parent.has_own_events]
        if len(found) > 1:
            raise Error(
                f"{self.name} has several times: {listed(found)}. Say when a row becomes known, with "
                f'time = "{found[0]}" for the source {self.name} in fstore.toml, or else time = false.'
            )
        return found[0] if found else None

    @property
    def has_own_events(self) -> bool:
        """Whether its rows are things that happened to others, as orders are, and carry their time themselves."""
        has_time = self.settings.get("time") or any(map(types.is_moment, self.columns.values()))
        return bool(has_time) and any(column != self.key for column in self.links) and not self._is_static

    @property
    def _is_static(self) -> bool:
        return self.settings.get("time") is False or self.time is None

    def _given_time(self, name: str) -> str:
        column = self.column(name, "time")
        has_timed_parent = any(link == column and parent.has_own_events for link, parent in self.parents)
        if not (types.is_moment(self.columns[column]) or has_timed_parent or self.holds_years(column)):
            raise Error(
                f"time names {column}, which is {types.spoken(self.columns[column])} in {self.name}. Give a date, a "
                "timestamp, a year, or a link to a table of events."
            )
        return column

    def described(self) -> str:
        links = (
            f"{column} -> {to.table.name}" if to.table else column
            for column, to in self.links.items()
            if column != self.key
        )
        facts = [f"{self.count:,} rows", self.key and f"key {self.key}", self.time and f"time {self.time}"]
        linked = listed(links)
        return f"{self.name}: {'; '.join(filter(None, (*facts, linked and f'links {linked}')))}"


@dataclass(frozen=True)
class Entity:
    """What a key stands for, such as a customer."""

    name: str
    table: SourceTable | None = None
    """The table with a row for each, if there is one."""


def link(tables: Sequence[SourceTable], labels: SourceTable, entity: str, unlinked: Sequence[str]) -> None:
    """Fill in the keys and links. `unlinked` are the columns of the labels that are no keys."""

    def may_be_key(table: SourceTable, column: str) -> bool:
        return bool(table.family(column)) and not (table is labels and column in unlinked)

    every = [*tables, labels]
    for table in tables:
        table.key = _key(table, every)
    homes = _homes(tables)
    for table in every:
        given = {table.column(column, "links"): to for column, to in table.settings.get("links", {}).items()}
        for column in table.columns:
            if column in given:
                table.links[column] = _given_link(table, column, given[column], tables)
            elif may_be_key(table, column) and (home := _home_of(table, column, homes)):
                table.links[column] = Entity(home.name, home)
    # A key need have no table of its own: orders and labels may share a customer column and no more.
    of_labels = {words.squeezed(c) for c in labels.columns if c == entity or labels.family(c) == "text"}
    of_labels -= set(map(words.squeezed, unlinked))
    for table in every:
        for column in table.columns:
            is_key = words.is_id(column) or words.squeezed(column) in of_labels
            if is_key and column not in table.links and may_be_key(table, column) and not words.is_year(column):
                table.links[column] = Entity(f"{words.stem(column)} {table.family(column)}")
    labels.links.setdefault(entity, Entity(entity))
    _link_entity_by_values(tables, labels, entity)


def _key(table: SourceTable, every: Sequence[SourceTable]) -> str | None:
    if declared := table.settings.get("key"):
        return table.column(declared[0], "key") if len(declared) == 1 else None
    columns = [column for column in table.columns if table.family(column) and not words.is_year(column)]
    elsewhere = {words.squeezed(column) for other in every if other is not table for column in other.columns}
    choices = [
        *(column for column in columns if words.squeezed(column) == "id" or words.names_table(column, table.name)),
        *filter(words.is_id, columns),
        *(column for column in columns[:1] if words.squeezed(column) in elsewhere or table.family(column) == "text"),
    ]
    return next(filter(table.is_unique, dict.fromkeys(choices)), None)


def _homes(tables: Sequence[SourceTable]) -> list[SourceTable]:
    """Of the tables that share a key, the one that it is named after, or else the largest."""
    homes: dict[str, SourceTable] = {}
    keyed = [(table.key, table) for table in tables if table.key]
    for key, table in sorted(keyed, key=lambda pair: (not words.names_table(pair[0], pair[1].name), -pair[1].count)):
        homes.setdefault(table.name if _is_anonymous(key) else f"{words.squeezed(key)} {table.family(key)}", table)
    return list(homes.values())


def _is_anonymous(key: str) -> bool:
    """Such a name tells nothing of what the key is of."""
    return words.squeezed(key) in ("id", "key", "code", "name", "uuid", "index")


def _home_of(table: SourceTable, column: str, homes: Sequence[SourceTable]) -> SourceTable | None:
    if column == table.key and table in homes:
        return table
    by_name, by_values = [], []
    for home in homes:
        assert home.key is not None
        if home is table or table.family(column) != home.family(home.key):
            continue
        own, key = words.words_of(column), words.words_of(home.key)
        ends_alike = own[-len(key) :] == key or words.squeezed(column) == words.squeezed(home.key)
        if words.names_table(column, home.name) or (ends_alike and not _is_anonymous(home.key)):
            by_name.append((table.share_within(column, home, home.key), home))
        elif table.family(column) != "number":
            by_values.append((table.share_within(column, home, home.key), home))
    for found, least in ((by_name, _LEAST_SHARE_BY_NAME), (by_values, _LEAST_SHARE_BY_VALUES)):
        share, best = max(found, key=lambda pair: pair[0], default=(0, None))
        if share >= least:
            return best
    return None


def _given_link(table: SourceTable, column: str, name: str, tables: Sequence[SourceTable]) -> Entity:
    home = next((other for other in tables if other.name.lower() == name.lower()), None)
    if home is None:
        raise Error(f"links of {table.name} names {name}, which is no table.{suggest(name, (t.name for t in tables))}")
    if home.key is None:
        raise Error(f'links of {table.name} leads to {name}, which has no key. Set key = "..." for it in fstore.toml.')
    if table.family(column) != home.family(home.key):
        raise Error(
            f"{table.name}.{column} is {table.columns[column]} and {name}.{home.key} is {home.columns[home.key]}, so "
            "they cannot be linked. Set types for one of the sources in fstore.toml."
        )
    return Entity(home.name, home)


def _link_entity_by_values(tables: Sequence[SourceTable], labels: SourceTable, entity: str) -> None:
    """The entity's text may stand under another name in a table of events."""
    if labels.family(entity) in (None, "number") or labels.links[entity].table:
        return
    for table in tables:
        if labels.links[entity] not in table.links.values():
            for column in table.columns:
                if labels.share_within(entity, table, column) >= _LEAST_SHARE_BY_VALUES:
                    table.links[column] = labels.links[entity]
