"""JSON Lines, or a JSON array of objects, as cells."""

import glob

from fstore.api.errors import Error
from fstore.api.quoting import identifier, literal
from fstore.files.cells import Cells
from fstore.files.paths import File
from fstore.files.scratch import Scratch
from fstore.files.source import Source
from fstore.files.text import markers, without_markers

_WHOLE_FILES = (
    "sample_size = -1, maximum_sample_files = -1, union_by_name = true, field_appearance_threshold = 0,"
    " map_inference_threshold = -1, dateformat = '%Y-%m-%d', timestampformat = '%Y-%m-%dT%H:%M:%S'"
)


def read_json(scratch: Scratch, files: list[File], source: Source) -> Cells:
    """Load single values as text: DuckDB would round long ids and guess the order of day and month."""
    if not any(file.path.stat().st_size for file in files):
        raise Error(f"{source.path} is empty: it has no objects to take columns from. Export it again.")
    paths = literal([glob.escape(str(file.path)) for file in files])
    common = f"{paths}, records = true, hive_partitioning = {literal(any(file.partitions for file in files))}"
    if any(file.partitions for file in files):
        common += ", hive_types_autocast = false"
    types = scratch.columns(f"FROM read_json({common}, {_WHOLE_FILES})")
    nested = frozenset(name for name, type in types.items() if type.endswith(("]", ")")))
    folders = files[0].partitions
    strings = frozenset(name for name, type in types.items() if type == "VARCHAR" and name not in folders)
    columns = literal({name: type if name in nested else "VARCHAR" for name, type in types.items()})
    missing = markers(source.options, usual=())  # JSON has null, so "NA" is meant as text
    values = (identifier(name) if name in nested else without_markers(identifier(name), missing) for name in types)
    cells = ", ".join(f"{value} AS c{at}" for at, value in enumerate(values))
    table = scratch.table(f"SELECT {cells} FROM read_json({common}, columns = {columns})")
    return Cells(table, list(types), strings=strings, nested=nested)
