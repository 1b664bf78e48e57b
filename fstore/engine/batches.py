"""Running an operator's code for a batch of groups at once.

The code gets a `PerGroup` in the place of each float. Where the groups would go different ways, at an `if` say, the
batch is split and each part starts again. A group that is left alone gets its own plain values.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fstore.api.per_group import GroupsDiffer, PerGroup
from fstore.state.catalog.groups import Values, packed, unpacked

T = TypeVar("T")
GroupNumbers = int | NDArray[np.intp]
"""The number of one group, or the ascending numbers of several."""


def in_batches(
    function: Callable[[GroupNumbers], T], groups: NDArray[np.intp], at_once: bool
) -> Iterator[tuple[GroupNumbers, T]]:
    """The function's result for batches that make up the groups. Without `at_once`, each is one group."""
    if at_once and len(groups) > 1:
        try:
            result = function(groups)
        except GroupsDiffer as differ:
            order = np.argsort(differ.labels, kind="stable")
            labels = differ.labels[order]
            for part in np.split(groups[order], np.flatnonzero(labels[1:] != labels[:-1]) + 1):
                yield from in_batches(function, part, at_once)
            return
        except Exception:  # the code needs plain numbers, or some group is at fault: one at a time, it shows
            pass
        else:
            yield groups, result
            return
    yield from ((group, function(group)) for group in groups.tolist())


def value_of(values: Values, batch: GroupNumbers) -> Any:
    """What a batch has in a column. Its groups may differ in floats, and must agree in all else."""
    if isinstance(batch, int):
        return values[batch] if isinstance(values, list) else values[batch].tolist()
    own = values if len(batch) == len(values) else chosen(values, batch)
    own = packed(own) if isinstance(own, list) else own
    if not isinstance(own, list) and own.dtype.kind == "f":
        return PerGroup(own) if own.ndim == 1 else [PerGroup(column) for column in own.T]
    labels = _labels(own) if isinstance(own, list) else own
    if (labels != labels[0]).any():
        raise GroupsDiffer(labels)
    return value_of(own, 0)


def chosen(values: Values, groups: NDArray[np.intp]) -> Values:
    return [values[group] for group in groups.tolist()] if isinstance(values, list) else values[groups]


def gathered(results: Sequence[tuple[GroupNumbers, Any]]) -> Values:
    """One column of what the batches have, in the order of their groups' numbers."""
    pieces = [_spread(value, len(batch)) for batch, value in results if not isinstance(batch, int)]
    if alone := [value for batch, value in results if isinstance(batch, int)]:
        pieces.append(packed(alone))
    column: Values
    if any(isinstance(piece, list) for piece in pieces) or len({np.shape(piece)[1:] for piece in pieces}) > 1:
        column = [value for piece in pieces for value in unpacked(piece)]
    else:
        column = np.concatenate(pieces)
    return chosen(column, np.argsort(members([batch for batch, _ in results]), kind="stable"))


def members(batches: Sequence[GroupNumbers]) -> NDArray[np.intp]:
    """The numbers of the batches' groups, with those that are alone last."""
    alone = np.array([batch for batch in batches if isinstance(batch, int)], np.intp)
    return np.concatenate([*(batch for batch in batches if not isinstance(batch, int)), alone])


def _labels(values: list[Any]) -> NDArray[np.intp]:
    """A number for each value, which those share that can be in one batch."""
    if set(map(type, values)) == {str} and len(set(values)) == 1:
        return np.zeros(len(values), np.intp)
    firsts: dict[object, int] = {}

    def label(at: int, value: object) -> int:
        if type(value) is float:
            return -1
        return firsts.setdefault((type(value), value), at) if type(value) in (type(None), bool, int, str) else at

    return np.array([label(at, value) for at, value in enumerate(values)])


def _spread(value: Any, size: int) -> Values:
    """A batch's value as one for each of its groups."""
    if _is_float(value):
        return value.values if isinstance(value, PerGroup) else np.full(size, value)
    if isinstance(value, list | tuple) and value and all(map(_is_float, value)):
        return np.column_stack([_spread(item, size) for item in value])
    if isinstance(value, list | tuple | dict):
        return [_item(value, at) for at in range(size)]
    return [value] * size


def _is_float(value: object) -> bool:
    return isinstance(value, PerGroup | float)


def _item(value: Any, at: int) -> Any:
    if isinstance(value, dict):
        return {key: _item(item, at) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_item(item, at) for item in value]
    return value.values.item(at) if isinstance(value, PerGroup) else value
