"""A source's rows before their columns have types."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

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
    stored_as: Mapping[str, str] = field(default_factory=dict)
    """The type in which the format itself holds a column: as VARCHAR, "12" is no number."""
    nested: Mapping[str, Any] = field(default_factory=dict)
    """The shape of each column of JSON arrays or objects, as `json_structure` gives it."""
    counts: list[int] = field(default_factory=list)
    """How many rows came from each file."""


def combine(scratch: Scratch, parts: list[tuple[File, Cells]]) -> Cells:
    """Put the rows of several files one after another, matching columns by name."""
    first_file, first = parts[0]
    counts = [scratch.count(cells.table) for _, cells in parts]
    if len(parts) == 1 and not first_file.partitions:
        return replace(first, counts=counts)
    names: dict[str, str] = {}
    for file, cells in parts:
        for name in (*cells.names, *file.partitions):
            names.setdefault(name.lower(), name)
    table = scratch.table("SELECT " + ", ".join(f"NULL::VARCHAR AS c{at}" for at in range(len(names))) + " LIMIT 0")
    lacking = []
    for file, cells in parts:
        values = {name.lower(): literal(value) for name, value in file.folder_values.items()}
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
    stored_as = {names[name.lower()]: type for _, cells in parts for name, type in cells.stored_as.items()}
    return Cells(table, list(names.values()), first.delimiter, stored_as, counts=counts)
