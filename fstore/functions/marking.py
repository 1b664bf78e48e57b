"""The decorator."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

F = TypeVar("F", bound=Callable[..., Any])

RETURNS = "_fstore_returns"
"""The attribute of a marked function that holds its `returns`."""


@overload
def function(body: F, /) -> F: ...
@overload
def function(*, returns: Any = None) -> Callable[[F], F]: ...
def function(body: Any = None, /, *, returns: Any = None) -> Any:
    """Mark a function in functions/ as one that SQL may call. It stays an ordinary function in Python.

    Its annotations give the types. `returns`, a Python type or DuckDB's name for one, overrides that of the result.
    """

    def marked(body: F) -> F:
        setattr(body, RETURNS, returns)
        return body

    return marked if body is None else marked(body)
