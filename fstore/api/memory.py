"""Python's garbage collector, which walks every object again and again while a large structure is being built."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collecting() -> Iterator[None]:
    """Put off the search for cycles while very many small objects are made. Others are still freed at once."""
    if not gc.isenabled():  # whoever put it off, in any thread, starts it again
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
