"""One state of a source, as parts and as SQL: for files, and for a connector."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb

from fstore.api.errors import Error
from fstore.api.quoting import identifier, literal
from fstore.api.sources import Connector, Part
from fstore.files.cache import Cache, json_digest
from fstore.files.casts import retyped
from fstore.files.database import attached_table
from fstore.files.listing import Files, content_digest
from fstore.files.loading import TableLoader
from fstore.files.options import type_named
from fstore.files.parquet import PART, ParquetFiles
from fstore.files.paths import File, with_outer_folders
from fstore.files.remote import InPlace
from fstore.files.scratch import Scratch
from fstore.files.source import Source
from fstore.files.variables import library_errors

_FORMAT_NAMES = {"csv": "CSV", "json": "JSON, one object a row", "parquet": "Parquet", "xlsx": "a workbook"}


class Workspace:
    """What a reader keeps on its connection from one opening of a source to the next."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, root: Path, cache: Cache) -> None:
        self.connection, self.cache = connection, cache
        self.loader = TableLoader(connection, root, cache)
        self.in_place = InPlace(connection)
        self.parquet: dict[str, tuple[object, ParquetFiles]] = {}
        """By a source's path: a revision, and its files as they were then."""
        self.lazy: dict[str, dict[str, Any]] = {}
        """By a source's path: its lazy tables, by their names in SQL."""

    def release(self, source: Source) -> None:
        self.loader.release(source)
        self.parquet.pop(source.path, None)
        for name in self.lazy.pop(source.path, {}):
            self.connection.unregister(name)


class OpenedFiles:
    def __init__(self, connector: Files, source: Source, workspace: Workspace) -> None:
        self.connector, self._source, self._workspace = connector, source, workspace
        self._table = source.options.get("table")
        self._format: str | None = None
        with self.errors():
            connector.open()
        self._format = connector.files[0].format
        self.revision = connector.revision
        self.names = [file.name for file in connector.files]
        self.is_ordered = not self._table

    def parts(self) -> list[Part]:
        return self.connector.parts(self._table_digest if self._table else content_digest)

    def fingerprint(self) -> str:
        if self._table:
            return self.parts()[0].digest
        return json_digest(
            [[file.partitions, p.digest] for file, p in zip(self.connector.files, self.parts(), strict=True)]
        )

    def seen(self, source: Source) -> dict[str, Any]:
        return {} if self._is_parquet else self._workspace.loader.load(self.connector, source, {}).seen

    def conventions(self, source: Source, fitted: Mapping[str, str]) -> Mapping[str, Any]:
        return {} if self._is_parquet else self._workspace.loader.conventions(self.connector, source, fitted)

    def select(self, source: Source, fitted: Mapping[str, str], chosen: Sequence[int] | None, numbered: bool) -> str:
        found, workspace = self.connector, self._workspace
        if not self._is_parquet:
            return workspace.loader.select(found, source, fitted, chosen, numbered)
        found.is_in_use = True
        found.fetch(found.files)
        if found.remote:
            workspace.in_place.offer(found.remote, found.files, found.settings)
        files = with_outer_folders(found.files, fitted)
        declared = {name.lower(): type_named(type, name) for name, type in source.options.get("types", {}).items()}
        wanted = {**fitted, **declared}
        revision = found.revision, files[0].partitions, wanted
        with Scratch(workspace.connection) as scratch:
            if workspace.parquet.get(source.path, (None,))[0] != revision:
                workspace.parquet[source.path] = revision, ParquetFiles(scratch, files, wanted)
            parquet = workspace.parquet[source.path][1]
            return retyped(parquet.scan(scratch, chosen, numbered), parquet.types, source, fitted)

    def check_unchanged(self, also_later_reads: bool) -> None:
        if self.connector.was_read or (also_later_reads and self.connector.is_in_use):
            self.connector.check_unchanged()

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turn whatever goes wrong in reading the files into an Error."""
        path = self._source.path
        try:
            yield
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise Error(f"cannot read {path}: {cause}. Check that it is whole, and readable by you.") from error
        except (duckdb.InvalidInputException, duckdb.IOException, duckdb.BinderException, duckdb.DataError) as error:
            cause = str(error).partition("\n")[0].partition("Error: ")[2].strip().rstrip(".")
            if cause.startswith(f"{path}: "):  # raised by an exact cast
                raise Error(f"{cause}.") from None
            for file in self.connector.files if self.connector.remote else ():
                cause = cause.replace(file.address, file.label)
            format = "a DuckDB database" if self._table else _FORMAT_NAMES[self._format or "csv"]
            raise Error(f"cannot read {path} as {format}: {cause}. Repair it or export it again.") from error

    @property
    def _is_parquet(self) -> bool:
        return self._format == "parquet" and not self._table

    def _table_digest(self, file: File) -> str:
        """The file's bytes would change with every other table, and with each checkpoint."""
        with Scratch(self._workspace.connection) as scratch, attached_table(scratch, file, str(self._table)) as table:
            copy = scratch.file()
            scratch.rows(f"COPY (FROM {table}) TO {literal(str(copy))} (FORMAT csv)")
            return json_digest([list(scratch.columns(f"FROM {table}").items()), content_digest(File(copy, "", {}))])


class OpenedConnector:
    def __init__(self, connector: Connector, source: Source, workspace: Workspace, reopen: Any) -> None:
        """`reopen` opens the source again, for a query that runs after this object is closed."""
        self.connector, self._source, self._workspace, self._reopen = connector, source, workspace, reopen
        with self.errors():
            connector.open()
            self._parts, self._schema = list(connector.parts()), connector.schema()
            self.names, self.is_ordered = [part.name for part in self._parts], connector.is_ordered
            if len(set(self.names)) < len(self.names):
                raise Error("its connector gives two parts the same name.")

    @cached_property
    def revision(self) -> str:
        columns = [(field.name, str(field.type)) for field in self._schema]
        return json_digest([columns, [(part.name, part.digest) for part in self._parts]])

    def parts(self) -> list[Part]:
        return self._parts

    def fingerprint(self) -> str:
        return self.revision

    def seen(self, source: Source) -> dict[str, Any]:
        return {}

    def conventions(self, source: Source, fitted: Mapping[str, str]) -> Mapping[str, Any]:
        return {}

    def select(self, source: Source, fitted: Mapping[str, str], chosen: Sequence[int] | None, numbered: bool) -> str:
        from fstore.files.lazy import LazyTable  # Arrow's datasets are slow to import

        tables, connection = self._workspace.lazy.setdefault(source.path, {}), self._workspace.connection
        name = f"__fe_source_{json_digest([source.path, source.options, chosen])[:16]}"
        if name not in tables or (tables[name].parts, tables[name].source_schema) != (self._parts, self._schema):
            tables[name] = LazyTable(self._reopen, self._schema, self._parts, chosen, self._workspace.cache.private)
        connection.register(name, tables[name])
        rows = f"(SELECT *{'' if numbered else f' EXCLUDE ({PART})'} FROM {identifier(name)})"
        return retyped(rows, Scratch(connection).columns(f"FROM {rows}"), source, fitted)

    def check_unchanged(self, also_later_reads: bool) -> None:
        """A connector holds its state by itself."""

    def errors(self) -> AbstractContextManager[None]:
        return library_errors(f"read {self._source.label}", self.connector.settings)
