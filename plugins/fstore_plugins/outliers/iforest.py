"""Isolation forest (Liu, Ting and Zhou, 2008)."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fstore.api import Columns, Count, Error, Floats, Range
from fstore_plugins.outliers.detector import Detector, Model, Scorer
from fstore_plugins.outliers.trees import Trees, flattened, ranked, summed

CountOrShare = Count | Annotated[float, Range(0, 1)]
"""A count, or a share that may be 1.0."""

_POOL = 50_000
"""The trees draw from a sample of at least this many rows."""
_SEEDS = 2**31 - 1
_MOST_SWEPT_NODES, _LEAST_SWEPT_ROWS = 1000, 32
"""Testing every split on all rows at once beats walking each row down, unless trees are large or rows are few."""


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
    max_samples: Literal["auto"] | CountOrShare = "auto"
    """The rows for each tree, as a count or a share. `'auto'` is 256, or all if there are fewer."""
    max_features: CountOrShare = 1.0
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
        from fstore_plugins.outliers.tree_kernels import in_units

        center, scale = _units(rows)
        trees, features = zip(*self._grown(in_units(rows, center, scale), size), strict=True)
        lengths = [tree.compute_node_depths() - 1 + _mean_path(tree.n_node_samples) for tree in trees]
        return Forest(center, scale, flattened(trees, lengths, features), size), rows

    def _grown(self, rows: NDArray[np.float32], size: int) -> Iterator[tuple[Any, NDArray[np.intp]]]:
        """Each tree, and the columns that it saw.

        The draws are those of scikit-learn's IsolationForest, so a seed gives the same trees. That class is
        slower, since it checks its parameters and passes over all the rows for each tree.
        """
        from sklearn import config_context
        from sklearn.tree import ExtraTreeRegressor
        from sklearn.utils.random import sample_without_replacement

        count, width = rows.shape
        seen = max(1, _counted(self.max_features, width))
        random = np.random.RandomState(self.seed)
        noise = np.asarray(random.uniform(size=count))  # the target of a tree whose cuts are random anyway
        member = ExtraTreeRegressor(max_features=1, max_depth=math.ceil(math.log2(size)), random_state=random)
        random.seed(self.seed)
        for seed in random.randint(_SEEDS, size=self.n_estimators):
            with config_context(skip_parameter_validation=True, assume_finite=True):
                random.seed(seed)
                columns = sample_without_replacement(width, seen, random_state=random)
                columns = columns if seen < width else np.arange(width)
                drawn = self._drawn(count, size, random)
                random.seed(seed)
                random.seed(random.randint(_SEEDS))
                member.fit(rows[np.ix_(drawn, columns)], noise[drawn], check_input=False)
            yield member.tree_, columns

    def _drawn(self, count: int, size: int, random: np.random.RandomState) -> NDArray[Any]:
        """The distinct rows of one tree, in order."""
        from sklearn.utils.random import sample_without_replacement

        if not self.bootstrap and size / count > 0.01:
            return np.sort(sample_without_replacement(count, size, random_state=random))
        drawn: NDArray[Any] = np.unique(random.randint(count, size=size))
        while not self.bootstrap and len(drawn) < size:  # scikit-learn draws so small a share likewise, but one by one
            drawn = np.union1d(drawn, random.randint(count, size=size - len(drawn)))
        return drawn

    def scorer(self, state: Forest) -> Scorer:
        from fstore_plugins.outliers.tree_kernels import in_units, sweep

        trees = state.estimators
        is_small = len(trees["value"]) <= _MOST_SWEPT_NODES * len(trees["roots"])
        swept = ranked(trees, len(state.center)) if is_small else None
        usual = len(trees["roots"]) * _mean_path(state.max_samples)

        def score(rows: Floats) -> Floats:
            rows = in_units(rows, state.center, state.scale)
            lengths = sweep(rows, *swept) if swept and len(rows) >= _LEAST_SWEPT_ROWS else summed(trees, rows)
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
