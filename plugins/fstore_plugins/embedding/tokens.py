"""Text and lists as tokens, and counting those of a vocabulary."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from fstore.api import Error, Expression, Input, sql, types

TOKENS = "VARCHAR[]"


def token_type(x: Input) -> str | None:
    """The type of a list's items, or None for text."""
    if types.is_text(x.type) or x.type == types.NULL:
        return None
    item = x.type.rpartition("[")[0]
    if not types.is_list(x.type) or types.is_nested(item):
        raise Error(
            f"needs text or a list of tokens, but {x.name} is {x.type}. Cast it to text, or gather a list with "
            "list(... ORDER BY ...)."
        )
    return "VARCHAR" if types.is_text(item) or item == types.NULL else item


def tokens(x: Input, *, lowercase: bool, shortest: int = 1) -> Expression:
    """A list's items as text, less the NULLs; or a text's runs of letters, marks, digits and underscores."""
    if token_type(x):
        return sql("list_filter({}, lambda __fe_token: __fe_token IS NOT NULL)", x.cast(TOKENS), type=TOKENS)
    text = sql("lower({})" if lowercase else "{}", x.cast("VARCHAR"))
    return sql("regexp_extract_all({}, {})", text, rf"[\pL\pM\pN_]{{{shortest},}}", type=TOKENS)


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
