"""DuckDB's types. A type is stored and passed as its text, and `parse` is the one place that takes that text apart."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import duckdb

from fstore.api.quoting import identifier

NULL = '"NULL"'
"""The type of a bare NULL."""
ZONED = "TIMESTAMP WITH TIME ZONE"

_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}
_INTEGERS = frozenset({*_BITS, *(f"U{name}" for name in _BITS)})
_ZONED = frozenset({ZONED, "TIMESTAMPTZ", "TIMESTAMPTZ_NS"})
_MOMENTS = _ZONED | {"DATE", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"}
_NESTED = ("LIST", "ARRAY", "STRUCT", "TUPLE", "MAP", "UNION")
_lock = threading.Lock()


@dataclass(frozen=True)
class DataType:
    text: str
    name: str
    """The text without its arguments, such as BIGINT, DECIMAL, ENUM or STRUCT. `[]` is LIST, and `[3]` is ARRAY."""
    fields: tuple[tuple[str, "DataType"], ...] = ()
    """What a nested type holds: a list's item, a map's key and value, or the members of a struct or union."""
    precision: int = 0
    scale: int = 0
    size: int = 0
    """The length of an ARRAY."""
    labels: tuple[str, ...] = ()
    """The values of an ENUM."""

    def __str__(self) -> str:
        return self.text

    @property
    def item(self) -> "DataType":
        """The type of a list's items."""
        return self.fields[0][1]

    @property
    def limits(self) -> tuple[int, int]:
        """The least value of an integer type, and the first that is too large."""
        count = 2 ** _BITS[self.name.removeprefix("U")]
        return (0, count) if self.name.startswith("U") else (-count // 2, count // 2)

    def walk(self) -> Iterator["DataType"]:
        """This type, and all those within it."""
        yield self
        for _, inner in self.fields:
            yield from inner.walk()

    def holds(self, *names: str) -> bool:
        """Whether it, or a type within it, has one of these names."""
        return any(part.name in names for part in self.walk())

    def with_text_for(self, is_chosen: Callable[["DataType"], bool]) -> str:
        """The type of the same shape that has VARCHAR in the place of the chosen types. DuckDB casts between them."""
        if is_chosen(self):
            return "VARCHAR"
        if not any(map(is_chosen, self.walk())):
            return self.text
        inner = [type.with_text_for(is_chosen) for _, type in self.fields]
        if self.name in ("LIST", "ARRAY"):
            return f"{inner[0]}[{self.size or ''}]"
        if self.name in ("STRUCT", "UNION"):
            inner = [f"{identifier(name)} {text}" for (name, _), text in zip(self.fields, inner, strict=True)]
        return f"{self.name}({', '.join(inner)})"


@lru_cache(4096)
def parse(type: str) -> DataType:
    """Take apart a type as DuckDB spells it."""
    if "(" not in type and "[" not in type:
        return DataType(type, type)
    try:
        return spelled(type)
    except duckdb.Error:  # an extension's type, or one that a user's own database defines
        return DataType(type, "LIST", (("child", parse(type[:-2])),)) if type.endswith("[]") else DataType(type, type)


@lru_cache(4096)
def spelled(text: str) -> DataType:
    """A type from any spelling of it, such as `int` or `text[]`. Raises `duckdb.Error` if there is no such type."""
    with _lock:
        return _from_duckdb(_connection().sqltype(text))


def evaluate(expression: str, *parameters: object) -> Any:
    """The value of an SQL expression that needs no table, such as a cast. It is safe in threads, and within a query."""
    with _lock:
        return _connection().execute(f"SELECT {expression}", parameters).fetchall()[0][0]


@cache
def _connection() -> duckdb.DuckDBPyConnection:
    """By default DuckDB downloads the extension that a type or function belongs to."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    connection.execute("SET TimeZone = 'UTC'").fetchall()
    return connection


def _from_duckdb(type: Any) -> DataType:
    text, name = str(type), type.id.upper()
    if name == "DECIMAL":
        return DataType(text, name, **dict(type.children))
    if name == "ENUM":
        return DataType(text, name, labels=tuple(dict(type.children)["values"]))
    if name == "ARRAY":
        (_, item), (_, size) = type.children
        return DataType(text, name, (("child", _from_duckdb(item)),), size=size)
    if name in _NESTED:
        members = type.children[1:] if name == "UNION" else type.children  # a union's first is its tag
        return DataType(text, name, tuple((field, _from_duckdb(inner)) for field, inner in members))
    return DataType(text, text)


def is_integer(type: str) -> bool:
    return type in _INTEGERS


def is_float(type: str) -> bool:
    return type in ("DOUBLE", "FLOAT")


def is_decimal(type: str) -> bool:
    return parse(type).name == "DECIMAL"


def is_numeric(type: str) -> bool:
    return is_float(type) or is_integer(type) or is_decimal(type)


def is_simple(type: str) -> bool:
    """Whether it is a number, a moment, a boolean or plain text."""
    return type in ("DOUBLE", "VARCHAR", "BOOLEAN") or is_numeric(type) or is_moment(type)


def is_enum(type: str) -> bool:
    return parse(type).name == "ENUM"


def is_text(type: str) -> bool:
    return parse(type).name in ("VARCHAR", "ENUM")


def is_categorical(type: str) -> bool:
    return is_text(type) or type == "BOOLEAN"


def is_moment(type: str) -> bool:
    """Whether it is a date or a timestamp."""
    return type in _MOMENTS


def is_zoned(type: str) -> bool:
    """Whether it is a timestamp with a time zone."""
    return type in _ZONED


def has_nanoseconds(type: str) -> bool:
    return type in ("TIMESTAMP_NS", "TIMESTAMPTZ_NS", "TIME_NS")


def is_list(type: str) -> bool:
    """Whether it is a list or a fixed-size array."""
    return parse(type).name in ("LIST", "ARRAY")


def item_of(type: str) -> str:
    """The type of a list's items. It is empty for what is no list."""
    return parse(type).item.text if is_list(type) else ""


def is_nested(type: str) -> bool:
    return parse(type).name in _NESTED


def for_hashing(type: str) -> str:
    """The type in which a key is hashed, so that keys which are compared with each other hash alike."""
    return "HUGEINT" if is_integer(type) and type != "UHUGEINT" else "VARCHAR" if is_text(type) else type


def hashable(key: str, type: str) -> str:
    """SQL for a key as it is hashed. NaN goes with NULL, since a view may read it as that."""
    cast = f"CAST({key} AS {for_hashing(type)})"
    return f"nullif({cast}, CAST('NaN' AS {type}))" if is_float(type) else cast


def wider(type: str) -> list[str]:
    """The types to try, in order, for a new value that this one cannot hold, such as 2.6 among integers."""
    if is_integer(type):
        larger = [name for name in ("BIGINT", "HUGEINT") if name != type and not _is_within(name, type)]
        return [*larger, "DOUBLE"]
    if is_decimal(type) or type == "FLOAT":
        return ["DOUBLE"]
    if is_moment(type):
        finer = [ZONED, "TIMESTAMPTZ_NS"] if is_zoned(type) else ["TIMESTAMP", "TIMESTAMP_NS"]
        return [name for name in finer if name != type]
    return ["VARCHAR"] if is_enum(type) else []


def _is_within(inner: str, outer: str) -> bool:
    (low, high), (least, most) = parse(inner).limits, parse(outer).limits
    return least <= low and high <= most


def spoken(type: str) -> str:
    """Name a type in a message."""
    return "text" if is_text(type) else type
