"""Each call in the manual's table from scikit-learn to SQL runs."""

import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/from-scikit-learn.md").read_text(encoding="utf-8")
TABLE = PAGE.partition("| scikit-learn or pandas |")[2].partition("\n\n")[0]


@pytest.mark.filterwarnings("ignore::fstore.Warning")
def test_the_calls_run(store):
    store.sql("""CREATE TABLE t AS SELECT id, id * 7 % 11 AS x, sin(id) AS a, cos(id * 3) + id % 2 AS b,
        ['red', 'green', 'blue'][id % 3 + 1] AS c, id % 2 AS y FROM range(40) r(id)""")
    calls = re.findall(r"\| `((?:FROM )?fe_.*?)` \|", TABLE)
    assert len(calls) == TABLE.count("\n") - 1
    for call in calls:
        assert len(store.sql(call if call.startswith("FROM") else f"SELECT {call} FROM t").to_arrow_table()), call
