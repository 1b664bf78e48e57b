"""Compiled loops, for the few operators that NumPy is too slow for."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., object])


def kernel(**options: Any) -> Callable[[F], F]:
    """A decorator that compiles a function with `numba.njit(**options)`, to run on several threads.

    The machine code is cached on disk. Where no folder can be written to, each process compiles it again.
    Decorating imports numba, so keep kernels in a module that is imported only when it is needed.
    """
    from numba import njit

    def compiled(function: F) -> F:
        try:
            return cast(F, njit(**{"nogil": True, "cache": True, **options})(function))
        except RuntimeError:  # numba found nowhere to keep its cache
            return cast(F, njit(**{"nogil": True, **options, "cache": False})(function))

    return compiled
