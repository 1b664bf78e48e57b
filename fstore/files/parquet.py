"""Parquet files, scanned in place."""

import base64
import glob
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby

import pyarrow as pa

from fstore.api import types
from fstore.api.quoting import identifier, literal
from fstore.files.paths import File, partitions_in
from fstore.files.scratch import Scratch
from fstore.values.durations import with_intervals

PART = "__fstore_part"
"""The column that holds the position of a row's part among those of its source."""
ROW = "__fstore_row"
_FILE = "__fstore_file"

Corrections = dict[str, str]
"""SQL for the columns of a file that DuckDB alone would misread, by their names in lower case."""


class ParquetFiles:
    """The columns of some files taken together, and scans of any of them that give those columns."""

    def __init__(self, scratch: Scratch, files: list[File], wanted: Mapping[str, str]) -> None:
        """`wanted` has the types that were declared or fitted, by name in lower case."""
        self.files = files
        self._are_alike = _are_alike(scratch, files)
        self.types = scratch.columns(f"FROM {self._read(files)}")
        self._corrections: list[Corrections] = [{} for _ in files]
        self._correct_durations(scratch, wanted)
        self._correct_roundings(scratch, wanted)
        stored = {name.lower() for name in self.types}
        keys = sorted({key for file in files for key in file.partitions if key.lower() not in stored})
        self._folders = {key: _type_of(scratch, files, key) for key in keys}
        self.types |= self._folders
        # DuckDB can skip files by their folders, but takes every folder of the path, and lets it replace a column.
        self._is_hive = bool(keys) and all(
            sorted(partitions_in(file.address)) == sorted(file.partitions) == keys for file in files
        )

    def scan(self, scratch: Scratch, chosen: Sequence[int] | None = None, numbered: bool = False) -> str:
        """Return a FROM item for the files at these positions, or all. If `numbered`, it also has the column PART."""
        hive = self._folders if self._is_hive else {}
        if chosen is None and not numbered and hive == self._folders and not any(self._corrections):
            return self._read(self.files, hive)
        positions = list(range(len(self.files)) if chosen is None else chosen)
        runs = [list(run) for _, run in groupby(positions or [0], self._corrections.__getitem__)]
        selects = " UNION ALL ".join(self._select(scratch, run, hive, numbered) for run in runs)
        return f"({selects}{'' if positions else ' LIMIT 0'})"

    def _select(self, scratch: Scratch, positions: list[int], hive: dict[str, str], numbered: bool) -> str:
        """A SELECT of some files that need the same corrections."""
        files, corrections = [self.files[at] for at in positions], self._corrections[positions[0]]
        scan = self._read(files, hive, f", filename = '{_FILE}'")
        has_all = self._are_alike or files == self.files
        present = set(map(str.lower, self.types if has_all else scratch.columns(f"FROM {scan}")))

        def by_file(values: Sequence[object]) -> str:
            return f"{literal(values)}[list_position({literal([file.address for file in files])}, {_FILE})]"

        items = []
        for name, type in self.types.items():
            value = corrections.get(name.lower(), identifier(name)) if name.lower() in present else "NULL"
            if name in self._folders and not hive:
                value = by_file([file.folder_values.get(name) for file in files])
                value = value if type == "VARCHAR" else f"nullif({value}, 'NULL')"
            items.append(f"CAST({value} AS {type}) AS {identifier(name)}")
        if numbered:
            items.append(f"{by_file(positions)} AS {PART}")
        return f"SELECT {', '.join(items)} FROM {scan}"

    def _correct_durations(self, scratch: Scratch, wanted: Mapping[str, str]) -> None:
        """Parquet has a duration as a bare count. Its unit is in the Arrow schema that pandas and Polars add."""
        names = {
            name.lower(): name
            for name, type in self.types.items()
            if types.parse(type).holds("BIGINT") and types.parse(wanted.get(name.lower(), "INTERVAL")).holds("INTERVAL")
        }
        if not names:
            return
        query = f"SELECT file_name, value FROM parquet_kv_metadata({_paths(self.files)}) WHERE key = 'ARROW:schema'"
        schemas = dict(scratch.rows(query))
        durations = {schema: _durations(schema, names) for schema in set(schemas.values())}
        for file, corrections in zip(self.files, self._corrections, strict=True):
            for lower, sql in durations.get(schemas.get(file.address), {}).items():
                if not types.parse(self.types[names[lower]]).holds("INTERVAL"):
                    self.types[names[lower]] = scratch.columns(f"SELECT {sql} AS x FROM {self._read([file])}")["x"]
                corrections[lower] = sql

    def _correct_roundings(self, scratch: Scratch, wanted: Mapping[str, str]) -> None:
        """DuckDB makes a float of a decimal of over 38 digits, and of whole numbers that another file has as floats."""
        floats = {name.lower(): name for name, type in self.types.items() if types.is_float(type)}
        if not floats:
            return
        described = self.files[:1] if self._are_alike else self.files
        positions = {file.address: at for at, file in enumerate(described)}
        for address, given, is_decimal in scratch.rows(
            f"""SELECT file_name, name, precision > 38 FROM parquet_schema({_paths(described)})
                WHERE type NOT IN ('DOUBLE', 'FLOAT') AND list_contains({literal(list(floats))}, lower(name))"""
        ):
            name = floats[given.lower()]
            if types.is_float(wanted.get(name.lower(), "")):
                continue
            x, remedy = identifier(name), f'Set types = {{ "{name}" = "BIGINT" }} for the source'
            if is_decimal:
                remedy, is_rounded = "Write it as text, or with up to 38 digits", f"abs({x}) >= {2**53}"
            elif types.is_numeric(wanted.get(name.lower(), "")):
                self.types[name] = "VARCHAR"  # which holds both kinds, for the cast that follows
                is_rounded = "false"
            else:
                self.types[name] = "DOUBLE"
                is_rounded = f"abs({x}::DOUBLE) >= {2**53} AND {x}::DOUBLE::HUGEINT <> {x}"
            message = f"the column {name} holds a number that a DOUBLE would round. {remedy}: "
            failure = f"error({literal(message)} || {x})"
            for corrections in self._corrections if self._are_alike else [self._corrections[positions[address]]]:
                corrections[name.lower()] = f"CASE WHEN {is_rounded} THEN {failure} ELSE {x} END"

    def _read(self, files: list[File], hive_types: dict[str, str] | None = None, more: str = "") -> str:
        hive = f"true, hive_types = {literal(hive_types)}" if hive_types else "false"
        # Most writers leave NaN out of a row group's bounds, by which DuckDB would otherwise skip a filter.
        options = f"union_by_name = {literal(not self._are_alike)}, can_have_nan = true, hive_partitioning = {hive}"
        return f"read_parquet({_paths(files)}, {options}{more})"


def _are_alike(scratch: Scratch, files: list[File]) -> bool:
    """Whether they have one schema. Then DuckDB need not open them all again for each statement that it binds."""
    if len(files) == 1:
        return True
    fields = f"SELECT DISTINCT * EXCLUDE (file_name) FROM parquet_schema({_paths(files)})"
    return bool(scratch.rows(f"SELECT count(*) = count(DISTINCT column_id) FROM ({fields})")[0][0])


def _durations(encoded: bytes, names: Collection[str]) -> Corrections:
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded)))
    found = {field.name: with_intervals(identifier(field.name), field.type, field.name) for field in schema}
    return {name.lower(): sql for name, sql in found.items() if name.lower() in names and sql != identifier(name)}


def _paths(files: list[File]) -> str:
    return literal([glob.escape(file.address) for file in files])


def _type_of(scratch: Scratch, files: list[File], key: str) -> str:
    """The type of a partition's values, as DuckDB has it: 007 is text, and so is a time whose colons are escaped."""
    values = [file.folder_values.get(key) for file in files]
    time = "VARCHAR" if any("%3A" in file.label.upper() for file in files) else "TIMESTAMP"
    [(type,)] = scratch.rows(f"""
        SELECT CASE
            WHEN count(*) = 0 THEN 'VARCHAR'
            WHEN bool_and(TRY_CAST(value AS BIGINT)::VARCHAR IS NOT DISTINCT FROM value) THEN 'BIGINT'
            WHEN NOT bool_and(regexp_matches(value, '^[0-9]{{4}}-') AND TRY_CAST(value AS TIMESTAMP) NOTNULL)
                THEN 'VARCHAR'
            WHEN bool_or(contains(value, ':')) THEN '{time}'
            ELSE 'DATE'
        END
        FROM unnest(CAST({literal(values)} AS VARCHAR[])) AS folders(value) WHERE value <> 'NULL'""")
    return str(type)
