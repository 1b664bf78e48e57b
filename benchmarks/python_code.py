"""A NumPy function over 5M rows, and one compiled row through an ONNX model."""

import shutil

import duckdb
import numpy as np
import onnxruntime
import pyarrow as pa
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier

import fstore
from benchmarks.harness import WORK, Result, at_most, medians

FUNCTION = """
import fstore
import numpy as np

@fstore.function(returns=float)
def wave(x: np.ndarray) -> np.ndarray:
    return np.sin(x) * np.log1p(x)
"""
TABLE = "CREATE TABLE t AS SELECT i / 1e3 AS x FROM range(5_000_000) t(i)"
MODEL = """
CREATE TABLE m AS SELECT sin(i) AS a, cos(3 * i) AS b, i % 17 AS c, ['red', 'blue', 'teal'][1 + i % 3] AS color
FROM range(2000) t(i);
CREATE VIEW features AS SELECT fe_scale(fe_impute(a, b, c)), fe_onehot(color) FROM m;
"""
CALLS = 5000


def batch(store, repeats: int) -> Result:
    def wave(x):
        values = x.to_numpy()
        return pa.array(np.sin(values) * np.log1p(values))

    bare = duckdb.connect()
    bare.create_function("wave", wave, ["DOUBLE"], "DOUBLE", type="arrow")
    bare.sql(TABLE)
    store.sql(TABLE)
    ways = {one: lambda one=one: one.sql("SELECT sum(wave(x)) FROM t").fetchall() for one in (store, bare)}
    np.testing.assert_allclose(*(way() for way in ways.values()))
    ours, theirs = medians(ways, 4 * repeats).values()
    peer = "a bare DuckDB Arrow function"
    return at_most("Python, batch", peer, ours, theirs, 1.2)


def model(store, folder, repeats: int) -> Result:
    store.sql(MODEL)
    matrix = store.sql("FROM features").df().to_numpy(np.float32)
    forest = RandomForestClassifier(50, max_depth=6, random_state=0).fit(matrix, matrix[:, 0] * matrix[:, 1] > 0)
    content = to_onnx(forest, matrix, options={"zipmap": False}).SerializeToString()
    (folder / "model.onnx").write_bytes(content)
    store.sql("CREATE VIEW score AS SELECT fe_onnx(*, model := 'model.onnx') AS score FROM features")
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, features = onnxruntime.InferenceSession(content, options), store.compile("features")

    def by_hand(row):
        [chances] = session.run(["probabilities"], {"X": np.array([list(features(row).values())], np.float32)})
        return {"score": float(chances[0, 1])}

    row, ways = {"a": 0.3, "b": None, "c": 4, "color": "red"}, (store.compile("score"), by_hand)
    assert ways[0](row) == by_hand(row)
    loops = {way: lambda way=way: all(way(row) for _ in range(CALLS)) for way in ways}
    ours, theirs = (seconds / CALLS for seconds in medians(loops, repeats).values())
    peer = "its features and ONNX Runtime, by hand"
    return at_most("Python, model", peer, ours, theirs, 1.5)


def run(repeats: int) -> list[Result]:
    shutil.rmtree(folder := WORK / "python_code", ignore_errors=True)
    (folder / "functions").mkdir(parents=True)
    (folder / "functions/wave.py").write_text(FUNCTION)
    with fstore.connect(folder) as store:
        return [batch(store, repeats), model(store, folder, repeats)]
