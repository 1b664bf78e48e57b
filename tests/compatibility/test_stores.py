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


@pytest.mark.filterwarnings("ignore::fstore.Warning")
def test_a_store_of_format_3_moves_to_a_team(tmp_path, monkeypatch, team):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format-3"), tmp_path / "project"))
    Path("home").rename(".fstore")
    with fstore.connect(".") as store:
        store.backup(tmp_path / "backup")
    shutil.rmtree(".fstore")
    Path("fstore.toml").write_text(Path("fstore.toml").read_text() + team.settings)
    expected = json.loads(Path("answers.json").read_text(encoding="utf-8"))
    kept = [query for query in expected if " " in query and "fe_stored" not in query]
    with fstore.connect(".") as store:
        store.restore(tmp_path / "backup")
        found = answers(store, kept, is_loaded=False)
        assert [query for query in [*kept, "monitor"] if not same(found[query], expected[query])] == []
        store.materialize("recent", online=True, as_of="2024-01-01 11:00")
        windows = store.online("recent", [{"card": 0}, {"card": 1}], as_of="2024-01-01 12:30")
        assert same(windows, expected["windows"])


def test_the_next_store_would_cover_every_operator_with_state(store):
    written = " ".join([*CALLS, *TABLES, SERVED])
    absent = {name for (name,) in store.sql("SELECT name FROM fe_operators()").fetchall() if f"{name}(" not in written}
    stateless = {"fe_missing", "fe_missingness", "fe_use", "fe_similar", "fe_profile", "fe_drift", "fe_effectiveness"}
    assert STORES
    assert absent == stateless | {"fe_bin_table", "fe_embed_image"}
