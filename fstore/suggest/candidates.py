"""The features worth trying over a route's rows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from fstore.api import types
from fstore.api.quoting import identifier, literal
from fstore.engine.database import Database
from fstore.suggest import words
from fstore.suggest.routes import Anchor, Field, Route, RouteReading, length_of
from fstore.suggest.words import NameMaker, spelt

_DAY = 86400
_WINDOWS = (
    "1 minute", "5 minutes", "15 minutes", "1 hour", "3 hours", "6 hours", "12 hours", "1 day",
    *(f"{days} days" for days in (3, 7, 14, 30, 60, 90, 180, 365, 730, 1095, 1825, 3650)),
)  # fmt: skip
_COMMON_SHARE = 0.02
_MOST_COMMON = 8
_MOST_CODES = 20
"""A whole number with at most this many values may be a code as well as an amount."""
_MOST_TIES = 0.2
"""Where more events than this share their key and time, "the last one" means little."""


@dataclass(frozen=True)
class Measure:
    """A number that each row of a route has."""

    route: Route
    name: str
    sql: str
    field: Field
    meaning: str
    condition: str | None = None
    """If the number is 1 or 0, what it tells."""


@dataclass(frozen=True)
class Candidate:
    name: str
    sql: str
    """Over the labels' columns and its readings."""
    meaning: str
    readings: tuple[RouteReading, ...] = ()
    measure: Measure | None = None
    is_baseline: bool = False

    @property
    def sources(self) -> set[str]:
        return {field.source for reading in self.readings for field in reading.fields}


class RouteSurvey:
    """What a sample of a route's rows is like, and the candidates that suit it."""

    def __init__(self, route: Route, rows: str, database: Database, names: NameMaker, as_of: str) -> None:
        self.route, self._rows, self._database, self._names, self._as_of = route, rows, database, names, as_of
        self._aliases: dict[str, str] = {}
        self._of = f"{route.table.name}{route.anchor.meaning and f' of {route.anchor.meaning}'}"
        self.windows: list[str] = []
        self.has_order = False
        if route.has_events:
            self._find_pace()
        counts = "".join(
            f", count({x}), approx_count_distinct({x})" for x in (identifier(one.name) for one in route.fields)
        )
        [(self.count, *found)] = database.rows(f"SELECT count(*){counts} FROM {rows}")
        self._present = dict(zip(route.fields, found[::2], strict=True))
        self._distinct = dict(zip(route.fields, found[1::2], strict=True))
        self.measures = [measure for field in route.fields for measure in self._measures(field)]

    def _find_pace(self) -> None:
        """Four windows, evenly spread from two usual gaps between a key's events to half a key's usual life."""
        assert self.route.time is not None
        key, time = identifier(self.route.key.name), identifier(self.route.time.name)
        [(gap, life, ties)] = self._database.rows(f"""
            WITH times AS (SELECT {key} AS key, epoch({time}) AS t, count(*) AS n FROM {self._rows} GROUP BY ALL),
                 gaps AS (SELECT t - lag(t) OVER (PARTITION BY key ORDER BY t) AS gap FROM times),
                 lives AS (SELECT max(t) - min(t) AS life, count(*) AS n FROM times GROUP BY key HAVING life > 0)
            SELECT (SELECT median(gap) FROM gaps), (SELECT quantile_cont(life, 0.9) FROM lives),
                   (SELECT 1 - count(*) / sum(n) FROM times)""")
        [(span,)] = self._database.rows(f"SELECT epoch(max({time})) - epoch(min({time})) FROM {self._rows}")
        longest = max((life or span or _DAY) / 2, (span or 0) / 20)
        shortest = max(min(2 * (gap or longest / 16), longest / 8), gap or 0, longest / 2000)
        lengths = (shortest * (max(longest, 4 * shortest) / shortest) ** (step / 3) for step in range(4))
        nearest = (min(_WINDOWS, key=lambda window: abs(math.log(length_of(window) / length))) for length in lengths)
        self.windows = list(nearest)
        self.has_order = (ties or 0) <= _MOST_TIES

    def _measures(self, field: Field) -> Iterator[Measure]:
        route, x, name = self.route, spelt(field.name), words.stem(field.name)
        is_code = field.entity is not None or words.is_id(field.name) or types.is_text(field.type)
        if (
            not self._present[field]
            or types.is_nested(field.type)
            or field.source == (route.time and route.time.source)
        ):
            return
        if _COMMON_SHARE < self._present[field] / self.count < 1 - _COMMON_SHARE and not types.is_moment(field.type):
            yield self._whether(f"{name} missing", f"{x} IS NULL", field, f"no {field.name}")
        if self._distinct[field] < 2 or (route.has_events and words.is_year(field.name)):
            return
        if field.type == "BOOLEAN":
            yield self._whether(name, x, field, field.name)
        elif types.is_numeric(field.type) and not is_code:
            is_plain = types.is_float(field.type) or (types.is_integer(field.type) and "HUGE" not in field.type)
            yield Measure(route, name, x if is_plain else f"{x}::DOUBLE", field, field.name)
        elif field.type == "INTERVAL":
            yield Measure(route, f"{name} seconds", f"epoch({x})", field, f"{field.name} in seconds")
        if (is_code and not types.is_float(field.type) and field.type != "UUID") or types.is_integer(field.type):
            least = _COMMON_SHARE if is_code else 0.1 if self._distinct[field] <= _MOST_CODES else 0.2
            if is_code or (route.has_events and field.is_plain and self._distinct[field] > 2):
                for value in self._common(field, least):
                    sql, meaning = f"{x} = {literal(value)}", f"{field.name} {str(value)[:40]}"
                    spoken = str(value)[:24] if isinstance(value, str) else str(value).replace("-", "minus ")
                    yield self._whether(f"{name} is {spoken}", sql, field, meaning)

    def _whether(self, name: str, condition: str, field: Field, meaning: str) -> Measure:
        return Measure(self.route, name, f"({condition})::INTEGER", field, meaning, condition)

    def _common(self, field: Field, least: float) -> list[int | str]:
        """A value that a single key has would only name that key."""
        x, key = identifier(field.name), identifier(self.route.key.name)
        found = self._database.rows(f"""
            SELECT {x} FROM {self._rows} WHERE {x} IS NOT NULL GROUP BY 1
            HAVING count(*) >= {least * self.count} AND min({key}) <> max({key})
            ORDER BY count(*) DESC, 1 LIMIT {1 if self._distinct[field] == 2 else _MOST_COMMON}""")
        return [value for (value,) in found]

    def _reading(self, name: str, sql: str, field: Field | None, window: str | None) -> RouteReading:
        if sql not in self._aliases:
            self._aliases[sql] = self._names.new(self.route.name, name)
        return RouteReading(self.route, self._aliases[sql], sql, (field,) if field else (), window)

    def _over(self, window: str, name: str, sql: str, meaning: str, of: Measure | Field | None = None) -> Candidate:
        reading = self._reading(name, sql, of.field if isinstance(of, Measure) else of, window)
        span = "" if window == "all" else f", over the last {window.removeprefix('1 ')}"
        measure = of if isinstance(of, Measure) else None
        is_baseline = name in ("count", "days since last") and self.route.anchor.prefix == ""
        return Candidate(
            reading.column, spelt(reading.column), f"{meaning} in {self._of}{span}", (reading,), measure, is_baseline
        )

    def first_candidates(self) -> Iterator[Candidate]:
        """All that need no measure, and enough of each measure to tell whether it is worth more."""
        if not self.route.has_events:
            for measure in self.measures:
                reading = self._reading(measure.name, measure.sql, measure.field, None)
                yield Candidate(reading.column, spelt(reading.column), f"{measure.meaning} in {self._of}", (reading,))
            yield from self._ages()
            return
        yield from self._activity()
        for measure in self.measures:
            yield self._mean(measure, self.windows[1])
            yield self._mean(measure, self.windows[3])
            yield self._decayed(measure, self.windows[0])

    def _ages(self) -> Iterator[Candidate]:
        for field in self.route.fields:
            if types.is_moment(field.type) and self._present[field]:
                reading = self._reading(field.name, spelt(field.name), field, None)
                date, now = spelt(reading.column), spelt(self._as_of)
                sql = f"CASE WHEN {date} < {now} THEN (epoch({now}) - epoch({date})) / 86400 END"
                name = self._names.new(self.route.name, "days since", field.name)
                yield Candidate(name, sql, f"days since {field.name} in {self._of}", (reading,))

    def _activity(self) -> Iterator[Candidate]:
        assert self.route.time is not None
        time = spelt(self.route.time.name)
        for window in dict.fromkeys((*self.windows, "all")):
            yield self._over(window, "count", "count(*)", "rows")
        for name, end in (("last", "max"), ("first", "min")):
            sql = f"(epoch(fe_as_of()) - epoch({end}({time}))) / 86400"
            yield self._over("all", f"days since {name}", sql, f"days since the {name} row")
        gap = f"(epoch(max({time})) - epoch(min({time}))) / 86400 / nullif(count(*) - 1, 0)"
        for window in (self.windows[1], self.windows[3]):
            yield self._over(window, "gap", gap, "mean days between rows")
            if length_of(window) > _DAY:
                yield self._over(window, "active days", f"count(DISTINCT {time}::DATE)", "days with a row")
        for field in self.route.fields:
            if (field.entity or types.is_text(field.type)) and self._distinct[field] > 2 and field.is_plain:
                sql, name = f"count(DISTINCT {spelt(field.name)})", f"distinct {words.stem(field.name)}"
                yield self._over(self.windows[2], name, sql, f"different values of {field.name}", field)

    def _mean(self, measure: Measure, window: str) -> Candidate:
        name, meaning = ("share", "share with") if measure.condition else ("mean", "mean")
        return self._over(
            window, f"{measure.name} {name}", f"avg({measure.sql})", f"{meaning} {measure.meaning}", measure
        )

    def _decayed(self, measure: Measure, half_life: str) -> Candidate:
        amount, _, unit = half_life.partition(" ")
        meaning = f"{'share with' if measure.condition else 'mean'} {measure.meaning}, with a half-life of {half_life},"
        sql = f"fe_ewm({measure.sql}, half_life := '{half_life}')"
        return self._over("all", f"{measure.name} ewm {amount}{unit[0]}", sql, meaning, measure)

    def further_candidates(self, measure: Measure) -> Iterator[Candidate]:
        name, x, meaning = measure.name, measure.sql, measure.meaning
        for window in (*self.windows, "all", *(("3 rows", "10 rows") if self.has_order else ())):
            yield self._mean(measure, window)
        for window in self.windows[:3]:
            yield self._decayed(measure, window)
            if measure.condition:
                yield self._over(
                    window, f"{name} count", f"count(*) FILTER ({measure.condition})", f"rows with {meaning}", measure
                )
            else:
                yield self._over(
                    window, f"{name} sum", f"sum({x.removesuffix('::DOUBLE')}::DOUBLE)", f"total {meaning}", measure
                )
        if self.has_order:
            yield self._over("all", f"{name} last", f"fe_lag({x})", f"the last {meaning}", measure)
        if measure.condition:
            assert self.route.time is not None
            sql = (
                f"(epoch(fe_as_of()) - epoch(max({spelt(self.route.time.name)}) FILTER ({measure.condition}))) / 86400"
            )
            yield self._over("all", f"days since {name}", sql, f"days since a row with {meaning}", measure)
            return
        if self.has_order:
            yield self._over("all", f"{name} lag2", f"fe_lag({x}, 2)", f"the last but one {meaning}", measure)
        for window in (self.windows[1], self.windows[3]):
            for short, function, word in (
                ("min", "min", "least"),
                ("max", "max", "greatest"),
                ("std", "stddev_samp", "spread of"),
            ):
                yield self._over(window, f"{name} {short}", f"{function}({x})", f"{word} {meaning}", measure)

    def anchors(self) -> Iterator[Anchor]:
        """What the one row, or the latest event, links to. An event, such as an order, has no history."""
        for field in self.route.fields:
            entity, x = field.entity, spelt(field.name)
            if entity and field.is_plain and self._distinct[field] > 2 and self._present[field] > self.count / 2:
                if entity.table and entity.table.has_own_events and self.route.has_events:
                    continue
                stem, time = words.stem(field.name), self.route.time
                if self.route.has_events and time:
                    reading = self._reading(f"latest {stem}", f"arg_max({x}, {spelt(time.name)})", field, "all")
                    yield Anchor(reading.column, entity, f"latest_{stem}", f"its latest {stem}", reading)
                else:
                    reading = self._reading(f"{stem} key", x, field, None)
                    yield Anchor(reading.column, entity, stem, f"its {stem}", reading)


def calendar(as_of: str, names: NameMaker) -> Iterator[Candidate]:
    for part, function in (("month", "month"), ("weekday", "isodow"), ("hour", "hour")):
        yield Candidate(names.new(as_of, part), f"{function}({spelt(as_of)})", f"the {part} of {as_of}")


def ratios(best: Sequence[Candidate]) -> Iterator[Candidate]:
    """Of each pair of the best candidates that are read directly."""
    direct = [one for one in best if len(one.readings) == 1 and one.sql == spelt(one.name)]
    for one, other in combinations(direct, 2):
        is_of_same = one.readings[0].route is other.readings[0].route
        name = f"{one.name}_per_{other.name.removeprefix(f'{one.readings[0].route.name}_' * is_of_same)}"
        sql = f"{one.sql}::DOUBLE / nullif({other.sql}::DOUBLE, 0)"
        yield Candidate(name, sql, f"{one.meaning}, divided by {other.meaning}", (*one.readings, *other.readings))
