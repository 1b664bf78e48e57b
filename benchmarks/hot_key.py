"""One push that corrects an event of a key with 1M events, against one of a key with 10,000."""

import shutil

import duckdb

import fstore
from benchmarks.harness import WORK, Result, at_most, medians

VIEW = """-- @entity card
-- @timestamp paid_at
-- @window 1 day, all
CREATE VIEW spend AS SELECT card, count(*) AS n, sum(amount) AS total, max(amount) AS most
FROM payments GROUP BY card"""
ROWS = """SELECT id, (id >= 1000000)::INT AS card, TIMESTAMP '2024-01-01' + to_seconds(id) AS paid_at,
    1.0::DOUBLE AS amount FROM range(1010000) AS payments(id)"""
SOURCE = 'payments = { path = "payments.parquet", key = ["id"], push = true }'


def run(repeats: int) -> list[Result]:
    shutil.rmtree(folder := WORK / "hot-key", ignore_errors=True)
    (folder / "sql").mkdir(parents=True)
    (folder / "sql/spend.sql").write_text(VIEW)
    (folder / "fstore.toml").write_text(f"[sources]\n{SOURCE}")
    duckdb.sql(ROWS).to_parquet(str(folder / "payments.parquet"))
    amounts = iter(range(2, 10**6))
    with fstore.connect(folder) as store:
        store.materialize(online=True)

        def push(card: int) -> None:
            store.push("payments", [{"id": -1 - card, "card": card, "paid_at": "2024-01-06", "amount": next(amounts)}])

        push(0), push(1)
        seconds = medians({"hot": lambda: push(0), "usual": lambda: push(1)}, 4 * repeats)
        assert [row["n_all"] for row in store.online("spend", [{"card": 0}, {"card": 1}])] == [1_000_001, 10_001]
    shutil.rmtree(folder)
    return [at_most("A hot key's correction", "a key with 10,000 events", *seconds.values(), 3)]
