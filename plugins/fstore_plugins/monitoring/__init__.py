"""Reports on a table's columns: their statistics, their drift, and how well they predict a label."""

from typing import Any

from fstore.api import Operator, hookimpl
from fstore_plugins.monitoring.drift import Drift
from fstore_plugins.monitoring.effectiveness import Effectiveness
from fstore_plugins.monitoring.profile import Profile


@hookimpl
def fstore_operators() -> list[type[Operator[Any]]]:
    return [Profile, Drift, Effectiveness]
