"""What the three reports share: sampling a table, and giving a row for each column."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from fstore.api import ColumnRef, Count, Seed, Table, TableOperator
from fstore.api.statistics import Collector, Sample, readable

TEXT, NUMBER, WHOLE, FLAG = pa.string(), pa.float64(), pa.int64(), pa.bool_()


@dataclass(frozen=True, kw_only=True)
class Report(TableOperator[None]):
    is_report = True

    max_samples: Count | None = 100_000
    """Distributions come from a sample of at most this many rows. NULL takes them all."""
    seed: Seed = 0
    """Decides the sample."""

    def sampled(self, table: Table, columns: Sequence[ColumnRef]) -> list[Sample]:
        collector = Collector([(x.name, x.type) for x in columns], self.max_samples, self.seed)
        for batch in table.rows.stream({f"c{at}": readable(x, x.type) for at, x in enumerate(columns)}):
            collector.add(batch)
        if self.max_samples and collector.rows > self.max_samples:
            table.call.notice(
                f"took distributions from {self.max_samples:,} of {collector.rows:,} rows. Set max_samples for more."
            )
        return collector.samples()


def selected(table: Table, rows: Iterable[Mapping[str, Any]], /, **columns: pa.DataType) -> str:
    """A SELECT of the rows. A key that a row lacks is NULL."""
    return f"SELECT * FROM {table.stage(pa.Table.from_pylist(list(rows), pa.schema(columns)))}"
