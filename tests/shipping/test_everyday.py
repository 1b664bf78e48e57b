"""The everyday operators that are arithmetic run as plain SQL, and give what they give in fstore."""

import pytest

import real_data

CALLS = """
    fe_quantile(mass) AS rank, fe_quantile(bill, n_quantiles := 9, output_distribution := 'normal') AS normal,
    fe_clip(bill) AS held, fe_spline(bill) AS curve, fe_spline(mass, extrapolation := 'periodic') AS cycle,
    fe_polynomial(bill, mass) AS product, fe_normalize(bill, mass) AS l2,
    fe_normalize(bill, mass, norm := 'max') AS top,
    fe_kmeans(bill, mass, n_clusters := 3) AS few, fe_kmeans(bill, mass, n_clusters := 61) AS many,
    fe_svd(bill, mass) AS svd, fe_datetime(seen) AS seen, fe_datetime(seen::DATE, parts := ['week', 'weekday']) AS day,
    fe_datetime(seen::TIMESTAMPTZ, parts := ['hour', 'second'], cyclic := true) AS zoned,
    fe_woe(fe_bin(bill, strategy := 'optimal', target := male, special := [41.1]),
           target := male, smooth := 'auto') AS woe
"""


@pytest.mark.filterwarnings("ignore::fstore.Notice")
def test_they_export(store, target, agree):
    store.register("birds", real_data.penguins().rename_axis("id").reset_index())
    store.sql("""
        CREATE TABLE t AS SELECT id, bill_length_mm AS bill, body_mass_g AS mass, sex = 'male' AS male,
                                 TIMESTAMP '2020-12-25' + to_seconds(id * 54321) AS seen FROM birds""")
    store.sql(f"CREATE VIEW v AS SELECT id, {CALLS} FROM t")
    target.load("t", store.sql("FROM t"))
    agree(store, "v", target, store.sql("FROM fe_apply(v, t)"))
