"""One request of 15 columns to 58 features, warm: the Tabular view, fitted on 100,000 rows."""

import shutil

import numpy as np
import pandas as pd

import fstore
from benchmarks.harness import Result, faster, medians
from benchmarks.online import latencies
from benchmarks.tabular import project
from benchmarks.tabular_peers import pipeline

CALLS = 200


def run(repeats: int) -> list[Result]:
    folder = project(100_000)
    shutil.rmtree(folder / ".fstore", ignore_errors=True)
    store, frame = fstore.connect(folder), pd.read_parquet(folder / "events.parquet")
    store.fit("features")
    fitted, [row] = pipeline().fit(frame), frame.dropna().head(1).to_dict("records")

    def ours() -> list[tuple[float, ...]]:
        return store.apply("features", [row]).fetchall()

    def theirs() -> np.ndarray:
        return fitted.transform(pd.DataFrame([row]))

    np.testing.assert_allclose(ours()[0][1:], np.asarray(theirs())[0][-58:])
    contenders = {work.__name__: lambda work=work: [work() for _ in range(CALLS)] for work in (ours, theirs)}
    mine, peer = (seconds / CALLS for seconds in medians(contenders, repeats).values())
    return [
        faster("One-row apply", "scikit-learn", mine, peer, 2.5),
        *latencies(folder, "One-row apply", "/apply/features", {"rows": [row]}),
    ]
