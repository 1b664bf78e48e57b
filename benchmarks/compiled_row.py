"""One row of Tabular, dict to dict: compiled, in ONNX Runtime, and in Python by hand."""

import shutil
from bisect import bisect_right

import numpy as np
import onnxruntime
import pandas as pd
from skl2onnx import to_onnx

import fstore
from benchmarks.harness import Result, faster, medians
from benchmarks.tabular import project
from benchmarks.tabular_peers import BINNED, SCALED, TEXTS, pipeline

CALLS = 5000


def tabular():
    """The folder with its fitted view, the rows, and one of them."""
    folder = project(100_000)
    shutil.rmtree(folder / ".fstore", ignore_errors=True)
    with fstore.connect(folder) as store:
        store.fit("features")
    frame = pd.read_parquet(folder / "events.parquet")
    return folder, frame, frame.dropna().head(1).to_dict("records")[0]


def by_hand(fitted):
    (means, scaler), (middles, bins), onehot = (fitted[name] for name in ("scaled", "binned", "encoded"))
    scaled = list(zip(SCALED, means.statistics_.tolist(), scaler.mean_.tolist(), scaler.scale_.tolist(), strict=True))
    edges = [column[1:-1].tolist() for column in bins.bin_edges_]
    binned = list(zip(BINNED, middles.statistics_.tolist(), edges, strict=True))
    texts = [(name, {v: f"{name}_{v}" for v in values}) for name, values in zip(TEXTS, onehot.categories_, strict=True)]
    zeros = dict.fromkeys(["id", *SCALED, *BINNED, *onehot.get_feature_names_out()], 0)

    def features(row):
        out = zeros.copy()
        out["id"] = row["id"]
        for name, fill, mean, scale in scaled:
            out[name] = ((fill if (x := row[name]) is None else x) - mean) / scale
        for name, fill, cuts in binned:
            out[name] = bisect_right(cuts, fill if (x := row[name]) is None else x)
        for name, columns in texts:
            if column := columns.get(row[name]):
                out[column] = 1
        return out

    return features


def in_onnx(fitted, frame):
    numbers = ["id", *SCALED, *BINNED]
    sample = frame.head(1).astype(dict.fromkeys(numbers, "float32") | dict.fromkeys(TEXTS, object))
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(to_onnx(fitted, sample).SerializeToString())
    names = list(fitted.get_feature_names_out())
    kinds = dict.fromkeys(numbers, np.float32) | dict.fromkeys(TEXTS, object)

    def features(row):
        [values] = session.run(None, {name: np.array([[row[name]]], kind) for name, kind in kinds.items()})
        return dict(zip(names, values[0].tolist(), strict=True))

    return features


def run(repeats: int) -> list[Result]:
    folder, frame, row = tabular()
    fitted = pipeline().set_params(encoded__dtype="float32").fit(frame)
    ways = {"ours": fstore.connect(folder).compile("features"), "onnx": in_onnx(fitted, frame), "hand": by_hand(fitted)}
    for way in ways.values():
        assert list(way(row)) == list(ways["ours"](row))
        np.testing.assert_allclose(list(way(row).values()), list(ways["ours"](row).values()), atol=1e-5)
    loops = {name: lambda way=way: all(way(row) for _ in range(CALLS)) for name, way in ways.items()}
    ours, onnx, hand = (seconds / CALLS for seconds in medians(loops, repeats).values())
    return [
        faster("One row, compiled", "ONNX Runtime", ours, onnx, 14),
        Result("One row, compiled", "Python by hand", ours, hand),
    ]
