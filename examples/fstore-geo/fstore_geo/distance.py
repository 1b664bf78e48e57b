"""An operator that is plain SQL and learns nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fstore.api import Error, Input, MultiColumnOperator, Outputs, sql

EARTH_KM = 6371.0088
_MILE_KM = 1.609344


@dataclass(frozen=True)
class Distance(MultiColumnOperator[None]):
    """The great-circle distance between two places: latitude, longitude, latitude, longitude, in degrees."""

    name = "fe_geo_distance"
    example = """
        SELECT fe_geo_distance(lat, lon, to_lat, to_lon) AS km
        FROM (VALUES (40.64, -73.78, 51.47, -0.45), (49.01, 2.55, -33.95, 151.18)) t(lat, lon, to_lat, to_lon)
    """

    unit: Literal["km", "miles"] = "km"
    """The unit of the result."""

    def apply(self, xs: Sequence[Input], state: None) -> Outputs:
        if len(xs) != 4:
            raise Error(f"is given {len(xs)} columns. Give latitude, longitude, latitude, longitude.")
        haversine = sql(
            "sin(({2} - {0}) / 2) ** 2 + cos({0}) * cos({2}) * sin(({3} - {1}) / 2) ** 2",
            *(sql("radians({})", x) for x in xs),
        )
        radius = EARTH_KM if self.unit == "km" else EARTH_KM / _MILE_KM
        return sql("2 * asin(sqrt({}))", haversine.clip(0.0, 1.0)) * radius  # rounding can pass 1 at the antipode
