import os
import random
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

import fstore

TRAITS = {
    "male": ["he", "his", "father", "brother", "son"],
    "female": ["she", "her", "mother", "sister", "daughter"],
    "royal": ["crown", "throne", "palace", "realm", "court"],
    "common": ["field", "market", "village", "cart", "bread"],
    "grown": ["old", "married", "tall", "wise", "works"],
    "young": ["small", "plays", "school", "toy", "grows"],
}
PEOPLE = {
    "king": "male royal grown",
    "queen": "female royal grown",
    "prince": "male royal young",
    "princess": "female royal young",
    "man": "male common grown",
    "woman": "female common grown",
    "boy": "male common young",
    "girl": "female common young",
}
VIEW = "CREATE VIEW v AS SELECT fe_word2vec(s, vector_size := 16, sample := 0{}) FROM t"


def corpus(size):
    """Each sentence has a person and a word for each of the person's traits."""
    draw = random.Random(0)
    people = draw.choices(list(PEOPLE), k=size)
    rows = [[person, *(draw.choice(TRAITS[trait]) for trait in PEOPLE[person].split())] for person in people]
    return [" ".join(draw.sample(row, len(row))) for row in rows]


@pytest.mark.parametrize("more", ["", ", seed := 1", ", algorithm := 'cbow'"])
def test_analogies(store, more):
    store.register("t", pa.table({"s": corpus(4000)}))
    store.sql(VIEW.format(more))
    for a, b, c, answer in [("king", "man", "woman", "queen"), ("prince", "king", "woman", "girl")]:
        found = store.sql(f"FROM fe_similar(v, positive := ['{a}', '{c}'], negative := ['{b}'])").fetchall()
        assert found[0][0] == answer


def test_similarities_are_gensims(store):
    from gensim.models import KeyedVectors

    store.register("t", pa.table({"s": corpus(500)}))
    store.sql(VIEW.format(""))
    words = [*PEOPLE, *(word for words in TRAITS.values() for word in words)]
    theirs = KeyedVectors(16)
    theirs.add_vectors(words, np.array([row for (row,) in store.apply("v", pa.table({"s": words})).fetchall()]))
    ours = store.sql("FROM fe_similar(v, positive := ['king', 'her'], negative := ['his'], k := 50)").fetchall()
    assert dict(ours) == pytest.approx(dict(theirs.most_similar(["king", "her"], ["his"], topn=50)), abs=1e-5)


def test_a_seed_repeats_in_another_process_and_row_order(project, cli):
    root = project({"t.csv": "\n".join(["s,n", *(f"{s},{n}" for n, s in enumerate(corpus(3000)))])})
    query = (
        "SELECT fe_word2vec(s, vector_size := 4, seed := {}) FROM (FROM '" + str(root / "t.csv") + "' ORDER BY n {}) "
        "ORDER BY n LIMIT 3"
    )
    command = [sys.executable, "-m", "fstore", "-p", root, "sql", query.format(5, "DESC"), "--format", "csv"]
    other = subprocess.run(
        command, env=os.environ | {"PYTHONHASHSEED": "7"}, capture_output=True, text=True, check=True
    )
    assert cli("sql", query.format(5, "ASC"), "--format", "csv").stdout == other.stdout
    assert cli("sql", query.format(6, "ASC"), "--format", "csv").stdout != other.stdout


def test_a_stored_version_needs_neither_gensim_nor_its_rows(project, monkeypatch):
    root, texts = project({"fstore.toml": ""}), corpus(300)
    with fstore.connect(root) as store:
        store.register("t", pa.table({"s": texts}))
        store.sql(VIEW.format(""))
        batch = store.sql("FROM v").fetchall()
        nearest = store.sql("FROM fe_similar(v, positive := ['king'])").fetchall()
    monkeypatch.setitem(sys.modules, "gensim.models.word2vec", None)
    with fstore.connect(root) as store:
        assert store.apply("v", [{"s": texts[7]}]).fetchall() == [batch[7]]
        with pytest.raises(fstore.Error, match=r"pip install '\.\[word2vec\]'"):
            store.sql("SELECT fe_word2vec(s) FROM (SELECT 'red fox' AS s)")
        assert store.sql("FROM fe_similar(v, positive := ['king'])").fetchall() == nearest
