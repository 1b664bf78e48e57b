"""Parquet to Parquet, whole process, fit and snapshot included: impute, scale, bin and one-hot."""

import os
import shutil
import sys
from functools import partial
from pathlib import Path

import duckdb

from benchmarks.harness import WORK, Result, at_most, faster, medians, process

SCALED = [f"x{index}" for index in range(8)]
BINNED = ["b0", "b1"]
CATEGORIES = {"c0": 3, "c1": 5, "c2": 8, "c3": 12, "c4": 20}
PEERS = Path(__file__).with_name("tabular_peers.py")
VIEW = f"""-- @entity id
CREATE VIEW features AS
SELECT id,
       fe_scale(fe_impute({", ".join(SCALED)})),
       fe_bin(fe_impute({", ".join(BINNED)}, strategy := 'median'), n_bins := 10),
       fe_onehot({", ".join(CATEGORIES)})
FROM events;
"""


def project(rows: int, settings: str = "") -> Path:
    """A project with its generated data, which is kept between runs."""
    folder = WORK / f"tabular-{rows}"
    (folder / "sql").mkdir(parents=True, exist_ok=True)
    (folder / "sql/features.sql").write_text(VIEW)
    (folder / "fstore.toml").write_text(f'[sources]\nevents = "events.parquet"\n{settings}')
    if not (folder / "events.parquet").exists():
        draw = "(hash(id::VARCHAR || '{}') / 18446744073709551616)".format
        numbers = (
            f"CASE WHEN {draw('gap' + name)} >= 0.05 THEN 10 * ({draw(name)} + {draw(name * 2)}) END AS {name}"
            for name in (*SCALED, *BINNED)
        )
        texts = (f"'v' || floor({draw(name)} * {size})::INT AS {name}" for name, size in CATEGORIES.items())
        query = f"SELECT id, {', '.join((*numbers, *texts))} FROM range({rows}) t(id)"
        duckdb.sql(query).to_parquet(str(folder / "events.parquet"))
    return folder


def clear(folder: Path, name: str) -> None:
    """Remove a contender's last output, and let the disk finish, so that none pays for another's writing."""
    if name == "fstore":
        shutil.rmtree(folder / ".fstore", ignore_errors=True)
    (folder / f"{name}.parquet").unlink(missing_ok=True)
    os.sync()


def materialize(folder: Path) -> float:
    return process([sys.executable, "-m", "fstore", "materialize"], folder)


def _check(folder: Path, peer: str) -> None:
    """Every cell of the peer's result must match ours."""
    [ours] = (folder / ".fstore/data").iterdir()
    mine, theirs = duckdb.read_parquet(str(ours)), duckdb.read_parquet(str(folder / f"{peer}.parquet"))
    assert sorted(mine.columns) == sorted(theirs.columns), peer
    gaps = ", ".join(f'max(abs(mine."{name}" - theirs."{name}"))' for name in mine.columns)
    [worst] = duckdb.sql(f"SELECT greatest({gaps}) FROM mine POSITIONAL JOIN theirs").fetchall()[0]
    assert worst < 1e-9, f"{peer} differs by {worst}"


def run(repeats: int) -> list[Result]:
    folder = project(5_000_000)
    memory: dict[str, float] = {}

    def contend(name: str) -> None:
        memory[name] = materialize(folder) if name == "fstore" else process([sys.executable, PEERS, name], folder)

    names = {"scikit-learn": "pandas + scikit-learn", "polars": "Polars by hand", "duckdb": "DuckDB by hand"}
    contenders = {name: partial(contend, name) for name in ("fstore", *names)}
    medians(contenders, 1, partial(clear, folder))
    for peer in names:
        _check(folder, peer)
    seconds = medians(contenders, repeats, partial(clear, folder))
    ours, theirs = seconds["fstore"], seconds["scikit-learn"]
    return [
        faster("Tabular", names["scikit-learn"], ours, theirs, 4.2),
        at_most("Tabular", names["polars"], ours, seconds["polars"], 1.1),
        Result("Tabular", names["duckdb"], ours, seconds["duckdb"]),
        at_most("Tabular, peak memory", names["scikit-learn"], memory["fstore"], memory["scikit-learn"], 0.16, "GB"),
    ]
