"""Removing rows and versions for good. Both can be run again after a kill, and then finish the work."""

import glob
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fstore.api import types
from fstore.api.errors import Error, listed, suggest
from fstore.api.quoting import identifier, literal
from fstore.engine.database import errors_at
from fstore.files import write
from fstore.files.pushed import as_table, field_text
from fstore.lifecycle.garbage import files_at, superseded
from fstore.lifecycle.online import OnlineStore
from fstore.lifecycle.writing import remove, writing
from fstore.state.catalog import Version, datasets, manifests, redaction
from fstore.views.applying import without_rows
from fstore.views.inputs import current_rows
from fstore.views.service import aliases_over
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
    """Those that still have the rows, from where a later run would bring them back."""
    pushed_rows: int = 0
    served_rows: int = 0
    """From the log of what the server answered."""


def forget(session: Session, column: str, value: object, online: OnlineStore, dry_run: bool = False) -> Forgotten:
    """Remove the rows with a value in a column, or in a copy of it under another name, from all that is stored."""
    if value is None or value == "":
        raise Error(f"say which value of {column} to forget.")
    with writing(session):
        eraser = _Eraser(session, column.lower(), str(value), dry_run)
        versions = [version for version in session.catalog.versions() if eraser.reads_column(version)]
        if not versions:
            known = {name for version in session.catalog.versions() for name in _all_columns(version, session)}
            raise Error(f"no stored version has or reads a column {column}.{suggest(column, sorted(known))}")
        eraser.refuse_impossible_value(versions)
        loaded = {version.identity for version in online.loaded()}
        if not dry_run:  # first, so that no run builds on rows that are no longer what the sources gave
            refs = {version.ref.lower() for version in versions}
            manifests.remove(session.catalog, [run for run in session.catalog.runs() if run.ref in refs])
        eraser.erase_pushed(versions)  # before the online store, which would catch up with them
        for version in versions:
            with errors_at(version.ref):
                eraser.erase(version, online if version.identity in loaded else None)
        eraser.erase_served(versions)
        eraser.found.sources = eraser.sources_with_rows(versions)
        if not dry_run:
            redaction.redact(session.catalog, {version.view for version in versions}, eraser.names)
            _scrub(session, online)
    return eraser.found


def drop(session: Session, ref: str, online: OnlineStore, dry_run: bool = False) -> Version:
    """Delete a version that nothing relies on, with its rows, runs and snapshots."""
    if not ref.partition("@")[2].isdecimal():
        raise Error(f"name the version to drop by its number, such as {ref.partition('@')[0]}@1.")
    with writing(session):
        catalog, version = session.catalog, session.catalog.version(ref)
        if reasons := _reasons_to_keep(session, version, online):
            raise Error(f"{version.ref} cannot be dropped. {' '.join(reasons)}")
        if dry_run:
            return version
        # The rows go first, since nothing would lead to them once the version is gone.
        online.remove([version])
        session.served.remove_version(version.identity)
        runs = [run for run in catalog.runs() if run.ref == version.ref.lower()]
        manifests.remove(catalog, runs)
        for run in runs:
            if run.path:
                remove(session.home / run.path)
        with catalog.storage.transaction():
            redaction.redact_compared_with(catalog, version)
            catalog.delete(version)
        session.versions.notice_drops()
        _scrub(session, online)
    return version


def _reasons_to_keep(session: Session, version: Version, online: OnlineStore) -> list[str]:
    catalog, reasons = session.catalog, []
    if catalog.is_current(version):
        reasons.append(f"It is the current version: first refit {version.view}, or run DROP VIEW {version.view}.")
    elif catalog.current(version.view) and version.identity in [named.identity for named in online.named()]:
        reasons.append(f"It is what {version.view} means online: first run fstore materialize --online.")
    if aliases := aliases_over(version, session):
        reasons.append(f"It is behind {listed(aliases)}: first promote another version, or retire the alias.")
    if above := [v.ref for v in catalog.versions() if version.identity in [record.upstream for record in v.inputs]]:
        reasons.append(f"It is read by {listed(above)}: drop that first.")
    if saved := [dataset.name for dataset in datasets.stored(catalog) if dataset.ref == version.ref.lower()]:
        reasons.append(f"It made the dataset {listed(saved)}: drop that first.")
    return reasons


def _scrub(session: Session, online: OnlineStore) -> None:
    session.reader.clear_cache()
    session.catalog.storage.scrub()
    session.journal.scrub()
    session.served.scrub()
    online.scrub()


def _all_columns(version: Version, session: Session) -> set[str]:
    return {*version.columns, *(name for record, _ in session.versions.inputs(version) for name in record.columns)}


class _Eraser:
    def __init__(self, session: Session, column: str, value: str, dry_run: bool) -> None:
        self.session, self.column, self.value, self.dry_run = session, column, value, dry_run
        self.found = Forgotten()
        self.names = {column}
        """In lower case, all the names under which the column has been found."""
        self._superseded = superseded(session)

    def reads_column(self, version: Version) -> bool:
        return self.column in map(str.lower, _all_columns(version, self.session))

    def refuse_impossible_value(self, versions: list[Version]) -> None:
        known = self._types(versions)
        if all(self._typed(type) is None for type in known):
            raise Error(f"{self.column} holds {types.spoken(min(known))}, and {self.value!r} is no such value.")

    def erase(self, version: Version, online: OnlineStore | None) -> None:
        session, found = self.session, self.found
        found.versions.append(version.ref)
        copies = self._copies(version)
        names = copies | {name for name in version.columns if name.lower() == self.column}
        self.names |= set(map(str.lower, names))
        columns = {name: version.columns[name] for name in names}
        untraced = []
        for run in session.catalog.runs():
            if run.path and run.ref == version.ref.lower() and (session.home / run.path).exists():
                if not copies and run in self._superseded:
                    if not self.dry_run:
                        remove(session.home / run.path)
                    continue
                untraced.append(version.ref)
                self._erase_rows(run.path, columns)
        for dataset in datasets.stored(session.catalog):
            if dataset.ref == version.ref.lower():
                untraced.append(f"the dataset {dataset.name}")
                if self._erase_rows(dataset.path, columns):
                    found.datasets.append(dataset.name)
        if online:
            untraced.append(version.ref)
            typed = {name: value for name, type in columns.items() if (value := self._typed(type)) is not None}
            found.online_keys += online.erase(version, typed, self.dry_run)
        if not copies:
            found.untraced += dict.fromkeys(untraced)

    def erase_pushed(self, versions: list[Version]) -> None:
        journal = self.session.journal
        for source in journal.sources():
            found = self._matching(journal.values(source, journal.state(source)[0]), {self.column}, versions)
            self.found.pushed_rows += len(found)
            if not self.dry_run:
                journal.remove(source, found)

    def erase_served(self, versions: list[Version]) -> None:
        found = self._matching(self.session.served.values(), self.names, versions)
        self.found.served_rows = len(found)
        if not self.dry_run:
            self.session.served.remove(found)

    def _matching(self, rows: list[tuple[int, str]], names: set[str], versions: list[Version]) -> set[int]:
        """The numbers of the JSON objects that have the value under one of the names."""
        if not rows:
            return set()
        tests = " OR ".join(
            f"TRY_CAST({field_text(name)} AS {type}) = {self._as(type)}"
            for name in names
            for type in self._types(versions)
        )
        database = self.session.database
        return {number for (number,) in database.rows(f"SELECT #1 FROM {database.stage(as_table(rows))} WHERE {tests}")}

    def _types(self, versions: list[Version]) -> set[str]:
        tables = [columns for v in versions for columns in (v.columns, *(record.columns for record in v.inputs))]
        return {type for columns in tables for name, type in columns.items() if name.lower() == self.column}

    def sources_with_rows(self, versions: list[Version]) -> list[str]:
        session, holding = self.session, []
        tables = {r.name: r for version in versions for r in version.inputs if not r.upstream}
        for name, record in tables.items():
            if columns := {name: type for name, type in record.columns.items() if name.lower() == self.column}:
                try:
                    with errors_at(None):
                        if self._count(current_rows(record, session), columns):
                            holding.append(name)
                except Error:  # a source that is out of reach must not hold up the erasure
                    continue
        return holding

    def _copies(self, version: Version) -> set[str]:
        """The outputs that have the column's own values, under whatever name."""
        session, found = self.session, set()
        inherited = [
            self._copies(session.versions.pinned(record.upstream))
            if record.upstream
            else {name for name in record.columns if name.lower() == self.column}
            for record in version.inputs
        ]
        named = {name for name in version.columns if name.lower() == self.column}
        if not any(inherited):
            return named
        try:
            plan = without_rows(version, session).query.plan
        except Error:  # as when its plugin is gone; it is then reported as untraced
            return set()
        for name in version.columns:
            if (source := plan.copy_of(name)) and source[1] in inherited[source[0]]:
                found.add(name)
        return found

    def _erase_rows(self, path: str, columns: Mapping[str, str]) -> int:
        count = sum(self._rewrite(file, columns) for file in files_at(self.session.home / path)) if columns else 0
        if count and not self.dry_run:
            redaction.subtract_rows(self.session.catalog, path, count)
        self.found.rows += count
        return count

    def _rewrite(self, file: Path, columns: Mapping[str, str]) -> int:
        rows = f"SELECT * FROM read_parquet({literal(glob.escape(str(file)))}, hive_partitioning = false)"
        count = self._count(rows, columns)
        if count and not self.dry_run:
            kept = f"{rows} WHERE ({self._condition(columns)}) IS NOT TRUE"
            write(self.session.database.connection, kept, file, "parquet")
        return count

    def _count(self, rows: str, columns: Mapping[str, str]) -> int:
        [(count,)] = self.session.database.rows(f"SELECT count(*) FROM ({rows}) WHERE {self._condition(columns)}")
        return int(count)

    def _condition(self, columns: Mapping[str, str]) -> str:
        return " OR ".join(f"{identifier(name)} = {self._as(type)}" for name, type in columns.items())

    def _as(self, type: str) -> str:
        """SQL for the value in a type. It is NULL if the cast would round, and so name someone else."""
        cast = f"TRY_CAST({literal(self.value)} AS {type})"
        if types.is_numeric(type) and type != "FLOAT":
            return f"CASE WHEN {cast}::DOUBLE = TRY_CAST({literal(self.value)} AS DOUBLE) THEN {cast} END"
        return cast

    def _typed(self, type: str) -> Any:
        return self.session.database.rows(f"SELECT {self._as(type)}")[0][0]
