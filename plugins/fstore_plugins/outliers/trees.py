"""scikit-learn's trees as plain arrays."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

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


class Ranked(NamedTuple):
    """Trees that compare ranks, which are small enough for a processor to compare 16 or 32 at once.

    A tree's leaves are numbered from the left, and a row starts at leaf 0. The splits come parents first. Each moves
    the rows that are at its first leaf, and rank above its cut, to the first leaf of its right side.
    """

    cuts: NDArray[np.float32]
    """Each column's thresholds in order, padded with infinity to a power of two. A rank counts those below a value."""
    starts: NDArray[np.intp]
    """Where each tree's splits start, and where the last one's end."""
    feature: NDArray[np.uint32]
    splits: NDArray[Any]
    """A row for each split: its threshold's place in `cuts`, its first leaf, and the first of its right side."""
    value: Floats
    """A row for each tree, with the values of its leaves."""


def ranked(trees: Trees, width: int) -> Ranked:
    """The nodes must be in the order of a depth-first search, as they are unless a tree was grown best first."""
    roots, nodes = trees["roots"], np.arange(len(trees["value"]))
    is_leaf, tree = trees["children"][:, 0] == nodes, np.searchsorted(roots, nodes, "right") - 1
    earlier_leaves = np.cumsum(is_leaf) - is_leaf
    first_leaf = earlier_leaves - earlier_leaves[roots][tree]
    value = np.zeros((len(roots), first_leaf.max() + 1))
    value[tree[is_leaf], first_leaf[is_leaf]] = trees["value"][is_leaf]

    inner = nodes[~is_leaf]
    feature, threshold = trees["feature"][inner], trees["threshold"][inner]
    most = int(np.bincount(feature, minlength=1).max())
    cuts, places = np.full((width, 2 ** most.bit_length()), np.inf, np.float32), np.empty(len(inner), int)
    for column in np.unique(feature):
        own, places[feature == column] = np.unique(threshold[feature == column], return_inverse=True)
        cuts[column, : len(own)] = own
    splits = np.column_stack([places, first_leaf[inner], first_leaf[trees["children"][inner, 1]]])
    smallest = np.min_scalar_type(max(most, first_leaf.max(), 256))
    starts = np.searchsorted(inner, [*roots, len(nodes)])
    return Ranked(cuts, starts, feature.astype(np.uint32), splits.astype(smallest), value)
