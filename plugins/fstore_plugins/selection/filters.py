"""Selectors that score each column by itself."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from fstore.api import ColumnRef, Columns, Count, Error, Range, Seed
from fstore_plugins.selection.scores import STREAMED, information_value, mutual_info
from fstore_plugins.selection.selector import Selection, Selector, best_first, by_score, check_k, per_column
from fstore_plugins.selection.target import Task, labelled, require_task

_DEFAULT_K = 10
_LIKELY: dict[str, Task] = {
    "chi2": "classification",
    "iv": "classification",
    "pearson": "regression",
    "spearman": "regression",
}


@dataclass(frozen=True)
class SelectVariance(Selector):
    """Drop the numeric columns that vary too little; by default, the constant ones.

    The score is the population variance of the values that are not missing.
    """

    name = "fe_select_variance"
    example = "FROM fe_select_variance((FROM (VALUES (1, 7), (2, 7), (4, 7)) t(visits, year)))"

    threshold: Annotated[float, Range(0)] = 0.0
    """A column is kept if its variance is above this."""

    def judge(self, xs: Columns, target: ColumnRef | None) -> Selection:
        variances, lows, highs = per_column(xs, "var_pop({})", "min({})", "max({})")
        variances[lows == highs] = 0
        support = variances > self.threshold if self.threshold else lows < highs
        reasons = [
            "it has no values"
            if np.isnan(variance)
            else f"variance {variance:.4g} is {'above' if kept else 'not above'} {self.threshold:.4g}"
            for variance, kept in zip(variances, support, strict=True)
        ]
        return Selection(xs.names, variances, support, reasons)


@dataclass(frozen=True)
class SelectKBest(Selector):
    """Keep the numeric columns that, each by itself, say most about the target.

    A column is scored on the rows where it and the target have values. A constant one has no score and ranks last.
    The later column wins a tie, as in scikit-learn. `mutual_info` and `iv` sample the rows; the rest stream all.
    """

    name = "fe_select_kbest"
    example = (
        "FROM fe_select_kbest((FROM (VALUES (1, 5, 'no'), (2, 1, 'no'), (8, 4, 'yes'), (9, 2, 'yes')) "
        "t(visits, floor, bought)), target := bought, k := 1)"
    )

    score: Literal["f", "chi2", "pearson", "spearman", "mutual_info", "iv"] = "f"
    """The F statistic, chi-square (for counts and classes), a correlation's size, mutual information in nats, or the
    information value for two classes, over deciles and a bin for missing values, as in `fe_effectiveness`."""
    k: Count | None = None
    """How many to keep; with no `threshold`, at most 10."""
    threshold: float | None = None
    """Instead of `k`, the least score to keep."""
    task: Task | None = None
    """Inferred from the target unless given."""
    max_samples: Count = 50_000
    """How many rows `mutual_info` and `iv` sample."""
    seed: Seed = 0
    """Decides that sample."""

    def __post_init__(self) -> None:
        if self.k is not None and self.threshold is not None:
            raise Error("k and threshold cannot both decide what is kept. Give one.")

    def judge(self, xs: Columns, target: ColumnRef | None) -> Selection:
        check_k(self.k, xs)
        xs, y = labelled(xs, target, self.task, _LIKELY.get(self.score))
        if self.score == "iv" and y.classes != 2:
            raise Error(
                f"score := 'iv' needs a target of 2 classes. Give a condition on {y.name}, or use 'mutual_info'."
            )
        if self.score == "chi2" or (self.score in ("pearson", "spearman") and y.classes > 2):  # two count as 0 and 1
            require_task(y, _LIKELY[self.score], f"score := '{self.score}'", "'f' or 'mutual_info'")
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.score == "mutual_info":
                scores, pvalues = mutual_info(xs, y, self.max_samples, self.seed)
            elif self.score == "iv":
                scores, pvalues = information_value(xs, y, self.max_samples, self.seed)
            else:
                scores, pvalues = STREAMED[self.score](xs, y)
        if np.isnan(scores).all():
            raise Error(f"can score no column: each is constant, or has too few values beside {y.name}. Add rows.")
        k = self.k or (min(_DEFAULT_K, len(xs)) if self.threshold is None else None)
        order = len(xs) - 1 - best_first(scores[::-1])
        return Selection(xs.names, scores, *by_score(self.score, scores, order, k, self.threshold), pvalues, y.task)
