"""Putting a run's files together from stretches of others. A file that stays whole is shared."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fstore.api.quoting import literal
from fstore.engine.database import Database
from fstore.files import write
from fstore.files.paths import exact_path
from fstore.files.writer import sync_folder
from fstore.incremental.scheme import ROW_NUMBER
from fstore.state.blobs import files_at, part_name, share

POSITION = "__fe_position"
FILE_ROWS = 1_000_000
"""Small files are merged up to this size, and a large one that must be written again is cut to it."""
_MERGED_AT_ONCE = 8
"""Files that could all be shared are merged only if that leaves this many fewer."""


@dataclass(frozen=True)
class Stretch:
    """Consecutive rows of a file. With no file, it is a gap that a patch fills."""

    file: Path | None
    start: int
    rows: int
    file_rows: int = -1

    @property
    def is_whole(self) -> bool:
        return self.rows == self.file_rows


class StoredFiles:
    """The rows of a Parquet file or of a folder of them, by position."""

    def __init__(self, path: Path, database: Database) -> None:
        self.files = files_at(path)
        counts = dict(database.rows(f"SELECT file_name, num_rows FROM parquet_file_metadata({_paths(self.files)})"))
        self._counts = [int(counts[str(file)]) for file in self.files]
        self.rows = sum(self._counts)

    @property
    def sql(self) -> str:
        return scan(self.files)

    def stretches(self, start: int, rows: int) -> Iterator[Stretch]:
        for file, count in zip(self.files, self._counts, strict=True):
            first, end = max(start, 0), min(start + rows, count)
            if first < end:
                yield Stretch(file, first, end - first, count)
            start -= count


@dataclass(frozen=True)
class WholeResult:
    """All of a run's rows, where they belong. Nothing is put together from them, so they may be in a bucket alone."""

    rows: int

    def stretches(self, start: int, rows: int) -> Iterator[Stretch]:
        yield Stretch(None, start, rows)


def scan(files: Sequence[Path], more: str = "") -> str:
    return f"SELECT *{more} FROM read_parquet({_paths(files)}, hive_partitioning = false, union_by_name = true)"


def _paths(files: Sequence[Path]) -> str:
    return f"[{', '.join(map(exact_path, files))}]"


def assemble(stretches: Sequence[Stretch], patch: str | None, like: Path, folder: Path, database: Database) -> int:
    """Write the stretches, one after another, to a new folder, and return how many rows they have.

    `patch` is a table of rows that replace others, with the column POSITION. `like` is a file with the same columns.
    """

    def is_patched(start: int, rows: int) -> bool:
        return bool(patch and database.rows(f"SELECT 1 FROM {patch} WHERE {_within(POSITION, start, rows)} LIMIT 1"))

    pieces, position = list[Stretch](), 0
    for stretch in _joined(stretches):
        is_shared = stretch.is_whole and not is_patched(position, stretch.rows)
        pieces += [stretch] if is_shared else _cut(stretch)
        position += stretch.rows
    folder.mkdir()
    position = 0
    for at, group in enumerate(_grouped(pieces)):
        target, rows = folder / part_name(at), _size(group)
        if patch and is_patched(position, rows):
            write(database.connection, _patched(group, position, patch), target)
        elif len(group) == 1 and group[0].file and group[0].is_whole:
            share(group[0].file, target)
        else:
            write(database.connection, " UNION ALL ".join(map(_select, group)), target)
        position += rows
    if not pieces:
        write(database.connection, f"{scan([like])} LIMIT 0", folder / part_name(0))
    sync_folder(folder)
    return position


def _joined(stretches: Sequence[Stretch]) -> list[Stretch]:
    """With neighbours in one file made one."""
    found: list[Stretch] = []
    for stretch in stretches:
        if found and (found[-1].file, found[-1].start + found[-1].rows) == (stretch.file, stretch.start):
            found[-1] = replace(found[-1], rows=found[-1].rows + stretch.rows)
        elif stretch.rows:
            found.append(stretch)
    return found


def _cut(stretch: Stretch) -> list[Stretch]:
    return [
        replace(stretch, start=stretch.start + done, rows=min(FILE_ROWS, stretch.rows - done))
        for done in range(0, stretch.rows, FILE_ROWS)
    ]


def _grouped(pieces: Sequence[Stretch]) -> list[list[Stretch]]:
    """One group for each file. A file joins the next once that is half its size, so a row is rewritten seldom."""
    groups: list[list[Stretch]] = []
    for piece in pieces:
        group = [piece]
        while groups and _size(groups[-1]) <= min(2 * _size(group), FILE_ROWS - _size(group)):
            group = groups.pop() + group
        groups.append(group)
    if all(piece.is_whole for piece in pieces) and len(pieces) - len(groups) < _MERGED_AT_ONCE:
        return [[piece] for piece in pieces]
    return groups


def _size(group: Sequence[Stretch]) -> int:
    return sum(stretch.rows for stretch in group)


def _within(column: str, start: int, rows: int) -> str:
    return f"{column} >= {start} AND {column} < {start + rows}"


def _select(stretch: Stretch, more: str = "") -> str:
    assert stretch.file is not None
    return f"{scan([stretch.file], more)} WHERE {_within(ROW_NUMBER, stretch.start, stretch.rows)}"


def _patched(group: Sequence[Stretch], start: int, patch: str) -> str:
    own = f"FROM {patch} WHERE {_within(POSITION, start, _size(group))}"
    selects = [own]
    for stretch in group:
        if stretch.file:
            rows = _select(stretch, f", {ROW_NUMBER} + {literal(start - stretch.start)} AS {POSITION}")
            selects.append(f"FROM ({rows}) ANTI JOIN ({own}) USING ({POSITION})")
        start += stretch.rows
    return f"SELECT * EXCLUDE ({POSITION}) FROM ({' UNION ALL '.join(selects)}) ORDER BY {POSITION}"
