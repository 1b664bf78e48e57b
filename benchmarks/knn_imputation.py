"""Nearest-neighbour imputation of 20,000 rows of 10 columns, with 5% missing."""

import numpy as np
import pyarrow as pa
from sklearn.impute import KNNImputer

import fstore
from benchmarks.harness import Result, faster, medians
from fstore.api import Floats


def run(repeats: int) -> list[Result]:
    random = np.random.default_rng(0)
    rows = np.where(random.random((20_000, 10)) < 0.05, np.nan, random.normal(size=(20_000, 10)))
    table = pa.table({f"x{index}": column for index, column in enumerate(rows.T)})

    def ours() -> pa.Table:
        with fstore.connect() as store:
            store.register("t", table)
            return store.sql("SELECT fe_impute_knn(*) FROM t").to_arrow_table()

    def theirs() -> Floats:
        return np.asarray(KNNImputer().fit_transform(rows))

    np.testing.assert_allclose(np.column_stack(ours().columns), theirs(), atol=1e-12)
    seconds = medians({"ours": ours, "theirs": theirs}, repeats)
    return [faster("KNN imputation", "scikit-learn", seconds["ours"], seconds["theirs"], 16)]
