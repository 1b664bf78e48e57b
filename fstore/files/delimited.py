"""CSV and TSV as cells. DuckDB parses strictly, since its lenient mode drops cells without a word."""

import io
import re
import warnings
from typing import NoReturn

import duckdb

from fstore.api.errors import Error, Warning
from fstore.api.quoting import literal
from fstore.files.cells import Cells
from fstore.files.layout import CellRow, GridLayout, distinct_names, find_layout, usual_width
from fstore.files.paths import File, exact_path, suffix_of
from fstore.files.scratch import Scratch
from fstore.files.source import Source
from fstore.files.text import has_one_line_end, markers, plain_copy, trimmed, without_markers

_HEAD_ROWS = 60
_DIALECT = "header = false, quote = '\"', escape = '\"', comment = '', hive_partitioning = false"
_QUOTED = re.compile(r'(?<![^\W_])"(?:[^"]|"")*"(?![^\W_])')
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def read_delimited(scratch: Scratch, file: File, source: Source) -> Cells:
    """Load one file."""
    try:
        if "encoding" in source.options or not has_one_line_end(file):
            file = plain_copy(scratch, file, source.options.get("encoding", "utf-8"))
        return _Parser(scratch, file, source).cells()
    except UnicodeError:
        remedy = source.how_to_set('encoding (Excel on Windows writes "cp1252" or "utf-16")')
        encoding = source.options.get("encoding", "UTF-8")
        raise Error(f"{file.label} is not {encoding} text. Save it as UTF-8, or {remedy}.") from None


class _Parser:
    def __init__(self, scratch: Scratch, file: File, source: Source) -> None:
        self.scratch, self.file, self.source = scratch, file, source
        self.path = f"{exact_path(file.path)}, compression = '{'gzip' if file.is_gzipped else 'none'}'"
        self.skip: int = source.options.get("skip", 0)
        with io.TextIOWrapper(file.open(), "utf-8-sig", newline="") as text:
            lines = [text.readline() for _ in range(self.skip + _HEAD_ROWS)]
        self.lines = lines[self.skip :]
        # DuckDB takes the first line break for the file's, though a spreadsheet puts another kind inside a cell.
        line_end = re.search(r"\r\n|\r|\n", _QUOTED.sub("", "".join(lines)))
        self.new_line = line_end[0].encode("unicode_escape").decode() if line_end else "\\n"
        self.declared = re.fullmatch(r'"?sep=(.)"?\s*', self.lines[0])  # Excel's way to name the separator
        self.skip += bool(self.declared)

    def cells(self) -> Cells:
        delimiter, head = self._split_head()
        filled = [at for at, row in enumerate(head) if "".join(row).strip()]
        layout = find_layout([head[at] for at in filled], self.source, self.file.label)
        start = filled[layout.start] + layout.has_header if filled else 0
        table = self._load(delimiter, self._lines_above(head, start, delimiter) if filled else self.skip, layout)
        self._check_no_line_is_lost(head[:start], table, delimiter)
        self._warn_of_total(table, len(layout.names))
        return Cells(table, distinct_names(self._drop_unused(table, layout.names)), delimiter)

    def _split_head(self) -> tuple[str, list[CellRow]]:
        """Return the separator, and the first rows as it splits them."""
        if given := self.source.options.get("delimiter") or (self.declared and self.declared[1]):
            given = given.replace("\\t", "\t")
            return given, self._head(given, self.skip)
        if suffix_of(self.file.label) == ".tsv" and any("\t" in line for line in self.lines):
            return "\t", self._head("\t", self.skip)
        # Decimal commas draw the sniffer away from semicolons and tabs, so those get a hearing too.
        rivals = (mark for mark in ("\t", ";", self._sniff(), ",") if any(mark in line for line in self.lines))
        heads = {mark: self._head(mark, self.skip) for mark in dict.fromkeys(rivals)}
        best = max(heads, key=lambda mark: _evenness(heads[mark]), default=",")
        head = heads.get(best) or self._head(best, self.skip)
        if _is_one_column_of_numbers(head, best):
            return ";", self._head(";", self.skip)
        return (best, head) if _evenness(head) else (",", self._head(",", self.skip))

    def _sniff(self) -> str:
        lenient = "all_varchar = true, null_padding = true, strict_mode = false, ignore_errors = true"
        options = f"{_DIALECT}, skip = {self.skip}, sample_size = {_HEAD_ROWS}, {lenient}"
        return str(self.scratch.rows(f"SELECT Delimiter FROM sniff_csv({self.path}, {options})")[0][0])

    def _scan(self, delimiter: str, skip: int, width: int, options: str) -> str:
        columns = literal({f"c{at}": "VARCHAR" for at in range(width)})
        layout = f"delim = {literal(delimiter)}, new_line = '{self.new_line}', skip = {skip}, columns = {columns}"
        return f"read_csv({self.path}, auto_detect = false, {_DIALECT}, {layout}, {options})"

    def _head(self, delimiter: str, skip: int, limit: int = _HEAD_ROWS) -> list[CellRow]:
        width = 2 + max(line.count(delimiter) for line in self.lines)
        # With a null string that never occurs, only the padding of short rows is NULL.
        lenient = "null_padding = true, nullstr = chr(1), strict_mode = false, ignore_errors = true, parallel = false"
        rows = self.scratch.rows(f"FROM {self._scan(delimiter, skip, width, lenient)} LIMIT {limit}")
        return [[cell for cell in row if cell is not None] for row in rows]

    def _lines_above(self, head: list[CellRow], position: int, delimiter: str) -> int:
        """Return the `skip` that starts exactly at a row. It counts blank lines, which the head lacks."""
        blank = sum(not line.strip("\r\n") for line in self.lines)
        least, expected = self.skip + position, head[position : position + 3]
        skips = range(least, least + blank + 1) if blank else ()
        return next((skip for skip in skips if self._head(delimiter, skip, len(expected) or 1) == expected), least)

    def _load(self, delimiter: str, skip: int, layout: GridLayout) -> str:
        rejects, scans = self.scratch.name(), self.scratch.name()
        # "" is empty text only from a writer that quotes nothing without need.
        quotes_all = re.match(r'"[^",;\t]*"', self.lines[bool(self.declared)]) is not None
        options = f"allow_quoted_nulls = {literal(quotes_all)}, rejects_table = '{rejects}', rejects_scan = '{scans}'"
        scan = self._scan(delimiter, skip, len(layout.names), f"store_rejects = true, {options}")
        columns = [f"c{at}" for at in range(len(layout.names))]
        missing = markers(self.source.options)
        try:
            table = self.scratch.table(
                f"SELECT {', '.join(f'{without_markers(column, missing)} AS {column}' for column in columns)}"
                f" FROM (SELECT {', '.join(f'{trimmed(column)} AS {column}' for column in columns)} FROM {scan})"
                f" WHERE coalesce({', '.join(columns)}) IS NOT NULL"
            )
        except duckdb.InvalidInputException as error:  # a fault that DuckDB cannot pin on one row
            raise Error(f"{self.file.label} has a stray quote or line end. Export it again.") from error
        blank = literal(" \t\r\n" + delimiter)
        for line, kind, text in self.scratch.rows(
            f"SELECT line, error_type, csv_line FROM {rejects} WHERE trim(csv_line, {blank}) <> ''"
            " ORDER BY error_type <> 'UNQUOTED VALUE', line LIMIT 1"
        ):
            self._refuse(line, kind, text, len(columns))
        return table

    def _check_no_line_is_lost(self, above: list[CellRow], table: str, delimiter: str) -> None:
        """DuckDB reports no fault in the rows that it skips, and one there can swallow those below."""
        rows = [*above, *self.scratch.rows(f"FROM {table} LIMIT {_HEAD_ROWS}")]
        read = sum(1 + len(re.findall(r"\r\n|\r|\n", "".join(filter(None, row)))) for row in rows)
        written = sum(bool(re.sub(r'[\s"]', "", line.replace(delimiter, ""))) for line in self.lines)
        broken = (cell.replace('"', '""') for row in above for cell in row if {"\r", "\n"} & set(cell))
        ends = rf"\s*(?:{re.escape(delimiter)}|[\r\n]|$)"
        are_closed = all(re.search(re.escape(f'"{cell}"') + ends, "".join(self.lines)) for cell in broken)
        if read < written - bool(self.declared) or not are_closed:
            raise Error(
                f"some of the first lines of {self.file.label} give no row. Close any open quote there, or remove it."
            )

    def _refuse(self, line: int, kind: str, text: str, width: int) -> NoReturn:
        place, shown = f"{self.file.label}:{line}", repr(text.strip()[:80])
        if kind == "INVALID ENCODING":
            raise UnicodeError
        if kind == "UNQUOTED VALUE":
            message = f'a quote is not closed at the end of its cell: {shown}. Close it, and write "" for one inside.'
            raise Error(message).at(place)
        if kind not in ("MISSING COLUMNS", "TOO MANY COLUMNS"):
            raise Error(f"the row is over 2 MB long: {shown}. Close any open quote, or use Parquet.").at(place)
        comparison, fix = (
            ("fewer", "Complete or remove it")
            if kind == "MISSING COLUMNS"
            else ("more", "Quote text that holds the separator")
        )
        remedy = f"{fix}. If the separator or the header was mistaken, {self.source.how_to_set('delimiter or skip')}."
        raise Error(f"the row has {comparison} cells than the table's {width}: {shown}. {remedy}").at(place)

    def _drop_unused(self, table: str, names: list[str]) -> list[str]:
        """Leave out last columns with no name and no values, which trailing separators make."""
        names = list(names)
        while not names[-1] and not self.scratch.rows(f"FROM {table} WHERE c{len(names) - 1} IS NOT NULL LIMIT 1"):
            names.pop()
        return names

    def _warn_of_total(self, table: str, width: int) -> None:
        last = self.scratch.rows(f"FROM {table} WHERE rowid = (SELECT max(rowid) FROM {table})")
        cells = [cell for row in last for cell in row if cell]
        if width > 1 and cells and _TOTAL.fullmatch(cells[0]) and not any(map(str.isalpha, "".join(cells[1:]))):
            message = f'{self.file.label} ends with a row marked "{cells[0]}", which is read as data.'
            warnings.warn(f"{message} If it sums the others, remove it.", Warning, stacklevel=2)


def _evenness(rows: list[CellRow]) -> int:
    """Count the rows that a separator splits into its usual number of cells."""
    filled = [row for row in rows if "".join(row).strip()]
    width = usual_width(filled[::-1])
    return sum(len(row) == width for row in filled) if width > 1 else 0


def _is_one_column_of_numbers(rows: list[CellRow], delimiter: str) -> bool:
    """Whether the only commas are those inside the numbers below a single name."""
    split = [",".join(row) for row in rows if len(row) > 1]
    numbers = all(re.fullmatch(r"\s*[+-]?[\d.]+,\d+\s*", line) for line in split)
    return delimiter == "," and bool(split) and len(rows[0]) == 1 and numbers
