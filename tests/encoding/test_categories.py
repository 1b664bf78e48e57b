"""The encoders against scikit-learn and pandas, fitted to some penguins and applied to the rest."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing as sk

import fstore

MASS = "body_mass_g"  # some masses are rare, and some are only in the second half


def weighed(penguins):
    return (half[[MASS]].dropna() for half in penguins)


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize(
    ("given", "options"),
    [
        ("drop := NULL", {}),
        ("drop := 'first'", {"drop": "first"}),
        ("min_frequency := 3", {"min_frequency": 3}),
        ("min_frequency := 0.02, drop := 'first'", {"min_frequency": 0.02, "drop": "first"}),
        (
            "max_categories := 9, handle_unknown := 'infrequent'",
            {"max_categories": 9, "handle_unknown": "infrequent_if_exist"},
        ),
    ],
)
def test_onehot(penguins, applied, given, options):
    train, test = weighed(penguins)
    peer = sk.OneHotEncoder(**{"handle_unknown": "ignore", "sparse_output": False} | options).fit(train)
    got = applied(f"fe_onehot({MASS}, {given})").loc[test.index]
    assert list(got) == [name.removesuffix("_sklearn") for name in peer.get_feature_names_out()]
    assert_array_equal(got, peer.transform(test))


def test_label(penguins, applied):
    train, test = (half[["species", MASS]] for half in penguins)
    peer = sk.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1).fit(train)
    got = applied(f"fe_label(species, {MASS})")
    assert (got[MASS] == -1).any()
    assert_array_equal(got, np.where(test.isna(), np.nan, peer.transform(test)))


@pytest.mark.parametrize("name", ["species", "sex"])
def test_binarize(penguins, applied, name):
    train, test = (half[name].dropna() for half in penguins)
    expected = sk.LabelBinarizer(neg_label=-1, pos_label=2).fit(train).transform(test)
    assert_array_equal(applied(f"fe_binarize({name}, neg_label := -1, pos_label := 2)").dropna(), expected)


def test_multihot(penguins, applied):
    train, test = ([row.dropna() for _, row in half[["species", "island", "sex"]].iterrows()] for half in penguins)
    peer = sk.MultiLabelBinarizer().fit(train)
    got = applied("fe_multihot([species, island, sex]) AS x")
    assert list(got) == [f"x_{label}" for label in peer.classes_]
    assert_array_equal(got, peer.transform(test))


def test_frequency_and_rare(store, penguins, applied):
    train, test = (half[MASS] for half in weighed(penguins))
    shares = test.map(train.value_counts(normalize=True)).fillna(0)
    assert_allclose(applied(f"fe_frequency({MASS})").dropna()[MASS], shares)
    store.sql(f"CREATE VIEW pooled AS SELECT fe_rare({MASS}, min_frequency := 0.02) FROM train")
    got = store.sql("FROM fe_apply(pooled, test)").df().dropna()[MASS]
    assert list(got) == list(test.astype(str).where(shares >= 0.02, "infrequent"))


def test_weight_of_evidence(penguins, applied):
    train, test = penguins
    shares = pd.crosstab(train.year, train.sex, normalize="columns")
    expected = test.year.map(np.log(shares.male / shares.female))
    assert_allclose(applied("fe_woe(year, target := sex, smooth := 0)").year, expected)


@pytest.mark.parametrize("smooth", ["auto", 0.0, 7.5])
@pytest.mark.parametrize(
    ("target", "kind"), [("bill_depth_mm", "continuous"), ("sex", "binary"), ("island", "multiclass")]
)
def test_target_in_and_out_of_fold(store, penguins, applied, target, kind, smooth):
    def expected(learned, rows):
        learned = learned.dropna(subset=target)
        peer = sk.TargetEncoder(smooth=smooth, target_type=kind).fit(learned[[MASS]], learned[target])
        return np.where(rows[[MASS]].isna(), np.nan, peer.transform(rows[[MASS]]))

    train, test = penguins
    got = applied(f"fe_target({MASS}, target := {target}, smooth := {smooth!r}, cv := 3, key := id)")
    assert_allclose(got, expected(train, test))
    stored = store.sql("FROM v").df()
    folds = store.sql("SELECT fe_hash('0,' || id, n_buckets := 3) AS fold FROM train").df().fold
    for fold in range(3):
        own = (folds == fold) & train[target].notna()
        assert_allclose(stored[own], expected(train[folds != fold], train[own]), atol=1e-12)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT fe_target(k, target := y) FROM t",
        "SELECT fe_target(k, target := y) FROM t JOIN range(9) r(n) ON n = id % 9 ORDER BY id",
        "-- @entity id\nCREATE OR REPLACE VIEW v AS SELECT id, fe_target(k, target := y) FROM t; SELECT k FROM v",
    ],
)
def test_changing_a_label_moves_other_rows_but_not_its_own(store, query):
    def encoded(label):
        store.sql(
            f"CREATE OR REPLACE TABLE t AS SELECT id, id % 3 AS k, if(id = 4, {label}, id) AS y FROM range(40) r(id)"
        )
        return store.sql(query).df().k

    before, after = encoded(0), encoded(1000)
    assert after[4] == pytest.approx(before[4])
    assert (after - before).abs().gt(1).sum() > 5


def test_materialising_is_out_of_fold_and_applying_is_not(project):
    rows = "".join(f"{id},u{id},{id % 2}\n" for id in range(200))
    view = "-- @entity id\n-- @label y\nCREATE VIEW v AS SELECT id, y, fe_target(k, target := y) FROM 'rows.csv';"
    with fstore.connect(project({"rows.csv": f"id,k,y\n{rows}", "sql/v.sql": view})) as store:
        store.materialize("v")
        [(stored,)] = store.sql("SELECT max(abs(k - 0.5)) FROM fe_stored(v)").fetchall()
        assert stored < 0.1
        assert store.apply("v", [{"k": "u1"}, {"k": "u2"}]).df().k.tolist() == [1, 0]


@pytest.mark.parametrize(
    "call",
    [
        *(f"fe_{name}(age)" for name in ("label", "onehot", "binarize", "multihot", "rare", "frequency", "hash")),
        "fe_cross(age, y)",
        "fe_target(age, target := y)",
        "fe_woe(age, target := y)",
    ],
)
def test_every_encoder_warns_of_numbers_read_as_text(store, call):
    store.sql("CREATE TABLE t AS SELECT if(i = 7, 'n/a', (20 + i % 5)::VARCHAR) AS age, i % 2 AS y FROM range(40) r(i)")
    with pytest.warns(fstore.Warning, match=r"age is text, though it mostly holds numbers \(not 'n/a'\)"):
        store.sql(f"SELECT {call} FROM t")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [["01234", "99501", "10001"], ["1", "2", "many", "none"], ["0", "yes"]])
def test_codes_and_mixed_text_do_not_warn(store, values):
    assert len(store.sql(f"SELECT fe_onehot(x) FROM (SELECT unnest({values}) AS x)").columns) == len(values)
