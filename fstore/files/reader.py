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
from fstore.files.cache import Cache, digest
from fstore.files.connectors import Connectors
from fstore.files.keys import last_of_each, repeats
from fstore.files.listing import Files
from fstore.files.opened import OpenedConnector, OpenedFiles, Workspace
from fstore.files.options import COMMON
from fstore.files.parquet import PART
from fstore.files.pushed import PREFIX, PushedRows, PushedTable, PushedTables
from fstore.files.scratch import Scratch
from fstore.files.source import Source
from fstore.files.variables import expanded, library_errors

Opened = OpenedFiles | OpenedConnector


class Reader:
    """Turns sources into SQL on one connection. The tables that it creates go in the schema `fstore_internal`."""

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        root: Path,
        plugins: Sequence[object] = (),
        cache: Path | None = None,
        journal: PushedRows | None = None,
    ) -> None:
        """`plugins` are as for `connect`. `cache` is a folder in which later processes find digests and loaded rows."""
        self.connection, self.root = connection, root
        self._connectors = Connectors(plugins)
        self._workspace = Workspace(connection, root, Cache(cache))
        self._repeats: dict[str, tuple[str, dict[int, str]]] = {}
        self._snapshot: tuple[ExitStack, dict[str, Opened]] | None = None
        self._journal, self._pushed_tables = journal, PushedTables(connection, journal) if journal else None
        self._pushed_states: dict[str, tuple[int, int]] = {}
        """Those that the snapshot has seen, by source."""
        self._pushed_until: int | None = None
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
        if pushed := self._pushed(source, fitted_types):
            own = None if parts is None else [name for name in parts if not name.startswith(PREFIX)]
            files = self.select(replace(source, push=False), fitted_types, own, part_column)
            return f"SELECT * FROM (FROM ({files}) UNION ALL {pushed.select(parts, part_column)})"
        fitted = _by_lower_name(fitted_types)
        with self._opened(source) as opened:
            chosen = None if parts is None else _positions(parts, opened.names, source)
            if self._repeats_in(opened, source, fitted):
                rows = last_of_each(opened.select(source, fitted, None, True), source.options["key"])
            else:
                rows = opened.select(source, fitted, chosen, part_column is not None)
                if part_column is None:
                    return rows
                chosen = None
        names = f"CAST({literal(opened.names)} AS VARCHAR[])"
        named = f", {names}[{PART} + 1] AS {identifier(part_column)}" if part_column else ""
        where = "" if chosen is None else f" WHERE {PART} IN ({', '.join(map(str, chosen)) or 'NULL'})"
        return f"SELECT * EXCLUDE ({PART}){named} FROM ({rows}){where}"

    def parts(self, source: Source, fitted_types: Mapping[str, str] | None = None) -> list[Part]:
        """List the source's parts in the order of their rows. A part's digest changes whenever its rows do.

        With a `key`, that includes a row giving way to one in a later part.
        """
        if pushed := self._pushed(source, fitted_types):
            return [*self.parts(replace(source, push=False), fitted_types), *pushed.parts]
        with self._opened(source) as opened:
            lost = self._repeats_in(opened, source, _by_lower_name(fitted_types))
            return [
                replace(part, digest=digest([part.digest, lost[at]])) if at in lost else part
                for at, part in enumerate(opened.parts())
            ]

    def settled(self, source: Source) -> Source:
        """Return the source with the decimal marks and date orders that its rows settle, under the option `seen`.

        Stored with a version, they let a later file of one row, too short to settle them, be read the same way.
        """
        if "connector" in source.options:
            return source
        with self._opened(source) as opened:
            seen = opened.seen(source)
        return replace(source, options={**source.options, "seen": seen}) if seen else source

    def fingerprint(self, source: Source) -> str:
        """Return a digest that changes when the source's content does, and not when it moves."""
        with self._opened(source) as opened:
            return digest([opened.fingerprint(), state]) if any(state := self._state(source)) else opened.fingerprint()

    def local_files(self, source: Source) -> list[Path]:
        """Return the source's files, if they are on a disk."""
        with self._opened(source) as opened:
            if isinstance(opened, OpenedFiles) and not opened.connector.remote:
                return [file.path for file in opened.connector.files]
        return []

    def last_pushed(self, source: Source) -> int:
        """Return the sequence number of the last pushed row that `select` takes in, or 0."""
        return self._state(source)[0]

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
            stack.callback(self._pushed_states.clear)
            yield
            self.check_unchanged()

    def check_unchanged(self) -> None:
        """Raise an Error if the snapshot's queries may have seen two states of a file."""
        for opened in self._snapshot[1].values() if self._snapshot else ():
            opened.check_unchanged(also_later_reads=True)

    def release(self, source: Source) -> None:
        """Free the rows loaded for a source. SQL from earlier calls of `select` for it no longer runs."""
        self._workspace.release(source)

    def clear_cache(self) -> int:
        """Delete all that is kept on disk of the sources' rows and digests, and return how many bytes that was."""
        return self._workspace.cache.clear()

    def _state(self, source: Source) -> tuple[int, int]:
        if not (source.push and source.name and self._journal):
            return 0, 0
        name = source.name.lower()
        if self._pushed_until is not None:
            last, removals = self._journal.state(name)
            return min(last, self._pushed_until), removals
        state = self._pushed_states.get(name) or self._journal.state(name)
        if self._snapshot:
            self._pushed_states[name] = state
        return state

    def _pushed(self, source: Source, fitted_types: Mapping[str, str] | None) -> PushedTable | None:
        if not (self._pushed_tables and any(state := self._state(source))):
            return None
        with self._opened(source) as opened:
            files = self.select(replace(source, push=False), fitted_types)
            return self._pushed_tables.table(source, state, files, digest(opened.stamp))

    @contextmanager
    def _opened(self, source: Source) -> Iterator[Opened]:
        """Open a source for the snapshot or else for this use, and turn what goes wrong into an Error."""
        settings = self._settings(source)
        with ExitStack() as own:
            stack, pinned = self._snapshot or (own, {})
            if (key := digest(settings)) not in pinned:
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

    def _repeats_in(self, opened: Opened, source: Source, fitted: Mapping[str, str]) -> dict[int, str]:
        if "key" not in source.options or opened.connector.applies_key:
            return {}
        reading = digest([source.path, source.options, fitted])
        if self._repeats.get(reading, ("",))[0] != opened.stamp:
            with Scratch(self.connection) as scratch:
                rows = opened.select(source, fitted, None, True)
                found = repeats(scratch, rows, source.options["key"], opened.names, source.label)
            self._repeats[reading] = opened.stamp, found
        return self._repeats[reading][1]


def _by_lower_name(types: Mapping[str, str] | None) -> dict[str, str]:
    return {name.lower(): type for name, type in (types or {}).items()}


def _positions(parts: Collection[str], names: list[str], source: Source) -> list[int]:
    wanted = set(parts)
    if gone := wanted - set(names):
        raise Error(f"{source.label} no longer has the part {min(gone)}. Run again.")
    return [at for at, name in enumerate(names) if name in wanted]


def _close(connector: BaseConnector) -> None:
    with suppress(Exception):  # a lost connection was reported already, or did no harm
        connector.close()
