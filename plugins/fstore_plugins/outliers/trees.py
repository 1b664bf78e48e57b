"""scikit-learn's trees as plain arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fstore.api import Floats

Trees = dict[str, NDArray[Any]]
"""The nodes of all trees, end to end: `feature`, `threshold`, `children`, `value`, and each tree's first in `roots`."""


def flattened(trees: Sequence[Any], values: Sequence[Floats], features: Sequence[NDArray[Any]] | None = None) -> Trees:
    """`values` has each node's result, and `features` the columns that each tree saw. A leaf is its own child."""
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    pairs = list(zip(trees, roots, strict=True))
    children = np.vstack([np.c_[tree.children_left, tree.children_right] + root for tree, root in pairs])
    is_leaf = np.concatenate([tree.children_left < 0 for tree in trees])
    own = [tree.feature.clip(0) for tree in trees]
    feature = own if features is None else [seen[at] for seen, at in zip(features, own, strict=True)]
    exact = np.concatenate([tree.threshold for tree in trees])
    # The trees compare single-precision values, for which a threshold that is rounded down decides alike.
    near = exact.astype(np.float32)
    return {
        "roots": roots.astype(np.int32),
        "feature": np.concatenate(feature).astype(np.int32),
        "threshold": np.where(near > exact, np.nextafter(near, np.float32(-np.inf)), near),
        "children": np.where(is_leaf[:, None], np.arange(len(is_leaf))[:, None], children).astype(np.int32),
        "value": np.concatenate(values),
    }


def summed(trees: Mapping[str, NDArray[Any]], rows: Floats) -> Floats:
    """For each row, the sum over the trees of the value of its leaf."""
    from fstore_plugins.outliers.tree_kernels import walk

    arrays = (trees[name] for name in ("roots", "feature", "threshold", "children", "value"))
    with np.errstate(over="ignore"):
        result: Floats = walk(rows.astype(np.float32, order="C"), *arrays)
    return result


def completed(trees: Trees, depth: int) -> tuple[NDArray[np.uint32], NDArray[np.float32], Floats]:
    """Features, thresholds and leaf values of the trees grown out to `depth`, a row a tree.

    Node `i` has the children `2i` and `2i + 1`, and the root is 1. An early leaf is repeated all the way down.
    """
    level = trees["roots"][:, None]
    inner = [level]
    for _ in range(depth):
        inner.append(level)
        level = trees["children"][level].reshape(len(level), -1)
    nodes = np.hstack(inner)
    return trees["feature"][nodes].astype(np.uint32), trees["threshold"][nodes], trees["value"][level]
