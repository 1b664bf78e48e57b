"""fe_embed_text, with the real model."""

import json
import os
import sys

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import fstore

FILES = ("tokenizer.json", "onnx/model.onnx")
PAIRS = [
    "The parcel arrived two weeks late.",
    "My delivery was badly delayed.",
    "A kitten is asleep on the sofa.",
    "The cat naps on a couch all day long.",
    "Interest rates rose again.",
    "The central bank made borrowing dearer.",
]


@pytest.fixture(scope="module")
def model(from_hub):
    return from_hub("Xenova/all-MiniLM-L6-v2", *FILES)


def embed(store, texts, parameters=""):
    store.register("t", pa.table({"s": pa.array(texts, pa.string())}))
    store.sql(f"CREATE OR REPLACE VIEW v AS SELECT fe_embed_text(s{parameters}) FROM t")
    return [row for (row,) in store.sql("FROM v").fetchall()]


def test_like_texts_land_nearer_than_unlike(store, model):
    vectors = np.array(embed(store, PAIRS))
    assert vectors.shape == (6, 384)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert list((vectors @ vectors.T - np.eye(6)).argmax(axis=1)) == [1, 0, 3, 2, 5, 4]
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_a_row_alone_matches_the_batch(store, model):
    texts = [None, *PAIRS, "", "我爱北京", "word " * 5000, PAIRS[0], None]
    batch = embed(store, texts, ", batch_size := 2")
    assert [row is None for row in batch] == [text is None for text in texts]
    for text, row in zip(texts, batch, strict=True):
        assert store.apply("v", [{"s": text}]).fetchall()[0][0] == pytest.approx(row, abs=1e-6)
    assert store.sql("FROM fe_apply(v, (FROM t LIMIT 0))").fetchall() == []


def test_so_it_does_with_a_quantised_model(store, from_hub):
    from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    batch = embed(store, ["red fox", "bank loan"], ", file := 'onnx/model_quantized.onnx'")
    assert store.apply("v", [{"s": "red fox"}]).fetchall()[0][0] == pytest.approx(batch[0], abs=1e-6)


def test_cutting_and_pooling(store, model):
    short, long = embed(store, ["red fox", "red fox runs"], ", max_tokens := 4, normalize := false")
    assert short == pytest.approx(long, abs=1e-6)
    assert np.linalg.norm(short) > 2
    assert embed(store, ["red fox"], ", pooling := 'cls', normalize := false")[0] != pytest.approx(short, abs=0.01)
    with pytest.raises(fstore.Error, match=r"fails on a text of 600 tokens(.|\n)*Lower max_tokens"):
        embed(store, ["red fox"], ", max_tokens := 600")


def test_a_version_asks_for_the_commit_of_its_fit(store, model, monkeypatch):
    import huggingface_hub

    from fstore_plugins.embedding import pretrained

    before = embed(store, PAIRS[:1])
    [(revision,)] = store.sql("SELECT value FROM fe_state(v) WHERE name = 'revision'").fetchall()
    assert json.loads(revision) == model.name
    asked = []

    def download(name, file, revision):
        asked.append(revision)
        assert (os.environ["HF_HUB_DISABLE_TELEMETRY"], os.environ["HF_XET_TELEMETRY_ENABLED"]) == ("1", "0")
        return model / file

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.delenv("HF_HUB_DISABLE_TELEMETRY")
    monkeypatch.delenv("HF_XET_TELEMETRY_ENABLED")
    pretrained._loaded.cache_clear()
    assert store.apply("v", [{"s": PAIRS[0]}]).fetchall() == [(before[0],)]
    assert asked == [model.name] * 2


def test_a_folder_moves_with_its_project_and_is_pinned(project, model, copy_model, tmp_path):
    root = project({"fstore.toml": ""})
    copy_model(model, root / "models/mini", *FILES)
    with fstore.connect(root) as store:
        before = embed(store, PAIRS[:1], ", model := 'models/mini'")
    with fstore.connect(root := root.rename(tmp_path / "moved")) as store:
        assert store.apply("v", [{"s": PAIRS[0]}]).fetchall() == [(before[0],)]
    with (root / "models/mini/tokenizer.json").open("a") as file:
        file.write("\n")
    with (
        fstore.connect(root.rename(tmp_path / "edited")) as store,
        pytest.raises((fstore.Error, duckdb.Error), match=r"fe_embed_text.*have changed since the fit"),
    ):
        store.apply("v", [{"s": PAIRS[0]}]).fetchall()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("n", "needs text, but n is INTEGER"),
        ("s, model := './absent'", "there is no folder"),
        ("s, model := 'half'", "has no onnx/model.onnx"),
        ("s, model := 'broken'", "cannot load the model broken"),
        ("s, model := 'broken', revision := 'main'", "broken is a folder"),
        ("s, model := 'not a name'", "is no folder, and its tokenizer.json did not download from the hub"),
    ],
)
def test_errors(project, call, message):
    root = project({"half/tokenizer.json": "", "broken/tokenizer.json": "", "broken/onnx/model.onnx": ""})
    with fstore.connect(root) as store, pytest.raises(fstore.Error, match=message):
        store.sql(f"SELECT fe_embed_text({call}) FROM (SELECT 1 AS n, 'a' AS s)")


def test_without_the_extra(store, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(fstore.Error, match=r"pip install '\.\[text\]'"):
        embed(store, ["a"])
