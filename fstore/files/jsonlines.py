"""JSON Lines, or a JSON array of objects, as cells."""

import codecs
import glob
import json
import shutil
from dataclasses import replace

from fstore.api import types
from fstore.api.errors import Error
from fstore.api.quoting import literal
from fstore.files.cells import Cells
from fstore.files.layout import distinct_names
from fstore.files.paths import File
from fstore.files.scratch import Scratch
from fstore.files.source import Source
from fstore.files.text import markers, without_markers

_LONG_NUMBERS_QUOTED = r"""array_to_string(list_transform(
    regexp_extract_all(json::VARCHAR, '"(?:[^"\\]|\\.)*"|[-\d][-+.\deE]*|[^-"\d]+'),
    lambda token: CASE WHEN regexp_full_match(token, '[-.\d]{16,}') THEN '"' || token || '"' ELSE token END
), '')"""
"""DuckDB's parser makes a DOUBLE of every fraction, unless it is in quotes."""


def read_json(scratch: Scratch, files: list[File], source: Source) -> Cells:
    """Load values as text: DuckDB would round long ids, guess at dates, and mix keys that differ in case."""
    paths = literal([glob.escape(str(_without_mark(scratch, file).path)) for file in files])
    objects = scratch.table(
        f"SELECT file_index::BIGINT + 1 AS file, json FROM read_json_objects({paths}, hive_partitioning = false)"
    )
    shapes = _shapes(scratch, objects, source)
    names = distinct_names(shapes)
    missing = markers(source.options, usual=())  # JSON has null, so "NA" is meant as text
    values = {name: without_markers(f"cells[{at}]", missing) for at, name in enumerate(names, 1)}
    for key in dict.fromkeys(key for file in files for key in file.partitions):
        if key.lower() not in map(str.lower, values):
            values[key] = f"CAST({literal([file.folder_values.get(key) for file in files])}[file] AS VARCHAR)"
    pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in shapes]
    declared = map(types.spelled, source.options.get("types", {}).values())
    has_long_decimals = any(part.precision > 15 for type in declared for part in type.walk())
    text = _LONG_NUMBERS_QUOTED if has_long_decimals else "json"
    table = scratch.table(
        f"SELECT {', '.join(f'{value} AS c{at}' for at, value in enumerate(values.values()))}"
        f" FROM (SELECT file, json_extract_string({text}, {literal(pointers)}) AS cells FROM {objects})"
    )
    counts = dict(scratch.rows(f"SELECT file, count(*) FROM {objects} GROUP BY file"))
    by_name = dict(zip(names, shapes.values(), strict=True))
    return Cells(
        table,
        list(values),
        stored_as={name: "VARCHAR" for name, shape in by_name.items() if shape == "VARCHAR"},
        nested={name: shape for name, shape in by_name.items() if not isinstance(shape, str)},
        counts=[counts.get(at + 1, 0) for at in range(len(files))],
    )


def _without_mark(scratch: Scratch, file: File) -> File:
    """DuckDB refuses the byte order mark that Windows programs write."""
    with file.open() as content:
        if content.read(3) != codecs.BOM_UTF8:
            return file
        with (copy := scratch.file()).open("wb") as out:
            shutil.copyfileobj(content, out)
    return replace(file, path=copy)


def _shapes(scratch: Scratch, objects: str, source: Source) -> dict[str, object]:
    """Return what each key holds over all the rows, in the order in which the keys first appear."""
    [(structure,)] = scratch.rows(f"""
        SELECT json_structure(to_json(list(example ORDER BY first_row))) -> 0
        FROM (
            SELECT arg_min(json, rowid) AS example, min(rowid) AS first_row
            FROM {objects} GROUP BY json_structure(json)
        )""")
    shapes = json.loads(structure or '"NULL"')
    if shapes == "NULL":
        raise Error(f"{source.path} is empty: it has no objects to take columns from. Export it again.")
    if not isinstance(shapes, dict):
        raise Error(f'the rows of {source.path} must be JSON objects, such as {{"age": 30}}. Export it again.')
    return shapes
