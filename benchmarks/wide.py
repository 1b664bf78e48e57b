"""2,000 columns imputed and scaled, over 2,000 rows."""

import numpy as np
import pyarrow as pa

import fstore
from benchmarks.harness import Result, medians


def run(repeats: int) -> list[Result]:
    random = np.random.default_rng(0)
    values = np.where(random.random((2000, 2000)) < 0.05, np.nan, random.normal(size=(2000, 2000)))
    table = pa.table({f"x{index}": column for index, column in enumerate(values)})
    stores: list[fstore.Store] = []

    def fit() -> None:
        stores[:] = [fstore.connect()]
        stores[0].register("t", table)
        stores[0].sql("CREATE VIEW v AS SELECT fe_scale(fe_impute(*)) FROM t")

    def apply() -> pa.Table:
        return stores[0].apply("v", table).to_arrow_table()

    fit()
    filled = np.where(np.isnan(values[-1]), np.nanmean(values[-1]), values[-1])
    np.testing.assert_allclose(apply()["x1999"], (filled - filled.mean()) / filled.std(), atol=1e-9)
    seconds = medians({"fit": fit, "apply": apply}, repeats)
    return [Result(f"Wide, {step}", "", taken, None) for step, taken in seconds.items()]
