"""Fitting a scaler for each of 100,000 groups in 1M rows, beside a bare GROUP BY of the same statistics."""

import duckdb
import numpy as np
import pyarrow as pa

import fstore
from benchmarks.harness import Result, at_most, medians

ROWS, GROUPS = 1_000_000, 100_000
BARE = "SELECT g, avg(x) AS mean, stddev_pop(x) AS std, min(x), max(x) FROM t GROUP BY g"


def run(repeats: int) -> list[Result]:
    table = pa.table({"g": np.arange(ROWS) % GROUPS, "x": np.random.default_rng(0).normal(size=ROWS)})
    bare = duckdb.connect()
    bare.register("t", table)
    stores: list[fstore.Store] = []

    def fit() -> None:
        stores[:] = [fstore.connect()]
        stores[0].register("t", table)
        stores[0].sql("CREATE VIEW v AS SELECT fe_scale(x) OVER (PARTITION BY g) AS z FROM t")

    fit()
    statistics = bare.sql(f"{BARE} ORDER BY g").to_arrow_table()
    expected = (table["x"][:GROUPS].to_numpy() - statistics["mean"].to_numpy()) / statistics["std"].to_numpy()
    np.testing.assert_allclose(stores[0].sql("FROM v").to_arrow_table()["z"][:GROUPS], expected, atol=1e-9)
    ours, theirs = medians({"fit": fit, "bare": lambda: bare.sql(BARE).to_arrow_table()}, repeats).values()
    return [at_most("Many groups", "a bare GROUP BY", ours, theirs, 6.6)]
