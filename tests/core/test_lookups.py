"""A large lookup finds what a dict does, whichever table it uses."""

from dataclasses import dataclass

import pytest

import fstore
from fstore.api import ColumnOperator, position

LEAST, MOST = -(2**63), 2**63 - 1
STEPS = [step * 7 % 150 for step in range(100)]


@pytest.mark.parametrize(
    "keys",
    [
        [step - 60 for step in STEPS],
        [LEAST + step for step in STEPS],
        [MOST - step for step in STEPS],
        [LEAST, MOST, *STEPS],
        [step * 1009 for step in range(5000)],
    ],
    ids=["close", "least", "most", "both ends", "far apart"],
)
def test_whole_numbers_are_found_at_their_places(keys):
    @dataclass(frozen=True)
    class Place(ColumnOperator[None]):
        name = "fe_place"
        accepts = "values"

        def apply(self, x, state):
            return position(x, keys, "BIGINT")

    near = {min(max(key + step, LEAST), MOST) for key in keys for step in (-1, 0, 1)}
    asked = [*sorted(near | {LEAST, 0, MOST}), None]
    places = {key: at for at, key in enumerate(keys)}
    expected = [places.get(x) for x in asked]
    with fstore.connect(plugins=[Place]) as store:
        store.sql("CREATE TABLE t AS SELECT unnest($asked::BIGINT[]) AS x", {"asked": asked})
        store.sql("CREATE VIEW v AS SELECT fe_place(x) AS place FROM t")
        assert [place for (place,) in store.sql("FROM v").fetchall()] == expected
        compiled = store.compile("v")
        assert [compiled({"x": x})["place"] for x in asked] == expected
        halves = store.sql("SELECT fe_place(x) FROM (VALUES (0.0::DOUBLE), (0.5), (1e30)) t(x)").fetchall()
        assert halves == [(places.get(0),), (None,), (None,)]


def test_two_large_lookups_of_one_text_are_compiled(store):
    store.sql("CREATE TABLE t AS SELECT 'k' || i % 60 AS k FROM range(600) r(i)")
    store.sql("CREATE VIEW v AS SELECT fe_frequency(k) AS share, fe_label(k) AS label FROM t")
    compiled = store.compile("v")
    assert (compiled({"k": "k1"}), compiled.fallbacks) == ({"share": 1 / 60, "label": 1}, [])
