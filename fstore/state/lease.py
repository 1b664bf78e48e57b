"""One writer at a time. Readers and pushes never need the lease."""

import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from fstore.api.errors import Error, Notice
from fstore.state.catalog import Catalog
from fstore.state.postgres import connect, lock_number, postgres_errors
from fstore.state.settings import StoreSettings


@contextmanager
def file_lease(home: Path) -> Iterator[None]:
    """The system frees it if the process dies, and never before."""
    from filelock import FileLock, Timeout

    lock = FileLock(home / "lock", is_singleton=True)
    try:
        home.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0.2)
        except Timeout:
            _say_waiting()
            lock.acquire()
    except OSError as error:
        raise Error(f"it cannot be written to: {error.strerror}.").at(str(home)) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def postgres_lease(settings: StoreSettings, schema: str, catalog: Catalog) -> Iterator[None]:
    """A lock that lasts as long as its connection, which the server ends if it hears nothing for `lease_seconds`.

    So a writer can lose it without knowing. The catalogue then refuses its changes, once the next writer has begun.
    """
    lock = lock_number(schema, "lease")
    with postgres_errors(settings.catalog):
        connection = connect(settings, schema)
    is_over = threading.Event()

    def keep_alive() -> None:
        with suppress(Error), postgres_errors(settings.catalog):
            while not is_over.wait(settings.lease_seconds / 4):
                connection.execute("SELECT 1")

    with closing(connection):
        with postgres_errors(settings.catalog):
            connection.execute(f"SET idle_session_timeout = {int(settings.lease_seconds * 1000)}")
            is_first = True
            # Asked again and again, since a statement that waits would hold back VACUUM.
            while not connection.execute(f"SELECT pg_try_advisory_lock({lock})").fetchone()[0]:
                if is_first:
                    _say_waiting()
                is_first = False
                time.sleep(0.1)
        thread = threading.Thread(target=keep_alive, name="fstore-lease", daemon=True)
        thread.start()
        try:
            with catalog.as_writer():
                yield
        finally:
            is_over.set()
            thread.join()
            with suppress(Error), postgres_errors(settings.catalog):  # closing would free it a moment later
                connection.execute("SELECT pg_advisory_unlock_all()")


def _say_waiting() -> None:
    warnings.warn("Another fstore is writing to this project. Waiting for it to finish.", Notice, stacklevel=2)
