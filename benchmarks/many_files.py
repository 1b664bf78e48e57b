"""One file added to 2,000, against one added to 200, as a whole process."""

import shutil
from functools import partial
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import WORK, Result, at_most, medians
from benchmarks.tabular import materialize

ROWS = 1000


def add_file(folder: Path, number: int) -> None:
    ids = range(number * ROWS, (number + 1) * ROWS)
    table = pa.table({"id": ids, "amount": [float(id % 97) for id in ids]})
    pq.write_table(table, folder / f"events/{number:05}.parquet")


def project(files: int) -> Path:
    shutil.rmtree(folder := WORK / f"files-{files}", ignore_errors=True)
    for name in ("sql", "events"):
        (folder / name).mkdir(parents=True)
    (folder / "sql/v.sql").write_text("-- @keep id\nCREATE VIEW v AS SELECT id, fe_scale(amount) FROM events")
    (folder / "fstore.toml").write_text('[sources]\nevents = "events/"')
    for number in range(files):
        add_file(folder, number)
    materialize(folder)
    return folder


def run(repeats: int) -> list[Result]:
    folders, numbers = {"many": project(2000), "few": project(200)}, count(2000)
    contenders = {name: partial(materialize, folder) for name, folder in folders.items()}
    seconds = medians(contenders, repeats, lambda name: add_file(folders[name], next(numbers)))
    for folder in folders.values():
        shutil.rmtree(folder)
    return [at_most("One file added to 2,000", "one added to 200", *seconds.values(), 2)]
