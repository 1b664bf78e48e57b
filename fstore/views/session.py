"""What one open store holds."""

from __future__ import annotations

import os
import tempfile
import uuid
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from fstore.api.copies import Copies
from fstore.api.errors import Error
from fstore.catalog import Catalog, Version
from fstore.catalog.records import parse_definition
from fstore.engine.database import Database, errors_at
from fstore.engine.registry import Registry
from fstore.files import Reader
from fstore.frontend.statements import Definition, macro_name
from fstore.project import HOME, SETTINGS, Project

VIEW_FUNCTIONS = ("fe_apply", "fe_inverse", "fe_stored", "fe_state")
CATALOGUE_TABLES = ("fe_operators", "fe_versions", "fe_runs", "fe_snapshots", "fe_lineage")
SPILL = "spill-"


class Session:
    """A project, its catalogue and one DuckDB connection. It serves one thread at a time."""

    def __init__(self, project: Project, plugins: Sequence[object] = (), database: Database | None = None) -> None:
        self.project, self.plugins = project, plugins
        self.root = project.root or Path.cwd()
        self.catalog = Catalog(project.root and project.root / HOME / "catalog.sqlite")
        self.database = database or self._connect()
        self.reader = Reader(self.database.connection, self.root)
        self.macros = {name: s.text for name, s in project.helpers.items() if macro_name(s)}
        """The CREATE MACRO text of each macro, by name in lower case."""
        self.created: set[str] = set()
        """Which of the project's helpers, and which pinned macros, DuckDB has been given."""
        self.copies: dict[str, Copies] = {}
        """By name in lower case, the tables and temporary views that were created from repeated rows."""
        self.frames: set[str] = set()
        self.defined: dict[str, Definition | None] = {}
        """The views created or dropped through SQL, which override those of sql/ while the store is open."""
        self.drafts: dict[str, Version] = {}
        """Versions that are fitted and not stored, by identity."""
        self.cache: dict[object, Any] = {}
        """What was worked out from a version, under a key that holds its identity."""
        self.report: Callable[[str], None] = lambda step: None
        """Told of each long step as it starts."""

    def _connect(self) -> Database:
        home = self.root / HOME
        folder = home if self.project.root and os.access(home, os.W_OK) else Path(tempfile.gettempdir())
        spill = folder / f"{SPILL}{os.getpid()}-{uuid.uuid4().hex[:8]}"
        with errors_at(f"{SETTINGS}: [duckdb]"):
            return Database({"temp_directory": str(spill), **self.project.settings.get("duckdb", {})})

    @cached_property
    def registry(self) -> Registry:
        return Registry(self.plugins, (*VIEW_FUNCTIONS, *CATALOGUE_TABLES, "fe_numeric", "fe_categorical"))

    @cached_property
    def home(self) -> Path:
        """Where materialisations go: `.fstore`, or for a store in memory a folder that goes when it does."""
        if self.project.root:
            return self.project.root / HOME
        self._scratch = tempfile.TemporaryDirectory(prefix="fstore-")
        return Path(self._scratch.name)

    def is_view(self, name: str) -> bool:
        view = name.lower().partition("@")[0]
        if "@" in name:
            return view in self.project.views or self.catalog.has_versions(view)
        if view in self.defined:
            return self.defined[view] is not None
        return view in self.project.views or (view not in self.project.sources and view in self.catalog.views())

    def definition(self, name: str) -> Definition | None:
        """The view as it is written now: in this session, in sql/, or else when it was last stored."""
        name = name.lower()
        if name in self.defined or name in self.project.views:
            return self.defined[name] if name in self.defined else self.project.views[name]
        text, current = self.catalog.definition(name), self.catalog.current(name)
        return parse_definition(text, current.file, current.line) if text and current else None

    def view_names(self) -> list[str]:
        return [name for name in dict.fromkeys((*self.project.views, *self.catalog.views())) if self.is_view(name)]

    def pinned(self, identity: str) -> Version:
        version = self.drafts.get(identity) or self.catalog.by_identity(identity)
        if version is None:
            raise Error(
                "a version that this one is built on is missing from the catalogue. Restore .fstore from a backup."
            )
        return version

    def close(self) -> None:
        self.database.connection.close()
        self.catalog.storage.close()
        if scratch := vars(self).get("_scratch"):
            scratch.cleanup()
