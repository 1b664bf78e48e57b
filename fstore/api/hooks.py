"""The pluggy hook through which a plugin offers operators."""

from collections.abc import Iterable
from typing import Any

import pluggy

from fstore.api.operators import Operator

hookspec = pluggy.HookspecMarker("fstore")
hookimpl = pluggy.HookimplMarker("fstore")


@hookspec
def fstore_operators() -> Iterable[type[Operator[Any]]]:  # type: ignore[empty-body]
    """Return the operator classes of this plugin."""
