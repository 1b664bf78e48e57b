"""What a fit can ask of a scan."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from fstore.api.expression import Expression

ROW_COUNT = ("count(*)", ())


class AggregateRequest(NamedTuple):
    template: str
    values: tuple[Expression, ...]
    """What fills its braces."""


class CountsRequest(NamedTuple):
    value: Expression
    limit: int


class SortedRequest(NamedTuple):
    value: Expression
    function: Callable[..., Any]
    """Takes the value's numbers in ascending order, and then the arguments."""
    arguments: tuple[Hashable, ...]


ScanRequest = AggregateRequest | CountsRequest | SortedRequest
