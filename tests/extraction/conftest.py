import json

import numpy as np
import pyarrow as pa
import pytest


class Model:
    """A stored view of one call, over NumPy matrices."""

    def __init__(self, store, call, rows, **others):
        self.store = store
        store.register("t", self.table(rows, **others))
        store.sql(f"CREATE OR REPLACE VIEW v AS SELECT {call} FROM t")

    @staticmethod
    def table(rows, **others):
        return pa.table({f"x{index}": column for index, column in enumerate(rows.T)} | others)

    def __call__(self, rows):
        return np.column_stack(self.store.apply("v", self.table(rows)).to_arrow_table().columns)

    def __getitem__(self, name):
        return np.array(json.loads(dict(self.store.sql("SELECT name, value FROM fe_state(v)").fetchall())[name]))


@pytest.fixture
def fit(store):
    """`fit("fe_pca(*)", matrix)` gives a function of new rows, which has the state by name."""
    return lambda call, rows, **others: Model(store, call, rows, **others)
