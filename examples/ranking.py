"""Rank 500 items for one shopper, in one call: python examples/ranking.py"""

import fstore

VIEWS = """
CREATE TABLE visits AS  -- made up: an item with a lower number is bought more often
SELECT hash(i, 1) % 200 AS shopper, hash(i, 2) % 500 AS item, TIMESTAMP '2025-03-01' - to_minutes(1 + i) AS seen_at,
       (hash(i, 3) % 500 > item + 100)::INTEGER AS bought
FROM range(40000) t(i);

-- @entity item
-- @timestamp seen_at
-- @window 1 day, 30 days
CREATE VIEW demand AS SELECT item, count(*) AS views, avg(bought) AS conversion FROM visits GROUP BY item;

-- @entity shopper
-- @timestamp seen_at
-- @window 30 days
CREATE VIEW habits AS SELECT shopper, avg(bought) AS eagerness FROM visits GROUP BY shopper;

-- A trained model goes in the same place: see docs/functions.md.
-- @keep item
CREATE VIEW ranked AS
SELECT item, fe_impute(conversion_30d) * fe_impute(eagerness_30d) + 0.001 * views_1d AS score
FROM fe_history(visits, demand, habits, as_of := seen_at);
"""

with fstore.connect() as store:
    store.sql(VIEWS)
    store.materialize("demand", "habits", online=True, as_of="2025-03-01")
    candidates = [{"item": item} for item in range(500)]
    scored = store.compile("ranked").many(candidates, context={"shopper": 7, "seen_at": "2025-03-01"})
    for place, row in enumerate(sorted(scored, key=lambda row: -row["score"])[:5], 1):
        print(f"{place}. item {row['item']}: {row['score']:.3f}")
