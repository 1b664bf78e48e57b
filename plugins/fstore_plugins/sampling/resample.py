"""Evening out the sizes of a label's classes."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fstore.api import (
    SPLIT,
    ColumnRef,
    Copies,
    Count,
    Counts,
    Error,
    Floats,
    Range,
    Seed,
    Table,
    TableOperator,
    identifier,
    literal,
)
from fstore_plugins.sampling.shuffling import RANK, ROW, ranked, uniform
from fstore_plugins.sampling.strata import with_replacement

_CLASS = "__fe_class"
_ALWAYS_CLASSES = 20
"""Beyond this many values, a target whose values seldom repeat is taken for an amount."""


@dataclass(frozen=True)
class Resample(TableOperator[None]):
    """Even out the classes of `target`. At apply every row passes.

    Only rows that pass `@fit_where` and have a label are resampled; the others pass as they are. Order is kept, and a
    new row follows the one that it was made from. SMOTE puts it between that row and a near neighbour of its class: the
    numeric columns are interpolated, and so become DOUBLE, and the rest are copied. Scale them first.
    """

    name = "fe_resample"
    example = "FROM fe_resample((SELECT i, i < 2 AS fraud FROM range(6) t(i)), target := fraud, method := 'over')"
    trains_otherwise = True

    target: ColumnRef
    """The label."""
    method: Literal["under", "over", "smote"] = "under"
    """Drop rows of the large classes, repeat rows of the small ones, or make new rows for those."""
    ratio: Annotated[float, Range(0, 1)] = 1.0
    """The size of the smallest class over that of the largest, afterwards. A class already within it is left alone."""
    k_neighbors: Count = 5
    """For SMOTE, among how many nearest rows the neighbour is drawn."""
    keep: tuple[ColumnRef, ...] = ()
    """For SMOTE, numeric columns to copy, such as ids and codes. Tagged columns always are."""
    max_samples: Count = 20_000
    """For SMOTE, the most rows of a class to make new ones from."""
    seed: Seed = 0
    """Decides the rows."""

    def __post_init__(self) -> None:
        if not self.ratio:
            raise Error("ratio cannot be 0. Give a number above 0 and at most 1.")

    def fit(self, table: Table) -> None:
        if SPLIT in map(str.lower, table.columns) and not (table.call.view and table.call.tags.fit_where):
            sides = table.column(SPLIT).counts.values
            if "train" in sides and len(sides) > 1:
                table.call.warn(
                    "resamples the test rows too. Resample only the training rows, in a view with: "
                    "-- @fit_where split = 'train'"
                )

    def copies(self, table: Table) -> Copies | None:
        if self.method == "under":
            return None
        return Copies(self.name).differing_in(self._blended(table) if self.method == "smote" else [])

    def apply(self, table: Table, state: None) -> str:
        blended = self._blended(table) if self.method == "smote" else []
        items = ", ".join(f"{identifier(c)}{'::DOUBLE' * (c in blended)} AS {identifier(c)}" for c in table.columns)
        if not table.call.training:
            return f"SELECT {items} FROM {table.sql}"
        classes, ratio = self._classes(table), Decimal(repr(self.ratio))
        label = f"CASE WHEN {table.render(table.call.learned)} THEN {table.render(self.target)} END"
        rows = f"(SELECT *, {label} AS {_CLASS} FROM {ranked(table)})"
        if self.method == "under":
            number = f"row_number() OVER (PARTITION BY {_CLASS} ORDER BY {self._shuffled})"
            most = min(int(min(classes.counts) / ratio), max(classes.counts))
            return f"SELECT {items} FROM {rows} QUALIFY {_CLASS} IS NULL OR {number} <= {most} ORDER BY {ROW}"
        least = int(max(classes.counts) * ratio)
        if least <= min(classes.counts):
            return f"SELECT {items} FROM {table.sql}"
        if self.method == "over":
            labelled = f"(SELECT * FROM __fe_rows WHERE {_CLASS} IS NOT NULL)"
            made = f"SELECT {items}, {ROW}, 1 FROM ({with_replacement(labelled, _CLASS, f'{least} - size', self.seed)})"
        else:
            made = self._synthetic(table, rows, blended, classes, least)
        return f"""
            WITH __fe_rows AS MATERIALIZED {rows}
            SELECT * EXCLUDE ({ROW}, __fe_copy)
            FROM (SELECT {items}, {ROW}, 0 AS __fe_copy FROM __fe_rows UNION ALL {made})
            ORDER BY {ROW}, __fe_copy"""

    @property
    def _shuffled(self) -> str:
        return uniform(f"'resample' || {RANK}", self.seed)

    def _classes(self, table: Table) -> Counts:
        found = table.rows.counts(self.target)
        count, rows = len(found.values), sum(found.counts)
        if count < 2:
            raise Error(f"needs 2 or more classes, but {self.target.name} has {count}. Check the target.")
        if count > max(_ALWAYS_CLASSES, rows / 2):
            raise Error(
                f"needs classes, but {self.target.name} has {count:,} distinct values in {rows:,} rows. "
                "Give a condition, or cut it with fe_bin in a subquery."
            )
        return found

    def _blended(self, table: Table) -> list[str]:
        """The columns that SMOTE interpolates. Those of the target are not among them, or a row could change class."""
        copied = {table.ref(ref.name).name for ref in self.keep}
        names = [
            name
            for name in table.numeric_features()
            if name not in copied and not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", self.target.name, re.IGNORECASE)
        ]
        if not names:
            raise Error("SMOTE needs a numeric column to interpolate, and there is none. Use method := 'over'.")
        return names

    def _synthetic(self, table: Table, rows: str, blended: list[str], classes: Counts, least: int) -> str:
        """A SELECT of SMOTE's new rows. Their numbers are made here, and joined to the rest of their first parent."""
        values = [f"{table.render(table.ref(name))}::DOUBLE" for name in blended]
        complete = " AND ".join(f"{value} IS NOT NULL" for value in values)
        random, ranks, points = np.random.default_rng(self.seed), [], []
        for value, label, count in zip(classes.values, classes.labels, classes.counts, strict=True):
            if count >= least:
                continue
            found = table.query(
                f"SELECT {RANK}, count(*) OVER (), {', '.join(values)} FROM {rows} "
                f"WHERE {_CLASS} = {literal(value)} AND {complete} ORDER BY {self._shuffled} LIMIT {self.max_samples}"
            )
            self._check_parents(table, literal(label), count, found[1][0].as_py() if len(found) else 0)
            rank, _, *numbers = (column.to_numpy() for column in found.columns)
            parents, made = _between_neighbours(np.column_stack(numbers), least - count, self.k_neighbors, random)
            ranks.append(rank[parents])
            points.append(made)
        names = {name: f"__fe_new_{at}" for at, name in enumerate(blended)}
        staged = dict(zip(names.values(), np.vstack(points).T, strict=True)) | {RANK: np.concatenate(ranks)}
        made_rows = table.stage(pa.table(staged | {"__fe_copy": np.arange(len(staged[RANK])) + 1}))
        items = ", ".join(names.get(name) or identifier(name) for name in table.columns)
        return f"SELECT {items}, {ROW}, __fe_copy FROM __fe_rows JOIN {made_rows} USING ({RANK})"

    def _check_parents(self, table: Table, label: str, count: int, complete: int) -> None:
        if (used := min(complete, self.max_samples)) <= self.k_neighbors:
            remedy = f"Set k_neighbors := {used - 1}, or use" if used > 1 else "Use"
            lacking = " with no missing number" * (complete < count)
            raise Error(
                f"SMOTE needs {self.k_neighbors + 1} rows of a class for k_neighbors := {self.k_neighbors}, but has "
                f"{used:,}{lacking} of class {label}. {remedy} method := 'over'."
            )
        if complete < count:
            table.call.notice(f"made no rows from {count - complete:,} of class {label}, for a missing number.")
        if used < complete:
            table.call.notice(
                f"made rows from a sample of {used:,} of the {complete:,} in class {label}. max_samples sets its size."
            )


def _between_neighbours(
    points: Floats, count: int, neighbours: int, random: np.random.Generator
) -> tuple[NDArray[np.int64], Floats]:
    """`count` new points, and the first parent of each."""
    from sklearn.neighbors import NearestNeighbors

    near = NearestNeighbors(n_neighbors=neighbours).fit(points - points.mean(axis=0)).kneighbors(return_distance=False)
    parents = random.integers(len(points), size=count)
    others = near[parents, random.integers(neighbours, size=count)]
    return parents, points[parents] + random.random((count, 1)) * (points[others] - points[parents])
