"""Query results as files."""

import glob
import os
import shutil
import tempfile
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO

import duckdb

from fstore.api.errors import Error, suggest
from fstore.api.quoting import literal
from fstore.files.output import for_csv, for_json, for_parquet
from fstore.files.paths import suffix_of
from fstore.files.remote import is_url, upload
from fstore.files.variables import expanded, shown

PARQUET_OPTIONS = "FORMAT parquet, DICTIONARY_SIZE_LIMIT 2048, WRITE_BLOOM_FILTER false"
"""Features are near-unique floats or tiny codes: give up on a dictionary early, and skip filters that none probes."""

_COPY_OPTIONS = {
    "parquet": PARQUET_OPTIONS,
    "csv": "FORMAT csv, HEADER true",
    "tsv": "FORMAT csv, HEADER true, DELIMITER '\t'",
    "json": "FORMAT json, ARRAY true",
    "jsonl": "FORMAT json",
}
_OTHER_SUFFIXES = {"ndjson": "jsonl", "pq": "parquet"}


def write(connection: duckdb.DuckDBPyConnection, query: str, path: Path | str, format: str | None = None) -> int:
    """Write a query's rows to a path or URL, whole or not at all, and return how many.

    The format defaults to the suffix's.
    """
    url = expanded(path, {})
    name = PurePosixPath(url.partition("?")[0]).name if is_url(url) else Path(url).name
    format = _known(format or suffix_of(name)[1:], shown(path))
    gzipped = name.lower().endswith(".gz")
    if gzipped and format == "parquet":
        raise Error(f"cannot write {shown(path)}: Parquet is compressed already. Leave out .gz.")
    if not is_url(url):
        return _write_file(connection, query, Path(url), format, gzipped)
    with _drafted(connection, query, format, gzipped) as (draft, rows):
        upload(draft, url, str(path))
    return rows


def write_text(text: str, path: Path | str) -> None:
    """Write text to a path or URL."""
    if not is_url(url := expanded(path, {})):
        with _writing(Path(url)):
            Path(url).write_text(text, encoding="utf-8")
        return
    with tempfile.TemporaryDirectory(prefix="fstore-") as folder:
        (draft := Path(folder) / "text").write_text(text, encoding="utf-8")
        upload(draft, url, str(path))


def _write_file(connection: duckdb.DuckDBPyConnection, query: str, path: Path, format: str, gzipped: bool) -> int:
    with _writing(path):
        if path.exists() and not path.is_file():  # renaming would replace a pipe or a device
            with path.open("wb") as device:
                return stream(connection, query, format, device)
        target = path.resolve()
        _remove_abandoned(target)
        draft = target.with_name(f"{_draft_prefix(target)}{os.getpid()}-{uuid.uuid4().hex[:8]}.tmp")
        draft.touch(exist_ok=False)
        try:
            with _synced(draft):
                rows = _copy(connection, query, draft, format, gzipped)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        sync_folder(target.parent)
    return rows


def stream(connection: duckdb.DuckDBPyConnection, query: str, format: str, binary_file: IO[bytes]) -> int:
    """Write a query's rows to an open file and return how many. A query that fails writes nothing."""
    format = _known(format, "the output")
    with _drafted(connection, query, format, gzipped=False) as (draft, rows), draft.open("rb") as file:
        shutil.copyfileobj(file, binary_file)
    binary_file.flush()
    return rows


@contextmanager
def _drafted(
    connection: duckdb.DuckDBPyConnection, query: str, format: str, gzipped: bool
) -> Iterator[tuple[Path, int]]:
    """Yield a temporary file of a query's rows, and how many they are."""
    with tempfile.TemporaryDirectory(prefix="fstore-") as folder:
        draft = Path(folder) / "rows"
        with _writing(draft):
            rows = _copy(connection, query, draft, format, gzipped)
        yield draft, rows


def _known(format: str, place: object) -> str:
    format = _OTHER_SUFFIXES.get(format.lower(), format.lower())
    if format not in _COPY_OPTIONS:
        cause = f"{format} is not an output format" if format else "its name has no suffix to tell the format by"
        raise Error(f"cannot write {place}: {cause}.{suggest(format, _COPY_OPTIONS)}")
    return format


def _copy(connection: duckdb.DuckDBPyConnection, query: str, path: Path, format: str, gzipped: bool) -> int:
    query = query.rstrip().rstrip(";") + "\n"  # it may end in a comment
    if format != "parquet":
        query = for_csv(connection, query) if format in ("csv", "tsv") else for_json(connection, query)
        options = f"{_COPY_OPTIONS[format]}, COMPRESSION {'gzip' if gzipped else 'uncompressed'}"
        return _run_copy(connection, query, path, options)
    relation = connection.sql(query)
    columns = list(zip(relation.columns, map(str, relation.types), strict=True))
    usual, as_text = for_parquet(query, columns, as_text=False), for_parquet(query, columns, as_text=True)
    try:
        return _run_copy(connection, usual, path, PARQUET_OPTIONS)
    except duckdb.ConversionException:  # a value that only text can hold
        if usual == as_text:
            raise
        return _run_copy(connection, as_text, path, PARQUET_OPTIONS)


def _run_copy(connection: duckdb.DuckDBPyConnection, query: str, path: Path, options: str) -> int:
    try:
        copied = connection.execute(f"COPY ({query}) TO {literal(str(path))} ({options}, USE_TMP_FILE false)")
        return int(copied.fetchall()[0][0])
    except duckdb.IOException as error:
        if str(path) not in str(error):  # the query's own failure to read
            raise
        raise OSError(str(error).partition("\n")[0].rpartition(": ")[2]) from error


@contextmanager
def _synced(path: Path) -> Iterator[None]:
    """Sync a file as it grows, so that little is left to wait for at the end."""
    written = threading.Event()

    def follow() -> None:
        while not written.wait(0.2):
            os.fsync(file.fileno())
        os.fsync(file.fileno())

    with path.open("rb+") as file, ThreadPoolExecutor(1) as pool:
        syncing = pool.submit(follow)
        try:
            yield
        finally:
            written.set()
        syncing.result()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except FileNotFoundError as error:
        raise Error(f"cannot write {path}: the folder {path.parent} does not exist. Create it first.") from error
    except IsADirectoryError as error:
        raise Error(f"cannot write {path}: it is a folder. Name a file.") from error
    except OSError as error:
        remedy = "Choose a folder that you may write to and that has room."
        raise Error(f"cannot write {path}: {error.strerror or error}. {remedy}") from error


def _draft_prefix(target: Path) -> str:
    return f".{target.name[:50]}.fstore-"


def _remove_abandoned(target: Path) -> None:
    """Delete this file's drafts that a killed process left."""
    prefix = _draft_prefix(target)
    for name in glob.glob(f"{glob.escape(prefix)}*.tmp", root_dir=target.parent) if os.name == "posix" else ():
        with suppress(OSError, ValueError, OverflowError):
            try:
                os.kill(int(name.removeprefix(prefix).partition("-")[0]), 0)  # signal 0 only asks if it lives
            except ProcessLookupError:
                (target.parent / name).unlink()


def sync_folder(folder: Path) -> None:
    """Make the rename outlast a power cut, where the system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
