"""A source's `key` as one number, by which the journal and the copies of its rows are searched."""

import datetime as dt
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fstore.api import types
from fstore.api.errors import Error, suggest
from fstore.api.quoting import identifier
from fstore.files import Source
from fstore.values import moment

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_OVER_64_BITS = ("UBIGINT", "HUGEINT", "UHUGEINT")


class SourceKey:
    """One whole number stands for itself, and any other key for 60 bits of its MD5, in Python and in SQL alike."""

    def __init__(self, source: Source, columns: Mapping[str, str]) -> None:
        by_lower = {name.lower(): name for name in columns}
        self._columns = columns
        self.kinds: dict[str, str] = {}
        for name in source.options.get("key", ()):
            if name.lower() not in by_lower:
                raise Error(f"key names {name}, but {source.label} has no such column.{suggest(name, columns)}")
            self.kinds[by_lower[name.lower()]] = _kind(name, columns[by_lower[name.lower()]], source)
        self._is_number = list(self.kinds.values()) == ["a whole number"]

    def __str__(self) -> str:
        parts = ", ".join(f"{name.lower()} as {kind}" for name, kind in self.kinds.items())
        return parts and f"the key {parts}"

    def numbers(self, rows: Sequence[Mapping[str, Any]]) -> list[int]:
        if self._is_number:
            [name] = self.kinds
            return [row[name] for row in rows]
        texts = ("\x1f".join(_text(row[name], name, kind) for name, kind in self.kinds.items()) for row in rows)
        return [int(hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()[:15], 16) for text in texts]

    @property
    def sql(self) -> str:
        if self._is_number:
            return f"CAST({identifier(next(iter(self.kinds)))} AS BIGINT)"
        parts = (_text_sql(identifier(name), self._columns[name]) for name in self.kinds)
        return f"CAST('0x' || left(md5(concat_ws(chr(31), {', '.join(parts)})), 15) AS BIGINT)"


def _kind(name: str, type: str, source: Source) -> str:
    if types.is_integer(type):
        return "text" if type in _OVER_64_BITS else "a whole number"
    if types.is_text(type) or type == "UUID":
        return "text"
    if types.is_moment(type):
        return "a time"
    remedy = source.how_to_set(f'types = {{ {name} = "BIGINT" }} or "VARCHAR"')
    raise Error(f"the key of pushed rows must be whole numbers, text or times, and {name} is {type}. First {remedy}.")


def _text(value: Any, name: str, kind: str) -> str:
    """A time is its microseconds, and any nanoseconds beyond them."""
    if kind != "a time":
        return str(value)
    if not isinstance(value, str):
        return str((moment(value) - _EPOCH) // dt.timedelta(microseconds=1))
    if "T" not in value:
        raise Error(f"{name} is part of the key, so it must be a time in the years 1 to 9999, and not {value}.")
    return "{}.{}".format(*divmod(int(np.datetime64(value.removesuffix("Z"), "ns").astype(np.int64)), 1000))


def _text_sql(column: str, type: str) -> str:
    if not types.has_nanoseconds(type):
        return f"epoch_us({column})" if types.is_moment(type) else column
    beyond = f"(epoch_ns({column}) % 1000 + 1000) % 1000"
    return f"concat_ws('.', (epoch_ns({column}) - {beyond}) // 1000, nullif({beyond}, 0))"
