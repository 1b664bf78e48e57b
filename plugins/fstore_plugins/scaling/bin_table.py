"""A scorecard's table of one column's bins."""

from dataclasses import dataclass, fields
from typing import Annotated, Any

import numpy as np
import pyarrow as pa

from fstore.api import Column, ColumnRef, Error, Expression, Range, Table, TableOperator, types
from fstore.api.maths import evidence
from fstore_plugins.encoding.evidence import two_classes
from fstore_plugins.scaling.bins import MISSING_BIN, Bin, Binning, Strategy


@dataclass(frozen=True, kw_only=True)
class BinTable(Binning, TableOperator[None]):
    """A row for each bin of `x`: `bin, low, high, rows, positives, rate, woe, information_value`.

    Numbers are binned as `fe_bin` bins them, by default optimally, and missing values are the bin -1. Any other column
    has a bin for each value. The last column sums to the information value of `x`. Rows with no target are left out.
    """

    name = "fe_bin_table"
    example = (
        "FROM fe_bin_table((SELECT i AS age, i % 10 < i // 10 AS ill FROM range(80) t(i)), x := age, target := ill)"
    )
    is_report = True

    x: ColumnRef
    """The column to bin."""
    target: ColumnRef
    """A label of two classes. The greater is the positive one."""
    strategy: Strategy = "optimal"
    """As in `fe_bin`."""
    smooth: Annotated[float, Range(0, 1e15)] = 0.0
    """Added to each bin's count of either class, as in `fe_woe`. With 0, a class that a bin lacks counts half a row."""

    def apply(self, table: Table, state: None) -> str:
        rows = table.rows.where(self.target.is_not_null())
        positive = two_classes(Column(self.target, table.rows))[1]
        if types.is_nested(self.x.type):
            raise Error(f"needs single values, but {self.x.name} is {self.x.type}. Take one field or element of it.")
        if is_number := types.is_numeric(self.x.type):
            numbers = Column(self.x, table.rows).derive(self.x.cast("DOUBLE"))
            numbers.value.given_type = self.x.type
            bin, limits = self._numbered(numbers)
        else:
            bin, limits = self.x, {}
        found = rows.query(
            {"bin": bin, "is_positive": self.target.eq(positive)},
            f"""SELECT bin, count(*) AS rows, count(*) FILTER (is_positive) AS positives
                FROM rows GROUP BY bin ORDER BY {"bin < 0, abs(bin)" if is_number else "bin"}""",
        )
        sizes, positives = found["rows"].to_numpy(), found["positives"].to_numpy()
        cells = np.column_stack([sizes - positives, positives]) + self.smooth
        weights, information = evidence(cells, cells.sum(axis=0))
        low, high = zip(*(limits.get(value, (None, None)) for value in found["bin"].to_pylist()), strict=True)
        columns: dict[str, Any] = {
            "bin": found["bin"],
            "low": pa.array(low, pa.float64()),
            "high": pa.array(high, pa.float64()),
            "rows": sizes,
            "positives": positives,
            "rate": positives / sizes,
            "woe": weights,
            "information_value": information,
        }
        return f"SELECT * FROM {table.stage(pa.table(columns))}"

    def _numbered(self, x: Column) -> tuple[Expression, dict[int, tuple[float, float]]]:
        """Each row's bin, and each bin's limits."""
        shared = {field.name: getattr(self, field.name) for field in fields(Binning)}
        target = self.target if self.strategy in ("tree", "optimal") else None
        operator = Bin(strategy=self.strategy, target=target, **shared)
        edges = operator.fit(x)
        return operator.number(x.value, edges).fill(MISSING_BIN), operator.limits(edges)
