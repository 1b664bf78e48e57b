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
from typing import Any, NamedTuple, TypeVar

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fstore.api import types
from fstore.api.collation import one_spelling
from fstore.api.columns import Counts
from fstore.api.errors import Error
from fstore.api.expression import Expression, joined
from fstore.api.functions import Floats, floats
from fstore.engine.collation import collated_columns, is_collated, is_sorted_by_language
from fstore.engine.ranks import reduced_by_rank
from fstore.engine.scope import InputRows
from fstore.engine.shares import Shares, can_merge, merged
from fstore.engine.sorting import Reducer, sort_for
from fstore.engine.stacked import LEAST_COLUMNS, Stacker
from fstore.state.catalog.groups import Values, unpacked

T = TypeVar("T")
ROW_COUNT = ("count(*)", ())
_MOST_ROUNDS = 8
"""A fit that makes a new Python function at each start never asks the same twice, so it is then answered at once."""
_COUNTED_TOGETHER = 16
"""GROUPING SETS gives a column for each set, so its cost grows with the square of their number."""
_LEAST_STACKED, _MOST_STACKED = 8, 1 << 20
"""With this many columns of text, and up to this many values, setting up each GROUPING SET costs more than its rows."""
_SORTED_TOGETHER = 1 << 25
"""How many values are held for sorting at once, unless one column has more."""
_SORTED_ON_A_WORKER = 6
"""So many columns of a share, at once."""


class Unanswered(BaseException):
    """Stops a fit until the next scan. It is no Exception, so that an operator's own handlers let it pass."""


class AggregateRequest(NamedTuple):
    template: str
    values: tuple[Expression, ...]
    """What fills its braces."""


class CountsRequest(NamedTuple):
    value: Expression
    limit: int


class SortedRequest(NamedTuple):
    value: Expression
    function: Callable[..., Any]
    """Takes the value's numbers in ascending order, and then the arguments."""
    arguments: tuple[Hashable, ...]


ScanRequest = AggregateRequest | CountsRequest | SortedRequest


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

    def scan(self, condition: Condition, partition: tuple[Expression, ...] = (), whole: "Scan | None" = None) -> "Scan":
        key = (condition.test, partition, whole if partition else None)
        if key not in self._scans:
            self._scans[key] = Scan(self, condition, partition, whole)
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


@dataclass(eq=False)
class Scan:
    """The requests over one set of rows. Each answer has a value for each group; no partition is one group."""

    scans: Scans
    condition: Condition
    partition: tuple[Expression, ...]
    whole: "Scan | None" = None
    """If these rows are some of another scan's, that scan. The groups are numbered as they are there."""
    asked: dict[ScanRequest, None] = field(default_factory=dict)
    answers: dict[ScanRequest, Values] = field(default_factory=dict)
    _ids: list[str] | None = None

    @property
    def ids(self) -> list[str]:
        """Each group's `group_id`, in ascending order, as the first aggregates found them."""
        if not self.partition:
            return [""]
        return self.whole.ids if self.whole else self._ids or []

    def get(self, requests: Sequence[ScanRequest]) -> list[Values]:
        try:
            return [self.answers[request] for request in requests]
        except KeyError:
            self.asked.update((request, None) for request in requests if request not in self.answers)
        if not self.scans.eager:
            raise Unanswered
        self.answer()
        return [self.answers[request] for request in requests]

    def groups(self, x: Expression) -> tuple[NDArray[np.intp], list[Values]]:
        """The numbers of the groups in which `x` has a value, and a column of all groups' keys for each expression."""
        shared = {key: one_spelling(key) for key in self.partition if key.type == "VARCHAR" and self.partition[1:]}
        values = [*self.partition, *shared.values()]
        requests = [AggregateRequest("any_value({})", (value,)) for value in values]
        counts, *answers = self.get([AggregateRequest("count({})", (x,)), *requests])
        found = dict(zip(values, answers, strict=True))
        for key, spelt in shared.items():  # under a collation, groups that share a key may each spell it otherwise
            chosen = dict(zip(found[spelt], found[key], strict=True))
            found[key] = [chosen[text] for text in found[spelt]]
        return np.flatnonzero(counts), [found[key] for key in self.partition]

    def statement(self, columns: Mapping[str, Expression], query: str, also: Expression | None = None) -> str:
        input_rows, test = self.scans.input_rows, self.condition.test
        where = test if also is None else also if test is None else test & also
        return input_rows.scope.whole(f"WITH rows AS ({input_rows.select(columns, where)}) SELECT * FROM ({query})")

    def _shares(self, columns: Mapping[str, Expression]) -> Shares | None:
        input_rows = self.scans.input_rows
        if (divide := input_rows.scope.divide) is None:
            return None
        return divide(input_rows.scope.closed(input_rows.select(columns, self.condition.test)))

    @property
    def group_id(self) -> Expression:
        keys = (one_spelling(key) if key.type == "VARCHAR" else key for key in self.partition)
        return joined("to_json(row(", keys, ", ", "))").cast("VARCHAR")

    def answer(self) -> None:
        asked, self.asked = self.asked, {}
        try:
            if aggregates := [request for request in asked if isinstance(request, AggregateRequest)]:
                self._aggregate(aggregates)
            if counts := [request for request in asked if isinstance(request, CountsRequest)]:
                self._count(counts)
            if sorts := [request for request in asked if isinstance(request, SortedRequest)]:
                self._sort(sorts)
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

    def _in_order(self, by_id: Mapping[str, Any]) -> Values:
        return [by_id.get(id) for id in self.ids]

    def _aggregate(self, requests: list[AggregateRequest]) -> None:
        if self.scans.input_rows.scope.divide:
            mergeable = [one for one in requests if can_merge(one.template, [x.type for x in one.values])]
            self._aggregate_on_workers(mergeable)
            requests = [request for request in requests if request not in self.answers]
        if len(requests) >= LEAST_COLUMNS and not self.partition:
            with suppress(duckdb.BinderException):  # as for a function that needs a constant
                self._aggregate_stacked(requests)
        if left := [request for request in requests if request not in self.answers]:
            self._aggregate_side_by_side(left)

    def _aggregate_on_workers(self, requests: list[AggregateRequest]) -> None:
        names, columns, id = self._keyed([value for _, values in requests for value in values])
        if not requests or not (shares := self._shares(columns)):
            return
        scope = self.scans.input_rows.scope
        calls = [template.format(*map(names.get, values)) for template, values in requests]
        query = merged(calls, id, shares, f"({scope.without_rows(self.scans.input_rows.select(columns))})")
        if self.partition:
            answers = self._of_groups(f"FROM ({query}) ORDER BY encode(id)")
        else:
            answers = [[value] for value in scope.database.rows(query)[0][1:]]
        self.answers.update(zip(requests, answers, strict=True))

    def _aggregate_stacked(self, requests: list[AggregateRequest]) -> None:
        input_rows = self.scans.input_rows
        if input_rows.stackers is None:
            return
        wanted: dict[Expression, list[str]] = {}
        for template, values in requests:
            if len(values) == 1:
                wanted.setdefault(values[0], []).append(template)
        which_rows = input_rows.inner(["1"]), self.condition.test
        stacker = input_rows.stackers.setdefault(which_rows, Stacker(input_rows.scope.database))
        found = stacker.aggregates(wanted, self._first_rows)
        self.answers.update((AggregateRequest(*request), [answer]) for request, answer in found.items())

    def _in_memory(self, values: Sequence[Expression]) -> list[pa.ChunkedArray] | None:
        return self.scans.input_rows.in_memory(values) if self.condition.test is None else None

    def _first_rows(self, values: Sequence[Expression], limit: int) -> pa.Table:
        columns = {f"c{at}": value for at, value in enumerate(values)}
        if arrays := self._in_memory(values):
            return pa.Table.from_arrays(arrays, list(columns)).slice(0, limit)
        database = self.scans.input_rows.scope.database
        with database.planning(len(columns)):
            return database.arrow(self.statement(columns, f"FROM rows LIMIT {limit}"))

    def _aggregate_side_by_side(self, requests: list[AggregateRequest]) -> None:
        names, columns, _ = self._keyed([value for _, values in requests for value in values])
        items = ", ".join(template.format(*map(names.get, values)) for template, values in requests)
        database = self.scans.input_rows.scope.database
        with database.planning(len(requests)):
            if self.partition:
                answers = self._by_group(columns, items)
            else:
                [row] = database.rows(self.statement(columns, f"SELECT '', {items} FROM rows"))
                answers = [[value] for value in row[1:]]
        self.answers.update(zip(requests, answers, strict=True))

    def _by_group(self, columns: dict[str, Expression], items: str) -> list[Values]:
        query = f"SELECT id, {items} FROM rows GROUP BY id"
        if all(types.is_integer(key.type or "") or key.type == "BOOLEAN" for key in self.partition):
            # Such keys are equal just when their texts are, so the text is made once for each group.
            keys = {f"k{at}": key for at, key in enumerate(self.partition)}
            columns = {name: value for name, value in columns.items() if name != "id"} | keys
            listed = ", ".join(keys)
            query = f"SELECT to_json(row({listed}))::VARCHAR AS id, {items} FROM rows GROUP BY {listed}"
        return self._of_groups(self.statement(columns, f"FROM ({query}) ORDER BY encode(id)"))

    def _of_groups(self, statement: str) -> list[Values]:
        found, *answers = self.scans.input_rows.scope.database.columns(statement)
        ids = unpacked(found)
        if self._ids is None:
            self._ids = ids
        if ids == self.ids:
            return answers
        return [self._in_order(dict(zip(ids, unpacked(answer), strict=True))) for answer in answers]

    def _size(self) -> int:
        if (count := AggregateRequest(*ROW_COUNT)) not in self.answers:
            self._aggregate([count])
        return sum(filter(None, unpacked(self.answers[count])))

    def _count(self, requests: list[CountsRequest]) -> None:
        texts = [request for request in requests if request.value.type == "VARCHAR"]
        if len(texts) >= _LEAST_STACKED and not self.partition and self._size() * len(texts) <= _MOST_STACKED:
            with suppress(duckdb.BinderException):  # as for two collations in one list
                self._count_texts(texts)
        self._count_by_sets([request for request in requests if request not in self.answers])

    def _count_texts(self, requests: list[CountsRequest]) -> None:
        arrays = self._in_memory([request.value for request in requests])
        if not arrays or "default_collation" in self.scans.input_rows.scope.database.changed_settings:
            self._count_stacked(requests)
            return
        for request, array in zip(requests, arrays, strict=True):
            texts, counts = (field.to_pylist() for field in array.drop_null().value_counts().flatten())
            found = dict(sorted(zip(texts, counts, strict=True)))  # code points sort as UTF-8's bytes do
            self.answers[request] = [Counts(list(found), list(found), list(found.values())) if found else None]

    def _count_stacked(self, requests: list[CountsRequest]) -> None:
        """Count columns of text as one long column. That has one collation, so if any has its own, none is answered."""
        names, columns, _ = self._keyed([request.value for request in requests])
        listed = ", ".join(columns)
        query = f"""
            SELECT place, value, count(*), bool_or(has_collation)
            FROM (
                SELECT unnest(range({len(columns)})) AS place, unnest([{listed}]) AS value, has_collation
                FROM (
                    SELECT *, {is_collated("whole")} OR {is_sorted_by_language("whole")} AS has_collation
                    FROM (SELECT *, concat({listed}) AS whole FROM rows)
                )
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
        answers = {value: [counts if counts.values else None] for value, counts in zip(names, counted, strict=True)}
        self.answers.update((request, answers[request.value]) for request in requests)

    def _count_by_sets(self, requests: list[CountsRequest]) -> None:
        for start in range(0, len(requests), _COUNTED_TOGETHER):
            some = requests[start : start + _COUNTED_TOGETHER]
            names, columns, id = self._keyed([request.value for request in some])
            counted = list(names.values())
            sets = ", ".join(f"({name}, id)" if self.partition else f"({name})" for name in counted)
            which = " ".join(f"WHEN {name} IS NOT NULL THEN {index}" for index, name in enumerate(counted))
            lists = ", ".join(f"{name}, {name}::VARCHAR" for name in counted)
            by_share = self._counted_on_workers(columns, sets)
            rows, total = (by_share, "sum(n)::BIGINT") if by_share else ("rows", "count(*)")
            query = f"SELECT CASE {which} END, {id}, {total}, {lists} FROM {rows} GROUP BY GROUPING SETS ({sets})"
            if (limit := max(request.limit for request in some)) < sys.maxsize:
                query += f" QUALIFY row_number() OVER (PARTITION BY CASE {which} END, {id}) <= {limit}"
            query += f" ORDER BY {', '.join(counted)}"
            answers: list[dict[str, Counts]] = [{} for _ in counted]
            found = self.scans.input_rows.scope.database.rows(self.statement(columns, query))
            for index, group, count, *pairs in found:  # a value and its label for each of `counted`
                if index is not None:
                    counts = answers[index].get(group) or answers[index].setdefault(group, Counts([], [], []))
                    counts.counts.append(count)
                    counts.values.append(pairs[2 * index])
                    counts.labels.append(pairs[2 * index + 1])
            for request in some:
                self.answers[request] = self._in_order(answers[counted.index(names[request.value])])

    def _counted_on_workers(self, columns: dict[str, Expression], sets: str) -> str | None:
        """Text that can follow FROM: each share's values, with their counts as `n`."""
        if not (shares := self._shares(columns)):
            return None
        input_rows, texts = self.scans.input_rows, [name for name, x in columns.items() if x.type == "VARCHAR"]
        if collated_columns(
            texts, input_rows.scope.without_rows(input_rows.select(columns)), input_rows.scope.database
        ):
            return None
        return shares.gathered(f"SELECT {', '.join(columns)}, count(*) AS n FROM rows GROUP BY GROUPING SETS ({sets})")

    def _sort_on_workers(self, requests: list[SortedRequest]) -> None:
        values = list(dict.fromkeys(request.value for request in requests))
        for start in range(0, len(values), _SORTED_ON_A_WORKER):
            names, columns, _ = self._keyed(values[start : start + _SORTED_ON_A_WORKER])
            if not (shares := self._shares(columns)):
                return
            asked = {name: [request for request in requests if request.value == value] for value, name in names.items()}
            reducers = {name: [(request.function, request.arguments) for request in own] for name, own in asked.items()}
            for name, results in reduced_by_rank(shares, reducers).items():
                self.answers.update((request, [one]) for request, one in zip(asked[name], results, strict=True))

    def _sort(self, requests: list[SortedRequest]) -> None:
        if self.scans.input_rows.scope.divide and not self.partition:
            self._sort_on_workers([request for request in requests if hasattr(request.function, "reads_by_rank")])
            requests = [request for request in requests if request not in self.answers]
        answers: dict[ScanRequest, dict[str, Any]] = {request: {} for request in requests}
        reducers: dict[Expression, list[Reducer]] = {}
        for value, function, arguments in requests:
            reducers.setdefault(value, []).append((function, arguments))
        for value, group, numbers in self._columns(reducers):
            if len(ascending := numbers[: np.searchsorted(numbers, np.nan)]):
                for request in (request for request in requests if request.value == value):
                    answers[request][group] = request.function(ascending, *request.arguments)
        self.answers.update((request, self._in_order(by_id)) for request, by_id in answers.items())

    def _columns(self, reducers: Mapping[Expression, list[Reducer]]) -> Iterator[tuple[Expression, str, Floats]]:
        """Each expression's values in each group, sorted for its reducers, and ending in NaN for what is missing."""
        database, size, values = self.scans.input_rows.scope.database, self._size(), list(reducers)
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
                list(pool.map(sort_for, held[:, :filled], [reducers[value] for value in some]))
            yield from ((value, "", row[:filled]) for value, row in zip(some, held, strict=True))
            del held
