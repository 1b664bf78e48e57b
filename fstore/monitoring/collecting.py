"""Collecting the exact counts and the sample of some rows: here, or on the workers that share them."""

from collections.abc import Callable, Iterable
from itertools import accumulate

import pyarrow as pa

from fstore.api.statistics import Collector, Sample
from fstore.engine.shares import Shares

_POSITION = "__fe_sampled_row"


def collected(batches: Iterable[pa.RecordBatch], collector: Collector) -> Collector:
    for batch in batches:
        collector.add(batch)
    return collector


def collected_on_workers(shares: Shares, new_collector: Callable[[], Collector]) -> list[Sample]:
    *starts, rows = _starts(shares)
    collectors, whole = [new_collector() for _ in starts], new_collector()
    for collector, start in zip(collectors, starts, strict=True):
        collector.start_at(start, rows)
    for collector in shares.streamed("FROM rows", collected, collectors):
        whole.merge(collector)
    return whole.samples()


def is_sampled(position: str, size: int, rows: int) -> str:
    """SQL for whether a row is among about `size` of all the `rows`."""
    return f"hash({position}) < {2**64 * size // rows}::UBIGINT" if size < rows else "true"


def sampled_on_workers(shares: Shares, size: int) -> str:
    """A SELECT of about `size` of the rows."""
    *starts, rows = _starts(shares)
    query = f"SELECT * EXCLUDE ({_POSITION}) FROM rows WHERE {is_sampled(_POSITION, size, rows)}"
    return f"FROM {shares.numbered(_POSITION, starts).gathered(query)}"


def _starts(shares: Shares) -> list[int]:
    """How many rows come before each share, and then how many there are. Rows are sampled by their positions."""
    counts = shares.reduced("SELECT count(*) AS n FROM rows", pa.Table.to_pylist)
    return list(accumulate((row["n"] for [row] in counts), initial=0))
