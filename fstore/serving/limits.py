"""The settings under [serve]."""

from dataclasses import dataclass
from typing import Annotated

from fstore.api.operators import Count, Range
from fstore.project import Project


@dataclass(frozen=True)
class ServeSettings:
    max_rows: Count = 1000
    max_bytes: Count = 4_000_000
    """Of a request's body, or of a topic's message."""
    max_queue: Count = 256
    log: Annotated[float, Range(0, 1)] = 0.0
    """The share of `/apply` rows to record."""
    log_megabytes: Annotated[float, Range(0.1)] = 100.0
    """Of the served rows, and as much again of rejected messages."""

    @classmethod
    def of(cls, project: Project) -> "ServeSettings":
        return project.section("serve", cls)
