"""The parts of a date or a timestamp."""

import math
from dataclasses import dataclass
from typing import Literal

from fstore.api import Column, ColumnOperator, Error, Expression, Input, Outputs, sql, types

DatePart = Literal[
    "year", "quarter", "month", "week", "day", "day_of_year", "weekday", "hour", "minute", "second", "total_seconds"
]

_FUNCTIONS = {"day_of_year": "dayofyear", "weekday": "isodow", "total_seconds": "epoch"}
"""DuckDB's name for a part, where it differs."""
_PERIODS = {
    "quarter": 4, "month": 12, "week": 53, "day": 30, "day_of_year": 366, "weekday": 7, "hour": 24, "minute": 60,
    "second": 60,
}  # fmt: skip


@dataclass(frozen=True)
class Parts:
    parts: list[str]


@dataclass(frozen=True)
class Datetime(ColumnOperator[Parts]):
    """A column for each part of a date or timestamp. One with a time zone is read in UTC.

    `weekday` runs from 1 for Monday to 7, `week` is the ISO week, and `total_seconds` counts from 1970.
    """

    name = "fe_datetime"
    example = "SELECT fe_datetime(sent, parts := ['month', 'weekday']) FROM (VALUES (DATE '2024-02-29')) t(sent)"
    accepts = "values"

    parts: tuple[DatePart, ...] | None = None
    """By default year, month, day, hour and total_seconds, less the hour if every fitted time is midnight."""
    cyclic: bool = False
    """Whether each part that repeats becomes a sine and a cosine, so that December lies next to January."""

    def __post_init__(self) -> None:
        if self.parts is not None and not 0 < len(self.parts) == len(set(self.parts)):
            raise Error("parts must list distinct parts, such as ['month', 'weekday'].")

    def fit(self, x: Column) -> Parts:
        if not types.is_moment(x.type):
            raise Error(
                f"needs a date or a timestamp, but {x.name} is {types.spoken(x.type)}. Make one of it, as with "
                "strptime, or with date_format for its source."
            )
        if self.parts:
            return Parts(list(self.parts))
        has_time = x.derive(_in_utc(x.value)).aggregate("bool_or({0} <> date_trunc('day', {0}))")
        return Parts(["year", "month", "day", *(["hour"] if has_time else []), "total_seconds"])

    def apply(self, x: Input, state: Parts) -> Outputs:
        outputs = {}
        for part in state.parts:
            value = sql(f"{_FUNCTIONS.get(part, part)}({{}})", _in_utc(x))
            if self.cyclic and part in _PERIODS:
                angle = value.cast("DOUBLE") * (math.tau / _PERIODS[part])
                outputs[f"{part}_sin"] = sql("sin({})", angle, type="DOUBLE")
                outputs[f"{part}_cos"] = sql("cos({})", angle, type="DOUBLE")
            else:
                outputs[part] = value.cast("DOUBLE" if part == "total_seconds" else "INTEGER")
        return outputs


def _in_utc(x: Input) -> Expression:
    """A plain TIMESTAMP, whatever the connection's time zone."""
    return sql("make_timestamp(epoch_us({}))", x, type="TIMESTAMP") if types.is_zoned(x.type) else x.cast("TIMESTAMP")
