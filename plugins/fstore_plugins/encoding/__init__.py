"""Encoding categories as numbers."""

from typing import Any

from fstore.api import Operator, hookimpl
from fstore_plugins.encoding.label import Label
from fstore_plugins.encoding.onehot import OneHot


@hookimpl
def fstore_operators() -> list[type[Operator[Any]]]:
    return [Label, OneHot]
