"""Isolation forest (Liu, Ting and Zhou, 2008)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fstore.api import Columns, Count, Error, Floats, Range
from fstore_plugins.outliers.detector import Detector, Model, Scorer
from fstore_plugins.outliers.trees import Trees, completed, flattened, summed

Part = Count | Annotated[float, Range(0, 1)]
"""A count, or a share that may be 1.0."""

_POOL = 50_000
"""The trees draw from a sample of at least this many rows, since growing each takes a pass over them all."""
_DEEPEST_COMPLETE = 12
"""A complete tree doubles with each level, so deeper ones are walked as they are."""


@dataclass(frozen=True)
class Forest(Model):
    center: Floats
    scale: Floats
    estimators: Trees
    """They read `(x - center) / scale`, and a leaf's value is its expected path length."""
    max_samples: int


@dataclass(frozen=True)
class IForest(Detector[Forest]):
    """Isolation forest: a row is strange if few random cuts set it apart.

    `score` is the paper's, from 0 to 1, and by default `outlier` is true above 0.5. The columns need no scaling.
    """

    name = "fe_iforest"
    example = "SELECT a, b, fe_iforest(a, b) FROM (VALUES (1, 2), (2, 2), (2, 3), (3, 2), (30, -9)) t(a, b)"
    natural_threshold = 0.5

    n_estimators: Count = 100
    """How many trees."""
    max_samples: Literal["auto"] | Part = "auto"
    """The rows for each tree, as a count or a share. `'auto'` is 256, or all if there are fewer."""
    max_features: Part = 1.0
    """The columns for each tree, as a count or a share."""
    bootstrap: bool = False
    """Draw each tree's rows with replacement."""

    def learn(self, xs: Columns) -> tuple[Forest, Floats]:
        total = xs.rows.count
        size = min(256, total) if self.max_samples == "auto" else _counted(self.max_samples, total)
        if not 2 <= size <= total:
            raise Error(
                f"cannot grow a tree on {size:,} of {total:,} rows. Set max_samples to at least 2 and at most all of "
                "them, or give it more rows."
            )
        if not 0 < self.max_features <= len(xs):
            raise Error(f"cannot take {self.max_features} of {len(xs)} columns. Set max_features from 1 to {len(xs)}.")
        rows, _ = xs.sample(max(_POOL, 10 * size), self.seed)
        center, scale = _units(rows)
        from sklearn.ensemble import IsolationForest

        forest = IsolationForest(
            n_estimators=self.n_estimators,
            max_samples=size,
            max_features=self.max_features,
            bootstrap=self.bootstrap,
            random_state=self.seed,
        ).fit(_in_units(rows, center, scale))
        trees = [member.tree_ for member in forest.estimators_]
        lengths = [tree.compute_node_depths() - 1 + _mean_path(tree.n_node_samples) for tree in trees]
        features = forest.estimators_features_ if trees[0].n_features < len(xs) else None
        return Forest(center, scale, flattened(trees, lengths, features), size), rows

    def scorer(self, state: Forest) -> Scorer:
        from fstore_plugins.outliers.tree_kernels import descend

        depth = math.ceil(math.log2(state.max_samples))
        complete = completed(state.estimators, depth) if depth <= _DEEPEST_COMPLETE else None
        usual = len(state.estimators["roots"]) * _mean_path(state.max_samples)

        def score(rows: Floats) -> Floats:
            rows = _in_units(rows, state.center, state.scale)
            lengths = descend(rows, *complete, depth) if complete else summed(state.estimators, rows)
            # Rounded, so that rows which nothing sets apart score 0.5 and not a bit above it.
            return np.asarray(np.exp2(-np.round(lengths / usual, 12)))

        return score

    @classmethod
    def summary(cls, state: Forest) -> Mapping[str, Any]:
        trees = len(state.estimators["roots"])
        return {"trees": trees, "rows a tree": state.max_samples, "threshold": state.threshold}


def _counted(part: float, total: int) -> int:
    return part if isinstance(part, int) else int(part * total)


def _mean_path(rows: ArrayLike) -> Floats:
    """The paper's c(n): the mean depth at which a tree on that many rows would isolate one."""
    n = np.asarray(rows, float)
    harmonic = np.log(np.maximum(n - 1, 1)) + np.euler_gamma
    return np.asarray(np.where(n > 2, 2 * harmonic - 2 * (n - 1) / n, n - 1))


def _units(rows: Floats) -> tuple[Floats, Floats]:
    """A typical value and a typical deviation for each column.

    The cuts do not depend on units, but scikit-learn's single precision does: to it, 1e9 + 1 is 1e9, and 1e-8 is 0.
    """
    some = rows[:: 1 + len(rows) // 1000]
    center = np.median(some, axis=0)
    return center, np.array([np.median(gaps[gaps > 0]) if gaps.any() else 1.0 for gaps in np.abs(some - center).T])


def _in_units(rows: Floats, center: Floats, scale: Floats) -> Any:
    with np.errstate(over="ignore"):
        return ((rows - center) / scale).astype(np.float32).clip(-1e30, 1e30)
