"""The one reader behind sources, files named in SQL, `apply` and `monitor`."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb
import xxhash

from fstore.api.errors import Error
from fstore.api.quoting import identifier, literal
from fstore.files.casts import retyped
from fstore.files.cells import Cells, combine
from fstore.files.columns import typed_query
from fstore.files.database import attached_table
from fstore.files.delimited import read_delimited
from fstore.files.jsonlines import read_json
from fstore.files.parquet import ParquetFiles
from fstore.files.paths import File, find, with_outer_folders
from fstore.files.scratch import Scratch
from fstore.files.source import Source
from fstore.files.workbook import read_workbook

SCHEMA = "fstore_internal"
_FORMAT_NAMES = {"csv": "CSV", "json": "JSON, one object a row", "parquet": "Parquet", "xlsx": "a workbook"}


class Reader:
    """Turns sources into SQL on one connection. What it creates there goes in the schema `fstore_internal`."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, root: Path) -> None:
        self.connection = connection
        self.root = root
        self._catalog: str = connection.execute("SELECT current_database()").fetchall()[0][0]
        self._schema = f"{identifier(self._catalog)}.{SCHEMA}"
        self._parquet_types: dict[str, tuple[str, ParquetFiles]] = {}

    def select(self, source: Source, fitted_types: Mapping[str, str] | None = None) -> str:
        """Return a SELECT of the source's current rows, in order. `fitted_types` are the columns' types at fit."""
        fitted = {name.lower(): type for name, type in (fitted_types or {}).items()}
        with self._reading(source) as (scratch, files):
            if _is_parquet(source, files):
                return self._parquet(scratch, files, source, fitted)
            return f"SELECT * FROM {self._schema}.{self._load(scratch, files, source, fitted)[0]}"

    def settled(self, source: Source) -> Source:
        """Return the source with the decimal marks and date orders that its rows settle, under the option `seen`.

        Stored with a version, they let a later file of one row, too short to settle them, be read the same way.
        """
        with self._reading(source) as (scratch, files):
            seen = {} if _is_parquet(source, files) else self._load(scratch, files, source, {})[1]["seen"]
        return replace(source, options={**source.options, "seen": seen}) if seen else source

    def fingerprint(self, source: Source) -> str:
        """Return a digest that changes when the source's content does, and not when it moves."""
        with self._reading(source) as (scratch, files):
            if "table" not in source.options:
                return _digest([[file.partitions, _content_digest(file)] for file in files])
            # The file's bytes would change with every other table, and with each checkpoint.
            with attached_table(scratch, files[0], source.options["table"]) as table:
                copy = scratch.file()
                scratch.rows(f"COPY (FROM {table}) TO {literal(str(copy))} (FORMAT csv)")
                return _digest([list(scratch.columns(f"FROM {table}").items()), _content_digest(File(copy, "", {}))])

    def release(self, source: Source) -> None:
        """Free the rows loaded for a source. SQL from earlier calls of `select` for it no longer runs."""
        for name in self._loaded(source):
            self.connection.execute(f"DROP TABLE {self._schema}.{name}")

    @contextmanager
    def _reading(self, source: Source) -> Iterator[tuple[Scratch, list[File]]]:
        """Find a source's files, and turn whatever goes wrong in reading them into an Error."""
        files: list[File] = []
        try:
            files = find(self.root, source.path)
            with Scratch(self.connection) as scratch:
                yield scratch, files
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise Error(f"cannot read {source.path}: {cause}. Check that it is whole, and readable by you.") from error
        except (duckdb.InvalidInputException, duckdb.IOException, duckdb.BinderException, duckdb.DataError) as error:
            cause = str(error).partition("\n")[0].partition("Error: ")[2].strip().rstrip(".")
            if cause.startswith(f"{source.path}: "):  # raised by an exact cast
                raise Error(f"{cause}.") from None
            format = "a DuckDB database" if "table" in source.options else _FORMAT_NAMES[files[0].format]
            raise Error(f"cannot read {source.path} as {format}: {cause}. Repair it or export it again.") from error

    def _parquet(self, scratch: Scratch, files: list[File], source: Source, fitted: Mapping[str, str]) -> str:
        files = with_outer_folders(files, fitted)
        stamp = _stamp(files) + str(files[0].partitions)
        if self._parquet_types.get(source.path, ("",))[0] != stamp:
            self._parquet_types[source.path] = stamp, ParquetFiles(scratch, files)
        parquet = self._parquet_types[source.path][1]
        return retyped(parquet.scan(scratch), parquet.types, source, fitted)

    def _load(
        self, scratch: Scratch, files: list[File], source: Source, fitted: Mapping[str, str]
    ) -> tuple[str, dict[str, Any]]:
        """Return the table of the source's current rows and its record, loading it if need be."""
        if files[0].format == "json":
            files = with_outer_folders(files, fitted)
        loaded, stamp = self._loaded(source), _stamp(files) + str(files[0].partitions)
        name = self._name(source, fitted)
        if name in loaded and loaded[name]["stamp"] == stamp:
            return name, loaded[name]
        # The file that was just fitted needs no second load to have the types seen at fit.
        options = dict(source.options)
        seen = options.pop("seen", None)
        as_fitted = self._name(replace(source, options=options), {})
        record = loaded.get(as_fitted)
        if record and record["stamp"] == stamp and (seen or {}) == record["seen"]:
            types = scratch.columns(f"FROM {self._schema}.{as_fitted}")
            if all(fitted.get(column.lower(), type) == type for column, type in types.items()):
                return as_fitted, record

        # Replacing under one name frees the old rows, and keeps earlier SQL valid.
        create = f"CREATE SCHEMA IF NOT EXISTS {self._schema}; CREATE OR REPLACE TABLE {self._schema}.{name} AS "
        record = {"stamp": stamp, "seen": {}}
        if "table" in source.options:
            with attached_table(scratch, files[0], source.options["table"]) as table:
                scratch.rows(create + retyped(table, scratch.columns(f"FROM {table}"), source, fitted))
        else:
            query, seen = typed_query(scratch, _cells(scratch, files, source, fitted), source, fitted)
            if files[0].format == "xlsx":
                seen["sheets"] = "visible"
            record["seen"] = seen if seen["decimal"] or seen["order"] or "sheets" in seen else {}
            scratch.rows(create + query)
        # Kept on the table itself, the record cannot outlive a rollback.
        scratch.rows(f"COMMENT ON TABLE {self._schema}.{name} IS {literal(json.dumps(record))}")
        return name, record

    def _prefix(self, source: Source) -> str:
        return f"source_{_digest(str(self.root / source.path))[:16]}_"

    def _name(self, source: Source, fitted: Mapping[str, str]) -> str:
        return self._prefix(source) + _digest([source.options, source.is_replacement, fitted])[:16]

    def _loaded(self, source: Source) -> dict[str, dict[str, Any]]:
        rows = self.connection.execute(
            f"SELECT table_name, comment FROM duckdb_tables() WHERE database_name = {literal(self._catalog)}"
            f" AND schema_name = '{SCHEMA}' AND prefix(table_name, '{self._prefix(source)}') AND comment IS NOT NULL"
        ).fetchall()
        return {name: json.loads(comment) for name, comment in rows}


def _is_parquet(source: Source, files: list[File]) -> bool:
    return files[0].format == "parquet" and "table" not in source.options


def _cells(scratch: Scratch, files: list[File], source: Source, fitted: Mapping[str, str]) -> Cells:
    if files[0].format == "json":
        return read_json(scratch, files, source)
    if files[0].format == "xlsx":
        # A version fitted by release 0.1 may have learned from a hidden sheet.
        hidden_too = bool(fitted) and not source.is_replacement and "sheets" not in source.options.get("seen", {})
        return combine(scratch, [(file, read_workbook(scratch, file, source, hidden_too)) for file in files])
    return combine(scratch, [(file, read_delimited(scratch, file, source)) for file in files])


def _stamp(files: list[File]) -> str:
    """A digest that changes whenever one of the files is written."""
    paths = [file.path for file in files]
    if (log := Path(f"{paths[0]}.wal")).exists():  # holds a database's latest changes
        paths.append(log)
    stats = ((str(path), path.stat()) for path in paths)
    return _digest([(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats])


def _digest(value: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True, default=dict).encode())


def _content_digest(file: File) -> str:
    digest = xxhash.xxh3_128()
    block = memoryview(bytearray(1 << 18))  # stays in the processor's cache between the read and the hash
    with file.open() as content:  # uncompressed, since a gzip header holds a name and a time
        while size := content.readinto(block):
            digest.update(block[:size])
    return digest.hexdigest()
