"""A source's `key` as one number, and the numbers of the keys that its files held at a load.

A file's row wins over a pushed one, so a push must know those keys without reading the files.
"""

import datetime as dt
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from fstore.api import types
from fstore.api.errors import Error, suggest
from fstore.api.quoting import identifier
from fstore.files import Source
from fstore.files.cache import digest, replacing
from fstore.values import moment
from fstore.views.session import Session

FOLDER = "keys"
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_OVER_64_BITS = ("UBIGINT", "HUGEINT", "UHUGEINT")


class SourceKey:
    """One whole number stands for itself, and any other key for 60 bits of its MD5, in Python and in SQL alike."""

    def __init__(self, source: Source, columns: Mapping[str, str]) -> None:
        by_lower = {name.lower(): name for name in columns}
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
        texts = ("\x1f".join(_text(row[name], kind) for name, kind in self.kinds.items()) for row in rows)
        return [int(hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()[:15], 16) for text in texts]

    @property
    def sql(self) -> str:
        if self._is_number:
            return f"CAST({identifier(next(iter(self.kinds)))} AS BIGINT)"
        parts = (f"epoch_us({identifier(n)})" if kind == "a time" else identifier(n) for n, kind in self.kinds.items())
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


def _text(value: Any, kind: str) -> str:
    return str((moment(value) - _EPOCH) // dt.timedelta(microseconds=1) if kind == "a time" else value)


def save_file_keys(source: Source, columns: Mapping[str, str], session: Session) -> str:
    """Store the keys that the files hold, and return the name for `are_in_files`. It is empty if there is no key."""
    key, files = SourceKey(source, columns), replace(source, push=False)
    if not key.kinds:
        return ""
    name = digest([session.reader.fingerprint(files), source.options, str(key)])[:32]
    if not (path := session.home / FOLDER / name).exists():
        query = f"SELECT {key.sql} AS number FROM ({session.reader.select(files, columns)})"
        numbers = np.sort(session.database.connection.execute(query).fetchnumpy()["number"])
        with replacing(path) as draft, draft.open("wb") as file:
            np.save(file, numbers)
    return name


def are_in_files(numbers: Sequence[int], name: str, home: Path) -> list[bool]:
    """For each key, whether `save_file_keys` saved it under this name. Raises FileNotFoundError."""
    held = _mapped(home, name)
    if not len(held) or min(numbers) > held[-1]:  # as with ids that only rise
        return [False] * len(numbers)
    found: list[bool] = (held.take(held.searchsorted(numbers), mode="clip") == numbers).tolist()
    return found


@lru_cache(16)
def _mapped(home: Path, name: str) -> Any:
    return np.asarray(np.load(home / FOLDER / name, mmap_mode="r"))
