"""What the lifecycle asks of the online store."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from fstore.state.catalog import Run, Version


class OnlineStore(Protocol):
    """The online store, which is built in a layer above this one."""

    def exists(self) -> bool:
        """Whether the project has one."""

    def as_of(self, moment: Any) -> "OnlineStore":
        """The same store, to be loaded as of a past time. None is now."""

    def load(self, runs: Sequence[Run], full: bool = False) -> None:
        """Switch to the rows of these runs, all or none. Unless `full`, only the keys that differ are written."""

    def drop_needless_pushes(self) -> int:
        """Remove the pushed rows that count neither offline nor here, and return how many there were."""

    def check_servable(self, version: Version) -> None:
        """Raise an Error if the version could answer no request, even with all that it joins loaded."""

    def loaded(self) -> list[Version]:
        """The versions that it has rows of."""

    def named(self) -> list[Version]:
        """The versions that views' bare names mean there."""

    def holds(self, version: Version, run: Run) -> bool:
        """Whether a version's rows there are those of this run."""

    def remove(self, versions: Sequence[Version]) -> int:
        """Remove these versions' rows, and return how many had any."""

    def erase(self, version: Version, values: Mapping[str, Any], dry_run: bool) -> int:
        """Remove each key that has one of these values in its column, and return how many there were."""

    def scrub(self) -> None:
        """Leave no byte of what has been removed."""
