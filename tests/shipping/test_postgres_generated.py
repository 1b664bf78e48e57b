"""Every function and cast that the translation accepts, on every type that it accepts, against the real server.

The expressions come from DuckDB's list of overloads, so a name that is added to the translation is tried here too.
"""

import datetime as dt
import itertools
import math
from decimal import Decimal

import duckdb
import psycopg
import pytest

from fstore.plan import UnsupportedError
from fstore.shipping.postgres import aggregates, functions
from fstore.shipping.postgres.query import FromItem, translated
from fstore.views.applying import without_rows

WHOLE = [7, 2, 0, 100, 3, 1]
REAL = ["2.5", "-2.5", "0", "nan", "inf", "0.1"]
MOMENTS = ["2023-12-31 23:59:59.75", "2024-02-29", "1969-07-20 20:17:40.5", "2021-01-03 12:00:00", "0900-03-01"]
VALUES = {
    "BOOLEAN": ["true", "false"] * 3,
    **{type: [7, -7, 0, 100, 3, 1] for type in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")},
    **dict.fromkeys(("UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT", "UHUGEINT"), WHOLE),
    **dict.fromkeys(("FLOAT", "DOUBLE"), REAL),
    **dict.fromkeys(("DECIMAL(4,2)", "DECIMAL(30,10)"), ("1.25", "-2.5", "0", "0.05", "10.5", "3")),
    "VARCHAR": ["a", "B", "", " Éß İ ", "a\\%_", "12"],
    **dict.fromkeys(("DATE", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMPTZ"), MOMENTS),
    "TIMESTAMP_NS": MOMENTS[:4],
    "TIME": ["00:00:00", "12:30:01.5", "23:59:59"],
    "INTERVAL": ["1 day", "-90 minutes", "0 days", "36 hours"],
    "UUID": [f"{digit}2345678-1234-5678-1234-567812345678" for digit in "09af"],
    "BLOB": ["a", "", "\\xFF"],
    "INTEGER[]": ["[3, 7, NULL]", "[]", "[100]", "[0, 0]"],
    "DOUBLE[]": ["[2.5, NULL]", "[]", "[0]"],
    "VARCHAR[]": ["[a, B]", "[]", "[NULL]"],
}
NUMERALS = ["1.5", "2.5", "-0.5", "1e2", " 7 ", "+3", "1_000", "0x1F", "nan", "-inf", ".5", "007", "0b11"]
COLUMNS = {type: f"c{at}" for at, type in enumerate(VALUES)}
SCALARS = {
    *(name for name, _ in functions.BY_SIGNATURE),
    *("least", "greatest", "concat", "lower", "upper", "list_sort", "list_value", "string_split"),
}
FORMS = [
    *(f"{{0}} {test} {{1}}" for test in ("=", "<>", "<", ">", "<=", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM")),
    *("NOT {0}", "{0} IS NULL", "{0} IS NOT NULL", "{0} AND {1}", "{0} OR {1}", "{0} BETWEEN {1} AND {0}"),
    *("{0} IN ({1}, NULL)", "{0} NOT IN ({1})", "coalesce({0}, {1})", "nullif({0}, {1})", "if(id > 2, {0}, {1})"),
    *("least({0}, {1})", "greatest({0}, {1})", "[{0}, {1}]", "array_value({0}, {1})", "concat({0}, {1})"),
    *("concat_ws({0}, {1}, {0})", "{0} / 3", "{0} / 0", "{0} // 2", "{0} % 2", "{0} * 1.5", "{0} + 1", "{0} - NULL"),
    *("round({0}, 1)", "round({0}, -1)", "round({0}, 11)", "substring({0}, 2)", "substr({0}, 2, 2)", "left({0}, -1)"),
    *("substr({0}, 2, 4000000000)", "right({0}, 4000000000)", "string_split({0}, 'a')", "list_sort({0})"),
    *("list_sort(list_distinct({0}))", "list_filter({0}, lambda v: v IS NOT NULL)", "list_contains({0}, NULL)"),
    *("list_transform({0}, lambda v: v IS NULL)", "list_transform({0}, lambda v: [v])", "list_contains({0}, 2.5)"),
    *("list_position({0}, 7::BIGINT)", "list_position([{0}], {1})", "list_contains([{0}], {1})", "[{0}] = [{1}]"),
    *(
        form.replace("unit", unit)
        for form in ("date_trunc('unit', {0})", "date_diff('unit', {0}, {1})", "datediff('unit', {1}, {0})")
        for unit in ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
    ),
]
AGGREGATES = [
    *(f"{name}({{0}})" for name in (*aggregates._ON_NUMBERS, "count", "min", "max", "median", "count_if")),
    *("bool_and({0})", "bool_or({0})", "covar_pop({0}, {1})", "covar_samp({0}, {1})", "count(DISTINCT {0})"),
    *("sum(DISTINCT {0})", "max(DISTINCT {0})", "min({0}) FILTER (id > 1)", "median({0}) FILTER (id > 1)"),
    *("first({0} ORDER BY id)", "arbitrary({0} ORDER BY id DESC)", "first(id ORDER BY {0}, id)"),
    *(
        "string_agg({0}, '|' ORDER BY id)",
        "string_agg(DISTINCT {0}, '|' ORDER BY {0})",
        "first(DISTINCT {0} ORDER BY {0})",
    ),
]
WINDOWS = [
    *(f"{name}({{0}}) OVER (ORDER BY id)" for name in ("lag", "lead", "first_value", "last_value", "first")),
    *(f"{name}({{0}}) OVER (ORDER BY id)" for name in ("sum", "avg", "min", "max", "count", "count_if", "bool_or")),
    *(f"{name}() OVER (ORDER BY {{0}})" for name in ("rank", "dense_rank", "rank_dense", "percent_rank", "cume_dist")),
    *("row_number() OVER (PARTITION BY {0} ORDER BY id)", "ntile(2) OVER (ORDER BY {0}, id)"),
    *("lag({0}, 2, {1}) OVER (ORDER BY id)", "lag({0}, -1) OVER (ORDER BY id)", "nth_value({0}, 2) OVER (ORDER BY id)"),
    *("last_value({0} IGNORE NULLS) OVER (ORDER BY id)", "first_value({0} IGNORE NULLS) OVER (ORDER BY id DESC)"),
    *("count(*) OVER (ORDER BY {0} RANGE 2 PRECEDING)", "count(*) OVER (ORDER BY {0} RANGE INTERVAL 2 DAY PRECEDING)"),
    *("count(*) OVER (ORDER BY {0} RANGE 1.5 PRECEDING)", "nth_value({0}, 0) OVER (ORDER BY id)"),
]


def table():
    """A column `c` of each type, and a column `cb` with the same values a row later. Each ends in NULLs."""
    rows = len(NUMERALS)
    items = [f"{NUMERALS}[id] AS numeral"]
    for type, values in VALUES.items():
        texts = "[" + ", ".join(f"'{value}'" for value in values) + "]"
        items += [f"CAST({texts}[id] AS {type}) AS {COLUMNS[type]}"]
        items += [f"CAST({texts}[id % {len(values) + 1} + 1] AS {type}) AS {COLUMNS[type]}b"]
    return f"SELECT id, {', '.join(items)} FROM range(1, {rows + 1}) r(id)"


def on_each_type(forms):
    return [form.format(column, f"{column}b") for form in forms for column in COLUMNS.values()]


def overloads(connection):
    aliases = {"TIMESTAMP WITH TIME ZONE": "TIMESTAMPTZ", "DECIMAL": "DECIMAL(4,2)"}
    listed = "SELECT DISTINCT function_name, parameter_types FROM duckdb_functions() ORDER BY ALL"
    for name, parameters in connection.sql(listed).fetchall():
        types = [aliases.get(type, type) for type in parameters]
        if name in SCALARS and all(type in COLUMNS for type in types):
            yield f'"{name}"({", ".join(COLUMNS[type] + "b" * (at == 1) for at, type in enumerate(types))})'
        elif name in SCALARS and len(types) <= 2:  # it takes any type, or any list
            yield from on_each_type([f'"{name}"({", ".join(["{0}", "{1}"][: len(types)])})'])


def casts(_):
    for word, column, type in itertools.product(("CAST", "TRY_CAST"), [*COLUMNS.values(), "numeral"], VALUES):
        if word == "CAST" or type in ("DOUBLE", "VARCHAR") or COLUMNS[type] == column:
            yield f"{word}({column} AS {type})"


KINDS = {
    "overloads": overloads,
    "casts": casts,
    "forms": lambda _: on_each_type(FORMS),
    "aggregates": lambda _: on_each_type(AGGREGATES),
    "windows": lambda _: on_each_type(WINDOWS),
}


def is_same(ours, theirs, tolerance):
    if isinstance(ours, list | tuple) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(is_same(*pair, tolerance) for pair in zip(ours, theirs, strict=True))
    if isinstance(ours, float) and isinstance(theirs, float | int | Decimal):
        return math.isclose(ours, theirs, rel_tol=tolerance, abs_tol=1e-12) or (ours != ours and theirs != theirs)
    if isinstance(ours, dt.datetime) and isinstance(theirs, dt.datetime) and ours.tzinfo and theirs.tzinfo:
        return ours - theirs == dt.timedelta(0)
    return ours == theirs


def answers(connection, expression, id):
    """DuckDB's value for each row in which it gives one."""
    query = f"SELECT {id}, {expression} FROM t"
    try:
        return dict(connection.execute(query).fetchall())
    except duckdb.Error:
        if id != "id" or " OVER " in expression:
            return {}
        return dict(
            connection.execute(f"FROM (SELECT id, TRY({expression}) AS x FROM t) WHERE x IS NOT NULL").fetchall()
        )


def comparable(connection, expression):
    """None if DuckDB rejects it. An interval is added to a time, since the two drivers count months differently."""
    try:
        [type] = map(str, connection.sql(f"SELECT {expression} FROM t").types)
    except duckdb.Error:
        return None
    return f"TIMESTAMP '2000-01-31' + ({expression})" if type == "INTERVAL" else None if "NULL" in type else expression


def accepted(store, expressions, id):
    """The query for PostgreSQL of each expression that the translation accepts."""
    session = store._session
    for start in range(0, len(expressions), 100):
        batch = expressions[start : start + 100]
        items = ", ".join(f"{expression} AS x{at}" for at, expression in enumerate(batch))
        store.sql(f"CREATE OR REPLACE VIEW v AS SELECT {id} AS id, {items} FROM empty")
        bound = without_rows(store.version("v"), session, portable=True)
        plan, sources = bound.plan.known_root, [FromItem("kept", bound.leaves()[0].columns)]
        for at, expression in enumerate(batch):
            try:
                yield expression, translated(plan, {0: "id", at + 1: "x"}, sources, session.database)
            except UnsupportedError:
                continue


@pytest.mark.usefixtures("nan_reaches_sql")
@pytest.mark.parametrize("kind", KINDS)
def test_what_is_accepted_runs_and_agrees(store, postgres, kind):
    connection, id = store._session.database.connection, "0" if kind == "aggregates" else "id"
    store.sql(f"CREATE TABLE t AS {table()}; CREATE TABLE empty AS FROM t LIMIT 0")
    postgres.load("t", store.sql("FROM t"))
    expressions = list(filter(None, (comparable(connection, one) for one in dict.fromkeys(KINDS[kind](connection)))))
    faults, tried = [], 0
    for expression, query in accepted(store, expressions, id):
        if not (wanted := answers(connection, expression, id)):
            continue
        rows = "t" if kind in ("aggregates", "windows") else f"t WHERE id IN ({', '.join(map(str, wanted))})"
        tried += 1
        try:
            got = dict(
                postgres.run(query.replace("WITH ", f"WITH kept AS MATERIALIZED (SELECT * FROM {rows}), ", 1))[1]
            )
        except psycopg.Error as error:
            faults.append(f"{expression}: {str(error).splitlines()[0]}")
            continue
        tolerance = 1e-6 if COLUMNS["FLOAT"] in expression or "FLOAT" in expression else 1e-11
        if wrong := [(wanted[at], got[at]) for at in wanted if not is_same(wanted[at], got[at], tolerance)]:
            faults.append(f"{expression}: {wrong[0][0]!r} in DuckDB, {wrong[0][1]!r} in PostgreSQL")
    assert tried > 200
    assert not faults, "\n".join([*faults, str(COLUMNS)])
