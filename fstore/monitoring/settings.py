"""The `[monitoring]` section of fstore.toml."""

from dataclasses import dataclass

from fstore.api.operators import Count, Positive
from fstore.api.statistics import P_VALUE, PSI
from fstore.project import Project

_MOST_CELLS = 20_000_000
_FEWEST_ROWS = 2000


@dataclass(frozen=True)
class Settings:
    sample: Count = 20_000
    psi: Positive = PSI
    p_value: Positive = P_VALUE

    def sample_size(self, columns: int) -> int:
        """Fewer rows of a very wide table, to bound the memory."""
        return min(self.sample, max(_FEWEST_ROWS, _MOST_CELLS // max(columns, 1)))


def settings_of(project: Project) -> Settings:
    return project.section("monitoring", Settings)
