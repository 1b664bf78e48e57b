"""A window view with its types, and the general route: SQL by which DuckDB computes any aggregate over any window.

At time `t`, a key's features are what the view's SELECT gives over its events with `t - window <= timestamp < t` that
were known by `t`. A window of rows has the newest so many of those, and a horizon has `t <= timestamp < t + horizon`.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from fstore.api import types
from fstore.api.errors import Error
from fstore.api.quoting import identifier, literal
from fstore.api.tags import Tags
from fstore.api.timeline import Timeline
from fstore.api.validity import VALIDITY, stood_at
from fstore.engine.collation import collated_columns
from fstore.engine.database import Database, empty, errors_at
from fstore.frontend.expressions import mentions
from fstore.frontend.tokens import parse
from fstore.plan import read_plan
from fstore.windows.aggregates import ORDER_FREE, Aggregate, SweptAggregate, place, tuned, tuned_function
from fstore.windows.functions import EWM, LAG, Ewm, Lag, ewm, lag
from fstore.windows.quantiles import quantile
from fstore.windows.select import CREATED, MOMENT, TIMESTAMP, AggregateCall, SelectItem, WindowSelect, value_name
from fstore.windows.sweep import Window

_GENERAL = """
    LEFT JOIN (
        SELECT {asked_by}, true AS is_found, {aggregates}
        FROM {pairs}
        GROUP BY {asked_by}
    ) AS {name} ON {same_row}"""
_PAIRS = "__fe_times AS asked JOIN __fe_events AS events ON {same_key} AND {in_window}"
_NEWEST_PAIRS = """(
    SELECT {asked_by}, {columns} FROM {pairs}
    QUALIFY row_number() OVER (PARTITION BY {asked_by} ORDER BY {newest_first}) <= {rows}
) AS asked"""
_NAME_TAKEN = "a feature, with its window's suffix, has the name of another column. Rename it."


class WindowView:
    def __init__(
        self, select: WindowSelect, tags: Tags, event_columns: dict[str, str], events: str, database: Database
    ) -> None:
        """`events` is a statement with those columns. No row of it is read."""
        self.select, self.event_columns = select, event_columns
        texts = [name for name in select.arguments if event_columns.get(name) == "VARCHAR"]
        self.collated = collated_columns(texts, events, database)
        self.windows = tags.windows
        self._tags = replace(tags, timestamp=TIMESTAMP, created=tags.created and CREATED)
        if tags.horizon:  # its delay is a wait for the whole outcome
            self._tags = replace(self._tags, delay=None)
        self.longest_wait = tags.longest_wait
        self._check_events(tags)
        by_lower = {item.name.lower(): item.name for item in select.items}
        self.entity = [by_lower[name.lower()] for name in tags.entity]
        self.keys = [f"k{at}" for at in range(len(self.entity))]
        self.features = [item for item in select.items if item.sql]

        self._event_order = [TIMESTAMP, *select.arguments]  # so that ties fall the same way wherever the events are
        self.place = place(self._event_order)
        self.tuned: dict[int, Aggregate] = {}
        """By their places in `select.calls`."""
        self.swept: dict[int, SweptAggregate] = {}
        """Those, and the others that a join need not leave to DuckDB."""
        self.calls: list[str] = []
        """The SQL of each aggregate over the events."""
        try:
            with errors_at(None):
                for call in select.calls:
                    self._add(call, database)
                self.no_events = f"SELECT {self.aggregates(range(len(self.calls)))} FROM ({empty(event_columns)})"
                self.value_types = [type for _, type in database.describe(self.no_events)]
                self.columns = self._columns(database)
        except Error as error:
            raise self._reworded(error) from None
        self.summaries = list(dict.fromkeys(one for aggregate in self.tuned.values() for one in aggregate.summaries))
        self.summaries += [self.place] if tags.row_windows else []
        self.counts_events_back = bool(tags.row_windows) or any(call.name == LAG for call in select.calls)

    def _add(self, call: AggregateCall, database: Database) -> None:
        usable = {name: type for name, type in self.event_columns.items() if name not in self.collated}
        if own := self._own_function(call, database):
            sql, found = own.sql(self._event_order), tuned_function(own, usable, self._event_order)
        else:
            sql, found = self._ordered(call, self._event_order, database), tuned(call, usable, self._event_order)
        if found:
            self.tuned[len(self.calls)] = found
        if swept := found or quantile(call, usable):
            self.swept[len(self.calls)] = swept
        self.calls.append(sql)

    def _own_function(self, call: AggregateCall, database: Database) -> Lag | Ewm | None:
        if call.name == LAG:
            return lag(call.arguments, call.filter, database)
        if call.name == EWM:
            timeline = self.timeline()
            time = f"({timeline.stamped} // {timeline.ticks_per_microsecond})"
            return ewm(call.arguments, call.filter, self.event_columns[call.arguments[0]], time, database)
        return None

    def _reworded(self, error: Error) -> Error:
        """DuckDB's complaint about the SQL that was made, as one about what the author wrote."""
        if found := re.search(r'(?:Referenced column|Referenced table|Error: Column) "([^"]+)"', str(error)):
            return Error(
                f"{found[1]} is not in GROUP BY, and is outside any aggregate. Put it in one, as in max({found[1]}), "
                f"or fe_lag({found[1]}) for that of the newest event."
            )
        message = re.sub(r"__fe_window_\d+_(\d+)", lambda value: value_name(int(value[1])), str(error))
        return Error(self.select.in_authors_words(message))

    def timeline(self, beside: str = "TIMESTAMP") -> Timeline:
        return Timeline(self._tags, self.event_columns, beside)

    def lengths(self, timeline: Timeline) -> list[int | None]:
        """Each window's length in ticks, or None for `all` and for a number of rows."""
        return [seconds and seconds * 10**6 * timeline.ticks_per_microsecond for seconds in self.windows.values()]

    def edges(self, timeline: Timeline) -> list[Window]:
        rows, looks_ahead = self._tags.row_windows, bool(self._tags.horizon)
        lengths = zip(self.windows, self.lengths(timeline), strict=True)
        return [Window(length, rows.get(suffix), looks_ahead) for suffix, length in lengths]

    @property
    def moment_type(self) -> str:
        """That of `fe_as_of()`."""
        is_zoned = self.event_columns[TIMESTAMP] in ("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ_NS")
        return "TIMESTAMP WITH TIME ZONE" if is_zoned else "TIMESTAMP"

    def moment(self, ticks: str, timeline: Timeline) -> str:
        """The SQL of `fe_as_of()`."""
        function = "make_timestamp" if self.moment_type == "TIMESTAMP" else "make_timestamptz"
        return f"{function}(CAST({ticks} // {timeline.ticks_per_microsecond} AS BIGINT))"

    def events(self, table: str, timeline: Timeline, has_versions: bool = False) -> str:
        """A SELECT of `k0`, `k1` and so on, `stamped`, `known` and the arguments, for each event that can count."""
        keys = [f"{identifier(name)} AS {key}" for name, key in zip(self.entity, self.keys, strict=True)]
        times = [f"{timeline.stamped} AS stamped", f"{timeline.known(strict=True)} AS known"]
        present = " AND ".join(f"{name} IS NOT NULL" for name in [*self.keys, "stamped", "known"])
        items = ", ".join([*keys, *times, TIMESTAMP, *self.select.arguments, *(VALIDITY if has_versions else ())])
        return f"SELECT * FROM (SELECT {items} FROM {table}) WHERE {present}"

    def aggregates(self, calls: Sequence[int]) -> str:
        return ", ".join(f"{self.calls[call]} AS {value_name(call)}" for call in calls)

    def general(
        self, calls: Sequence[int], by: Sequence[str], timeline: Timeline, has_versions: bool = False
    ) -> tuple[str, dict[str, str]]:
        """Joins to `__fe_times AS asked`, whose rows `by` tells apart, and the SQL of each of the calls' values."""
        joins, values = f" CROSS JOIN ({self.no_events}) AS no_events", {}
        asked_by = ", ".join(f"asked.{column}" for column in by)
        stood = stood_at(f"t // {timeline.ticks_per_microsecond}", timeline.tags.delay, strict=True)
        for window, edges in enumerate(self.edges(timeline)):
            name = f"window_{window}"
            joins += _GENERAL.format(
                asked_by=asked_by,
                aggregates=self.aggregates(calls),
                pairs=self._pairs(edges, asked_by, f" AND {stood}" if has_versions else ""),
                name=name,
                same_row=same(by, "asked", name),
            )
            for call in calls:
                value = value_name(call)
                sql = f"CASE WHEN {name}.is_found THEN {name}.{value} ELSE no_events.{value} END"
                values[window_value(window, call)] = sql
        return joins, values

    def _pairs(self, window: Window, asked_by: str, further: str) -> str:
        """Text that can follow FROM, and pairs each asked row with the events of its window."""
        if window.looks_ahead:
            in_window = f"stamped >= t AND stamped < t + {window.length}"
        else:
            in_window = "known <= t" + (f" AND stamped >= t - {window.length}" if window.length else "")
        pairs = _PAIRS.format(same_key=same(self.keys, "asked", "events"), in_window=in_window + further)
        if not window.rows:
            return pairs
        return _NEWEST_PAIRS.format(
            asked_by=asked_by,
            columns=", ".join(self._event_order),
            pairs=pairs,
            newest_first=", ".join(f"{column} DESC NULLS FIRST" for column in self._event_order),
            rows=window.rows,
        )

    def finished(self, values: Mapping[str, str], tables: str, timeline: Timeline, row: str | None = None) -> str:
        """A SELECT of the view's columns, or of the column `row` of `asked` and the features.

        `values` has the SQL of each `window_value` over the tables.
        """
        keys = {
            identifier(name): f"TRY_CAST(asked.{key} AS {self.event_columns[name]})"
            for name, key in zip(self.entity, self.keys, strict=True)
        }
        given = {row: f"asked.{row}"} if row else {}
        given |= keys if self.reads_key or not row else {}
        given |= {MOMENT: self.moment("asked.t", timeline)} if self.select.reads_the_time else {}
        given |= values
        items = {row: row} if row else {}
        for item in self.select.items:
            if item.sql is None and not row:
                items[identifier(item.name)] = identifier(item.name)
            for window, suffix in enumerate(self.windows) if item.sql else ():
                name = identifier(f"{item.name}_{suffix}")
                if name in items or name in keys:
                    raise Error(_NAME_TAKEN)
                items[name] = self._feature(item, window)
        # Each layer of a wide view is slow to bind, so there are no more than its features need.
        if all(sql in given for sql in items.values()):
            return _select({name: given[sql] for name, sql in items.items()}, tables)
        query = _select(given, tables)
        for window in range(len(self.windows)) if self._linked else ():
            query = self._with_linked(query, window)
        return _select(items, f"({query})")

    def _feature(self, item: SelectItem, window: int) -> str:
        if item.name in self._linked:
            return f"__fe_feature_{window}_{self._linked[item.name]}"
        return _in_window(item, window)

    def _with_linked(self, query: str, window: int) -> str:
        """One window's features under the author's own names, by which they read each other, and then renamed."""
        linked = {identifier(item.name): item for item in self.features if item.name in self._linked}
        own = ", ".join(f"{_in_window(item, window)} AS {name}" for name, item in linked.items())
        renamed = ", ".join(f"{name} AS {self._feature(item, window)}" for name, item in linked.items())
        return f"SELECT * EXCLUDE ({', '.join(linked)}), {renamed} FROM (SELECT *, {own} FROM ({query}))"

    @cached_property
    def _mentions(self) -> dict[str, set[str]]:
        """For each feature, the names in its SQL, in lower case."""
        return {item.name: set(mentions(parse(item.sql or ""), qualified=True)) for item in self.features}

    @cached_property
    def _linked(self) -> dict[str, int]:
        """A number for each feature that reads another, or that another reads. A name with a suffix is then unknown."""
        suffixes = ["", *(f"_{suffix}" for suffix in self.windows)]
        names = {f"{name}{suffix}".lower() for name in self._mentions for suffix in suffixes}
        read = set[str]().union(*self._mentions.values())
        linked = [name for name, own in self._mentions.items() if own & names or name.lower() in read]
        return {name: at for at, name in enumerate(linked)}

    @cached_property
    def reads_key(self) -> bool:
        """Whether a feature does."""
        keys = set(map(str.lower, self.entity))
        return any(names & keys for names in self._mentions.values())

    @property
    def select_list(self) -> str:
        """The features of one window, over the key and each `value_name`."""
        return ", ".join(f"{item.sql} AS {identifier(item.name)}" for item in self.features)

    def newest(self, table: str) -> str:
        """A SELECT of the time, in ticks, at which the newest of the table's events was known."""
        return f"SELECT max(known) FROM ({self.events(table, self.timeline())})"

    def snapshot(self, table: str, at: int | None = None) -> str:
        """One row for each key at a time, by default `newest`. Horizons start early enough to have passed by then."""
        time = "(SELECT max(known) FROM __fe_events)" if at is None else str(at)
        timeline = self.timeline()
        if self.longest_wait:
            time = timeline.ticks(f"({self.moment(time, timeline)} - INTERVAL {literal(self.longest_wait)})")
        joins, values = self.general(range(len(self.calls)), self.keys or ["t"], timeline)
        order = f" ORDER BY {', '.join(map(identifier, self.entity))}" if self.entity else ""
        return (
            f"WITH __fe_events AS ({self.events(table, timeline)}), "
            f"__fe_times AS (SELECT DISTINCT {', '.join([*self.keys, f'{time} AS t'])} FROM __fe_events) "
            f"{self.finished(values, f'__fe_times AS asked {joins}', timeline)}{order}"
        )

    def _check_events(self, tags: Tags) -> None:
        for name, column in ((tags.timestamp, TIMESTAMP), (tags.created, CREATED)):
            if name and not types.is_moment(type := self.event_columns[column]):
                raise Error(f"{name} is tagged as a time, and is {types.spoken(type)}. Cast it in a subquery.")
        if not set(self.select.arguments) <= self.event_columns.keys():
            raise Error("an operator in an aggregate gives several columns. Call it in a subquery, and aggregate one.")

    def _ordered(self, call: AggregateCall, event_order: Sequence[str], database: Database) -> str:
        """The call with its events in order of time, if that can matter."""
        if call.name in ORDER_FREE or call.within_group:
            return call.sql()
        if not database.is_aggregating_macro(call.name):
            columns = [argument for argument in call.arguments if argument in self.event_columns]
            return call.sql(columns if call.is_distinct else event_order)
        plan = read_plan(f"SELECT {call.sql()} FROM ({empty(self.event_columns)})", database.connection, [])
        terms = (term for step in plan.ordered() for output in step.outputs for term in output.walk())
        for term in terms:
            if term.is_aggregate and term.name not in ORDER_FREE:
                raise Error(
                    f"a macro calls {term.name}, and a macro's events cannot be put in order of time. "
                    f"Write {term.name} in the view itself."
                )
        return call.sql()

    def _columns(self, database: Database) -> dict[str, str]:
        described = database.describe(self.snapshot(f"({empty(self.event_columns)})"))
        if len({name.lower() for name, _ in described}) < len(described):
            raise Error(_NAME_TAKEN)
        return dict(described)


def window_value(window: int, call: int) -> str:
    return f"__fe_window_{window}_{call}"


def _in_window(item: SelectItem, window: int) -> str:
    """A feature's SQL over one window's aggregates."""
    return re.sub(r"\b__fe_value_(\d+)", lambda value: window_value(window, int(value[1])), item.sql or "")


def _select(items: Mapping[str, str], tables: str) -> str:
    return f"SELECT {', '.join(f'{sql} AS {name}' for name, sql in items.items())} FROM {tables}"


def same(columns: Sequence[str], left: str, right: str) -> str:
    return " AND ".join(f"{left}.{column} = {right}.{column}" for column in columns) or "true"
