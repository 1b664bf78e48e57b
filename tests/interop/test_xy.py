import subprocess
import sys

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import fstore
from real_data import iris


@pytest.fixture
def flowers(store):
    store.register("t", iris().append_column("id", [list(range(150))]))
    store.sql("""
        -- @entity id
        -- @label species
        -- @keep sepal_width
        -- @fit_where split = 'train'
        CREATE VIEW v AS SELECT id, species, split, sepal_width, fe_scale(petal_length, petal_width)
        FROM fe_split(t, test_size := 30)""")
    return store


def test_each_side_has_features_only(flowers):
    (X, y), (X_test, y_test) = flowers.xy("v", "train"), flowers.xy("v@1", split="test")
    assert (list(X.columns), y.name) == (["petal_length", "petal_width"], "species")
    assert (X.shape, X_test.shape, flowers.xy("v")[1].shape) == ((120, 2), (30, 2), (150,))
    raw = iris().to_pandas().iloc[flowers.sql("SELECT id FROM v WHERE split = 'train'").df()["id"]]
    np.testing.assert_allclose(X, StandardScaler().fit_transform(raw[X.columns]))
    assert list(y) == list(raw["species"])
    assert LogisticRegression().fit(X, y).score(X_test, y_test) > 0.85


def test_types_are_ones_that_numpy_holds(store):
    store.sql("""
        CREATE TABLE t AS FROM (VALUES (1, true, 1.5, [1, 2]::FLOAT[2], true), (NULL, NULL, NULL, NULL, false))
            t(n, flag, price, vector, y);
        -- @label y
        CREATE VIEW v AS FROM t""")
    X, y = store.xy("v")
    assert list(X.columns) == ["n", "flag", "price", "vector_1", "vector_2"]
    np.testing.assert_array_equal(X.to_numpy(), [[1, 1, 1.5, 1, 2], [np.nan] * 5])
    assert (X.to_numpy().dtype, y.dtype) == (float, bool)


def test_one_row_is_still_a_series(store):
    store.sql("-- @label y\nCREATE VIEW v AS SELECT 1 AS x, 2 AS y")
    assert list(store.xy("v")[1]) == [2]


def test_what_cannot_be_given_is_explained(flowers):
    flowers.sql("CREATE VIEW bare AS SELECT id FROM t;\n-- @label species\nCREATE VIEW whole AS FROM t")
    for ref, split, message in [
        ("bare", None, "bare@1: has no label. Put `-- @label"),
        ("whole", "train", "whole@1: has no column named split"),
        ("v", "validation", "no rows whose split is 'validation'. Choose from: test, train"),
        ("v", "train' OR true --", "has no rows whose split"),
    ]:
        with pytest.raises(fstore.Error, match=message):
            flowers.xy(ref, split)


def test_without_pandas_it_gives_arrow_and_numpy():
    script = """if True:
        import sys
        sys.modules["pandas"] = None
        import fstore
        store = fstore.connect()
        store.sql("-- @label y\\nCREATE VIEW v AS SELECT range AS x, range > 0 AS y FROM range(2)")
        X, y = store.xy("v")
        print(X.to_pydict(), repr(y))
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "{'x': [0, 1]} array([False,  True])\n", done.stderr
