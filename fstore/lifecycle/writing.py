"""One writer at a time, and clearing up after one that was killed."""

import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from fstore.api.errors import Error, Notice
from fstore.state.catalog import datasets
from fstore.views.session import SPILL, Session

DATA = "data"
"""The folder of materialisations in `.fstore`. A file there counts only once a run in the catalogue names it."""
DATASETS = "datasets"
"""The same for saved training sets."""


@contextmanager
def writing(session: Session) -> Iterator[None]:
    """Hold the project's lock, and see one state of each source."""
    lock = _locked(session) if session.project.root else nullcontext()
    with lock, session.reader.snapshot(), session.database.resources.holding():
        session.notice_edits()  # also those made while it waited for the lock
        session.versions.notice_drops()
        yield


@contextmanager
def _locked(session: Session) -> Iterator[None]:
    """The system frees the lock if the process dies. Readers never need it."""
    from filelock import FileLock, Timeout

    lock = FileLock(session.home / "lock", is_singleton=True)
    try:
        (session.home / DATA).mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0.2)
        except Timeout:
            warnings.warn("Another fstore is writing to this project. Waiting for it to finish.", Notice, stacklevel=3)
            lock.acquire()
    except OSError as error:
        raise Error(f"it cannot be written to: {error.strerror}.").at(str(session.home)) from None
    try:
        if lock.lock_counter == 1:
            _clear_leftovers(session)
        yield
    finally:
        lock.release()


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _clear_leftovers(session: Session) -> None:
    known = {session.home / run.path for run in session.catalog.runs() if run.path}
    known |= {session.home / dataset.path for dataset in datasets.stored(session.catalog)}
    for path in {*session.home.glob(f"{DATA}/*"), *session.home.glob(f"{DATASETS}/*")} - known:
        remove(path)
    for path in session.home.glob(f"{SPILL}*"):
        if (owner := path.name.split("-")[1]).isdecimal() and not _is_running(int(owner)):
            remove(path)


def _is_running(pid: int) -> bool:
    try:
        if os.name == "posix":  # elsewhere, os.kill would end the process
            os.kill(pid, 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, PermissionError)
    return True
