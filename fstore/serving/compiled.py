"""One version, compiled. A row goes the quickest way that is sure: as it is, after casts, or through DuckDB."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from cachetools import LRUCache

from fstore.api import types
from fstore.api.quoting import identifier, literal
from fstore.compiled import Program, UndecidedError, compile_plan
from fstore.engine.database import errors_at
from fstore.files.paths import revision_of
from fstore.online.reader import Looked
from fstore.online.reads import Reads, direct_lookup
from fstore.plan import UnsupportedError
from fstore.serving.applier import Answer, Applier
from fstore.serving.fields import Typed
from fstore.state.catalog import Version
from fstore.values import Row, as_text
from fstore.views.applying import for_requests, on_new_rows
from fstore.views.inputs import source_of

_REREAD_SECONDS = 5
_MOST_EXTRA_FIELDS = 1000


class CompiledVersion:
    def __init__(self, version: Version, applier: Applier) -> None:
        """Call it under the session's lock."""
        self.version, self.applier, self.session = version, applier, applier.session
        self._prepared = prepared = applier.prepared(version, online=True)
        self.columns, self.looked_up = prepared.columns, prepared.looked_up
        self._files: dict[str, str] = {}
        self._has_tables = False
        self._made = (time.monotonic(), self.session.lock.calls, self.session.database.settings_changes)
        self._one_load: set[tuple[str, str]] = set()
        """Revisions that were in the online store at the same moment."""
        self.fields = prepared.fields
        self._optional = dict.fromkeys(self.fields.columns.keys() - set(prepared.required))
        self._spellings = set(self.fields.columns)
        self._blanks: LRUCache[frozenset[str], Sequence[str]] = LRUCache(64)
        self._programs: LRUCache[object, Program | None] = LRUCache(64)
        self._held: list[object] = []
        self.fallbacks: list[str] = []
        self._program = self._compile(Typed(), self.fields.readers)
        self._without_optional = self._blanked(frozenset(self._optional))
        self.is_quick = not self.fallbacks and not (self.looked_up and applier.online.backend.is_remote)
        """Whether a row waits for nothing."""
        self._fewest_gathered = 2 if self.looked_up and applier.online.backend.is_remote else 16
        """From so many lookups on, running each row twice costs less than reading key by key."""
        self.has_bytes = any(types.parse(type).holds("BLOB") for type in self.fields.columns.values())

    def is_stale(self) -> bool:
        """Whether a setting, or a table that was read when it was compiled, may have changed."""
        at, calls, settings = self._made
        if self._has_tables and (calls != self.session.lock.calls or time.monotonic() > at + _REREAD_SECONDS):
            return True
        if self._files and any(revision_of(path) != was for path, was in self._files.items()):
            return True
        return settings != self.session.database.settings_changes

    def one(self, row: Any) -> Row | None:
        if not self.looked_up and self._program:
            try:
                return self._as_it_is(row, None)
            except UndecidedError:
                pass
        features: Row | None = self._from_one_load(partial(self._each, [row]))[0][0]
        return features

    def many(self, rows: Sequence[Any]) -> list[Row | None]:
        return [row for row, _ in self._from_one_load(partial(self._each, rows))]

    def answers(self, rows: Sequence[Any], wait: bool = True) -> list[Answer] | None:
        """Without `wait`, None if a row needs DuckDB."""
        found = self._from_one_load(partial(self._each, rows, wait=wait))
        if len(found) < len(rows):
            return None
        return [(row, [one if isinstance(one, Looked) else _looked(*one) for one in log]) for row, log in found]

    def _from_one_load(self, run: Callable[[Reads], list[Any]]) -> list[Any]:
        while True:
            found = run(reads := Reads())
            if len(reads.revisions) <= 1 or reads.revisions <= self._one_load:
                return found
            self._one_load = now = set(self.applier.online.revisions(self.looked_up).items())
            if reads.revisions <= now:
                return found

    def _each(self, rows: Sequence[Any], reads: Reads, wait: bool = True) -> list[Any]:
        if self._program and len(rows) * len(self.looked_up) >= self._fewest_gathered:
            reads.gather(self.applier.online, partial(self._rehearse, rows, reads))
        found = [self._tried(self._as_it_is, row, reads) if self._program else None for row in rows]
        if None not in found:
            return found
        if not wait:
            return []
        with errors_at(self.version.ref):
            left: dict[object, list[int]] = {}
            for at, typed in enumerate(self.fields.typed(rows)):
                if found[at] is None and typed.is_exact and self._program:
                    found[at] = self._tried(self._after_casts, typed, reads)
                if found[at] is None:
                    left.setdefault(typed.types if typed.is_exact else at, []).append(at)
            for places in left.values():
                with self.session.lock:
                    answers, revisions = self.applier.answers(self._prepared, [rows[at] for at in places])
                reads.revisions |= revisions
                for at, answer in zip(places, answers, strict=True):
                    found[at] = answer
        return found

    def _rehearse(self, rows: Sequence[Any], reads: Reads) -> None:
        for row in rows:
            try:  # noqa: SIM105, which would take a third as long again
                self._as_it_is(row, reads)
            except UndecidedError:
                pass

    def _tried(self, way: Callable[[Any, Reads], Row | None], row: Any, reads: Reads) -> tuple[Row | None, Any] | None:
        reads.row = []
        try:
            return way(row, reads), reads.row
        except UndecidedError:  # a slower way gives the answer, or the error
            return None

    def _as_it_is(self, row: Any, reads: Reads | None) -> Row | None:
        assert self._program
        if type(row) is not dict and not isinstance(row, Mapping):  # the first test is the quicker
            raise UndecidedError
        if not self._spellings.issuperset(row):
            if any(map(self.fields.is_other_spelling, row)):
                raise UndecidedError
            if len(self._spellings) < _MOST_EXTRA_FIELDS:
                self._spellings.update(row)
        if not self._optional or self._optional.keys() <= row.keys():
            return self._program.run(row, reads)  # type: ignore[no-any-return]
        is_none_given = self._optional.keys().isdisjoint(row)
        blanked = self._without_optional if is_none_given else self._blanked(frozenset(self._optional.keys() - row))
        return _with_nulls(self._program.run({**self._optional, **row}, reads), blanked)

    def _after_casts(self, typed: Typed, reads: Reads) -> Row | None:
        if (program := self._programs.get(typed.types, False)) is False:
            with self.session.lock:
                program = self._programs[typed.types] = self._compile(typed, None)
        if not isinstance(program, Program):
            raise UndecidedError
        return _with_nulls(program.run(typed.values, reads), self._blanked(frozenset(typed.absent)))

    def _blanked(self, absent: frozenset[str]) -> Sequence[str]:
        """The label and kept columns that are made from these fields."""
        if (found := self._blanks.get(absent)) is None:
            with self.session.lock:
                bound = self._prepared.bound
                found = bound.lacking({(at, name) for at in bound.new_leaves for name in absent}).blanked
                self._blanks[absent] = found
        return found

    def _compile(self, like: Typed, readers: dict[str, Any] | None) -> Program | None:
        """Compile it for rows with the types of `like`."""
        session, online = self.session, self.applier.online
        texts = {name: as_text(like.values[name]) for name in like.widened}
        items = (
            f"CAST({literal(texts.get(name))} AS {type}) AS {identifier(name)}"
            for name, type in (self.columns | like.widened).items()
        )
        with session.database.resources.holding() as held, errors_at(self.version.ref):
            self._watch_tables()
            row = f"SELECT {', '.join(items)}"
            bound = for_requests(on_new_rows(self.version, session, row, None, online.lookup, self.applier.remote))
            tables = [None if leaf.has_new_rows else leaf.rows.sql for leaf in bound.leaves()]
            outputs = {name for name in bound.columns if name not in bound.blanked}
            self._held.append(held)
            try:
                if any(leaf.record.collations for leaf in bound.leaves()):
                    raise UnsupportedError("a column with a collation")
                if not self._prepared.is_alike:
                    raise UnsupportedError("a table that was read with two sets of types")
                direct = partial(direct_lookup, online)
                program = compile_plan(bound.plan, outputs, session.database, tables, readers, direct)
            except UnsupportedError as reason:
                self.fallbacks += [f"the whole view, because of {reason}"] if readers is not None else []
                return None
        self.fallbacks += program.fallbacks if readers is not None else []
        return program

    def _watch_tables(self) -> None:
        for leaf in self._prepared.bound.leaves():
            if not (leaf.has_new_rows or leaf.online or leaf.is_unread):
                source = source_of(leaf.record, self.session)
                if source and not source.push and os.path.isfile(path := os.path.join(self.session.root, source.path)):
                    self._files.setdefault(path, revision_of(path))
                else:
                    self._has_tables = True


def _with_nulls(row: Row | None, names: Sequence[str]) -> Row | None:
    for name in names if row else ():
        row[name] = None  # type: ignore[index]
    return row


def _looked(layout: Any, entity: Sequence[Any], status: Any) -> Looked:
    return Looked(layout.version.ref, dict(zip(layout.entity, entity, strict=True)), status)
