"""Which versions are in service: those that a view's name or an alias relies on."""

from collections.abc import Iterable

from fstore.state.catalog import Catalog, Version
from fstore.views.session import Session


def aliased(catalog: Catalog) -> dict[str, Version]:
    """The version behind each alias, by a name such as `v@prod`."""
    refs = (f"{view}@{alias}" for view, aliases in catalog.index().aliases.items() for alias in aliases)
    return {ref: catalog.version(ref) for ref in sorted(refs)}


def with_upstreams(versions: Iterable[Version], session: Session) -> dict[str, Version]:
    """By identity, the versions and all beneath them, each after those that it reads."""
    return {inner.identity: inner for version in versions for inner in session.versions.with_upstreams(version)}


def relied_on(session: Session) -> dict[str, Version]:
    """By identity, all that the aliases rely on."""
    return with_upstreams(aliased(session.catalog).values(), session)


def in_service(session: Session) -> dict[str, Version]:
    """By identity, all that a view's name or an alias relies on."""
    current = [session.catalog.version(view) for view in session.catalog.views()]
    return with_upstreams(current, session) | relied_on(session)


def aliases_over(version: Version, session: Session) -> list[str]:
    """The aliases that rely on a version."""
    return [ref for ref, top in aliased(session.catalog).items() if version.identity in with_upstreams([top], session)]
