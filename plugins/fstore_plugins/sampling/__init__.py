"""Splitting, sampling and rebalancing rows."""

from typing import Any

from fstore.api import Operator, hookimpl
from fstore_plugins.sampling.resample import Resample
from fstore_plugins.sampling.sample import Sample
from fstore_plugins.sampling.split import Split


@hookimpl
def fstore_operators() -> list[type[Operator[Any]]]:
    return [Resample, Sample, Split]
