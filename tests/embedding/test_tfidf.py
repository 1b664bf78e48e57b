import json

import numpy as np
import pyarrow as pa
import pytest
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfVectorizer


@pytest.fixture(scope="module")
def lines():
    """Real prose: the descriptions of scikit-learn's data sets."""
    loaders = (datasets.load_iris, datasets.load_wine, datasets.load_diabetes, datasets.load_breast_cancer)
    return [line for load in loaders for line in load().DESCR.splitlines()]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ngram_range": (1, 3), "min_df": 2},
        {"sublinear_tf": True, "lowercase": False, "max_df": 0.02},
        {"ngram_range": (2, 2), "min_df": 0.01},
        {"max_features": 2},
    ],
    ids=str,
)
def test_agrees_with_scikit_learn_on_new_text(store, lines, options):
    store.register("t", pa.table({"s": lines[::2]}))
    parameters = "".join(f", {name} := {json.dumps(value)}" for name, value in options.items())
    store.sql(f"CREATE VIEW v AS SELECT fe_tfidf(s{parameters}, output := 'array') FROM t")
    theirs = TfidfVectorizer(**options).fit(lines[::2])
    [(vocabulary,)] = store.sql("SELECT value FROM fe_state(v) WHERE name = 'vocabulary'").fetchall()
    assert json.loads(vocabulary) == list(theirs.get_feature_names_out())
    ours = [row for (row,) in store.apply("v", pa.table({"s": lines})).fetchall()]
    np.testing.assert_allclose(ours, theirs.transform(lines).toarray(), atol=1e-12)


def test_outputs_agree_and_a_row_alone_matches_the_batch(store, lines):
    store.register("t", pa.table({"s": [*lines, None] * 8}))
    calls = (f"fe_tfidf(s, max_features := 30, output := '{o}') AS \"{o}\"" for o in ("sparse", "array", "columns"))
    store.sql(f"CREATE VIEW v AS SELECT s, {', '.join(calls)} FROM t")
    rows = store.sql("FROM v").fetchall()
    assert len(rows) > 2048
    for text, sparse, array, *columns in rows:
        if text is None:
            assert {sparse, array, *columns} == {None}
        else:
            assert list(array) == columns
            assert dict(zip(*sparse.values(), strict=True)) == {at: w for at, w in enumerate(array) if w}
    for row in rows[-30::10]:
        assert store.apply("v", [{"s": row[0]}]).fetchall() == [row]
