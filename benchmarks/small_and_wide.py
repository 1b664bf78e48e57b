"""A table of Ames housing's size: 35 numbers imputed and scaled, 40 texts one-hot, and five folds of a ridge."""

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fstore
from benchmarks.harness import LEVEL, Result, medians

_ROWS = 2930


def houses() -> tuple[pd.DataFrame, np.ndarray]:
    random = np.random.default_rng(0)
    values = random.normal(size=(35, _ROWS))
    numbers = {f"n{at}": np.where(random.random(_ROWS) < 0.05, np.nan, column) for at, column in enumerate(values)}
    texts = {f"t{at}": [f"level{code}" for code in random.integers(0, 2 + at % 11, _ROWS)] for at in range(40)}
    return pd.DataFrame(numbers | texts), values.sum(axis=0) + random.normal(size=_ROWS)


def run(repeats: int) -> list[Result]:
    X, y = houses()
    theirs = ColumnTransformer(
        [
            ("numbers", make_pipeline(SimpleImputer(), StandardScaler()), list(X.columns[:35])),
            ("texts", OneHotEncoder(handle_unknown="ignore", sparse_output=False), list(X.columns[35:])),
        ]
    )
    with fstore.connect() as store:
        store.register("houses", X)
        store.sql(
            "CREATE VIEW v AS SELECT fe_scale(fe_impute(fe_numeric(*))), fe_onehot(fe_categorical(*)) FROM houses"
        )
        ours = store.transformer("v")
    contenders = {
        name: lambda step=step: cross_val_score(make_pipeline(step, Ridge()), X, y, cv=5)
        for name, step in (("fstore", ours), ("scikit-learn", theirs))
    }
    np.testing.assert_allclose(contenders["fstore"](), contenders["scikit-learn"](), rtol=1e-9)
    seconds = medians(contenders, repeats)
    ours, theirs = seconds["fstore"], seconds["scikit-learn"]
    return [Result("Small and wide", "scikit-learn", ours, theirs, "level", ours <= LEVEL * theirs)]
