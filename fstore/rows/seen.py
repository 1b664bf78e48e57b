"""A pushed source's own rows as a run saw them.

A push must know which row it meets, and a correction which row it takes out, with no source at hand and whatever the
source has become since. So a run stores a copy of the rows, and beside it their keys as a sorted array.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import duckdb
import numpy as np

from fstore.api.errors import Error
from fstore.api.quoting import identifier, literal
from fstore.files import Source, write
from fstore.files.cache import json_digest, replacing
from fstore.files.paths import parquet_scan
from fstore.files.pushed import json_object
from fstore.files.scratch import Scratch
from fstore.rows.current import SourceRows, Types
from fstore.rows.key_numbers import SourceKey
from fstore.rows.rule import NUMBER
from fstore.state.blobs import KEYS, Blobs, Pin
from fstore.values import select_list


class CopyGoneError(Error):
    def __init__(self, *message: object) -> None:
        super().__init__(
            *message or ["the copy of the source that it was loaded from is gone. Run: fstore materialize --online"]
        )


def paths_of(name: str) -> tuple[str, str]:
    """Those of the keys and of the rows."""
    return f"{KEYS}/{name}", f"{KEYS}/{name}.parquet"


def save_seen(reader: SourceRows, source: Source, fitted_types: Types) -> str:
    """Store the copy, unless it is there already, and return its name. That is empty if the source has no key."""
    if "key" not in source.options:
        return ""
    own, blobs = reader.own(source, fitted_types), reader.state.blobs
    columns = Scratch(reader.connection).columns(own)
    content = reader.fingerprint(replace(source, push=False), fitted_types)
    name = json_digest([content, source.options, list(columns.items())])[:32]
    keys, rows = paths_of(name)
    if not blobs.has(rows):
        numbered = f"SELECT *, {SourceKey(source, columns).sql} AS {NUMBER} FROM ({own})"
        write(reader.connection, f"{numbered} ORDER BY {NUMBER}", blobs.place(rows))
        blobs.save(rows)
    if not blobs.has(keys) and (pin := blobs.open(rows)):
        numbers = reader.connection.execute(f"SELECT {NUMBER} FROM {parquet_scan(pin.place)}").fetchnumpy()[NUMBER]
        with replacing(blobs.place(keys)) as draft, draft.open("wb") as file:
            np.save(file, numbers)
        blobs.save(keys)
    return name


class SeenRows:
    """One copy. With no name, it has no rows."""

    def __init__(self, name: str, blobs: Blobs) -> None:
        self.name, self._blobs = name, blobs
        self._keys: Any = np.empty(0, np.int64)
        if name:
            self._keys = np.asarray(np.load(self._open(paths_of(name)[0]).place, mmap_mode="r"))

    def holding(self, numbers: Sequence[int]) -> list[int]:
        """Those of these keys that it has."""
        held = self._keys
        if not len(held) or not numbers or min(numbers) > held[-1]:  # as with ids that only rise
            return []
        asked = np.array(numbers, np.int64)
        found: list[int] = asked[held.take(held.searchsorted(asked), mode="clip") == asked].tolist()
        return found

    def select(self, scratch: Scratch, columns: Mapping[str, str], numbers: Collection[int] | None = None) -> str:
        """A SELECT of the rows of these keys, or of all, with these columns and NUMBER. It lasts as `scratch` does."""
        wanted = {**columns, NUMBER: "BIGINT"}
        held = None if numbers is None else self.holding(list(numbers))
        if not self.name or held == []:
            nulls = ", ".join(f"CAST(NULL AS {type}) AS {identifier(name)}" for name, type in wanted.items())
            return f"SELECT {nulls} LIMIT 0"
        pin = self._open(paths_of(self.name)[1])
        scratch.callback(id, pin)
        present = set(map(str.lower, scratch.columns(f"FROM {parquet_scan(pin.place)}")))
        absent = "".join(f", NULL AS {identifier(name)}" for name in columns if name.lower() not in present)
        where = ""
        if held:  # the range lets DuckDB skip most of the file
            where = f" WHERE {NUMBER} BETWEEN {min(held)} AND {max(held)} AND {is_among(NUMBER, held)}"
        return f"SELECT {select_list(wanted)} FROM (SELECT *{absent} FROM {parquet_scan(pin.place)}{where})"

    def _open(self, path: str) -> Pin:
        if (pin := self._blobs.open(path)) is None:
            raise CopyGoneError
        return pin


def is_among(number: str, numbers: Collection[int]) -> str:
    return f"{number} IN (SELECT unnest(from_json({literal(json.dumps(list(numbers)))}, '[\"BIGINT\"]')))"


def as_json(connection: duckdb.DuckDBPyConnection, rows: str, columns: Mapping[str, str]) -> dict[int, str]:
    """By NUMBER, each row of a SELECT as the journal would store it."""
    return dict(connection.execute(f"SELECT {NUMBER}, {json_object(columns)} FROM ({rows})").fetchall())
