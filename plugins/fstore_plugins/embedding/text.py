"""Text through a pretrained encoder, run by ONNX Runtime."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa

from fstore.api import (
    Column,
    ColumnOperator,
    Count,
    Error,
    Expression,
    Input,
    Range,
    arrow_function,
    require,
    sql,
    types,
)
from fstore_plugins.embedding.pretrained import Loader, Pinned, placed
from fstore_plugins.embedding.vectors import Vectors, array_column, unit

Pooling = Literal["mean", "cls"]

_USUAL_TOKENS = 512


def _libraries() -> tuple[ModuleType, ModuleType]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import, which already sends an event
    runtime = require("onnxruntime", "text")
    runtime.disable_telemetry_events()
    return runtime, require("tokenizers", "text")


class Encoder:
    def __init__(self, tokenizer: Path, weights: Path) -> None:
        runtime, tokenizers = _libraries()
        described = tokenizers.Tokenizer.from_file(str(tokenizer))
        self.max_tokens: int = described.truncation.max_length if described.truncation else _USUAL_TOKENS
        self._tokenizer, self._truncation = described.compile(), tokenizers.Truncation
        options = runtime.SessionOptions()
        options.log_severity_level = 4  # its errors are raised too
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # DuckDB needs the cores as well
        # As bytes, a model cannot draw on files beside it, which the revision would not cover.
        self._session = runtime.InferenceSession(weights.read_bytes(), options, providers=["CPUExecutionProvider"])

    def encode(self, texts: Sequence[str], max_tokens: int, pooling: Pooling, batch_size: int) -> Vectors:
        """Only texts of the same length share a batch, so none is padded."""
        encoded = self._tokenizer.encode_batch(texts, padding=None, truncation=self._truncation(max_tokens))
        by_length = defaultdict(list)
        for at, encoding in enumerate(encoded):
            by_length[len(encoding)].append(at)
        batches = [
            rows[start : start + batch_size] for rows in by_length.values() for start in range(0, len(rows), batch_size)
        ]
        vectors = [self._run([encoded[at].ids for at in rows], pooling) for rows in batches]
        return np.concatenate(vectors)[np.argsort(np.concatenate(batches))]

    def _run(self, tokens: list[list[int]], pooling: Pooling) -> Vectors:
        ids = np.array(tokens, np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        feed = {wanted.name: known[wanted.name] for wanted in self._session.get_inputs() if wanted.name in known}
        states = self._session.run(None, feed)[0].astype(np.float32, copy=False)
        return np.asarray(states if states.ndim == 2 else states.mean(axis=1) if pooling == "mean" else states[:, 0])


@dataclass(frozen=True)
class TextModel(Pinned):
    dimensions: int
    max_tokens: int
    batched: bool
    """False if texts affect each other in a batch, as under dynamic quantisation."""
    normalized: bool
    """Whether text is put in one Unicode form."""


@dataclass(frozen=True)
class EmbedText(ColumnOperator[TextModel]):
    """Turn a text into one array with a pretrained sentence encoder. Needs the extra `text`.

    The model is an ONNX file and a `tokenizer.json`, from the Hugging Face hub or a folder. The state pins its
    revision, so that a version keeps its vectors when the model is updated. No code of the model's is run.
    """

    name = "fe_embed_text"
    example = "SELECT fe_embed_text(note)[1:3] AS start FROM (VALUES ('The parcel came late.')) t(note)"
    accepts = "values"
    state_version = 2

    model: str = "Xenova/all-MiniLM-L6-v2"
    """A name on the hub, or a folder."""
    revision: str | None = None
    """A branch, tag or commit on the hub; by default the latest at fit."""
    file: str = "onnx/model.onnx"
    """Where the ONNX file is, within the model."""
    pooling: Pooling = "mean"
    """The mean of the tokens' vectors, or the first one's, as the model was trained."""
    normalize: bool = True
    """Whether arrays are scaled to length 1."""
    max_tokens: Annotated[int, Range(3, 100_000)] | None = None
    """Longer texts are cut here; by default at the tokenizer's own limit, or else 512."""
    batch_size: Count = 32
    """How many texts the model takes at once."""

    @property
    def _loader(self) -> Loader[Encoder]:
        return Loader(("tokenizer.json", self.file), "text", Encoder, _libraries)

    def fit(self, x: Column) -> TextModel:
        if not types.is_text(x.type) and x.type != types.NULL:
            raise Error(f"needs text, but {x.name} is {x.type}. Cast it to VARCHAR.")
        pinned = self._loader.pin(self.model, self.revision, x.call.root)
        encoder = self._loader.load(pinned, x.call.root)
        limit = self.max_tokens or encoder.max_tokens
        try:
            longest = encoder.encode(["a " * limit], limit, self.pooling, 1)
            alone, together = (encoder.encode(["a " * 9, "7 " * 9], min(limit, 8), self.pooling, n) for n in (1, 2))
        except Exception as error:  # ONNX Runtime's errors share no base
            raise Error(
                f"{self.model} fails on a text of {limit:,} tokens ({str(error).strip()[:200]}). Lower max_tokens, "
                "and check that it is a text encoder."
            ) from error
        batched = np.allclose(unit(alone), unit(together), rtol=0, atol=1e-5)
        return TextModel(
            **vars(pinned), dimensions=longest.shape[1], max_tokens=limit, batched=batched, normalized=True
        )

    def apply(self, x: Input, state: TextModel) -> Expression:
        def embed(texts: pa.Array) -> pa.Array:
            distinct, missing = texts.drop_null().dictionary_encode(), np.asarray(texts.is_null())
            result = np.zeros((len(texts), state.dimensions), np.float32)
            if len(distinct):
                with placed(x.call):
                    encoder = self._loader.load(state, x.call.root)
                size = self.batch_size if state.batched else 1
                vectors = encoder.encode(distinct.dictionary.to_pylist(), state.max_tokens, self.pooling, size)
                result[~missing] = (unit(vectors) if self.normalize else vectors)[distinct.indices.to_numpy()]
            return array_column(result, missing)

        text = x.cast("VARCHAR")
        if state.normalized:  # any other folding is the model's own tokenizer's to do
            text = sql("nfc_normalize({})", text, type="VARCHAR")
        return arrow_function(embed, text, returns=f"FLOAT[{state.dimensions}]")

    @classmethod
    def upgrade(cls, state: dict[str, Any], version: int) -> dict[str, Any]:
        return state | {"normalized": False}
