"""What an online store must do."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from fstore.api.errors import Error

_NOT_OWNER = (
    "the online store belongs to another catalogue, such as the project that this one was copied or restored from. "
    "To share one catalogue, set [store] in fstore.toml. To work apart, use --env NAME. "
    "To replace the other for good, run: fstore materialize --online --take-over"
)


class OnlineError(Error):
    """The online store cannot be reached, or lacks a version. The request itself is not at fault."""


class NotOwnerError(Error):
    def __init__(self, *message: object) -> None:
        super().__init__(*message or [_NOT_OWNER])


@dataclass(slots=True)  # not frozen, which would take four times as long to make
class StoredValues:
    """What one read found in one load of a version."""

    identity: str
    revision: str
    values: list[bytes | None]
    """One for each key that was asked for."""


@dataclass(frozen=True)
class Load:
    """All of one version's keys and values, or those that have changed."""

    identity: str
    revision: str
    """A digest of what the values were made from."""
    entries: Iterable[Sequence[tuple[bytes, bytes]]] | None
    """In batches. None leaves them as they are."""
    view: str | None = None
    """The name, in lower case, that is to mean this version from now on."""
    changes: Mapping[bytes, bytes | None] | None = None
    """With no `entries`: new values for some keys, which come with the revision. None removes the key."""


@dataclass(frozen=True)
class Update:
    """A change to some keys of a version that is loaded."""

    identity: str
    put: Mapping[bytes, bytes | None] = field(default_factory=dict)
    """New values. None removes the key."""
    append: Mapping[bytes, bytes | bytearray] = field(default_factory=dict)
    """Bytes to add to the end of a value, or to start one with."""
    expected: Mapping[bytes, bytes | None] = field(default_factory=dict)
    """The values that keys must still have."""


class Backend(Protocol):
    is_remote: bool
    """Whether each read is a round trip, so that keys are worth gathering."""

    def claim(self, owner: str, lease: int, take_over: bool) -> None:
        """Raise `NotOwnerError` if it has another owner. From now on, no write under an earlier `lease` is made."""

    def read(self, name: str, keys: Sequence[bytes]) -> StoredValues | None:
        """Read from one load of the version with this identity, or that this view's name means."""

    def read_many(self, keys: Mapping[str, Sequence[bytes]]) -> dict[str, StoredValues | None]:
        """`read` for each identity, in one round trip."""

    def revisions(self, identities: Sequence[str]) -> list[str | None]:
        """The revision of each version's load, or None if it has none."""

    def write(self, loads: Sequence[Load]) -> None:
        """Switch to all the loads at once, or to none."""

    def update(self, updates: Sequence[Update]) -> bool:
        """Make all the updates in one commit or round trip.

        If a version is not loaded, or anything is not as expected, make none and return False.
        """

    def prune(self, kept: Collection[str], known: Collection[str]) -> int:
        """Remove the `known` identities that are not `kept`, and return how many there were."""

    def erase(self, identity: str, is_unwanted: Callable[[bytes, bytes], bool]) -> None:
        """Remove the entries of a version for whose key and value `is_unwanted` holds."""

    def scrub(self) -> None:
        """Leave no byte of what has been removed or replaced."""

    def close(self) -> None: ...
