"""A source's current rows: its own, one for each key, with its pushed rows, and less what is deleted or forgotten."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb

from fstore.api.quoting import identifier, literal
from fstore.api.sources import Part
from fstore.files import Reader, Source
from fstore.files.cache import json_digest
from fstore.files.parquet import PART, ROW
from fstore.files.reader import Opened, by_lower_name
from fstore.files.scratch import Scratch
from fstore.rows.forgotten import hashes_of, is_forgotten
from fstore.rows.repeats import best_of_each, repeats
from fstore.rows.rule import HIDES, STANDS, RowRule, as_table, has_deletes
from fstore.rows.tables import RowTables
from fstore.state.journal import SourceState
from fstore.state.state import State

PUSHED = "pushed:"
"""How the name of a part of pushed rows begins. There is one for each day on which rows were pushed."""
_PUSHED_PART = f"'{PUSHED}' || make_timestamp({ROW})::DATE::VARCHAR"

Types = Mapping[str, str] | None
"""The columns' types at fit."""


@dataclass(frozen=True)
class _Own:
    """Which of a source's own rows count, whatever has been pushed."""

    rule: RowRule | None = None
    repeats: Mapping[int, str] = field(default_factory=dict)
    """By position, the parts that lose rows to others of their key, each with a digest of those."""
    is_forgotten: str | None = None
    forgotten: Mapping[int, str] = field(default_factory=dict)
    """The same for the rows that meet that condition."""
    forgotten_rows: int = 0


@dataclass(frozen=True)
class Journaled:
    """What the journal makes of a source's rows."""

    rule: RowRule
    table: str
    """The entries that are not spent, with the verdicts of `RowRule.judged`."""
    standing: str
    """A SELECT from it of the pushed rows that count."""
    parts: list[Part]
    is_hidden: str | None
    """A condition for the source's own rows that do not count."""
    hidden: Mapping[int, str]


class SourceRows(Reader):
    def __init__(
        self, connection: duckdb.DuckDBPyConnection, root: Path, plugins: Sequence[object], state: State
    ) -> None:
        super().__init__(connection, root, plugins, state.cache)
        self.state, self.tables = state, RowTables(connection)
        self._owns: dict[str, tuple[object, _Own]] = {}
        self._journal_states: dict[str, SourceState] = {}
        """Those that the snapshot has seen, by source."""
        self._pushed_until: int | None = None
        self.first_seen: dict[str, tuple[object, int]] = {}
        """For `History`: by source, a state of it, and when that was first seen."""

    def select(
        self,
        source: Source,
        fitted_types: Types = None,
        parts: Collection[str] | None = None,
        part_column: str | None = None,
    ) -> str:
        if (journaled := self.journaled(source, fitted_types)) is None or not journaled.parts:
            return super().select(source, fitted_types, parts, part_column)
        own_parts = None if parts is None else [name for name in parts if not name.startswith(PUSHED)]
        own = super().select(source, fitted_types, own_parts, part_column)
        items = list(map(identifier, journaled.rule.columns))
        items += [f"{_PUSHED_PART} AS {identifier(part_column)}"] if part_column else []
        where = "" if parts is None else f" WHERE {_PUSHED_PART} IN ({', '.join(map(literal, parts)) or 'NULL'})"
        return f"SELECT * FROM (FROM ({own}) UNION ALL SELECT {', '.join(items)} FROM ({journaled.standing}){where})"

    def own(self, source: Source, fitted_types: Types = None) -> str:
        """A SELECT of the source's rows as if nothing had been pushed or deleted."""
        return self.select(replace(source, push=False), fitted_types)

    def as_written(self, source: Source, fitted_types: Types = None) -> str:
        """A SELECT of every row that the source has, also the repeated and the forgotten ones."""
        with self._opened(source) as opened:
            return opened.select(source, by_lower_name(fitted_types), None, False)

    def parts(self, source: Source, fitted_types: Types = None) -> list[Part]:
        """A part's digest also changes when one of its rows stops counting."""
        journaled = self.journaled(source, fitted_types)
        with self._opened(source) as opened:
            own, found = self._own(opened, source, by_lower_name(fitted_types)), []
            for at, part in enumerate(opened.parts()):
                for lost in (own.repeats, own.forgotten, journaled.hidden if journaled else {}):
                    part = replace(part, digest=json_digest([part.digest, lost[at]])) if at in lost else part
                found.append(part)
        return found + (journaled.parts if journaled else [])

    def fingerprint(self, source: Source, fitted_types: Types = None) -> str:
        """It changes whenever the rows that count do, and not when a push is spent or collected."""
        changes: list[object] = []
        if hashes_of(source, self.state.catalog):
            with self._opened(source) as opened:
                changes += sorted(self._own(opened, source, by_lower_name(fitted_types)).forgotten.items())
        if journaled := self.journaled(source, fitted_types):
            changes += [*sorted(journaled.hidden.items()), *(part.digest for part in journaled.parts)]
        own = super().fingerprint(source)
        return json_digest([own, changes]) if changes else own

    def forgotten_rows(self, source: Source, fitted_types: Types = None) -> int:
        """How many of its own rows are left out for a forgotten value."""
        if not hashes_of(source, self.state.catalog):
            return 0
        with self._opened(source) as opened:
            return self._own(opened, source, by_lower_name(fitted_types)).forgotten_rows

    def last_pushed(self, source: Source) -> int:
        """Return the sequence number of the last entry that `select` takes in, or 0."""
        return self.journal_state(source).last

    def journal_state(self, source: Source) -> SourceState:
        if not (source.push and source.name):
            return SourceState()
        name = source.name.lower()
        if self._pushed_until is not None:
            state = self.state.journal.state(name)
            return state._replace(last=min(state.last, self._pushed_until))
        state = self._journal_states.get(name) or self.state.journal.state(name)
        if self._snapshot:
            self._journal_states[name] = state
        return state

    def notice_changes_to_journal(self, source: Source) -> None:
        """For a writer that has spent or removed entries within a snapshot. Later pushes stay unseen."""
        name = str(source.name).lower()
        if name in self._journal_states:
            self._journal_states[name] = self.state.journal.state(name)._replace(last=self._journal_states[name].last)

    @contextmanager
    def pushed_until(self, moment: int) -> Iterator[None]:
        """Within this, the pushed rows are those up to a time, in microseconds, whatever a snapshot has seen."""
        self._pushed_until = moment
        try:
            yield
        finally:
            self._pushed_until = None

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        try:
            with super().snapshot():
                yield
        finally:
            if not self._snapshot:
                self._journal_states.clear()

    def journaled(self, source: Source, fitted_types: Types) -> Journaled | None:
        """None if no entry of the journal is left that could count."""
        if not (state := self.journal_state(source)).last:
            return None
        fitted, hashes = by_lower_name(fitted_types), hashes_of(source, self.state.catalog)
        with self._opened(source) as opened:
            return self.tables.made(
                ["pushed", source.name, source.options, fitted],
                [state.last, state.removals, opened.revision, hashes],
                lambda table: self._judge(table, opened, source, fitted, state.last),
            )

    def _judge(
        self, table: str, opened: Opened, source: Source, fitted: Mapping[str, str], last: int
    ) -> Journaled | None:
        entries = [entry for entry in self.state.journal.entries(str(source.name).lower(), last) if not entry.spent]
        with Scratch(self.connection) as scratch:
            if not entries:
                scratch.rows(f"CREATE OR REPLACE TABLE {table} AS SELECT 1")
                return None
            own = self.own(source, fitted)
            rule = RowRule(source, scratch.columns(own))
            judged = rule.judged(scratch.stage(as_table(entries)), own, has_deletes(entries))
            scratch.rows(f"CREATE OR REPLACE TABLE {table} AS {judged} ORDER BY {ROW}")
            # A push that ran beside `forget` may have got past its check.
            hashes, secret = hashes_of(source, self.state.catalog), self.state.catalog.index().secret
            forgotten = is_forgotten(scratch, f"FROM {table}", rule.columns, hashes, secret)
            standing = f"FROM {table} WHERE {STANDS} AND NOT {forgotten or 'false'}"
            totals = f"SELECT {_PUSHED_PART}, sum(hash({ROW}))::VARCHAR FROM ({standing}) GROUP BY ALL ORDER BY 1"
            parts = [Part(name, total) for name, total in scratch.rows(totals)]
            if not scratch.rows(f"SELECT 1 FROM {table} WHERE {HIDES} LIMIT 1"):
                return Journaled(rule, table, standing, parts, None, {})
            is_hidden = rule.has_key_in(f"FROM {table} WHERE {HIDES}")
            hidden = _by_part(scratch, opened.select(source, fitted, None, True), is_hidden, rule.keys)
        return Journaled(rule, table, standing, parts, is_hidden, hidden)

    def _counting(
        self, opened: Opened, source: Source, fitted: Mapping[str, str], chosen: Sequence[int] | None
    ) -> str | None:
        own, journaled = self._own(opened, source, fitted), self.journaled(source, fitted)
        conditions = [sql for sql in (own.is_forgotten, journaled.is_hidden if journaled else None) if sql]
        if not own.repeats and not conditions:
            return None
        rows = opened.select(source, fitted, None if own.repeats else chosen, True)
        rows = f"SELECT *, row_number() OVER () AS {ROW} FROM ({rows})"
        rows = best_of_each(rows, own.rule) if own.rule and own.repeats else rows
        is_out = " OR ".join(conditions) or "false"
        return f"SELECT * EXCLUDE ({ROW}) FROM ({rows}) WHERE NOT ({is_out}) ORDER BY {ROW}"

    def _own(self, opened: Opened, source: Source, fitted: Mapping[str, str]) -> _Own:
        hashes = hashes_of(source, self.state.catalog)
        needs_key = "key" in source.options and not opened.connector.applies_key
        if not needs_key and not hashes:
            return _Own()
        reading, state = json_digest([source.path, source.options, fitted]), (opened.revision, hashes)
        if self._owns.get(reading, (None,))[0] != state:
            with Scratch(self.connection) as scratch:
                rows = opened.select(source, fitted, None, True)
                rule = RowRule(source, {name: type for name, type in scratch.columns(rows).items() if name != PART})
                own = _Own(rule, repeats(scratch, rows, rule, opened.names, opened.is_ordered) if needs_key else {})
                if test := is_forgotten(scratch, rows, rule.columns, hashes, self.state.catalog.index().secret):
                    named = ", ".join(identifier(name) for name in rule.columns if name.lower() in hashes)
                    count = scratch.count(f"({rows}) WHERE {test}")
                    lost = _by_part(scratch, rows, test, f"{literal(self.state.catalog.index().secret)}, {named}")
                    own = replace(own, is_forgotten=test, forgotten=lost, forgotten_rows=count)
            self._owns[reading] = state, own
        return self._owns[reading][1]


def _by_part(scratch: Scratch, rows: str, condition: str, columns: str) -> dict[int, str]:
    """For each part with rows that meet the condition, a digest of some of their columns."""
    query = f"SELECT {PART}, count(*), sum(hash({columns})) FROM ({rows}) WHERE {condition} GROUP BY 1"
    return {part: f"{count}:{total}" for part, count, total in scratch.rows(query)}
