"""Lookups in learned tables. Small ones are SQL; large ones a table that is probed a batch at a time."""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fstore.api import collation, types
from fstore.api.arrays import to_arrow, to_numpy
from fstore.api.expression import Expression, expression, sql, when
from fstore.api.functions import ArrowFunction, arrow
from fstore.api.maths import piecewise
from fstore.api.quoting import literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Items = Sequence[Any] | NDArray[Any]
Hashes = NDArray[np.uint64]

_MOST_CASES = 40
_MOST_LISTED = 2000
_MOST_SPREAD = 8
"""Whole numbers whose range is at most this many times their count index a table directly, with no hash."""


def position(x: Expression, keys: Items, type: str) -> Expression:
    """Where `x` stands among the distinct `keys`, from 0, as an INTEGER. NULL if it is not among them.

    `type` is the DuckDB type of the keys, which `x` need not share: 2.0 finds the key 2, and 2.6 does not.
    """

    def cases() -> Expression:
        return when(*((x.eq(key), index) for index, key in enumerate(_listed(keys)))).cast("INTEGER")

    if len(keys) <= _MOST_CASES or type == "INTERVAL":  # Arrow cannot compare intervals
        return cases()
    if not types.is_text(type):
        converted = sql(f"TRY_CAST({{}} AS {type})", x)
        probe = when((converted.eq(x), converted)).cast(type)
    else:
        probe = x.cast(type)
    if type in ("SMALLINT", "INTEGER", "BIGINT") and (found := _by_offset(probe, keys)) is not None:
        return Expression(found.parts, found.kind, type="INTEGER", payload=found.payload, as_sql=cases)
    function = ArrowFunction(lambda connection: _finder(connection, keys, type), ("UBIGINT", type), "INTEGER")
    if not types.is_nested(type):
        function = replace(function, make_for_row=lambda connection: _places(connection, keys, type).get, hints=1)
    exact = function(sql("hash({})", probe, type="UBIGINT"), probe, as_sql=cases)
    if type != "VARCHAR":
        return exact
    found = when((collation.is_collated(probe), _under_collation(probe, keys)), otherwise=exact)
    return Expression(found.parts, type="INTEGER", as_sql=cases)


def take(index: Expression, values: Items, type: str) -> Expression:
    """The item of `values` at `index`, from 0, as the DuckDB type `type`. NULL if there is no such item."""

    def cases() -> Expression:
        return when(*((index.eq(at), value) for at, value in enumerate(_listed(values)))).cast(type)

    inside = when(((index >= 0) & (index < len(values)), index)).cast("BIGINT")
    if len(values) <= _MOST_LISTED:
        found = sql("list_extract({}, {} + 1)", expression(_listed(values)).cast(f"{type}[]"), inside)
    else:
        found = ArrowFunction(
            lambda connection: _taker(connection, values, type),
            ("BIGINT",),
            type,
            make_for_row=lambda connection: dict(enumerate(_in_python(connection, values, type))).get,
        )(inside)
    return Expression(found.parts, found.kind, type=type, payload=found.payload, as_sql=cases)


def bucket(x: Expression, edges: Sequence[float]) -> Expression:
    """How many of the ascending `edges` are at or below `x`, as an INTEGER. NULL if `x` is."""
    return piecewise(x, edges, range(len(edges) + 1)).cast("INTEGER")


def _by_offset(x: Expression, keys: Items) -> Expression | None:
    """`position` among whole numbers, if they lie close together."""
    numbers = np.asarray(keys)
    if numbers.dtype.kind != "i":
        return None
    low, high = int(numbers.min()), int(numbers.max())
    if high - low > _MOST_SPREAD * len(numbers):
        return None
    places = np.full(high - low + 1, -1, np.int32)
    places[numbers.astype(np.int64) - low] = np.arange(len(numbers))

    def table() -> pa.Array:
        return to_arrow(places, places >= 0)

    def by_offset() -> dict[int, int]:
        return {number - low: at for at, number in enumerate(numbers.tolist())}

    function = ArrowFunction(lambda _: table().take, ("BIGINT",), "INTEGER", make_for_row=lambda _: by_offset().get)
    return function(when(((x >= low) & (x <= high), x)).cast("BIGINT") - low)


def _under_collation(x: Expression, keys: Items) -> Expression:
    """`position` for a text that may equal a key of other bytes."""

    def for_batch(connection: DuckDBPyConnection) -> Callable[..., pa.Array]:
        find = collation.finder(connection, _listed(keys))
        return lambda rules, texts: pa.array(find(rules[0].as_py(), texts.to_pylist()), pa.int32())

    def for_row(connection: DuckDBPyConnection) -> Callable[..., int | None]:
        find = collation.finder(connection, _listed(keys))
        return lambda rules, text: find(rules, [text])[0]

    return ArrowFunction(for_batch, ("VARCHAR", "VARCHAR"), "INTEGER", make_for_row=for_row)(collation.rules(x), x)


def _listed(values: Items) -> list[Any]:
    return values.tolist() if isinstance(values, np.ndarray) else list(values)


def _text(value: object) -> str | None:
    if isinstance(value, dt.timedelta):
        return f"{value.days} days {value.seconds} seconds {value.microseconds} microseconds"
    return None if value is None else value.hex() if isinstance(value, bytes) else str(value)


def _texts(values: list[Any]) -> list[str | None]:
    are_plain = set(map(type, values)) <= {str, int, float}
    return list(map(str if are_plain else _text, values))


def _as_query(values: Items, type: str) -> str:
    # Not through pyarrow, which imports pandas to read a list, and lacks some of DuckDB's types.
    texts = json.dumps(_texts(_listed(values)))
    item = f"unnest(from_json({literal(texts)}, '[\"VARCHAR\"]'))"  # far quicker to parse than a list
    typed = f"unhex({item})" if type == "BLOB" else f"CAST({item} AS {type})"
    return f"SELECT {typed} AS value"


def _in_python(connection: DuckDBPyConnection, values: Items, type: str) -> list[Any]:
    return [value for (value,) in connection.execute(_as_query(values, type)).fetchall()]


def _places(connection: DuckDBPyConnection, keys: Items, type: str) -> dict[Any, int]:
    return {key: at for at, key in enumerate(_in_python(connection, keys, type)) if key is not None}


def _typed(connection: DuckDBPyConnection, values: Items, type: str) -> pa.Table:
    """The values as DuckDB would hand them to a function, and its hashes of them, which are never stored."""
    query = f"SELECT value, hash(value) AS hash FROM ({_as_query(values, type)})"
    return connection.sql(query).to_arrow_table().combine_chunks()


def _taker(connection: DuckDBPyConnection, values: Items, type: str) -> Callable[..., pa.Array]:
    array = arrow(np.array(values, float)) if type == "DOUBLE" else _typed(connection, values, type)["value"].chunk(0)
    return array.take  # type: ignore[no-any-return]


def _finder(connection: DuckDBPyConnection, keys: Items, type: str) -> Callable[..., pa.Array]:
    """A value's hash names the one key that it can be, and comparing the two settles it."""
    import pyarrow.compute as pc

    typed, hashed = (column.chunk(0) for column in _typed(connection, keys, type).columns)
    hashes, firsts = np.unique(to_numpy(hashed, np.uint64), return_index=True)
    slot, size = _perfect(hashes)
    candidates = np.zeros(size, np.int32)
    candidates[slot(hashes)] = firsts
    shadowed = to_arrow(np.setdiff1d(np.arange(len(keys)), firsts, assume_unique=True).astype(np.int32))
    shadowed_keys = typed.take(shadowed)  # each has the hash of an earlier key

    def find(hash: pa.Array, x: pa.Array) -> pa.Array:
        index = candidates.take(slot(to_numpy(hash, np.uint64)))
        is_key = pc.equal(pc.take(typed, to_arrow(index), boundscheck=False), x)
        is_found = pc.and_kleene(is_key, x.is_valid()) if x.null_count else is_key
        found = pa.Array.from_buffers(pa.int32(), len(index), [is_found.buffers()[1], pa.py_buffer(index)])
        if found.null_count > x.null_count and len(shadowed):
            return pc.coalesce(found, shadowed.take(pc.index_in(x, shadowed_keys)))
        return found

    return find


def _perfect(hashes: Hashes) -> tuple[Callable[[Hashes], NDArray[np.int64]], int]:
    """A function that gives each of some distinct hashes its own slot, and the number of slots.

    The hashes are dealt into small groups, and each group tries salts until all its members land in free slots.
    The tables are kept small, since a lookup's time goes on cache misses.
    """
    bits = len(hashes).bit_length()
    random = np.random.default_rng()  # unseeded, so that no choice of keys can crowd a group; results do not vary
    dealer, mixer = random.integers(2**64, size=2, dtype=np.uint64) | np.uint64(1)
    salts, is_taken = np.zeros(2**bits, np.uint16), np.zeros(2 ** (bits + 1), bool)

    def group(values: Hashes) -> NDArray[np.int64]:
        return _top(values * dealer, bits)

    def slot(values: Hashes) -> NDArray[np.int64]:
        return _top((values ^ (salts.take(group(values)) * dealer)) * mixer, bits + 1)

    claimant = np.empty(len(is_taken), np.uint64)
    while len(hashes):
        groups = group(hashes)
        salts[groups] = random.integers(2**16, size=len(hashes))
        slots = slot(hashes)
        claimant[slots] = hashes  # of several that want a slot, one is left in it
        has_lost = np.zeros(len(salts), bool)
        has_lost[groups[is_taken[slots] | (claimant[slots] != hashes)]] = True
        must_retry = has_lost[groups]
        is_taken[slots[~must_retry]] = True
        hashes = hashes[must_retry]
    return slot, len(is_taken)


def _top(values: Hashes, bits: int) -> NDArray[np.int64]:
    return (values >> np.uint64(64 - bits)).view(np.int64)
