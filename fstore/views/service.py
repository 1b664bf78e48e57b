"""Which versions are in service: those that a view's name or an alias relies on."""

from fstore.state.catalog import Catalog, Version
from fstore.views.session import Session


def aliased(catalog: Catalog) -> dict[str, Version]:
    """The version behind each alias, by a name such as `v@prod`."""
    refs = (f"{view}@{alias}" for view, aliases in catalog.index().aliases.items() for alias in aliases)
    return {ref: catalog.version(ref) for ref in sorted(refs)}


def relied_on(session: Session) -> dict[str, Version]:
    """By identity, all that the aliases rely on."""
    return session.versions.needed_by(aliased(session.catalog).values())


def in_service(session: Session) -> dict[str, Version]:
    """By identity, all that a view's name or an alias relies on."""
    current = [session.catalog.version(view) for view in session.catalog.views()]
    return session.versions.needed_by(current) | relied_on(session)


def aliases_over(version: Version, session: Session) -> list[str]:
    """The aliases that rely on a version."""
    return [
        ref for ref, top in aliased(session.catalog).items() if version.identity in session.versions.needed_by([top])
    ]
