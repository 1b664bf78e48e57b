"""A table operator that learns which rows to keep."""

from dataclasses import dataclass
from typing import Annotated

from fstore.api import Column, ColumnRef, Error, Range, Table, TableOperator, types


@dataclass(frozen=True)
class Box:
    south: float
    north: float
    west: float
    east: float


@dataclass(frozen=True)
class Inside(TableOperator[Box]):
    """Keep the rows inside the box around the places seen at fit.

    A row with a missing coordinate is dropped. The box does not wrap at the 180th meridian.
    """

    name = "fe_geo_inside"
    example = """
        FROM fe_geo_inside(
            (FROM (VALUES (51.47, -0.45), (49.01, 2.55), (NULL, 4.76)) t(lat, lon)), lat := lat, lon := lon
        )
    """
    drops_rows = True

    lat: ColumnRef
    """The latitude, in degrees."""
    lon: ColumnRef
    """The longitude, in degrees."""
    margin: Annotated[float, Range(0, 180)] = 0.0
    """Degrees to add on each side."""

    def fit(self, table: Table) -> Box:
        for ref in (self.lat, self.lon):
            if not types.is_numeric(ref.type):
                raise Error(f"needs degrees, but {ref.name} is {types.spoken(ref.type)}. Cast it to DOUBLE.")
        lat, lon = Column(self.lat, table.rows), Column(self.lon, table.rows)
        return Box(float(lat.min), float(lat.max), float(lon.min), float(lon.max))

    def apply(self, table: Table, state: Box) -> str:
        inside = (self.lat >= state.south - self.margin) & (self.lat <= state.north + self.margin)
        inside &= (self.lon >= state.west - self.margin) & (self.lon <= state.east + self.margin)
        return f"SELECT * FROM {table.sql} WHERE {table.render(inside)}"
