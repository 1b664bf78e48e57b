"""A window view's features for rows that each have a key and a time: what fe_history joins.

On the tuned route DuckDB deals the keys into parts, and gathers each part's events and asked times into two lists.
Threads then give each part to a `Sweep`.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import duckdb
import pyarrow as pa

from fstore.api.functions import ArrowFunction
from fstore.api.quoting import identifier
from fstore.api.tables import ASKED_ROW
from fstore.api.timeline import Timeline
from fstore.api.validity import IS_LIMITED, present_rows
from fstore.engine.database import Database
from fstore.windows.summaries import Summary
from fstore.windows.sweep import Sweep, Window, as_lists, in_order
from fstore.windows.view import WindowView, same, window_value

_FEWEST_PARTS, _KEYS_IN_A_PART = 32, 4000
"""A part's events are read in no order, which is quick only while they fit in the processor's cache."""
_ID_BITS = 10
"""So many of an id's low bits say its part, and the rest its key within that part."""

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
    plain_forms: dict[str, str]
    """Gains the general route's SQL for the tuned route's, since only the former has a plan that says what it does."""
    portable: bool = False
    has_versions: bool = False
    """Whether `events` has those of all times, with the columns of `validity`."""

    def __call__(self, asked: str, time_type: str) -> str:
        plain = self._query(asked, time_type, [])
        if self.portable or not self.view.tuned:
            return plain
        query = (self._by_versions if self.has_versions else self._query)(asked, time_type, list(self.view.tuned))
        self.plain_forms[query] = plain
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
        if swept:
            sweep, values = self._tuned(timeline)
            tables += f" JOIN ({sweep}) AS swept ON swept.{ASKED_ROW} = asked.{ASKED_ROW}"
        if others := [call for call in range(len(view.calls)) if call not in swept]:
            joins, more = view.general(others, [ASKED_ROW], timeline, self.has_versions)
            tables, values = tables + joins, values | more
        return (
            f"WITH __fe_events AS ({view.events(self.events, timeline, self.has_versions)}), "
            f"__fe_times AS NOT MATERIALIZED (SELECT * FROM ({times}) WHERE {present}) "
            f"{view.finished(values, tables, timeline, [ASKED_ROW])}"
        )

    def _tuned(self, timeline: Timeline) -> tuple[str, dict[str, str]]:
        """A SELECT of each asked row's summaries, and over it the SQL of each tuned aggregate's values."""
        view = self.view
        inputs = {"known": "BIGINT"} if timeline.tags.created or timeline.tags.delay else {}
        for summary in view.summaries:
            inputs |= summary.inputs
        sort_key = view.place.argument if view.counts_events_back else None
        inputs |= view.place.inputs if sort_key else {}
        function = _sweeping(view.summaries, inputs, view.edges(timeline), sort_key)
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
            bits=_ID_BITS,
            mask=2**_ID_BITS - 1,
        )
        values = {}
        for window in range(len(view.windows)):
            for call, aggregate in view.tuned.items():
                columns = [
                    f"swept.{_state_name(view.summaries.index(summary), at, window)}"
                    for summary in aggregate.summaries
                    for at in range(len(summary.outputs))
                ]
                sql = f"CAST({aggregate.sql.format(*columns)} AS {view.value_types[call]})"
                values[window_value(window, call)] = sql
        return query, values


def _state_name(summary: int, output: int, window: int) -> str:
    return f"state_{summary}_{output}_{window}"


def _sweeping(
    summaries: Sequence[Summary], inputs: dict[str, str], windows: Sequence[Window], sort_key: str | None
) -> ArrowFunction:
    """The function from a part's asked times and its events to each asked row's summaries."""
    returned = {ASKED_ROW: "BIGINT"} | {
        _state_name(number, at, window): type
        for number, summary in enumerate(summaries)
        for at, type in enumerate(summary.outputs)
        for window in range(len(windows))
    }

    def one_part(asked: pa.StructArray, events: pa.StructArray) -> pa.StructArray:
        asked_keys, times, rows = asked.flatten()
        keys, stamped, *others = events.flatten()
        columns = dict(zip(inputs, others, strict=True))
        sweep = Sweep(
            keys, stamped, columns.get("known"), asked_keys, times, windows, columns[sort_key] if sort_key else None
        )
        results = [in_order(rows, sweep.asked_order)]
        for summary in summaries:
            for output in summary.sweep(sweep, *(columns[sql] for sql in summary.inputs)):
                results += [output.slice(window * len(asked), len(asked)) for window in range(len(windows))]
        return pa.StructArray.from_arrays(results, list(returned))

    def for_connection(connection: duckdb.DuckDBPyConnection) -> Callable[..., pa.ListArray]:
        [(threads,)] = connection.execute("SELECT current_setting('threads')").fetchall()

        def all_parts(asked: pa.ListArray, events: pa.ListArray) -> pa.ListArray:
            with ThreadPoolExecutor(threads) as pool:  # DuckDB hands over all the parts in one call
                return as_lists(list(pool.map(one_part, _each(asked), _each(events))))

        return all_parts

    head = {"key": "INTEGER", "stamped": "BIGINT"}
    fields = {f"input_{at}": type for at, type in enumerate(inputs.values())}
    parameters = (_list_of(head | {ASKED_ROW: "BIGINT"}), _list_of(head | fields))
    return ArrowFunction(for_connection, parameters, _list_of(returned))


def _each(lists: pa.ListArray) -> list[pa.StructArray]:
    return [lists[at : at + 1].flatten() for at in range(len(lists))]


def _list_of(fields: dict[str, str]) -> str:
    return f"STRUCT({', '.join(f'{name} {type}' for name, type in fields.items())})[]"
