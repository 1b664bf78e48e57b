"""Numbering 5 million rows of 100,000 labels with their order kept, beside a bare ordered join."""

import duckdb
import pyarrow as pa

import fstore
from benchmarks.harness import Result, at_most, medians

ROWS, LABELS = 5_000_000, 100_000
TABLE = f"CREATE TABLE t AS SELECT 'label_' || hash(i) % {LABELS} AS label FROM range({ROWS}) r(i)"
CODES = "SELECT label, (row_number() OVER (ORDER BY label) - 1)::INTEGER AS code FROM (SELECT DISTINCT label FROM t)"
JOIN = "SELECT code FROM (SELECT label, row_number() OVER () AS place FROM t) LEFT JOIN {} USING (label) ORDER BY place"


def run(repeats: int) -> list[Result]:
    with fstore.connect() as store, duckdb.connect() as bare:
        store.sql(f"{TABLE}; CREATE VIEW v AS SELECT fe_label(label) AS code FROM t")
        bare.execute(f"{TABLE}; CREATE TABLE codes AS {CODES}")
        steps = {
            "apply": ("FROM fe_apply(v, t)", JOIN.format("codes")),
            "fit and apply": ("SELECT fe_label(label) AS code FROM t", JOIN.format(f"({CODES})")),
        }
        results = []
        for step, (query, join) in steps.items():

            def ours(query: str = query) -> pa.Table:
                return store.sql(query).to_arrow_table()

            def theirs(join: str = join) -> pa.Table:
                return bare.sql(join).to_arrow_table()

            assert ours()["code"].equals(theirs()["code"]), step
            mine, peer = medians({"fstore": ours, "join": theirs}, repeats).values()
            results.append(at_most(f"Many categories, {step}", "a bare ordered join", mine, peer, 3))
        return results
