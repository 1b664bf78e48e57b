"""Columns that repeat."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Annotated, Any

import numpy as np

from fstore.api import ColumnRef, Error, Range, Table, TableOperator, types

_EXACT_DOUBLE = 2**53
_ROUNDING = 8 * float(np.finfo(float).eps)
_FIRST_LOOK = 32
"""Most pairs differ within a few rows, so those are compared before the rest of a batch."""

Reasons = dict[str, dict[str, str]]
"""For a column, the earlier ones that it repeats, and how."""


@dataclass(frozen=True)
class Redundancy:
    feature_names_out: list[str]
    dropped: dict[str, str]
    """Each dropped column, with the reason."""


@dataclass(frozen=True)
class DropRedundant(TableOperator[Redundancy]):
    """Drop constant columns, and those equal to an earlier one or a constant multiple of it. The state says why.

    Two columns must also be missing in the same rows. One that has a single value in some rows and none in the others
    is not constant. Tagged columns are neither dropped nor compared with.
    """

    name = "fe_drop_redundant"
    example = "FROM fe_drop_redundant((SELECT i AS metres, i * 100 AS centimetres, 'm' AS unit FROM range(3) t(i)))"

    tolerance: Annotated[float, Range(0, 0.5)] = 1e-9
    """How far a value may be from the multiple, as a share of its size, or of its column's range if that is less."""
    keep: tuple[ColumnRef, ...] = ()
    """Columns that stay in any case."""

    def fit(self, table: Table) -> Redundancy:
        names = [name for name in table.columns if name.lower() not in table.tagged]
        kept = {table.ref(ref.name).name for ref in self.keep}
        refs = [table.ref(name) for name in names]
        constants, extents = _constants_and_extents(table, refs)
        others = [ref for ref in refs if ref.name not in constants and ref.name not in extents]
        repeats = self._multiples(table, extents) | _equals(table, others)
        dropped = {name: "constant" for name in constants if name not in kept}
        for name in (name for name in names if name not in kept):
            if reason := next((how for other, how in repeats.get(name, {}).items() if other not in dropped), None):
                dropped[name] = reason
        if len(dropped) == len(table.columns):
            count = table.rows.count
            raise Error(f"would drop every column: each is constant over the {count:,} rows. Give it more rows.")
        return Redundancy([name for name in table.columns if name not in dropped], dropped)

    def _multiples(self, table: Table, extents: Mapping[str, tuple[float, float]]) -> Reasons:
        """Divided by their largest magnitudes, multiples are equal or opposite. One pass finds which stay so."""
        names = list(extents)
        if len(names) < 2:
            return {}
        low, high = np.array(list(extents.values())).T
        size = np.where(high > -low, high, -low)
        size[size == 0] = 1
        spread = high / size - low / size
        alive = {(at, sign): np.arange(at) for at in range(1, len(names)) for sign in (1, -1)}
        for batch in table.numbers(names).batches():
            for values in (batch[:_FIRST_LOOK] / size, batch / size):
                for (at, sign), earlier in alive.items():
                    own, theirs = sign * values[:, [at]], values[:, earlier]
                    slack = self.tolerance * np.minimum(np.abs(own), spread[at]) + _ROUNDING * np.abs(own)
                    is_close = (np.abs(own - theirs) <= slack) | (np.isnan(own) & np.isnan(theirs))
                    alive[at, sign] = earlier[is_close.all(axis=0)]
                alive = {key: earlier for key, earlier in alive.items() if len(earlier)}
        found: Reasons = {}
        for (at, sign), earlier in alive.items():
            for other in earlier:
                factor = f"{sign * size[at] / size[other]:.6g}"
                how = f"equal to {names[other]}" if factor == "1" else f"{factor} times {names[other]}"
                found.setdefault(names[at], {}).setdefault(names[other], how)
        return found

    def apply(self, table: Table, state: Redundancy) -> str:
        return table.select(state.feature_names_out)

    @classmethod
    def summary(cls, state: Redundancy) -> Mapping[str, Any]:
        return {"dropped": [f"{name} ({reason})" for name, reason in state.dropped.items()]}


def _constants_and_extents(table: Table, refs: Sequence[ColumnRef]) -> tuple[list[str], dict[str, tuple[float, float]]]:
    """The constant columns, and the least and greatest value of each other one that a DOUBLE holds exactly."""
    is_constant = "count({0}) = 0 OR (count({0}) = count(*) AND min({0}) = max({0}))"
    numbers = [ref for ref in refs if types.is_numeric(ref.type)]
    questions = [(is_constant, [ref]) for ref in refs] + [("[min({0}), max({0})]", [ref]) for ref in numbers]
    answers = table.rows.aggregates(questions)
    constants = [ref.name for ref, answer in zip(refs, answers, strict=False) if answer]
    extents = {
        ref.name: (float(low), float(high))
        for ref, (low, high) in zip(numbers, answers[len(refs) :], strict=True)
        if ref.name not in constants and (types.is_float(ref.type) or max(-low, high) <= _EXACT_DOUBLE)
    }
    return constants, extents


def _equals(table: Table, refs: Sequence[ColumnRef]) -> Reasons:
    """Only columns of one type whose hashes have the same sum are compared row by row."""
    sums = table.rows.aggregates([("sum(hash({}))", [ref]) for ref in refs])
    alike: dict[object, list[ColumnRef]] = {}
    for ref, total in zip(refs, sums, strict=True):
        alike.setdefault((ref.type, total), []).append(ref)
    pairs = [pair for group in alike.values() for pair in combinations(group, 2)]
    verdicts = table.rows.aggregates([("bool_and({} IS NOT DISTINCT FROM {})", pair) for pair in pairs])
    found: Reasons = {}
    for (earlier, later), is_equal in zip(pairs, verdicts, strict=True):
        if is_equal:
            found.setdefault(later.name, {})[earlier.name] = f"equal to {earlier.name}"
    return found
