"""Column statistics, shared by the framework's snapshots and the monitoring operators. They need NumPy alone."""

from fstore.api.statistics.bins import Bins
from fstore.api.statistics.drift import P_VALUE, PSI, Drift, drift
from fstore.api.statistics.effectiveness import Effectiveness, Target
from fstore.api.statistics.facets import Facet
from fstore.api.statistics.profiles import Profile, profile
from fstore.api.statistics.samples import Collector, Sample, kind_of, readable

__all__ = [
    "PSI",
    "P_VALUE",
    "Bins",
    "Collector",
    "Drift",
    "Effectiveness",
    "Facet",
    "Profile",
    "Sample",
    "Target",
    "drift",
    "kind_of",
    "profile",
    "readable",
]
