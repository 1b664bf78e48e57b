"""Formulas that operators share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fstore.api.expression import Expression, expression, joined, when


def total(terms: Sequence[Expression]) -> Expression:
    """Add as a balanced tree: DuckDB nests expressions 1,000 deep at most."""
    if len(terms) <= 16:
        return joined("", terms, " + ", "", "DOUBLE") if terms else expression(0.0)
    return total(terms[: len(terms) // 2]) + total(terms[len(terms) // 2 :])


def polynomial(x: Expression, coefficients: Sequence[float]) -> Expression:
    """`coefficients[0] + coefficients[1] * x + ...`, by Horner's rule. With no power of `x`, it is a constant."""
    if not any(coefficients[1:]):
        return expression(float(coefficients[0]) + 0.0)
    return polynomial(x, coefficients[1:]) * x + float(coefficients[0])


def piecewise(x: Expression, edges: Sequence[float], pieces: Sequence[object]) -> Expression:
    """The first piece below the first of the ascending `edges`, and the next from each edge on. NULL if `x` is."""
    values = [expression(piece) for piece in pieces]

    def search(low: int, high: int) -> Expression:
        if all(value == values[low] for value in values[low + 1 : high + 1]):
            return values[low]
        middle = (low + high) // 2
        return when((x < edges[middle], search(low, middle)), otherwise=search(middle + 1, high))

    return when((x.is_not_null(), search(0, len(edges))))


def evidence(cells: NDArray[Any], totals: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each bin's weight of evidence and its part of the information value, from its negatives and positives."""
    shares = np.where(cells > 0, cells, 0.5) / totals  # half a row for a class that a bin lacks
    weights = np.log(shares[..., 1] / shares[..., 0])
    return weights, (shares[..., 1] - shares[..., 0]) * weights
