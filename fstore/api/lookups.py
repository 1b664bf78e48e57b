"""Lookups in learned tables. Small ones are SQL; large ones a hash table probed a batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from fstore.api import types
from fstore.api.expression import Expression, expression, sql, when
from fstore.api.functions import ArrowFunction, arrow_function

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MOST_CASES = 40
_MOST_LISTED = 2000


def position(x: Expression, keys: Sequence[Any], type: str) -> Expression:
    """Where `x` stands among the distinct `keys`, from 0, as an INTEGER. NULL if it is not among them.

    `type` is the DuckDB type of the keys, which `x` need not share: 2.0 finds the key 2, and 2.6 does not.
    """

    def cases() -> Expression:
        return when(*((x.eq(key), index) for index, key in enumerate(keys))).cast("INTEGER")

    if len(keys) <= _MOST_CASES:
        return cases()
    if not types.is_text(type):
        converted = sql(f"TRY_CAST({{}} AS {type})", x)
        probe = when((converted.eq(x), converted)).cast(type)
    else:
        probe = x.cast(type)
    function = ArrowFunction(lambda connection: _finder(connection, keys, type), ("UBIGINT", type), "INTEGER")
    return function(sql("hash({})", probe, type="UBIGINT"), probe, as_sql=cases)


def take(index: Expression, values: Sequence[Any], type: str) -> Expression:
    """The item of `values` at `index`, from 0, as the DuckDB type `type`. NULL if there is no such item."""

    def cases() -> Expression:
        return when(*((index.eq(at), value) for at, value in enumerate(values))).cast(type)

    inside = when(((index >= 0) & (index < len(values)), index)).cast("BIGINT")
    if len(values) <= _MOST_LISTED:
        found = sql("list_extract({}, {} + 1)", expression(list(values)).cast(f"{type}[]"), inside)
    else:
        array = pa.array(values)
        found = arrow_function(array.take, inside, returns=type)
    return Expression(found.parts, found.kind, type=type, payload=found.payload, as_sql=cases)


def bucket(x: Expression, edges: Sequence[float]) -> Expression:
    """How many of the ascending `edges` are at or below `x`, as an INTEGER. NULL if `x` is."""

    def search(low: int, high: int) -> Expression:
        middle = (low + high) // 2
        return (
            expression(low)
            if low == high
            else when((x < edges[middle], search(low, middle)), otherwise=search(middle + 1, high))
        )

    return when((x.is_not_null(), search(0, len(edges)))).cast("INTEGER")


def _finder(connection: DuckDBPyConnection, keys: Sequence[Any], type: str) -> Callable[..., pa.Array]:
    """Build a chained hash table over DuckDB's hashes of the keys. The hashes are never stored."""
    import pyarrow.compute as pc

    hashed = connection.from_arrow(pa.table({"key": keys})).project(f"hash(key::{type}) AS hash, key::{type} AS key")
    table = hashed.to_arrow_table().combine_chunks()
    shift = np.uint64(64 - (4 * len(keys)).bit_length())
    hashes = table["hash"].to_numpy()
    order = np.argsort(hashes, kind="stable").astype(np.int32)
    ascending = np.append(hashes[order], np.uint64(2**64 - 1))
    first = np.searchsorted(ascending >> shift, np.arange(2 ** (64 - int(shift)), dtype=np.uint64)).astype(np.int32)
    order, typed = np.append(order, np.int32(0)), table["key"].chunk(0)

    def find(hash: pa.Array, x: pa.Array) -> pa.Array:
        wanted = hash.to_numpy()
        at = first[wanted >> shift]
        behind = np.flatnonzero(ascending[at] < wanted)
        while len(behind):
            at[behind] += 1
            behind = behind[ascending[at[behind]] < wanted[behind]]
        index = pa.array(order[at])
        return pc.if_else(pc.equal(typed.take(index), x), index, pa.scalar(None, pa.int32()))

    if len(np.unique(hashes)) < len(hashes):  # two keys share a hash: slower, but exact
        return lambda _, x: pc.index_in(x, typed)
    return find
