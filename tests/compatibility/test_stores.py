"""Each store that a release wrote still opens, and gives what it gave."""

import json
import shutil
from pathlib import Path

import pytest

import fstore
from compatibility.make_store import CALLS, SERVED, TABLES, answers
from test_sql import same

STORES = sorted(path.parent for path in Path(__file__).parent.glob("*/answers.json"))


@pytest.mark.filterwarnings("ignore::fstore.Warning")
@pytest.mark.parametrize("source", STORES, ids=lambda path: path.name)
def test_it_gives_the_same_answers(source, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(source, tmp_path / "project"))
    Path("home").rename(".fstore")
    expected = json.loads(Path("answers.json").read_text(encoding="utf-8"))
    with fstore.connect(".") as store:
        found = answers(store, [query for query in expected if " " in query])
    assert [query for query, rows in expected.items() if not same(found[query], rows)] == []


def test_the_next_store_would_cover_every_operator_with_state(store):
    written = " ".join([*CALLS, *TABLES, SERVED])
    absent = {name for (name,) in store.sql("SELECT name FROM fe_operators()").fetchall() if f"{name}(" not in written}
    stateless = {"fe_missing", "fe_missingness", "fe_use", "fe_similar", "fe_profile", "fe_drift", "fe_effectiveness"}
    assert STORES
    assert absent == stateless | {"fe_bin_table", "fe_embed_image"}
