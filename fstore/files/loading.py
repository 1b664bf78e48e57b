"""Text files, workbooks and DuckDB tables, loaded into tables once and again when they change."""

import json
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import duckdb

from fstore.api import types
from fstore.api.errors import Error, Warning
from fstore.api.quoting import identifier, literal
from fstore.files.cache import Cache, json_digest, recall, remember, replacing
from fstore.files.casts import retyped
from fstore.files.cells import Cells, combine
from fstore.files.columns import typed_query
from fstore.files.database import attached_table
from fstore.files.delimited import read_delimited
from fstore.files.jsonlines import read_json
from fstore.files.listing import Files, has_settled
from fstore.files.output import LACKED_BY_PARQUET
from fstore.files.parquet import PART, ROW
from fstore.files.paths import File, exact_path, parquet_scan, revision_with_log, with_outer_folders
from fstore.files.scratch import Scratch
from fstore.files.source import Source
from fstore.files.workbook import read_workbook

SCHEMA = "fstore_internal"
LARGE_BYTES = 4 << 20
"""From this size of files on, their typed rows are kept on disk for the next process."""
_RULES = 3
"""Raise it when a file would be read differently, or `Loaded` changes, so that rows in the cache are not used."""


@dataclass(frozen=True)
class Loaded:
    """A table of typed rows, and what is known of it."""

    name: str
    revision: str
    types: list[list[str]]
    """Each column's name and type."""
    seen: dict[str, Any]
    counts: list[int]
    """How many rows came from each file."""


class TableLoader:
    def __init__(self, connection: duckdb.DuckDBPyConnection, root: Path, cache: Cache) -> None:
        self.connection, self.root, self.cache = connection, root, cache
        self._catalog: str = connection.execute("SELECT current_database()").fetchall()[0][0]
        self._schema = f"{identifier(self._catalog)}.{SCHEMA}"

    def select(
        self, found: Files, source: Source, fitted: Mapping[str, str], chosen: Sequence[int] | None, numbered: bool
    ) -> str:
        """Return a SELECT of the files at these positions, or all. If `numbered`, it also has the column PART."""
        some = self._load_some(found, source, fitted, chosen) if chosen else None
        loaded, positions = some or (self.load(found, source, fitted), list(range(len(found.files))))
        rows = f"{self._schema}.{loaded.name}"
        if chosen is None and not numbered:
            return f"SELECT * FROM {rows}"
        part = _part_of(ROW, list(accumulate(loaded.counts)), positions)
        where = "" if chosen is None else f" WHERE {PART} IN ({', '.join(map(str, chosen)) or 'NULL'})"
        counted = f"SELECT *, row_number() OVER () AS {ROW} FROM {rows}"
        with_parts = f"SELECT * EXCLUDE ({ROW}), {part} AS {PART} FROM ({counted})"
        return f"SELECT *{'' if numbered else f' EXCLUDE ({PART})'} FROM ({with_parts}){where}"

    def load(self, found: Files, source: Source, fitted: Mapping[str, str]) -> Loaded:
        """Return the table of all the source's current rows, loading it if need be."""
        files = with_outer_folders(found.files, fitted) if found.files[0].format == "json" else found.files
        name, revision = self._name(source, fitted), _revision(files)
        # The file that was just fitted needs no second load to have the types seen at fit.
        seen = source.options.get("seen", {})
        as_fitted = self._name(replace(source, options=source.written_options), {})

        def suits(loaded: Loaded | None) -> bool:
            if loaded is None or loaded.revision != revision:
                return False
            same_types = all(fitted.get(column.lower(), type) == type for column, type in loaded.types)
            return loaded.name == name or (loaded.seen == seen and same_types)

        tables = self._tables(source)
        for loaded in map(tables.get, (name, as_fitted)):
            if loaded and suits(loaded):
                return loaded
        with Scratch(self.connection) as scratch:
            for loaded in (self._in_cache(scratch, candidate) for candidate in dict.fromkeys((name, as_fitted))):
                if loaded and suits(loaded) and self._restore(scratch, loaded):
                    return loaded
            loaded = self._read(scratch, name, found, files, source, fitted)
            self._keep(scratch, loaded, found, source)
        return loaded

    def conventions(self, found: Files, source: Source, fitted: Mapping[str, str]) -> dict[str, Any]:
        """Return the decimal marks and date orders that the files settle, beyond those that they did at fit."""
        if self._load_some(found, source, fitted, [len(found.files) - 1]):
            return {}
        return _beyond(self.load(found, source, fitted).seen, source.options.get("seen", {}))

    def release(self, source: Source) -> None:
        for name in self._tables(source):
            self.connection.execute(f"DROP TABLE {self._schema}.{name}")

    def _load_some(
        self, found: Files, source: Source, fitted: Mapping[str, str], chosen: Sequence[int]
    ) -> tuple[Loaded, list[int]] | None:
        """Load only the chosen and the new files, if all the others are known to read as they did at fit."""
        seen = source.options.get("seen", {})
        checked = recall(self._memo(source, fitted.items(), seen))
        revisions = [_revision([file]) for file in found.files]
        if not checked or not checked.keys() <= set(revisions) or len(chosen) == len(revisions):
            return None
        positions = [at for at, revision in enumerate(revisions) if at in chosen or revision not in checked]
        files = [found.files[at] for at in positions]
        name = f"{self._name(source, fitted)}_{_revision(files)[:16]}"
        loaded = self._tables(source).get(name)
        with (
            suppress(Error),
            Scratch(self.connection) as scratch,
        ):  # all the files together may settle what these cannot
            loaded = loaded or self._read(scratch, name, found, files, source, fitted)
        if not loaded or [(column.lower(), type) for column, type in loaded.types] != list(fitted.items()):
            return None
        if _beyond(loaded.seen, seen):
            return None
        if _are_settled(found, files):
            remember(self._memo(source, fitted.items(), seen), dict.fromkeys(revisions))
        return loaded, positions

    def _read(
        self, scratch: Scratch, name: str, found: Files, files: list[File], source: Source, fitted: Mapping[str, str]
    ) -> Loaded:
        found.fetch(files)
        found.was_read = True
        seen: dict[str, Any] = {}
        if "table" in source.options:
            with attached_table(scratch, files[0], source.options["table"]) as table:
                self._create(name, retyped(table, scratch.columns(f"FROM {table}"), source, fitted))
            counts = [scratch.count(f"{self._schema}.{name}")]
        else:
            cells = _cells(scratch, files, source, fitted)
            query, seen = typed_query(scratch, cells, source, fitted)
            if files[0].format == "xlsx":
                seen["sheets"] = "visible"
            elif not seen["decimal"] and not seen["order"]:
                seen = {}
            self._create(name, query)
            counts = cells.counts
        columns = [list(column) for column in scratch.columns(f"FROM {self._schema}.{name}").items()]
        return self._describe(Loaded(name, _revision(files), columns, seen, counts))

    def _create(self, name: str, query: str) -> None:
        """Replacing under one name frees the old rows, and keeps earlier SQL valid."""
        self.connection.execute(
            f"CREATE SCHEMA IF NOT EXISTS {self._schema}; CREATE OR REPLACE TABLE {self._schema}.{name} AS {query}"
        )

    def _describe(self, loaded: Loaded) -> Loaded:
        """Kept on the table itself, the record cannot outlive a rollback."""
        record = literal(json.dumps(asdict(loaded)))
        self.connection.execute(f"COMMENT ON TABLE {self._schema}.{loaded.name} IS {record}")
        return loaded

    def _keep(self, scratch: Scratch, loaded: Loaded, found: Files, source: Source) -> None:
        """Leave for later processes what was slow to work out."""
        if source.is_replacement or "table" in source.options or not _are_settled(found, found.files):
            return
        is_large = sum(file.path.stat().st_size for file in found.files) >= LARGE_BYTES
        keeps_rows = is_large and self.cache.make_lasting()
        if len(found.files) > 1:
            checked = dict.fromkeys(_revision([file]) for file in found.files)
            remember(self._memo(source, loaded.types, loaded.seen), checked)
        is_lossy = any(types.parse(type).holds(*LACKED_BY_PARQUET) for _, type in loaded.types)
        if is_lossy or not keeps_rows:
            return
        options = f"FORMAT parquet, COMPRESSION lz4, KV_METADATA {{fstore: {literal(json.dumps(asdict(loaded)))}}}"
        try:
            with replacing(self._cached(loaded.name)) as draft:
                scratch.rows(f"COPY {self._schema}.{loaded.name} TO {literal(str(draft))} ({options})")
        except (OSError, duckdb.IOException) as error:
            warnings.warn(f"the rows of {source.path} were not cached: {error}.", Warning, stacklevel=2)

    def _in_cache(self, scratch: Scratch, name: str) -> Loaded | None:
        if self._cached(name).exists():
            with suppress(duckdb.Error, ValueError):  # damaged, or deleted just now
                metadata = f"parquet_kv_metadata({exact_path(self._cached(name))})"
                [(record,)] = scratch.rows(f"SELECT value FROM {metadata} WHERE key = 'fstore'")
                return Loaded(**json.loads(record))
        return None

    def _restore(self, scratch: Scratch, loaded: Loaded) -> bool:
        """Copy the rows in, so that deleting the cache breaks no query."""
        columns = ", ".join(f"CAST(#{at} AS {type}) AS {identifier(c)}" for at, (c, type) in enumerate(loaded.types, 1))
        try:
            self._create(loaded.name, f"SELECT {columns} FROM {parquet_scan(self._cached(loaded.name))}")
        except duckdb.Error:
            return False
        if self._in_cache(scratch, loaded.name) != loaded:  # another process replaced it meanwhile
            return False
        self._describe(loaded)
        return True

    def _cached(self, name: str) -> Path:
        return self.cache.folder / f"{name}.parquet"

    def _memo(self, source: Source, typed: Any, seen: Mapping[str, Any]) -> Path:
        """Where the files are listed that give exactly these types and conventions."""
        options = {**source.options, "seen": seen}
        columns = [(name.lower(), type) for name, type in typed]
        return self.cache.folder / f"checked-{json_digest([self._prefix(source), options, columns, _RULES])}.json"

    def _prefix(self, source: Source) -> str:
        return f"source_{json_digest(str(self.root / source.path))[:16]}_"

    def _name(self, source: Source, fitted: Mapping[str, str]) -> str:
        return self._prefix(source) + json_digest([source.options, source.is_replacement, fitted, _RULES])[:16]

    def _tables(self, source: Source) -> dict[str, Loaded]:
        rows = self.connection.execute(
            f"SELECT table_name, comment FROM duckdb_tables() WHERE database_name = {literal(self._catalog)}"
            f" AND schema_name = '{SCHEMA}' AND prefix(table_name, '{self._prefix(source)}') AND comment IS NOT NULL"
        ).fetchall()
        return {name: Loaded(**json.loads(comment)) for name, comment in rows}


def _cells(scratch: Scratch, files: list[File], source: Source, fitted: Mapping[str, str]) -> Cells:
    if files[0].format == "json":
        return read_json(scratch, files, source)
    if files[0].format == "xlsx":
        # A version fitted by release 0.1 may have learned from a hidden sheet.
        hidden_too = bool(fitted) and not source.is_replacement and "sheets" not in source.options.get("seen", {})
        return combine(scratch, [(file, read_workbook(scratch, file, source, hidden_too)) for file in files])
    return combine(scratch, [(file, read_delimited(scratch, file, source)) for file in files])


def _beyond(seen: Mapping[str, Any], at_fit: Mapping[str, Any]) -> dict[str, Any]:
    new = {on: sorted(seen.get(on, {}).items() - at_fit.get(on, {}).items()) for on in ("decimal", "order")}
    return {on: columns for on, columns in new.items() if columns}


def _part_of(row: str, ends: list[int], positions: list[int]) -> str:
    """SQL for the part that holds a row, by bisecting the row counts at which the parts end."""
    if len(positions) == 1:
        return f"CAST({positions[0]} AS BIGINT)"
    half = len(positions) // 2
    low, high = _part_of(row, ends[:half], positions[:half]), _part_of(row, ends[half:], positions[half:])
    return f"CASE WHEN {row} <= {ends[half - 1]} THEN {low} ELSE {high} END"


def _revision(files: list[File]) -> str:
    return json_digest([(str(file.path), file.revision, file.partitions) for file in files])


def _are_settled(found: Files, files: list[File]) -> bool:
    """Whether what was read is sure to be what the files' revisions stand for."""
    return bool(found.remote) or all(
        revision_with_log(file.path) == file.revision and has_settled(file) for file in files
    )
