"""Vectors for words or ids, learned from the company that they keep."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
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
    Seed,
    arrow_function,
    literal,
    require,
)
from fstore_plugins.embedding.tokens import counter, token_type, tokens, warn_of_unspaced
from fstore_plugins.embedding.vectors import Vectors, array_column


@dataclass(frozen=True)
class TokenVectors:
    vocabulary: list[str]
    """The most frequent first."""
    vectors: Vectors
    dtype: str | None
    """The type of a list's items, or None for the words of a text."""
    normalized: bool
    """Whether text is put in one Unicode form."""


@dataclass(frozen=True)
class Word2Vec(ColumnOperator[TokenVectors]):
    """Learn a vector for each word of a text or item of a list, and give each row the mean of its tokens' vectors.

    Text is put in lower case and cut into words. A list is taken as it is, so lists of ids give item2vec, and text
    without spaces can come as a list of tokens. Unseen tokens are ignored, and a row with no known token gets NULL.
    The fit needs the extra `word2vec`; applying does not. `fe_similar` queries the vectors.
    """

    name = "fe_word2vec"
    example = (
        "SELECT fe_word2vec(basket, vector_size := 2, min_count := 1) "
        "FROM (VALUES (['tea', 'milk']), (['tea', 'lemon']), (['rum', 'lemon'])) t(basket)"
    )
    accepts = "anything"
    state_version = 2

    vector_size: Annotated[int, Range(1, 10_000)] = 100
    """The length of the array."""
    window_size: Annotated[int, Range(1, 10_000)] = 5
    """How many tokens on either side count as company. For baskets, make it as long as they are."""
    min_count: Count = 5
    """Rarer tokens get no vector."""
    epochs: Count = 5
    """How many passes over the rows. A small corpus needs more."""
    algorithm: Literal["skipgram", "cbow"] = "skipgram"
    """Predict the company from the token, or the token from its company."""
    sample: Annotated[float, Range(0, 0.5)] = 0.001
    """Tokens above about this share of all are thinned out in training; 0 thins none."""
    seed: Seed = 0
    """Gives the same vectors in any process, whatever the order of the rows."""

    def fit(self, x: Column) -> TokenVectors:
        rows = {"tokens": tokens(x.value, lowercase=True)}
        models = require("gensim.models.word2vec", "word2vec")
        warn_of_unspaced(x, "Pass a list of its words, or of its characters: string_split(x, '').")
        counts = self._counts(x, rows)
        numbers = {token: str(at) for at, token in enumerate(counts)}  # a token may hold spaces; its number does not
        model = models.Word2Vec(
            vector_size=self.vector_size,
            window=self.window_size,
            min_count=1,
            sg=int(self.algorithm == "skipgram"),
            sample=self.sample,
            seed=self.seed,
            workers=1,  # several would race, and no seed would repeat
        )
        model.build_vocab_from_freq({numbers[token]: count for token, count in counts.items()})
        # Ordered by content: that shuffles the rows, and undoes the chance order of a GROUP BY or a join.
        shuffled = f"FROM rows WHERE len(tokens) > 1 ORDER BY md5({literal(str(self.seed))} || to_json(tokens))"
        with tempfile.TemporaryDirectory(prefix="fstore-word2vec-") as folder:
            corpus, words = Path(folder, "corpus.txt"), 0
            with corpus.open("w", encoding="ascii") as file:
                for batch in x.rows.stream(rows, shuffled):
                    for row in batch.column(0):
                        if len(known := [numbers[token] for token in row.as_py() if token in numbers]) > 1:
                            file.write(" ".join(known) + "\n")
                            words += len(known)
            if not words:
                raise Error(
                    f"has nothing to learn from: no row of {x.name} has two tokens that reach min_count. Gather "
                    "ids with list(... ORDER BY ...), and pass text without spaces as a list of tokens."
                )
            model.train(models.LineSentence(str(corpus)), total_words=words, epochs=self.epochs)
        return TokenVectors(list(counts), model.wv[list(numbers.values())], token_type(x.value), True)

    def _counts(self, x: Column, rows: Mapping[str, Expression]) -> dict[str, int]:
        found = x.rows.query(
            rows,
            "SELECT token, count(*) AS n FROM (SELECT unnest(tokens) AS token FROM rows) "
            f"GROUP BY token HAVING n >= {self.min_count} ORDER BY n DESC, token",
        ).to_pydict()
        if not found["token"]:
            if not x.count:
                raise x.no_values()
            raise Error(
                f"no token of {x.name} occurs {self.min_count} times. Lower min_count, and pass text without spaces "
                "as a list of tokens."
            )
        return dict(zip(found["token"], found["n"], strict=True))

    def apply(self, x: Input, state: TokenVectors) -> Expression:
        count = counter(state.vocabulary)

        def mean(lists: pa.Array) -> pa.Array:
            counts = count(lists).astype(np.float32)
            known = counts.sum(axis=1)
            return array_column(counts @ state.vectors / np.maximum(known, 1)[:, None], known == 0)

        words = tokens(x, lowercase=True, normalized=state.normalized)
        return arrow_function(mean, words, returns=f"FLOAT[{state.vectors.shape[1]}]")

    def signals(self, x: Input, state: TokenVectors) -> Mapping[str, Expression]:
        return {"unseen": x.is_not_null() & self.apply(x, state).is_null()}

    @classmethod
    def upgrade(cls, state: dict[str, Any], version: int) -> dict[str, Any]:
        return state | {"normalized": False}

    @classmethod
    def summary(cls, state: TokenVectors) -> Mapping[str, Any]:
        return {"tokens": len(state.vocabulary), "commonest": state.vocabulary[:10], "vectors": state.vectors}
