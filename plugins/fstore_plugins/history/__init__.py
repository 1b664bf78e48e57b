"""Point-in-time joins, and the rows and labels to train on."""

from typing import Any

from fstore.api import Operator, hookimpl
from fstore_plugins.history.cutoffs import Cutoffs
from fstore_plugins.history.future import Future
from fstore_plugins.history.history import History
from fstore_plugins.history.use import Use


@hookimpl
def fstore_operators() -> list[type[Operator[Any]]]:
    return [History, Use, Cutoffs, Future]
