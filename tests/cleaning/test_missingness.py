"""The tests behind fe_missingness, against SciPy and against their own definitions."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from sklearn.datasets import load_wine

from fstore_plugins.missing.little import little
from real_data import penguins


def report(store, frame, alpha=0.05):
    store.register("t", frame)
    return store.sql(f"FROM fe_missingness(t, alpha := {alpha:e})").df().set_index("feature")


def test_littles_statistic_matches_a_direct_maximum_of_the_likelihood(store):
    rows = stats.zscore(load_wine().data[:, [0, 5, 6]])
    rows[np.random.default_rng(0).random(rows.shape) < 0.2 + 0.15 * (rows[:, :1] > 0)] = np.nan
    seen = ~np.isnan(rows)
    patterns = [(o, rows[(seen == o).all(axis=1)][:, o]) for o in np.unique(seen, axis=0) if o.any()]

    def normal(numbers):
        root = np.zeros((3, 3))
        root[np.tril_indices(3)] = numbers[3:]
        return numbers[:3], root @ root.T

    def cost(numbers):
        mean, cov = normal(numbers)
        return -sum(stats.multivariate_normal.logpdf(x, mean[o], cov[o][:, o]).sum() for o, x in patterns) / len(rows)

    mean, cov = normal(optimize.minimize(cost, [0, 0, 0, 1, 0, 1, 0, 0, 1]).x)
    gaps = [(len(x), x.mean(axis=0) - mean[o], cov[o][:, o]) for o, x in patterns]
    statistic = sum(count * gap @ np.linalg.solve(own, gap) for count, gap, own in gaps)
    df = sum(o.sum() for o, _ in patterns) - 3
    got = report(store, pd.DataFrame(rows * [1, 1e6, 1e-6] + [1e6, 0, 0], columns=list("abc"))).loc["a"]
    assert (got.little_statistic, got.little_df) == (pytest.approx(statistic, rel=1e-3), df)
    assert got.little_p_value == pytest.approx(stats.chi2.sf(statistic, df), rel=1e-2)


def test_littles_p_values_are_uniform_when_absence_is_random():
    random = np.random.default_rng(0)
    tables = (random.normal(size=(200, 4)) @ random.normal(size=(4, 4)) for _ in range(60))
    p_values = [little(np.where(random.random(rows.shape) < 0.1, np.nan, rows)).p_value for rows in tables]
    assert stats.kstest(p_values, "uniform").pvalue > 0.05


def test_repeated_and_constant_columns_do_not_upset_it(store):
    frame = penguins().assign(twice=lambda rows: rows.bill_length_mm * 2, same=1)
    frame["bill_depth_mm"] = frame.bill_depth_mm.where(frame.body_mass_g < 5000)
    got = report(store, frame).loc["bill_depth_mm"]
    assert got.little_p_value < 1e-10
    assert (got.mechanism, "body_mass_g" in got.predictors, "same" in got.predictors) == ("MAR", True, False)


def test_a_number_predicts_absence_at_the_level_of_the_rank_sum_test(store):
    frame = penguins()[["body_mass_g", "sex"]].dropna(subset="body_mass_g")
    sides = (frame.body_mass_g[frame.sex.isna() == side] for side in (True, False))
    p_value = stats.mannwhitneyu(*sides, use_continuity=False, method="asymptotic").pvalue
    assert list(report(store, frame, p_value * 1.001).predictors["sex"]) == ["body_mass_g"]
    assert list(report(store, frame, p_value * 0.999).predictors["sex"]) == []
