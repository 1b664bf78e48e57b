"""A chain of views, each joining the two before it: 24 of them against 12."""

import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import fstore
from benchmarks.harness import Result, at_most, medians

_LINK = """
-- @entity id
CREATE VIEW v{0} AS SELECT id, fe_scale(a.x + b.x) AS x FROM v{1} a JOIN v{2} b USING (id);"""


def _project(folder: Path, length: int) -> Path:
    (folder / "sql").mkdir(parents=True)
    pq.write_table(pa.table({"id": range(1000), "x": [float(at % 7) for at in range(1000)]}), folder / "t.parquet")
    first = "".join(f"-- @entity id\nCREATE VIEW v{at} AS FROM 't.parquet';\n" for at in (1, 2))
    chain = "".join(_LINK.format(at, at - 1, at - 2) for at in range(3, length + 1))
    (folder / "sql/chain.sql").write_text(first + chain)
    return folder


def run(repeats: int) -> list[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        folders: dict[int, Path] = {}

        def reset(name: str) -> None:
            step, length = name.split()
            if step == "fit":
                folders[int(length)] = _project(Path(tempfile.mkdtemp(dir=scratch)), int(length))

        def fit(length: int) -> None:
            with fstore.connect(folders[length]) as store:
                store.fit(f"v{length}")

        def query(length: int) -> None:
            with fstore.connect(folders[length]) as store:
                assert store.sql(f"SELECT count(*), round(stddev_pop(x), 6) FROM v{length}").fetchall() == [(1000, 1.0)]

        steps = {f"{step.__name__} {n}": lambda step=step, n=n: step(n) for step in (fit, query) for n in (12, 24)}
        seconds = medians(steps, repeats, reset)
    pairs = {step: (seconds[f"{step} 24"], seconds[f"{step} 12"]) for step in ("fit", "query")}
    return [at_most(f"Deep, {step}", "a chain of 12", long, short, 2.2) for step, (long, short) in pairs.items()]
