"""One consistent copy of all that cannot be made again. It is laid out as an embedded store, whatever it came from."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from fstore.api.errors import Error
from fstore.files.paths import refuse_taken_folder, taken_folder
from fstore.files.remote import file_system, is_url
from fstore.files.variables import expanded, library_errors, shown
from fstore.state.state import State
from fstore.state.storage import CATALOG, Storage

_FILES = "SELECT path FROM datasets UNION ALL SELECT path FROM histories"
_PAGED_BY = {"rows": "sequence", "served": "id", "rejected": "id", "snapshots": "id", "runs": "id"}
_PAGE = 5000
_MOST_TRIES = 20


@dataclass(frozen=True)
class Copied:
    """What a backup holds."""

    versions: int
    pushed_rows: int
    datasets: int


class _StoreChangedError(Exception):
    """A writer got in between, so the copy must start again."""


def backup(state: State, destination: str) -> Copied:
    """Write a new folder, whole or not at all. Others may write meanwhile, and a role that only reads will do."""
    place = expanded(destination, {})
    if not state.catalog.storage.rows("SELECT 1 FROM store") and not state.journal.sources():
        raise Error("nothing is stored yet, so there is nothing to back up.")
    with _published(place, shown(destination)) as folder:
        for _ in range(_MOST_TRIES):
            try:
                with closing(State(folder)) as copy:
                    return _copy(state, copy)
            except _StoreChangedError:
                shutil.rmtree(folder, ignore_errors=True)
        raise Error("a dataset's file is gone, or the catalogue changes too often to be copied. Run again.")


def restore(state: State, source: str) -> Copied:
    """Fill an empty store from a backup, which is left as it is."""
    with _fetched(expanded(source, {}), shown(source)) as folder, closing(State(folder)) as copy, state.writing():
        has_pushes = any(state.journal.state(name).last for name in state.journal.sources())
        if state.catalog.identities() or has_pushes:
            raise Error("this store is not empty. Restore into a new folder, database or --env.")
        try:
            return _copy(copy, state)
        except _StoreChangedError:
            raise Error(f"{shown(source)} lacks some of its files. Restore another backup.") from None


def _copy(source: State, target: State) -> Copied:
    with ExitStack() as reading:
        # If the catalogue stays as it is while the snapshots are taken, they show one moment.
        revision = source.catalog.revision()
        for storage in reversed(source.storages):
            reading.enter_context(storage.snapshot())
            storage.rows(f"SELECT 1 FROM {storage.tables.tables[0]} LIMIT 1")
        if source.catalog.revision() != revision:
            raise _StoreChangedError
        for (path,) in source.catalog.storage.rows(_FILES):
            if (pin := source.blobs.open(path)) is None:
                raise _StoreChangedError
            shutil.copyfile(pin.place, target.blobs.place(path))
            target.blobs.save(path)
        with target.catalog.transaction(), target.journal.storage.transaction(), target.served.storage.transaction():
            for old, new in zip(source.storages, target.storages, strict=True):
                _copy_tables(old, new)
            # The copy is another catalogue, and has none of the materialisations.
            for (secret,) in source.catalog.storage.rows("SELECT secret FROM store"):
                target.catalog.storage.rows("UPDATE store SET secret = ?", [secret])
            target.journal.storage.rows("UPDATE sources SET seen = ''")
    count = ((target.catalog, "versions"), (target.journal, "rows"), (target.catalog, "datasets"))
    return Copied(*(part.storage.rows(f"SELECT count(*) FROM {table}")[0][0] for part, table in count))


def _copy_tables(source: Storage, target: Storage) -> None:
    if not source.rows("SELECT 1"):  # it was never written to
        return
    tables = [table for table in source.tables.tables if table != "store"]
    for table in reversed(tables):
        target.rows(f"DELETE FROM {table}")
    for table in tables:
        for records in _pages(source, table):
            target.insert_rows(table, list(records[0]), [tuple(record.values()) for record in records])


def _pages(storage: Storage, table: str) -> Iterator[list[dict[str, object]]]:
    if (key := _PAGED_BY.get(table)) is None:
        yield from filter(None, [storage.records(f"SELECT * FROM {table}")])
        return
    last = 0
    while records := storage.records(f"SELECT * FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT {_PAGE}", [last]):
        yield records
        last = records[-1][key]


@contextmanager
def _published(place: str, label: str) -> Iterator[Path]:
    """Yield a folder to fill, which then appears at a path or URL."""
    if not is_url(place):
        target = Path(place).resolve()
        refuse_taken_folder(target, label)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".fstore-backup-", dir=target.parent) as parent:
            yield (draft := Path(parent, "store"))
            draft.replace(target)
        return
    with library_errors(f"write {label}", place):
        system, root = file_system(place, {})
        is_taken = system.exists(f"{root.rstrip('/')}/{CATALOG.file}")
    if is_taken:
        raise taken_folder(label)
    with tempfile.TemporaryDirectory(prefix="fstore-") as parent:
        yield (draft := Path(parent, "store"))
        with library_errors(f"write {label}", place):
            # The catalogue comes last, and makes it a backup.
            for file in sorted(filter(Path.is_file, draft.rglob("*")), key=lambda file: file.name == CATALOG.file):
                system.put_file(str(file), f"{root.rstrip('/')}/{file.relative_to(draft).as_posix()}")


@contextmanager
def _fetched(place: str, label: str) -> Iterator[Path]:
    """Yield a copy of a backup, which may be migrated."""
    with tempfile.TemporaryDirectory(prefix="fstore-") as parent:
        folder = Path(parent, "store")
        if is_url(place):
            with library_errors(f"read {label}", place):
                system, root = file_system(place, {})
                system.get(f"{root.rstrip('/')}/", str(folder), recursive=True)
        elif Path(place, CATALOG.file).is_file():
            shutil.copytree(place, folder, copy_function=shutil.copyfile)
            for inner in (folder, *filter(Path.is_dir, folder.rglob("*"))):
                inner.chmod(0o700)
        if not (folder / CATALOG.file).is_file():
            raise Error(f"{label} is not a backup: it has no {CATALOG.file}. Name a folder that fstore backup wrote.")
        yield folder
