"""Each column's type, from all of its cells."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from fstore.api.errors import Error
from fstore.api.quoting import identifier
from fstore.api.types import has_nanoseconds, is_float, is_integer, is_moment, is_numeric, is_text, is_zoned
from fstore.files.casts import declared_types, exact_cast, misfit
from fstore.files.cells import Cells
from fstore.files.conventions import Conventions
from fstore.files.kinds import CellType, formatted, is_blank, iso_text, number_text, timestamp
from fstore.files.nested import NestedColumn
from fstore.files.scratch import Scratch
from fstore.files.source import Source
from fstore.files.survey import Survey, survey
from fstore.files.text import unguarded

_WHOLE = {
    CellType.INTEGER,
    CellType.LONG,
    CellType.HUGE,
    CellType.CODE,
    CellType.SPACED,
    CellType.POINT_WHOLE,
    CellType.COMMA_WHOLE,
}
_FRACTIONS = {CellType.FLOAT, CellType.POINT, CellType.COMMA, CellType.POINT_OR_THOUSANDS, CellType.COMMA_OR_THOUSANDS}
_FRACTIONS |= {CellType.INFINITY}
_ISO_DATES = {CellType.ISO, CellType.ZONED, CellType.NANOSECONDS, CellType.ZONED_NANOSECONDS, CellType.INFINITY}
_DATES = _ISO_DATES | {CellType.WRITTEN, CellType.DAY_FIRST, CellType.MONTH_FIRST, CellType.EITHER_ORDER}
# Types that no cell's look suggests, and that DuckDB reads from text without rounding.
_RESTORED = ("UUID", "TIME", "DOUBLE[]", "FLOAT[]", "VARCHAR[]")


@dataclass(frozen=True)
class _Reading:
    value: str
    """SQL that casts to `type`."""
    type: str


def typed_query(
    scratch: Scratch, cells: Cells, source: Source, fitted: Mapping[str, str]
) -> tuple[str, dict[str, Any]]:
    """Return a SELECT that names and types the cells, and the conventions that it settled on."""
    declared = declared_types(source, cells.names)
    expected = {f"c{at}": {**fitted, **declared}.get(name.lower(), "") for at, name in enumerate(cells.names)}
    names = dict(zip(expected, cells.names, strict=True))
    undecided = [column for column, type in expected.items() if not is_text(type) and names[column] not in cells.nested]
    surveys = survey(scratch, cells.table, undecided, source.options)
    chooser = _Chooser(scratch, cells, source, Conventions(source, cells.delimiter, surveys.values()))
    items = []
    for column, name in names.items():
        found, target = surveys.get(column), declared.get(name.lower())
        reading = found and chooser.read(column, name, found, expected[column])
        if found and not reading and target and (is_numeric(target) or is_moment(target)):
            raise Error(misfit(name, _odd_cell(found, target), target, source))
        if name in cells.nested:
            value = chooser.read_nested(column, name, expected[column])
            value = exact_cast(value, "", target, name, source) if target else value
        else:
            reading = reading or _Reading(unguarded(column) if cells.delimiter else column, "VARCHAR")
            value = f"CAST({reading.value} AS {reading.type})"
            if target and target != reading.type:
                value = exact_cast(reading.value, reading.type, target, name, source)
        items.append(f"{value} AS {identifier(name)}")
    return f"SELECT {', '.join(items)} FROM {cells.table}", chooser.conventions.seen


def _odd_cell(found: Survey, target: str) -> str:
    odd = found.kinds - (_WHOLE | _FRACTIONS if is_numeric(target) else _DATES)
    return found.examples[max(odd or found.kinds)]


@dataclass(frozen=True)
class _Chooser:
    scratch: Scratch
    cells: Cells
    source: Source
    conventions: Conventions

    def read(self, column: str, name: str, found: Survey, expected: str) -> _Reading | None:
        """Return how to read a column, or None for text. `expected` is its declared or fitted type, if any."""
        kinds, cell = found.kinds, column
        if CellType.BLANK in found.examples:
            cell = f"CASE WHEN NOT {is_blank(column)} THEN {column} END"
        if not kinds:
            return _Reading("CAST(NULL AS VARCHAR)", expected) if expected else None
        if found.has_formatted and found.unformatted <= _ISO_DATES and not is_numeric(expected):
            return self._formatted(cell, found, expected)
        if kinds <= _DATES and not is_numeric(expected) and (kinds != {CellType.INFINITY} or is_moment(expected)):
            return self._date(cell, name, found, expected)
        stored_as = self.cells.stored_as.get(name)
        if (expected or stored_as) == "INTERVAL":
            return self._if_all_cast(f"replace({cell}, ',', '')", "INTERVAL")  # 1 day, 3:30:00
        if stored_as == "VARCHAR" and not expected and kinds != {CellType.TIME}:
            return None
        if kinds <= _WHOLE | _FRACTIONS and not is_moment(expected):
            return self._number(cell, name, found, expected)
        if kinds in ({CellType.BOOLEAN}, {CellType.TIME}):
            return _Reading(cell, "BOOLEAN" if CellType.BOOLEAN in kinds else "TIME")
        if expected in _RESTORED:
            return self._if_all_cast(cell, expected)
        is_exact = is_moment(expected) or is_numeric(expected)
        return self._if_all_cast(cell, expected, as_written=True) if is_exact else None

    def read_nested(self, column: str, name: str, expected: str) -> str:
        """Return SQL for a column of JSON arrays or objects, whose values follow the rules for columns."""
        nested = NestedColumn(self.scratch, self.cells.table, column, name, self.cells.nested[name], expected)
        undecided = [leaf for leaf in nested.leaves if not is_text(leaf.expected)]
        values = nested.values(undecided)
        surveys = survey(self.scratch, values, [leaf.column for leaf in undecided], self.source.options)
        chooser = replace(self, cells=Cells(values, [], stored_as={leaf.name: leaf.stored_as for leaf in undecided}))
        casts = {}
        for leaf in undecided:
            if reading := chooser.read(leaf.column, leaf.name, surveys[leaf.column], leaf.expected):
                casts[leaf.column] = f"CAST({reading.value} AS {reading.type})"
        return nested.typed(casts)

    def _if_all_cast(self, cell: str, type: str, as_written: bool = False) -> _Reading | None:
        """If `as_written`, each cell must be just how DuckDB writes its value, as for a date BC."""
        cast = f"try(CAST({cell} AS {type}))"
        fails = f"{cast}::VARCHAR IS DISTINCT FROM {cell}" if as_written else f"{cast} IS NULL"
        failing = f"FROM {self.cells.table} WHERE {cell} IS NOT NULL AND {fails} LIMIT 1"
        return None if self.scratch.rows(failing) else _Reading(cell, type)

    def _number(self, cell: str, name: str, found: Survey, expected: str) -> _Reading | None:
        kinds, is_stored = found.kinds, self.cells.stored_as.get(name) == "DOUBLE"
        if not is_numeric(expected) and not is_stored:
            spaced = CellType.SPACED in kinds and not kinds & _FRACTIONS and self.source.options.get("thousands") != " "
            if spaced or kinds & {CellType.CODE, CellType.HUGE} or (CellType.LONG in kinds and kinds & _FRACTIONS):
                return None
        decimal = self.conventions.decimal(name, found, known=is_stored or self.cells.delimiter is None)
        if decimal is None:
            return None
        grouped = CellType.COMMA_OR_THOUSANDS if decimal == "." else CellType.POINT_OR_THOUSANDS
        is_exact = is_numeric(expected) and not is_float(expected)
        is_long = kinds & {CellType.LONG, CellType.HUGE} or not is_integer(expected)
        if is_exact and is_long and kinds & _FRACTIONS - {grouped}:  # a DOUBLE would round it, so it is cast from text
            return _Reading(number_text(cell, decimal), "VARCHAR")
        if kinds & _FRACTIONS - {grouped} or (is_float(expected) and not kinds & {CellType.LONG, CellType.HUGE}):
            type = "DOUBLE"
        else:
            type = "HUGEINT" if CellType.HUGE in kinds else "BIGINT"
        return _Reading(number_text(cell, decimal), type)

    def _date(self, cell: str, name: str, found: Survey, expected: str) -> _Reading:
        type = _date_type(found.kinds, found.has_clock, expected)
        if found.kinds <= _ISO_DATES:
            return _Reading(f"CAST({iso_text(cell, type)} AS {type})", type)
        return _Reading(timestamp(cell, self.conventions.order(name, found), type), type)

    def _formatted(self, cell: str, found: Survey, expected: str) -> _Reading:
        date_format = self.source.options["date_format"]
        zoned = {CellType.ZONED} if "%z" in date_format.lower() else set()
        has_clock = found.has_clock or any(field in date_format for field in ("%H", "%I", "%-H", "%-I"))
        type = _date_type(found.unformatted | zoned, has_clock, expected)
        return _Reading(f"coalesce(CAST({formatted(cell, date_format)} AS {type}), TRY_CAST({cell} AS {type}))", type)


def _date_type(kinds: set[CellType], has_clock: bool, expected: str) -> str:
    has_fine_cells = bool(kinds & {CellType.NANOSECONDS, CellType.ZONED_NANOSECONDS})
    is_fine = has_nanoseconds(expected) or (has_fine_cells and not is_moment(expected))
    if kinds & {CellType.ZONED, CellType.ZONED_NANOSECONDS} or is_zoned(expected):
        return "TIMESTAMPTZ_NS" if is_fine else "TIMESTAMP WITH TIME ZONE"
    if is_fine:
        return "TIMESTAMP_NS"
    return "TIMESTAMP" if has_clock or (is_moment(expected) and expected != "DATE") else "DATE"
