"""The pluggy hooks through which a plugin offers operators and sources."""

from collections.abc import Iterable
from typing import Any

import pluggy

from fstore.api.operators import Operator
from fstore.api.sources import Connector

hookspec = pluggy.HookspecMarker("fstore")
hookimpl = pluggy.HookimplMarker("fstore")


@hookspec
def fstore_operators() -> Iterable[type[Operator[Any]]]:  # type: ignore[empty-body]
    """Return the operator classes of this plugin."""


@hookspec
def fstore_sources() -> Iterable[type[Connector]]:  # type: ignore[empty-body]
    """Return the connector classes of this plugin."""
