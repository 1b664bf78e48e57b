"""What an online store must do."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from fstore.api.errors import Error

Reading = tuple[str, str, list[bytes | None]]
"""A version's identity, the stamp of its load, and the value of each key that was asked for."""


class OnlineError(Error):
    """The online store cannot be reached, or lacks a version. The request itself is not at fault."""


@dataclass(frozen=True)
class Load:
    """All of one version's keys and values."""

    identity: str
    stamp: str
    """A digest of what the values were made from."""
    entries: Iterable[Sequence[tuple[bytes, bytes]]] | None
    """In batches. None leaves them as they are."""
    view: str | None = None
    """The name, in lower case, that is to mean this version from now on."""


class Backend(Protocol):
    is_remote: bool
    """Whether each read is a round trip, so that keys are worth gathering."""

    def read(self, name: str, keys: Sequence[bytes]) -> Reading | None:
        """Read from one load of the version with this identity, or that this view's name means."""

    def stamps(self, identities: Sequence[str]) -> list[str | None]:
        """The stamp of each version's load, or None if it has none."""

    def write(self, loads: Sequence[Load]) -> None:
        """Switch to all the loads at once, or to none."""

    def prune(self, kept: Collection[str], known: Collection[str]) -> int:
        """Remove the `known` identities that are not `kept`, and return how many there were."""

    def erase(self, identity: str, is_unwanted: Callable[[bytes, bytes], bool]) -> None:
        """Remove the entries of a version for whose key and value `is_unwanted` holds."""

    def scrub(self) -> None:
        """Leave no byte of what has been removed or replaced."""

    def close(self) -> None: ...
