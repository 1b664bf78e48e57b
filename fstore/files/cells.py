"""A source's rows before their columns have types."""

import warnings
from dataclasses import dataclass

from fstore.api.errors import Warning, listed
from fstore.api.quoting import identifier, literal
from fstore.files.paths import File
from fstore.files.scratch import Scratch


@dataclass(frozen=True)
class Cells:
    """A scratch table with the columns c0, c1..., as text. Missing cells are NULL."""

    table: str
    names: list[str]
    delimiter: str | None = None
    """None for JSON, whose text is neither padded nor guarded."""
    strings: frozenset[str] = frozenset()
    """Columns that the format itself marks as text, so that "12" is no number."""
    nested: frozenset[str] = frozenset()
    """Columns of lists or structs, which have their types already."""


def combine(scratch: Scratch, parts: list[tuple[File, Cells]]) -> Cells:
    """Put the rows of several files one after another, matching columns by name."""
    first_file, first = parts[0]
    if len(parts) == 1 and not first_file.partitions:
        return first
    names: dict[str, str] = {}
    for file, cells in parts:
        for name in (*cells.names, *file.partitions):
            names.setdefault(name.lower(), name)
    table = scratch.table("SELECT " + ", ".join(f"NULL::VARCHAR AS c{at}" for at in range(len(names))) + " LIMIT 0")
    lacking = []
    for file, cells in parts:
        values = {name.lower(): literal(value) for name, value in file.partitions.items()}
        values |= {name.lower(): f"c{at}" for at, name in enumerate(cells.names)}
        scratch.rows(
            f"INSERT INTO {table} SELECT {', '.join(values.get(key, 'NULL') for key in names)} FROM {cells.table}"
        )
        scratch.rows(f"DROP TABLE {cells.table}")
        if absent := [identifier(name) for key, name in names.items() if key not in values]:
            lacking.append(f"{file.label} lacks {listed(absent, 3)}")
    if lacking:
        message = f"the files' columns differ, so some cells are missing: {listed(lacking, 3)}."
        warnings.warn(f"{message} If a column was renamed, give it one name in every file.", Warning, stacklevel=2)
    return Cells(table, list(names.values()), first.delimiter)
