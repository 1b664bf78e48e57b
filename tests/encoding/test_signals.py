"""What the scalers and encoders report to monitoring."""

import pytest

UNSEEN = [
    *(f"fe_{name}(k)" for name in ("label", "binarize", "multihot", "frequency")),
    *(f"fe_{name}(k, max_categories := 2)" for name in ("onehot", "rare")),
    "fe_target(k, target := y, key := x)",
    "fe_woe(k, target := y)",
]
OUT_OF_RANGE = [f"fe_{name}(x)" for name in ("minmax", "scale", "robust_scale", "power", "bin")]


@pytest.mark.parametrize(("calls", "feature", "signal"), [(UNSEEN, "k", "unseen"), (OUT_OF_RANGE, "x", "out_of_range")])
def test_only_the_new_value_is_counted(store, calls, feature, signal):
    items = ", ".join(f"{call} AS f{at}" for at, call in enumerate(calls))
    store.sql("CREATE TABLE t AS SELECT i AS x, 'k' || i % 3 AS k, i % 2 AS y FROM range(12) r(i)")
    store.sql(f"CREATE VIEW v AS SELECT {items} FROM t")
    rows = [{"x": 0, "k": "k0"}, {"x": 11, "k": "k2"}, {"x": None, "k": None}, {"x": 12, "k": "new"}]
    [(signals,)] = (
        store.monitor("v", rows).filter(f"feature = '{feature}' AND stage = 'input'").select("signals").fetchall()
    )
    assert signals == {f"{call.partition('(')[0]}.{signal}": 0.25 for call in calls}
