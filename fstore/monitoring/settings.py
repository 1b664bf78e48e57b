"""The `[monitoring]` section of fstore.toml."""

from dataclasses import dataclass

from fstore.api.errors import Error, suggest
from fstore.api.statistics import P_VALUE, PSI
from fstore.project import SETTINGS, Project

_MOST_CELLS = 20_000_000
_FEWEST_ROWS = 2000


@dataclass(frozen=True)
class Settings:
    sample: int = 20_000
    psi: float = PSI
    p_value: float = P_VALUE

    def sample_size(self, columns: int) -> int:
        """Fewer rows of a very wide table, to bound the memory."""
        return min(self.sample, max(_FEWEST_ROWS, _MOST_CELLS // max(columns, 1)))


def settings_of(project: Project) -> Settings:
    given, place = project.settings.get("monitoring", {}), f"{SETTINGS}: [monitoring]"
    for name, value in given.items():
        if name not in vars(Settings()):
            raise Error(f"{name} is not a setting.{suggest(name, vars(Settings()))}").at(place)
        is_count = name == "sample"
        if type(value) not in ((int,) if is_count else (int, float)) or not value > 0:
            raise Error(f"{name} must be a {'whole ' * is_count}number above 0, not {value!r}.").at(place)
    return Settings(**given)
