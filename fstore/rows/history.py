"""Each version of a source's rows that has been seen, so that an update does not rewrite what training saw.

A key's first version has no start. Each later one counts from its cursor or, if that did not rise, from when it was
seen, as does a delete. A run stores the versions. A query in between adds what has changed since, and stores nothing.
"""

import time
from dataclasses import dataclass, replace

from fstore.api import types
from fstore.api.errors import Error
from fstore.api.quoting import identifier
from fstore.api.validity import VALID_FROM, VALID_TO
from fstore.files import Source, write
from fstore.files.cache import json_digest
from fstore.files.parquet import ROW
from fstore.files.paths import parquet_scan
from fstore.files.scratch import Scratch
from fstore.rows.current import SourceRows, Types
from fstore.rows.rule import KIND, RowRule, as_table
from fstore.state.blobs import HISTORY, new_path
from fstore.state.catalog import histories
from fstore.state.catalog.histories import KeptHistory
from fstore.state.journal import PUSH
from fstore.values import select_list

_STEP, _IS_GONE, _SEEN, _IS_PUSH = "__fstore_step", "__fstore_gone", "__fstore_seen", "__fstore_is_push"


@dataclass(frozen=True)
class RowVersions:
    rule: RowRule
    table: str
    """The source's columns, VALID_FROM and VALID_TO."""
    replaced: str
    """A digest of the versions that are no longer current. It is empty if there are none."""


class History:
    """That of one source, read with the types of a fit."""

    def __init__(self, reader: SourceRows, source: Source, fitted_types: Types) -> None:
        self._reader, self._source, self._fitted = reader, source, fitted_types
        self._name = str(source.name).lower()
        self._shape = json_digest([[name.lower() for name in source.options["key"]], str(source.cursor).lower()])
        kept = histories.of(reader.state.catalog, self._name)
        self.kept = kept if kept and kept.shape == self._shape else None
        self._last = reader.last_pushed(source)
        self._fingerprint = json_digest([reader.fingerprint(source, fitted_types), source.written_options])

    @classmethod
    def of(cls, reader: SourceRows, source: Source, fitted_types: Types) -> "History | None":
        """None unless the source has a key, and a cursor that is a time."""
        if not (source.name and source.history and source.cursor and "key" in source.options):
            return None
        columns = fitted_types or Scratch(reader.connection).columns(reader.own(source))
        is_time = any(name.lower() == source.cursor.lower() and types.is_moment(t) for name, t in columns.items())
        return cls(reader, source, fitted_types) if is_time else None

    @property
    def replaced(self) -> str:
        """As in `RowVersions`. No row is read if nothing has changed since the last run."""
        if self.kept is None and not self._last:
            return ""
        return self.kept.replaced if self.kept and self._is_stored else self.versions().replaced

    def versions(self) -> RowVersions:
        state = [self.kept and self.kept.path, self._fingerprint, self._last]
        return self._reader.tables.made(["history", self._name, self._source.options, self._fitted], state, self._make)

    def store(self) -> None:
        """For the holder of the lease."""
        if self._is_stored:
            return
        versions, state, path = self.versions(), self._reader.state, new_path(HISTORY, self._name)
        write(self._reader.connection, f"FROM {versions.table}", state.blobs.place(path))
        self._reader.check_unchanged()
        state.blobs.save(path)
        since = self.kept.since if self.kept else time.time_ns() // 1000
        self.kept = KeptHistory(self._name, path, self._shape, self._fingerprint, versions.replaced, self._last, since)
        histories.put(state.catalog, self.kept)
        state.blobs.clear_leftovers(state.catalog.paths())

    @property
    def _is_stored(self) -> bool:
        return self.kept is not None and self.kept.fingerprint == self._fingerprint and self.kept.sequence >= self._last

    def _make(self, table: str) -> RowVersions:
        reader = self._reader
        with Scratch(reader.connection) as scratch:
            current = reader.select(self._source, self._fitted)
            rule = RowRule(self._source, scratch.columns(current))
            kept = self._kept_rows(scratch, rule)
            rows = kept if self._is_stored else self._merged(scratch, rule, kept, current)
            scratch.rows(
                f"CREATE OR REPLACE TABLE {table} AS FROM ({rows}) ORDER BY {rule.keys}, {VALID_TO} NULLS LAST"
            )
            return RowVersions(rule, table, replaced_digest(scratch, table))

    def _kept_rows(self, scratch: Scratch, rule: RowRule) -> str:
        """With the source's present types, and any column that it has lost."""
        times = {VALID_FROM: "BIGINT", VALID_TO: "BIGINT"}
        nulls = ", ".join(f"CAST(NULL AS {type}) AS {identifier(n)}" for n, type in {**rule.columns, **times}.items())
        if self.kept is None:
            return f"SELECT {nulls} LIMIT 0"
        if (pin := self._reader.state.blobs.open(self.kept.path)) is None:
            raise Error(f"the kept versions of {self._name} are gone. Restore a backup, or set history = false.")
        scratch.callback(id, pin)
        stored = f"FROM {parquet_scan(pin.place)}"
        present = {name.lower(): type for name, type in rule.columns.items()}
        columns = {name: _kept_type(type, present.get(name.lower())) for name, type in scratch.columns(stored).items()}
        return f"(SELECT {nulls} LIMIT 0) UNION ALL BY NAME (SELECT {select_list(columns)} {stored})"

    def _merged(self, scratch: Scratch, rule: RowRule, kept: str, current: str) -> str:
        """The kept versions, and for each key that has changed, its entries in the journal and then its present row."""
        kept = scratch.table(kept)
        current = scratch.table(f"(FROM {kept} LIMIT 0) UNION ALL BY NAME ({current})")
        since = self.kept.sequence if self.kept else 0
        entries = self._reader.state.journal.since(self._name, since, 2**62) if self._last > since else []
        entries = [entry for entry in entries if entry.sequence <= self._last]
        if not entries and self.kept is None:
            return f"FROM {current}"
        pushed = scratch.table(rule.typed(scratch.stage(as_table(entries))))
        columns = [name for name in scratch.columns(f"FROM {kept}") if name not in (VALID_FROM, VALID_TO)]
        names, own, keys = ", ".join(map(identifier, columns)), ", ".join(map(identifier, rule.columns)), rule.keys
        before, after = f"SELECT {names} FROM {kept} WHERE {VALID_TO} IS NULL", f"SELECT {names} FROM {current}"
        differing = f"({before} EXCEPT {after}) UNION ALL ({after} EXCEPT {before})"
        changed = scratch.table(f"SELECT {keys} FROM ({differing}) UNION SELECT {keys} FROM {pushed}")
        is_changed = rule.has_key_in(f"FROM {changed}")
        last_kept = scratch.table(f"""
            FROM {kept} WHERE {is_changed}
            QUALIFY 1 = row_number() OVER (
                PARTITION BY {keys} ORDER BY {VALID_TO} DESC NULLS FIRST, {VALID_FROM} DESC)""")
        now, end = self._seen_at(), 2**62
        steps = f"""
            SELECT {names}, 0 AS {_STEP}, false AS {_IS_GONE}, {VALID_FROM} AS {_SEEN} FROM {last_kept}
            UNION ALL BY NAME SELECT {keys}, 1 AS {_STEP}, true AS {_IS_GONE}, {VALID_TO} AS {_SEEN}
                FROM {last_kept} WHERE {VALID_TO} IS NOT NULL
            UNION ALL BY NAME SELECT {own}, {ROW} AS {_STEP}, {KIND} <> {PUSH} AS {_IS_GONE}, {ROW} AS {_SEEN},
                {KIND} = {PUSH} AS {_IS_PUSH} FROM {pushed}
            UNION ALL BY NAME SELECT {names}, {end} AS {_STEP}, false AS {_IS_GONE}, {now} AS {_SEEN}
                FROM {current} WHERE {is_changed}
            UNION ALL BY NAME SELECT {keys}, {end} AS {_STEP}, true AS {_IS_GONE}, {now} AS {_SEEN}
                FROM {changed} WHERE NOT {rule.has_key_in(after)}"""
        return f"""
            FROM {kept} WHERE NOT {is_changed}
            UNION ALL BY NAME (FROM {kept} WHERE {is_changed} EXCEPT ALL FROM {last_kept})
            UNION ALL BY NAME ({_as_versions(steps, names, rule)})"""

    def _seen_at(self) -> int:
        """When this process first saw the source so, whichever version it read it for."""
        state = self.kept and self.kept.path, self._fingerprint, self._last
        if self._reader.first_seen.get(self._name, (None,))[0] != state:
            self._reader.first_seen[self._name] = state, max(time.time_ns() // 1000, self._last)
        return self._reader.first_seen[self._name][1]


def replaced_digest(scratch: Scratch, rows: str) -> str:
    [(count, total)] = scratch.rows(
        f"SELECT count({VALID_TO}), sum(hash({VALID_TO})) FROM {rows} WHERE {VALID_TO} NOTNULL"
    )
    return f"{count}:{total}" if count else ""


def moved(kept: KeptHistory, path: str, scratch: Scratch, rows: str) -> KeptHistory:
    """The record of a history that has been written anew with these rows. The next run compares it with the source."""
    return replace(kept, path=path, replaced=replaced_digest(scratch, rows), fingerprint="")


def _kept_type(stored: str, present: str | None) -> str:
    """Parquet holds some types as text. Any other keeps its own, so that no old value is cut to fit a new one."""
    if present is None or (types.is_numeric(stored) and types.is_numeric(present)):
        return stored
    return present


def _as_versions(steps: str, names: str, rule: RowRule) -> str:
    """Given what was seen of each key, step by step, a SELECT of its versions."""
    assert rule.cursor is not None
    cursor, keys = identifier(rule.cursor), rule.keys
    in_order = f"PARTITION BY {keys} ORDER BY {_STEP}"
    earlier = "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
    row = f"CASE WHEN NOT {_IS_GONE} THEN row({names}) END"
    return f"""
        WITH __fstore_lives AS (
            SELECT *, count(*) FILTER ({_IS_GONE}) OVER ({in_order}) AS __fstore_life FROM ({steps})
        ), __fstore_rising AS (  -- a push that raised no cursor counts only if it is the present row
            FROM __fstore_lives QUALIFY {_IS_PUSH} IS NOT TRUE OR coalesce({cursor} > max({cursor})
                FILTER (NOT {_IS_GONE}) OVER (PARTITION BY {keys}, __fstore_life ORDER BY {_STEP} {earlier}), true)
        ), __fstore_changes AS (
            FROM __fstore_rising QUALIFY {row} IS DISTINCT FROM lag({row}) OVER ({in_order})
        ), __fstore_starts AS (
            SELECT *, CASE
                WHEN {_STEP} = 0 OR {_IS_GONE} THEN {_SEEN}
                WHEN row_number() OVER ({in_order}) = 1 THEN NULL
                WHEN {cursor} > last(if({_IS_GONE}, NULL, {cursor}) IGNORE NULLS) OVER ({in_order} {earlier})
                    THEN coalesce(epoch_us(CAST({cursor} AS TIMESTAMPTZ)), {_SEEN})
                ELSE {_SEEN}
            END AS __fstore_start FROM __fstore_changes
        ), __fstore_ordered AS (
            SELECT *, max(__fstore_start) OVER ({in_order}) AS {VALID_FROM} FROM __fstore_starts
        )
        SELECT {names}, {VALID_FROM}, lead({VALID_FROM}) OVER ({in_order}) AS {VALID_TO}
        FROM __fstore_ordered QUALIFY NOT {_IS_GONE}"""


def as_shown(versions: RowVersions) -> str:
    """What `fe_changes` gives."""
    assert versions.rule.cursor is not None
    cast = "::TIMESTAMPTZ" if versions.rule.columns[versions.rule.cursor] == "TIMESTAMP WITH TIME ZONE" else ""
    times = f"make_timestamp({VALID_FROM}){cast} AS valid_from, make_timestamp({VALID_TO}){cast} AS valid_to"
    return f"SELECT * EXCLUDE ({VALID_FROM}, {VALID_TO}), {times} FROM {versions.table}"
