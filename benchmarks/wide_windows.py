"""Five aggregates of ten columns over four windows, for 12,000 labels on 25,000 events of 800 keys."""

from pathlib import Path

import duckdb
import polars as pl

from benchmarks.harness import WORK, Result, at_most
from benchmarks.windows import rows, timed

COLUMNS = [f"x{at}" for at in range(10)]
AGGREGATES = ("count", "sum", "mean", "min", "max")
WINDOWS = ("1d", "7d", "30d", "90d")
_VIEW = f"""
-- @entity id
-- @timestamp ts
-- @window 1 day, 7 days, 30 days, 90 days
CREATE VIEW spend AS
SELECT id, {", ".join(f"{how}({x}) AS {how}_{x}" for x in COLUMNS for how in AGGREGATES)} FROM events GROUP BY id;
"""


def project() -> Path:
    folder = WORK / "wide-windows"
    (folder / "sql").mkdir(parents=True, exist_ok=True)
    values = ", ".join(f"hash(ts, {at}) % 100000 / 100 AS {x}" for at, x in enumerate(COLUMNS))
    duckdb.sql(f"SELECT id, ts, {values} FROM ({rows(25_000, 800)})").write_parquet(str(folder / "events.parquet"))
    duckdb.sql(f"SELECT id, ts AS t FROM ({rows(12_000, 800, seed=3)})").write_parquet(str(folder / "labels.parquet"))
    (folder / "sql/views.sql").write_text(_VIEW)
    (folder / "fstore.toml").write_text('[sources]\nevents = "events.parquet"\nlabels = "labels.parquet"\n')
    return folder


def by_polars(folder: Path) -> pl.DataFrame:
    labels = pl.scan_parquet(folder / "labels.parquet").rename({"t": "ts"}).with_row_index("row")
    both = pl.concat([pl.scan_parquet(folder / "events.parquet"), labels], how="diagonal").sort("id", "ts").collect()
    is_label = both["row"].is_not_null()
    result = both.filter(is_label).drop(COLUMNS)
    for window in WINDOWS:
        named = {f"{how}_{x}_{window}": getattr(pl.col(x), how)() for x in COLUMNS for how in AGGREGATES}
        rolled = both.rolling("ts", period=window, closed="left", group_by="id").agg(**named)
        result = result.hstack(rolled.filter(is_label).drop("id", "ts"))
    return result.sort("row")


def run(repeats: int) -> list[Result]:
    return [at_most("Wide windows", "Polars rolling", *timed(project(), by_polars, repeats), 1.5)]
