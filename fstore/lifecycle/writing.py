"""One writer at a time, and clearing up after one that was killed."""

import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from fstore.api.errors import Error, Notice
from fstore.views.session import SPILL, Session

DATA = "data"
"""The folder of materialisations in `.fstore`. A file there counts only once a run in the catalogue names it."""


@contextmanager
def writing(session: Session) -> Iterator[None]:
    """Hold the project's lock, and see one state of each source."""
    lock = _locked(session) if session.project.root else nullcontext()
    with lock, session.reader.snapshot(), session.database.resources.holding():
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


def collect_garbage(session: Session, keep: int = 0) -> list[tuple[Path, int]]:
    """Remove all but each view's published materialisation and the `keep` before it. Returns paths and sizes."""
    removed = []
    with writing(session):
        runs = [run for run in session.catalog.runs() if run.path and (session.home / run.path).exists()]
        for view in {run.view for run in runs}:
            old = [run for run in reversed(runs) if run.view == view and run != session.catalog.published(view)]
            for path in (session.home / (run.path or "") for run in old[keep:]):
                removed.append((path, sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())))
                remove(path)
        session.reader.clear_cache()
    return removed


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _clear_leftovers(session: Session) -> None:
    known = {session.home / run.path for run in session.catalog.runs() if run.path}
    for path in set((session.home / DATA).iterdir()) - known:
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
