"""Rows as JSON objects, which is how pushed and served rows are stored."""

import datetime as dt
import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from fstore.api import types
from fstore.api.quoting import identifier, literal
from fstore.api.types import DataType
from fstore.files.casts import exact_cast
from fstore.files.parquet import ROW
from fstore.files.source import Source
from fstore.values.forms import Convert, as_text, converter, is_native, or_none

VALUE = "__fstore_json"
"""The column that `typed_items` reads."""


def as_table(rows: Collection[tuple[int, str]]) -> pa.Table:
    """Numbered JSON objects, as the columns ROW and VALUE."""
    numbers, values = zip(*rows, strict=True) if rows else ((), ())
    return pa.table({ROW: pa.array(numbers, pa.int64()), VALUE: pa.array(values, pa.large_string())})


def field_text(name: str, value: str = VALUE) -> str:
    """SQL for one field of a JSON object, as text."""
    return f"json_extract_string({value}, {_pointer(name)})"


def has_field(name: str, value: str = VALUE) -> str:
    return f"json_exists({value}, {_pointer(name)})"


def _pointer(name: str) -> str:
    return literal("/" + name.lower().replace("~", "~0").replace("/", "~1"))


def json_object(columns: Mapping[str, str]) -> str:
    """SQL for a row as an object that `typed_items` reads back."""
    fields = []
    for name, type in columns.items():
        held = _in_json(type) if types.is_nested(type) or type in ("BIGINT", "INTEGER", "BOOLEAN") else "VARCHAR"
        fields += [literal(name.lower()), f"CAST({identifier(name)} AS {held})"]
    return f"CAST(json_object({', '.join(fields)}) AS VARCHAR)"


def typed_items(columns: Mapping[str, str], source: Source) -> str:
    """A select list that gives these columns from JSON objects, whose names are in lower case."""
    items = []
    for name, type in columns.items():
        text = field_text(name)
        if types.is_nested(type):
            value = f"CAST(CAST(CAST({text} AS JSON) AS {_in_json(type)}) AS {type})"
        else:
            value = (
                f"CAST({text} AS {type})" if types.is_text(type) else exact_cast(text, "VARCHAR", type, name, source)
            )
        items.append(f"{value} AS {identifier(name)}")
    return ", ".join(items)


def _is_text_in_json(type: DataType) -> bool:
    return not is_native(type) or type.name in ("DECIMAL", "BLOB", "UBIGINT")


def _in_json(type: str) -> str:
    """A nested type as JSON holds it, which is with text for what DuckDB's parser would round."""
    return types.parse(type).with_text_for(_is_text_in_json)


def with_texts(type: str) -> Convert:
    """What makes a nested value, or None, fit for `to_json`."""
    return or_none(converter(types.parse(type), lambda single: as_text if _is_text_in_json(single) else None))


to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"), default=as_text).encode
"""A row as the JSON object that `typed_items` reads."""


def rows_to_json(rows: Sequence[Mapping[str, Any]], names: Sequence[str]) -> list[str]:
    """`to_json` of each row, with its names in lower case. It goes column by column, which takes half the time."""
    fields = ",".join(to_json(name.lower()).replace("%", "%%") + ":%s" for name in names)
    columns = (_column_to_json([row[name] for row in rows]) for name in names)
    template = "{" + fields + "}"
    return [template % values for values in zip(*columns, strict=True)]


def _column_to_json(values: Sequence[Any]) -> Iterable[object]:
    """Things whose `str` is each value's JSON."""
    kinds = set(map(type, values))
    if kinds == {int} or (kinds == {float} and math.isfinite(sum(values))):
        return values
    if kinds == {dt.datetime}:
        return [f'"{value.isoformat(" ")}"' for value in values]
    return map(to_json, values)
