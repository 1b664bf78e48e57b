"""`store.compile` gives what `store.apply(..., online=True)` gives."""

import random
import runpy
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fstore
from fstore.compiled.rules import RULES
from fstore.testing.example import taken_apart
from fstore.testing.trial import VIEW, Trial

pytestmark = pytest.mark.filterwarnings("ignore::fstore.Warning")
with fstore.connect() as opened:
    REGISTRY = opened._session.registry
NOT_HERE = (
    "image",
    "embed",
    "umap",
    "tsne",
    "word2vec",
    "history",
    "fe_use",
    "fe_dedup",
    "fe_fill",
    "cutoffs",
    "future",
)
"""Slow to fit, or in need of a download; tested through the online store; or refused for a request."""
OPERATORS = sorted(
    name
    for name, plugin in REGISTRY.plugins.items()
    if plugin.startswith("fstore_plugins.")
    and not getattr(REGISTRY.operators[name], "is_report", False)
    and not any(word in name for word in NOT_HERE)
)
TABLES = """
CREATE TABLE t AS
SELECT i AS k, (i / 3)::DOUBLE AS x, 'c' || i % 4 AS c, DATE '2024-01-01' + i::INT AS d FROM range(60) r(i);
CREATE TABLE u AS FROM (VALUES (1, 'one', 2.5::DOUBLE), (2, NULL, 0), (NULL, 'none', 1)) v(k, name, w);
"""


def plain(store, view, row):
    try:
        relation = store.apply(view, [row], online=True)
        return next((dict(zip(relation.columns, one, strict=True)) for one in relation.fetchall()), None)
    except fstore.Error:
        return "refused"


def compiled(features, row):
    try:
        return features(row)
    except fstore.Error:
        return "refused"


@pytest.fixture
def tables():
    with fstore.connect() as store:
        store.sql(TABLES)
        yield store


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operators_example(name, tmp_path, same):
    operator = REGISTRY.operators[name]
    trial = Trial(taken_apart(operator, operator.example), tmp_path, REGISTRY)
    trial.sql(trial.example.setup)
    trial.load_rows()
    trial.fit(VIEW, trial.rows)
    features, rows = trial.store.compile(VIEW), trial.rows.to_pylist()[:4]
    assert features.fallbacks == []
    for row in [*rows, dict.fromkeys(rows[0])]:
        assert same(features(row), plain(trial.store, VIEW, row))
        assert features.current().answers([row], wait=False), "it was left to DuckDB"
    trial.close()


def number(draw, depth):
    if not depth:
        return draw.choice(["x", "t.k", "2", "0.5", "year(d)", "length(c)", "fe_scale(x)", "fe_label(c)"])
    forms = ["({} + {})", "({} * {})", "({} / {})", "coalesce({}, {})", "greatest({}, {})", "round({})", "sin({})"]
    forms += ["CASE WHEN {} > {} THEN {} END", "cbrt({})", "floor({})", "abs({})"]
    return draw.choice(forms).format(*(number(draw, depth - 1) for _ in range(3)))


@pytest.mark.parametrize("seed", range(12))
def test_a_generated_view(seed, tables, same):
    draw = random.Random(seed)
    joins = ["", "LEFT JOIN u ON t.k = u.k", "JOIN u ON t.k = u.k AND w < x", "ANTI JOIN u ON t.k = u.k"]
    extras = ["t.k IN (SELECT k FROM u)", "name", "w", "(SELECT max(w) FROM u)"]
    where = draw.choice(["", "WHERE x > 0", "WHERE c <> 'c1' OR x IS NULL"])
    items = ", ".join(f"{number(draw, 2)} AS f{at}" for at in range(3))
    tables.sql(f"CREATE VIEW v AS SELECT {items}, {extras[seed % 4]} AS e FROM t {joins[seed % 4]} {where}")
    features = tables.compile("v")
    assert not any("whole view" in one for one in features.fallbacks)
    fields = {"k": [1, 2, 7, None, 2.5, "2"], "x": [0.0, 4, -1.5, None, float("nan")], "c": ["c1", "new", None]}
    for _ in range(6):
        row = {name: draw.choice(values) for name, values in fields.items()} | {"d": "2024-03-01"}
        assert same(compiled(features, row), plain(tables, "v", row)), row


def test_names_and_categories_that_look_like_python_stay_data(tables):
    odd = "'); raise SystemExit # {0} \\\n"
    tables.register("odd", [{odd: f"{odd}{at}", "row": at, "out": 1.0} for at in range(50)])
    tables.sql(f'CREATE VIEW v AS SELECT fe_label("{odd}") AS "None", "row" + "out" AS "{odd}" FROM odd')
    features = tables.compile("v")
    assert features({odd: f"{odd}0", "row": 2, "out": 1}) == {"None": 0, odd: 3.0}
    assert (features.fallbacks, "SystemExit" in features.current()._program.source) == ([], False)


def test_only_the_function_with_no_rule_runs_in_duckdb(tables):
    tables.sql("CREATE VIEW v AS SELECT levenshtein(c, 'cat') + k AS far, d + INTERVAL 1 MONTH AS later FROM t")
    features, row = tables.compile("v"), {"c": "cut", "k": 1, "d": "2024-01-31"}
    assert features(row) == plain(tables, "v", row)
    assert features.fallbacks[0] == "levenshtein(VARCHAR, VARCHAR) has no compiled form"


def test_errors_are_duckdbs_and_every_bad_field_is_named(tables):
    tables.sql("CREATE VIEW v AS SELECT k * k AS square, x, d, c FROM t")
    features = tables.compile("v")
    with pytest.raises(fstore.Error, match="Overflow"):
        features({"k": 2**40, "x": 1, "d": None, "c": None})
    with pytest.raises(fstore.Error, match=r"no field c.*k was BIGINT.*x was DOUBLE.*d was DATE"):
        features.many([{"k": "a", "x": 1, "d": None}, {"k": 1, "x": "b", "d": "soon", "c": "c"}])


def test_a_label_is_null_without_its_field_and_names_take_any_case(tables):
    tables.sql("-- @label big\nCREATE VIEW v AS SELECT k, coalesce(x, 0) > 1 AS big FROM t")
    rows = [{"k": 1}, {"K": 1, "X": 5}, {"k": 1, "x": None, "other": 0}]
    assert [row["big"] for row in tables.compile("v").many(rows)] == [None, True, False]


def test_it_follows_its_alias_and_the_tables_that_it_joins(tables):
    tables.sql("CREATE VIEW v AS SELECT w FROM t LEFT JOIN u USING (k)")
    tables.promote("v@1", "prod")
    features = tables.compile("v@prod")
    assert features({"k": 1}) == {"w": 2.5}
    tables.sql("UPDATE u SET w = 9")
    assert features({"k": 1}) == {"w": 9}
    tables.sql("CREATE OR REPLACE VIEW v AS SELECT -k AS w FROM t")
    tables.promote("v@2", "prod")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda k: features({"k": k})["w"], range(200))) == [-k for k in range(200)]


ROOT = Path(__file__).parents[2]


def agrees_with_no_fallback(store, view, table, same):
    features, rows = store.compile(view), store.sql(table).to_arrow_table().to_pylist()
    relation = store.apply(view, rows, online=True)
    assert features.fallbacks == []
    assert features.current().answers(rows, wait=False), "a row was left to DuckDB"
    assert same(features.many(rows), [dict(zip(relation.columns, row, strict=True)) for row in relation.fetchall()])


def test_the_starter_project(tmp_path, same):
    with fstore.connect(shutil.copytree(ROOT / "fstore/scaffold/starter", tmp_path / "starter")) as store:
        store.fit("customers")
        agrees_with_no_fallback(store, "customers", "FROM accounts", same)


def test_the_fraud_example(tmp_path, same):
    folder = shutil.copytree(ROOT / "examples/fraud", tmp_path / "fraud", ignore=shutil.ignore_patterns("data", ".*"))
    runpy.run_path(str(folder / "generate.py"))["generate"](folder / "data", cards=60)
    with fstore.connect(folder) as store:
        store.materialize(online=True, as_of="2025-03-01")
        agrees_with_no_fallback(store, "fraud", "FROM payments WHERE paid_at > '2025-02-28'", same)


def test_a_bug_in_compiled_code_does_not_pass_for_slowness(tables, monkeypatch):
    monkeypatch.setitem(RULES, ("abs", ("double",)), "no_such_helper({0})")
    tables.sql("CREATE VIEW v AS SELECT abs(x::DOUBLE) AS y FROM t")
    with pytest.raises(NameError, match="no_such_helper"):
        tables.compile("v")({"x": -1.0})
