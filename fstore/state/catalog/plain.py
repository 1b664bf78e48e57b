"""Plain data as bytes: JSON, with arrays beside it in Arrow. Nothing is ever pickled."""

import base64
import datetime as dt
import json
import uuid
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from fstore.api.arrays import to_arrow
from fstore.api.errors import Error
from fstore.api.memory import without_collecting
from fstore.values import to_bytes

_SCALARS = (type(None), bool, int, float, str)
_SPELT: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "duration": (dt.timedelta, lambda v: [v.days, v.seconds, v.microseconds], lambda v: dt.timedelta(*v)),
    "decimal": (Decimal, str, Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "bytes": (bytes, lambda v: base64.b64encode(v).decode(), base64.b64decode),
}


@without_collecting()
def normalised(value: Any) -> Any:
    """What `value` will be once stored and read back, so that a fresh fit and a stored one cannot differ."""
    arrays: list[np.ndarray[Any, Any]] = []
    return _revive(_flatten(value, arrays), arrays)


@without_collecting()
def dumps(value: Any) -> bytes:
    arrays: list[np.ndarray[Any, Any]] = []
    document = json.dumps(_flatten(value, arrays))
    columns = {}
    for index, array in enumerate(arrays):
        flat = array.reshape(-1).view(np.uint8) if array.dtype == bool else array.reshape(-1)
        values = to_arrow(flat)
        offsets = pa.py_buffer(np.array([0, flat.size], np.int64))
        columns[str(index)] = pa.Array.from_buffers(pa.large_list(values.type), 1, [None, offsets], children=[values])
    table = pa.Table.from_arrays(list(columns.values()), list(columns), metadata={"json": document})
    return to_bytes(table)


@without_collecting()
def loads(data: bytes) -> Any:
    table = pa.ipc.open_stream(data).read_all()
    arrays = [column.chunk(0).values.buffers()[1] or b"" for column in table.columns]
    return _revive(json.loads(table.schema.metadata[b"json"]), arrays)


def to_json(value: Any) -> str:
    """JSON for people and for SQL: arrays are lists, dates are text, and NaN is null."""

    def default(item: Any) -> Any:
        return (
            item.tolist()
            if isinstance(item, np.ndarray | np.generic)
            else float(item)
            if isinstance(item, Decimal)
            else str(item)
        )

    return json.dumps(json.loads(json.dumps(value, default=default), parse_constant=lambda _: None), ensure_ascii=False)


def _flatten(value: Any, arrays: list[Any]) -> Any:
    """Make JSON in which an object is always `{kind: content}`, so that no data can pass for a marker."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, np.generic):
        return _flatten(value.item(), arrays)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        arrays.append(np.ascontiguousarray(value))
        return {"array": [len(arrays) - 1, value.dtype.name, value.shape]}
    if isinstance(value, list | tuple | np.ndarray):
        return [item if type(item) in _SCALARS else _flatten(item, arrays) for item in value]
    if isinstance(value, Mapping):
        return {"map": [[_flatten(key, arrays), _flatten(item, arrays)] for key, item in value.items()]}
    for kind, (cls, spell, _) in _SPELT.items():
        if isinstance(value, cls):
            return {kind: spell(value)}
    raise Error(f"its state holds a {type(value).__name__}, which cannot be stored. Keep numbers, text and arrays.")


def _revive(value: Any, arrays: list[Any]) -> Any:
    if isinstance(value, list):
        return [item if type(item) in _SCALARS else _revive(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()
    if kind == "array":
        index, dtype, shape = content
        return np.frombuffer(arrays[index], dtype, int(np.prod(shape))).reshape(shape).copy()
    if kind == "map":
        return {_revive(key, arrays): _revive(item, arrays) for key, item in content}
    return _SPELT[kind][2](content)
