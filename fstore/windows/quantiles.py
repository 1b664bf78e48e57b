"""Medians and quantiles in the sweep. No small summary gives them, so online DuckDB computes them from the events."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

import pyarrow as pa

from fstore.windows.aggregates import SweptAggregate, is_plain, only
from fstore.windows.select import AggregateCall
from fstore.windows.summaries import is_small_integer
from fstore.windows.sweep import Sweep

_CONTINUOUS, _DISCRETE = ("quantile_cont", "percentile_cont"), ("quantile", "quantile_disc", "percentile_disc")
_SHARE = re.compile(r"0?\.\d{1,6}|0|1(\.0)?")


@dataclass(frozen=True)
class Neighbours:
    """The value at a share of the sorted values. If that lies between two: also the next, and how far towards it."""

    argument: str
    type: str
    share: Fraction
    interpolates: bool

    @property
    def inputs(self) -> dict[str, str]:
        return {self.argument: self.type}

    @property
    def outputs(self) -> list[str]:
        return [self.type, self.type, "DOUBLE"]

    def sweep(self, sweep: Sweep, *columns: pa.Array) -> list[pa.Array]:
        return sweep.neighbours(columns[0], self.share, self.interpolates)


def quantile(call: AggregateCall, columns: Mapping[str, str]) -> SweptAggregate | None:
    """`columns` has the type of each column of the events that may be used."""
    arguments = [argument.strip() for argument in (*call.within_group, *call.arguments)]
    if call.is_distinct or call.order or not arguments or not is_plain(type := columns.get(arguments[0], "BLOB")):
        return None
    x = only(arguments[0], call.filter)
    if call.name == "median" and len(arguments) == 1:
        # What lies half-way depends on the type, so DuckDB's own median says.
        return SweptAggregate((Neighbours(x, type, Fraction(1, 2), True),), "list_aggregate([{0}, {1}], 'median')")
    if len(arguments) != 2 or not _SHARE.fullmatch(arguments[1]):
        return None
    if call.name in _DISCRETE:
        return SweptAggregate((Neighbours(x, type, Fraction(arguments[1]), False),), "{0}")
    if call.name in _CONTINUOUS and (type == "DOUBLE" or is_small_integer(type)):
        between = "CASE WHEN {0} <> {1} THEN {0}::DOUBLE * (1 - {2}) + {1}::DOUBLE * {2} ELSE {0}::DOUBLE END"
        return SweptAggregate((Neighbours(x, type, Fraction(arguments[1]), True),), between)
    return None
