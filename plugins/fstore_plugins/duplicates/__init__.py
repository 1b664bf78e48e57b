"""Rows and columns that repeat."""

from typing import Any

from fstore.api import Operator, hookimpl
from fstore_plugins.duplicates.columns import DropRedundant
from fstore_plugins.duplicates.rows import Dedup


@hookimpl
def fstore_operators() -> list[type[Operator[Any]]]:
    return [Dedup, DropRedundant]
