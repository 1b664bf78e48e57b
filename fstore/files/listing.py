"""The first connector: the files that a path, glob, folder or URL names at one moment."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import xxhash

from fstore.api.errors import Error, listed
from fstore.api.hooks import hookimpl
from fstore.api.sources import BaseConnector, Part
from fstore.files.cache import json_digest, recall, remember
from fstore.files.options import OPTIONS
from fstore.files.paths import File, find, revision_with_log
from fstore.files.remote import Remote, is_url
from fstore.files.variables import library_errors, shown


def content_digest(file: File) -> str:
    total = xxhash.xxh3_128()
    block = memoryview(bytearray(1 << 18))  # stays in the processor's cache between the read and the hash
    with file.open() as content:  # uncompressed, since a gzip header holds a name and a time
        while size := content.readinto(block):
            total.update(block[:size])
    return total.hexdigest()


class Files(BaseConnector):
    """Each file is a part. DuckDB reads them itself, so they need not pass through Arrow."""

    name = "path"
    options = tuple(OPTIONS)

    def open(self) -> None:
        self.path: str = self.settings["path"]
        self.remote: Remote | None = None
        self.is_in_use = False
        """Whether a query may still read the files themselves, and not a copy."""
        self.was_read = False
        """Whether some were read since `check_unchanged`."""
        self._digests: dict[str, str] = {}
        if is_url(self.path):
            with self._remote_errors():
                self.remote = Remote(self.path, self.settings.get("storage_options", {}), self.cache)
                self.files = self.remote.find()
        else:
            self.files = find(self.root, self.path)
        self.revision = json_digest([(str(file.path), file.revision) for file in self.files])
        """Changes whenever one of the files is written."""

    def parts(self, digest_of: Callable[[File], str] = content_digest) -> list[Part]:
        """A local file's digest is of its content, and is kept until the file is written again."""
        if self.remote:
            return [Part(file.name, file.revision) for file in self.files]
        if not self._digests:
            memo = self.cache / f"digests-{json_digest([str(self.root / self.path), self.settings.get('table')])}.json"
            known, lasting = recall(memo), {}
            for file in self.files:
                key = f"{file.name} {file.revision}"
                is_settled = key in known or has_settled(file)
                self.was_read |= key not in known
                self._digests[file.name] = known.get(key) or digest_of(file)
                if is_settled and (key in known or revision_with_log(file.path) == file.revision):
                    lasting[key] = self._digests[file.name]
            if lasting != known:
                remember(memo, lasting)
        return [Part(file.name, self._digests[file.name]) for file in self.files]

    def fetch(self, files: list[File]) -> None:
        """Have these files on disk, unless they are read in place."""
        if not self.remote:
            return
        with self._remote_errors():
            fetched = self.remote.fetch(files)
        if changed := self._changed(fetched):  # else the cache would hold new content under an old name
            for file in changed:
                file.path.unlink(missing_ok=True)
            raise _changed_error(changed)

    def check_unchanged(self) -> None:
        """Raise an Error if a file that is read in place was written since `open`."""
        self.was_read = False
        if changed := self._changed([file for file in self.files if file.url or not self.remote]):
            raise _changed_error(changed)

    def _changed(self, files: list[File]) -> list[File]:
        """A file that is gone does not count, since reading it fails by itself."""
        if not self.remote:
            return [file for file in files if file.path.exists() and revision_with_log(file.path) != file.revision]
        versioned = [file for file in files if not file.revision.startswith("unknown")]
        with self._remote_errors():
            now: Mapping[str, str] = {file.name: file.revision for file in self.remote.find()} if versioned else {}
        return [file for file in versioned if now.get(file.name, file.revision) != file.revision]

    def _remote_errors(self) -> Any:
        return library_errors(f"read {shown(self.path)}", self.settings)


def has_settled(file: File) -> bool:
    """Whether another write would get a later time. Clocks tick coarsely, on some disks every two seconds."""
    stat = file.path.stat()
    written = max(stat.st_ctime_ns, stat.st_mtime_ns)
    return time.time_ns() - written > (0.02e9 if written % 10**9 else 2e9)


def _changed_error(files: list[File]) -> Error:
    names = listed((file.label for file in files), 3)
    return Error(f"{names} changed while being read, so old and new rows could be mixed. Run again.")


@hookimpl
def fstore_sources() -> list[type[BaseConnector]]:
    return [Files]
