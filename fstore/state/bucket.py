"""A team's stored files: objects at an fsspec URL, which the catalogue lists, with copies in a folder of this machine.

Nothing is ever listed or deleted in the bucket but what the table `files` names.
"""

import shutil
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from fstore.api.errors import Error
from fstore.files.paths import identity_of
from fstore.files.remote import file_system
from fstore.files.variables import library_errors, shown
from fstore.state.blobs import DATA, DATASETS, HISTORY, WORK, Blobs, Pin, delete, files_at, part_name, shared_id
from fstore.state.catalog import Catalog
from fstore.state.storage import StorageError

GRACE_SECONDS = 3600
"""How long an object outlives its removal, for a reader on another machine that is fetching it."""
_UNFINISHED = 0
_LIVE = "SELECT path, name, blob, bytes FROM files WHERE removed_at IS NULL"
_UNUSED = "SELECT blob FROM files GROUP BY blob HAVING count(removed_at) = count(*) AND max(removed_at) <= ?"
_COPIES = "copies"
"""A folder with an empty file for each path that is here whole. Any other is still being written."""


class _Stored(NamedTuple):
    path: str
    name: str
    blob: str
    bytes: int


class BucketBlobs(Blobs):
    def __init__(self, folder: Callable[[], Path], url: Callable[[], str], catalog: Catalog) -> None:
        super().__init__(folder)
        self._url, self._catalog = url, catalog
        self._objects_of: dict[object, str] = {}
        self._adopted: dict[Path, Sequence[str]] = {}

    def save(self, path: str) -> None:
        """The objects are listed before they are uploaded, so that those of a writer that is killed can be found."""
        place, folder = self._folder / path, path.partition("/")[0]
        known = {shared_id(copy): one.blob for one in self._live() if (copy := self._copy_of(one)).is_file()}
        listed, uploads = [], dict[str, Path | str]()
        for file in files_at(place):
            if (blob := known.get(shared_id(file))) is None:
                blob = f"{folder}/{uuid.uuid4().hex}{file.suffix}"
                uploads[blob] = self._objects_of.get(identity_of(file), file)
            listed.append((path, file.name if place.is_dir() else "", blob, file.stat().st_size, _UNFINISHED))
        adopted = self._adopted.pop(place, ())
        for index, url in enumerate(adopted):
            uploads[blob := f"{folder}/{uuid.uuid4().hex}.parquet"] = url
            with self._errors("read"):
                listed.append((path, part_name(index), blob, self._system.size(url), _UNFINISHED))
        with self._catalog.transaction() as storage:
            storage.insert_rows("files", (*_Stored._fields, "removed_at"), listed)
        try:
            self._each("write", lambda blob: self._upload(uploads[blob], blob), uploads)
            with self._catalog.transaction() as storage:
                for _, _, blob, _, _ in listed:
                    storage.rows("UPDATE files SET removed_at = NULL WHERE path = ? AND blob = ?", [path, blob])
        except Error as error:
            if not isinstance(error, StorageError):  # it lost its lease, and the next writer has unlisted them
                self._delete(uploads)
            raise
        if not adopted:
            self._mark(path).touch()

    @contextmanager
    def work_url(self) -> Iterator[str]:
        self._in_use.add(path := f"{WORK}/{uuid.uuid4().hex}")
        with self._catalog.transaction() as storage:
            storage.insert("files", _Stored(path, "", f"{path}/", 0)._asdict())
        try:
            self._each("write", lambda blob: self._system.makedirs(self._object(blob), exist_ok=True), [path])
            yield self._url_of(path)
        finally:
            self._in_use.remove(path)
            self._objects_of.clear()
            self._adopted.clear()
            with suppress(StorageError):  # the next writer unlists it, and deletes what is left
                self._delete([f"{path}/"])

    def note_object(self, file: Path, url: str) -> None:
        self._objects_of[identity_of(file)] = url

    def adopt(self, place: Path, urls: Sequence[str]) -> bool:
        if is_stored := place.parent == self._folder / DATA:  # any other is a piece that the driver goes on to read
            self._adopted[place] = urls
        return is_stored

    def objects(self, place: Path) -> list[str]:
        if place.exists():
            return []
        stored = sorted(self._live(place.relative_to(self._folder).as_posix()))
        return list(self._adopted.get(place, [self._url_of(one.blob) for one in stored]))

    def _upload(self, file: Path | str, blob: str) -> None:
        """An object is copied within the bucket."""
        if isinstance(file, Path):
            self._system.put_file(str(file), self._object(blob))
        else:
            self._system.cp_file(file, self._object(blob))

    def has(self, path: str | None) -> bool:
        return path is not None and bool(self._live(path))

    def open(self, path: str | None) -> Pin | None:
        if path is None or not (files := self._live(path)):
            return None
        if not (self._folder / path).exists():
            self._drop_old_copies()
            self._fetch(path, files)
        return super().open(path)

    def address(self, path: str) -> str | None:
        files = self._live(path)
        return f"{shown(self._url()).rstrip('/')}/{files[0].blob}" if len(files) == 1 else None

    def paths(self, folder: str) -> set[str]:
        return {one.path for one in self._live() if one.path.startswith(f"{folder}/")}

    def remove(self, path: str) -> int | None:
        size = self._unlist(path)
        super().remove(path)
        return size

    def erase(self, path: str) -> None:
        self._unlist(path)
        super().erase(path)

    def scrub(self) -> None:
        self._sweep(2**62)
        for path in self._old_copies():
            super().erase(path)

    def clear_leftovers(self, known: Collection[str]) -> None:
        live = {one.path for one in self._live()}
        for folder in (DATA, DATASETS, HISTORY, WORK):
            for path in self.paths(folder).difference(known, self._in_use):
                self.remove(path)
            for path in Blobs.paths(self, folder) - live - self._in_use:
                super().remove(path)
        self._drop_old_copies()
        with suppress(StorageError):  # a run that needs no object need not fail
            self._sweep(int(time.time()) - GRACE_SECONDS)

    def _live(self, path: str | None = None) -> list[_Stored]:
        query, parameters = (f"{_LIVE} AND path = ?", [path]) if path else (_LIVE, [])
        return [_Stored(*row) for row in self._catalog.storage.rows(query, parameters)]

    def _unlist(self, path: str) -> int:
        """Return the size of the objects that no other path has."""
        if not (files := self._live(path)):
            return 0
        with self._catalog.transaction() as storage:
            query = "UPDATE files SET removed_at = ? WHERE path = ? AND removed_at IS NULL"
            storage.rows(query, [int(time.time()), path])
        shared = {one.blob for one in self._live()}
        return sum(one.bytes for one in files if one.blob not in shared)

    def _sweep(self, before: int) -> None:
        """Delete the objects that were removed by this time."""
        if not self._catalog.storage.rows(_UNUSED, [before]):
            return
        with self._catalog.transaction() as storage:  # which a writer that has lost its lease cannot begin
            blobs = [blob for (blob,) in storage.rows(_UNUSED, [before])]
        self._delete(blobs)
        with self._catalog.transaction() as storage:
            for blob in blobs:
                storage.rows("DELETE FROM files WHERE blob = ?", [blob])

    def _delete(self, blobs: Iterable[str]) -> None:
        def delete_object(blob: str) -> None:
            with suppress(FileNotFoundError):
                if blob.endswith("/"):
                    self._system.rm(self._object(blob), recursive=True)
                else:
                    self._system.rm_file(self._object(blob))

        self._each("delete from", delete_object, blobs)

    def _fetch(self, path: str, files: list[_Stored]) -> None:
        copies = {one.blob: copy for one in self._live() if (copy := self._copy_of(one)).is_file()}
        place = self.place(path)
        draft = self._mark(f"{path}.{uuid.uuid4().hex}.tmp")
        if files[0].name:
            draft.mkdir()

        def fetch(one: _Stored) -> None:
            with suppress(KeyError, FileNotFoundError):
                shutil.copyfile(copies[one.blob], draft / one.name)
                return
            self._system.get_file(self._object(one.blob), str(draft / one.name))

        try:
            self._each("read", fetch, files)
            self._mark(path).touch()
            if not place.exists():
                with suppress(OSError):  # another process got there first
                    draft.rename(place)
        finally:
            delete(draft)

    def _old_copies(self) -> set[str]:
        marked = {unquote(mark.name) for mark in self._folder.glob(f"{_COPIES}/*") if mark.suffix != ".tmp"}
        return marked - {one.path for one in self._live()}

    def _drop_old_copies(self) -> None:
        for path in self._old_copies():
            if super().remove(path) is not None:
                self._mark(path).unlink(missing_ok=True)

    def _copy_of(self, one: _Stored) -> Path:
        return self._folder / one.path / one.name

    def _mark(self, path: str) -> Path:
        return self.place(f"{_COPIES}/{quote(path, safe='')}")

    def _each(self, action: str, work: Callable[[Any], object], items: Iterable[Any]) -> None:
        try:
            with self._errors(action), ThreadPoolExecutor(8 if self._system.async_impl else 1) as pool:
                list(pool.map(work, items))
        except Error as error:
            raise StorageError(*error.args) from None

    def _errors(self, action: str) -> AbstractContextManager[None]:
        return library_errors(f"{action} [store] data, {shown(self._url())}", self._url())

    @cached_property
    def _opened(self) -> tuple[Any, str]:
        is_local = "://" not in self._url() or self._url().startswith("file:")
        return file_system(self._url(), {"auto_mkdir": True} if is_local else {})

    @property
    def _system(self) -> Any:
        return self._opened[0]

    def _object(self, blob: str) -> str:
        return f"{self._opened[1].rstrip('/')}/{blob}"

    def _url_of(self, blob: str) -> str:
        if "://" in self._url():
            return f"{self._url().rstrip('/')}/{blob}"
        return str(self._system.unstrip_protocol(self._object(blob)))
