"""Encoding categories as numbers."""

from typing import Any

from fstore.api import Operator, hookimpl
from fstore_plugins.encoding.binarize import Binarize
from fstore_plugins.encoding.dates import Datetime
from fstore_plugins.encoding.evidence import Evidence
from fstore_plugins.encoding.frequency import Frequency, Rare
from fstore_plugins.encoding.label import Label
from fstore_plugins.encoding.multihot import MultiHot
from fstore_plugins.encoding.onehot import OneHot
from fstore_plugins.encoding.target import Target
from fstore_plugins.encoding.text import Cross, Hash


@hookimpl
def fstore_operators() -> list[type[Operator[Any]]]:
    return [Binarize, Cross, Datetime, Evidence, Frequency, Hash, Label, MultiHot, OneHot, Rare, Target]
