"""What the lifecycle asks of the online store."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from fstore.state.catalog import Run, Version


class OnlineStore(Protocol):
    """The online store, which is built in a layer above this one."""

    def exists(self) -> bool:
        """Whether the project has one."""

    def for_load(self, as_of: Any, take_over: bool) -> "OnlineStore":
        """The same store, to be loaded as of a past time or None for now, and even if another catalogue owns it."""

    def claim(self, to_load: bool = False) -> None:
        """Call it once the lease is held. Raises an Error if the store is another catalogue's."""

    def load(self, runs: Sequence[Run], full: bool = False) -> None:
        """Switch to the rows of these runs, all or none. Unless `full`, only the keys that differ are written."""

    def load_again(self, runs: Sequence[Run], full: bool = False) -> None:
        """As `load`, with each version as of the time that it was last loaded as of."""

    def holds_events(self, version: Version) -> bool:
        """Whether it keeps more of the sources for a version than that version's own rows."""

    def erase_unused_copies(self) -> None:
        """Remove at once the copies of pushed sources that no load was made from."""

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
