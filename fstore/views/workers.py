"""What a fit and its profile ask of a cluster."""

from typing import Protocol

from fstore.engine.shares import Shares
from fstore.views.bound import BoundView


class Workers(Protocol):
    """Each method gives None if the workers cannot share the rows, or if those are too few to be worth it."""

    def rows_of(self, bound: BoundView) -> Shares | None: ...

    def rows_in(self, scan: str, condition: str = "true") -> Shares | None:
        """Those of a call of `read_parquet` that meet a condition, which may use their positions."""
