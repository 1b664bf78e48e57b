"""One pass over some columns: exact counts and extremes, and a seeded sample of the rows."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fstore.api import types
from fstore.api.arrays import taken
from fstore.api.expression import Expression, sql
from fstore.api.functions import Floats, floats

ValueKind = Literal["number", "moment", "category", "opaque"]
"""Booleans are numbers, moments are read as seconds since 1970, and a list, struct, map or blob is opaque."""


class _Typed(Protocol):
    """A sample or a profile."""

    @property
    def type(self) -> str: ...


def kind_of(type: str) -> ValueKind:
    if types.is_numeric(type) or type == "BOOLEAN":
        return "number"
    if types.is_nested(type) or type == "BLOB":
        return "opaque"
    return "moment" if types.is_moment(type) else "category"


def readable(x: Expression, type: str) -> Expression:
    """A column as a `Collector` takes it: text for a category, and otherwise DOUBLE."""
    if type in ("DOUBLE", "VARCHAR"):
        return x
    if type in ("TIMESTAMP_S", "TIMESTAMP_MS"):  # epoch would take them as nanoseconds, which span only 584 years
        x = sql("CAST({} AS TIMESTAMP)", x)
    template = {
        "number": "CAST({} AS DOUBLE)",
        "moment": "epoch({})",
        "category": "CAST({} AS VARCHAR)",
    }
    return _sketch(x, type) if kind_of(type) == "opaque" else sql(template[kind_of(type)], x)


def _sketch(x: Expression, type: str) -> Expression:
    """One of `Sample.sketches`. Profiles store these, so the hash is MD5, which no release of DuckDB will change."""
    fraction = "(md5_number_lower(CAST({} AS VARCHAR)) % 1000) / 1000"
    if type == "BLOB":
        return sql("CAST(octet_length({}) AS DOUBLE)", x)
    if not types.is_list(type):
        return sql(fraction, x)
    if types.is_numeric(types.item_of(type)):
        items = sql("0.5 + atan(asinh(list_avg(CAST({} AS DOUBLE[])))) / 3.2", x)
    else:
        place = sql("CAST(md5_number_lower(CAST({} AS VARCHAR)) % greatest(len({}), 1) AS BIGINT) + 1", x, x)
        items = sql(fraction, sql("list_extract({}, {})", x, place))
    return sql("len({}) + coalesce(nullif({}, 'nan'::DOUBLE), 0)", x, items)


@dataclass(frozen=True, eq=False)
class Sample:
    """A column's values on the sampled rows, and what is known of all its rows."""

    name: str
    type: str
    rows: int
    missing: int
    min: float | None
    max: float | None
    mean: float | None
    values: NDArray[Any]
    """Doubles with NaN for what is missing, or for a category, text with None. An opaque value is 0."""
    sketches: Floats = field(default_factory=lambda: np.empty(0))
    """A number for each opaque value that is present. Its whole part is the length. Its fraction stands for the
    items: it rises with the mean of a list of numbers, and is otherwise a hash of one item, or of a whole struct."""

    @cached_property
    def kind(self) -> ValueKind:
        return kind_of(self.type)

    @cached_property
    def ascending(self) -> Floats:
        """The sampled numbers that are not missing."""
        return np.sort(self.values[~np.isnan(self.values)])

    @cached_property
    def counts(self) -> dict[str, int]:
        """The sampled categories, commonest first."""
        counted = Counter(self.values.tolist())
        counted.pop(None, None)
        return dict(sorted(counted.items(), key=lambda item: (-item[1], item[0])))

    def as_kind_of(self, other: _Typed) -> Sample:
        """A column with no values may have been given any type, so it takes that of the one it is compared with."""
        if self.kind == kind_of(other.type) or self.missing < self.rows:
            return self
        nothing = np.full(len(self.values), None if kind_of(other.type) == "category" else np.nan)
        return replace(self, type=other.type, values=nothing)


class Collector:
    """Takes the batches of `readable` columns, in order, and holds little more than `size` rows of them."""

    def __init__(self, columns: Sequence[tuple[str, str]], size: int | None, seed: int = 0) -> None:
        self.rows = 0
        self._columns = [_Column(name, type) for name, type in columns]
        self._size, self._random = size, np.random.default_rng(seed)
        self._draws, self._limit = [np.empty(0)], 1.0

    def add(self, batch: pa.RecordBatch) -> None:
        # Each row gets a draw and the lowest stay, so the sample does not depend on how the rows are batched.
        draws = self._random.random(len(batch))
        kept = np.flatnonzero(draws < self._limit)
        for column, array in zip(self._columns, batch.columns, strict=False):
            column.add(array, kept if len(kept) < len(batch) else None)
        self.rows += len(batch)
        self._draws.append(draws[kept])
        if self._size and sum(map(len, self._draws)) > 2 * self._size:
            self._trim()

    def start_at(self, row: int, total: int) -> None:
        """Take a share of a table's `total` rows, from this one on. Only those that may be in its sample are kept."""
        self._random.bit_generator.advance(row)  # type: ignore[attr-defined]
        if self._size:
            self._limit = (2 * self._size + 100) / max(total, 1)

    def merge(self, later: Collector) -> None:
        """Go on with what another has taken of the next rows."""
        self.rows += later.rows
        self._draws += later._draws
        for column, other in zip(self._columns, later._columns, strict=True):
            column.pieces += other.pieces
            column.count, column.total = column.count + other.count, column.total + other.total
            column.low, column.high = min(column.low, other.low), max(column.high, other.high)

    def _trim(self) -> None:
        draws = np.concatenate(self._draws)
        if self._size and len(draws) > self._size:
            self._limit = np.partition(draws, self._size)[self._size]
            kept = draws < self._limit
            self._draws = [draws[kept]]
            for column in self._columns:
                column.pieces = [np.concatenate(column.pieces)[kept]]

    def samples(self) -> list[Sample]:
        self._trim()
        return [column.sample(self.rows) for column in self._columns]


class _Column:
    def __init__(self, name: str, type: str) -> None:
        self.name, self.type, self.kind = name, type, kind_of(type)
        self.pieces: list[NDArray[Any]] = [np.empty(0, object if self.kind == "category" else float)]
        self.count, self.low, self.high, self.total = 0, math.inf, -math.inf, 0.0

    def add(self, array: pa.Array, kept: NDArray[np.intp] | None) -> None:
        if self.kind == "category":
            self.count += len(array) - array.null_count
            self.pieces.append(np.array((array if kept is None else taken(array, kept)).to_pylist(), object))
            return
        values = floats(array)
        finite = np.isfinite(values)
        if len(known := values if finite.all() else values[finite]):
            self.count += len(known)
            self.low, self.high = min(self.low, float(known.min())), max(self.high, float(known.max()))
            with np.errstate(all="ignore"):
                self.total += float(known.sum())
        self.pieces.append(
            np.where(finite, values, np.nan) if kept is None else np.where(finite[kept], values[kept], np.nan)
        )

    def sample(self, rows: int) -> Sample:
        measured = self.count and self.kind in ("number", "moment")
        low, high, mean = (self.low, self.high, finite(self.total / self.count)) if measured else (None, None, None)
        values = np.concatenate(self.pieces)
        sample = Sample(self.name, self.type, rows, rows - self.count, low, high, mean, values)
        return (
            replace(sample, values=values * 0, sketches=values[~np.isnan(values)]) if self.kind == "opaque" else sample
        )


def finite(value: float) -> float | None:
    """None for a statistic that overflowed or is undefined."""
    return float(value) if math.isfinite(value) else None
