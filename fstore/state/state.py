"""Where a project's state is: in `.fstore`, in memory, or with a team."""

import os
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, cached_property
from pathlib import Path

from fstore.files.cache import json_digest, remove_if_own
from fstore.state.blobs import Blobs, delete
from fstore.state.catalog import Catalog
from fstore.state.journal import Journal
from fstore.state.served import ServedLog
from fstore.state.settings import StoreSettings, schema_of
from fstore.state.sqlite import SqliteStorage
from fstore.state.storage import CATALOG, JOURNAL, SERVED, Storage, TableSet

_SPILL = "spill-"


class State:
    """Opening it reads and writes nothing."""

    def __init__(
        self, home: Path | None, team: Callable[[], StoreSettings] | None = None, env: str | None = None
    ) -> None:
        """`home` is the environment's folder in `.fstore`. `team` gives the settings of a team store, when asked."""
        self._home, self._env, self._team = home, env, team and cache(team)
        self.catalog = Catalog(self._storage(CATALOG))
        self.journal = Journal(self._storage(JOURNAL))
        self.served = ServedLog(self._storage(SERVED))
        self._writers = 0
        self._remove_temporary: Callable[[], object] = lambda: None

    @property
    def is_shared(self) -> bool:
        return self._team is not None

    @property
    def storages(self) -> list[Storage]:
        return [self.catalog.storage, self.journal.storage, self.served.storage]

    @cached_property
    def blobs(self) -> Blobs:
        if self._team is None:
            return Blobs(lambda: self._folder)
        from fstore.state.bucket import BucketBlobs

        return BucketBlobs(self._copies, self._data_url, self.catalog)

    @property
    def cache(self) -> Path | None:
        """A folder for what can be worked out again. `gc` and `forget` empty it."""
        return self._home and self._home / "cache"

    @property
    def online_file(self) -> Path:
        """The online store, unless the settings name another."""
        return self._folder / "online.sqlite"

    def new_spill(self) -> Path:
        """A folder for what one DuckDB cannot hold in memory."""
        folder = self._home if self._home and os.access(self._home, os.W_OK) else Path(tempfile.gettempdir())
        return folder / f"{_SPILL}{os.getpid()}-{uuid.uuid4().hex[:8]}"

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the lease. Whoever takes it clears up after a writer that was killed."""
        with nullcontext() if self._writers else self._lease():
            self._writers += 1
            try:
                if self._writers == 1 and self._home:
                    self.blobs.clear_leftovers(self.catalog.paths())
                    _remove_old_spills(self._home)
                yield
            finally:
                self._writers -= 1

    def scrub(self) -> None:
        """Leave no byte of what has been deleted."""
        self.blobs.scrub()
        for storage in self.storages:
            storage.scrub()

    def close(self) -> None:
        self.catalog.close()
        for storage in self.storages:
            storage.close()
        self._remove_temporary()

    def _storage(self, tables: TableSet) -> Storage:
        if self._team is None:
            return SqliteStorage(tables, self._home)
        from fstore.state.postgres import PostgresStorage

        return PostgresStorage(tables, self._team, schema_of(self._env))

    def _lease(self) -> AbstractContextManager[None]:
        from fstore.state.lease import file_lease, postgres_lease

        if self._team:
            return postgres_lease(self._team(), schema_of(self._env), self.catalog)
        return file_lease(self._home) if self._home else nullcontext()

    @cached_property
    def _folder(self) -> Path:
        return self._home or self._temporary()

    def _temporary(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="fstore-"))
        self._remove_temporary = weakref.finalize(self, remove_if_own, folder, os.getpid())
        return folder

    def _data_url(self) -> str:
        assert self._team is not None
        return f"{self._team().data.rstrip('/')}/{f'envs/{self._env}/' if self._env else ''}"

    def _copies(self) -> Path:
        """Apart from the files of an embedded store that the project had before, and from another team's."""
        assert self._team is not None
        folder = self._folder / "team" / json_digest([self._team().catalog, self._data_url()])[:12]
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:  # as in a container with a read-only disk
            return self._temporary()
        return folder


def _remove_old_spills(home: Path) -> None:
    for path in home.glob(f"{_SPILL}*"):
        if (owner := path.name.split("-")[1]).isdecimal() and not _is_running(int(owner)):
            delete(path)


def _is_running(pid: int) -> bool:
    try:
        if os.name == "posix":  # elsewhere, os.kill would end the process
            os.kill(pid, 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, PermissionError)
    return True
