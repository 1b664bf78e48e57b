"""The conformance kit passes sound operators, and catches those that are broken on purpose."""

import random
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from fstore.api import ColumnOperator, Error, TableOperator, arrow_function, column, sql, when, window
from fstore.testing import check_operator


@dataclass(frozen=True)
class Learned:
    value: object


@dataclass(frozen=True)
class Sound(ColumnOperator[Learned]):
    """Subtract the mean."""

    name = "fe_trial"
    example = "SELECT fe_trial(x) FROM (VALUES (1), (2), (6), (9)) t(x)"

    def fit(self, x):
        return Learned(x.mean)

    def apply(self, x, state):
        return x - state.value

    def invert(self, outputs, state):
        return outputs[0] + state.value


@dataclass(frozen=True)
class SoundTable(TableOperator[None]):
    """Pass the rows on."""

    name = "fe_trial"
    example = "WITH t(x) AS (VALUES (1), (2), (6), (9)) FROM fe_trial(t)"

    def apply(self, table, state):
        return table.select(table.columns)


def variant(base=Sound, **members):
    """An operator that differs from a sound one in these members, and does not invert unless they say so."""
    return type("Variant", (base,), {"__doc__": base.__doc__, "invert": lambda *_: None, **members})


def by_batch(function):
    return variant(apply=lambda self, x, state: arrow_function(function, x, returns="DOUBLE"))


def on_table(query, **members):
    return variant(SoundTable, apply=lambda self, table, state: query.format(table.sql), **members)


class Remembers(Sound):
    """Keep the mean on the class."""

    means: ClassVar = []

    def fit(self, x):
        self.means.append(x.mean)
        return Learned(0.0)

    def apply(self, x, state):
        return x - self.means[-1]


def refuse(message):
    raise Error(message)


TEXT = {"accepts": "values", "example": "SELECT fe_trial(c) FROM (VALUES ('a'), ('b')) t(c)"}
BROKEN = {
    "declaration: it has no docstring": variant(__doc__=None),
    "declaration: it has no example": variant(example=""),
    "declaration: it is not frozen": dataclass(
        type("Thawed", (ColumnOperator,), {"name": "fe_trial", "apply": Sound.apply})
    ),
    "declaration: .*the name fe_apply is taken": variant(name="fe_apply"),
    "example: .*must call fe_trial": variant(example="SELECT 1"),
    "example: .*holds a object, which cannot be stored": variant(fit=lambda self, x: Learned(object())),
    "state survives: ": Remembers,
    "seed repeats: .*it gives": variant(fit=lambda self, x: Learned(random.random())),
    "seed repeats: .*learns another value": variant(
        fit=lambda self, x: Learned(random.random()), apply=lambda self, x, state: x
    ),
    "row alone: .*one at a time": variant(apply=lambda self, x, state: x - window("avg({}) OVER ()", x)),
    "row alone: .*spans_rows": by_batch(lambda x: pc.subtract(x, pc.max(x))),
    "row alone: .*order": on_table("FROM {} ORDER BY ALL"),
    "row alone: .*drops_rows": on_table("FROM {} WHERE #1 > 1"),
    "zero rows: applied to no rows": on_table("SELECT count(*) AS n FROM {}", spans_rows=True, drops_rows=True),
    "zero rows: fitted to no rows.*IndexError": variant(
        SoundTable, fit=lambda self, table: table.query(f"FROM {table.sql}").to_pylist()[0].clear()
    ),
    "constant values: .*NaN or infinity": variant(
        fit=lambda self, x: Learned(x.std), apply=lambda self, x, state: x / state.value
    ),
    "missing values: .*Give NULL, or say": variant(apply=lambda self, x, state: sql("greatest({}, 0)", x)),
    "missing values: .*TypeError": by_batch(lambda x: pa.array([value + 1 for value in x.to_pylist()])),
    "missing values: .*another row of the same batch": by_batch(
        lambda x: pa.concat_arrays([x.drop_null(), pa.nulls(x.null_count, x.type)])
    ),
    "unseen values: .*NaN or infinity": variant(apply=lambda self, x, state: sql("ln({})", x)),
    "unseen values: .*KeyError": variant(
        **TEXT,
        fit=lambda self, x: Learned(dict.fromkeys([None, *x.counts.values], 1.0)),
        apply=lambda self, x, state: arrow_function(
            lambda c: pa.array([state.value[value] for value in c.to_pylist()]), x, returns="DOUBLE"
        ),
    ),
    "awkward names: given a column": variant(
        SoundTable, apply=lambda self, table, state: f'SELECT "{next(iter(table.columns))}" FROM {table.sql}'
    ),
    "awkward names: fitted to text": variant(
        **TEXT,
        fit=lambda self, x: Learned(x.min),
        apply=lambda self, x, state: sql(f"{{}} = '{state.value}'", x),
    ),
    "signals and summary: .*signal far is double": variant(signals=lambda self, x, state: {"far": x}),
    "signals and summary: .*nowhere": variant(signals=lambda self, x, state: {"far": column("nowhere") > 1}),
    "signals and summary: .*AttributeError": variant(summary=classmethod(lambda cls, state: state.mean)),
    "inverse: ": variant(invert=lambda self, outputs, state: outputs[0] - state.value),
}
SOUND = {
    "column": Sound,
    "table": SoundTable,
    "says that it spans rows": variant(apply=lambda self, x, state: x - window("avg({}) OVER ()", x), spans_rows=True),
    "says that it drops rows": on_table("FROM {} WHERE #1 > 1", drops_rows=True),
    "says what is missing": variant(apply=lambda self, x, state: x.fill(0.0), __doc__="Missing becomes 0."),
    "refuses in fit": variant(fit=lambda self, x: refuse("is constant.") if x.is_constant else Learned(x.mean)),
    "refuses in SQL": variant(apply=lambda self, x, state: when((x < 0, x.call.fail("is negative.")), otherwise=x)),
    "refuses in a batch": by_batch(lambda x: refuse("is negative.") if pc.any(pc.less(x, 0)).as_py() else x),
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_operator_is_caught(message):
    with pytest.raises(AssertionError, match=f"breaks the operator contract:(\n.*)*\n- {message}"):
        check_operator(BROKEN[message])


@pytest.mark.parametrize("kind", SOUND)
def test_a_sound_operator_passes(kind):
    assert check_operator(SOUND[kind]) is None


def test_another_example_may_use_other_operators():
    example = "SELECT fe_trial(fe_other(x)) FILTER (WHERE x > 0) FROM range(5) t(x)"
    with pytest.raises(AssertionError, match="fe_other is not an operator"):
        check_operator(Sound, example)
    check_operator(Sound, example, plugins=[variant(name="fe_other")])
