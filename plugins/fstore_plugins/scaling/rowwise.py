"""Arithmetic across the columns of one row. Nothing is learned."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from typing import Annotated, Literal

from fstore.api import MOST_COLUMNS, Error, Input, MultiColumnOperator, Output, Outputs, Range, joined, sql, when
from fstore.api.maths import total

Degree = Annotated[int, Range(1, 20)]


@dataclass(frozen=True)
class Polynomial(MultiColumnOperator[None]):
    """Every product of the columns up to a degree: `a`, `b`, `a_pow2`, `a_times_b` and `b_pow2`.

    There is no constant column. A product is NULL if one of its own factors is missing.
    """

    name = "fe_polynomial"
    example = "SELECT fe_polynomial(a, b) FROM (VALUES (2, 3), (4, 5)) t(a, b)"

    degree: Degree | tuple[Degree, Degree] = 2
    """The most factors in a product, or the fewest and the most."""
    interaction_only: bool = False
    """Whether to leave out the products that repeat a column."""

    def apply(self, xs: Sequence[Input], state: None) -> Outputs:
        low, high = self.degree if isinstance(self.degree, tuple) else (1, self.degree)
        degrees = range(low, high + 1)
        count = sum(math.comb(len(xs) if self.interaction_only else len(xs) + n - 1, n) for n in degrees)
        if not 0 < count <= MOST_COLUMNS:
            raise Error(
                f"would give {count:,} columns, and needs 1 to {MOST_COLUMNS:,}. Change degree, or the columns."
            )
        choose = combinations if self.interaction_only else combinations_with_replacement
        return [_product(xs, factors) for degree in degrees for factors in choose(range(len(xs)), degree)]


def _product(xs: Sequence[Input], factors: Sequence[int]) -> Output:
    words = []
    for at, power in Counter(factors).items():
        if at != factors[0]:
            words += ["times", xs[at].name]
        if power > 1:
            words.append(f"pow{power}")
    return Output(joined("", (xs[at] for at in factors), " * ", "", "DOUBLE"), "_".join(words) or None, factors[0])


@dataclass(frozen=True)
class Normalize(MultiColumnOperator[None]):
    """Divide each row by its length, so that only its direction is left.

    A row of zeros stays as it is, and a row with a missing input gets NULLs.
    """

    name = "fe_normalize"
    example = "SELECT fe_normalize(a, b) FROM (VALUES (3, 4), (0, 0)) t(a, b)"

    norm: Literal["l2", "l1", "max"] = "l2"
    """The length is the root of the sum of squares, the sum of the sizes, or the greatest size."""

    def apply(self, xs: Sequence[Input], state: None) -> Outputs:
        sizes = [sql("abs({})", x, type="DOUBLE") for x in xs]
        if self.norm == "l2":
            length = sql("sqrt({})", total([x * x for x in xs]))
        elif self.norm == "l1":
            length = total(sizes)
        else:  # greatest() would pass over a missing value
            length = when((total(sizes).is_not_null(), joined("greatest(", sizes, ", ", ")")))
        divisor = when((length.eq(0.0), 1.0), otherwise=length)
        return [Output((x / divisor).cast("DOUBLE"), input=at) for at, x in enumerate(xs)]
