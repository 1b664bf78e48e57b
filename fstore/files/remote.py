"""Files at a URL, through fsspec."""

import datetime as dt
import io
import re
import threading
import uuid
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import duckdb
from cachetools import LRUCache, cached

from fstore.api.errors import Error, require
from fstore.files.cache import json_digest, replacing
from fstore.files.paths import File, format_of, holding_rows, partitions_in, refuse_table
from fstore.files.variables import library_errors, shown

SMALL_BYTES = 4 << 20
"""A Parquet file up to this size is fetched whole, which is quicker than asking for its columns one by one."""
_PROTOCOL = "fstore-remote"
_KEPT_FOOTER_BYTES = 128 << 20
_AFTER_FOOTER = 8
"""A Parquet file ends in its footer, and then this many bytes."""
_LOGS = {"delta": re.compile(r"(|.*/)_delta_log/.*"), "iceberg": re.compile(r"(|.*/)metadata/[^/]*\.metadata\.json")}
# What each store calls a hash of the content or, failing that, the time of the last write.
_VERSIONS = ("ETag", "etag", "md5Hash", "crc32c", "LastModified", "last_modified", "Last-Modified", "mtime", "created")


def is_url(path: object) -> bool:
    return isinstance(path, str) and re.match(r"[A-Za-z][\w+.:-]+://", path) is not None


def file_system(url: str, options: Mapping[str, Any]) -> tuple[Any, str]:
    """Return the file system of a URL, and the path within it."""
    fsspec = require("fsspec", "s3")
    if url.startswith(("s3:", "s3a:")):
        require("s3fs", "s3")
    system, path = fsspec.core.url_to_fs(url, **{**options, "use_listings_cache": False})
    return system, path


def upload(local: Path, url: str, given: str) -> None:
    """Copy a file to a URL, which was `given` with its variables. Object stores show it only once it is whole."""
    with library_errors(f"write {shown(given)}", url):
        system, path = file_system(url, {})
        system.put_file(str(local), path)


class Remote:
    """The objects that a URL names. Each has a path in the cache, where `fetch` puts it."""

    def __init__(self, url: str, options: Mapping[str, Any], cache: Path) -> None:
        self.url, self.cache = url, cache
        self.system, self.path = file_system(url, options)
        self._sizes: dict[str, int] = {}
        self._paths: dict[str, str] = {}
        self._first_opened: dict[str, tuple[str | None, int]] = {}

    def find(self) -> list[File]:
        """List the files in reading order, by the rules for a local path."""
        is_web = self.url.startswith("http")
        wildcard = None if is_web else re.search(r"[^/]*[*?\[]", self.path)
        if not wildcard and not self.url.endswith("/") and (info := self.system.info(self.path))["type"] == "file":
            name = PurePosixPath(self.path.partition("?")[0] if is_web else self.path).name
            return [self._file(name, shown(self.url).partition("?")[0], self.path, info)]
        base = (self.path[: wildcard.start()] if wildcard else self.path).rstrip("/") + "/"
        listing = {
            path.removeprefix(base): info
            for path, info in self.system.find(base, detail=True).items()
            if info["type"] == "file" and not path.endswith("/")
        }
        if wildcard:
            pattern = re.compile(require("fsspec.utils", "s3").glob_translate(self.path[wildcard.start() :]))
            names = [name for name in listing if pattern.match(name)]
        else:
            names = [name for name in listing if format_of(name)]
        self._refuse_tables(base, names, list(listing))
        names = holding_rows([name for name in names if "/." not in f"/{name}"], self.path, shown(self.url))
        if not names:
            raise Error("found no CSV, Parquet, JSON Lines or xlsx file there. Check the URL and the credentials.")
        return [self._file(name, shown(base + name), base + name, listing[name]) for name in names]

    def fetch(self, files: list[File]) -> list[File]:
        """Download the files that are neither read in place nor in the cache, and return those."""

        def download(file: File) -> None:
            with replacing(file.path) as draft:
                self.system.get_file(self._paths[file.name], str(draft))

        missing = [file for file in files if not file.url and not file.path.exists()]
        with ThreadPoolExecutor(16 if self.system.async_impl else 1) as pool:  # others may share one socket
            list(pool.map(download, missing))
        return missing

    def open(self, file: File) -> Any:
        """Refuses an object that was written since it was first opened, as a footer from then does not describe it."""
        opened = self.system.open(self._paths[file.name], "rb", cache_type="none")
        now = _version_and_size(getattr(opened, "details", None) or self.system.info(self._paths[file.name]))
        if self._first_opened.setdefault(file.name, now) != now:
            raise Error("it changed while being read, so old and new rows could be mixed. Run again.")
        return opened

    def size(self, file: File) -> int:
        return self._sizes[file.name]

    def _file(self, name: str, label: str, path: str, info: Mapping[str, Any]) -> File:
        version, size = _version_and_size(info)
        self._sizes[name], self._paths[name] = size, path
        revision = json_digest([version, size]) if version else f"unknown-{uuid.uuid4().hex}"
        stored = json_digest([shown(self.url), name, revision]) + "".join(re.findall(r"\.\w{1,8}\b", name[-20:])[-2:])
        # A web server need not give a part of a file.
        in_place = format_of(name) == "parquet" and size > SMALL_BYTES and not self.url.startswith("http")
        url = f"{_PROTOCOL}://{stored}" if in_place else None
        return File(self.cache / stored, label, partitions_in(name), name, revision, url)

    def _refuse_tables(self, base: str, chosen: list[str], listing: list[str]) -> None:
        """Refuse files that lie in the folder of a Delta or Iceberg table."""
        for kind, log in _LOGS.items():
            tables = tuple({found[1] for name in listing if (found := log.fullmatch(name))})
            if any(name.startswith(tables) for name in chosen):
                refuse_table(kind, shown(self.url))
        # A table's files lie in `key=value` folders, below `data` for Iceberg.
        table = re.sub(r"(/[^/]*=[^/]*)*/$", "", base)
        try:
            if f"{table}/" != base and self.system.exists(f"{table}/_delta_log"):
                refuse_table("delta", shown(self.url))
            if table.endswith("/data") and self.system.glob(f"{table.removesuffix('data')}metadata/*.metadata.json"):
                refuse_table("iceberg", shown(self.url))
        except PermissionError:  # the credentials may reach only the source's own folder
            return


def _version_and_size(info: Mapping[str, Any]) -> tuple[str | None, int]:
    """Not every store tells a version."""
    return next((str(info[key]) for key in _VERSIONS if info.get(key)), None), info.get("size") or 0


RemoteFile = tuple[Remote, File, Any]
"""With the settings whose secrets no message may show."""


def in_place(file: File) -> File:
    """A remote file as one that is read where it is, whatever its size."""
    return replace(file, url=f"{_PROTOCOL}://{file.path.name}")


class InPlace:
    """Lets DuckDB read ranges of large remote files, under names that hold no secret."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection
        self._system: Any = None
        self.offered: dict[str, RemoteFile] = {}
        """By the address that SQL has for it, each file that has been offered, also if it was fetched whole."""

    def offer(self, remote: Remote, files: list[File], settings: Any) -> None:
        for file in files:
            self.offered[file.address] = remote, file, settings
            if file.url:
                self._system = self._system or self._register()
                self._system.files[file.url] = remote, file, settings

    def offer_object(self, url: str, cache: Path) -> File:
        """Offer one object, whatever its size."""
        with library_errors(f"read {shown(url)}", url):
            [file] = map(in_place, (remote := Remote(url, {}, cache)).find())
        self.offer(remote, [file], url)
        return file

    def _register(self) -> Any:
        base: Any = require("fsspec", "s3").AbstractFileSystem
        # DuckDB reads every footer to bind each statement. They are kept for one `Remote`, which is one listing.
        footer = cached(LRUCache(_KEPT_FOOTER_BYTES, len), _Ranges.key, threading.Lock())(_Ranges.fetch)

        class Offered(base):  # type: ignore[misc]
            protocol = _PROTOCOL
            files: dict[str, RemoteFile] = {}  # noqa: RUF012  (each database has a class of its own)

            def info(self, path: str, **options: Any) -> dict[str, Any]:
                remote, file, _ = self.files[self.unstrip_protocol(path)]
                return {"name": self._strip_protocol(path), "type": "file", "size": remote.size(file)}

            def modified(self, path: str) -> Any:
                return dt.datetime(2000, 1, 1)  # the name changes with the content

            def _open(self, path: str, mode: str = "rb", **options: Any) -> Any:
                return _Ranges(*self.files[self.unstrip_protocol(path)], footer)

        system = Offered(skip_instance_cache=True)
        self._connection.register_filesystem(system)
        return system


class _Ranges(io.RawIOBase):
    """An object as a file. It is opened only to read what `footer`, which is `fetch` with a cache, does not have."""

    def __init__(self, remote: Remote, file: File, settings: Any, footer: Callable[..., bytes]) -> None:
        self._remote, self._file, self._settings, self._footer = remote, file, settings, footer
        self._size, self._position = remote.size(file), 0
        self._opened: Any = None

    def read(self, size: int = -1) -> bytes:
        start, end = self._position, self._size if size < 0 else min(self._position + size, self._size)
        found = self._footer(self, start, end) if end >= self._size - _AFTER_FOOTER else self.fetch(start, end)
        self._position += len(found)
        return found

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        return self._position

    def key(self, start: int, end: int) -> Hashable:
        return self._remote, self._file.name, start, end

    def fetch(self, start: int, end: int) -> bytes:
        with library_errors(f"read {self._file.label}", self._settings):
            if self._opened is None:
                self._opened = self._remote.open(self._file)
            self._opened.seek(start)
            return bytes(self._opened.read(end - start))
