"""Which files a path, glob or folder names, and in what format."""

import glob
import gzip
import io
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import NoReturn
from urllib.parse import unquote

from fstore.api.errors import Error, listed, suggest
from fstore.api.quoting import literal

FORMATS = {
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "xlsx"),
}
# Read as CSV when named, but passed over in a folder, where they are more often notes.
_LOOSE_SUFFIXES = (".txt", ".data")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class File:
    """One file of a source."""

    path: Path
    label: str
    """Its name in messages."""
    partitions: dict[str, str]
    """From `key=value` folders below the source's own."""
    name: str = ""
    """Its path below the source's folder."""
    revision: str = ""
    """Changes whenever it is written."""
    url: str | None = None
    """Set if it is remote and read in place, so that there is nothing at `path`."""

    @property
    def address(self) -> str:
        """Where DuckDB finds it."""
        return self.url or str(self.path)

    @property
    def folder_values(self) -> dict[str, str | None]:
        """The partitions, with Hive's name for a missing value as None."""
        return {key: None if value == _HIVE_NULL else value for key, value in self.partitions.items()}

    @property
    def is_gzipped(self) -> bool:
        return self.path.suffix.lower() == ".gz"

    @property
    def format(self) -> str:
        return format_of(self.path.name) or "csv"

    def open(self) -> gzip.GzipFile | io.BufferedReader:
        """Open its uncompressed bytes."""
        return gzip.open(self.path) if self.is_gzipped else self.path.open("rb")


def suffix_of(name: str) -> str:
    """Return the suffix that tells the format, looking past `.gz`."""
    return PurePath(name.lower().removesuffix(".gz")).suffix


def format_of(name: str) -> str | None:
    """Return csv, parquet, json or xlsx, or None where the name does not tell."""
    return FORMATS.get(suffix_of(name))


def is_file_name(name: str) -> bool:
    """Whether a quoted name in FROM is a file, glob or folder that the reader handles."""
    if "://" in name:
        return False
    return bool(format_of(name)) or suffix_of(name) in _LOOSE_SUFFIXES or name.lower().endswith(("/", "/*", ".gz"))


def identity_of(file: Path) -> tuple[int, int, int]:
    """What tells a file that is never rewritten from any other. It outlasts a rename and a hard link."""
    stat = file.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


def refuse_taken_folder(folder: Path, label: str | None = None) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise taken_folder(label or str(folder))


def taken_folder(label: str) -> Error:
    return Error(f"cannot write {label}: it exists already. Name a new or empty folder.")


def parquet_scan(path: Path) -> str:
    """Spell a file that fstore wrote for FROM. The names of the folders above it add no columns."""
    return f"read_parquet({exact_path(path)}, hive_partitioning = false)"


def exact_path(path: Path) -> str:
    """Spell a path for DuckDB's readers, which take every path for a glob."""
    return literal(glob.escape(str(path)))


def find(root: Path, name: str) -> list[File]:
    """List the files that `name` stands for, in reading order. They share one format."""
    path = root.absolute() / os.path.expanduser(name)
    if path.is_file():
        return [File(path, name, {}, path.name, revision_with_log(path))]
    if path.is_dir():
        base, shown = path, PurePath(name)
        found = [below for below in glob.glob("**", root_dir=base, recursive=True) if format_of(below)]
    elif wildcard := re.search(r"[^/]*[*?\[]", name):
        shown = PurePath(name[: wildcard.start()])
        base = root.absolute() / os.path.expanduser(shown)
        found = glob.glob(name[wildcard.start() :], root_dir=base, recursive=True)
    elif path.exists():
        raise Error(f"{name} is a pipe or a device, which can be read only once. Save its rows to a file.")
    else:
        near = suggest(path.name, glob.glob("*.*", root_dir=path.parent))
        raise Error(f"{name} does not exist (looked in {path.parent}).{near}")
    found = [below for below in found if (base / below).is_file()]
    _refuse_tables({(base / below).parent for below in found if not _is_bookkeeping(below, name)}, name)
    if not (found := holding_rows(found, name, name)):
        raise Error(f"found no CSV, Parquet, JSON Lines or xlsx file at {name} (looked in {base}).")
    return [
        File(
            base / below,
            str(shown / below),
            partitions_in(below),
            PurePath(below).as_posix(),
            revision_with_log(base / below),
        )
        for below in found
    ]


def holding_rows(found: list[str], pattern: str, label: str) -> list[str]:
    """Return those of the paths found for a pattern that hold rows, in reading order. They must share one format."""
    found = [below for below in sorted(set(found), key=_natural_order) if not _is_bookkeeping(below, pattern)]
    if len(examples := {format_of(below) or "csv": below for below in found}) > 1:
        raise Error(f"{label} mixes formats ({listed(examples.values())}). Choose one with a glob, such as *.csv.")
    return found


def revision_of(path: str | Path) -> str:
    """Return text that changes whenever a file is written or replaced. It is empty if there is no such file."""
    try:
        stat = os.stat(path)
    except OSError:
        return ""
    return f"{stat.st_size}-{stat.st_mtime_ns}-{stat.st_ctime_ns}-{stat.st_ino}"


def revision_with_log(path: Path) -> str:
    """Return a file's revision, and that of the log that holds a database's latest changes."""
    log = "" if format_of(path.name) else revision_of(f"{path}.wal")
    return f"{revision_of(path)} {log}".rstrip()


def refuse_table(kind: str, label: str) -> NoReturn:
    """A table format keeps the files of deleted rows, and only its own log tells which those are."""
    name, setting = {"delta": ("a Delta", "its folder"), "iceberg": ("an Iceberg", "its name")}[kind]
    raise Error(
        f"{label} has files of {name} table, which may hold deleted rows."
        f' Give the source as {{ {kind} = "{setting}" }} in fstore.toml.'
    )


def _refuse_tables(folders: set[Path], label: str) -> None:
    for folder in {above for inner in folders for above in (inner, *inner.parents)}:
        if os.path.isdir(folder / "_delta_log"):
            refuse_table("delta", label)
        if folder.name == "data" and glob.glob("metadata/*.metadata.json", root_dir=folder.parent):
            refuse_table("iceberg", label)


def with_outer_folders(files: list[File], fitted: Collection[str]) -> list[File]:
    """Keep the columns that a version fitted by release 0.1 took from `key=value` folders above its source."""
    outer = {key: value for key, value in partitions_in(str(files[0].path)).items() if key.lower() in fitted}
    if not files[0].partitions or outer.keys() <= files[0].partitions.keys():
        return files
    return [replace(file, partitions=outer | file.partitions) for file in files]


def _is_bookkeeping(below: str, name: str) -> bool:
    """Spark's `_SUCCESS` and `_temporary` and Excel's lock files hold no rows, unless the pattern asks for them."""
    asked = any(part.startswith("_") for part in PurePath(name).parts[-len(PurePath(below).parts) :])
    return not asked and any(part.startswith(("_", "~$")) and "=" not in part for part in PurePath(below).parts)


def partitions_in(below: str) -> dict[str, str]:
    """Return the keys and values of a path's `key=value` folders."""
    folders = (part.partition("=") for part in PurePath(below).parts[:-1])
    return {unquote(key): unquote(value) for key, equals, value in folders if key and equals}


def _natural_order(name: str) -> tuple[str, str]:
    """Put part-2 before part-10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name), name
