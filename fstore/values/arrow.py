"""Rows of exact values as Arrow, and SQL that gives them their types again. What Arrow would change is text."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa

from fstore.api import types
from fstore.api.quoting import identifier
from fstore.api.types import DataType
from fstore.values.forms import Convert, as_text, converter, is_native

_ARROW = {
    "DOUBLE": pa.float64(),
    "FLOAT": pa.float32(),
    "BOOLEAN": pa.bool_(),
    "BLOB": pa.large_binary(),
    "TINYINT": pa.int8(),
    "SMALLINT": pa.int16(),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "UTINYINT": pa.uint8(),
    "USMALLINT": pa.uint16(),
    "UINTEGER": pa.uint32(),
    "UBIGINT": pa.uint64(),
    types.NULL: pa.null(),
}


def to_array(values: Sequence[Any], type: str) -> pa.Array:
    """Values as `reader` or `fetch` gives them, as a column for `select_list`."""
    if all(value is None for value in values) and types.parse(type).holds("UNION", "VARIANT"):
        return pa.nulls(len(values))
    arrow_type, encode = _encoding(type)
    if encode:
        values = [None if value is None else encode(value) for value in values]
    return pa.array(values, arrow_type)


def select_list(columns: Mapping[str, str]) -> str:
    """Gives these columns their types, from arrays that `to_array` made or a Parquet file that fstore wrote."""
    return ", ".join(f"CAST({identifier(name)} AS {type}) AS {identifier(name)}" for name, type in columns.items())


def to_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def from_bytes(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()


@lru_cache(1024)
def _encoding(type: str) -> tuple[pa.DataType, Convert | None]:
    parsed = types.parse(type)
    return _arrow_type(parsed), converter(parsed, lambda single: None if is_native(single) else as_text)


def _arrow_type(type: DataType) -> pa.DataType:
    inner = [_arrow_type(field) for _, field in type.fields]
    if type.name in ("LIST", "ARRAY"):
        return pa.large_list(inner[0])
    if type.name == "MAP":
        return pa.map_(*inner)
    if inner:
        names = [name or f"element{at}" for at, (name, _) in enumerate(type.fields, 1)]
        return pa.struct(zip(names, inner, strict=True))
    if type.name == "DECIMAL":
        return pa.decimal128(type.precision, type.scale)
    return _ARROW.get(type.name, pa.large_string())
