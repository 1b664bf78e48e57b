"""Keys and rows as bytes: MessagePack, with an extension for each Python type that DuckDB gives and it lacks."""

import datetime as dt
import threading
import uuid
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgpack

from fstore.values.forms import Interval

_EXTENSIONS: dict[int, tuple[type, Callable[[str], Any]]] = {
    1: (dt.datetime, dt.datetime.fromisoformat),
    2: (dt.date, dt.date.fromisoformat),
    3: (dt.time, dt.time.fromisoformat),
    4: (Decimal, Decimal),
    5: (uuid.UUID, uuid.UUID),
    6: (int, int),  # beyond 64 bits
    7: (dt.timedelta, lambda text: dt.timedelta(microseconds=int(text))),
}
_CODES = {kind: code for code, (kind, _) in _EXTENSIONS.items()}
_TUPLE, _INTERVAL = 8, 9
_packers = threading.local()


def _extension(value: Any) -> msgpack.ExtType:
    if isinstance(value, tuple):
        return msgpack.ExtType(_TUPLE, pack(list(value)))
    if isinstance(value, Interval):
        return msgpack.ExtType(_INTERVAL, pack([value + dt.timedelta(), value.whole_days]))
    text = str(value // dt.timedelta(microseconds=1) if isinstance(value, dt.timedelta) else value)
    return msgpack.ExtType(_CODES[type(value)], text.encode())


def _value(code: int, data: bytes) -> Any:
    if code == _INTERVAL:
        return Interval.of(*unpack(data))
    return tuple(unpack(data)) if code == _TUPLE else _EXTENSIONS[code][1](data.decode())


def packer() -> Callable[[Any], bytes]:
    """A function that packs values, for one thread."""
    return msgpack.Packer(default=_extension, strict_types=True, buf_size=1024).pack  # type: ignore[no-any-return]


def pack(value: Any) -> bytes:
    if (own := _packers.__dict__.pop("idle", None)) is None:  # a tuple is packed while its list is
        own = packer()
    data: bytes = own(value)
    _packers.idle = own
    return data


def unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, ext_hook=_value, strict_map_key=False)


def unpack_all(data: bytes) -> list[Any]:
    """The values that were packed one after another."""
    try:
        return [unpack(data)]
    except msgpack.ExtraData:
        unpacker = msgpack.Unpacker(ext_hook=_value, strict_map_key=False, max_buffer_size=len(data))
        unpacker.feed(data)
        return list(unpacker)
