"""Which versions are in service, and what the lifecycle asks of the online store that holds them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from fstore.catalog import Run, Version
from fstore.views.session import Session


class OnlineStore(Protocol):
    """The online store, which is built in a layer above this one."""

    def exists(self) -> bool:
        """Whether the project has one."""

    def load(self, runs: Sequence[Run]) -> None:
        """Switch to the rows of these runs, all or none."""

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


def aliased(session: Session) -> dict[str, Version]:
    """The version behind each alias, by a name such as `v@prod`."""
    rows = session.catalog.storage.rows("SELECT view || '@' || alias FROM aliases ORDER BY 1")
    return {ref: session.catalog.version(ref) for (ref,) in rows}


def with_upstreams(versions: Iterable[Version], session: Session) -> dict[str, Version]:
    """By identity, the versions and all beneath them, each after those that it reads."""
    return {inner.identity: inner for version in versions for inner in session.versions.with_upstreams(version)}


def relied_on(session: Session) -> dict[str, Version]:
    """By identity, all that the aliases rely on."""
    return with_upstreams(aliased(session).values(), session)


def in_service(session: Session) -> dict[str, Version]:
    """By identity, all that a view's name or an alias relies on."""
    current = [session.catalog.version(view) for view in session.catalog.views()]
    return with_upstreams(current, session) | relied_on(session)


def aliases_over(version: Version, session: Session) -> list[str]:
    """The aliases that rely on a version."""
    return [ref for ref, top in aliased(session).items() if version.identity in with_upstreams([top], session)]
