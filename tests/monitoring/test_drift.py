"""That drift is quiet on one population and finds real changes. benchmarks/drift_calibration.py runs more trials."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fstore
from fstore.api.statistics import drift, profile
from fstore.monitoring.reference import _flat, _revived

SIMULATION = runpy.run_path(Path(__file__).parents[2] / "benchmarks/drift_calibration.py")
alarms, sampled = SIMULATION["alarms"], SIMULATION["sampled"]


def compared(store, before, after, rows=600):
    """`fe_drift` of two expressions in `i`."""
    tables = (
        f"(SELECT {x} AS x FROM range({start}, {start + rows}) r(i))" for x, start in ((before, 0), (after, 9000))
    )
    return store.sql(f"FROM fe_drift({', '.join(tables)})").df().iloc[0]


@pytest.mark.parametrize("sizes", [(60, 60), (1000, 500), (5000, 25)])
def test_at_most_one_percent_of_alarms_are_false(sizes):
    counts = {name: alarms(draw, draw, sizes, 30) for name, draw in SIMULATION["SHAPES"].items()}
    assert sum(counts.values()) <= 0.01 * 30 * len(counts), counts


@pytest.mark.parametrize("change", SIMULATION["CHANGES"])
def test_real_changes_are_found(change):
    assert alarms(*SIMULATION["CHANGES"][change], (20_000, 5000), 3) == 3


@pytest.mark.parametrize("values", ["[0.1, 0.3, 1 / 3][i % 3 + 1]", "if(i % 50 = 0, i % 3 / 10 + 0.1, 0.7)"])
def test_a_float_is_compared_at_its_own_precision(store, values):
    double, single = f"({values})::DOUBLE", f"({values})::FLOAT"
    for pair in ((double, single), (single, double), (double, f"{single}::DOUBLE")):
        assert list(compared(store, *pair)[["psi", "ks"]]) == [0, 0]


@pytest.mark.parametrize(
    ("before", "after", "facet"),
    [
        ("list_resize([1], i % 3 + 1, 1)", "list_resize([1], i % 3 + 5, 1)", "length"),
        ("['a', 't' || i % 5]", "['a', 'u' || i % 5]", "items"),
        ("[sin(i), cos(i * 7)]::FLOAT[2]", "[sin(i) * 9, cos(i * 7) * 9]::FLOAT[2]", "items"),
        ("{a: i % 2}", "{a: i % 2 + 5}", "items"),
        ("MAP {'a': i % 2}", "MAP {'b': i % 2}", "items"),
        ("encode(repeat('a', i % 9))", "encode(repeat('a', i % 9 + 20))", "length"),
        ("if(i % 7 > 0, [[i % 2]], [])", "if(i % 7 > 0, [[7]], [])", "items"),
    ],
)
def test_nested_values_drift_only_when_they_change(store, before, after, facet):
    assert not compared(store, before, before).drifted
    found = compared(store, before, after)
    assert found.drifted
    assert found.facet == facet


def test_a_stored_reference_keeps_its_facets(store):
    def rows(unit):
        return f"SELECT if(i % 40 = 0, i * {unit}, 0) AS x, range(i % 2 + {unit}) AS l FROM range(4000) r(i)"

    store.sql(f"CREATE TABLE t AS {rows(1)}; CREATE VIEW v AS FROM t; CREATE OR REPLACE TABLE t AS {rows(100)}")
    found = dict(store.monitor("v").filter("stage = 'input'").project("feature, message").fetchall())
    assert "without the commonest" in found["x"]
    assert found["l"].startswith("PSI is")


def test_a_profile_from_before_facets_is_quiet_and_still_sees_its_bins():
    random, draw = np.random.default_rng(0), SIMULATION["categories"](400)
    fields = _flat(profile(sampled(draw(random, 1000))))
    del fields["facets"]
    same, renamed = sampled(draw(random, 1000)), sampled(np.char.add("new", draw(random, 1000)))
    assert [drift(_revived(fields), profile(x), x).is_drifted() for x in (same, renamed)] == [False, True]


def test_the_profile_gives_quantiles_skew_zeros_and_the_commonest_values():
    x = pd.Series([0, 0, 0, 1.5, 1.5, 4, 50, None])
    day = pd.to_datetime(["2024-05-01"] * 7 + ["2024-05-02"])
    with fstore.connect() as store:
        store.register("t", pd.DataFrame({"x": x, "s": [*"abbbcc", None, None], "day": day, "one": 1, "b": x > 9}))
        found = store.sql("FROM fe_profile(t)").df().set_index("feature")
    wanted = [*x.quantile([0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99]), stats.skew(x.dropna()), 3 / 7]
    assert list(found.loc["x", "p01":"zero_rate"]) == pytest.approx(wanted)
    assert [own[0]["value"] for own in found.top_values] == ["0", "b", "2024-05-01", "1", "false"]
    assert [own["share"] for own in found.top_values.s] == pytest.approx([3 / 6, 2 / 6, 1 / 6])
    assert pd.isna(found.loc["one", "skew"])
