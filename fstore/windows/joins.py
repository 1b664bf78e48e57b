"""A window view's features for rows that each have a key and a time: what fe_history joins.

On the tuned route DuckDB deals the keys into parts, and gathers each part's events and asked times into two lists.
Threads then give each part, or several small ones, to a `Sweep`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from fstore.api.arrays import taken
from fstore.api.functions import ArrowFunction
from fstore.api.memory import without_collecting
from fstore.api.quoting import identifier
from fstore.api.tables import ASKED_ROW
from fstore.api.timeline import Timeline
from fstore.api.validity import IS_LIMITED, present_rows
from fstore.engine.database import Database
from fstore.windows.aggregates import SweptAggregate
from fstore.windows.sweep import Sweep, Window, as_lists, keyed, lengths
from fstore.windows.view import WindowView, same, window_value

_FEWEST_PARTS, _KEYS_IN_A_PART = 32, 500
"""A part must fit in memory whole, but DuckDB gathers few lists sooner than many."""
_PART_BITS = 10
"""So many of an id's low bits say its part, and the rest its key within that part."""
_ROWS_IN_A_SWEEP = 100_000
"""Small parts are swept together up to this. Events are read in no order, which is quick only within the cache."""

_SWEPT = """
    WITH keys AS MATERIALIZED (
        SELECT {keys}(((number // parts) << {bits}) + number % parts)::INTEGER AS id
        FROM (
            SELECT *, row_number() OVER () - 1 AS number,
                   least(greatest(count(*) OVER () // {in_a_part}, {fewest}), 1 << {bits}) AS parts
            FROM (SELECT DISTINCT {keys}true FROM __fe_times)
        )
    ),
    both_kinds AS (
        SELECT id, stamped, {inputs} FROM __fe_events AS events JOIN keys ON {events_key}
        UNION ALL BY NAME
        SELECT id, t AS stamped, {row} FROM __fe_times AS asked JOIN keys ON {asked_key}
    )
    SELECT unnest({sweep}(
        list(struct_pack(key := id >> {bits}, stamped, {row})) FILTER (WHERE {row} IS NOT NULL),
        list(struct_pack(key := id >> {bits}, stamped, {fields})) FILTER (WHERE {row} IS NULL)
    ), max_depth := 2)
    FROM both_kinds GROUP BY id & {mask}"""


@dataclass(frozen=True)
class WindowJoin:
    view: WindowView
    events: str
    """Text that can follow FROM."""
    database: Database
    plain_forms: dict[str, str] | None = None
    """Gains the general route's SQL for the tuned route's, since only the former has a plan that says what it does."""
    portable: bool = False
    has_versions: bool = False
    """Whether `events` has those of all times, with the columns of `validity`."""

    def __call__(self, asked: str, time_type: str) -> str:
        if self.portable or not self.view.swept:
            return self._query(asked, time_type, [])
        query = (self._by_versions if self.has_versions else self._query)(asked, time_type, list(self.view.swept))
        if self.plain_forms is not None:
            self.plain_forms[query] = self._query(asked, time_type, [])
        return query

    def _by_versions(self, asked: str, time_type: str, swept: Sequence[int]) -> str:
        """Only the keys with an event that was replaced need the general route."""
        view = self.view
        own_keys = [f"{identifier(name)} AS {key}" for name, key in zip(view.entity, view.keys, strict=True)]
        changed = f"SELECT DISTINCT {', '.join([*own_keys, 'true'])} FROM {self.events} WHERE {IS_LIMITED}"
        given = f"SELECT * FROM ({asked}) AS given({', '.join([ASKED_ROW, *view.keys])}, moment)"
        is_changed = f"EXISTS (FROM ({changed}) AS changed WHERE {same(view.keys, 'given', 'changed')})"
        present = replace(self, events=present_rows(self.events), has_versions=False)
        others = present._query(f"{given} WHERE NOT {is_changed}", time_type, swept)
        return f"({others}) UNION ALL ({self._query(f'{given} WHERE {is_changed}', time_type, [])})"

    def _query(self, asked: str, time_type: str, swept: Sequence[int]) -> str:
        view, timeline = self.view, self.view.timeline(time_type)
        keys = ", ".join([ASKED_ROW, *view.keys])
        given = f"({asked}) AS given({keys}, moment)"
        times = f"SELECT {keys}, {timeline.ticks('moment')} AS t FROM {given}"
        present = " AND ".join(f"{name} IS NOT NULL" for name in [*view.keys, "t"])
        tables, values = "__fe_times AS asked", dict[str, str]()
        others = [call for call in range(len(view.calls)) if call not in swept]
        if swept:
            sweep, values = self._tuned(timeline)
            joined = f"{tables} JOIN ({sweep}) AS swept ON swept.{ASKED_ROW} = asked.{ASKED_ROW}"
            needs_asked = others or view.reads_key or view.select.reads_the_time
            tables = joined if needs_asked else f"({sweep}) AS asked"
        if others:
            joins, more = view.general(others, [ASKED_ROW], timeline, self.has_versions)
            tables, values = tables + joins, values | more
        return (
            f"WITH __fe_events AS ({view.events(self.events, timeline, self.has_versions)}), "
            f"__fe_times AS NOT MATERIALIZED (SELECT * FROM ({times}) WHERE {present}) "
            f"{view.finished(values, tables, timeline, ASKED_ROW)}"
        )

    def _tuned(self, timeline: Timeline) -> tuple[str, dict[str, str]]:
        """A SELECT of each asked row's summaries, and over it the SQL of each tuned aggregate's values."""
        view = self.view
        inputs = {"known": "BIGINT"} if timeline.tags.created or timeline.tags.delay else {}
        for aggregate in view.swept.values():
            for summary in aggregate.summaries:
                inputs |= summary.inputs
        sort_key = view.place.argument if view.counts_events_back else None
        inputs |= view.place.inputs if sort_key else {}
        function = _sweeping(view.swept, inputs, view.edges(timeline), sort_key)
        self.database.use(function)
        query = _SWEPT.format(
            keys="".join(f"{key}, " for key in view.keys),
            inputs="".join(f"{sql} AS input_{at}, " for at, sql in enumerate(inputs)),
            fields="".join(f"input_{at}, " for at in range(len(inputs))),
            events_key=same(view.keys, "events", "keys"),
            asked_key=same(view.keys, "asked", "keys"),
            row=ASKED_ROW,
            sweep=function.name,
            fewest=_FEWEST_PARTS,
            in_a_part=_KEYS_IN_A_PART,
            bits=_PART_BITS,
            mask=2**_PART_BITS - 1,
        )
        values = {}
        for call, aggregate in view.swept.items():
            types, sql = _result_types(aggregate), aggregate.offline if isinstance(aggregate.offline, str) else "{0}"
            if (sql, types[0]) != ("{0}", view.value_types[call]):
                sql = f"CAST({sql} AS {view.value_types[call]})"
            for window in range(len(view.windows)):
                values[window_value(window, call)] = sql.format(
                    *(_result(call, at, window) for at in range(len(types)))
                )
        return query, values


def _result(call: int, output: int, window: int) -> str:
    return f"swept_{call}_{output}_{window}"


def _result_types(aggregate: SweptAggregate) -> list[str]:
    """Of the columns that the sweep gives DuckDB for one aggregate and window."""
    if callable(aggregate.offline):
        return ["DOUBLE"]
    return [type for summary in aggregate.summaries for type in summary.outputs]


def _sweeping(
    aggregates: Mapping[int, SweptAggregate], inputs: dict[str, str], windows: Sequence[Window], sort_key: str | None
) -> ArrowFunction:
    """The function from parts' asked times and their events to each asked row's results."""
    returned = {ASKED_ROW: "BIGINT"} | {
        _result(call, at, window): type
        for call, aggregate in aggregates.items()
        for at, type in enumerate(_result_types(aggregate))
        for window in range(len(windows))
    }

    summaries = list(dict.fromkeys(summary for aggregate in aggregates.values() for summary in aggregate.summaries))

    def some_parts(asked: pa.ListArray, events: pa.ListArray, each: Callable[..., Iterable[Any]] = map) -> pa.Array:
        asked_keys, (times, rows) = keyed(asked)
        keys, (stamped, *others) = keyed(events)
        columns = dict(zip(inputs, others, strict=True))
        sweep = Sweep(
            keys, stamped, columns.get("known"), asked_keys, times, windows, columns[sort_key] if sort_key else None
        )
        states = each(lambda summary: summary.sweep(sweep, *(columns[sql] for sql in summary.inputs)), summaries)
        swept = dict(zip(summaries, states, strict=True))
        results = [taken(rows, sweep.asked_order)]
        for aggregate in aggregates.values():
            outputs = [output for summary in aggregate.summaries for output in swept[summary]]
            for output in [aggregate.offline(*outputs)] if callable(aggregate.offline) else outputs:
                results += [output.slice(window * len(rows), len(rows)) for window in range(len(windows))]
        return pa.StructArray.from_arrays(results, list(returned))

    def for_connection(connection: duckdb.DuckDBPyConnection) -> Callable[..., pa.ListArray]:
        [(threads,)] = connection.execute("SELECT current_setting('threads')").fetchall()

        def all_parts(asked: pa.ListArray, events: pa.ListArray) -> pa.ListArray:
            sweeps = np.cumsum(lengths(asked) + lengths(events)) // _ROWS_IN_A_SWEEP
            edges = [0, *(np.flatnonzero(np.diff(sweeps)) + 1).tolist(), len(asked)]
            shares = [slice(*pair) for pair in pairwise(edges)]
            # DuckDB hands over many parts in one call. The first call loads numba, which makes many objects.
            with ThreadPoolExecutor(threads) as pool, without_collecting():
                if len(shares) == 1:  # then the threads share out the summaries
                    results = some_parts(asked, events, pool.map)
                else:
                    results = pa.concat_arrays(pool.map(lambda share: some_parts(asked[share], events[share]), shares))
            # The lists are unnested, and each row has its number, so it may stand in another part's list.
            return as_lists(results, lengths(asked))

        return all_parts

    head = {"key": "INTEGER", "stamped": "BIGINT"}
    fields = {f"input_{at}": type for at, type in enumerate(inputs.values())}
    parameters = (_list_of(head | {ASKED_ROW: "BIGINT"}), _list_of(head | fields))
    return ArrowFunction(for_connection, parameters, _list_of(returned))


def _list_of(fields: dict[str, str]) -> str:
    return f"STRUCT({', '.join(f'{name} {type}' for name, type in fields.items())})[]"
