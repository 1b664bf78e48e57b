"""The table of labels, and the sample of it on which features are tried."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fstore.api import types
from fstore.api.errors import Error
from fstore.api.quoting import identifier, spelled_in
from fstore.api.tags import SPLIT
from fstore.suggest.schema import SourceTable
from fstore.suggest.words import NameMaker, spelt

LearningTask = Literal["binary", "multiclass", "regression"]

MOST_ROWS = 20_000
FEWEST_ROWS = 100
_FEWEST_SAMPLED = 6000
_MOST_CLASSES = 20
_MOST_NUMBERED_CLASSES = 5
"""Whole numbers with more values than this are taken for an amount."""
_HELD_OUT = 0.25


class Labels:
    def __init__(self, table: SourceTable, label: str, entity: str, as_of: str) -> None:
        self.label, self.entity = table.column(label, "label"), table.column(entity, "entity")
        self.as_of = table.column(as_of, "as_of")
        if len({self.label, self.entity, self.as_of}) < 3:
            raise Error("label, entity and as_of must be three different columns.")
        self.split = spelled_in(table.columns, SPLIT)
        self.whole = table
        usable = [f"{identifier(column)} IS NOT NULL" for column in (self.label, self.entity, self.as_of)]
        usable += [f"isfinite({identifier(c)})" for c in (self.label, self.as_of) if _may_be_infinite(table.columns[c])]
        usable += [f"lower(trim({SPLIT}::VARCHAR)) IS DISTINCT FROM 'test'"] if self.split else []
        rows = f"FROM ({table.rows}) WHERE {' AND '.join(usable)}"
        self.table = SourceTable(table.name, rows, table.database, table.settings)
        """Without the test rows, which nothing that decides the features may see."""
        if self.table.count < FEWEST_ROWS:
            raise Error(
                f"{table.name} has {self.table.count:,} rows with a label, an entity and a time, outside any test "
                f"split. It takes {FEWEST_ROWS} to tell features from chance."
            )
        if not self.table.family(self.entity):
            raise Error(
                f"entity names {self.entity}, which is {table.columns[self.entity]}. Give whole numbers or text."
            )
        self.time, self.rows = self.as_of, spelt(table.name)
        """The name of each row's time, and what follows FROM to give it."""
        self.time_sql = spelt(self.as_of)
        if not types.is_moment(type := table.columns[self.as_of]):
            if not self.table.holds_years(self.as_of):
                raise Error(
                    f"as_of names {self.as_of}, which is {types.spoken(type)}. Give a date, a timestamp or a year."
                )
            self.time = NameMaker(*table.columns).new("year_start")
            self.time_sql = f"make_date({spelt(self.as_of)}::INTEGER, 1, 1)"
            self.rows = f"(SELECT *, {self.time_sql} AS {self.time} FROM {self.rows})"

    def task(self, given: LearningTask | None) -> LearningTask:
        y, type = identifier(self.label), self.table.columns[self.label]
        is_number, distinct = types.is_numeric(type), self.table.value(f"count(DISTINCT {y})")
        if distinct < 2:
            raise Error(
                f"the label {self.label} is always {self.table.value(f'min({y})')}, so there is nothing to predict. "
                "Check label, and how the labels were made."
            )
        if not is_number and (given == "regression" or not types.is_categorical(type)):
            raise Error(f"the label {self.label} is {types.spoken(type)}. Make a number of it.")
        is_amount = is_number and (distinct > _MOST_NUMBERED_CLASSES or self.table.value(f"bool_or({y} <> floor({y}))"))
        if given == "regression" or (given is None and is_amount and distinct > 2):
            return "regression"
        if distinct > (most := 2 if given == "binary" else _MOST_CLASSES):
            raise Error(f"the label {self.label} has {distinct:,} classes, and may have {most}. Merge the rare ones.")
        return "binary" if distinct == 2 else "multiclass"

    def sample(self, task: LearningTask, events: int, most_events: int, seed: int) -> "LabelSample":
        """Whole entities are taken, so that few `events` need be read. If they are few, some rows of each are."""
        table, entity, y = self.table, identifier(self.entity), identifier(self.label)
        wanted = min(MOST_ROWS, max(_FEWEST_SAMPLED, table.count * most_events // max(events, 1)))
        entities = table.value(f"count(DISTINCT {entity})")
        share = max(wanted / table.count, min(events and most_events / events, 1), 1000 / entities)
        keys = ", ".join(map(identifier, table.links))
        taken = f"hash({entity}::VARCHAR, {seed}) % 1000000 < {min(share, 1) * 1e6}"
        rows = table.database.arrow(f"""
            FROM (
                SELECT {keys}, {self.time_sql} AS {identifier(self.time)}, {y} FROM ({table.rows}) WHERE {taken}
                ORDER BY hash({keys}, {self.time_sql}, {seed}), {y} LIMIT {MOST_ROWS}
            ) ORDER BY {identifier(self.time)}, {keys}, {y}""")
        return self._split_by_time(rows, task)

    def _split_by_time(self, rows: pa.Table, task: LearningTask) -> "LabelSample":
        database = self.table.database
        y = f"{identifier(self.label)}::DOUBLE" if task == "regression" else _numbered(self.label)
        numbers = database.arrow(f"""
            SELECT {y} AS y, {_numbered(self.entity)} AS entity, {_numbered(self.time)} AS time
            FROM (SELECT *, row_number() OVER () AS __fe_row FROM {database.stage(rows)}) ORDER BY __fe_row""")
        values, entities, times = (column.to_numpy() for column in numbers.columns)
        starts = np.flatnonzero(np.diff(times)) + 1
        if not len(starts):
            raise Error(
                f"all the labels have one {self.as_of}, so none can be held out by time. Make labels at several "
                "times, as with fe_cutoffs, or check as_of."
            )
        cut = int(starts[np.argmin(abs(starts - (1 - _HELD_OUT) * len(times)))])
        for side, part in (("earlier", values[:cut]), ("later", values[cut:])):
            if len(part) < FEWEST_ROWS // 5 or np.ptp(part) == 0:
                raise Error(
                    f"split by {self.as_of}, the {len(part):,} {side} rows are too few or have a single {self.label}, "
                    "so features cannot be judged. Give labels of more times, or check as_of."
                )
        return LabelSample(rows, task, values, entities, times, cut)


@dataclass(frozen=True)
class LabelSample:
    rows: pa.Table
    """The keys, the time and the label, in order of time."""
    task: LearningTask
    y: NDArray[Any]
    """The amount, or the class's number."""
    entities: NDArray[np.int64]
    times: NDArray[np.int64]
    """Numbered from 0, as the entities are."""
    cut: int
    """The rows from here on are held out."""


def _numbered(column: str) -> str:
    return f"dense_rank() OVER (ORDER BY {identifier(column)}) - 1"


def _may_be_infinite(type: str) -> bool:
    return types.is_float(type) or types.is_moment(type)
