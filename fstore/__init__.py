"""A feature store with an SQL frontend."""

import importlib
from typing import TYPE_CHECKING

__all__ = [
    "CheckFailedError",
    "Collected",
    "Consumption",
    "Dataset",
    "Error",
    "Finding",
    "Forgotten",
    "Notice",
    "PlannedRun",
    "Promotion",
    "Pushed",
    "Run",
    "Status",
    "Store",
    "Suggestion",
    "Validation",
    "Version",
    "Warning",
    "connect",
    "function",
    "init",
]

if TYPE_CHECKING:
    from fstore.api.errors import CheckFailedError, Error, Notice, Warning
    from fstore.functions.marking import function
    from fstore.ingest.consumer import Consumption
    from fstore.ingest.following import Pushed
    from fstore.lifecycle.forgetting import Forgotten
    from fstore.lifecycle.garbage import Collected
    from fstore.lifecycle.preview import PlannedRun
    from fstore.lifecycle.validation import Validation
    from fstore.lineage.findings import Finding
    from fstore.scaffold import init
    from fstore.serving.status import Status
    from fstore.state.catalog import Run, Version
    from fstore.state.catalog.datasets import Dataset
    from fstore.state.catalog.promotions import Promotion
    from fstore.store import Store, connect
    from fstore.suggest.search import Suggestion
else:
    # On first use, so that the command line decides how the libraries are imported.
    _HOMES = {
        "Run": "state.catalog",
        "Version": "state.catalog",
        "Store": "store",
        "connect": "store",
        "Suggestion": "suggest.search",
        "function": "functions.marking",
        "init": "scaffold",
        "Dataset": "state.catalog.datasets",
        "Promotion": "state.catalog.promotions",
        "Pushed": "ingest.following",
        "Consumption": "ingest.consumer",
        "Status": "serving.status",
        "Finding": "lineage.findings",
        "Forgotten": "lifecycle.forgetting",
        "Collected": "lifecycle.garbage",
        "PlannedRun": "lifecycle.preview",
        "Validation": "lifecycle.validation",
    }

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'fstore' has no attribute {name!r}")
        return getattr(importlib.import_module(f"fstore.{_HOMES.get(name, 'api.errors')}"), name)

    def __dir__() -> list[str]:
        return __all__


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext fstore` calls."""
    importlib.import_module("fstore.notebook").load(shell)
