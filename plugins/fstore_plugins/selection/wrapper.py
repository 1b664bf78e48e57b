"""Selecting by adding or removing one column at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from fstore.api import Call, ColumnRef, Columns, Count, Error, Floats, Range, Seed
from fstore_plugins.selection.selector import Selection, Selector, check_k, per_column, subset
from fstore_plugins.selection.target import Target, Task, labelled, relaying_warnings, require_task
from fstore_plugins.selection.trials import Indices, Model, Trials

Decision = tuple[int, bool, float, str]
"""A column, whether it is kept, its score and the reason."""


@dataclass(frozen=True)
class SelectWrapper(Selector):
    """Keep the numeric columns with which a model predicts best, found one step at a time.

    `forward` adds the column that raises the cross-validated accuracy or R2 most, and `backward` removes the one that
    is missed least; the score is what a column added when it was last tried. `rfe` removes the least important one and
    fits again; the score is that importance. Constant columns are dropped untried. A missing input counts as its
    column's mean.
    """

    name = "fe_select_wrapper"
    example = (
        "FROM fe_select_wrapper((SELECT i AS visits, i % 3 AS floor, i > 9 AS bought FROM range(20) t(i)), "
        "target := bought, k := 1)"
    )

    method: Literal["forward", "backward", "rfe"] = "forward"
    """Add columns, remove them, or eliminate them recursively by importance."""
    model: Model = "linear"
    """`linear` is least squares or logistic regression, `svm` is linear too, and `mlp` has one layer of 16 units."""
    k: Count | None = None
    """How many to keep; by default half."""
    cv: Annotated[int, Range(2)] = 5
    """How many folds; classes are spread evenly over them."""
    shuffle: bool = False
    """Whether to shuffle the rows before they are cut into folds. Set it if they are sorted by the target."""
    standardize: bool = True
    """Whether the model sees z-scores, so that the columns' units do not matter."""
    task: Task | None = None
    """Inferred from the target unless given."""
    max_samples: Count = 10_000
    """How many rows the model is tried on, at most."""
    seed: Seed = 0
    """For the sample, the folds and the model."""

    def judge(self, xs: Columns, target: ColumnRef | None) -> Selection:
        from threadpoolctl import threadpool_limits

        check_k(self.k, xs)
        only: Task | None = "classification" if self.model == "naive_bayes" else None
        xs, y = labelled(xs, target, self.task, only)
        require_task(y, only, f"model := '{self.model}'", "another model")
        tried = np.flatnonzero(np.less(*per_column(xs, "min({})", "max({})")))
        if not len(tried):
            raise Error("has no column to try: each is constant or has no values. Check the table.")
        k = min(self.k or max(1, len(xs) // 2), len(tried))
        if self.k and k < self.k:
            xs.call.warn(f"keeps {k} columns, though k is {self.k}: the others are constant or have no values.")
        matrix, values = y.filled_sample(subset(xs, tried), self.max_samples, self.seed)
        if y.task == "regression" and self.model in ("svm", "mlp"):  # their penalties assume a target of this size
            values = (values - values.mean()) / values.std()
        folds = self._folds(values, y, xs.call)
        trials = Trials(self.model, y.task, matrix, values, folds, self.standardize, self.seed)
        scores, support = np.full(len(xs), np.nan), np.zeros(len(xs), bool)
        reasons = ["it is constant, or has no values"] * len(xs)
        search = {"forward": _forward, "backward": _backward, "rfe": _eliminate}[self.method]
        remedy = None if self.model == "mlp" else "Try another model."
        with relaying_warnings(xs.call, remedy), threadpool_limits(1):  # each fit is too small to share out
            for at, is_kept, score, reason in search(trials, k):
                support[tried[at]], scores[tried[at]], reasons[tried[at]] = is_kept, score, reason
        return Selection(xs.names, scores, support, reasons, task=y.task)

    def _folds(self, values: Floats, y: Target, call: Call) -> list[tuple[Indices, Indices]]:
        from sklearn.model_selection import KFold, StratifiedKFold

        if self.method == "rfe" and self.model in ("linear", "tree", "svm"):
            return []
        if y.task == "regression" and len(values) < 2 * self.cv:
            raise Error(f"cv := {self.cv} needs {2 * self.cv} rows, and there are {len(values)}. Lower cv.")
        if y.task == "classification" and (second := np.sort(np.bincount(values.astype(int)))[-2]) < self.cv:
            raise Error(
                f"cv := {self.cv} needs two classes of {y.name} with {self.cv} rows each, but the second largest has "
                f"{second}. Lower cv, or for an amount set task := 'regression'."
            )
        cutter = StratifiedKFold if y.task == "classification" else KFold
        with relaying_warnings(call):
            folds = cutter(self.cv, shuffle=self.shuffle, random_state=self.seed if self.shuffle else None)
            return list(folds.split(values, values))


def _forward(trials: Trials, k: int) -> Iterator[Decision]:
    """A later verdict on a column replaces an earlier one."""
    kept: list[int] = []
    now = trials.score(kept)
    for step in range(1, k + 1):
        found = {at: trials.score(sorted([*kept, at])) for at in range(trials.x.shape[1]) if at not in kept}
        best = max(found, key=found.__getitem__)
        for at, score in found.items():
            verb = "added" if at == best else "passed over"
            yield at, at == best, score - now, f"{verb} at step {step}: {trials.measure} {now:.4g} to {score:.4g}"
        kept, now = [*kept, best], found[best]


def _backward(trials: Trials, k: int) -> Iterator[Decision]:
    left = list(range(trials.x.shape[1]))
    now = trials.score(left)
    for step in range(1, len(left) - k + 2):
        found = {at: trials.score([other for other in left if other != at]) for at in left}
        worst = max(found, key=found.__getitem__) if len(left) > k else None
        for at, score in found.items():
            verb = f"removed at step {step}" if at == worst else "without it"
            yield at, at != worst, now - score, f"{verb}: {trials.measure} {now:.4g} to {score:.4g}"
        if worst is not None:
            left.remove(worst)
            now = found[worst]


def _eliminate(trials: Trials, k: int) -> Iterator[Decision]:
    left = list(range(trials.x.shape[1]))
    for step in range(1, len(left) - k + 2):
        found = trials.importances(left)
        worst = left[found.argmin()] if len(left) > k else None
        for at, importance in zip(left, found, strict=True):
            place = f"was the least at step {step}" if at == worst else f"among the last {k}"
            yield at, at != worst, importance, f"importance {importance:.4g} {place}"
        left = [at for at in left if at != worst]
