"""What one open store holds."""

from __future__ import annotations

import datetime as dt
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from cachetools import LRUCache

from fstore.api.errors import Warning
from fstore.api.quoting import identifier
from fstore.engine.database import Database, errors_at
from fstore.engine.lock import ConnectionLock
from fstore.engine.registry import Registry
from fstore.files import expanded
from fstore.frontend.statements import macro_name
from fstore.project import SETTINGS, Project, load
from fstore.rows import SourceRows
from fstore.state.settings import StoreSettings
from fstore.state.state import State
from fstore.views.names import TABLE_FUNCTIONS, Names
from fstore.views.versions import Versions

if TYPE_CHECKING:
    from fstore.views.bound import ViewQuery
    from fstore.views.workers import Workers

_MOST_QUERIES = 1024


class Session:
    """A project, its stored state and one DuckDB connection. Threads that share it use it `with session.lock:`."""

    def __init__(self, project: Project, plugins: Sequence[object] = (), database: Database | None = None) -> None:
        self.project, self.plugins = project, plugins
        self.lock = ConnectionLock(self)
        self.root = project.root or Path.cwd()
        team = partial(project.section, "store", StoreSettings) if project.settings.get("store") else None
        self.state = State(project.home, team, project.env)
        self.catalog, self.journal, self.served = self.state.catalog, self.state.journal, self.state.served
        self.database = database or self._connect()
        self.reader = SourceRows(self.database.connection, self.root, plugins, self.state)
        self.names = Names(project, self.catalog)
        self.versions = Versions(self.catalog)
        self.queries: LRUCache[object, ViewQuery] = LRUCache(_MOST_QUERIES)
        """The planner's: each version's SQL, for the shapes of input that it was last bound to."""
        self.report: Callable[[str], None] = lambda step: None
        """Told of each long step as it starts."""
        self.workers: Workers | None = None
        """Set while a command runs on a cluster."""
        self.replayed_at: dt.datetime | None = None
        """The past time that a materialisation is made as of, if any. Its rows are stale only by that time."""

    def _connect(self) -> Database:
        spill = self.state.new_spill()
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
        for section in ("duckdb", "store"):
            if new.settings.get(section) != old.settings.get(section):
                warnings.warn(f"[{section}] in {SETTINGS} has changed. Connect again to use it.", Warning, stacklevel=2)

    @cached_property
    def registry(self) -> Registry:
        return Registry(self.plugins, (*TABLE_FUNCTIONS, "fe_numeric", "fe_categorical"))

    def close(self) -> None:
        self.database.connection.close()
        self.state.close()
