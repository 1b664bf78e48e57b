"""A sheet of a workbook as cells, by way of CSV, so that both follow the same rules."""

import csv
import datetime as dt
import re
import warnings
from dataclasses import replace

from fstore.api.errors import Error, Warning, listed, require, suggest
from fstore.files.cells import Cells
from fstore.files.delimited import read_delimited
from fstore.files.kinds import decimal_mark
from fstore.files.paths import File
from fstore.files.scratch import Scratch
from fstore.files.source import Source


def read_workbook(scratch: Scratch, file: File, source: Source, hidden_too: bool) -> Cells:
    """Load the named sheet, or the first visible one that holds a table."""
    rows = _sheet(file, source, hidden_too)[source.options.get("skip", 0) :]
    margin = min((next(at for at, cell in enumerate(row) if cell != "") for row in rows if set(row) - {""}), default=0)
    decimal = decimal_mark(source.options) or "."
    copy = scratch.file()
    with copy.open("w", encoding="utf-8", newline="") as out:
        csv.writer(out, quoting=csv.QUOTE_ALL).writerows(
            [_text(cell, decimal) for cell in row[margin:]] for row in rows
        )
    options = {**source.options, "delimiter": ","}
    options.pop("encoding", None)
    if "skip" in options:
        options["skip"] = 0
    cells = read_delimited(scratch, replace(file, path=copy), replace(source, options=options))
    columns = zip(cells.names, list(zip(*rows, strict=True))[margin:], strict=False)
    return replace(cells, stored_as={name: type for name, column in columns if (type := _stored_as(column))})


def _stored_as(column: tuple[object, ...]) -> str | None:
    """The type of a column whose cells, as text, would not tell it."""
    if any(isinstance(cell, dt.timedelta) for cell in column):
        return "INTERVAL"
    has_fractions = any(isinstance(cell, float) and not _is_whole(cell) for cell in column)
    has_typed_numbers = any(isinstance(cell, str) and re.fullmatch(r"[-+\d\s.,]*\d\s*", cell) for cell in column[1:])
    return "DOUBLE" if has_fractions and not has_typed_numbers else None


def _is_whole(number: float) -> bool:
    return number.is_integer() and abs(number) < 2**53  # a workbook stores every number as a float


def _sheet(file: File, source: Source, hidden_too: bool) -> list[list[object]]:
    try:
        calamine = require("python_calamine", "xlsx")
    except Error as error:
        raise error.at(file.label) from None
    wanted = source.options.get("sheet")
    try:
        with calamine.CalamineWorkbook.from_path(str(file.path)) as book:
            names = [name for name in book.sheet_names if not wanted or name.lower() == wanted.lower()]
            if wanted and not names:
                raise Error(f"{file.label} has no sheet {wanted}.{suggest(wanted, book.sheet_names)}")
            sheets = [sheet for sheet in map(book.get_sheet_by_name, names) if sheet.height]
            if not sheets:
                return []
            if not wanted and not hidden_too:
                shown = [one.name for one in book.sheets_metadata if one.visible == calamine.SheetVisibleEnum.Visible]
                sheets = [sheet for sheet in sheets if sheet.name in shown] or sheets
            tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]  # not a cover or notes
            if len(tables) > 1:
                message = f"{file.label} has several sheets ({listed(sheet.name for sheet in tables)}); read the first."
                warnings.warn(f"{message} To choose, {source.how_to_set('sheet')}.", Warning, stacklevel=2)
            chosen = tables[0] if tables else max(sheets, key=lambda sheet: sheet.height)
            return list(chosen.to_python(skip_empty_area=False))
    except calamine.CalamineError as error:
        raise Error(f"{file.label} is not a readable workbook ({error}). Save it again as xlsx or CSV.") from None


def _text(cell: object, decimal: str) -> str:
    match cell:
        case float():
            return str(int(cell)) if _is_whole(cell) else repr(cell).replace(".", decimal)
        case dt.datetime() if cell.time() == dt.time():
            return cell.date().isoformat()
    return str(cell)
