"""Runs tests/sql/**/*.test.

A case is a `## title` line, SQL statements, a `----` line, and what the last statement gives: column names and then
rows, with cells divided by `|`. A cell is NULL, JSON or bare text. `error: word, word` expects an error that holds
each word. A first line `warning: word, word` expects such a warning or notice; without one, none may be given.
The table `iris` is there for the cases that name it.
"""

import json
import math
import re
import warnings
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest

import fstore
from real_data import iris

FOLDER = Path(__file__).with_name("sql")


def cases():
    for file in sorted(FOLDER.rglob("*.test")):
        for case in re.split(r"^## ", file.read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]:
            title, body = case.split("\n", 1)
            yield pytest.param(*body.partition("\n----\n")[::2], id=f"{file.stem}: {title}")


def cell(text):
    try:
        return None if text == "NULL" else json.loads(text)
    except ValueError:
        return text


def same(got, want):
    if isinstance(want, list):
        return isinstance(got, list | tuple) and len(got) == len(want) and all(map(same, got, want))
    if isinstance(want, dict):
        return isinstance(got, dict) and got.keys() == want.keys() and all(same(got[key], want[key]) for key in want)
    if isinstance(want, bool) or isinstance(got, bool):
        return got is want
    if isinstance(want, int | float) and isinstance(got, int | float | Decimal):
        return math.isclose(got, want, rel_tol=1e-6, abs_tol=1e-6)
    return got == want or (isinstance(want, str) and got is not None and str(got) == want)


def assert_holds(message, line):
    lacking = [word for word in line.partition(":")[2].split(",") if word.strip().lower() not in message.lower()]
    assert not lacking, f"{lacking} not in: {message}"


def run(store, sql):
    """The columns and rows, or the error. One met while fetching is DuckDB's."""
    try:
        result = store.sql(sql)
    except fstore.Error as error:
        return error
    try:
        return (None, None) if result is None else (result.columns, result.fetchall())
    except duckdb.Error as error:
        return error


@pytest.mark.parametrize(("sql", "expected"), list(cases()))
def test_case(sql, expected):
    lines = expected.strip().splitlines()
    with fstore.connect() as store, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", fstore.Warning)
        if re.search(r"\biris\b", sql):
            store.register("iris", iris())
        outcome = run(store, sql)
    said = "\n".join(str(warning.message) for warning in caught if issubclass(warning.category, fstore.Warning))
    if lines[0].startswith("error:"):
        assert isinstance(outcome, Exception), f"no error, but {outcome}"
        assert_holds(str(outcome), lines[0])
        return
    if isinstance(outcome, Exception):
        raise outcome
    if lines[0].startswith("warning:"):
        assert_holds(said, lines.pop(0))
    else:
        assert not said
    columns, *rows = [[text.strip() for text in line.split("|")] for line in lines]
    assert outcome[0] == columns
    assert same(outcome[1], [[cell(text) for text in row] for row in rows]), outcome[1]
