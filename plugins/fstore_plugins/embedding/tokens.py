"""Text and lists as tokens, and counting those of a vocabulary."""

import unicodedata
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from fstore.api import Column, Error, Expression, Input, arrow_function, sql, types

TOKENS = "VARCHAR[]"

_UNSPACED = r"[\p{Han}\p{Hiragana}]{6}|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{18}"
"""A run that is longer than a word of its script."""
_MOST_UNSPACED = 0.1
_INSPECTED_ROWS = 10_000


def token_type(x: Input) -> str | None:
    """The type of a list's items, or None for text."""
    if types.is_text(x.type) or x.type == types.NULL:
        return None
    item = types.item_of(x.type)
    if not types.is_list(x.type) or types.is_nested(item):
        raise Error(
            f"needs text or a list of tokens, but {x.name} is {x.type}. Cast it to text, or gather a list with "
            "list(... ORDER BY ...)."
        )
    return "VARCHAR" if types.is_text(item) or item == types.NULL else item


def normal_form(text: str, lowercase: bool) -> str:
    """One spelling for text that reads the same: accents composed, ligatures and wide letters plain, case folded."""
    text = unicodedata.normalize("NFKC", text)
    if lowercase:  # folding leaves the dot of a Turkish capital I beside the i
        text = unicodedata.normalize("NFKC", text.casefold().replace("i\u0307", "i"))
    return text


def _normal_forms(texts: pa.Array, lowercase: bool) -> pa.Array:
    import pyarrow.compute as pc

    if pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        return pc.ascii_lower(texts) if lowercase else texts
    return pa.array([text and normal_form(text, lowercase) for text in texts.to_pylist()], texts.type)


def prepared(x: Input, *, lowercase: bool, normalized: bool = True) -> Expression:
    """Text as it is cut into tokens. State of version 1 was learned without `normalized`, and is applied so."""
    if normalized:
        return arrow_function(partial(_normal_forms, lowercase=lowercase), x.cast("VARCHAR"), returns="VARCHAR")
    return sql("lower({})" if lowercase else "{}", x.cast("VARCHAR"))


def tokens(x: Input, *, lowercase: bool, normalized: bool = True, shortest: int = 1) -> Expression:
    """A list's items as text, less the NULLs; or a text's runs of letters, marks, digits and underscores."""
    if token_type(x):
        items = sql("list_filter({}, lambda __fe_token: __fe_token IS NOT NULL)", x.cast(TOKENS), type=TOKENS)
        composed = sql("list_transform({}, lambda __fe_token: nfc_normalize(__fe_token))", items, type=TOKENS)
        return composed if normalized else items
    text = prepared(x, lowercase=lowercase, normalized=normalized)
    return sql("regexp_extract_all({}, {})", text, rf"[\pL\pM\pN_]{{{shortest},}}", type=TOKENS)


def warn_of_unspaced(x: Column, remedy: str) -> None:
    """Warn if much of a column is in a script that puts no spaces between words, so that phrases pass for words."""
    if token_type(x.value):
        return
    found = x.rows.where(x.value.is_not_null()).query(
        {"unspaced": sql("regexp_matches({}, {})", x.value.cast("VARCHAR"), _UNSPACED)},
        f"SELECT avg(unspaced::INTEGER) FROM (FROM rows LIMIT {_INSPECTED_ROWS})",
    )
    if (found[0][0].as_py() or 0) >= _MOST_UNSPACED:
        x.call.warn(f"{x.name} has text with no spaces between its words, so each phrase is one token. {remedy}")


def counter(vocabulary: Sequence[str]) -> Callable[[pa.Array], Any]:
    """A function from lists of tokens to a sparse matrix of how often each holds each token of the vocabulary."""

    @cache
    def places() -> dict[str, int]:
        return {token: at for at, token in enumerate(vocabulary)}

    def count(lists: pa.Array) -> Any:
        from scipy.sparse import csr_array

        rows = np.repeat(np.arange(len(lists)), lists.value_lengths().fill_null(0).to_numpy())
        met, place = lists.flatten().dictionary_encode(), places().get
        columns = np.array([place(token, -1) for token in met.dictionary.to_pylist()], int)[met.indices.to_numpy()]
        known = columns >= 0
        return csr_array((np.ones(known.sum()), (rows[known], columns[known])), (len(lists), len(vocabulary)))

    return count
