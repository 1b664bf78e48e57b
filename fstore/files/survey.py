"""Which kinds of cell each column holds, over all its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fstore.files.kinds import CellType, formatted, kind_of
from fstore.files.scratch import Scratch

_FIRST_ROWS = 2048


@dataclass
class Survey:
    """What one column holds."""

    examples: dict[CellType, str] = field(default_factory=dict)
    """A cell of each kind."""
    unformatted: set[CellType] = field(default_factory=set)
    """The kinds with a cell that `date_format` does not read."""
    has_formatted: bool = False
    has_clock: bool = False

    @property
    def kinds(self) -> set[CellType]:
        return self.examples.keys() - {CellType.BLANK}


def survey(scratch: Scratch, table: str, columns: list[str], options: Mapping[str, Any]) -> dict[str, Survey]:
    """Survey the named columns. One word proves a column to be text, so the first rows spare most of those a scan."""
    first = _scan(scratch, f"(FROM {table} LIMIT {_FIRST_ROWS})", columns, options)
    if not scratch.rows(f"SELECT 1 FROM {table} LIMIT 1 OFFSET {_FIRST_ROWS}"):
        return first
    undecided = [column for column in columns if CellType.TEXT not in first[column].unformatted]
    return first | _scan(scratch, table, undecided, options)


def _scan(scratch: Scratch, rows: str, columns: list[str], options: Mapping[str, Any]) -> dict[str, Survey]:
    surveys = {column: Survey() for column in columns}
    if not columns:
        return surveys
    fits = f"{formatted('cell', options['date_format'])} IS NOT NULL" if "date_format" in options else "false"
    # Unpivoted, the long CASE is planned once however wide the file is.
    cells = f"(SELECT {', '.join(columns)} FROM {rows}) UNPIVOT (cell FOR name IN ({', '.join(columns)}))"
    for column, kind, is_formatted, example, has_clock in scratch.rows(
        f"SELECT name, {kind_of('cell', options)}, {fits}, min(cell), bool_or(contains(cell, ':'))"
        f" FROM {cells} GROUP BY 1, 2, 3 ORDER BY 1, 2, 3 DESC"
    ):
        found = surveys[column]
        found.examples[CellType(kind)] = example
        found.has_clock |= has_clock
        found.has_formatted |= is_formatted
        if not is_formatted and kind != CellType.BLANK:
            found.unformatted.add(CellType(kind))
    return surveys
