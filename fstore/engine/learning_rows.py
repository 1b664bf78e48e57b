"""The rows as an operator's `fit` sees them: each question becomes a request to a shared scan."""

import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import pyarrow as pa

from fstore.api.columns import AggregateTemplate, Counts, Rows
from fstore.api.errors import Error
from fstore.api.expression import Expression
from fstore.api.per_group import GroupsDiffer
from fstore.engine.batches import GroupNumbers, value_of
from fstore.engine.database import batch_rows
from fstore.engine.scans import Condition, Scan
from fstore.engine.scans.requests import ROW_COUNT, AggregateRequest, CountsRequest, SortedRequest

T = TypeVar("T")


class LearningRows(Rows):
    def __init__(self, scan: Scan, batch: GroupNumbers = 0, may_be_empty: bool = False) -> None:
        self._scan, self._batch, self._may_be_empty = scan, batch, may_be_empty
        self._database = scan.database

    def aggregates(self, wanted: Sequence[AggregateTemplate]) -> list[Any]:
        requests = [AggregateRequest(template, tuple(values)) for template, values in (ROW_COUNT, *wanted)]
        counts, *answers = self._scan.get(requests)
        if not self._scan.partition and not counts[0] and not self._may_be_empty:  # a group has rows
            spoken = self._scan.condition.spoken
            cause = (
                f"none passes {spoken}. Check the condition" if spoken else "none reaches it. Check the table and WHERE"
            )
            raise Error(f"has no rows to learn from: {cause}.")
        return [value_of(answer, self._batch) for answer in answers]

    def counts(self, x: Expression, limit: int | None = None) -> Counts:
        [answer] = self._scan.get([CountsRequest(x, limit or sys.maxsize)])
        if (counts := value_of(answer, self._batch)) is None:
            self.aggregates([])
        return counts or Counts([], [], [])

    def reduce_sorted(self, x: Expression, function: Callable[..., T], *arguments: Hashable) -> T:
        [answer] = self._scan.get([SortedRequest(x, function, arguments)])
        self.aggregates([])
        return value_of(answer, self._batch)  # type: ignore[no-any-return]

    def where(self, condition: Expression) -> Rows:
        known = self._scan.condition
        narrower = Condition(condition if known.test is None else known.test & condition, known.spoken)
        scan = self._scan.scans.scan(narrower, self._scan.partition, self._scan.whole or self._scan)
        return LearningRows(scan, self._batch, may_be_empty=True)

    @property
    def count(self) -> int:
        return int(self.aggregates([ROW_COUNT])[0] or 0)

    def stream(self, columns: Mapping[str, Expression], query: str = "FROM rows") -> Iterator[pa.RecordBatch]:
        return self._database.batches(self._statement(columns, query), batch_rows(len(columns)))

    def by_share(self, columns: Mapping[str, Expression], function: Callable[[Iterator[pa.RecordBatch]], T]) -> list[T]:
        self.aggregates([])
        shares = None if self._scan.partition else self._scan.shares(columns)
        return shares.streamed("FROM rows", function) if shares else super().by_share(columns, function)

    def query(self, columns: Mapping[str, Expression], query: str = "FROM rows") -> pa.Table:
        return self._database.arrow(self._statement(columns, query))

    def _statement(self, columns: Mapping[str, Expression], query: str) -> str:
        self.aggregates([])
        if not isinstance(self._batch, int):
            raise GroupsDiffer(self._batch)
        scan = self._scan
        return scan.statement(columns, query, scan.group_id.eq(scan.ids[self._batch]) if scan.partition else None)
