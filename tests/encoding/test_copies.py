"""After rows are repeated, fe_target keeps a row and its copies in one fold, or refuses."""

import numpy as np
import pyarrow as pa
import pytest

import fstore

OVER = "fe_resample(t, target := y, method := 'over')"
SMOTE = "fe_resample(t, target := y, method := 'smote')"
BOOTSTRAP = "fe_sample(t, fraction := 4, replace := true)"


@pytest.fixture
def noise(store):
    """A label that the category says nothing about."""
    random, rows = np.random.default_rng(1), 1500
    shop, y = random.integers(700, size=rows).astype(str), random.random(rows) < 0.15
    store.register("t", pa.table({"id": range(rows), "shop": shop, "x": random.random(rows), "y": y}))
    return store


def encoded(store, rows, key, setup=None):
    if setup:
        store.sql(setup)
    call = f"fe_target(shop, target := y{f', key := {key}' if key else ''})"
    return store.sql(f"SELECT corr(e, y::INT) FROM (SELECT y, {call} AS e FROM {rows})").fetchall()[0][0]


@pytest.mark.parametrize(
    ("rows", "key", "setup"),
    [
        (OVER, "id", None),
        (BOOTSTRAP, "id % 1000", None),
        (SMOTE.replace("'smote'", "'smote', keep := id"), "id", None),
        (f"(SELECT id AS k, shop, y, row_number() OVER () AS n FROM {OVER})", "k", None),
        ("v", "id", f"-- @entity id\nCREATE VIEW v AS FROM {SMOTE}"),
        ("fe_resample(t, target := y)", None, None),
        ("b", None, f"CREATE TABLE b AS FROM {OVER}; CREATE OR REPLACE TABLE b AS FROM t"),
    ],
)
def test_a_key_from_before_the_copies_keeps_them_together(noise, rows, key, setup):
    assert encoded(noise, rows, key, setup) < 0.15


@pytest.mark.parametrize(
    ("rows", "key", "setup"),
    [
        (OVER, None, None),
        (BOOTSTRAP, None, None),
        (SMOTE, "id", None),
        (SMOTE, "id::INT + 1", None),
        (f"(SELECT id AS k, shop, y FROM {SMOTE})", "k", None),
        (f"(FROM {SMOTE}) renamed(k)", "k", None),
        (f"(SELECT * REPLACE (row_number() OVER () AS id) FROM {OVER})", "id", None),
        (f"(SELECT uuid() AS k, * FROM {OVER})", "k", None),
        (f"(WITH c AS (FROM {OVER}) FROM c ORDER BY x)", None, None),
        (f"(FROM {OVER} UNION ALL FROM t)", None, None),
        (f"fe_dropna({OVER})", None, None),
        ("w", None, f"CREATE VIEW v AS FROM {OVER}; CREATE VIEW w AS FROM v"),
        ("v", "id", f"CREATE VIEW v AS FROM {SMOTE}"),
        ("b", None, f"CREATE TEMP VIEW b AS FROM {BOOTSTRAP}"),
        ("c", None, f"CREATE TABLE b AS FROM {OVER}; CREATE TABLE c AS SELECT b.* FROM b"),
    ],
)
def test_any_other_key_is_refused(noise, rows, key, setup):
    with pytest.raises(fstore.Error, match=r"fe_(re)?sample repeats rows.*Give key"):
        encoded(noise, rows, key, setup)


def test_an_entity_that_is_made_after_the_copies_is_refused(noise):
    noise.sql(f"CREATE TABLE b AS FROM {OVER}")
    with pytest.raises(fstore.Error, match="The key n may differ"):
        noise.sql(
            "-- @entity n\nCREATE VIEW v AS SELECT row_number() OVER () AS n, fe_target(shop, target := y) FROM b"
        )
