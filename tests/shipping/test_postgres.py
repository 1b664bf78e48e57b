"""Each piece of SQL that is translated, on the values where the two databases differ."""

import psycopg
import pytest

import fstore

ROWS = r"""
SELECT *, moment::DATE AS day, moment::TIMESTAMPTZ AS zoned, id % 3 AS g FROM (VALUES
    (1, 7::BIGINT, 2.5::DOUBLE, 'a', 1.25, TIMESTAMP '2023-12-31 23:59:59.75', true),
    (2, -7, -2.5, 'B', -2.50, '2024-02-29 00:00:00', false),
    (3, 0, 0, '', 0, '1969-07-20 20:17:40.5', NULL),
    (4, 2, 'nan', ' Éß İ ', 0.05, '2021-01-03 12:00:00', true),
    (5, NULL, 'inf', 'a\%_''', NULL, NULL, false),
    (6, 3, '-inf', NULL, 10.5, '2024-03-31 01:30:00', true),
    (7, 3, NULL, 'Z', 3.00, '2024-03-30 01:30:00', true),
    (8, 100, 0.49999999999999994, 'ab', 7.75, '2024-03-31 01:30:01', false),
    (9, -1, -0e0 * 1, '_', 1.00, '2000-01-01 00:00:00', false)
) v(id, i, x, s, d, moment, b)
"""
EXPRESSIONS = r"""
i / 2; i // 2; i % 2; i / i; 1 / x; x / 0; -x; i + d; d * d; d / 3; d % 2; abs(i); abs(x); sign(x); sign(i); i * 1.5
round(x); round(x * 1.234, 2); round(d); round(d, 1); floor(x); ceil(x); floor(d); ceil(d); trunc(x); floor(i); sqrt(x)
ln(x); log(x); log2(x); exp(x); exp(i * 200); exp(-i * 200); pow(x, 2); pow(x, 0.5); pow(x, -1); cbrt(x); pi(); sin(i)
cos(i); tan(i); atan(x); tanh(x); atan2(x, 1); degrees(x); radians(x); isnan(x); isinf(x); isfinite(x); x > 1; x = x
x IS NOT DISTINCT FROM NULL; i IN (2, 3, NULL); i NOT IN (2, 3); i BETWEEN 0 AND 3; NOT b OR i > 2; greatest(i, 2)
least(x, 0); coalesce(s, 'none'); nullif(i, 3); if(b, 1, 2.5); CASE i WHEN 3 THEN 'three' END; (i + 0.5e0)::INTEGER
d::INTEGER; d::DOUBLE; d::DECIMAL(4, 1); b::INTEGER; b::DOUBLE; i::BOOLEAN; x::FLOAT::DOUBLE; i::VARCHAR; b::VARCHAR
d::VARCHAR; day::VARCHAR; i::VARCHAR::DOUBLE; TRY_CAST(i AS DOUBLE); i::HUGEINT * 18446744073709551616; s < 'a'
least(s, 'b'); if(b, 'a', 'Z') < 'B'; lower(s); upper(s); length(s); trim(s); ltrim(s); rtrim(s); md5(s); s || '\'
concat(s, 'x'); concat_ws('-', s, s); s LIKE 'a\%'; s NOT LIKE '_'; contains(s, '%'); replace(s, 'a', 'b')
starts_with(s, 'a'); ends_with(s, 'b'); strpos(s, 'b'); left(s, 2); right(s, -1); substring(s, 2); substring(s, 2, 2)
year(moment); quarter(day); month(zoned); week(day); day(zoned); hour(zoned); minute(moment); second(moment)
isoyear(day); dayofweek(day); isodow(day); dayofyear(zoned); dayname(day); monthname(zoned); epoch(moment)
epoch_us(day); zoned::DATE; date_trunc('week', moment); date_trunc('day', zoned)
date_diff('day', moment, TIMESTAMP '2024-01-01'); extract(year FROM day)
date_diff('hour', zoned, TIMESTAMPTZ '2024-01-01 05:00:00+02'); day - DATE '2024-01-01'; day + 1
moment + INTERVAL 1 MONTH; zoned + INTERVAL '1 day 90 minutes 1.5 seconds'; day - to_days(i); make_date(2024, 2, id)
make_timestamp(epoch_us(moment)); isfinite(day); moment::VARCHAR; ('0x' || substr(md5(s), 1, 15))::BIGINT
round(id * 0.285e0, 2); round(x, 0); round(i / 8, 2); list_filter([i, 2, NULL], lambda v: v > id)
list_transform(string_split(s, 'a'), lambda v: v || s); list_sort([s, 'a']); list_contains([i, NULL], 3)
list_position([1, 3], i); list_sort(list_distinct([i, 3, NULL])); day > DATE '2024-01-01'; [i, 2]; 1e-320; 0.1e0 + 0.2e0
9223372036854775807; -i / (i / (i / (i / (i / (i / (i / (i / (i / (i / 3)))))))))
"""
QUERIES = [
    "SELECT g, count(*) a, count(DISTINCT i) b, sum(i) c, avg(i) d, sum(d) e, min(s) f, max(b) h, "
    "count_if(b) j, max(x) k, "
    "stddev(i) l, var_pop(i) m, median(i) n, string_agg(s, '|' ORDER BY s DESC) o, sum(i) FILTER (b) p, sum(b) q, "
    "first(s ORDER BY id DESC) r, bool_or(b) u, covar_pop(i, d) w FROM t GROUP BY ALL HAVING count(*) > 1",
    "SELECT count(*) AS n FROM t",
    "SELECT count_if(b) a, sum(i) b, avg(x) c, stddev(x) d, count(x) e FROM t WHERE id < 0",
    "SELECT id, count_if(b) a, stddev(i) b, var_pop(i) c, median(d::DOUBLE) d, max(s) e FROM t GROUP BY id",
    "SELECT id, rank() OVER (ORDER BY s) a, dense_rank() OVER (ORDER BY i DESC) b, lag(x, 2, 1) OVER w c, "
    "ntile(2) OVER w d, "
    "lead(s) OVER w e, sum(i) OVER (w ROWS 1 PRECEDING) f, "
    "count(*) OVER (ORDER BY i RANGE 3 PRECEDING EXCLUDE TIES) h, "
    "count(*) OVER (ORDER BY moment DESC RANGE BETWEEN INTERVAL 1 DAY PRECEDING AND CURRENT ROW) j, avg(d) OVER () k, "
    "last_value(b IGNORE NULLS) OVER w l, nth_value(i, 2) OVER w m, cume_dist() OVER w n, percent_rank() OVER w o, "
    "sum(i) OVER (ORDER BY g GROUPS 1 PRECEDING) p FROM t WINDOW w AS (PARTITION BY g ORDER BY id)",
    "SELECT id, i * 2 AS twice, twice + 1 AS more "
    "FROM t QUALIFY row_number() OVER (PARTITION BY g ORDER BY s DESC) = 1",
    "SELECT max(COLUMNS('^[id]$')) FROM (SELECT * EXCLUDE (x) REPLACE (i + 1 AS i) FROM t)",
    "FROM (SELECT s FROM t ORDER BY s LIMIT 3 OFFSET 1)",
    "SELECT DISTINCT g, b FROM t",
    "FROM (SELECT DISTINCT ON (g) g, id FROM t ORDER BY s)",
    "SELECT i FROM t UNION SELECT id FROM t EXCEPT SELECT 2 UNION ALL SELECT 7",
    "SELECT l.id, r.id AS other FROM t l FULL JOIN t r ON l.i = r.id AND l.g <> r.g",
    "SELECT id, label FROM t LEFT JOIN (VALUES (1, 'one'), (2, 'two')) v(k, label) ON g + 1 > k",
    "SELECT l.id, r.id AS other FROM t l ASOF LEFT JOIN t r ON l.g = r.g AND l.moment > r.moment",
    "SELECT l.id, r.id AS other FROM t l ASOF JOIN t r ON l.s <= r.s || 'a'",
    "SELECT id FROM t l ANTI JOIN t r ON l.id = r.i",
    "SELECT id, id IN (SELECT i FROM t) a, EXISTS (FROM t u WHERE u.i = t.id) b, (SELECT max(i) FROM t) c, "
    "(SELECT u.id FROM t u WHERE u.id < t.id ORDER BY u.s LIMIT 1) d, id > ALL (SELECT i FROM t WHERE i < 5) e FROM t",
    "SELECT id, (SELECT count(*) FROM t u WHERE u.i < t.i) AS n FROM t",
    "PIVOT (SELECT g, b, i FROM t) ON b IN (true, false) USING sum(i)",
]
REFUSED = {
    "SELECT x::VARCHAR AS c FROM t": "its column c needs a cast from DOUBLE to VARCHAR",
    "SELECT id, TRY_CAST(s AS INTEGER) AS c FROM t": "its column c needs TRY_CAST from VARCHAR",
    "SELECT regexp_matches(s, 'a') AS c FROM t": "regexp_matches",
    "SELECT min(hash(s)) AS c FROM t": "hash",
    f'SELECT id AS "{"é" * 32}" FROM t': "cut to 63 bytes",
    "SELECT row_number() OVER () AS c FROM t": "the order in which",
    "SELECT lag(x) OVER (PARTITION BY g) AS c FROM t": "no ORDER BY",
    "SELECT g, first(x) AS c FROM t GROUP BY g": "the order in which",
    "SELECT id FROM t QUALIFY row_number() OVER (PARTITION BY g) = 1": "the order in which",
    "SELECT l.id FROM t l FULL JOIN t r ON l.i < r.i": "FULL JOIN",
    "SELECT l.id FROM t l FULL JOIN t r ON l.i IS NOT DISTINCT FROM r.i": "FULL JOIN",
    "SELECT id FROM t LIMIT 2": "the order in which",
    "SELECT DISTINCT ON (g) id FROM t": "the order in which",
    "SELECT id FROM fe_dedup(t, subset := [g])": "order_by.*fe_dedup",
    "SELECT fe_fill(x) FROM t": "order_by.*fe_fill",
}


@pytest.fixture
def store(store, postgres):
    store.sql(f"CREATE TABLE t AS {ROWS}")
    postgres.load("t", store.sql("FROM t"))
    return store


@pytest.mark.usefixtures("nan_reaches_sql")
@pytest.mark.parametrize("line", EXPRESSIONS.strip().splitlines())
def test_expressions(store, postgres, agree, line):
    items = ", ".join(f"{item} AS c{at}" for at, item in enumerate(line.split(";")))
    store.sql(f"CREATE VIEW v AS SELECT id, {items} FROM t")
    agree(store, "v", postgres, store.sql("FROM v"))


@pytest.mark.usefixtures("nan_reaches_sql")
@pytest.mark.parametrize("query", QUERIES)
def test_queries(store, postgres, agree, query):
    store.sql(f"CREATE VIEW v AS {query}")
    agree(store, "v", postgres, store.sql("FROM v"))


@pytest.mark.parametrize(("query", "message"), REFUSED.items())
def test_what_might_differ_is_refused(store, export, query, message):
    store.sql(f"CREATE VIEW v AS {query}")
    with pytest.raises(fstore.Error, match=message):
        export(store, "v", "postgres")


def test_an_operator_stops_the_query_only_at_a_bad_row(store, postgres, agree, export):
    store.sql("CREATE VIEW v AS SELECT id, fe_label(s, handle_unknown := 'error') FROM t")
    agree(store, "v", postgres, store.sql("FROM v"))
    postgres.connection.execute("INSERT INTO t (s) VALUES ('teal')")
    with pytest.raises(psycopg.DataError, match=r"fe_label.*teal"):
        postgres.run(export(store, "v", "postgres"))


def test_a_fraction_in_a_column_of_integers_is_not_rounded(store, postgres, export):
    store.sql("CREATE VIEW v AS SELECT fe_scale(i) FROM t")
    postgres.connection.execute("ALTER TABLE t ALTER i TYPE numeric; INSERT INTO t (i) VALUES (2.6)")
    with pytest.raises(psycopg.DataError, match="i held whole numbers at fit"):
        postgres.run(export(store, "v", "postgres"))
