"""Durable pushes into two window views, beside SQLite storing the same rows with one synced commit."""

import datetime as dt
import itertools
import random
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import duckdb

import fstore
from benchmarks.harness import WORK, Result, at_most, medians

EVENTS, CARDS, SHOPS = 200_000, 50_000, 1000
START = dt.datetime(2025, 1, 1)
_FILE = f"""
    SELECT i AS id, i % {CARDS} AS card, i % {SHOPS} AS shop, TIMESTAMP '{START}' - to_seconds(1 + i * 10) AS paid_at,
           (i % 997)::DOUBLE AS amount
    FROM range({EVENTS}) AS t(i)"""
_VIEW = """
-- @entity {0}
-- @timestamp paid_at
-- @window 1 hour, 1 day, 30 days
CREATE VIEW by_{0} AS SELECT {0}, count(*) AS n, sum(amount) AS total FROM payments GROUP BY {0};
"""
_SIZES = (("one row", 1, 200), ("1,000 rows", 1000, 60))
Rows = list[dict[str, Any]]


def run(repeats: int) -> Iterator[Result]:
    WORK.mkdir(exist_ok=True)
    for old in WORK.glob("plain.sqlite*"):
        old.unlink()
    plain = sqlite3.connect(WORK / "plain.sqlite")
    plain.executescript("""
        PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
        CREATE TABLE payments (id INTEGER PRIMARY KEY, card INTEGER, shop INTEGER, paid_at TEXT, amount REAL)""")

    def commit(rows: Rows) -> None:
        with plain:
            plain.executemany("INSERT INTO payments VALUES (:id, :card, :shop, :paid_at, :amount)", rows)

    for (label, ours, theirs), most in zip(timed(commit, "", repeats), (4, 10), strict=True):
        yield at_most(f"Push, {label}", "one synced SQLite commit", ours, theirs, most)


def project(name: str, source: str = "", settings: str = "") -> Path:
    """A new one. `source` has more of the source's options."""
    shutil.rmtree(folder := WORK / name, ignore_errors=True)
    (folder / "sql").mkdir(parents=True)
    (folder / "sql/views.sql").write_text(_VIEW.format("card") + _VIEW.format("shop"))
    (folder / "fstore.toml").write_text(
        f'[sources]\npayments = {{ path = "payments.parquet", key = "id", push = true{source} }}{settings}'
    )
    duckdb.sql(_FILE).write_parquet(str(folder / "payments.parquet"))
    return folder


def payments() -> Iterator[dict[str, Any]]:
    """Those that follow the file's."""
    rng = random.Random(0)
    for id in itertools.count(EVENTS):
        paid_at = str(START + dt.timedelta(milliseconds=100 * (id - EVENTS)))
        yield {"id": id, "card": rng.randrange(CARDS), "shop": rng.randrange(SHOPS), "paid_at": paid_at, "amount": 9.5}


def timed(commit: Callable[[Rows], None], settings: str, repeats: int) -> list[tuple[str, float, float]]:
    """For each size: its name, and the seconds that a push and a plain commit take."""
    new, results = payments(), []
    batches: list[Rows] = []
    with fstore.connect(project("push", settings=settings)) as store:
        store.materialize(online=True, as_of=START)
        assert len(store.push("payments", []).updated) == 2
        for label, size, count in _SIZES:

            def new_rows(name: str, size: int = size, count: int = count) -> None:
                batches[:] = [[next(new) for _ in range(size)] for _ in range(count)]

            contenders = {
                "ours": lambda: [store.push("payments", rows) for rows in batches],
                "plain": lambda: list(map(commit, batches)),
            }
            ours, theirs = (seconds / count for seconds in medians(contenders, repeats, new_rows).values())
            results.append((label, ours, theirs))
        at = START + dt.timedelta(days=2)
        online = store.online("by_shop", [{"shop": shop} for shop in range(SHOPS)], as_of=at)
        assert sum(one["n_30d"] for one in online) == len(store.sql("FROM payments"))
    return results
