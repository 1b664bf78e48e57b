"""Random views over `t(id, k, x, s, items)` and `other(k, w)`. Each layer keeps t's columns."""

import random

import pyarrow as pa

MACROS = """
CREATE MACRO twice(a) AS a * 2;
CREATE MACRO group_mean(a, k) AS avg(a) OVER (PARTITION BY k);
CREATE MACRO centred(a, k) AS twice(a) - group_mean(a, k);
CREATE MACRO spread(a) AS max(a) - min(a);
CREATE MACRO pieces(a) AS unnest(a);
"""
VALUES = [
    "x + 1",
    "twice(twice(x))",
    "coalesce(x, k)",
    "CASE WHEN s = 'a' THEN x END",
    "fe_scale(fe_impute(x))",
    "x - fe_agg(x) OVER (PARTITION BY k)",
    "k",
    "list_sum(list_transform(items, lambda item: item + x))",
    "(SELECT sum(item) FROM unnest(items) u(item))",
    "(SELECT max(w) FROM other WHERE other.k = r.k)",
    "x / (SELECT sum(w) FROM other)",
    "(k IN (SELECT k FROM other))::INT",
    "group_mean(x, k)",
    "centred(x, s)",
    "lag(x) OVER (ORDER BY id)",
    "row_number() OVER ()",
    "fe_fill(x, order_by := id)",
    "x - (SELECT avg(x) FROM t)",
    "(SELECT count(*) FROM t AS again WHERE again.k = r.k)",
    "pieces(items)",
]
LAYERS = [
    *(f"SELECT id, k, ({value})::DOUBLE AS x, s, items FROM {{}} AS r" for value in VALUES),
    "FROM {} WHERE x > 0",
    "FROM {} WHERE EXISTS (FROM other WHERE other.k = 1)",
    "FROM fe_dropna({}, subset := s)",
    "FROM fe_dedup({}, subset := k)",
    "FROM fe_split({}, key := id) SELECT * EXCLUDE (split)",
    "SELECT * EXCLUDE (total) FROM fe_history({}, totals)",
    "SELECT * EXCLUDE (total) REPLACE (total AS x) FROM fe_history({}, totals)",
    "SELECT r.* REPLACE (w AS x) FROM {} AS r LEFT JOIN other USING (k)",
    "SELECT r.* FROM {} AS r LEFT JOIN other USING (k)",
    "SELECT r.* FROM {} AS r LEFT JOIN totals USING (k)",
    "SELECT r.* FROM {} AS r JOIN totals USING (k)",
    "SELECT r.* REPLACE (other.k AS k) FROM other LEFT JOIN {} AS r USING (k)",
    "SELECT r.* FROM other RIGHT JOIN {} AS r USING (k)",
    "SELECT r.* FROM {} AS r ANTI JOIN other USING (k)",
    "SELECT r.* REPLACE (w AS x) FROM {} AS r ASOF LEFT JOIN (FROM other WHERE k = 2) o ON r.x >= o.w",
    "SELECT r.* REPLACE (u.item AS x) FROM {} AS r, unnest(items) u(item)",
    "WITH c AS (FROM {}) SELECT a.* REPLACE (b.x AS x) FROM c a JOIN c b ON a.id = b.id + 1",
    "WITH c AS (FROM {}) FROM c UNION ALL FROM c",
    "FROM {} UNION ALL SELECT 0, 0, 0, 'a', [1]",
    "SELECT min(id) AS id, k, spread(x) AS x, min(s) AS s, min(items) AS items FROM {} GROUP BY k",
    "SELECT DISTINCT 0 AS id, k, 0.0::DOUBLE AS x, s, [1] AS items FROM {}",
    "FROM {} QUALIFY row_number() OVER (PARTITION BY k ORDER BY id, x) = 1",
    "FROM {} ORDER BY id DESC, x LIMIT 5",
    "FROM {} ORDER BY id DESC, x",
    "FROM {} AS r TABLESAMPLE reservoir(6 ROWS) REPEATABLE (1)",
    "SELECT 0 AS id, k, a AS x, 'a' AS s, [1] AS items "
    "FROM (SELECT k, s, x FROM {}) PIVOT (sum(x) FOR s IN ('a', 'b'))",
    "SELECT id, k, v AS x, s, items FROM (SELECT *, x * 2 AS y FROM {}) UNPIVOT (v FOR name IN (x, y))",
]


def rows(rng, count):
    return pa.table(
        {
            "id": rng.sample(range(1, count + 1), count),
            "k": [rng.randrange(4) for _ in range(count)],
            "x": pa.array([rng.choice([None, *range(-3, 9)]) for _ in range(count)], pa.float64()),
            "s": [rng.choice(["a", "a", "b", None]) for _ in range(count)],
            "items": pa.array([[rng.randrange(5)] * rng.randrange(3) for _ in range(count)], pa.list_(pa.int64())),
        }
    )


def set_up(store):
    store.register("t", rows(random.Random(0), 60))
    store.sql("CREATE TABLE other AS FROM (VALUES (1, 1.0::DOUBLE), (2, 2), (2, 5), (7, 3)) v(k, w)")
    store.sql(f"{MACROS}-- @entity k\nCREATE VIEW totals AS SELECT k, sum(w) AS total FROM other GROUP BY k")


def create_view(store, rng, first):
    """Create the view `v`, with the layer `first` somewhere in it, and return all its SQL."""
    layers = [first, *rng.choices(LAYERS, k=rng.choice([0, 1, 1, 2]))]
    rng.shuffle(layers)
    table, statements = "t", []
    for number, layer in enumerate(layers):
        query = layer.format(table)
        if rng.random() < 0.3:
            statements.append(f"CREATE OR REPLACE VIEW up{number} AS {query}")
        table = f"up{number}" if statements and query in statements[-1] else f"({query})"
    items = rng.choice(["x", "x, s", "*"])
    script = ";\n".join(
        [*statements, f"-- @allow batch_statistic\nCREATE OR REPLACE VIEW v AS SELECT {items} FROM {table}"]
    )
    store.sql(script)
    return script
