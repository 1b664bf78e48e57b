"""An isolation forest of 100 trees, fitted to and scoring 1M rows of 10 columns."""

import numpy as np
import pyarrow as pa
from sklearn.ensemble import IsolationForest

import fstore
from benchmarks.harness import Result, faster, medians
from fstore.api import Floats


def run(repeats: int) -> list[Result]:
    random = np.random.default_rng(0)
    rows = random.normal(size=(1_000_000, 10))
    rows[::100] *= 3
    table = pa.table({f"x{index}": column for index, column in enumerate(rows.T)})

    def ours(rows: pa.Table = table) -> pa.Table:
        with fstore.connect() as store:
            store.register("t", rows)
            return store.sql("SELECT fe_iforest(*) FROM t").to_arrow_table()

    def theirs(rows: Floats = rows) -> Floats:
        return -np.asarray(IsolationForest(random_state=0).fit(rows).score_samples(rows))

    # Up to 50,000 rows both grow the same trees, but for a cut that single precision moves past a value.
    assert np.isclose(ours(table[:50_000])["iforest_score"], theirs(rows[:50_000])).mean() > 0.999
    # Beyond that they draw other rows, and differ as two seeds do.
    assert np.corrcoef(ours()["iforest_score"], theirs())[0, 1] > 0.9
    seconds = medians({"ours": ours, "theirs": theirs}, repeats)
    return [faster("Isolation forest", "scikit-learn", seconds["ours"], seconds["theirs"], 5.4)]
