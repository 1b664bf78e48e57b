"""Encoders that go by how often a category occurs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fstore.api import Column, ColumnOperator, Count, Expression, Input, Outputs, Range, Share
from fstore_plugins.encoding.categories import INFREQUENT, Categories, counted

_DEFAULT_MIN_FREQUENCY = 0.01


@dataclass(frozen=True)
class Tally(Categories):
    counts: list[int]


@dataclass(frozen=True)
class Pooled(Categories):
    labels: list[str]
    infrequent_categories: list[Any]

    def is_unseen(self, x: Expression) -> Expression:
        return Categories([*self.categories, *self.infrequent_categories], self.dtype).is_unseen(x)

    def summary(self) -> Mapping[str, Any]:
        pooled = {INFREQUENT: self.infrequent_categories} if self.infrequent_categories else {}
        return {"categories": self.categories} | pooled


@dataclass(frozen=True)
class Frequency(ColumnOperator[Tally]):
    """Replace a category with its share of the values at fit. An unseen value gets 0."""

    name = "fe_frequency"
    example = "SELECT color, fe_frequency(color) AS share FROM (VALUES ('red'), ('red'), ('blue')) t(color)"
    accepts = "values"

    normalize: bool = True
    """False gives the count instead of the share."""

    def fit(self, x: Column) -> Tally:
        found = counted(x)
        return Tally(found.values, x.type, found.counts)

    def apply(self, x: Input, state: Tally) -> Outputs:
        count = state.mapped(x, state.counts, 0, "BIGINT")
        return count.cast("DOUBLE") / float(sum(state.counts)) if self.normalize else count

    def signals(self, x: Input, state: Tally) -> Mapping[str, Expression]:
        return {"unseen": state.is_unseen(x)}

    @classmethod
    def summary(cls, state: Tally) -> Mapping[str, Any]:
        return {"categories": state.categories, "values": sum(state.counts)}


@dataclass(frozen=True)
class Rare(ColumnOperator[Pooled]):
    """Give a category as text, with `infrequent` for those that were rare at fit and for unseen ones."""

    name = "fe_rare"
    example = "SELECT fe_rare(color, min_frequency := 2) FROM (VALUES ('red'), ('red'), ('teal')) t(color)"
    accepts = "values"

    min_frequency: Count | Share | None = None
    """A category with fewer rows, or a smaller share, is rare. With neither parameter it is 0.01."""
    max_categories: Annotated[int, Range(2)] | None = None
    """The most categories to give, `infrequent` included. The most frequent stay."""

    def fit(self, x: Column) -> Pooled:
        found = counted(x)
        least = self.min_frequency or (None if self.max_categories else _DEFAULT_MIN_FREQUENCY)
        return pooled(Categories(found.values, x.type), found.labels, found.counts, least, self.max_categories)

    def apply(self, x: Input, state: Pooled) -> Outputs:
        return state.mapped(x, state.labels, INFREQUENT, "VARCHAR")

    def signals(self, x: Input, state: Pooled) -> Mapping[str, Expression]:
        return {"unseen": state.is_unseen(x)}

    @classmethod
    def summary(cls, state: Pooled) -> Mapping[str, Any]:
        return state.summary()


def pooled(
    known: Categories,
    labels: Sequence[str],
    counts: Sequence[int],
    min_frequency: float | None,
    max_categories: int | None,
) -> Pooled:
    """Set the infrequent categories apart, by scikit-learn's rule."""
    least = min_frequency * sum(counts) if isinstance(min_frequency, float) else min_frequency or 0
    rare = {at for at, count in enumerate(counts) if count < least}
    if max_categories is not None and len(counts) - len(rare) + 1 > max_categories:
        rare.update(sorted(range(len(counts)), key=counts.__getitem__)[: len(counts) - max_categories + 1])
    kept, values = [at for at in range(len(labels)) if at not in rare], known.categories
    return Pooled(
        [values[at] for at in kept], known.dtype, [labels[at] for at in kept], [values[at] for at in sorted(rare)]
    )
