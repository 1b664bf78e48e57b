"""Fitting's shared scans.

A fit that asks for a statistic not yet known is stopped. Once every fit at that depth has finished or asked, the
requests are answered together, and the stopped fits start again.
"""

import os
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import duckdb
import numpy as np
import pyarrow as pa

from fstore.api.columns import Aggregate, Counts, Rows
from fstore.api.errors import Error
from fstore.api.expression import Expression, joined
from fstore.api.functions import Floats, floats
from fstore.engine.collation import is_collated, is_sorted_by_language
from fstore.engine.database import batch_rows
from fstore.engine.scope import InputRows

T = TypeVar("T")
_COUNT = ("count(*)", ())
_MOST_ROUNDS = 8
"""A fit that makes a new Python function at each start never asks the same twice, so it is then answered at once."""
_COUNTED_TOGETHER = 16
"""GROUPING SETS gives a column for each set, so its cost grows with the square of their number."""
_LEAST_STACKED, _MOST_STACKED = 8, 1 << 20
"""With this many columns of text, and up to this many values, setting up each GROUPING SET costs more than its rows."""
_SORTED_TOGETHER = 1 << 25
"""How many values are held for sorting at once, unless one column has more."""


class Unanswered(BaseException):
    """Stops a fit until the next scan. It is no Exception, so that an operator's own handlers let it pass."""


@dataclass(frozen=True)
class Condition:
    """Which rows to learn from."""

    test: Expression | None = None
    spoken: str = ""


class Scans:
    """All the scans of one depth."""

    def __init__(self, input_rows: InputRows) -> None:
        self.input_rows = input_rows
        self.eager = True
        self._scans: dict[object, Scan] = {}

    def scan(self, condition: Condition, partition: tuple[Expression, ...] = ()) -> "Scan":
        key = (condition.test, partition)
        if key not in self._scans:
            self._scans[key] = Scan(self, condition, partition)
        return self._scans[key]

    def settle(self, fits: Sequence[Callable[[], T]]) -> list[T]:
        """Run the fits to their ends."""
        results: dict[int, T] = {}
        self.eager = False
        rounds = 0
        while len(results) < len(fits):
            rounds += 1
            self.eager |= rounds > _MOST_ROUNDS
            for index, fit in enumerate(fits):
                try:
                    if index not in results:
                        results[index] = fit()
                except Unanswered:
                    pass
            try:
                for scan in self._scans.values():
                    scan.answer()
            except (duckdb.Error, Error):
                self.eager = True  # go again one request at a time, so that the error names the call at fault
                for scan in self._scans.values():
                    scan.asked.clear()
        self.eager = True
        return [results[index] for index in range(len(fits))]


@dataclass
class Scan:
    """The requests over one set of rows. Each answer is a mapping from group to value; no partition is one group."""

    scans: Scans
    condition: Condition
    partition: tuple[Expression, ...]
    asked: dict[tuple[Any, ...], None] = field(default_factory=dict)
    answers: dict[tuple[Any, ...], dict[str, Any]] = field(default_factory=dict)

    def get(self, requests: Sequence[tuple[Any, ...]], group: str) -> list[Any]:
        try:
            return [self.answers[request].get(group) for request in requests]
        except KeyError:
            self.asked.update((request, None) for request in requests if request not in self.answers)
        if not self.scans.eager:
            raise Unanswered
        self.answer()
        return [self.answers[request].get(group) for request in requests]

    def groups(self, x: Expression) -> dict[str, list[Any]]:
        """The id and key of each group in which `x` has a value."""
        count, keys = (
            ("aggregate", "count({})", (x,)),
            [("aggregate", "any_value({})", (key,)) for key in self.partition],
        )
        self.get([count, *keys], "")
        return {id: [self.answers[key][id] for key in keys] for id, n in sorted(self.answers[count].items()) if n}

    def statement(self, columns: Mapping[str, Expression], query: str, also: Expression | None = None) -> str:
        input_rows, test = self.scans.input_rows, self.condition.test
        where = test if also is None else also if test is None else test & also
        return input_rows.scope.whole(f"WITH rows AS ({input_rows.select(columns, where)}) SELECT * FROM ({query})")

    @property
    def group_id(self) -> Expression:
        return joined("to_json(row(", self.partition, ", ", "))").cast("VARCHAR")

    def answer(self) -> None:
        asked, self.asked = self.asked, {}
        try:
            for kind, answer in (("aggregate", self._aggregate), ("counts", self._count), ("sorted", self._sort)):
                if requests := [request for request in asked if request[0] == kind]:
                    answer(requests)
        except duckdb.BinderException:
            self._check_condition()
            raise

    def _check_condition(self) -> None:
        try:
            if self.condition.test is not None:
                self.scans.input_rows.types([self.condition.test])
        except duckdb.BinderException as error:
            raise Error(
                f"{self.condition.spoken} cannot be evaluated on the rows that it learns from: "
                f"{str(error).splitlines()[0]} Carry the columns that it needs down to this call."
            ) from error

    def _keyed(self, values: Sequence[Expression]) -> tuple[dict[Expression, str], dict[str, Expression], str]:
        names = {value: f"c{index}" for index, value in enumerate(dict.fromkeys(values))}
        columns = {name: value for value, name in names.items()}
        return names, columns | ({"id": self.group_id} if self.partition else {}), "id" if self.partition else "''"

    def _aggregate(self, requests: list[tuple[Any, ...]]) -> None:
        names, columns, id = self._keyed([value for _, _, values in requests for value in values])
        items = ", ".join(template.format(*map(names.get, values)) for _, template, values in requests)
        query = f"SELECT {id}, {items} FROM rows" + (" GROUP BY id" if self.partition else "")
        database = self.scans.input_rows.scope.database
        with database.planning(len(requests)):
            found = database.rows(self.statement(columns, query))
        for index, request in enumerate(requests, 1):
            self.answers[request] = {row[0]: row[index] for row in found}

    def _size(self) -> int:
        if (count := ("aggregate", *_COUNT)) not in self.answers:
            self._aggregate([count])
        return int(sum(self.answers[count].values()))

    def _count(self, requests: list[tuple[Any, ...]]) -> None:
        texts = [request for request in requests if request[1].type == "VARCHAR"]
        if len(texts) >= _LEAST_STACKED and not self.partition and self._size() * len(texts) <= _MOST_STACKED:
            with suppress(duckdb.BinderException):  # as for two collations in one list
                self._count_stacked(texts)
        self._count_by_sets([request for request in requests if request not in self.answers])

    def _count_stacked(self, requests: list[tuple[Any, ...]]) -> None:
        """Count columns of text as one long column. That has one collation, so if any has its own, none is answered."""
        names, columns, _ = self._keyed([request[1] for request in requests])
        listed = ", ".join(columns)
        query = f"""
            SELECT place, value, count(*), bool_or(has_collation)
            FROM (
                SELECT unnest(range({len(columns)})) AS place, unnest([{listed}]) AS value,
                       {is_collated("whole")} OR {is_sorted_by_language("whole")} AS has_collation
                FROM (SELECT *, concat({listed}) AS whole FROM rows)
            )
            WHERE value IS NOT NULL GROUP BY place, value ORDER BY value"""
        found = self.scans.input_rows.scope.database.rows(self.statement(columns, query))
        if any(has_collation for *_, has_collation in found):
            return
        counted = [Counts([], [], []) for _ in columns]
        for place, value, count, _ in found:
            counted[place].counts.append(count)
            counted[place].values.append(value)
            counted[place].labels.append(value)
        answers = {value: {"": counts} if counts.values else {} for value, counts in zip(names, counted, strict=True)}
        self.answers.update((request, answers[request[1]]) for request in requests)

    def _count_by_sets(self, requests: list[tuple[Any, ...]]) -> None:
        for start in range(0, len(requests), _COUNTED_TOGETHER):
            some = requests[start : start + _COUNTED_TOGETHER]
            names, columns, id = self._keyed([request[1] for request in some])
            counted = list(names.values())
            sets = ", ".join(f"({name}, id)" if self.partition else f"({name})" for name in counted)
            which = " ".join(f"WHEN {name} IS NOT NULL THEN {index}" for index, name in enumerate(counted))
            lists = ", ".join(f"{name}, {name}::VARCHAR" for name in counted)
            query = f"SELECT CASE {which} END, {id}, count(*), {lists} FROM rows GROUP BY GROUPING SETS ({sets})"
            if (limit := max(request[2] for request in some)) < sys.maxsize:
                query += f" QUALIFY row_number() OVER (PARTITION BY CASE {which} END, {id}) <= {limit}"
            query += f" ORDER BY {', '.join(counted)}"
            answers: list[dict[str, Counts]] = [{} for _ in counted]
            for row in self.scans.input_rows.scope.database.rows(self.statement(columns, query)):
                if (index := row[0]) is not None:
                    counts = answers[index].get(row[1]) or answers[index].setdefault(row[1], Counts([], [], []))
                    counts.counts.append(row[2])
                    counts.values.append(row[3 + 2 * index])
                    counts.labels.append(row[4 + 2 * index])
            self.answers.update((request, answers[counted.index(names[request[1]])]) for request in some)

    def _sort(self, requests: list[tuple[Any, ...]]) -> None:
        self.answers.update((request, {}) for request in requests)
        try:
            for value, group, numbers in self._columns(list(dict.fromkeys(request[1] for request in requests))):
                if len(ascending := numbers[: np.searchsorted(numbers, np.nan)]):
                    for request in (request for request in requests if request[1] == value):
                        self.answers[request][group] = request[2](ascending, *request[3])
        except BaseException:
            for request in requests:
                del self.answers[request]
            raise

    def _columns(self, values: list[Expression]) -> Iterator[tuple[Expression, str, Floats]]:
        """Each expression's sorted values in each group, ending in NaN for what is missing."""
        database, size = self.scans.input_rows.scope.database, self._size()
        step = max(1, _SORTED_TOGETHER // max(1, size))
        for some in (values[start : start + step] for start in range(0, len(values), step)):
            names, columns, _ = self._keyed(some)
            if self.partition:
                query = f"SELECT id, {', '.join(f'list({name})' for name in names.values())} FROM rows GROUP BY id"
                ids, *lists = database.arrow(self.statement(columns, query)).columns
                for value, column in zip(some, lists, strict=True):
                    yield from (
                        (value, id.as_py(), np.sort(floats(found.values)))
                        for id, found in zip(ids, column, strict=True)
                    )
                continue
            held, filled = np.empty((len(some), size)), 0
            for batch in database.batches(self.statement(columns, "FROM rows")):
                if filled + len(batch) > held.shape[1]:  # a random sample can grow between two scans
                    held = np.hstack([held, np.empty((len(some), filled + len(batch)))])
                for row, column in zip(held, batch.columns, strict=True):
                    row[filled : filled + len(batch)] = floats(column)
                filled += len(batch)
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(np.ndarray.sort, held[:, :filled]))
            yield from ((value, "", row[:filled]) for value, row in zip(some, held, strict=True))
            del held


class LearningRows(Rows):
    def __init__(self, scan: Scan, group: str = "", may_be_empty: bool = False) -> None:
        self._scan, self._group, self._may_be_empty = scan, group, may_be_empty
        self._database = scan.scans.input_rows.scope.database

    def aggregates(self, wanted: Sequence[Aggregate]) -> list[Any]:
        requests = [("aggregate", template, tuple(values)) for template, values in (_COUNT, *wanted)]
        count, *answers = self._scan.get(requests, self._group)
        if not count and not self._may_be_empty:
            spoken = self._scan.condition.spoken
            cause = (
                f"none passes {spoken}. Check the condition" if spoken else "none reaches it. Check the table and WHERE"
            )
            raise Error(f"has no rows to learn from: {cause}.")
        return answers

    def counts(self, x: Expression, limit: int | None = None) -> Counts:
        [counts] = self._scan.get([("counts", x, limit or sys.maxsize)], self._group)
        if counts is None:
            self.aggregates([])
        return counts or Counts([], [], [])

    def reduce_sorted(self, x: Expression, function: Callable[..., T], *arguments: Hashable) -> T:
        [result] = self._scan.get([("sorted", x, function, arguments)], self._group)
        self.aggregates([])
        return result  # type: ignore[no-any-return]

    def where(self, condition: Expression) -> Rows:
        known = self._scan.condition
        narrower = Condition(condition if known.test is None else known.test & condition, known.spoken)
        return LearningRows(self._scan.scans.scan(narrower, self._scan.partition), self._group, may_be_empty=True)

    @property
    def count(self) -> int:
        return int(self.aggregates([_COUNT])[0] or 0)

    def stream(self, columns: Mapping[str, Expression], query: str = "FROM rows") -> Iterator[pa.RecordBatch]:
        return self._database.batches(self._statement(columns, query), batch_rows(len(columns)))

    def query(self, columns: Mapping[str, Expression], query: str = "FROM rows") -> pa.Table:
        return self._database.arrow(self._statement(columns, query))

    def _statement(self, columns: Mapping[str, Expression], query: str) -> str:
        self.aggregates([])
        return self._scan.statement(
            columns, query, self._scan.group_id.eq(self._group) if self._scan.partition else None
        )
