"""What tells one load of a version from the next."""

from functools import lru_cache
from typing import NamedTuple


class LoadRevision(NamedTuple):
    fingerprint: str
    """That of the run whose rows were loaded."""
    as_of: int | None = None
    """The past time that it was loaded as of, in microseconds."""
    exact_from: int | None = None
    """For a window view: the first time, in ticks, at which no event that was left out would count."""

    def __str__(self) -> str:
        return "/".join("" if part is None else str(part) for part in self).rstrip("/")


@lru_cache(256)
def read_revision(text: str) -> LoadRevision:
    fingerprint, *times = text.split("/")
    return LoadRevision(fingerprint, *(int(time) if time else None for time in times))
