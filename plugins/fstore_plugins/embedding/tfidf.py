"""Terms weighted by how few documents hold them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from fstore.api import (
    MOST_COLUMNS,
    Column,
    ColumnOperator,
    Count,
    Error,
    Expression,
    Floats,
    Input,
    Output,
    Outputs,
    Share,
    arrow_function,
    joined,
    sql,
    when,
)
from fstore_plugins.embedding.tokens import TOKENS, counter, normal_form, prepared, token_type, tokens, warn_of_unspaced
from fstore_plugins.embedding.vectors import array_column

_MOST_IN_ARRAY = 100_000
"""DuckDB's limit."""


@dataclass(frozen=True)
class Terms:
    vocabulary: list[str]
    idf: Floats
    stop_words: list[str]
    normalized: bool
    """Whether text is put in one Unicode form."""


@dataclass(frozen=True)
class TfIdf(ColumnOperator[Terms]):
    """Weigh each term of a text, or of a list of tokens, by its count and its rarity.

    Text is put in one Unicode form and cut into words of two characters or more. A term's weight is its count times
    `1 + ln((1 + documents) / (1 + documents that hold it))`, and each row is scaled to length 1. Unseen terms are
    ignored, so a text with no known term is all zeros.
    """

    name = "fe_tfidf"
    example = "SELECT fe_tfidf(note) FROM (VALUES ('late parcel'), ('late reply'), ('parcel lost')) t(note)"
    accepts = "anything"
    state_version = 2

    max_features: Count | None = None
    """Keep only this many terms, the most frequent; the first in sorted order wins a tie."""
    ngram_range: tuple[Count, Count] = (1, 1)
    """The fewest and the most consecutive tokens in a term."""
    output: Literal["columns", "array", "sparse"] = "columns"
    """A column named for each term, in sorted order; one array of those; or a struct of `indices` and `weights`."""
    min_df: Count | Share = 1
    """Leave out terms in fewer documents than this count or share."""
    max_df: Count | Share | None = None
    """Leave out terms in more documents than this count or share."""
    lowercase: bool = True
    """Whether text is put in lower case. A list's tokens never are."""
    sublinear_tf: bool = False
    """Whether a count becomes `1 + ln(count)`."""
    analyzer: Literal["word", "char", "char_wb"] = "word"
    """A token is a word, a character, or a character of one word that has a space at each end."""
    stop_words: Literal["english"] | tuple[str, ...] = ()
    """Words to drop before terms are made: scikit-learn's English list, or your own."""

    def __post_init__(self) -> None:
        if self.ngram_range[0] > self.ngram_range[1]:
            raise Error(f"ngram_range cannot be {list(self.ngram_range)}. Give the smaller length first.")
        if self.stop_words and self.analyzer != "word":
            raise Error("stop_words needs analyzer := 'word'. Remove one of them.")

    def _terms(self, x: Input, stop_words: list[str], normalized: bool = True) -> Expression:
        low, high = self.ngram_range
        lengths = range(low, high + 1)
        if self.analyzer == "word":
            words = tokens(x, lowercase=self.lowercase, normalized=normalized, shortest=2)
            if stop_words:
                words = sql("list_filter({}, lambda __fe_word: NOT list_contains({}, __fe_word))", words, stop_words)
            terms = [_ngrams(words, n, " ") for n in lengths]
        elif self.analyzer == "char":
            text = sql("regexp_replace({}, {}, ' ', 'g')", prepared(x, lowercase=self.lowercase), r"\s\s+")
            letters = sql("regexp_extract_all({}, '(?s).')", text)
            terms = [_ngrams(letters, n, "") for n in lengths]
        else:
            words = sql("regexp_extract_all({}, {})", prepared(x, lowercase=self.lowercase), r"\S+")
            terms = [_ngrams_within(words, n, keep_short=n == low) for n in lengths]
        return joined("", terms, " || ", "", TOKENS)

    def _stop_words(self, x: Input) -> list[str]:
        if self.stop_words == "english":
            from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

            return sorted(ENGLISH_STOP_WORDS)
        return sorted({word if token_type(x) else normal_form(word, self.lowercase) for word in self.stop_words})

    def fit(self, x: Column) -> Terms:
        if token_type(x.value) and self.analyzer != "word":
            raise Error(f"analyzer := '{self.analyzer}' needs text, but {x.name} is a list. Remove it.")
        stop_words = self._stop_words(x.value)
        terms = self._terms(x.value, stop_words)
        if not (documents := x.count):
            raise x.no_values()
        if self.analyzer == "word":
            warn_of_unspaced(x, "Set analyzer := 'char' and ngram_range := [1, 2], or pass a list of tokens.")
        least, most = (n * documents if isinstance(n, float) else n or documents for n in (self.min_df, self.max_df))
        long = "SELECT unnest(terms) AS term, unnest(list_distinct(terms)) AS once FROM rows"
        counted = (
            "SELECT word AS term, count_if(kind = 'once')::BIGINT AS df, count_if(kind = 'term') AS tf "
            f"FROM ({long}) UNPIVOT (word FOR kind IN (term, once)) GROUP BY word"
        )
        limit = f" ORDER BY tf DESC, term LIMIT {self.max_features}" if self.max_features else ""
        chosen = f"FROM ({counted}) WHERE df BETWEEN {least} AND {most}{limit}"
        found = x.rows.query({"terms": terms}, f"SELECT term, df FROM ({chosen}) ORDER BY term").to_pydict()
        size = len(found["term"])
        if not size:
            raise Error(
                f"found no term to keep in {x.name}. A word needs two characters; loosen min_df, max_df or "
                "ngram_range, or pass a list of tokens."
            )
        if size > (widest := {"columns": MOST_COLUMNS, "array": _MOST_IN_ARRAY, "sparse": size}[self.output]):
            raise Error(
                f"found {size:,} terms, and the limit for output := '{self.output}' is {widest:,}. Set max_features "
                "or min_df, or output := 'sparse'."
            )
        return Terms(found["term"], 1 + np.log((1 + documents) / (1 + np.array(found["df"], float))), stop_words, True)

    def apply(self, x: Input, state: Terms) -> Outputs:
        count, size = counter(state.vocabulary), len(state.vocabulary)
        names = [f"c{at}" for at in range(size if self.output == "columns" else 0)]

        def weigh(lists: pa.Array) -> pa.Array:
            matrix, missing = count(lists), lists.is_null()
            weights = (1 + np.log(matrix.data) if self.sublinear_tf else matrix.data) * state.idf[matrix.indices]
            rows = np.repeat(np.arange(len(lists)), np.diff(matrix.indptr))
            matrix.data = weights / np.sqrt(np.bincount(rows, weights**2))[rows]
            if self.output == "array":
                return array_column(matrix.toarray(), np.asarray(missing))
            if self.output == "columns":
                return pa.StructArray.from_arrays(list(matrix.toarray(order="F").T), names, mask=missing)
            starts = matrix.indptr.astype(np.int32)
            parts = [pa.ListArray.from_arrays(starts, part) for part in (matrix.indices.astype(np.int32), matrix.data)]
            return pa.StructArray.from_arrays(parts, ["indices", "weights"], mask=missing)

        returns = {
            "columns": f"STRUCT({', '.join(f'{name} DOUBLE' for name in names)})",
            "array": f"DOUBLE[{size}]",
            "sparse": "STRUCT(indices INTEGER[], weights DOUBLE[])",
        }[self.output]
        terms = self._terms(x, state.stop_words, state.normalized)
        result = arrow_function(weigh, when((x.is_not_null(), terms)).cast(TOKENS), returns=returns)
        if self.output != "columns":
            return [Output(result, sparse_width=size if self.output == "sparse" else None)]
        return {
            term: sql("struct_extract({}, {})", result, name, type="DOUBLE")
            for term, name in zip(state.vocabulary, names, strict=True)
        }

    @classmethod
    def upgrade(cls, state: dict[str, Any], version: int) -> dict[str, Any]:
        return state | {"stop_words": [], "normalized": False}

    @classmethod
    def summary(cls, state: Terms) -> Mapping[str, Any]:
        commonest = np.argsort(state.idf, kind="stable")[:10]
        return {"terms": len(state.vocabulary), "commonest": [state.vocabulary[at] for at in commonest]}


def _ngrams(tokens: Expression, n: int, separator: str) -> Expression:
    """Each run of `n` tokens, joined."""
    if n == 1:
        return tokens
    shifted = ", ".join(f"list_slice({{0}}, {start}, -1)" for start in range(1, n + 1))
    parts = ", ".join(f"__fe_gram[{at}]" for at in range(1, n + 1))
    template = f"list_transform(list_zip({shifted}, true), lambda __fe_gram: concat_ws({{1}}, {parts}))"
    return sql(template, tokens, separator)


def _ngrams_within(words: Expression, n: int, keep_short: bool) -> Expression:
    """Each run of `n` characters in a word with a space at each end. With `keep_short`, a shorter word is one."""
    template = """flatten(list_transform({words}, lambda __fe_word: list_transform(
        range(greatest(length(__fe_word) + 3 - {n}, {least})),
        lambda __fe_at: substr(' ' || __fe_word || ' ', __fe_at + 1, {n}))))"""
    return sql(template.format(words="{}", n=n, least=int(keep_short)), words)
