"""A text cell on its way into and out of CSV: padding, missing markers, and the apostrophe that keeps it text."""

import codecs
import io
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fstore.api.quoting import literal
from fstore.files.paths import File
from fstore.files.scratch import Scratch

MARKERS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N")

_FORMULA_START = "=+\\-@\t\r\n\uff1d\uff0b\uff0d\uff20"
_SPACE = " \u00a0\u1680\u2000-\u200a\u202f\u205f\u3000"  # what DuckDB's trim removes
# Text that a spreadsheet would run, or that the reader would trim or take for missing.
# Leading apostrophes are looked past, so that adding one can always be undone.
_FRAGILE = f"(?s)'*(?:[{_FORMULA_START}{_SPACE}].*|.*[{_SPACE}]|{'|'.join(map(re.escape, MARKERS))})"
_OPEN_CELL = re.compile(r'(?:(?: *"(?:[^"]|"")*" *|[^",;|\t][^,;|\t]*|)[,;|\t])*+ *"(?:[^"]|"")*+')
"""A line that ends within a quoted cell."""


def has_one_line_end(file: File) -> bool:
    """Whether all the file's line breaks are of one kind, as DuckDB needs."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("latin-1")(), translate=False)
    with file.open() as content:
        while block := content.read(1 << 18):
            decoder.decode(block)
    decoder.decode(b"", final=True)
    return not isinstance(decoder.newlines, tuple)


def plain_copy(scratch: Scratch, file: File, encoding: str) -> File:
    """Copy to UTF-8 with one kind of line end outside quotes. DuckDB lacks most encodings, cp1252 among them."""
    copy = scratch.file()
    with io.TextIOWrapper(file.open(), encoding, newline="") as text, copy.open("w", -1, "utf-8", newline="") as out:
        is_in_cell = False
        for line in text:
            if '"' in line:
                is_in_cell = _OPEN_CELL.fullmatch('"' + line if is_in_cell else line) is not None
            out.write(line if is_in_cell else line.rstrip("\r\n") + "\n")
    return replace(file, path=copy)


def markers(options: Mapping[str, Any], usual: tuple[str, ...] = MARKERS) -> list[str]:
    """List the texts that mean missing. `null` adds to the usual ones, or replaces them if it is empty or holds ""."""
    given = options.get("null")
    if given is None:
        return list(usual)
    given = [given] if isinstance(given, str) else given
    return [marker.strip() for marker in given if marker] + (list(usual) if given and "" not in given else [])


def without_markers(cell: str, missing: list[str]) -> str:
    """SQL for the cell, or NULL if it is one of `missing`."""
    if not missing:
        return cell
    longest = max(len(marker.encode()) for marker in missing)
    test = f"strlen({cell}) <= {longest} AND {cell} IN ({', '.join(map(literal, missing))})"
    return f"CASE WHEN {test} THEN NULL ELSE {cell} END"


def guarded(cell: str) -> str:
    """SQL that puts an apostrophe before fragile text."""
    return f"CASE WHEN regexp_full_match({cell}, {literal(_FRAGILE)}) THEN '''' || {cell} ELSE {cell} END"


def trimmed(cell: str) -> str:
    """SQL for the cell without padding: NULL if that is all it holds, and untouched if it is guarded."""
    padded = f"ascii({cell}) IN (32, 160) OR suffix({cell}, ' ') OR suffix({cell}, chr(160))"
    return f"CASE WHEN ({padded}) AND NOT prefix({cell}, '''') THEN nullif(trim({cell}), '') ELSE {cell} END"


def unguarded(cell: str) -> str:
    """SQL that undoes `guarded`."""
    test = f"prefix({cell}, '''') AND regexp_full_match({cell}[2:], {literal(_FRAGILE)})"
    return f"CASE WHEN {test} THEN {cell}[2:] ELSE {cell} END"


def guarded_name(name: str) -> str:
    return "'" + name if re.fullmatch(_FRAGILE, name) else name


def unguarded_name(name: str) -> str:
    return name[1:] if name.startswith("'") and re.fullmatch(_FRAGILE, name[1:]) else name.strip()
