"""What one open store holds."""

from __future__ import annotations

import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from cachetools import LRUCache

from fstore.catalog import Catalog
from fstore.engine.database import Database, errors_at
from fstore.engine.registry import Registry
from fstore.engine.turns import Turns
from fstore.files import Reader
from fstore.project import HOME, SETTINGS, Project
from fstore.views.bound import ViewQuery
from fstore.views.names import CATALOGUE_TABLES, VIEW_FUNCTIONS, Names
from fstore.views.versions import Versions

SPILL = "spill-"
_MOST_QUERIES = 1024


class Session:
    """A project, its catalogue and one DuckDB connection. Threads that share it use it `with session.turns:`."""

    def __init__(self, project: Project, plugins: Sequence[object] = (), database: Database | None = None) -> None:
        self.project, self.plugins = project, plugins
        self.turns = Turns(self)
        self.root = project.root or Path.cwd()
        self.catalog = Catalog(project.root and project.root / HOME / "catalog.sqlite")
        self.database = database or self._connect()
        cache = project.root and project.root / HOME / "cache"
        self.reader = Reader(self.database.connection, self.root, plugins, cache)
        self.names = Names(project, self.catalog)
        self.versions = Versions(self.catalog)
        self.queries: LRUCache[object, ViewQuery] = LRUCache(_MOST_QUERIES)
        """The planner's: each version's SQL, for the shapes of input that it was last bound to."""
        self.report: Callable[[str], None] = lambda step: None
        """Told of each long step as it starts."""

    def _connect(self) -> Database:
        home = self.root / HOME
        folder = home if self.project.root and os.access(home, os.W_OK) else Path(tempfile.gettempdir())
        spill = folder / f"{SPILL}{os.getpid()}-{uuid.uuid4().hex[:8]}"
        with errors_at(f"{SETTINGS}: [duckdb]"):
            database = Database({"temp_directory": str(spill), **self.project.settings.get("duckdb", {})})
            if "duckdb" in self.project.settings:
                database.changed_settings  # noqa: B018  it refuses what would break a guarantee
        return database

    @cached_property
    def registry(self) -> Registry:
        return Registry(self.plugins, (*VIEW_FUNCTIONS, *CATALOGUE_TABLES, "fe_numeric", "fe_categorical"))

    @cached_property
    def home(self) -> Path:
        """Where materialisations go: `.fstore`, or for a store in memory a folder that goes when it does."""
        if self.project.root:
            return self.project.root / HOME
        folder = Path(tempfile.mkdtemp(prefix="fstore-"))
        self._remove_home = weakref.finalize(self, _remove, folder, self.turns)
        return folder

    def close(self) -> None:
        self.database.connection.close()
        self.catalog.storage.close()
        if remove_home := vars(self).get("_remove_home"):
            remove_home()


def _remove(folder: Path, turns: Turns) -> None:
    if not turns.is_forked:  # the parent still uses it
        shutil.rmtree(folder, ignore_errors=True)
