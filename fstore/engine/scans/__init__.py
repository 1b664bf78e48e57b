"""Fitting's shared scans.

A fit that asks for a statistic not yet known is stopped. Once every fit at that depth has finished or asked, the
requests are answered together, and the stopped fits start again. `local` and `on_workers` do the answering.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import duckdb
import numpy as np
from numpy.typing import NDArray

from fstore.api.collation import one_spelling
from fstore.api.errors import Error
from fstore.api.expression import Expression, joined
from fstore.engine.database import Database
from fstore.engine.scans import local, on_workers
from fstore.engine.scans.requests import AggregateRequest, CountsRequest, ScanRequest, SortedRequest
from fstore.engine.scope import InputRows
from fstore.engine.shares import Shares
from fstore.engine.sorting import Reduced, Reducer
from fstore.state.catalog.groups import Values, unpacked

T = TypeVar("T")
_MOST_ROUNDS = 8
"""A fit that makes a new Python function at each start never asks the same twice, so it is then answered at once."""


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
    def input_rows(self) -> InputRows:
        return self.scans.input_rows

    @property
    def database(self) -> Database:
        return self.input_rows.scope.database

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
        input_rows, test = self.input_rows, self.condition.test
        where = test if also is None else also if test is None else test & also
        return input_rows.scope.whole(f"WITH rows AS ({input_rows.select(columns, where)}) SELECT * FROM ({query})")

    def shares(self, columns: Mapping[str, Expression]) -> Shares | None:
        """The rows of these columns, if there are workers to share them."""
        scope = self.input_rows.scope
        return (
            scope.divide(scope.closed(self.input_rows.select(columns, self.condition.test))) if scope.divide else None
        )

    @property
    def group_id(self) -> Expression:
        keys = (one_spelling(key) if key.type == "VARCHAR" else key for key in self.partition)
        return joined("to_json(row(", keys, ", ", "))").cast("VARCHAR")

    def answer(self) -> None:
        asked, self.asked = self.asked, {}
        try:
            for way in (on_workers, local) if self.input_rows.scope.divide else (local,):
                answerers = {AggregateRequest: way.aggregate, CountsRequest: way.count, SortedRequest: way.sort}
                for kind, answer in answerers.items():
                    if left := [one for one in asked if isinstance(one, kind) and one not in self.answers]:
                        answer(self, left)
        except duckdb.BinderException:
            self._check_condition()
            raise

    def _check_condition(self) -> None:
        try:
            if self.condition.test is not None:
                self.input_rows.types([self.condition.test])
        except duckdb.BinderException as error:
            raise Error(
                f"{self.condition.spoken} cannot be evaluated on the rows that it learns from: "
                f"{str(error).splitlines()[0]} Carry the columns that it needs down to this call."
            ) from error

    def keyed(self, values: Sequence[Expression]) -> tuple[dict[Expression, str], dict[str, Expression], str]:
        """A name for each value; the columns that have them, with `id` if there are groups; and SQL for a row's id."""
        names = {value: f"c{index}" for index, value in enumerate(dict.fromkeys(values))}
        columns = {name: value for value, name in names.items()}
        return names, columns | ({"id": self.group_id} if self.partition else {}), "id" if self.partition else "''"

    def in_order(self, by_id: Mapping[str, Any]) -> Values:
        return [by_id.get(id) for id in self.ids]

    def of_groups(self, statement: str) -> list[Values]:
        """The further columns of a statement whose first has the groups' ids, in ascending order."""
        found, *answers = self.database.columns(statement)
        ids = unpacked(found)
        if self._ids is None:
            self._ids = ids
        if ids == self.ids:
            return answers
        return [self.in_order(dict(zip(ids, unpacked(answer), strict=True))) for answer in answers]

    def to_sort(
        self, requests: Sequence[SortedRequest], at_once: int
    ) -> Iterator[tuple[dict[str, Expression], dict[str, list[Reducer]]]]:
        """The columns to sort, a few at a time, and what is asked of each."""
        reducers: dict[Expression, list[Reducer]] = {}
        for value, function, arguments in requests:
            reducers.setdefault(value, []).append((function, arguments))
        for start in range(0, len(reducers), at_once):
            names, columns, _ = self.keyed(list(reducers)[start : start + at_once])
            yield columns, {name: reducers[value] for value, name in names.items()}

    def note_sorted(
        self, columns: Mapping[str, Expression], reducers: Mapping[str, list[Reducer]], found: Reduced
    ) -> None:
        for name, by_id in found.items():
            for at, (function, arguments) in enumerate(reducers[name]):
                request = SortedRequest(columns[name], function, tuple(arguments))
                self.answers[request] = self.in_order({id: results[at] for id, results in by_id.items()})
