"""An operator that is fitted in NumPy and applied to Arrow batches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fstore.api import (
    Columns,
    Count,
    Error,
    Expression,
    Floats,
    Input,
    MultiColumnOperator,
    Outputs,
    Seed,
    matrix_function,
)
from fstore_geo.distance import EARTH_KM

_MOST_SAMPLES = 100_000
_MOST_STEPS = 100


@dataclass(frozen=True)
class Zones:
    centres: Floats
    """A unit vector for each zone, from south to north."""
    reach: float
    """In kilometres, the farthest that a sampled place lay from its centre."""


@dataclass(frozen=True)
class Zone(MultiColumnOperator[Zones]):
    """Cluster places by k-means on the sphere, and give each row's zone and its distance from the centre.

    The inputs are latitude and longitude. The outputs are `zone`, from 0 in the south, and `km`. It learns from a
    sample of at most 100,000 rows.
    """

    name = "fe_geo_zone"
    example = """
        SELECT fe_geo_zone(lat, lon, n_zones := 2) AS area
        FROM (VALUES (51.47, -0.45), (49.01, 2.55), (-17.76, 177.44), (-13.83, -172.01)) t(lat, lon)
    """

    n_zones: Count = 8
    """How many zones to find."""
    seed: Seed = 0
    """Decides the sample and the first centre."""

    def fit(self, xs: Columns) -> Zones:
        if len(xs) != 2:
            raise Error(f"is given {len(xs)} columns. Give latitude and longitude.")
        places, _ = xs.complete().sample(_MOST_SAMPLES, self.seed)
        if (distinct := len(np.unique(places, axis=0))) < self.n_zones:
            raise Error(f"cannot find {self.n_zones} zones among {distinct} places. Lower n_zones.")
        points = _on_sphere(places)
        centres = points[[np.random.default_rng(self.seed).integers(len(points))]]
        while len(centres) < self.n_zones:
            centres = np.vstack([centres, points[_nearest(points, centres)[:, 1].argmax()]])
        for _ in range(_MOST_STEPS):
            sums = np.zeros_like(centres)
            np.add.at(sums, _nearest(points, centres)[:, 0].astype(int), points)
            lengths = np.linalg.norm(sums, axis=1, keepdims=True)
            before, centres = centres, np.divide(sums, lengths, out=centres.copy(), where=lengths > 0)
            if np.array_equal(before, centres):
                break
        centres = centres[centres[:, 2].argsort(kind="stable")]
        return Zones(centres, float(_nearest(points, centres)[:, 1].max()))

    def apply(self, xs: Sequence[Input], state: Zones) -> Outputs:
        zone, km = _placed(xs, state)
        return {"zone": zone.cast("INTEGER"), "km": km}

    def signals(self, xs: Sequence[Input], state: Zones) -> Mapping[str, Expression]:
        return {"out_of_range": _placed(xs, state)[1] > state.reach}

    @classmethod
    def summary(cls, state: Zones) -> Mapping[str, Any]:
        return {"zones": len(state.centres), "reach in km": state.reach}


def _placed(xs: Sequence[Input], state: Zones) -> list[Expression]:
    return matrix_function(lambda places: _nearest(_on_sphere(places), state.centres), xs, width=2)


def _on_sphere(places: Floats) -> Floats:
    lat, lon = np.radians(places).T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def _nearest(points: Floats, centres: Floats) -> Floats:
    """For each point, its nearest centre's number and the distance to it."""
    nearest = np.einsum("ij,kj->ik", points, centres).argmax(axis=1)  # unlike BLAS, the same for a row in any batch
    chords = np.linalg.norm(points - centres[nearest], axis=1)
    return np.column_stack([nearest, 2 * EARTH_KM * np.arcsin(np.minimum(chords / 2, 1))])
