"""Where the driver and the workers pass files: a folder that all of them see, or else object storage."""

import glob
import os
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fstore.api.quoting import literal
from fstore.files.paths import exact_path
from fstore.files.remote import Remote, RemoteFile, file_system, in_place
from fstore.files.variables import library_errors, shown
from fstore.files.writer import sync_folder
from fstore.state.blobs import Blobs, part_name

_LITERAL = re.compile(r"""(?<=[\[ ])'(?:[^']|'')*\.\w+'(?=[,\]])""")
"""A file's name in a list."""


class SharedDisk:
    """A file is known by its name. In SQL it has its path in `folder`, until `for_workers`."""

    def __init__(self, folder: Path, sources: Mapping[str, RemoteFile]) -> None:
        self.folder, self._sources = folder, sources
        self.place = str(folder)
        """Where the workers write."""

    def reaches(self, paths: Sequence[str]) -> bool:
        """Whether the workers can read the files that `read_parquet` is given."""
        return True

    def send(self, name: str) -> None:
        """Let the workers read a file that the driver wrote."""

    def for_workers(self, queries: Sequence[str]) -> tuple[list[str], list[RemoteFile]]:
        """The queries as a worker runs them, and the objects that they read."""
        return list(queries), [one for one in self._sources.values() if one[1].url]

    def publish(self, names: Sequence[str], path: Path) -> None:
        """Gather some of the workers' files in a folder, which one rename then puts in place."""
        (whole := self.folder / uuid.uuid4().hex).mkdir()
        for index, name in enumerate(names):
            (self.folder / name).rename(whole / part_name(index))
        sync_folder(whole)
        os.replace(whole, path)
        sync_folder(path.parent)


class Bucket(SharedDisk):
    """Only the driver sees `folder`."""

    def __init__(self, folder: Path, sources: Mapping[str, RemoteFile], url: str, blobs: Blobs) -> None:
        super().__init__(folder, sources)
        self.place, self._blobs = url, blobs
        self._system, self._path = file_system(url, {})

    def reaches(self, paths: Sequence[str]) -> bool:
        return set(paths) <= set(map(glob.escape, self._sources))

    def send(self, name: str) -> None:
        self._each(lambda name: self._system.put_file(str(self.folder / name), f"{self._path}/{name}"), [name])

    def for_workers(self, queries: Sequence[str]) -> tuple[list[str], list[RemoteFile]]:
        objects = dict(self._sources)
        if exact_path(self.folder)[:-1] in "".join(queries):
            with library_errors(f"read {shown(self.place)}", self.place):
                remote = Remote(f"{self.place}/", {}, self.folder)
                objects |= {str(self.folder / file.name): (remote, file, self.place) for file in remote.find()}
        moved = {address: (remote, in_place(file), shown_as) for address, (remote, file, shown_as) in objects.items()}
        urls = {
            literal(spelt): literal(file.url)
            for address, (_, file, _) in moved.items()
            for spelt in (address, glob.escape(address))
        }
        return [_LITERAL.sub(lambda text: urls.get(text[0], text[0]), query) for query in queries], [*moved.values()]

    def publish(self, names: Sequence[str], path: Path) -> None:
        def fetch(name: str) -> None:
            self._system.get_file(f"{self._path}/{name}", str(self.folder / name))
            self._blobs.note_object(self.folder / name, f"{self._path}/{name}")

        if not self._blobs.adopt(path, [f"{self.place}/{name}" for name in names]):
            self._each(fetch, names)
            super().publish(names, path)

    def publish_beside(self, names: Sequence[str]) -> None:
        """Move some of the workers' files up a level, and then mark that folder as whole."""
        above = self._path.rpartition("/")[0]
        targets = {name: f"{above}/{part_name(index)}" for index, name in enumerate(names)}
        self._each(lambda name: self._system.cp_file(f"{self._path}/{name}", targets[name]), names)
        self._each(lambda name: self._system.pipe_file(f"{above}/{name}", b""), ["_SUCCESS"])

    def _each(self, work: Callable[[str], object], names: Sequence[str]) -> None:
        with (
            library_errors(f"use {shown(self.place)}", self.place),
            ThreadPoolExecutor(8 if self._system.async_impl else 1) as pool,
        ):
            list(pool.map(work, names))
