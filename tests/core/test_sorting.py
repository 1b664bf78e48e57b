"""A long column that is sorted only in part, against one that is sorted whole."""

import numpy as np
import pyarrow as pa
import pytest

from fstore.api import quantiles, reads_by_rank
from fstore.engine import sorting
from fstore.engine.sorting import sort_for

SIZE = 120_000
RANDOM = np.random.default_rng(0)
NORMAL = RANDOM.normal(size=SIZE)
COLUMNS = {
    "normal": NORMAL,
    "gaps": np.where(RANDOM.random(SIZE) < 0.3, np.nan, NORMAL),
    "mostly_zero": np.where(NORMAL < 1, 0, NORMAL),
    "falling": np.arange(SIZE, 0.0, -1),
    "constant": np.ones(SIZE),
    "one_value": np.r_[np.full(SIZE - 1, np.nan), 3],
}


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("method", ["linear", "averaged_inverted_cdf", "hazen"])
@pytest.mark.parametrize("count", [2, 11, 100])
def test_quantiles_are_those_of_the_sorted_values(name, method, count):
    values, whole = COLUMNS[name].copy(), np.sort(COLUMNS[name])
    known, requests = np.isfinite(whole).sum(), [(np.linspace(0, 1, count), method), ([0.37], "linear")]
    sort_for(values, [(quantiles, arguments) for arguments in requests])
    assert np.searchsorted(values, np.nan) == known
    for arguments in requests:
        assert quantiles(values[:known], *arguments) == quantiles(whole[:known], *arguments)
    np.testing.assert_array_equal(np.sort(values), whole)


def test_only_a_function_that_reads_by_rank_is_spared_the_sort():
    values, last = NORMAL.copy(), reads_by_rank(lambda ascending: ascending[-1])
    sort_for(values, [(last, ())])
    assert values[-1] == NORMAL.max()
    assert (np.diff(values) < 0).any()
    sort_for(values, [(last, ()), (lambda ascending: ascending[0], ())])
    np.testing.assert_array_equal(values, np.sort(NORMAL))


def test_no_values():
    values = np.full(SIZE, np.nan)
    sort_for(values, [(quantiles, ([0.5],))])
    assert np.isnan(values).all()


@pytest.mark.filterwarnings("ignore::fstore.Warning")
def test_operators_learn_the_same(store, monkeypatch):
    store.register("t", pa.table(COLUMNS))
    query = "SELECT fe_bin(*, n_bins := 10) b, fe_impute(*, strategy := 'median') i, fe_robust_scale(*) r FROM t"
    partly = store.sql(query).to_arrow_table()
    monkeypatch.setattr(sorting, "_LEAST_VALUES", SIZE + 1)
    assert partly.equals(store.sql(query).to_arrow_table())
