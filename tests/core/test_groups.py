"""Fitting all groups at once gives what fitting them one by one does."""

import math
from dataclasses import dataclass

import pytest

import fstore
from fstore.api import ColumnOperator, Error, when
from fstore_plugins.missing.impute import Impute
from fstore_plugins.outliers.limits import OutlierIqr, OutlierSigma
from fstore_plugins.scaling.aggregate import Agg
from fstore_plugins.scaling.scalers import MinMax, RobustScale, Scale

pytestmark = pytest.mark.filterwarnings("ignore::fstore.Warning")

# Among the groups are constant ones, ones with no value, and a NULL key. Those from 55 on are not there at fit.
ROWS = """
CREATE TABLE rows AS
SELECT nullif(i % 60, 7) AS g, 'k' || i % 2 AS k,
       CASE WHEN i % 60 < 3 OR i % 11 = 0 THEN NULL WHEN i % 60 < 6 THEN i % 60 / 10 ELSE hash(i) % 999 / 7 END AS x
FROM range(400) t(i);
CREATE TABLE seen AS FROM rows WHERE coalesce(g, 0) < 55"""


@dataclass(frozen=True)
class Learned:
    centre: float
    rest: dict


@dataclass(frozen=True)
class Awkward(ColumnOperator[Learned]):
    """Branches, reads whole numbers, narrows its rows, queries them, and calls what takes only a real float."""

    name = "fe_awkward"
    partition = "fit"
    groups_at_once = True

    def fit(self, x):
        [high] = x.rows.where(x.value > 100).aggregates([("avg({})", (x.value,))])
        if x.mean > 90:
            return Learned(math.log(x.mean), {"high": high, "by": x.rows.query({"x": x.value}).num_rows})
        return Learned(-x.mean / 2 if x.count > 5 else abs(1 - x.max), {"high": high, "by": 2 / (x.std or 1)})

    def apply(self, x, state):
        if state.rest["high"] is None:
            return x * state.rest["by"]
        return when((x > state.rest["high"], state.centre), otherwise=x - state.centre)


def one_by_one(operator):
    return type("Alone", (operator,), {"name": "fe_alone", "groups_at_once": False})


@pytest.mark.parametrize(
    ("operator", "arguments", "keys"),
    [
        (Scale, "x", "g"),
        (Scale, "x, with_mean := false", "k, g"),
        (MinMax, "x, feature_range := [-1, 1], clip := true", "g::VARCHAR"),
        (RobustScale, "x", "g"),
        (Impute, "x, add_indicator := true", "g"),
        (Impute, "nullif(x::INT, 0), strategy := 'median', missing_values := 1", "g > 9, g % 9"),
        (Impute, "x, strategy := 'most_frequent'", "g"),
        (Agg, "x, func := 'stddev_samp'", "g"),
        (Agg, "x::INT, func := 'sum'", "DATE '2024-01-01' + g::INT"),
        (Agg, "k, func := 'max'", "g"),
        (OutlierSigma, "x, k := 1, action := 'clip'", "g"),
        (OutlierIqr, "x, k := 0.1", "g"),
        (Awkward, "x", "g"),
    ],
)
def test_states_and_values_are_those_of_one_by_one(operator, arguments, keys):
    with fstore.connect(plugins=[one_by_one(operator), Awkward]) as store:
        store.sql(ROWS)
        found = []
        for view, name in (("v", operator.name), ("w", "fe_alone")):
            store.sql(f"CREATE VIEW {view} AS SELECT {name}({arguments}) OVER (PARTITION BY {keys}) AS y FROM seen")
            queries = (f"SELECT name, value FROM fe_state({view})", f"FROM fe_apply({view}, rows)")
            found.append([store.sql(query).fetchall() for query in queries])
        assert found[0] == found[1]
        assert len(set(found[0][0])) > 10


def test_each_group_gets_the_fit_of_its_own_rows():
    with fstore.connect(plugins=[Awkward]) as store:
        store.sql(ROWS)
        grouped = store.sql("SELECT g, fe_awkward(x) OVER (PARTITION BY g) FROM seen").fetchall()
        for g in (None, 4, 10, 23, 36, 49):
            alone = store.sql(f"SELECT g, fe_awkward(x) FROM seen WHERE g IS NOT DISTINCT FROM {g or 'NULL'}")
            assert [row for row in grouped if row[0] == g] == alone.fetchall()


def test_the_code_runs_a_few_times_for_thousands_of_groups():
    runs = []

    class Counted(Scale):
        name = "fe_counted"

        def fit(self, x):
            runs.append("fit")
            return super().fit(x)

        def apply(self, x, state):
            runs.append("apply")
            return super().apply(x, state)

    with fstore.connect(plugins=[Counted]) as store:
        rows = "SELECT i % 3000 AS g, i AS x FROM range(5000) t(i)"
        found = store.sql(f"SELECT fe_counted(x) OVER (PARTITION BY g) FROM ({rows})").fetchall()
    assert found == [(-1,)] * 2000 + [(0,)] * 1000 + [(1,)] * 2000
    assert len(runs) < 20


def test_an_error_in_one_group_is_said_with_its_own_numbers():
    class Picky(Scale):
        name = "fe_picky"

        def fit(self, x):
            if x.max < 0.45:
                raise Error(f"{x.max} is too small.")
            return super().fit(x)

    with fstore.connect(plugins=[Picky]) as store, pytest.raises(fstore.Error, match=r"0\.3 is too small"):
        store.sql(f"{ROWS}; SELECT fe_picky(x) OVER (PARTITION BY g) FROM seen")
