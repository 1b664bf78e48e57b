"""Where the table starts in a file's first rows, and what its columns are called."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fstore.api.errors import Error, Notice, Warning, listed
from fstore.files.source import Source
from fstore.files.text import markers, unguarded_name

CellRow = Sequence[str]

_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*(e[+-]?\d+)?", re.IGNORECASE)
_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}([ T]\d.*)?")


@dataclass(frozen=True)
class GridLayout:
    start: int
    """The position of the header, or of the first row if there is none."""
    has_header: bool
    names: list[str]
    """One for each column; blank where the header is."""


def find_layout(rows: Sequence[CellRow], source: Source, label: str) -> GridLayout:
    """Find the table in a file's first rows, none of which is empty."""
    given: list[str] = source.options.get("columns", [])
    header: bool | None = source.options.get("header")
    if not rows:
        if given:
            return GridLayout(0, False, given)
        raise Error(f"{label} is empty: it has no header and no rows. Export it again.")
    start = 0 if "skip" in source.options or header is False else _past_titles(rows, source, label)
    first, below = rows[start], rows[start + 1 :]
    width = max(_extent(first), min(len(first), usual_width(below or rows)))
    names = [unguarded_name(cell) for cell in first[:width]]
    if given and {name.lower() for name in names} <= {name.lower() for name in given}:
        return GridLayout(start, True, names)  # such as fstore's own output, in place of a file with no header
    if header is None:
        header = _is_header(first, below, markers(source.options), default=not given)
        if not header and not given:
            remedy = source.how_to_set("header = false and columns = [...] (or header = true)")
            message = f"{label} starts with values ({listed(names, 3)}), so its columns are named column0, column1..."
            warnings.warn(f"{message} To name them, {remedy}.", Warning, stacklevel=2)
    if not given:
        return GridLayout(start, header, names if header else [f"column{position}" for position in range(width)])
    if not _extent(first) <= len(given) <= len(first):
        remedy = source.how_to_set("columns to one name for each")
        raise Error(f"{label} has {width} columns, but {len(given)} are named. Give the file a header, or {remedy}.")
    return GridLayout(start, header, given)


def usual_width(rows: Sequence[CellRow]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else 0


def _past_titles(rows: Sequence[CellRow], source: Source, label: str) -> int:
    """Return the position of the first row that is no title or note, if it could be a header; else 0."""
    widest, usual = max(map(_filled, rows)), usual_width(rows[len(rows) // 2 :])
    start = next((at for at, row in enumerate(rows) if not _is_note(row, widest, usual)), 0)
    if not start or not _could_be_names(rows[start]):
        return 0
    if not any(_shape(cell) for row in rows[start + 1 :] for cell in row):  # with only text, it is just a guess
        message = f"{label}: took {listed(rows[start], 3)} for the header, and what is above it for a title."
        warnings.warn(f"{message} If it is not, {source.how_to_set('skip = 0')}.", Notice, stacklevel=2)
    return start


def _is_note(row: CellRow, widest: int, usual: int) -> bool:
    filled, first = _filled(row), row[0].strip()
    if filled >= widest or usual < 2 or (not first and filled == widest - 1):  # pandas leaves its index unnamed
        return False
    return 2 * filled <= widest or (filled == 2 and (len(row) < usual or first.startswith("#") or first.endswith(":")))


def _could_be_names(row: CellRow) -> bool:
    numbers = [cell.strip() for cell in row if _shape(cell) == "number"]
    return not numbers or _are_labels(numbers)


def _are_labels(numbers: list[str]) -> bool:
    """Years, and pandas' 0, 1, 2, are the numbers that name columns."""
    if len(numbers) < 2:
        return False
    years = all(re.fullmatch(r"(19|20)\d\d", number) for number in numbers) and numbers == sorted(set(numbers))
    return years or numbers == [str(position) for position in range(len(numbers))]


def _is_header(first: CellRow, below: Sequence[CellRow], missing: list[str], default: bool) -> bool:
    """A header has a word above a column of numbers or dates; a first row of values has more of the same."""
    alike = []
    for position, cell in enumerate(first):
        cells = (row[position].strip() for row in below if position < len(row))
        shapes = {_shape(other) for other in cells if other not in ("", "?", *missing)}
        if cell.strip() in ("", "?", *missing) or len(shapes) != 1 or shapes == {None}:
            continue
        if _shape(cell) not in shapes:
            return True
        alike.append(cell.strip())
    if not below:
        alike = [cell.strip() for cell in first if _shape(cell)]
    return default and (not alike or _are_labels(alike))


def _shape(cell: str) -> str | None:
    return "date" if _DATE.fullmatch(cell.strip()) else "number" if _NUMBER.fullmatch(cell.strip()) else None


def _filled(row: CellRow) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _extent(row: CellRow) -> int:
    return max((position + 1 for position, cell in enumerate(row) if cell.strip()), default=0)


def distinct_names(names: Iterable[str]) -> list[str]:
    """Name blank columns by position, and give `_2`, `_3` to those that clash, ignoring case."""
    wanted = [name or f"column{position}" for position, name in enumerate(names)]
    reserved = {name.lower() for name in wanted}
    taken: dict[str, str] = {}
    for name in wanted:
        candidate, count = name, 1
        while candidate.lower() in taken or (count > 1 and candidate.lower() in reserved):
            count += 1
            candidate = f"{name}_{count}"
        taken[candidate.lower()] = candidate
    return list(taken.values())
