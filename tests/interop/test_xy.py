import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import fstore
from real_data import iris, penguins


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


@pytest.fixture
def birds(store):
    store.register("t", penguins().rename_axis("id").reset_index())
    return store


def test_sparse_outputs_spread_as_their_columns_would(birds):
    for name, output in (("dense", "columns"), ("thin", "sparse")):
        birds.sql(f"""
            CREATE VIEW {name}_parts AS
            SELECT year, fe_onehot(sex, drop := 'first', output := '{output}'), bill_length_mm,
                   fe_tfidf(species || ' ' || island, output := '{output}') AS words,
                   fe_binarize(island, output := '{output}'), fe_multihot(species, output := '{output}')
            FROM t;
            -- @label year
            CREATE VIEW {name} AS FROM {name}_parts""")
    (dense, y), (thin, y_thin) = birds.xy("dense"), birds.xy("thin", sparse=True)
    assert (thin.format, list(y_thin)) == ("csr", list(y))
    np.testing.assert_allclose(thin.toarray(), dense.to_numpy(float))
    np.testing.assert_allclose(birds.xy("dense", sparse=True)[0].toarray(), dense.to_numpy(float))


def test_a_sparse_matrix_holds_no_text(birds):
    birds.sql("-- @label year\nCREATE VIEW v AS FROM t")
    with pytest.raises(fstore.Error, match=r"species is .*Encode it"):
        birds.xy("v", sparse=True)


def test_categories_are_numbered_alike_on_each_side(birds):
    birds.sql("""
        -- @label year
        -- @fit_where split = 'train'
        CREATE VIEW v AS SELECT year, split, species, sex, id FROM fe_split(t, order_by := id, test_size := 9)""")
    for side in ("train", "test"):
        X, _ = birds.xy("v", side, categories=True)
        assert list(X.species.cat.categories) == ["Adelie", "Chinstrap", "Gentoo"]
        assert X.astype(object).equals(birds.xy("v", side)[0].astype(object))
    assert set(X.species.cat.codes) == {1}


def test_the_transformer_keeps_the_categories_of_its_fit(birds):
    birds.sql("CREATE VIEW v AS SELECT island, year FROM t")
    step = clone(birds.transformer("v", categories=True)).fit(penguins())
    new = pd.DataFrame({"island": ["Torgersen", "Anvers", None], "year": 2010})
    assert list(step.transform(new).island.cat.codes) == [2, -1, -1]
    assert step.set_output(transform="polars").transform(new)["island"].to_physical().to_list() == [2, None, None]
