"""Removing a value's rows for good, and keeping them out. It can be run again after a kill, and then finishes."""

import json
import re
import warnings
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fstore.api import types
from fstore.api.errors import Error, Warning, listed
from fstore.api.quoting import identifier, literal
from fstore.engine.database import errors_at
from fstore.files import write
from fstore.files.paths import parquet_scan
from fstore.files.pushed import as_table, field_text
from fstore.files.scratch import Scratch
from fstore.files.writer import sync_folder
from fstore.lifecycle.dropping import scrub
from fstore.lifecycle.garbage import superseded
from fstore.lifecycle.online import OnlineStore
from fstore.lifecycle.promotion import up_to_date
from fstore.lifecycle.publish import publish
from fstore.lifecycle.settling import settle
from fstore.lifecycle.tracing import Trace
from fstore.lifecycle.writing import writing
from fstore.rows import history
from fstore.rows.forgotten import hashed
from fstore.state.blobs import files_at, new_path, share
from fstore.state.catalog import Version, datasets, forgotten, histories, manifests, redaction
from fstore.values import fetch
from fstore.views.inputs import source_of, table_rows
from fstore.views.published import held_place
from fstore.views.service import in_service
from fstore.views.session import Session


@dataclass
class Forgotten:
    """What `forget` removed, and what is left for you to do."""

    rows: int = 0
    """From materialisations and datasets."""
    online_keys: int = 0
    datasets: list[str] = field(default_factory=list)
    """Those that lost rows."""
    versions: list[str] = field(default_factory=list)
    """Those whose state or profile may still hold values of the rows. Refit the views, and drop these."""
    untraced: list[str] = field(default_factory=list)
    """The stored rows that were made from the column and do not have it, so that none can be picked out."""
    sources: list[str] = field(default_factory=list)
    """Those that still have the rows, which fstore leaves out from now on."""
    pushed_rows: int = 0
    served_rows: int = 0
    """From the log of what the server answered."""
    kept_versions: int = 0
    """From the history of rows that were updated in place."""
    rejected_messages: int = 0


def forget(session: Session, column: str, value: object, online: OnlineStore, dry_run: bool = False) -> Forgotten:
    """Remove the rows with a value in a column, or in a copy of it under another name, from all that is stored."""
    with writing(session):
        eraser = _Eraser(session, column, value, dry_run)
        versions = eraser.trace.versions
        online.claim()
        loaded = [version for version in online.loaded() if version in versions]
        if not dry_run:  # first, so that no run builds on rows that are no longer what the sources gave
            forgotten.add(session.catalog, eraser.hashes())
            refs = {version.ref.lower() for version in versions}
            manifests.remove(session.catalog, [run for run in session.catalog.runs() if run.ref in refs])
        eraser.erase_sources()  # before the online store, which would catch up with their pushed rows
        for version in versions:
            with errors_at(version.ref):
                eraser.erase(version, online if version in loaded else None)
        eraser.erase_served()
        eraser.found.sources = eraser.sources_with_rows()
        if not dry_run:
            try:
                _load_again(session, loaded, online)
            finally:
                online.erase_unused_copies()
                redaction.redact(session.catalog, {version.view for version in versions}, eraser.names)
                scrub(session, online)
    return eraser.found


def lift(session: Session, column: str, value: object) -> bool:
    """Let rows with a value count again, and return whether it had been forgotten."""
    with writing(session):
        return bool(forgotten.remove(session.catalog, _Eraser(session, column, value, dry_run=True).hashes()))


def _load_again(session: Session, loaded: list[Version], online: OnlineStore) -> None:
    """No key can be picked out for a value that lies in another entity's window, or in a copy of a pushed source."""
    needed = in_service(session) | session.versions.needed_by(online.named())
    online.remove([version for version in loaded if version.identity not in needed])
    if not (loaded := [version for version in loaded if version.identity in needed]):
        return
    before = superseded(session)
    try:
        with ExitStack() as stack:
            drafts, runs = up_to_date(session, loaded, stack)
            online.load_again(
                [run for run in runs if run.ref.lower() in [version.ref.lower() for version in loaded]], full=True
            )
            for draft in drafts:
                publish(session, draft)
        settle(session, loaded, [])
    except Error as error:
        if holding := [version.ref for version in loaded if online.holds_events(version)]:
            raise Error(
                f"the value may stay online in {listed(holding)}, which could not be loaded again: {error} "
                "Mend that, and run forget again."
            ) from error
        warnings.warn(f"The rows are erased, but the online store was not loaded again: {error}", Warning, stacklevel=2)
    for run in superseded(session):
        if run.path and run not in before:
            session.state.blobs.erase(run.path)


class _Eraser:
    def __init__(self, session: Session, column: str, value: object, dry_run: bool) -> None:
        if value is None or value == "":
            raise Error(f"say which value of {column} to forget.")
        self.session, self.value, self.dry_run = session, str(value), dry_run
        self.trace, self.found = Trace(session, column), Forgotten()
        self.names = {column for _, column in self.trace.types}
        """In lower case, all the names under which the column has been found."""
        self._types, self._superseded = self.trace.all_types(), superseded(session)
        if all(self._typed(type) is None for type in self._types):
            raise Error(f"{column} holds {types.spoken(min(self._types))}, and {self.value!r} is no such value.")

    def hashes(self) -> list[forgotten.ForgottenHash]:
        secret, found = forgotten.secret(self.session.catalog), []
        for (table, column), kinds in self.trace.types.items():
            for type in kinds:
                [(own,)] = self.session.database.rows(
                    f"SELECT {hashed('x', type, secret)} FROM (SELECT {self._as(type)} AS x)"
                )
                found += [(table, column, own)] if own else []
        return found

    def erase(self, version: Version, online: OnlineStore | None) -> None:
        session, found = self.session, self.found
        found.versions.append(version.ref)
        copies = self.trace.copies(version)
        names = copies | self.trace.named(version)
        self.names |= set(map(str.lower, names))
        columns = {name: version.columns[name] for name in names}
        untraced = []
        for run in session.catalog.runs():
            if run.path and run.ref == version.ref.lower() and session.state.blobs.has(run.path):
                # An old run of a view that mixes rows may have the value in another entity's row.
                if run in self._superseded and (not copies or version.tags.windows):
                    if not self.dry_run:
                        session.state.blobs.erase(run.path)
                    continue
                untraced.append(version.ref)
                self._erase_rows(run.path, version.view, columns)
        for dataset in datasets.stored(session.catalog):
            if dataset.ref == version.ref.lower():
                untraced.append(f"the dataset {dataset.name}")
                if self._erase_rows(dataset.path, dataset.name, columns):
                    found.datasets.append(dataset.name)
        if online:
            typed = {name: value for name, type in columns.items() if (value := self._typed(type)) is not None}
            found.online_keys += online.erase(version, typed, self.dry_run)
        if not copies:
            found.untraced += dict.fromkeys(name for name in untraced if not (online and name == version.ref))

    def erase_sources(self) -> None:
        for source in {table for table, _ in self.trace.types}:
            names = {column for table, column in self.trace.types if table == source}
            self._erase_pushed(source, names)
            self._erase_history(source, names)
            self._erase_rejected(source)
        for listed_source in self.session.project.sources.values():
            self.session.reader.notice_changes_to_journal(listed_source)

    def erase_served(self) -> None:
        found = self._matching(self.session.served.values(), self.names)
        self.found.served_rows = len(found)
        if not self.dry_run:
            self.session.served.remove(found)

    def sources_with_rows(self) -> list[str]:
        session, holding = self.session, []
        tables = {r.name: r for version in self.trace.versions for r in version.inputs if not r.upstream}
        for name, record in tables.items():
            if columns := self.trace.columns_of(record):
                with suppress(Error), errors_at(None):  # a source that is out of reach must not hold up the erasure
                    source = source_of(record, session)
                    rows = session.reader.as_written(source, record.columns) if source else table_rows(record, session)
                    holding += [name] if self._count(rows, columns) else []
        return holding

    def _erase_pushed(self, source: str, names: set[str]) -> None:
        """With the earlier entries of the same keys, which would otherwise count again."""
        journal = self.session.journal
        entries = journal.entries(source, journal.state(source).last)
        found = self._matching([(entry.sequence, entry.value) for entry in entries], names)
        self.found.pushed_rows += len(found)
        last = {entry.key: entry.sequence for entry in entries if entry.sequence in found and entry.key is not None}
        if not self.dry_run:
            journal.remove(
                source, found | {one.sequence for one in entries if one.sequence < last.get(one.key or 0, 0)}
            )
            journal.note_seen(source, "")

    def _erase_history(self, source: str, names: set[str]) -> None:
        session = self.session
        if (kept := histories.of(session.catalog, source)) is None or not (place := held_place(kept.path, session)):
            return
        columns = {name: type for name, type in session.database.describe(_rows_of(place)) if name.lower() in names}
        count, path = self._rewritten(kept.path, source, columns)
        self.found.kept_versions += count
        if path:
            rows = f"({_rows_of(session.state.blobs.place(path))})"
            histories.put(session.catalog, history.moved(kept, path, Scratch(session.database.connection), rows))
            session.state.blobs.erase(kept.path)

    def _erase_rejected(self, source: str) -> None:
        """A bad message has no columns, so any that has the value as a whole word goes, and any that is not text."""
        spellings = "|".join(map(re.escape, {self.value, json.dumps(self.value)[1:-1]}))
        pattern = re.compile(rf"(?<![0-9A-Za-z])({spellings})(?![0-9A-Za-z])|\x00".encode())
        rejected = self.session.journal.rejected(source).items()
        found = [id for id, one in rejected if pattern.search(one.message) or pattern.search(one.reason.encode())]
        self.found.rejected_messages += len(found)
        if not self.dry_run:
            self.session.journal.remove_rejected(found)

    def _matching(self, rows: list[tuple[int, str]], names: set[str]) -> set[int]:
        """The numbers of the JSON objects that have the value under one of the names."""
        if not rows:
            return set()
        tests = " OR ".join(
            f"TRY_CAST({field_text(name)} AS {type}) = {self._as(type)}" for name in names for type in self._types
        )
        database = self.session.database
        return {number for (number,) in database.rows(f"SELECT #1 FROM {database.stage(as_table(rows))} WHERE {tests}")}

    def _erase_rows(self, path: str, name: str, columns: Mapping[str, str]) -> int:
        count, new = self._rewritten(path, name, columns)
        if new:
            redaction.move_rows(self.session.catalog, path, new, count)
            self.session.state.blobs.erase(path)
        self.found.rows += count
        return count

    def _rewritten(self, path: str, name: str, columns: Mapping[str, str]) -> tuple[int, str | None]:
        """Return how many of a path's rows have the value, and a new path with the others."""
        blobs, place = self.session.state.blobs, held_place(path, self.session)
        counts = {file: self._count(_rows_of(file), columns) for file in files_at(place)} if place and columns else {}
        if place is None or self.dry_run or not any(counts.values()):
            return sum(counts.values()), None
        new = blobs.place(new_name := new_path(path.partition("/")[0], name))
        if place.is_dir():
            new.mkdir()
        for file, count in counts.items():
            target = new / file.name if place.is_dir() else new
            if count:
                kept = f"{_rows_of(file)} WHERE ({self._condition(columns)}) IS NOT TRUE"
                write(self.session.database.connection, kept, target, "parquet")
            else:
                share(file, target)
        sync_folder(new if place.is_dir() else new.parent)
        blobs.save(new_name)
        return sum(counts.values()), new_name

    def _count(self, rows: str, columns: Mapping[str, str]) -> int:
        return self.session.database.count(f"FROM ({rows}) WHERE {self._condition(columns)}")

    def _condition(self, columns: Mapping[str, str]) -> str:
        return " OR ".join(f"{identifier(name)} = {self._as(type)}" for name, type in columns.items())

    def _as(self, type: str) -> str:
        """SQL for the value in a type. It is NULL if the cast would round, and so name someone else."""
        cast = f"TRY_CAST({literal(self.value)} AS {type})"
        if types.is_numeric(type) and type != "FLOAT":
            return f"CASE WHEN {cast}::DOUBLE = TRY_CAST({literal(self.value)} AS DOUBLE) THEN {cast} END"
        return cast

    def _typed(self, type: str) -> Any:
        [(value,)] = fetch(self.session.database.connection, f"SELECT {self._as(type)}")
        return value


def _rows_of(file: Path) -> str:
    return f"SELECT * FROM {parquet_scan(file)}"
