"""The rows to train on: each entity at regular times."""

import datetime as dt
from dataclasses import dataclass

import duckdb

from fstore.api import ColumnRef, Error, MadeRows, RowMaker, Table, identifier, in_utc, literal, moment_of, newest_time
from fstore_plugins.history.use import require_moment

_CUTOFF = "cutoff"
_ROWS = """
    WITH __fe_periods AS (
        SELECT {keys}, {first} AS first, max(time) AS time
        FROM (SELECT {named}, {time} AS time FROM {table} WHERE {present})
        GROUP BY {grouped}
    )
    SELECT DISTINCT {entity}, {typed} AS cutoff
    FROM (
        SELECT {keys}, time, {cutoff} AS "at"
        FROM (SELECT *, unnest(range(first, {last} + 1)) AS n FROM __fe_periods)
    )
    WHERE "at" <= {stop} {is_active}
    ORDER BY cutoff, {order}"""


@dataclass(frozen=True)
class Grid:
    """The times `origin + n * every`, for whole numbers `n`."""

    origin: str
    months: int
    microseconds: int

    def at(self, n: str) -> str:
        if self.months:
            return f"({self.origin} + to_months(CAST(({n}) * {self.months} AS INTEGER)))"
        return f"make_timestamp(epoch_us({self.origin}) + ({n}) * {self.microseconds})"

    def first_after(self, time: str) -> str:
        """The `n` of the first that is later than a time."""
        if self.months:
            passed, step = f"date_diff('month', {self.origin}, {time})", self.months
        else:
            passed, step = f"(epoch_us({time}) - epoch_us({self.origin}))", self.microseconds
        near = f"({passed} // {step})"  # which rounds towards zero, and goes by a month's number alone
        return f"({near} - 1 + ({self.at(f'{near} - 1')} <= {time})::BIGINT + ({self.at(near)} <= {time})::BIGINT)"


@dataclass(frozen=True)
class Cutoffs(RowMaker):
    """Make a row for each entity at each of some regular times, with the entity's columns and `cutoff`.

    The rows are ordered by cutoff and entity. At apply, new rows with those columns stand for them.
    """

    name = "fe_cutoffs"
    example = """CREATE TABLE orders AS FROM (VALUES (1, DATE '2024-05-01'), (2, DATE '2024-05-14')) t(id, day);
FROM fe_cutoffs(orders, entity := id, time := day, every := '1 week')"""

    entity: tuple[ColumnRef, ...]
    """The columns of the key."""
    time: ColumnRef
    """When each event happened."""
    every: str | dt.timedelta
    """The time between cutoffs, such as '1 week' or '1 month'."""
    active: str | dt.timedelta | None = None
    """An entity is there if it has an event within this long before the cutoff. By default, at any time before."""
    start: dt.date | str | None = None
    """The first cutoff. By default they are those of `time_bucket`: midnights, Mondays, or months' first days."""
    stop: dt.date | str | None = None
    """No cutoff is later. By default, the newest event that is not in the future."""

    def fit(self, table: Table) -> MadeRows:
        require_moment(self.time, "time")
        if not self.entity or _CUTOFF in (ref.name.lower() for ref in self.entity):
            raise Error(f"entity needs at least one column, and none named {_CUTOFF}.")
        if self.active is not None:
            _lengths(self.active, "active")
        return super().fit(table)

    def apply(self, table: Table, state: MadeRows) -> str:
        grid, stop, keys = self._grid(), self._stop(table), [f"k{at}" for at in range(len(self.entity))]
        first = grid.first_after("time" if self.active else "min(time)")
        last = grid.first_after(stop)
        if self.active:  # a few days more, since a month forward and a month back can differ by that
            last = f"least({last}, {grid.first_after(f'(time + {self._active} + INTERVAL 4 DAYS)')})"
        return _ROWS.format(
            keys=", ".join(keys),
            named=", ".join(f"{ref.sql} AS {key}" for ref, key in zip(self.entity, keys, strict=True)),
            entity=", ".join(f"{key} AS {identifier(ref.name)}" for ref, key in zip(self.entity, keys, strict=True)),
            order=", ".join(identifier(ref.name) for ref in self.entity),
            grouped=", ".join([*keys, "first"] if self.active else keys),
            table=table.sql,
            time=in_utc(self.time.sql),
            present=self._present(table),
            first=first if self.start is None else f"greatest({first}, 0)",
            last=f"coalesce({last}, first)",
            cutoff=grid.at("n"),
            typed=self._typed('"at"'),
            stop=stop,
            is_active=f'AND "at" - {self._active} <= time' if self.active else "",
        )

    def at(self, table: Table, moment: str) -> str:
        entity, time = ", ".join(f"{ref.sql} AS {identifier(ref.name)}" for ref in self.entity), in_utc(self.time.sql)
        is_active = f"AND {moment} - {self._active} <= {time}" if self.active else ""
        return (
            f"SELECT DISTINCT {entity}, {self._typed(moment)} AS {_CUTOFF} "
            f"FROM (FROM {table.sql} WHERE {self._present(table)}) WHERE {time} < {moment} {is_active} ORDER BY ALL"
        )

    @property
    def _active(self) -> str:
        return f"CAST({literal(self.active)} AS INTERVAL)"

    def _present(self, table: Table) -> str:
        keys = (f"{table.render(ref)} IS NOT NULL" for ref in self.entity)
        return " AND ".join([*keys, f"isfinite({self.time.sql})"])

    def _typed(self, moment: str) -> str:
        return f"make_timestamptz(epoch_us({moment}))" if self.time.type == "TIMESTAMP WITH TIME ZONE" else moment

    def _grid(self) -> Grid:
        months, microseconds = _lengths(self.every, "every")
        if months and microseconds:
            raise Error(f"every cannot be {self.every}. Give whole months, or a time with no months in it.")
        origin = "2000-01-01" if months else "2000-01-03"
        return Grid(moment_of(origin if self.start is None else self.start, "start"), months, microseconds)

    def _stop(self, table: Table) -> str:
        if self.stop is not None:
            return moment_of(self.stop, "stop")
        newest = f"({newest_time(self.time.sql, table.sql)})"
        if not table.call.training:
            return newest
        # As a constant, so that each key's cutoffs can be made from its own events, on any worker.
        return f"CAST({literal(table.query(f'SELECT {newest}::VARCHAR')[0][0].as_py())} AS TIMESTAMP)"


def _lengths(duration: str | dt.timedelta, name: str) -> tuple[int, int]:
    """A duration's months, and the microseconds beside them."""
    given = f"SELECT TRY_CAST({literal(duration)} AS INTERVAL) AS span"
    months = "(12 * date_part('year', span) + date_part('month', span))::INTEGER"
    with duckdb.connect() as connection:  # not the table's, since that would count as reading its rows
        [found] = connection.sql(f"SELECT {months}, epoch_us(span - to_months({months})) FROM ({given})").fetchall()
    if None in found or min(found) < 0 or not any(found) or str(duration).strip().isdigit():
        raise Error(f"{name} needs a duration above zero, such as '7 days' or '1 month', not {duration}.")
    return found[0], found[1]
