"""A number for each of many groups, so that an operator's code can run once for them all."""

from __future__ import annotations

import operator
from collections.abc import Callable
from numbers import Number
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray


class GroupsDiffer(BaseException):
    """Stops code that cannot go one way for all its groups. It is started again for the groups of each label.

    It is no Exception, so that an operator's own handlers let it pass.
    """

    def __init__(self, labels: NDArray[Any]) -> None:
        self.labels = labels


def _arithmetic(function: Callable[[Any, Any], Any]) -> Callable[[PerGroup, object], PerGroup]:
    def method(self: PerGroup, other: object) -> PerGroup:
        if not isinstance(other, PerGroup | Number):
            return NotImplemented  # type: ignore[no-any-return]
        with np.errstate(all="raise", under="ignore"):  # what Python makes of such a case is found group by group
            return PerGroup(function(self.values, _operand(other)))

    return method


def _comparison(function: Callable[[Any, Any], Any]) -> Callable[[PerGroup, object], bool]:
    def method(self: PerGroup, other: object) -> bool:
        if not isinstance(other, PerGroup | Number):
            return NotImplemented  # type: ignore[no-any-return]
        return agreed(function(self.values, _operand(other)))

    return method


class PerGroup:
    """Stands in for a float. It has `+ - * /`, `abs`, comparisons and a truth value, and all else is a TypeError.

    `if std > 0:` is answered if all the groups agree, and otherwise raises `GroupsDiffer`.
    """

    __slots__ = ("values",)

    def __init__(self, values: NDArray[np.float64]) -> None:
        self.values = values

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(lambda own, other: other - own)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv), _arithmetic(lambda own, other: other / own)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)

    def __neg__(self) -> PerGroup:
        return PerGroup(-self.values)

    def __abs__(self) -> PerGroup:
        return PerGroup(np.abs(self.values))

    def __bool__(self) -> bool:
        return self != 0

    def __repr__(self) -> NoReturn:
        raise TypeError("the numbers of several groups have no one text")

    def __array__(self, *arguments: object, **named: object) -> NoReturn:
        raise TypeError("the numbers of several groups are no one item of an array")


def _operand(other: object) -> object:
    if not isinstance(other, PerGroup | float | int):
        raise TypeError(f"the numbers of several groups do not go with a {type(other).__name__}")
    return other.values if isinstance(other, PerGroup) else other


def agreed(answers: NDArray[np.bool_]) -> bool:
    """The answer that every group gives."""
    if answers.any() and not answers.all():
        raise GroupsDiffer(answers)
    return bool(answers[0])
