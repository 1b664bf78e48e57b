"""What an operator learns from: columns of the rows that reach it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fstore.api.call import Input
from fstore.api.errors import Error, NoValuesError
from fstore.api.expression import Expression, joined
from fstore.api.functions import Floats, as_matrix, stacked, unguarded
from fstore.api.per_group import PerGroup
from fstore.api.scatter import Scatter, of_whole_rows, together, within_classes

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])

_ROUNDING = 1e-5
"""The share by which rounding can move the mean of 100 billion values."""

AggregateTemplate = tuple[str, Sequence[Expression]]
"""An SQL aggregate and what fills its braces: `("corr({}, {})", [x, y])`."""


@dataclass(frozen=True)
class Counts:
    """A column's distinct values in ascending order, missing ones left out."""

    values: list[Any]
    labels: list[str]
    """Each value as DuckDB spells it."""
    counts: list[int]


class Rows(ABC):
    """The rows that a call learns from.

    `aggregates`, `counts` and `reduce_sorted` share their scans with the other calls of the query. To do so the
    engine may stop `fit` at such a request and start it again with the answer, so make them before heavy work.
    It knows a request by its expressions, so one that may run Python, such as a large `position`, goes to `query`.
    """

    @abstractmethod
    def aggregates(self, wanted: Sequence[AggregateTemplate]) -> list[Any]:
        """Compute SQL aggregates."""

    @abstractmethod
    def counts(self, x: Expression, limit: int | None = None) -> Counts:
        """Count each distinct value. If there are more than `limit`, the answer may stop at any that many."""

    @abstractmethod
    def reduce_sorted(self, x: Expression, function: Callable[..., T], *arguments: Hashable) -> T:
        """Return `function(values, *arguments)` of a number's sorted values. Pass a module's function, no lambda."""

    @abstractmethod
    def where(self, condition: Expression) -> Rows:
        """Those of the rows that meet a condition. There may be none."""

    @abstractmethod
    def stream(self, columns: Mapping[str, Expression], query: str = "FROM rows") -> Iterator[pa.RecordBatch]:
        """Run a query over the table `rows`, made of `columns`. Ask for nothing else until it is read to the end."""

    @abstractmethod
    def query(self, columns: Mapping[str, Expression], query: str = "FROM rows") -> pa.Table:
        """Like `stream`, with the result whole."""

    def by_share(self, columns: Mapping[str, Expression], function: Callable[[Iterator[pa.RecordBatch]], T]) -> list[T]:
        """What a function makes of the `stream` of each share of the rows. Only a cluster has more than one share."""
        return [function(self.stream(columns))]

    @property
    def count(self) -> int:
        return int(self.aggregates([("count(*)", ())])[0])

    def sample(self, columns: Mapping[str, Expression], size: int | None, seed: int = 0) -> pa.Table:
        """A seeded sample of at most `size` rows, in their order. None takes them all."""
        if size is None or (count := self.count) <= size:
            return self.query(columns)
        chosen = np.sort(np.random.default_rng(seed).choice(count, size, replace=False))
        kept, start = [], 0
        for batch in self.stream(columns):
            low, high = np.searchsorted(chosen, [start, start + len(batch)])
            kept.append(batch.take(chosen[low:high] - start))
            start += len(batch)
        return pa.Table.from_batches(kept)


class Column:
    """An operator's input in `fit`. Statistics ignore missing values, and raise `NoValuesError` if all are."""

    def __init__(self, value: Input, rows: Rows) -> None:
        self.value = value
        self.rows = rows
        self.name = value.name
        self.type = value.type
        self.call = value.call
        self._known: dict[str, Any] = {}
        """By template, the aggregates that it has had. A fit for each of many groups asks the same again and again."""

    def derive(self, value: Expression) -> Column:
        """Another expression over the same rows, such as a `target`. Its type defaults to this column's."""
        if not isinstance(value, Input):
            value = Input(value, self.name, self.call)
            value.type = value.type or self.type
        return Column(value, self.rows)

    def aggregate(self, template: str, *also: str) -> Any:
        """An SQL aggregate of the column, such as `"skewness({})"`. Those in `also` join its scan, for later."""
        if template not in self._known:
            templates = (template, *also)
            answers = self.rows.aggregates([(text, (self.value,)) for text in templates])
            self._known.update(zip(templates, answers, strict=True))
        if (value := self._known[template]) is None:
            raise self.no_values()
        if value in (math.inf, -math.inf):
            raise Error(
                f"cannot learn from {self.name}: its values are so large that a sum overflows. Take a logarithm."
            )
        return value

    def no_values(self) -> NoValuesError:
        return NoValuesError(f"has nothing to learn from: every value of {self.name} is missing. Leave the column out.")

    @property
    def count(self) -> int:
        """How many values are not missing."""
        return int(self.aggregate("count({})"))

    @property
    def mean(self) -> float:
        """A sum can miss a constant by its last bits, so the mean of a constant column is that constant."""
        if "min({})" not in self._known:  # the extremes slow a scan by a third, and one value mostly tells
            mean, one = _float(self.aggregate("avg({})", "any_value({})")), _float(self.aggregate("any_value({})"))
            if not 0 < abs(mean - one) <= _ROUNDING * abs(one):
                return mean
        mean = _float(self.aggregate("avg({})"))
        return _float(self.min) if self.is_constant else mean

    @property
    def std(self) -> float:
        """The population standard deviation."""
        return _float(self.aggregate("stddev_pop({})", "avg({})", "min({})", "max({})"))

    @property
    def min(self) -> Any:
        return self.aggregate("min({})", "max({})")

    @property
    def max(self) -> Any:
        return self.aggregate("max({})", "min({})")

    @property
    def is_constant(self) -> bool:
        return bool(self.min == self.max)

    @property
    def counts(self) -> Counts:
        return self.rows.counts(self.value)

    def quantiles(self, shares: Sequence[float], method: str = "linear") -> list[float]:
        """Exact quantiles, by one of NumPy's methods."""
        return self.reduce_sorted(quantiles, tuple(shares), method)

    def reduce_sorted(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """Return `function(values, *arguments)` of the sorted values. They are in memory only while it runs."""
        result = self.rows.reduce_sorted(self.value.cast("DOUBLE"), function, *arguments)
        if result is None:
            raise self.no_values()
        return result


class Columns:
    """The inputs of a many-column operator in `fit`."""

    def __init__(self, values: Sequence[Input], rows: Rows) -> None:
        self.values = list(values)
        self.rows = rows
        self.names = [value.name for value in values]
        self.call = values[0].call

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Column]:
        return (Column(value, self.rows) for value in self.values)

    def complete(self, *also: Expression) -> Columns:
        """The same columns over the rows where none of them, nor of `also`, is missing. Says how many it left out."""
        whole = joined("", (x.is_not_null() for x in (*self.values, *also)), " AND ", "", "BOOLEAN")
        total, kept = self.rows.aggregates([("count(*)", ()), ("count_if({})", (whole,))])
        self._account(total, kept)
        return self if kept == total else Columns(self.values, self.rows.where(whole))

    def scatter(self, factored: bool = False) -> Scatter:
        """That of the `complete()` rows as one class, in one scan. If `factored`, it is R'R of the matrix R."""
        gather = partial(of_whole_rows, width=len(self), factored=factored)
        found = together(self.rows.by_share(self._unguarded(), gather), factored)
        kept = int(found.sizes[0])
        self._account(kept + found.left_out, kept)
        return found

    def scatter_within(self, code: Expression, classes: int) -> Scatter:
        """That of rows with no missing value, within classes that `code` numbers from 0."""
        gather = partial(within_classes, width=len(self), classes=classes)
        return together(self.rows.by_share(self._named() | {"code": code.cast("DOUBLE")}, gather))

    def summed(self, function: Callable[[Floats], Floats]) -> Floats:
        """The sum of a function of each of `batches()`. It may be run on another machine."""
        return np.asarray(sum(self.rows.by_share(self._named(), partial(_summed, function))))

    def _account(self, total: int, kept: int) -> None:
        if not kept:
            raise Error(f"has no rows to learn from: each of the {total:,} has a missing input. Impute them first.")
        if kept < total:
            self.call.notice(f"left {total - kept:,} of {total:,} rows out of the fit, for a missing input.")

    def batches(self) -> Iterator[Floats]:
        """Stream the rows as matrices, with NaN for what is missing."""
        return (as_matrix(batch) for batch in self.rows.stream(self._named()))

    def sample(self, size: int | None, seed: int = 0, *beside: Expression) -> tuple[Floats, list[NDArray[Any]]]:
        """A seeded sample of the rows as a matrix, and the values of `beside` (a target, say) on the same rows."""
        extra = {f"b{index}": value for index, value in enumerate(beside)}
        table = self.rows.sample(self._unguarded() | extra, size, seed)
        columns = [column.combine_chunks() for column in table.columns]
        inputs = pa.record_batch(columns[: len(self)], table.column_names[: len(self)])
        return stacked(inputs)[0].T, [c.to_numpy(zero_copy_only=False) for c in columns[len(self) :]]

    def _named(self) -> dict[str, Expression]:
        return {f"x{index}": value.cast("DOUBLE") for index, value in enumerate(self.values)}

    def _unguarded(self) -> dict[str, Expression]:
        return {name: unguarded(value) for name, value in self._named().items()}


def _summed(function: Callable[[Floats], Floats], batches: Iterator[pa.RecordBatch]) -> Floats:
    return np.asarray(sum(function(as_matrix(batch)) for batch in batches))


def _float(value: Any) -> float:
    return cast(float, value) if isinstance(value, PerGroup) else float(value)


def reads_by_rank(function: F) -> F:
    """Mark a function for `reduce_sorted` that reads only a few of the values, so that the rest need not be sorted.

    It may take their `len`, index them by integers or arrays of integers, and pass them to a NumPy function, which has
    them all sorted. It may be run again, and on another thread or machine, so it must have no side effects.
    """
    vars(function)["reads_by_rank"] = True
    return function


@reads_by_rank
def quantiles(ascending: Floats, shares: Sequence[float], method: str = "linear") -> list[float]:
    """`numpy.quantile` of values that are already sorted. The two usual methods just index them."""
    last = len(ascending) - 1
    if method == "linear":
        at = np.asarray(shares) * last
        low, high = ascending[np.floor(at).astype(int)], ascending[np.ceil(at).astype(int)]
        return list(map(float, low + (high - low) * (at % 1)))
    if method == "averaged_inverted_cdf":
        at = np.round(np.asarray(shares) * len(ascending), 7)  # 0.3 * 10 is on a step, whatever binary makes of it
        low, high = (ascending[np.clip(index, 0, last).astype(int)] for index in (np.ceil(at) - 1, np.floor(at)))
        return list(map(float, low + (high - low) / 2))
    return list(map(float, np.quantile(ascending, shares, method=method)))  # type: ignore[call-overload]
