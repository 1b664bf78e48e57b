"""One day added to 365 of 50,000 rows each, under a row-wise view, a window view and a view that joins both."""

import shutil
import sys
from functools import partial
from pathlib import Path

import duckdb

import fstore
from benchmarks.harness import WORK, Result, faster, medians, process

DAYS, ROWS, CARDS = 365, 50_000, 50_000
VIEWS = """
-- @keep id, card, paid_at
CREATE VIEW cleaned AS
SELECT id, card, paid_at, fe_scale(fe_impute(amount)) AS amount, fe_onehot(channel) FROM payments;

-- @entity card
-- @timestamp paid_at
-- @window 1 day, 7 days
CREATE VIEW spend AS SELECT card, count(*) AS n, sum(amount) AS total, max(amount) AS most FROM payments GROUP BY card;

-- @keep id, card, paid_at
CREATE VIEW joined AS FROM fe_history(cleaned, spend, as_of := paid_at);
"""
DAY = f"""
    SELECT id, (hash(id, 1) % {CARDS})::INTEGER AS card,
           TIMESTAMP '2024-01-01' + to_microseconds(id * (86400000000 // {ROWS})) AS paid_at,
           nullif(hash(id, 2) % 500, 0)::DOUBLE AS amount,
           ['web', 'shop', 'app'][(hash(id, 3) % 3)::INTEGER + 1] AS channel
    FROM range($day * {ROWS}, ($day + 1) * {ROWS}) AS payments(id)"""


def add_day(folder: Path, day: int) -> None:
    duckdb.sql(DAY, params={"day": day}).write_parquet(str(folder / f"payments/day-{day:03}.parquet"))


def project() -> Path:
    shutil.rmtree(folder := WORK / "incremental", ignore_errors=True)
    for name in ("sql", "payments"):
        (folder / name).mkdir(parents=True)
    (folder / "sql/views.sql").write_text(VIEWS)
    (folder / "fstore.toml").write_text('[sources]\npayments = "payments/"\n\n[duckdb]\nmemory_limit = "3GB"\n')
    for day in range(DAYS):
        add_day(folder, day)
    return folder


def digests(store: fstore.Store) -> list[object]:
    """Of each view's rows and their order."""
    query = "SELECT count(*), sum(hash(own, n)) FROM (SELECT own, row_number() OVER () AS n FROM fe_stored({}) AS own)"
    return [store.sql(query.format(view)).fetchall() for view in ("cleaned", "spend", "joined")]


def run(repeats: int) -> list[Result]:
    folder, days = project(), iter(range(DAYS, 2 * DAYS))
    command = [sys.executable, "-m", "fstore", "materialize"]
    with fstore.connect(folder) as store:
        store.materialize()
        contenders = {"open": store.materialize, "command": partial(process, command, folder)}
        ours = medians(contenders, repeats, lambda _: add_day(folder, next(days)))
        found = digests(store)
        full = medians({"full": partial(process, [*command, "--full"], folder)}, 1)["full"]
        assert digests(store) == found
    shutil.rmtree(folder)
    return [
        faster("Incremental, as a command", "`--full`", ours["command"], full, 10),
        faster("Incremental, in an open store", "`--full`", ours["open"], full, 14),
    ]
