"""The quick ways of fitting, planning and applying a wide view, each held to the plain way."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest

import fstore
from fstore.api import ColumnOperator, sql
from fstore.engine import projection
from fstore.engine.scope import InputRows
from fstore.engine.stacked import Stacker
from fstore.monitoring.reference import stored_reference
from fstore.plan import read_view
from fstore.views import over_arrow
from fstore.views.applying import on_sources

NEVER = 10**9


def rows(seed, count=50, odd=(None, np.nan, np.inf)):
    """Four columns of each of several types."""
    random = np.random.default_rng(seed)

    def column(values, type):
        return pa.array([values[at] for at in random.integers(len(values), size=count)], type)

    columns = {}
    for at in range(4):
        columns[f"x{at}"] = column([*random.normal(at - 2, 10.0**at, 30), 0.0, -0.0, *odd], pa.float64())
        columns[f"F {at}"] = column([*random.normal(size=9).astype(np.float32), None], pa.float32())
        columns[f"n{at}"] = column([0, 1, -3, 2**40, None], pa.int64())
        columns[f"b{at}"] = column([True, False, None], pa.bool_())
        columns[f"c{at}"] = column(["a", "A", "é", "", "it's", f"only{seed}", None], pa.string())
    return pa.table(columns)


def spelt(table):
    """So that NaN equals itself, and the two zeros differ."""
    return table.schema, repr(table.to_pydict())


def spy(monkeypatch, owner, name):
    """The list of what a function returns from now on."""
    results, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: results.append(function(*given)) or results[-1])
    return results


def fitted(store, select, table):
    store.register("t", table)
    store.sql(f"CREATE VIEW v AS SELECT {select}")
    return store._session.catalog.current("v")


@pytest.mark.parametrize("count", [50, 5000])
@pytest.mark.parametrize(
    "select",
    [
        "fe_scale(fe_impute(fe_numeric(*))) FROM t",
        "fe_minmax(fe_scale(COLUMNS('^x'))), fe_scale(COLUMNS('^n')) FILTER (WHERE b0) FROM t WHERE b1",
        "fe_scale(fe_scale(fe_impute(COLUMNS('^[xF]')))) FILTER (WHERE n0 > 0), fe_impute(COLUMNS('^b')) FROM t",
        "fe_scale(COLUMNS('^x') + n0), fe_scale(fe_impute(COLUMNS('^n'), strategy := 'median')) FROM t",
        'fe_scale(x0, n0, b0, "F 0"), fe_scale(fe_impute(x1, n1, b1, "F 1")), fe_scale(fe_minmax(n2)) FROM t',
        "fe_scale(fe_minmax(x0, n0, clip := true)), fe_scale(x1, n1), fe_scale(fe_clip(x2, n2)) FROM t",
    ],
)
def test_stacked_columns_give_the_same_states(monkeypatch, select, count):
    def states(least):
        monkeypatch.setattr("fstore.engine.scans.local.LEAST_COLUMNS", least)
        monkeypatch.setattr("fstore.engine.stacked.LEAST_COLUMNS", least)
        with fstore.connect() as store:
            return repr([call.state for call in fitted(store, select, rows(0, count)).calls])

    answers = spy(monkeypatch, Stacker, "aggregates")
    assert states(2) == states(NEVER)
    assert any(answers)


def test_a_rare_shape_joins_the_stack_of_a_common_one(store, monkeypatch):
    monkeypatch.setattr("fstore.engine.scans.local.LEAST_COLUMNS", 4)
    monkeypatch.setattr("fstore.engine.stacked.LEAST_COLUMNS", 4)
    queries = spy(monkeypatch, Stacker, "_aggregate")
    fitted(store, "fe_scale(fe_impute(COLUMNS('^n|x0'))) FROM t", rows(0))
    assert list(map(len, queries)) == [5, 5]


@dataclass(frozen=True)
class Greatest:
    whole: int
    halved: float


@dataclass(frozen=True)
class OfTwoTypes(ColumnOperator[Greatest]):
    """`derive` takes an expression of unknown type for a double."""

    name = "fe_of_two_types"

    def fit(self, x):
        whole, halved = x.derive(sql("{}::BIGINT + 9007199254740993", x.value)).value, x.value / 2.0
        return Greatest(*x.rows.aggregates([("max({})", [whole]), ("max({})", [halved])]))

    def apply(self, x, state):
        return x


def test_an_integer_is_not_stacked_with_doubles(monkeypatch):
    monkeypatch.setattr("fstore.engine.scans.local.LEAST_COLUMNS", 2)
    monkeypatch.setattr("fstore.engine.stacked.LEAST_COLUMNS", 2)
    with fstore.connect(plugins=[OfTwoTypes]) as store:
        [call] = fitted(store, "fe_of_two_types(n0) FROM t", rows(0)).calls
    assert call.state == {"whole": 2**40 + 2**53 + 1, "halved": 2.0**39}


def test_too_many_rows_are_read_once_and_not_stacked(store, monkeypatch):
    monkeypatch.setattr("fstore.engine.scans.local.LEAST_COLUMNS", 2)
    monkeypatch.setattr("fstore.engine.stacked.LEAST_COLUMNS", 2)
    monkeypatch.setattr("fstore.engine.stacked._MOST_ROWS", 49)
    reads, answers = spy(monkeypatch, Stacker, "_read"), spy(monkeypatch, Stacker, "aggregates")
    fitted(store, "fe_scale(fe_impute(COLUMNS('^x'))) FROM t", rows(0))
    assert (len(reads), answers) == (1, [{}, {}])


@pytest.mark.parametrize(
    ("select", "collation", "is_in_memory"),
    [
        ("fe_scale(fe_impute(fe_numeric(*))), fe_frequency(fe_categorical(*)) FROM t", "", True),
        ("fe_label(COLUMNS('^c')) FROM t", "", True),
        ("fe_label(COLUMNS('^c')) FROM t", "nocase", False),
        ("fe_scale(COLUMNS('^x') + 1), fe_frequency(COLUMNS('^c') COLLATE nocase) FROM t", "", False),
        ("fe_scale(COLUMNS('^x')) FILTER (WHERE b0), fe_frequency(COLUMNS('^c')) FILTER (WHERE b1) FROM t", "", False),
        ("fe_scale(COLUMNS('^x')), fe_frequency(COLUMNS('^c')) FROM t WHERE b0", "", False),
        ("fe_scale(COLUMNS('^x')), fe_frequency(COLUMNS('^c')) FROM (FROM t WHERE b0)", "", False),
        ("fe_scale(COLUMNS('^x')) FROM t AS u(x1, a, b, c, d, x0)", "", False),
    ],
)
def test_columns_taken_from_memory_give_the_same_states(monkeypatch, tmp_path, select, collation, is_in_memory):
    for name in ("scans.local.LEAST_COLUMNS", "stacked.LEAST_COLUMNS", "scans.local._LEAST_STACKED"):
        monkeypatch.setattr(f"fstore.engine.{name}", 2)
    # Two threads would add up the two chunks of X in either order.
    (tmp_path / "fstore.toml").write_text(f'[duckdb]\nthreads = 1\ndefault_collation = "{collation}"\n')
    with fstore.connect(tmp_path) as store:
        fitted(store, select, rows(0))
        step = store.transformer("v")
    beyond_ascii = rows(2).set_column(4, "c0", pa.array(["\uff5e", "\U0001f600", "z", "a\0b", None] * 10))
    X = pa.concat_tables([rows(1), beyond_ascii])

    def states():
        return repr([call.state for version in step.fit(X).versions_.values() for call in version.calls])

    taken = spy(monkeypatch, InputRows, "in_memory")
    quick = states()
    assert any(taken) == is_in_memory
    monkeypatch.setattr(InputRows, "in_memory", lambda *given: None)
    assert quick == states()


def written_out(step, term):
    """A term with what each column stands for in its place."""
    if term.name == "column":
        return written_out(step.children[0], step.children[0].outputs[term.value])
    return term.name, term.type, repr(term.value), [written_out(step, part) for part in term.arguments]


@pytest.mark.parametrize(
    ("select", "is_projected"),
    [
        ("fe_scale(fe_impute(fe_numeric(*))), fe_onehot(fe_categorical(*)) FROM t", True),
        ("c0, fe_minmax(COLUMNS('^x'), clip := false), n1, fe_impute(COLUMNS('^[bc][12]')) FROM t", True),
        ("fe_missing(*), fe_robust_scale(fe_impute(COLUMNS('^[Fn]'))) FROM t", True),
        ("fe_scale(COLUMNS('^x')) FROM t WHERE b0", False),
        ("fe_scale(COLUMNS('^x')) FROM t LIMIT 3", False),
        ("fe_scale(COLUMNS('^x')), n0 AS m FROM t", False),
        ("fe_scale(COLUMNS('^x')) FROM t AS u(c9, x9)", False),
        ("fe_scale(COLUMNS('^x')) FROM (FROM t LIMIT 9)", False),
        ("fe_scale(COLUMNS('^x')) OVER (PARTITION BY b0) FROM t", False),
    ],
)
def test_a_plan_made_from_shapes_is_duckdbs(store, monkeypatch, select, is_projected):
    monkeypatch.setattr("fstore.engine.assemble.LEAST_WIDTH", 1)
    version = fitted(store, select, rows(0))
    view, database = on_sources(version, store._session), store._session.database
    query = view.query
    assert list(version.columns.items()) == database.describe(view.sql)
    assert (query.projected is not None) == is_projected
    if ours := query.projected:
        whole = query.context.for_planning(query.sql, query.scope)
        theirs = read_view(whole, database.connection, (), query.input_columns, query.columns)
        assert [written_out(ours, x) for x in ours.outputs] == [written_out(theirs, x) for x in theirs.outputs]


def test_shapes_are_planned_once_and_again_after_a_new_macro(store, monkeypatch):
    monkeypatch.setattr("fstore.engine.assemble.LEAST_WIDTH", 1)
    planned = spy(monkeypatch, projection, "_patterns")
    store.register("t", rows(0))

    def plans_for(column):
        planned.clear()
        store.sql(f"CREATE VIEW of_{column} AS SELECT fe_scale({column}) FROM t")
        return len(planned)

    assert (plans_for("x0"), plans_for("x1")) == (1, 0)
    store.sql("CREATE MACRO twice(x) AS 2 * x")
    assert plans_for("x2") == 1


@pytest.mark.parametrize(
    ("select", "source", "is_over_arrow"),
    [
        ("c0, fe_scale(fe_impute(COLUMNS('^[xn]'))), fe_onehot(COLUMNS('^[bc][12]'))", "FROM given", True),
        ("fe_minmax(COLUMNS('^x')), fe_missing(COLUMNS('^[xc]')), fe_impute(COLUMNS('^[bc]'))", "FROM given", True),
        ("fe_scale(COLUMNS('^F'))", "FROM given", False),
        ("fe_onehot(COLUMNS('^c'))", "SELECT * REPLACE (c0 COLLATE nocase AS c0) FROM given", None),
    ],
)
def test_rows_computed_over_arrow_are_duckdbs(monkeypatch, select, source, is_over_arrow):
    batches = [rows(1), rows(2, odd=(1e308, -np.inf)), rows(3).slice(7, 1), rows(4).slice(0, 0), rows(5).to_pandas()]
    batches.append(rows(6).select(rows(6).column_names[::-1]))

    def results(least):
        monkeypatch.setattr("fstore.engine.assemble.LEAST_WIDTH", least)
        monkeypatch.setattr("fstore.views.over_arrow._LEAST_WIDTH", least)
        with fstore.connect() as store:
            store.register("given", rows(0))
            store.sql(f"CREATE TABLE t AS {source}")
            store.sql(f"CREATE VIEW v AS SELECT {select} FROM t")
            profile = stored_reference(store._session.catalog.current("v")).dumps()
            return profile, [spelt(store.apply("v", batch).to_arrow_table()) for batch in batches]

    computed = spy(monkeypatch, over_arrow, "_computed")
    assert results(1) == results(NEVER)
    if is_over_arrow is None:  # the table has a collation, which Arrow does not follow
        assert computed[0] is None
    else:
        assert {table is not None for table in computed} == {is_over_arrow}
