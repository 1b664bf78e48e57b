"""Parquet files, scanned in place."""

import glob
from collections.abc import Sequence

from fstore.api.quoting import identifier, literal
from fstore.files.paths import File, partitions_in
from fstore.files.scratch import Scratch

PART = "__fstore_part"
"""The column that holds the position of a row's part among those of its source."""
ROW = "__fstore_row"
_FILE = "__fstore_file"


class ParquetFiles:
    """The columns of some files taken together, and scans of any of them that give those columns."""

    def __init__(self, scratch: Scratch, files: list[File]) -> None:
        self.files = files
        self.types = scratch.columns(f"FROM {_read(files)}")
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
        if chosen is None and not numbered and hive == self._folders:
            return _read(self.files, hive)
        positions = list(range(len(self.files)) if chosen is None else chosen)
        files = [self.files[at] for at in positions or [0]]
        scan = _read(files, hive, f", filename = '{_FILE}'")
        present = {name.lower() for name in (self.types if chosen is None else scratch.columns(f"FROM {scan}"))}

        def by_file(values: Sequence[object]) -> str:
            return f"{literal(values)}[list_position({literal([file.address for file in files])}, {_FILE})]"

        items = []
        for name, type in self.types.items():
            value = identifier(name) if name.lower() in present else "NULL"
            if name in self._folders and not hive:
                value = by_file([file.folder_values.get(name) for file in files])
                value = value if type == "VARCHAR" else f"nullif({value}, 'NULL')"
            items.append(f"CAST({value} AS {type}) AS {identifier(name)}")
        if numbered:
            items.append(f"{by_file(positions or [0])} AS {PART}")
        return f"(SELECT {', '.join(items)} FROM {scan}{'' if positions else ' LIMIT 0'})"


def _read(files: list[File], hive_types: dict[str, str] | None = None, more: str = "") -> str:
    paths = literal([glob.escape(file.address) for file in files])
    hive = f"true, hive_types = {literal(hive_types)}" if hive_types else "false"
    return f"read_parquet({paths}, union_by_name = {literal(len(files) > 1)}, hive_partitioning = {hive}{more})"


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
