"""Reducing many columns to a few."""

from typing import Any

from fstore.api import Operator, hookimpl
from fstore_plugins.extraction.pca import Pca


@hookimpl
def fstore_operators() -> list[type[Operator[Any]]]:
    return [Pca]
