"""Count, sum, mean and max over 1 hour, 1 day and 30 days, for 200,000 labels on 2M events of 50,000 keys."""

from collections.abc import Callable
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

import fstore
from benchmarks.harness import WORK, Result, faster, medians

KEYS = 50_000
WINDOWS = ("1h", "1d", "30d")
VIEW = """
-- @entity id
-- @timestamp ts
-- @window 1 hour, 1 day, 30 days
CREATE VIEW spend AS SELECT id, count(*) AS n, sum(x) AS total, avg(x) AS mean, max(x) AS most FROM events GROUP BY id;

-- @entity id
-- @timestamp ts
CREATE VIEW latest AS FROM events;
"""
_SETTINGS = """
[sources]
events = "events.parquet"
labels = "labels.parquet"
[duckdb]
memory_limit = "2GB"
"""
_ROWS = """
    SELECT CASE WHEN hash(i, 1) % 100 < {hot} THEN 0 ELSE hash(i * 7 + {seed}) % {keys} END::BIGINT AS id,
           TIMESTAMP '2024-01-01' + to_microseconds((hash(i * 11 + {seed} + 1) % 31536000000000)::BIGINT) AS ts,
           (hash(i * 13 + 5) % 100000) / 100 AS x
    FROM range({rows}) AS t(i)"""


def rows(count: int, keys: int, seed: int = 0, hot: int = 0) -> str:
    """A query of a year's rows in no order. `hot` is the percentage of them on one key."""
    return _ROWS.format(hot=hot, seed=seed, keys=keys, rows=count)


def project(name: str, scale: int = 1, hot: int = 0, more: str = "") -> Path:
    """`more` is a query of further events."""
    folder = WORK / name
    if not (folder / "fstore.toml").exists():
        (folder / "sql").mkdir(parents=True, exist_ok=True)
        events = rows(2_000_000 * scale, KEYS * scale, hot=hot) + more
        labels = rows(200_000 * scale, KEYS * scale, seed=3, hot=hot)
        duckdb.sql(events).write_parquet(str(folder / "events.parquet"))
        duckdb.sql(f"SELECT id, ts AS t FROM ({labels})").write_parquet(str(folder / "labels.parquet"))
        (folder / "sql/views.sql").write_text(VIEW)
        (folder / "fstore.toml").write_text(_SETTINGS)
    return folder


def joined(store: fstore.Store) -> pa.Table:
    return store.sql("FROM fe_history(labels, spend, as_of := t)").to_arrow_table()


def by_polars(folder: Path) -> pl.DataFrame:
    """The labels are put among the events as rows with no value, and each row gets its rolling aggregates."""
    labels = pl.scan_parquet(folder / "labels.parquet").rename({"t": "ts"}).with_row_index("row")
    both = pl.concat([pl.scan_parquet(folder / "events.parquet"), labels], how="diagonal").sort("id", "ts").collect()
    x, is_label = pl.col("x"), both["row"].is_not_null()
    result = both.filter(is_label)
    for window in WINDOWS:
        named = {f"n_{window}": x.count(), f"total_{window}": x.sum(), f"mean_{window}": x.mean()}
        rolled = both.rolling("ts", period=window, closed="left", group_by="id").agg(
            **named, **{f"most_{window}": x.max()}
        )
        result = result.hstack(rolled.filter(is_label).drop("id", "ts"))
    return result.sort("row")


def timed(folder: Path, peer: Callable[[Path], pl.DataFrame], repeats: int) -> tuple[float, float]:
    """The seconds of fstore and of Polars, once their features agree."""
    with fstore.connect(folder) as store:
        store.fit("spend")
        ours, theirs = joined(store), peer(folder)
        for name in store.version("spend").features:  # Polars sums no values to 0
            np.testing.assert_allclose(ours[name].fill_null(0), theirs[name].fill_null(0), rtol=1e-6, atol=1e-6)
        seconds = medians({"ours": lambda: joined(store), "polars": lambda: peer(folder)}, repeats)
    return seconds["ours"], seconds["polars"]


def beside_polars(workload: str, folder: Path, repeats: int) -> Result:
    return faster(workload, "Polars rolling", *timed(folder, by_polars, repeats), 2)


def run(repeats: int) -> list[Result]:
    return [
        beside_polars("Windows", project("windows"), repeats),
        beside_polars("Windows, a fifth on one key", project("windows-hot", hot=20), repeats),
    ]
