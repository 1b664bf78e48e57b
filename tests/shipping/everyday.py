"""A call of each everyday operator that has an SQL form."""

CALLS = """
    fe_quantile(mass) AS rank, fe_quantile(bill, n_quantiles := 9, output_distribution := 'normal') AS normal,
    fe_clip(bill) AS held, fe_spline(bill) AS curve, fe_spline(mass, extrapolation := 'periodic') AS cycle,
    fe_polynomial(bill, mass) AS product, fe_normalize(bill, mass) AS l2,
    fe_normalize(bill, mass, norm := 'max') AS top,
    fe_kmeans(bill, mass, n_clusters := 3) AS few, fe_kmeans(bill, mass, n_clusters := 61) AS many,
    fe_agg(mass) OVER (PARTITION BY male) AS usual,
    fe_svd(bill, mass) AS svd, fe_datetime(seen) AS seen, fe_datetime(seen::DATE, parts := ['week', 'weekday']) AS day,
    fe_datetime(seen::TIMESTAMPTZ, parts := ['hour', 'second'], cyclic := true) AS zoned,
    fe_woe(fe_bin(bill, strategy := 'optimal', target := male, special := [41.1]),
           target := male, smooth := 'auto') AS woe
"""
