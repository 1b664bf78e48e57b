"""What the many-column detectors share: the sample, the threshold and the outputs."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import numpy as np

from fstore.api import (
    Columns,
    Expression,
    Floats,
    Input,
    MultiColumnOperator,
    Range,
    Seed,
    matrix_function,
)

Scorer = Callable[[Floats], Floats]
"""Gives each row a score, higher for stranger rows, with the same bits whatever rows come with it."""


@dataclass(frozen=True, kw_only=True)
class Model:
    threshold: float = np.inf
    """A row that scores more than this is an outlier."""
    n_samples: int = 0


M = TypeVar("M", bound=Model)


@dataclass(frozen=True, kw_only=True)
class Detector(MultiColumnOperator[M]):
    natural_threshold: ClassVar[float | None] = None
    """What `contamination := 'auto'` means. With None, the upper box-plot fence of the training rows' scores."""

    contamination: Literal["auto"] | Annotated[float, Range(0, 0.5)] = "auto"
    """The share of the rows it learns from to call outliers. `'auto'` takes the method's own threshold."""
    seed: Seed = 0
    """Decides the sample, and any other draw."""

    @abstractmethod
    def learn(self, xs: Columns) -> tuple[M, Floats]:
        """The model of columns with no missing value, and the rows that it was fitted to."""

    @abstractmethod
    def scorer(self, state: M) -> Scorer:
        """Prepare to score rows."""

    def fit(self, xs: Columns) -> M:
        state, rows = self.learn(xs.complete())
        return replace(state, threshold=self._threshold(state, rows), n_samples=len(rows))

    def _threshold(self, state: M, rows: Floats) -> float:
        if self.contamination == "auto" and self.natural_threshold is not None:
            return self.natural_threshold
        scores = self._bounded(state)(np.array(rows, order="C"))
        if self.contamination != "auto":
            return float(np.quantile(scores, 1 - self.contamination))
        q1, q3 = np.quantile(scores, [0.25, 0.75])
        return float(q3 + 1.5 * (q3 - q1))

    def _bounded(self, state: M) -> Scorer:
        """A row so far out that its score overflows is the strangest of all, and must not come out as missing."""
        score = self.scorer(state)

        def bounded(rows: Floats) -> Floats:
            with np.errstate(all="ignore"):
                return np.fmin(score(rows), np.finfo(float).max)

        return bounded

    def apply(self, xs: Sequence[Input], state: M) -> Mapping[str, Expression]:
        [score] = matrix_function(self._bounded(state), xs, 1)
        return {"score": score, "outlier": score > state.threshold}

    def signals(self, xs: Sequence[Input], state: M) -> Mapping[str, Expression]:
        return {"out_of_range": self.apply(xs, state)["outlier"]}

    @classmethod
    def summary(cls, state: M) -> Mapping[str, Any]:
        return {"rows": state.n_samples, "threshold": state.threshold}
