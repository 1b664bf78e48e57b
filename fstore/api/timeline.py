"""When a view's row counts. The point-in-time join and the online store both go by this one rule."""

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from fstore.api import types
from fstore.api.errors import Error
from fstore.api.quoting import identifier, literal
from fstore.api.tags import WINDOW_UNITS, Tags

_FIXED_LENGTH = re.compile(rf"(\s*[\d.]+\s*({'|'.join(WINDOW_UNITS)})s?)+", re.IGNORECASE)


@dataclass(frozen=True)
class Timeline:
    """SQL over the rows of a view with `@timestamp`. A time is a whole number of ticks since 1970, in UTC.

    At a time `t`, the row that counts is the one of highest `rank` among those with `known <= t`, unless `expires < t`.
    """

    tags: Tags
    columns: Mapping[str, str]
    beside: str = "TIMESTAMP"
    """The type of the times that the rows are compared with."""

    @property
    def ticks_per_microsecond(self) -> int:
        kinds = [self.beside, *(self._type(name) for name in (self.tags.timestamp, self.tags.created) if name)]
        return 1000 if any(map(types.has_nanoseconds, kinds)) else 1

    def ticks(self, moment: str, plus: str | None = None) -> str:
        """A date or timestamp, and an interval after it, whatever the connection's time zone."""
        # epoch_us does not take TIMESTAMPTZ_NS.
        micros = f"epoch_us({moment})" if self.ticks_per_microsecond == 1 else f"(epoch_ns({moment}) // 1000)"
        moved = f"epoch_us(make_timestamp({micros}) + INTERVAL {literal(plus)})" if plus else micros
        if self.ticks_per_microsecond == 1:
            return moved
        return f"(epoch_ns({moment}) + ({moved} - {micros}) * 1000)" if plus else f"epoch_ns({moment})"

    @property
    def stamped(self) -> str:
        return self._of(self.tags.timestamp)

    def known(self, strict: bool = False) -> str:
        """The first time at which the row may be used. NULL, so never, if a time that it needs is missing."""
        times = [f"{self.stamped} + 1" if strict else self.stamped]
        times += [self._of(self.tags.timestamp, self.tags.delay)] if self.tags.delay else []
        if not self.tags.created:
            return f"greatest({', '.join(times)})" if len(times) > 1 else f"({times[0]})"
        created = self._of(self.tags.created)
        return f"CASE WHEN {self.rank} IS NOT NULL THEN greatest({', '.join(times)}, {created}) END"

    @property
    def rank(self) -> str:
        """A number that orders rows by `@timestamp`, and then by `@created`."""
        if not self.tags.created:
            return self.stamped
        return f"({self.stamped}::HUGEINT * {2**64} + {self._of(self.tags.created)})"

    @property
    def expires(self) -> str | None:
        """The last time at which the row may be used, if there is a `@ttl`."""
        return self._of(self.tags.timestamp, self.tags.ttl) if self.tags.ttl else None

    @property
    def order(self) -> Literal["known", "rank"]:
        """The column that puts a key's rows in order. `known` will do where a later row is always known later.

        It is not so for a correction, nor for a delay in months: 30 and 31 January both wait until 28 February.
        """
        has_fixed_delay = not self.tags.delay or _FIXED_LENGTH.fullmatch(self.tags.delay)
        return "known" if has_fixed_delay and not self.tags.created else "rank"

    def counting(self, facts: str, asked: str, keys: Sequence[str]) -> str:
        """A SELECT of the table `asked`, which has the keys and `t`, with the `order` of the row that counts then.

        The table `facts` has the keys, `known` and `rank`. Where no row is known yet, there is no result.
        """
        listed = ", ".join(keys)
        best = f", max(rank) OVER (PARTITION BY {listed} ORDER BY known) AS rank" if self.order == "rank" else ""
        same_key = " AND ".join(f"asked.{key} = steps.{key}" for key in keys)
        return f"""
            SELECT asked.*, steps.{self.order} FROM {asked} AS asked
            ASOF JOIN (SELECT {listed}, known{best} FROM {facts} WHERE known IS NOT NULL) AS steps
            ON {same_key} AND asked.t >= steps.known"""

    @staticmethod
    def counting_at(facts: str, at: int, keys: Sequence[str]) -> str:
        """`counting` for every key at one time, which needs no sort."""
        listed = ", ".join(keys)
        return f"SELECT {listed}, max(rank) AS rank FROM {facts} WHERE known <= {at} GROUP BY {listed}"

    @staticmethod
    def counting_row(rows: Sequence[list[Any]], at: int, strict: bool) -> list[Any] | None:
        """`counting` for one key's rows, by rising rank, each of which begins with `stamped` and `known`."""
        for row in rows[::-1]:
            if row[1] <= at and not (strict and row[0] == at):
                return row
        return None

    def _of(self, name: str | None, plus: str | None = None) -> str:
        assert name is not None
        if not types.is_moment(kind := self._type(name)):
            raise Error(f"{name} is tagged as a time, and is {types.spoken(kind)}. Cast it to TIMESTAMP in the view.")
        return self.ticks(identifier(name), plus)

    def _type(self, name: str) -> str:
        return next(kind for column, kind in self.columns.items() if column.lower() == name.lower())


def in_utc(moment: str) -> str:
    """SQL for a date or timestamp of any kind as a TIMESTAMP, whatever the connection's time zone."""
    return f"make_timestamp(epoch_us({moment}))"


def newest_time(column: str, table: str) -> str:
    """A SELECT of the newest time that is not in the future, as a TIMESTAMP. One bad date must not end the data."""
    return f"SELECT {in_utc(f'max({column})')} FROM {table} WHERE isfinite({column}) AND {column} <= now()"


def moment_of(value: object, name: str) -> str:
    """SQL for a time that was given as a date, a datetime or text, as a TIMESTAMP. One with no zone is in UTC."""
    try:
        moment = dt.datetime.fromisoformat(value.isoformat() if isinstance(value, dt.date) else str(value).strip())
    except ValueError:
        raise Error(
            f"{name} must be a date or a time, such as '2024-05-01' or '2024-05-01 10:00', not {value}."
        ) from None
    return f"TIMESTAMP '{(moment.astimezone(dt.UTC) if moment.tzinfo else moment).replace(tzinfo=None)}'"
