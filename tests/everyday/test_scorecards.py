"""Optimal bins, their table, and selection by information value."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

TRENDS = {
    "ascending": lambda steps: (steps > 0).all(),
    "descending": lambda steps: (steps < 0).all(),
    "auto": lambda steps: len(set(steps)) < 2 and steps.all(),
    "peak": lambda steps: (np.diff(steps) <= 0).all() and steps.all(),
    "valley": lambda steps: (np.diff(steps) >= 0).all() and steps.all(),
    "none": lambda steps: steps.all(),
}


def information_value(cells):
    negative, positive = (np.maximum(cells, 0.5) / cells.sum(axis=0)).T
    return ((positive - negative) * np.log(positive / negative)).sum()


@pytest.mark.parametrize("trend", TRENDS)
@pytest.mark.parametrize("column", ["texture", "noise"])
def test_no_other_bins_have_more_information(store, tumours, trend, column):
    rows = tumours.assign(x=pd.qcut(tumours[column], 11, labels=False))
    store.register("t", rows)
    counts, best = pd.crosstab(rows.x, rows.y).to_numpy(), 0
    for cuts in (cuts for size in range(4) for cuts in combinations(range(1, 11), size)):
        cells = np.add.reduceat(counts, [0, *cuts])
        if cells.sum(axis=1).min() >= 60 and TRENDS[trend](np.sign(np.diff(cells[:, 1] / cells.sum(axis=1)))):
            best = max(best, information_value(cells))
    options = f"n_bins := 4, min_bin_size := 60, monotonic := '{trend}'"
    table = store.sql(f"FROM fe_bin_table(t, x := x, target := y, {options})").df()
    assert table.information_value.sum() == pytest.approx(best)
    assert table["rows"].min() >= 60
    assert TRENDS[trend](np.sign(np.diff(table.rate)))


def test_the_table_shows_what_the_features_get(store, tumours):
    store.register("t", tumours.assign(x=tumours.concavity.mask(tumours.index % 20 == 0)))
    options = "target := y, special := [0]"
    table = store.sql(f"FROM fe_bin_table(t, x := x, {options}, smooth := 0.5) ORDER BY bin").df()
    bins = f"fe_bin(x, strategy := 'optimal', missing := 'bin', {options})"
    expected = store.sql(f"""
        SELECT bin, count(*) AS rows, sum(y) AS positives, avg(y) AS rate, min(woe) AS woe
        FROM (SELECT y, {bins} AS bin, fe_woe({bins}, target := y) AS woe FROM t) GROUP BY bin ORDER BY bin""").df()
    assert list(table.bin[:3]) == [-2, -1, 0]
    np.testing.assert_allclose(table[expected.columns], expected)


def test_a_tree_keeps_to_its_least_bin(store, tumours):
    store.register("t", tumours)
    found = store.sql("SELECT fe_bin(noise, strategy := 'tree', target := y, min_bin_size := 0.1) FROM t").df()
    x = tumours[["noise"]] * 1000
    leaves = DecisionTreeClassifier(max_leaf_nodes=5, min_samples_leaf=0.1).fit(x, tumours.y).apply(x)
    assert list(pd.factorize(found.noise)[0]) == list(pd.factorize(leaves)[0])


def test_selection_by_information_value(store, tumours):
    store.register("t", tumours)
    store.sql("CREATE VIEW v AS FROM fe_select_kbest(t, target := y, score := 'iv', threshold := 2)")
    deciles = {name: pd.qcut(tumours[name], 10) for name in tumours.columns[:-1]}
    expected = {name: information_value(pd.crosstab(bins, tumours.y).to_numpy()) for name, bins in deciles.items()}
    [call] = store.version("v").calls
    np.testing.assert_allclose(call.state["scores"], list(expected.values()), rtol=0.05)
    assert list(store.version("v").columns) == ["radius", "area", "concavity", "y"]


def test_automatic_smoothing_shrinks_noise_and_keeps_evidence(store, tumours):
    store.register("t", tumours.assign(chance=np.random.default_rng(0).integers(20, size=len(tumours))))
    for column, least, most in (("chance", 0, 0.5), ("texture > 19", 0.95, 1)):
        calls = (
            f"fe_woe({column}, target := y, smooth := {smooth}) AS {name}"
            for smooth, name in (("'auto'", "a"), (1e-9, "b"))
        )
        found = store.sql(f"SELECT {', '.join(calls)} FROM t").df()
        assert (found.a / found.b).between(least, most).all()
