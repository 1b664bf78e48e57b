"""The one reader behind sources, files named in SQL, `apply` and `monitor`."""

import os
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

from fstore.api.errors import Error
from fstore.api.quoting import identifier, literal
from fstore.api.sources import BaseConnector, Connector, Part
from fstore.files.cache import Cache, json_digest
from fstore.files.connectors import Connectors
from fstore.files.listing import Files
from fstore.files.opened import OpenedConnector, OpenedFiles, Workspace
from fstore.files.options import COMMON
from fstore.files.parquet import PART, ParquetFiles
from fstore.files.remote import RemoteFile
from fstore.files.scratch import Scratch
from fstore.files.source import Source
from fstore.files.variables import expanded, library_errors

Opened = OpenedFiles | OpenedConnector


class Reader:
    """Turns sources into SQL on one connection. The tables that it creates go in the schema `fstore_internal`.

    It gives every row as it is written. `fstore.rows` builds on it to say which of them count.
    """

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        root: Path,
        plugins: Sequence[object] = (),
        cache: Path | None = None,
    ) -> None:
        """`plugins` are as for `connect`. `cache` is a folder in which later processes find digests and loaded rows."""
        self.connection, self.root = connection, root
        self._connectors = Connectors(plugins)
        self._workspace = Workspace(connection, root, Cache(cache))
        self._snapshot: tuple[ExitStack, dict[str, Opened]] | None = None
        self._reading = threading.Lock()

    def select(
        self,
        source: Source,
        fitted_types: Mapping[str, str] | None = None,
        parts: Collection[str] | None = None,
        part_column: str | None = None,
    ) -> str:
        """Return a SELECT of the source's current rows, in order. `fitted_types` are the columns' types at fit.

        With `parts` it gives only the rows of the parts so named, with the columns and types of the whole.
        `part_column` adds a last column of that name, which holds the name of each row's part.
        """
        fitted = by_lower_name(fitted_types)
        with self._opened(source) as opened:
            chosen = None if parts is None else _positions(parts, opened.names, source)
            if (rows := self._counting(opened, source, fitted, chosen)) is None:
                rows = opened.select(source, fitted, chosen, part_column is not None)
                if part_column is None:
                    return rows
                chosen = None
        names = f"CAST({literal(opened.names)} AS VARCHAR[])"
        named = f", {names}[{PART} + 1] AS {identifier(part_column)}" if part_column else ""
        where = "" if chosen is None else f" WHERE {PART} IN ({', '.join(map(str, chosen)) or 'NULL'})"
        return f"SELECT * EXCLUDE ({PART}){named} FROM ({rows}){where}"

    def select_objects(self, urls: Sequence[str]) -> str:
        """Return a SELECT of Parquet objects that never change, which reads them where they are."""
        files = [self._workspace.in_place.offer_object(url, self._workspace.cache.folder) for url in urls]
        with Scratch(self.connection) as scratch:
            return f"SELECT * FROM {ParquetFiles(scratch, files, {}).scan(scratch)}"

    def parts(self, source: Source, fitted_types: Mapping[str, str] | None = None) -> list[Part]:
        """List the source's parts in the order of their rows. A part's digest changes whenever its rows do."""
        with self._opened(source) as opened:
            return opened.parts()

    def conventions(self, source: Source, fitted_types: Mapping[str, str] | None) -> Mapping[str, Any]:
        """Return the decimal marks and date orders that the parts are now read with. One part can change another's."""
        with self._opened(source) as opened:
            return opened.conventions(source, by_lower_name(fitted_types))

    def settled(self, source: Source) -> Source:
        """Return the source with the decimal marks and date orders that its rows settle, under the option `seen`.

        Stored with a version, they let a later file of one row, too short to settle them, be read the same way.
        """
        if "connector" in source.options:
            return source
        with self._opened(source) as opened:
            seen = opened.seen(source)
        return replace(source, options={**source.options, "seen": seen}) if seen else source

    def fingerprint(self, source: Source, fitted_types: Mapping[str, str] | None = None) -> str:
        """Return a digest that changes when the source's content does, and not when it moves."""
        with self._opened(source) as opened:
            return opened.fingerprint()

    def local_files(self, source: Source) -> list[Path]:
        """Return the source's files, if they are on a disk."""
        with self._opened(source) as opened:
            if isinstance(opened, OpenedFiles) and not opened.connector.remote:
                return [file.path for file in opened.connector.files]
        return []

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Within this, each source stays as it was when first used, for queries that also run within it.

        A Parquet file cannot be held still, so overwriting one is an Error on leaving. Call `check_unchanged` to learn
        of that before publishing. A snapshot within another is the same one.
        """
        if self._snapshot:
            yield
            return
        with ExitStack() as stack:
            self._snapshot = stack, {}
            stack.callback(setattr, self, "_snapshot", None)
            yield
            self.check_unchanged()

    def check_unchanged(self) -> None:
        """Raise an Error if the snapshot's queries may have seen two states of a file."""
        for opened in self._snapshot[1].values() if self._snapshot else ():
            opened.check_unchanged(also_later_reads=True)

    @property
    def remote_files(self) -> Mapping[str, RemoteFile]:
        """Those of the Parquet files in SQL from `select` that came from a URL, by their addresses there."""
        return self._workspace.in_place.offered

    def release(self, source: Source) -> None:
        """Free the rows loaded for a source. SQL from earlier calls of `select` for it no longer runs."""
        self._workspace.release(source)

    def clear_cache(self) -> int:
        """Delete all that is kept on disk of the sources' rows and digests, and return how many bytes that was."""
        return self._workspace.cache.clear()

    def _counting(
        self, opened: Opened, source: Source, fitted: Mapping[str, str], chosen: Sequence[int] | None
    ) -> str | None:
        """Return a SELECT of the rows that count in at least the chosen parts, with PART. None if all of them do."""
        return None

    @contextmanager
    def _opened(self, source: Source) -> Iterator[Opened]:
        """Open a source for the snapshot or else for this use, and turn what goes wrong into an Error."""
        settings = self._settings(source)
        with ExitStack() as own:
            stack, pinned = self._snapshot or (own, {})
            if (key := json_digest(settings)) not in pinned:
                pinned[key] = self._open(source, settings, stack)
            with pinned[key].errors():
                yield pinned[key]
                if self._snapshot:
                    pinned[key].check_unchanged(also_later_reads=False)

    def _settings(self, source: Source) -> dict[str, Any]:
        """Return what tells where the rows are, with the variables filled in."""
        options = source.options
        place = options.get("connector") or {
            "path": source.path,
            **{name: options[name] for name in ("table", "storage_options") if name in options},
        }
        try:
            # A file's own name may look like a variable.
            settings: dict[str, Any] = expanded(place, source.secrets) if source.name else dict(place)
        except Error as error:
            raise error.at(f"fstore.toml, source {source.name}") from None
        if "connector" not in options:
            if not os.path.isdir(self.root / os.path.expanduser(settings["path"]) / "_delta_log"):
                return settings
            settings = {"delta": settings["path"]}
        return settings | {name: options[name] for name in COMMON if name in options}

    def _open(self, source: Source, settings: dict[str, Any], stack: ExitStack) -> Opened:
        with library_errors(f"read {source.label}", settings):
            connector = self._connectors.find(settings)(settings, self.root, self._workspace.cache.folder)
        stack.callback(_close, connector)
        if isinstance(connector, Files):
            return OpenedFiles(connector, source, self._workspace)
        assert isinstance(connector, Connector)
        return OpenedConnector(connector, source, self._workspace, partial(self._connected, source))

    @contextmanager
    def _connected(self, source: Source) -> Iterator[tuple[BaseConnector, list[Part]]]:
        """Open a source for a query that is running, perhaps in one of DuckDB's threads."""
        with self._reading, self._opened(source) as opened:
            yield opened.connector, opened.parts()


def by_lower_name(types: Mapping[str, str] | None) -> dict[str, str]:
    return {name.lower(): type for name, type in (types or {}).items()}


def _positions(parts: Collection[str], names: list[str], source: Source) -> list[int]:
    wanted = set(parts)
    if gone := wanted - set(names):
        raise Error(f"{source.label} no longer has the part {min(gone)}. Run again.")
    return [at for at, name in enumerate(names) if name in wanted]


def _close(connector: BaseConnector) -> None:
    with suppress(Exception):  # a lost connection was reported already, or did no harm
        connector.close()
