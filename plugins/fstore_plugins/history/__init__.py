"""Point-in-time joins."""

from typing import Any

from fstore.api import Operator, hookimpl
from fstore_plugins.history.history import History
from fstore_plugins.history.use import Use


@hookimpl
def fstore_operators() -> list[type[Operator[Any]]]:
    return [History, Use]
