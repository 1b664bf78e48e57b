"""Fit and project 1M x 10 to 3 components, and 200,000 x 200 to 20, from an Arrow table in memory.

The target is against scikit-learn given the same table. Its time on a ready NumPy matrix is shown too.
"""

import numpy as np
import pyarrow as pa
from sklearn.decomposition import PCA

import fstore
from benchmarks.harness import Result, at_most, medians

SHAPES = [(1_000_000, 10, 3), (200_000, 200, 20)]


def _compare(rows: int, width: int, kept: int, repeats: int) -> list[Result]:
    random = np.random.default_rng(0)
    columns = random.normal(size=(width, width)) @ random.normal(size=(width, rows)) + 100
    table = pa.table({f"x{index}": column for index, column in enumerate(columns)})
    with fstore.connect() as store:
        store.register("t", table)
        contenders = {
            "fstore": lambda: store.sql(f"SELECT fe_pca(*, n_components := {kept}) FROM t").to_arrow_table(),
            "table": lambda: PCA(kept).fit_transform(table),
            "matrix": lambda: PCA(kept).fit_transform(columns.T),
        }
        np.testing.assert_allclose(np.column_stack(contenders["fstore"]().columns), contenders["table"](), atol=1e-6)
        seconds = medians(contenders, repeats)
    name, ours = f"PCA, {rows:,} x {width}", seconds["fstore"]
    return [
        at_most(name, "scikit-learn, same table", ours, seconds["table"], 1.3),
        Result(name, "scikit-learn, NumPy matrix", ours, seconds["matrix"]),
    ]


def run(repeats: int) -> list[Result]:
    return [result for shape in SHAPES for result in _compare(*shape, repeats)]
