"""What one version makes of a source's pushed rows: through compiled code, or else through DuckDB."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from fstore.api.quoting import literal
from fstore.compiled import Program, UndecidedError, compile_select
from fstore.engine.database import empty, errors_at
from fstore.files.pushed import as_table, typed_items
from fstore.ingest.checking import Checker
from fstore.online.load import facts
from fstore.online.packing import unpack
from fstore.online.progress import pushed_sources
from fstore.online.reader import Online
from fstore.rows.key_numbers import SourceKey
from fstore.state.catalog import InputRecord, Version
from fstore.values import MISFITS, Row, fetch
from fstore.views.applying import checked
from fstore.views.bound import BoundView
from fstore.views.planner import APPLYING, Tables, bind
from fstore.views.volatile import volatile_call

Fact = list[Any]
"""A row of `OnlineWindows.events` for a window view, and else of `load.facts`. It begins with the entity."""


class Feed:
    def __init__(self, version: Version, name: str, checker: Checker, online: Online) -> None:
        """`name` is the source's, in lower case. Call it under the session's lock."""
        self.version, self._name, self._session = version, name, online.session
        self._source, record = pushed_sources(version, self._session)[name]
        self.columns = record.columns
        self.layout = online.layout(version)
        self.windows = online.windows(version) if self.layout.windows else None
        with self._session.database.resources.holding() as self._held, errors_at(version.ref):
            shape = self._bound(empty(self.columns), dry=True)
            places = [at for at, leaf in enumerate(shape.leaves()) if self._is_source(leaf.record)]
            outputs = list(shape.columns) if self.windows else [*self.layout.entity, *self.layout.columns]
            self.fields = frozenset(column for at in places for column in shape.needed(outputs)[at])
            """The source's columns that it reads."""
            self.keys_and_times = self._keys_and_times(shape, places)
            is_same_key = str(SourceKey(self._source, self.columns)) == str(checker.key)
            self.is_row_wise = is_same_key and _is_row_wise(shape, places, outputs)
            """Whether a row adds the same to it, whatever other rows the source has."""
            entity = {shape.plan.copy_of(column) for column in self.layout.entity}
            self.has_row_per_key = bool(checker.key.kinds) and {(places[0], n) for n in checker.key.kinds} <= entity
            """Whether each entity comes from one row of the source."""
            self.can_tie = not self.windows and not self.has_row_per_key
            """Whether two rows of the source could both be an entity's latest."""
            self.is_alone = is_alone = len(shape.leaves()) == 1
            self._shape = shape if is_alone and not record.collations else None  # only binding gives rows those
            is_typed_alike = all(checker.has_exactly(column, self.columns[column]) for column in self.fields)
            can_compile = self.is_row_wise and self._shape and is_typed_alike and not volatile_call(shape)
            self._program = self._compiled(shape) if can_compile else None
        self._readers = [(column, column.lower(), checker.readers.get(column)) for column in self.fields]

    def facts(self, values: Sequence[str], typed: Sequence[Row] | None = None) -> list[Fact]:
        """What the view makes of rows, as the journal stores them. `typed` has them as `Checker.typed` does."""
        if not values:
            return []
        if self._program:
            with suppress(UndecidedError):
                run = self._program.run
                return [fact for row in typed or map(self._typed, values) if (fact := run(row, None))]
        return self.facts_by_duckdb(values)

    def facts_by_duckdb(self, values: Sequence[str]) -> list[Fact]:
        database = self._session.database
        with self._session.lock, database.resources.holding(), errors_at(self.version.ref):
            table = database.stage(as_table(list(enumerate(values))))
            query = self._facts_query(f"SELECT {typed_items(self.columns, self._source)} FROM {table}")
            return list(map(list, fetch(database.connection, query)))

    def facts_of_entities(self, rows: str, keys: Collection[bytes]) -> list[Fact]:
        """At least those of some packed keys, given a SELECT of all the rows. Call it under the session's lock."""
        query = self._facts_query(rows)
        if self.layout.entity:
            type = self.version.columns[self.layout.entity[0]]
            query = (
                f"FROM ({query}) WHERE k0 IN ({', '.join(f'CAST({literal(unpack(k)[0])} AS {type})' for k in keys)})"
            )
        with errors_at(self.version.ref):
            return list(map(list, fetch(self._session.database.connection, query)))

    def _facts_query(self, rows: str) -> str:
        if self._shape:
            return self._facts_of(self._shape.over(self._shape.body, lambda one: None if one.record.upstream else rows))
        return self._facts_of(checked(self._bound(rows, dry=False)).sql)  # the other tables may have changed

    def _typed(self, value: str) -> Row:
        row = json.loads(value)
        try:
            return {
                name: None if row.get(lower) is None or read is None else read(row[lower])
                for name, lower, read in self._readers
            }
        except MISFITS:  # it was pushed while the column had another type
            raise UndecidedError from None

    def _is_source(self, record: InputRecord) -> bool:
        return not record.upstream and record.base_name == self._name

    def _bound(self, rows: str, dry: bool) -> BoundView:
        tables = Tables(lambda record, secondary: rows if self._is_source(record) else None, dry=dry)
        bound = bind(self.version, self._session, APPLYING, tables)
        return bound.events if self.windows else bound

    def _facts_of(self, rows: str) -> str:
        return self.windows.events(rows) if self.windows else facts(self.layout, rows)

    def _keys_and_times(self, shape: BoundView, places: Sequence[int]) -> frozenset[str]:
        """The source's columns that are the view's entity and times."""
        tags = self.layout.timeline.tags if self.layout.timeline else self.version.tags
        names = [*self.layout.entity, *filter(None, (tags.timestamp, tags.created))]
        copies = filter(None, map(shape.plan.copy_of, names))
        return frozenset(column for at, column in copies if at in places)

    def _compiled(self, shape: BoundView) -> Program | None:
        database, root = self._session.database, shape.plan.root
        return compile_select(lambda table: self._facts_of(f"FROM {table}"), shape.columns, database, root)


def _is_row_wise(shape: BoundView, places: Sequence[int], outputs: Sequence[str]) -> bool:
    if len(places) != 1 or shape.plan.driving_inputs() != set(places):
        return False
    flow = shape.plan.rows(places, outputs)
    return flow is not None and flow.is_row_wise
