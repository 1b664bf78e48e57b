"""What one open store holds."""

from __future__ import annotations

import os
import shutil
import tempfile
import uuid
import warnings
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from cachetools import LRUCache

from fstore.api.errors import Warning
from fstore.api.quoting import identifier
from fstore.engine.database import Database, errors_at
from fstore.engine.registry import Registry
from fstore.engine.turns import Turns
from fstore.files import Reader, expanded
from fstore.frontend.statements import macro_name
from fstore.project import SETTINGS, Project, load
from fstore.state.catalog import Catalog
from fstore.state.catalog.pushed import Journal
from fstore.state.catalog.served import ServedLog
from fstore.views.names import CATALOGUE_TABLES, VIEW_FUNCTIONS, Names
from fstore.views.versions import Versions

if TYPE_CHECKING:
    from fstore.views.bound import ViewQuery

SPILL = "spill-"
_MOST_QUERIES = 1024


class Session:
    """A project, its catalogue and one DuckDB connection. Threads that share it use it `with session.turns:`."""

    def __init__(self, project: Project, plugins: Sequence[object] = (), database: Database | None = None) -> None:
        self.project, self.plugins = project, plugins
        self.turns = Turns(self)
        self.root = project.root or Path.cwd()
        self.catalog = Catalog(project.home and project.home / "catalog.sqlite")
        self.database = database or self._connect()
        cache = project.home and project.home / "cache"
        self.reader = Reader(
            self.database.connection, self.root, plugins, cache, self.journal if project.home else None
        )
        self.names = Names(project, self.catalog)
        self.versions = Versions(self.catalog)
        self.queries: LRUCache[object, ViewQuery] = LRUCache(_MOST_QUERIES)
        """The planner's: each version's SQL, for the shapes of input that it was last bound to."""
        self.report: Callable[[str], None] = lambda step: None
        """Told of each long step as it starts."""

    def _connect(self) -> Database:
        home = self.project.home
        folder = home if home and os.access(home, os.W_OK) else Path(tempfile.gettempdir())
        spill = folder / f"{SPILL}{os.getpid()}-{uuid.uuid4().hex[:8]}"
        with errors_at(f"{SETTINGS}: [duckdb]"):
            database = Database({"temp_directory": str(spill), **expanded(self.project.settings.get("duckdb", {}), {})})
            if "duckdb" in self.project.settings:
                database.changed_settings  # noqa: B018  it refuses what would break a guarantee
        return database

    def notice_edits(self) -> None:
        """Read sql/, functions/ and fstore.toml again if they have changed."""
        old = self.project
        if not old.is_edited():
            return
        self.project = new = load(self.root, old.env)
        for name in old.sources.keys() - new.sources.keys() - self.names.frames:
            self.database.rows(f"DROP VIEW IF EXISTS memory.main.{identifier(name)}")
        for name, helper in old.helpers.items():
            if name in self.names.created and (name not in new.helpers or new.helpers[name].text != helper.text):
                self.database.rows(f"DROP {'MACRO' if macro_name(helper) else 'VIEW'} IF EXISTS {identifier(name)}")
                self.names.created.remove(name)
        for name in self.names.current_functions:
            self.database.rows(f"DROP MACRO IF EXISTS {identifier(name)}")
        self.names.current_functions.clear()
        self.database.forget_macros()
        self.names.follow(new)
        if new.settings.get("duckdb") != old.settings.get("duckdb"):
            warnings.warn(f"[duckdb] in {SETTINGS} has changed. Connect again to use it.", Warning, stacklevel=2)

    @cached_property
    def registry(self) -> Registry:
        return Registry(self.plugins, (*VIEW_FUNCTIONS, *CATALOGUE_TABLES, "fe_numeric", "fe_categorical"))

    @cached_property
    def home(self) -> Path:
        """Where materialisations go: `.fstore`, or for a store in memory a folder that goes when it does."""
        if self.project.home:
            return self.project.home
        folder = Path(tempfile.mkdtemp(prefix="fstore-"))
        self._remove_home = weakref.finalize(self, _remove, folder, self.turns)
        return folder

    @cached_property
    def journal(self) -> Journal:
        return Journal(self.home / "pushed.sqlite")

    @cached_property
    def served(self) -> ServedLog:
        return ServedLog(self.home / "served.sqlite")

    def close(self) -> None:
        for name in vars(self).keys() & {"journal", "served"}:
            vars(self)[name].close()
        self.database.connection.close()
        self.catalog.storage.close()
        if remove_home := vars(self).get("_remove_home"):
            remove_home()


def _remove(folder: Path, turns: Turns) -> None:
    if not turns.is_forked:  # the parent still uses it
        shutil.rmtree(folder, ignore_errors=True)
