"""Neighbours and analogies among the vectors that a view has learned."""

import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fstore.api import Count, Error, Table, TableOperator, listed, literal, suggest
from fstore_plugins.embedding.tokens import normal_form
from fstore_plugins.embedding.vectors import unit
from fstore_plugins.embedding.word2vec import TokenVectors, Word2Vec


@dataclass(frozen=True)
class Similar(TableOperator[None]):
    """The tokens nearest to some, and farthest from others, by the `fe_word2vec` of a feature view.

    Gives `token` and `similarity`, nearest first: the cosine with the sum of the positive tokens' unit vectors less
    the negative ones'. The tokens asked about are left out.
    """

    name = "fe_similar"
    example = (
        "CREATE VIEW baskets AS SELECT fe_word2vec(basket, vector_size := 2, min_count := 1) "
        "FROM (VALUES (['tea', 'milk']), (['tea', 'lemon']), (['rum', 'lemon'])) t(basket); "
        "FROM fe_similar(baskets, positive := ['tea'])"
    )
    is_report = True
    reads_rows = False

    positive: tuple[Any, ...] = ()
    """Words or ids to add."""
    negative: tuple[Any, ...] = ()
    """Words or ids to subtract."""
    k: Count = 10
    """How many tokens to give, at most."""
    input: str | None = None
    """If the view has several `fe_word2vec`: the input of the one to ask."""

    def __post_init__(self) -> None:
        if not self.positive and not self.negative:
            raise Error("needs tokens to start from, as in positive := ['king'].")

    def apply(self, table: Table, state: None) -> str:
        learned = self._learned(table)
        added, taken = ([_place(token, learned) for token in side] for side in (self.positive, self.negative))
        vectors = unit(learned.vectors)
        if sorted(added) == sorted(taken):
            raise Error("positive and negative cancel out. Give different tokens.")
        similarity = vectors @ unit(vectors[added].sum(axis=0) - vectors[taken].sum(axis=0))
        order = np.argsort(-similarity, kind="stable")
        nearest = order[~np.isin(order, added + taken)][: self.k]
        tokens = pa.array([learned.vocabulary[at] for at in nearest], pa.string())
        found = table.stage(pa.table({"token": tokens, "similarity": similarity[nearest].astype(float)}))
        return f"SELECT CAST(token AS {learned.dtype or 'VARCHAR'}) AS token, similarity FROM {found}"

    def _learned(self, table: Table) -> TokenVectors:
        if table.view is None:
            raise Error("needs the name of a feature view that calls fe_word2vec. Store one with CREATE VIEW.")
        calls = [call for call in table.view.calls if issubclass(call.operator, Word2Vec)]
        if not calls:
            raise Error(f"the view {table.view.name} does not call fe_word2vec. Name the view that does.")
        inputs = [call.inputs[0] for call in calls]
        chosen = [call for call in calls if self.input is None or call.inputs[0].lower() == self.input.lower()]
        if not chosen:
            raise Error(f"no fe_word2vec of {table.view.name} reads {self.input}.{suggest(self.input or '', inputs)}")
        if len(chosen) > 1:
            raise Error(
                f"the view {table.view.name} calls fe_word2vec on {listed(inputs)}. Choose one with "
                f"input := {literal(inputs[0])}; calls on the same input need a view each."
            )
        state: TokenVectors = chosen[0].state
        return state


def _place(token: object, learned: TokenVectors) -> int:
    spelt = str(token) if learned.dtype else str(token).lower()
    if learned.normalized:
        spelt = unicodedata.normalize("NFC", spelt) if learned.dtype else normal_form(str(token), lowercase=True)
    if token is None or spelt not in learned.vocabulary:
        near = suggest(spelt, learned.vocabulary)
        raise Error(
            f"{literal(token)} has no vector: it was not seen at fit, or less often than min_count."
            + (near if "Did you mean" in near else " fe_state lists the vocabulary.")
        )
    return learned.vocabulary.index(spelt)
