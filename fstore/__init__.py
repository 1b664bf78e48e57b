"""A feature store with an SQL frontend."""

from fstore.api.errors import CheckFailedError, Error, Notice, Warning
from fstore.catalog import Run, Version
from fstore.store import Store, connect

__all__ = ["CheckFailedError", "Error", "Notice", "Run", "Store", "Version", "Warning", "connect"]
