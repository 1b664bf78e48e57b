"""A database as the catalogue, the journal and the served log use it. Their SQL suits SQLite and PostgreSQL alike."""

import json
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from fstore.api.errors import Error

MIGRATIONS = Path(__file__).with_name("migrations")


class StorageError(Error):
    """What fstore keeps cannot be read or written. What was asked is not at fault."""


@dataclass(frozen=True)
class TableSet:
    """Tables that change together, and have one format number."""

    name: str
    """That of its folder of migrations."""
    file: str
    label: str
    tables: tuple[str, ...]
    """Those that a backup holds, each after those that it refers to."""
    is_synced: bool = True
    """Whether a commit outlasts a power cut, and not only a crash."""

    @property
    def format(self) -> int:
        return len(_steps(MIGRATIONS / self.name))

    def migration(self, found: int) -> list[str]:
        """The statements that bring this format up to date."""
        if found > self.format:
            raise Error(
                f"{self.label} has format {found}, from a newer release; this one reads up to {self.format}. "
                "Upgrade fstore."
            )
        texts = (step.read_text(encoding="utf-8") for step in _steps(MIGRATIONS / self.name)[found:])
        return [statement for text in texts for statement in text.split(";\n")]


CATALOG = TableSet(
    "catalog",
    "catalog.sqlite",
    "the catalogue",
    ("store", "versions", "runs", "views", "aliases", "promotions", "snapshots", "datasets", "histories", "forgotten"),
)
JOURNAL = TableSet(
    "journal",
    "pushed.sqlite",
    "the journal of pushed rows",
    ("sources", "rows", "offsets", "rejected", "rejected_size"),
)
SERVED = TableSet("served", "served.sqlite", "the log of served rows", ("served", "served_size"), is_synced=False)
TABLE_SETS = (CATALOG, JOURNAL, SERVED)


@cache
def _steps(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.sql"))


class Storage(ABC):
    """One connection to a set of tables, which the first write creates. Threads take turns at it."""

    is_remote: bool
    _BEGIN_WRITING: str
    """It must also wait for any other writer of these tables."""
    _BEGIN_READING: str
    _AMONG: Mapping[type, str]

    def __init__(self, tables: TableSet) -> None:
        self.tables = tables
        self._lock = threading.RLock()
        self._in_transaction = False

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Run a statement, with `?` for each parameter. Tables that do not exist yet have no rows."""
        return self._result(sql, parameters)[1]

    def records(self, sql: str, parameters: Sequence[Any] = ()) -> list[dict[str, Any]]:
        names, rows = self._result(sql, parameters)
        return [dict(zip(names, row, strict=True)) for row in rows]

    def among(self, values: Collection[int] | Collection[str]) -> tuple[str, str]:
        """SQL to follow a column that must have one of the values, and its parameter. There must be some."""
        return self._AMONG[type(next(iter(values)))], json.dumps(list(values))

    def insert(self, table: str, values: Mapping[str, Any]) -> None:
        self.insert_rows(table, list(values), [tuple(values.values())])

    def next_id(self, table: str) -> int:
        """The id for a new row. Ask within a transaction."""
        return int(self.rows(f"SELECT coalesce(max(id), 0) + 1 FROM {table}")[0][0])

    def transaction(self) -> AbstractContextManager[None]:
        """Write all or nothing. A transaction inside another is part of it."""
        return self._begun(self._BEGIN_WRITING, create=True)

    def snapshot(self) -> AbstractContextManager[None]:
        """Within this, all queries see the tables as the first one does."""
        return self._begun(self._BEGIN_READING, create=False)

    @property
    def in_transaction(self) -> bool:
        with self._lock:
            return self._in_transaction

    @contextmanager
    def _begun(self, begin: str, create: bool) -> Iterator[None]:
        with self._lock:
            if self._in_transaction or not self._open(create):
                yield
                return
            try:
                self._execute(begin, ())
                self._in_transaction = True
                yield
                self._execute("COMMIT", ())
            except BaseException:
                with suppress(Error):  # the database may have ended it already
                    self._execute("ROLLBACK", ())
                raise
            finally:
                self._in_transaction = False

    def _result(self, sql: str, parameters: Sequence[Any]) -> tuple[list[str], list[Any]]:
        with self._lock:
            return self._execute(sql, parameters) if self._in_transaction or self._open(create=False) else ([], [])

    @abstractmethod
    def insert_rows(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        """Call it within a transaction."""

    @abstractmethod
    def place(self) -> str:
        """What tells these tables from a copy of them."""

    @abstractmethod
    def scrub(self) -> None:
        """Leave no byte of what has been deleted."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _open(self, create: bool) -> bool:
        """Connect and migrate if need be, and return whether the tables exist."""

    @abstractmethod
    def _execute(self, sql: str, parameters: Sequence[Any]) -> tuple[list[str], list[Any]]:
        """Return the result's names and rows. Raises `StorageError`."""
