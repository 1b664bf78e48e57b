"""Requests and replies in columns, as JSON or as Arrow. Inside, all are rows, so that one set of rules holds."""

import json
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from fstore import values
from fstore.api import types
from fstore.api.errors import Error
from fstore.values import Row

ARROW = "application/vnd.apache.arrow.stream"
_NOT_AS_TEXT = {
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "TIMESTAMP": pa.timestamp("us"),
    "TIMESTAMP WITH TIME ZONE": pa.timestamp("us", "UTC"),
    "INTERVAL": pa.duration("us"),
    "HUGEINT": pa.decimal128(38),
}
_MISFITS = (pa.ArrowException, *values.MISFITS)


def with_context(rows: Sequence[Any], context: Mapping[str, Any] | None) -> list[Any]:
    """Each row with the context's fields. A row cannot have one of them too, since either might be meant."""
    if not context:
        return list(rows)
    merged = [{**context, **row} if type(row) is dict or isinstance(row, Mapping) else row for row in rows]
    for number, (row, whole) in enumerate(zip(rows, merged, strict=True)):
        if whole is not row and len(whole) < len(row) + len(context):
            name = next(name for name in row if name in context)
            raise Error(f"rows[{number}] and the context both have {name}. Keep one.")
    return merged


def length_of(columns: Mapping[str, Sequence[Any]]) -> int:
    return max(map(len, columns.values()), default=0)


def as_rows(columns: Mapping[str, Sequence[Any]]) -> list[Row]:
    for name, column in columns.items():
        if len(column) < (length := length_of(columns)):
            raise Error(f"the columns must be equally long, and {name} has {len(column):,} of {length:,} values.")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def as_columns(rows: Sequence[Row | None], names: Sequence[str]) -> dict[str, list[Any]]:
    """A row that was filtered out is null in each."""
    return {name: [row and row[name] for row in rows] for name in names}


@dataclass(frozen=True)
class ArrowRequest:
    """An IPC stream. The context is JSON, under `context` in its schema's metadata."""

    table: pa.Table
    context: Row | None

    @classmethod
    def read(cls, body: bytes) -> "ArrowRequest":
        try:
            if any(map(_is_compressed, pa.ipc.MessageReader.open_stream(body))):
                raise Error("the Arrow stream is compressed, so max_bytes could not bound it. Send it uncompressed.")
            table = values.from_bytes(body)
            table.validate(full=True)
            context = json.loads((table.schema.metadata or {}).get(b"context", "null"))
        except (*_MISFITS, OSError, RecursionError, struct.error) as error:
            raise Error(f"the body is not an Arrow IPC stream with JSON for a context: {error!s:.200}.") from None
        if not isinstance(context, dict | None):
            raise Error("the context must be a JSON object.")
        return cls(table, context)

    @property
    def size(self) -> int:
        return int(self.table.num_rows)

    def given_rows(self) -> list[Row]:
        names = self.table.column_names
        if len(set(names)) < len(names):
            raise Error(f"two columns are named {max(names, key=names.count)}. Keep one.")
        try:
            return list(self.table.to_pylist(maps_as_pydicts="strict"))
        except (*_MISFITS, KeyError) as error:
            raise Error(f"cannot use the new rows: {error!s:.200}. Send that column as text.") from None


def as_arrow(rows: Sequence[Row | None], columns: Mapping[str, str], metadata: Mapping[str, str]) -> bytes:
    arrays = {name: _array(column, columns[name]) for name, column in as_columns(rows, list(columns)).items()}
    return values.to_bytes(pa.table(arrays, metadata=metadata))


def _array(column: Sequence[Any], type: str) -> pa.Array:
    """Of the view's type, unless that would change a value: 2.6 among integers widens it, and infinity makes text."""
    if type in _NOT_AS_TEXT or types.is_integer(type):
        with suppress(*_MISFITS):
            inferred, wanted = pa.array(column), _NOT_AS_TEXT.get(type) or values.to_array([], type).type
            with suppress(*_MISFITS):
                if not pa.types.is_string(inferred.type) and (cast := inferred.cast(wanted)).to_pylist() == column:
                    return cast
            return inferred
    return values.to_array(column, type)


def _is_compressed(message: pa.ipc.Message) -> bool:
    """pyarrow does not say, so follow the FlatBuffer: Message.header, DictionaryBatch.data, RecordBatch.compression."""
    data = message.metadata.to_pybytes()

    def number(format: str, at: int) -> int:
        return int(struct.unpack_from(format, data, at)[0])

    table = number("<I", 0)
    for field in (path := {"record batch": (2, 3), "dictionary": (2, 1, 3)}.get(message.type, ())):
        fields, slot = table - number("<i", table), 4 + 2 * field
        if slot >= number("<H", fields) or not (offset := number("<H", fields + slot)):
            return False
        table += offset + number("<I", table + offset)
    return bool(path)
