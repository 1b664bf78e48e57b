"""Each row with what happened after its time, to make a label of."""

import datetime as dt
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

import duckdb

from fstore.api import (
    ColumnRef,
    Error,
    Outcomes,
    Table,
    TableOperator,
    Tags,
    Timeline,
    identifier,
    moment_of,
    names_in,
    types,
)
from fstore_plugins.history.joins import ROW, in_asked_order, left_join, matches
from fstore_plugins.history.use import Joined, require_moment


@dataclass(frozen=True)
class Future(TableOperator[None]):
    """Join each row to the aggregates of views with `@horizon`, over the events from its time on.

    A value is NULL until the data reaches the end of its horizon, and at apply. It can make a label, and no feature.
    """

    name = "fe_future"
    example = """CREATE TABLE orders AS FROM (VALUES (1, DATE '2024-05-02'), (1, DATE '2024-05-20')) t(id, day);
-- @entity id
-- @timestamp day
-- @horizon 7 days
CREATE VIEW outcome AS SELECT id, count(*) AS orders FROM orders GROUP BY id;
FROM fe_future(orders, outcome, as_of := day + 1)"""
    tables = (2, None)
    row_effect = "one to one"

    as_of: ColumnRef
    """Each row's time, at which its horizon begins."""
    until: dt.date | str | None = None
    """Where the data ends. By default, at the source's newest event that is not in the future."""

    def apply(self, table: Table, state: None) -> str:
        items, joins = [f"asked.{identifier(name)}" for name in table.columns], []
        for index, (joined, columns) in enumerate(self._joined(table)):
            if joined.view.windows is None:
                kinds = joined.table.columns
                items += [f"CAST(NULL AS {kinds[own]}) AS {identifier(name)}" for own, (name, _) in columns.items()]
                continue
            found = f"__fe_found_{index}"
            query = matches("__fe_asked", table, joined, None, self.as_of, strict=False)
            joins.append(left_join(query, found))
            items += [
                f"CASE WHEN {passed('asked.__fe_time')} THEN {found}.{identifier(own)} END AS {identifier(name)}"
                for own, (name, passed) in columns.items()
            ]
        if not joins:
            return f"SELECT {', '.join(items)} FROM {table.sql} AS asked"
        asked = f"SELECT *, {self.as_of.sql} AS __fe_time, row_number() OVER () AS {ROW} FROM {table.sql}"
        return in_asked_order(items, asked, joins)

    def outcomes(self, table: Table) -> Outcomes:
        time, (least, most) = self._lead(table)
        views = list(self._joined(table))
        passed = dict(pair for _, columns in views for pair in columns.values())
        wait = max((joined.view.tags for joined, _ in views), key=lambda tags: max(filter(None, tags.windows.values())))
        if least != most:
            time = self.as_of.name
        elif most:
            passed = {name: partial(_later, test, most) for name, test in passed.items()}
        return Outcomes(time, passed, f"{max(most, 0)} microseconds {wait.longest_wait}")

    def _lead(self, table: Table) -> tuple[str, tuple[int, int]]:
        """The column that `as_of` is made from, and by how many microseconds it is later, at least and at most.

        A forecast has `as_of := cutoff + INTERVAL 28 DAYS`, and its label is known so much later.
        """
        used = [name for name in table.columns if name.lower() in names_in(self.as_of.sql)]
        times = [name for name in used if types.is_moment(table.columns[name])]
        if self.as_of.name not in table.columns and len(times) == 1:
            x = identifier(times[0])
            days = (
                f"SELECT CAST(DATE '2024-01-01' + n::INTEGER AS {table.columns[times[0]]}) AS {x} FROM range(366) r(n)"
            )
            lead = f"epoch_us({self.as_of.sql}) - epoch_us({x})"
            with suppress(duckdb.Error), duckdb.connect() as connection:  # it may read other columns too
                [(least, most)] = connection.sql(f"SELECT min({lead}), max({lead}) FROM ({days})").fetchall()
                return times[0], (least or 0, most or 0)
        return self.as_of.name, (0, 0)

    def _joined(self, table: Table) -> Iterator[tuple[Joined, dict[str, tuple[str, Callable[[str], str]]]]]:
        """Each view, and for each of its columns the name that it gets, and the test of its horizon having passed."""
        require_moment(self.as_of, "as_of")
        until = None if self.until is None else moment_of(self.until, "until")
        taken = set(map(str.lower, table.columns))
        for joined in (Joined.of(other, table) for other in table.others):
            if not (waits := joined.view.tags.waits()):
                raise Error(
                    f"needs a view with @horizon, and {joined.view.name} has none. Use fe_history for features."
                )
            end = cache(partial(joined.view.end_of_data, until))
            columns: dict[str, tuple[str, Callable[[str], str]]] = {}
            for own in joined.features:
                wait = next(wait for suffix, wait in waits.items() if own.endswith(f"_{suffix}"))
                columns[own] = (joined.claim(own, taken), partial(self._has_passed, wait, end))
            yield joined, columns

    def _has_passed(self, wait: str, end: Callable[[], str], time: str) -> str:
        timeline = Timeline(Tags(), {}, self.as_of.type)
        return f"{timeline.ticks(time, plus=wait)} <= {timeline.ticks(end())}"


def _later(has_passed: Callable[[str], str], microseconds: int, time: str) -> str:
    return has_passed(f"({time} + to_microseconds({microseconds}))")
