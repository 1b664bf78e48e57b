"""A random sample of the rows."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

from fstore.api import ColumnRef, Copies, Count, Error, Range, Seed, Table, TableOperator, identifier
from fstore_plugins.sampling.shuffling import RANK, ROW, ranked, uniform
from fstore_plugins.sampling.strata import classes_of, interleaved, refuse_lone_classes, with_replacement


@dataclass(frozen=True)
class Sample(TableOperator[None]):
    """A seeded sample of exactly the size asked for, in the source's order. At apply every row passes."""

    name = "fe_sample"
    example = "FROM fe_sample((FROM range(100) t(id)), n := 3)"
    trains_otherwise = True

    n: Count | None = None
    """How many rows to take."""
    fraction: Annotated[float, Range(0, 1e6, open=True)] | None = None
    """What share of the rows to take, rounded to the nearest count."""
    replace: bool = False
    """Whether a row can be drawn again, so that the sample may exceed the table."""
    stratify: tuple[ColumnRef, ...] = ()
    """Classes whose shares the sample keeps."""
    seed: Seed = 0
    """Decides the rows."""

    def __post_init__(self) -> None:
        if (self.n is None) == (self.fraction is None):
            raise Error("needs either n := a count of rows or fraction := a share of them. Give exactly one.")

    def fit(self, table: Table) -> None:
        if self.stratify:
            refuse_lone_classes(table, self.stratify)

    def copies(self, table: Table) -> Copies | None:
        return Copies(self.name) if self.replace else None

    def apply(self, table: Table, state: None) -> str:
        if not table.call.training:
            return f"SELECT * FROM {table.sql}"
        total = table.query(f"SELECT count(*) FROM {table.sql}")[0][0].as_py()
        size = self.n or round(Decimal(repr(self.fraction)) * total)
        if size > total and not (self.replace and total):
            remedy = "Ask for fewer, or set replace := true" if total else "Check the table"
            raise Error(f"cannot take {size:,} rows from {total:,}. {remedy}.")
        columns = ", ".join(map(identifier, table.columns))
        if self.replace and total:
            reached = f"(({{}})::HUGEINT * {size} + {total // 2}) // {total}".format
            draws = f"{reached('before + size')} - {reached('before')}"
            drawn = with_replacement(ranked(table), classes_of(table, self.stratify), draws, self.seed)
        else:  # salted, or a sample of a split would be its test rows
            rows, order = interleaved(table, self.stratify, uniform(f"'sample' || {RANK}", self.seed))
            drawn = f"SELECT * FROM {rows} ORDER BY {order} LIMIT {size}"
        return f"SELECT {columns} FROM ({drawn}) ORDER BY {ROW}"
