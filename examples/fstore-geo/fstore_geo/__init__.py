"""Distances, zones and areas on the globe."""

from typing import Any

from fstore.api import Operator, hookimpl
from fstore_geo.distance import Distance
from fstore_geo.inside import Inside
from fstore_geo.zone import Zone


@hookimpl
def fstore_operators() -> list[type[Operator[Any]]]:
    return [Distance, Inside, Zone]
