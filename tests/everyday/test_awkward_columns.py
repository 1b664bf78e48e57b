"""Constant columns, text in several Unicode forms, and versions stored before either was handled."""

import numpy as np
import pyarrow as pa
import pytest

import fstore
from fstore_plugins.embedding.tfidf import Terms, TfIdf


@pytest.mark.filterwarnings("ignore::fstore.Warning")
@pytest.mark.parametrize("constant", [0.1, 1234.567, 1e12 + 0.25])
def test_a_constant_column_has_scale_one(on_new_rows, constant):
    calls = ["fe_scale(x)", "fe_minmax(x)", "fe_robust_scale(x)", "fe_power(x)", "fe_power(x, method := 'box-cox')"]
    found = on_new_rows(
        ", ".join([*calls, "fe_pca(x)"]), [{"x": constant}] * 37, [{"x": constant}, {"x": constant + 2}]
    )
    assert list(found.iloc[0]) == [0] * 6
    np.testing.assert_allclose(found.iloc[1], 2)


def test_a_constant_column_keeps_its_outputs(on_new_rows):
    calls = "fe_quantile(x) AS q, fe_clip(x) AS c, fe_bin(x, strategy := 'optimal', target := y) AS b, fe_spline(x)"
    found = on_new_rows(calls, [{"x": 0.1, "y": i % 2} for i in range(37)], [{"x": 0.1}])
    np.testing.assert_allclose(found.iloc[0], [0, 0.1, 0, 1 / 6, 2 / 3, 1 / 6, 0, 0, 0, 0], atol=1e-12)


SPELLINGS = [
    ("caf\u00e9", "CAFE\u0301"),
    ("\u039f\u0394\u039f\u03a3", "\u03bf\u03b4\u03bf\u03c2"),
    ("stra\u00dfe", "STRASSE"),
    ("\ufb01ne", "\uff26\uff29\uff2e\uff25"),
    ("\u0130zmir", "izmir"),
    ("\ud55c\uad6d", "\u1112\u1161\u11ab\u1100\u116e\u11a8"),
]


@pytest.mark.parametrize(
    "call",
    [
        "fe_tfidf(s, output := 'array')",
        "fe_tfidf(s, output := 'array', analyzer := 'char_wb', ngram_range := [2, 3])",
        "fe_word2vec(s, min_count := 1, vector_size := 3)",
    ],
)
def test_spellings_of_one_word_are_one_token(on_new_rows, call):
    one, other = ([{"s": f"{word} x"} for word in words] for words in zip(*SPELLINGS, strict=True))
    found = np.stack(on_new_rows(call, one, one + other).s)
    np.testing.assert_array_equal(found[: len(one)], found[len(one) :])
    assert len(np.unique(found, axis=0)) == len(one)


def test_a_lists_tokens_are_composed_and_keep_their_case(on_new_rows):
    rows = [{"s": ["caf\u00e9", "cafe\u0301", "Caf\u00e9"]}]
    assert on_new_rows("fe_tfidf(s)", rows, rows).shape == (1, 2)


@pytest.mark.parametrize("call", ["fe_onehot(s)", "fe_hash(s)", "fe_multihot(s)"])
def test_categories_in_two_forms_are_warned_of(store, call):
    store.register("t", pa.table({"s": ["caf\u00e9", "cafe\u0301"]}))
    with pytest.warns(fstore.Warning, match="two Unicode forms.*nfc_normalize"):
        store.sql(f"SELECT {call} FROM t")


@pytest.mark.parametrize("call", ["fe_tfidf(s)", "fe_word2vec(s || ' ' || s, min_count := 1)"])
def test_text_without_spaces_is_warned_of(store, call):
    store.register("t", pa.table({"s": ["荷物がまだ届いていません", "返品の方法を教えてください"]}))
    with pytest.warns(fstore.Warning, match="no spaces.*char"):
        store.sql(f"SELECT {call} FROM t")


@pytest.mark.parametrize("operator", ["fe_label", "fe_onehot", "fe_multihot"])
def test_a_misspelt_category_is_warned_of(store, operator):
    store.register("t", pa.table({"s": ["small", "large"]}))
    with pytest.warns(fstore.Warning, match="has 'large', which categories lacks, and never 'lagre'"):
        store.sql(f"SELECT {operator}(s, categories := ['small', 'lagre']) FROM t")


def test_an_earlier_vocabulary_is_still_matched_as_it_was_learned(store, on_new_rows, monkeypatch):
    old = Terms(**TfIdf.upgrade({"vocabulary": ["stra\u00dfe"], "idf": np.ones(1)}, 1))
    monkeypatch.setattr(TfIdf, "fit", lambda self, x: old)
    found = on_new_rows("fe_tfidf(s)", [{"s": ""}], [{"s": "Stra\u00dfe"}, {"s": "strasse"}])
    assert list(found.iloc[:, 0]) == [1, 0]


@pytest.mark.parametrize(
    "step",
    [
        "fe_impute(x)",
        "fe_impute(x) OVER (PARTITION BY y)",
        "fe_target(y, target := x, key := i)",
        "fe_impute_knn(x, i, n_neighbors := 7).x",
        "fe_impute_iterative(x, i).x",
        "fe_fill(x, order_by := i, direction := 'linear')",
    ],
)
def test_a_step_leaves_a_constant_exactly_constant(store, step):
    """Otherwise a scaler after it would blow the last bit up into a feature."""
    for constant in (0.1, 1234.567):
        store.register("t", [{"i": i, "y": i % 2, "x": None if i % 5 == 2 else constant} for i in range(77)])
        assert store.sql(f"SELECT DISTINCT v FROM (SELECT {step} AS v FROM t)").fetchall() == [(constant,)]


def test_a_column_that_is_nearly_constant_keeps_its_mean(store):
    store.register("t", [{"x": x} for x in (2.0**30, 2.0**30 + 1, None)])
    assert store.sql("SELECT fe_impute(x) FROM t").fetchall()[-1] == (2**30 + 0.5,)
