"""Opening an SQLite file in WAL mode, which may be on a read-only disk, or be replaced while it is open."""

import os
import sqlite3
from pathlib import Path

_WAIT_SECONDS = 60


class SqliteFile:
    def __init__(self, path: Path) -> None:
        self._path, self._log = str(path), f"{path}-wal"
        self.is_read_only = False
        self._is_frozen = False
        self._opened_as: tuple[int, ...] | None = None

    def connect(self) -> sqlite3.Connection:
        path = Path(self._path).absolute()
        self.is_read_only = path.exists() and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK))
        # A reader of a WAL file must create the log, unless a writer has, or it is told that the file cannot change.
        self._is_frozen = self.is_read_only and not os.path.exists(self._log)
        mode = "immutable=1" if self._is_frozen else "mode=ro" if self.is_read_only else "mode=rwc"
        before = self._signature()
        connection = sqlite3.connect(
            f"{path.as_uri()}?{mode}", uri=True, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._opened_as = before or self._signature()
        return connection

    def is_unchanged(self) -> bool:
        """Whether the last connection still shows what is at the path. If not, connect again."""
        return self._signature() == self._opened_as

    def _signature(self) -> tuple[int, ...] | None:
        try:
            stat = os.stat(self._path)
        except OSError:
            return None
        if self._is_frozen:  # its owner may write after all, and SQLite would not look
            return stat.st_dev, stat.st_ino, stat.st_mtime_ns, stat.st_size, os.path.exists(self._log)
        return stat.st_dev, stat.st_ino


def scrub(connection: sqlite3.Connection) -> None:
    """Write the file anew and empty its log, since both keep the bytes of deleted rows."""
    connection.execute("VACUUM")
    [(is_busy, _, _)] = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    if is_busy:
        raise sqlite3.OperationalError("its log, which holds deleted rows, is locked")


def remedy_for(error: sqlite3.Error) -> str:
    if "locked" in str(error):
        return "Another process is writing: try again."
    if "readonly" in str(error) or "unable to open" in str(error):
        return "Check that its folder exists and can be written to, or work on a copy."
    return "Check that the disk has room."
