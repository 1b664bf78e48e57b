"""Every compiled function gives DuckDB's value on edge values, or leaves the row to DuckDB."""

import random
from collections import defaultdict
from itertools import product

import pytest

from fstore.api.quoting import identifier, literal
from fstore.compiled import UndecidedError, compile_plan
from fstore.compiled.fallback import COMPARISONS
from fstore.compiled.rules import RULES
from fstore.engine.database import Database, empty
from fstore.plan import Plan, read_view
from fstore.plan.markers import input_name
from fstore.values import fetch

TIMES = ["2024-02-29 23:59:59.999999", "1969-12-31 12:30:00.5", "2021-01-03", "1970-01-01", "1500-01-01", "infinity"]
DOUBLES = "0 -0.0 1 -1 0.5 -0.5 1.5 2.5 -2.5 2.675 0.49999999999999994 3 1e-320 1e15 9.3e18 1e308 -1e308 nan inf -inf"
EDGES = {
    "int": ("INTEGER", [0, 1, -1, 2, 3, -7, 12, 2024, 2**31 - 1, -(2**31)]),
    "long": ("BIGINT", [0, 1, -1, 2, 3, -7, 2**53 + 1, 2**63 - 1, -(2**63)]),
    "double": ("DOUBLE", DOUBLES.split()),
    "float": ("FLOAT", ["0.1", "-3", "nan", "inf"]),
    "decimal": ("DECIMAL(18,3)", ["0.1", "-2.675", "123456789012345.678"]),
    "bool": ("BOOLEAN", [True, False]),
    "enum": ("ENUM('b', 'a')", ["a", "b"]),
    "text": (
        "VARCHAR",
        ["", "a", " a,B ", "a,,b", ",", "%", "a_%", "12", "-1", "0x1f", "İß", "e\u0301😀", "\ta\n", "\\"],
    ),
    "date": ("DATE", TIMES),
    "timestamp": ("TIMESTAMP", TIMES),
    "zoned": ("TIMESTAMPTZ", TIMES),
    "ints": ("INTEGER[]", [[], [1, None, 3], [2]]),
    "doubles": ("DOUBLE[]", [[], [1.5, None]]),
    "texts": ("VARCHAR[]", [[], ["a", None, ""]]),
    "bools": ("BOOLEAN[]", [[], [True, None]]),
}
PARTS = ["year", "month", "day", "hour", "minute", "second"]
OTHERS = {
    "double double": ["least(a, b)", "greatest(a, b)", "a IN (b, 1)", "coalesce(a, b)", "nullif(a, b)", "[a, b]"],
    "double": ["a > 1", "a >= 1", "a < 1", "a <= 1", "a <> 1", "a / 2", "a / 0", "a > 'nan'::DOUBLE", "a::BIGINT"],
    "bool bool": ["a AND b", "a OR b", "CASE WHEN a THEN 1 WHEN b THEN 2 END", "a IS NULL", "a IS NOT TRUE"],
    "text text": ["concat(a, b)", "a NOT IN (b, 'a')", "least(a, b)", "{'x': a, 'y': b}.Y"],
    "ints int": ["list_transform(a, lambda x: x + b)", "list_filter(a, lambda x: x > b)"],
    "long long": ["a + b", "a - b", "a * b", "a // b", "a % b", "a / b", "a::INTEGER"],
}


def calls():
    found = defaultdict(list, {tuple(kinds.split()): list(sqls) for kinds, sqls in OTHERS.items()})
    for kind in ("double", "int", "text", "date", "zoned", "decimal", "bool"):
        found[kind, kind] += [f"a {symbol} b" for symbol in COMPARISONS]
    for name, kinds in RULES:
        names = ["to_hours(b)" if k == "interval" else "abc"[at] for at, k in enumerate(kinds)]
        kinds = ("int", "int") if kinds == ("interval",) else tuple("int" if k == "interval" else k for k in kinds)
        if name.startswith("cast to "):
            found[kinds].append(f"a::{EDGES[name[8:]][0]}")
        elif name == "regexp_extract_all":
            found[kinds] += [rf"{name}(a, '[\pL\pM\pN_]{{2,}}')", rf"{name}(a, '[\pL]+')"]
        elif name == "not":
            found[kinds].append("NOT a")
        elif name.startswith("to_"):  # Python cannot hold the longest intervals
            found[kinds].append(f"{name}(a % 9999)")
        elif name.startswith("date"):
            found[kinds] += [f"{name}('{part}', {', '.join(names[1:])})" for part in PARTS]
        else:
            found[kinds].append(f"{identifier(name)}({', '.join(names)})")
    return found


CALLS = calls()


@pytest.fixture(scope="module")
def database():
    return Database({})


@pytest.mark.parametrize("kinds", CALLS, ids="-".join)
def test_a_function_agrees_with_duckdb(kinds, database, same):
    columns = {"abc"[at]: EDGES[kind][0] for at, kind in enumerate(kinds)}
    choices = [[f"{literal(value)}::{EDGES[kind][0]}" for value in (*EDGES[kind][1], None)] for kind in kinds]
    rows = list(product(*choices))
    rows = random.Random(0).sample(rows, min(len(rows), 450))
    values = ", ".join(f"({', '.join(row)})" for row in rows)
    database.rows(f"CREATE OR REPLACE TABLE edges AS FROM (VALUES {values}) t({', '.join(columns)})")
    given, wrong = list(fetch(database.connection, "FROM edges")), []
    for call in CALLS[kinds]:
        query = f"WITH {input_name(0)} AS ({empty(columns)}) SELECT {call} AS y FROM {input_name(0)}"
        plan = Plan(read_view(query, database.connection, [], [columns], {"y": ""}), ["y"])
        program, answered = compile_plan(plan, ["y"], database, [None]), 0
        assert program.fallbacks == [], call
        expected = database.rows(f"SELECT TRY({call}), TRY(({call}) IS NULL) IS NULL FROM edges")
        for row, (value, fails) in zip(given, expected, strict=True):
            try:
                found = program.run(dict(zip(columns, row, strict=True)), None)["y"]
            except UndecidedError:
                continue
            answered += None not in row
            if (fails and None not in row) or not same(found, value):
                wrong.append((call, row, found, "an error" if fails else value))
        assert answered, call
    assert list({one[0]: one for one in wrong}.values()) == []
