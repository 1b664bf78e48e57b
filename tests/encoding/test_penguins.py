"""The walk-through in examples/penguins runs, and finds what its text says."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

import fstore

EXAMPLE = Path(__file__).parents[2] / "examples/penguins"


def test_the_walk_through(cli, tmp_path, monkeypatch):
    folder = shutil.copytree(EXAMPLE, tmp_path / "project", ignore=shutil.ignore_patterns("data", ".fstore"))
    monkeypatch.chdir(folder)
    runpy.run_path(str(folder / "unpack.py"))
    found = []
    with fstore.connect(folder) as store:
        for query, command in re.findall(
            r"(?ms)^```sql\n(.*?)^```|^\$ fstore (?!sql)(.*?)$", Path("README.md").read_text()
        ):
            if command:
                cli(*shlex.split(command))
            else:
                found.append(store.sql(query).fetchall())
        constant, distinct, gaps, fenced, strange, sides = found
        assert constant == [("Region",), ("Stage",)]
        assert distinct == [(190, 344)]
        assert {("Sex", 11, "MAR"), ("Delta 15 N (o/oo)", 14, "MAR")} < {row[:3] for row in gaps}
        assert fenced == [("Gentoo", 59.6)]
        assert strange == [("Chinstrap", 58.0, 181)]
        assert sides == [("test", 85, 85), ("train", 257, 257)]
        assert store.audit() == {"birds@1": [], "features@1": []}

        stored = store.sql("FROM fe_stored(features)").df().drop(columns=["species", "split"])
        assert not stored.isna().any(axis=None)
        pd.testing.assert_frame_equal(pd.read_parquet("data/features.parquet")[stored.columns], stored)
        with pytest.warns(fstore.Warning, match="dropped 2 of 344"):
            unlabelled = store.apply("features", pd.read_csv("data/penguins-raw.csv").drop(columns="Species")).df()
        pd.testing.assert_frame_equal(unlabelled[stored.columns], stored)
