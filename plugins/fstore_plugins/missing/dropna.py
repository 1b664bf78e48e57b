"""Dropping the rows or columns that have too few values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fstore.api import ColumnRef, Error, Range, Table, TableOperator, joined


@dataclass(frozen=True)
class Dropped:
    dropped: list[str]
    """Columns. It is empty when rows are dropped."""


@dataclass(frozen=True)
class DropNa(TableOperator[Dropped]):
    """Drop the rows, or the columns, that have missing values.

    New rows need not have a label, so at apply `split` and tagged columns count as present, except an entity or
    timestamp that `subset` names. Columns are chosen once, at fit, and a tagged one is never dropped.
    """

    name = "fe_dropna"
    example = "FROM fe_dropna((FROM (VALUES (1, 'a'), (2, NULL), (NULL, NULL)) t(x, y)), how := 'all')"
    drops_rows = True

    how: Literal["any", "all"] | None = None
    """Drop if any value is missing, which is the default, or only if all are."""
    thresh: Annotated[int, Range(0)] | None = None
    """In place of `how`: keep what has at least this many values."""
    subset: tuple[ColumnRef, ...] = ()
    """The columns to judge. By default, all."""
    axis: Literal["rows", "columns"] = "rows"
    """What to drop."""

    def __post_init__(self) -> None:
        if self.how is not None and self.thresh is not None:
            raise Error("how and thresh cannot both decide what to drop. Keep one.")

    def _judged(self, table: Table) -> list[ColumnRef]:
        return list({ref.name: ref for ref in self.subset or map(table.ref, table.columns)}.values())

    def _least(self, most: int) -> int:
        return self.thresh if self.thresh is not None else 1 if self.how == "all" else most

    def fit(self, table: Table) -> Dropped:
        judged = self._judged(table)
        if self.axis == "rows":
            if self._least(len(judged)) > len(judged):
                raise Error(f"no row can have {self.thresh:,} values in {len(judged):,} columns. Lower thresh.")
            return Dropped([])
        refs = [table.ref(ref.name) for ref in judged if ref.name.lower() not in table.tagged]
        rows, *counts = table.rows.aggregates([("count(*)", ()), *(("count({})", (ref,)) for ref in refs)])
        dropped = [ref.name for ref, count in zip(refs, counts, strict=True) if count < self._least(rows)]
        if len(dropped) == len(table.columns):
            raise Error(
                f"would drop every column: the fullest has {max(counts):,} values in {rows:,} rows, and "
                f"{self._least(rows):,} are needed. Set a lower thresh."
            )
        return Dropped(dropped)

    def apply(self, table: Table, state: Dropped) -> str:
        if self.axis == "columns":
            return table.select(name for name in table.columns if name not in state.dropped)
        judged = self._judged(table)
        tested = judged if table.call.training else [ref for ref in judged if not self._is_optional(ref, table)]
        least = self._least(len(judged)) - (len(judged) - len(tested))
        if least <= 0:
            return f"SELECT * FROM {table.sql}"
        present = [ref.is_not_null() for ref in tested]
        if least in (1, len(tested)):
            enough = joined("", present, " OR " if least == 1 else " AND ", "")
        else:  # a list, since a sum of many terms would nest too deep
            enough = joined("list_sum([", (test.cast("INTEGER") for test in present), ", ", "])") >= least
        return f"SELECT * FROM {table.sql} WHERE {table.render(enough)}"

    def _is_optional(self, ref: ColumnRef, table: Table) -> bool:
        tags = table.call.tags
        keys = {key.lower() for key in (*tags.entity, tags.timestamp, tags.created) if key} if self.subset else set()
        return ref.name.lower() in table.tagged - keys

    @classmethod
    def summary(cls, state: Dropped) -> Mapping[str, Any]:
        return {"dropped": state.dropped} if state.dropped else {}
