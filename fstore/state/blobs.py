"""Stored files, which are written once and known by a path such as `data/spend-3f2a.parquet`.

A path is one file, or a folder of them. It is written at `place(path)`, and counts once it has been saved and the
catalogue names it. Only the holder of the lease writes or removes any.
"""

import os
import shutil
import sys
import urllib.parse
import uuid
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path

DATA, DATASETS, HISTORY, KEYS = "data", "datasets", "history", "keys"
"""The folders of materialisations, saved training sets, kept versions of rows, and pushed sources' own rows."""
WORK = "work"
"""The folder of what a cluster's driver and workers pass to each other."""


def file_stem(name: str) -> str:
    """A name as part of a file's, whatever it holds. Different names get different stems."""
    return urllib.parse.quote(name.lower(), safe="").replace(".", "%2E")


def new_path(folder: str, name: str) -> str:
    return f"{folder}/{file_stem(name)[:60]}-{uuid.uuid4().hex[:12]}.parquet"


def part_name(index: int) -> str:
    return f"part-{index:05}.parquet"


def files_at(place: Path) -> list[Path]:
    """The file, or those in the folder."""
    return sorted(place.glob("*.parquet")) if place.is_dir() else [place] if place.exists() else []


def share(file: Path, target: Path) -> None:
    """Make a stored file part of a new path too, at no cost in space."""
    try:
        os.link(file, target)
    except OSError:  # the file system has no hard links
        shutil.copyfile(file, target)
        with target.open("rb+") as copy:
            os.fsync(copy.fileno())


def shared_id(file: Path) -> object:
    """What is equal for two files only if one is a share of the other."""
    return file.stat().st_ino or file


def delete(place: Path) -> None:
    if place.is_dir():
        shutil.rmtree(place, ignore_errors=True)
    else:
        place.unlink(missing_ok=True)


def delete_work(folder: Path) -> None:
    """It is renamed first, so that a task which is still running can add no file to it."""
    delete(folder.rename(folder.with_name(f"{folder.name}-ended")))


class Pin:
    """While this object lives, `gc` in any process leaves the files at its place alone. Raises FileNotFoundError."""

    def __init__(self, place: Path, is_exclusive: bool = False) -> None:
        """An exclusive one raises BlockingIOError if there is another."""
        self.place = place
        if sys.platform != "win32":
            import fcntl

            descriptor = os.open(place, os.O_RDONLY)
            weakref.finalize(self, os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if is_exclusive else fcntl.LOCK_SH)
        place.stat()  # it may have been removed meanwhile


class Blobs:
    """Those of an embedded store, in its folder."""

    def __init__(self, folder: Callable[[], Path]) -> None:
        self._folder_of = folder
        self._in_use: set[str] = set()
        self._pins = weakref.WeakValueDictionary[str, Pin]()

    @cached_property
    def _folder(self) -> Path:
        return self._folder_of()

    def place(self, path: str) -> Path:
        """Where to write a new path."""
        (self._folder / path).parent.mkdir(parents=True, exist_ok=True)
        return self._folder / path

    def save(self, path: str) -> None:
        """Make what was written at its place available to every reader."""

    @contextmanager
    def work_folder(self) -> Iterator[Path]:
        """An empty folder on the disk of the places. If its writer is killed, the next one removes it."""
        self._in_use.add(path := f"{WORK}/{uuid.uuid4().hex}")
        (folder := self.place(path)).mkdir()
        try:
            yield folder
        finally:
            delete_work(folder)
            self._in_use.remove(path)

    def work_url(self) -> AbstractContextManager[str | None]:
        """The same among a team's objects."""
        return nullcontext()

    def note_object(self, file: Path, url: str) -> None:
        """Say that a file is a copy of an object under `work_url`, so that `save` need not upload it."""

    def adopt(self, place: Path, urls: Sequence[str]) -> bool:
        """If it can, take objects under `work_url` as the files of a new path, which then has none on this machine."""
        return False

    def objects(self, place: Path) -> list[str]:
        """The URLs of a path's files, in order, if it has no copy on this machine."""
        return []

    def has(self, path: str | None) -> bool:
        return path is not None and (self._folder / path).exists()

    def open(self, path: str | None) -> Pin | None:
        """Have a path on this machine, for as long as the result is kept. None if it is gone."""
        if path is None or not self.has(path):
            return None
        if (pin := self._pins.get(path)) is None:
            try:
                pin = self._pins[path] = Pin(self._folder / path)
            except FileNotFoundError:
                return None
        return pin

    def address(self, path: str) -> str | None:
        """Where another program can read it."""
        return (self._folder / path).as_posix()

    def paths(self, folder: str) -> set[str]:
        return {f"{folder}/{place.name}" for place in (self._folder / folder).glob("*")}

    def remove(self, path: str) -> int | None:
        """Return how many bytes that frees, or None if it stays for now, since it is being read."""
        place = self._folder / path
        try:
            pin = Pin(place, is_exclusive=True)
        except BlockingIOError:
            return None
        except FileNotFoundError:
            return 0
        size = sum(stat.st_size for stat in map(Path.stat, files_at(place)) if stat.st_nlink == 1)
        delete(pin.place)
        return size

    def erase(self, path: str) -> None:
        """Remove it at once, whoever is reading it."""
        delete(self._folder / path)

    def scrub(self) -> None:
        """Leave no byte of what has been removed."""

    def clear_leftovers(self, known: Collection[str]) -> None:
        """Remove what a writer that was killed has left."""
        for path in {path for folder in (DATA, DATASETS, HISTORY, WORK) for path in self.paths(folder)}.difference(
            known, self._in_use
        ):
            self.remove(path)
