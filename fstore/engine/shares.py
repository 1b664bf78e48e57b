"""Statistics of rows that workers share: each works on its own, and the results are merged here."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import pyarrow as pa

from fstore.api import types

T = TypeVar("T")

_CALL = re.compile(r"(\w+)\((?:\*|\{\}(?:, \{\})*)\)")
_MERGED_BY = {"count": "sum", "count_if": "sum"} | {
    name: name for name in ("sum", "min", "max", "any_value", "bool_or", "bool_and")
}
_MOMENTS = (
    "avg",
    "var_pop",
    "var_samp",
    "stddev_pop",
    "stddev_samp",
    "skewness",
    "kurtosis",
    "covar_pop",
    "covar_samp",
    "corr",
)
"""DuckDB merges its own states of these."""


class Shares(ABC):
    """Some rows, divided among workers. A query reads one share as the table `rows`."""

    @abstractmethod
    def gathered(self, query: str) -> str:
        """Text that can follow FROM: what the query gives for all the shares, in their order."""

    @abstractmethod
    def reduced(self, query: str, function: Callable[[pa.Table], T]) -> list[T]:
        """What a function makes of the query's rows, on the worker of each share."""

    @abstractmethod
    def streamed(self, query: str, function: Callable[..., T], *arguments: Iterable[object]) -> list[T]:
        """Like `reduced`, but the function takes the rows' batches, and then its share's own of each argument."""

    @abstractmethod
    def shuffled(self, key: str) -> "Shares":
        """The same rows, divided so that those with one value of a column are in one share."""

    @abstractmethod
    def numbered(self, name: str, starts: Iterable[int]) -> "Shares":
        """The same rows with a further column, which counts on from each share's start."""


def can_merge(template: str, argument_types: Sequence[str | None]) -> bool:
    """The least and the greatest text are left out, since a collation would not come back from the workers."""
    name = call[1] if (call := _CALL.fullmatch(template)) else None
    kinds = [kind or "" for kind in argument_types]
    if name in _MOMENTS:
        return all(types.is_numeric(kind) and "HUGEINT" not in kind for kind in kinds)
    is_plain = all(types.is_numeric(kind) or types.is_moment(kind) or kind == "BOOLEAN" for kind in kinds)
    return name in _MERGED_BY and (is_plain or name in ("count", "any_value"))


def merged(calls: Sequence[str], key: str, shares: Shares, no_rows: str) -> str:
    """A SELECT of `id`, which is the SQL `key`, and each of the aggregates. `no_rows` is an empty table like `rows`."""
    parts, merges = [], []
    for at, call in enumerate(calls):
        name = call.partition("(")[0]
        parts.append(f"{call}{' EXPORT_STATE' if name in _MOMENTS else ''} AS a{at}")
        merges.append(f"finalize(combine_aggr(a{at}))" if name in _MOMENTS else f"{_MERGED_BY[name]}(a{at})")
    select, group = f"SELECT {key} AS id, {', '.join(parts)} FROM", " GROUP BY id" if key == "id" else ""
    # A state comes back as a plain struct, and gets its type again from the empty table.
    every = f"({select} {no_rows}{group} LIMIT 0) UNION ALL FROM {shares.gathered(f'{select} rows{group}')}"
    return f"SELECT id, {', '.join(merges)} FROM ({every}) GROUP BY id"
