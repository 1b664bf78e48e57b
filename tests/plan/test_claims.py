"""What the plan says of a generated view is what happens when the view runs."""

import random
from collections import Counter

import pyarrow as pa
import pytest

import fstore
from fstore.views.applying import on_new_rows
from plan.grammar import LAYERS, create_view, rows, set_up

pytestmark = pytest.mark.filterwarnings("ignore::fstore.Warning")


@pytest.fixture(scope="module")
def store():
    with fstore.connect() as opened:
        set_up(opened)
        yield opened


def applied(store, table):
    found = store.apply("v", tables={"t": table}, past=False).fetchall()
    return [repr([round(value, 9) if isinstance(value, float) else value for value in row]) for row in found]


@pytest.mark.parametrize("seed", range(len(LAYERS)))
def test_the_plans_claims_hold(store, seed):
    rng = random.Random(seed)
    script = create_view(store, rng, LAYERS[seed])
    view = on_new_rows(store.version("v"), store._session, None, {"t": "FROM t"})
    flow, batch = view.flow(), rows(rng, 7)
    whole = applied(store, batch)

    if not flow.mixed_by:
        alone = [applied(store, batch.slice(at, 1)) for at in range(len(batch))]
        assert Counter(whole) == Counter(row for own in alone for row in own), script
        assert flow.filtered or min(map(len, alone)) >= 1, script
        assert flow.multiplied_by or max(map(len, alone)) <= 1, script
        if flow.in_order and not flow.multiplied_by:
            assert whole == [row for own in alone for row in own], script
            assert applied(store, batch.take(list(range(6, -1, -1)))) == whole[::-1], script
    for _, key in filter(None, map(view.plan.origins.input_column, flow.keys)):
        values = batch[key].to_pylist()
        groups = [[at for at, value in enumerate(values) if repr(value) == wanted] for wanted in set(map(repr, values))]
        assert Counter(whole) == Counter(row for group in groups for row in applied(store, batch.take(group))), script

    needed = {name for at in view.new_leaves for name in view.needed()[at]}
    others = rows(rng, 7)
    changed = pa.table({name: (batch if name in needed else others)[name] for name in batch.column_names})
    assert Counter(applied(store, changed)) == Counter(whole), script


@pytest.mark.parametrize(
    ("query", "effect", "needed"),
    [
        ("SELECT twice(x) AS y FROM t", "one to one", "x"),
        ("SELECT total FROM fe_history(t, totals)", "one to one", "k"),
        ("SELECT x FROM t LEFT JOIN totals USING (k)", "one to one", "x"),
        ("SELECT (SELECT sum(i) FROM unnest(items) u(i)) AS y FROM t", "one to one", "items"),
        ("SELECT x / (SELECT sum(w) FROM other) AS y FROM t", "one to one", "x"),
        ("SELECT x FROM t WHERE s = 'a'", "filtered", "x s"),
        ("SELECT x FROM t LEFT JOIN other USING (k)", "multiplied", "k x"),
        ("SELECT pieces(items) AS y FROM t", "multiplied", "items"),
        ("SELECT centred(x, k) AS y FROM t", "mixed within keys", "k x"),
        ("SELECT x FROM fe_dedup(t, subset := k)", "mixed within keys", "k x"),
        ("SELECT row_number() OVER () AS y FROM t", "mixed", ""),
        (
            "WITH RECURSIVE r(n) AS (SELECT k FROM t UNION SELECT n + 1 FROM r WHERE n < 5) FROM r",
            "mixed",
            "id k x s items",
        ),
    ],
)
def test_the_plan_claims_as_much_as_it_can(store, query, effect, needed):
    store.sql(f"CREATE OR REPLACE VIEW v AS {query}")
    view = on_new_rows(store.version("v"), store._session, "FROM t")
    assert (view.flow().effect, view.needed()[view.new_leaves[0]]) == (effect, needed.split())
