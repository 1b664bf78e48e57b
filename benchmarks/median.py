"""A median over `all`, on 100 keys, with 200,000 events and labels against 20,000."""

import duckdb
import numpy as np

import fstore
from benchmarks.harness import Result, at_most, medians
from benchmarks.windows import joined, rows

_VIEW = """
-- @entity id
-- @timestamp ts
-- @window all
CREATE VIEW spend AS SELECT id, median(x) AS middle FROM events GROUP BY id"""
_FIRST_LABELS = """
    SELECT (SELECT median(x) FROM events WHERE events.id = labels.id AND ts < t)
    FROM (SELECT *, row_number() OVER () AS number FROM labels LIMIT 200) AS labels ORDER BY number"""


def fill(store: fstore.Store, count: int) -> None:
    store.register("events", duckdb.sql(rows(count, 100)).to_arrow_table())
    store.register("labels", duckdb.sql(f"SELECT id, ts AS t FROM ({rows(count, 100, seed=3)})").to_arrow_table())
    store.sql(_VIEW)
    np.testing.assert_array_equal(joined(store)["middle_all"][:200], store.sql(_FIRST_LABELS).to_arrow_table()[0])


def run(repeats: int) -> list[Result]:
    with fstore.connect() as small, fstore.connect() as large:
        fill(small, 20_000)
        fill(large, 200_000)
        seconds = medians({"small": lambda: joined(small), "large": lambda: joined(large)}, repeats)
    return [at_most("Median at 10x", "itself", seconds["large"], seconds["small"], 15)]
