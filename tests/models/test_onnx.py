"""fe_onnx gives what the exported model does, in a batch and for one row."""

import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fstore

ROWS = pd.DataFrame({"a": np.arange(30.0) / 8, "b": np.arange(30) % 7, "color": ["red", "blue", "teal"] * 10})
MATRIX = ROWS[["a", "b"]].to_numpy(np.float32)


@pytest.fixture
def scoring(project):
    """The features of ROWS through an exported model. The file is gone by then, and one row alone must agree."""

    def score(exported, arguments, rows=ROWS):
        folder = project({"sql/v.sql": f"CREATE VIEW v AS SELECT fe_onnx({arguments}, model := 'm.onnx') AS p FROM t"})
        (folder / "m.onnx").write_bytes(exported if isinstance(exported, bytes) else exported.SerializeToString())
        with fstore.connect(folder) as store:
            store.register("t", ROWS)
            store.fit("v")
        (folder / "m.onnx").unlink()
        with fstore.connect(folder) as store:
            result, compiled = store.apply("v", rows).df(), store.compile("v")
            assert not compiled.fallbacks
            alone = pd.DataFrame(list(map(compiled, rows.to_dict("records"))))
        np.testing.assert_allclose(alone.astype(float), result.astype(float), rtol=1e-5, atol=1e-6)
        return result

    return score


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifier_gives_probabilities(scoring, classes, zipmap):
    model = LogisticRegression().fit(MATRIX, ROWS.b % classes)
    result = scoring(to_onnx(model, MATRIX, options={"zipmap": zipmap}), "a, b")
    np.testing.assert_allclose(result, model.predict_proba(MATRIX)[:, 3 - classes :], atol=1e-5)


def test_inputs_go_by_name_and_may_be_text(scoring):
    typed = ROWS.astype({"a": "float32", "b": "float32", "color": object})
    encoder = make_column_transformer((OneHotEncoder(), ["color"]), remainder="passthrough")
    model = make_pipeline(encoder, LinearRegression()).fit(typed, ROWS.a * ROWS.b)
    result = scoring(to_onnx(model, typed), "color, b, a")
    np.testing.assert_allclose(result.p, model.predict(typed), atol=1e-4)


def test_a_missing_input_gives_null_unless_the_model_takes_nan(scoring):
    from sklearn.impute import SimpleImputer

    model = make_pipeline(SimpleImputer(), LinearRegression()).fit(MATRIX, ROWS.a)
    rows = pd.DataFrame({"a": [np.nan, 1.0], "b": [1, 1]})
    assert scoring(to_onnx(model, MATRIX), "a, b", rows).p.isna().tolist() == [True, False]
    filled = scoring(to_onnx(model, MATRIX), "a, b, missing := 'nan'", rows)
    assert filled.p.tolist() == pytest.approx([ROWS.a.mean(), 1], abs=1e-4)


def test_another_file_makes_another_version(scoring):
    for slope in (2, 3):
        result = scoring(to_onnx(LinearRegression().fit(MATRIX, slope * ROWS.a), MATRIX), "a, b")
        np.testing.assert_allclose(result.p, slope * ROWS.a, atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a", r"is given 1 columns, and the model takes 2: X \(2\)"),
        ("a, color", r"input X is tensor\(float\), but color is VARCHAR"),
        ("a, b, output := 'varible'", r"Did you mean variable\?"),
    ],
)
def test_a_call_that_does_not_suit_the_model_is_refused(scoring, arguments, message):
    with pytest.raises(fstore.Error, match=f"sql/v.sql:1: fe_onnx.*{message}"):
        scoring(to_onnx(LinearRegression().fit(MATRIX, ROWS.a), MATRIX), arguments)


def test_a_file_that_is_no_model_is_refused(scoring, store):
    with pytest.raises(fstore.Error, match="cannot load the model"):
        scoring(b"version https://git-lfs", "a")
    with pytest.raises(fstore.Error, match=r"cannot read absent\.onnx"):
        store.sql("SELECT fe_onnx(i, model := 'absent.onnx') FROM range(2) t(i)")
