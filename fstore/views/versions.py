"""The versions that an open store can build on: those in the catalogue, and those fitted and not yet stored."""

from collections.abc import Iterable

from fstore.api.errors import Error
from fstore.state.catalog import Catalog, InputRecord, Version


class Versions:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.drafts: dict[str, Version] = {}
        """Fitted and not stored, by identity."""

    def notice_drops(self) -> None:
        """Let go of the versions that have been deleted, so that the same fit makes a new one."""
        self._catalog.notice_drops()
        self.drafts = {identity: draft for identity, draft in self.drafts.items() if draft.number is None}

    def find(self, identity: str) -> Version | None:
        return self._catalog.by_identity(identity) or self.drafts.get(identity)

    def pinned(self, identity: str) -> Version:
        version = self.drafts.get(identity) or self._catalog.by_identity(identity)
        if version is None:
            raise Error("a version that this one is built on is missing from the catalogue. Restore a backup.")
        return version

    def inputs(
        self, version: Version, stop: frozenset[str] = frozenset(), applied: bool = False
    ) -> list[tuple[InputRecord, bool]]:
        """Every input beneath a version, and whether it is secondary or beneath one that is.

        A view's inputs are listed once, however many read it. The inputs named in `stop` are left out whole.
        With `applied`, they are those that it reads when it is given new rows.
        """
        found, seen = [], set()

        def visit(version: Version, secondary: bool) -> None:
            for record in version.applied_inputs if applied and not secondary else version.inputs:
                if applied and record.secondary and record.upstream and self.pinned(record.upstream).tags.horizon:
                    continue
                if record.base_name not in stop:
                    found.append((record, secondary or record.secondary))
                    if record.upstream and (key := (record.upstream, found[-1][1])) not in seen:
                        seen.add(key)
                        visit(self.pinned(record.upstream), key[1])

        visit(version, False)
        return found

    def with_upstreams(self, version: Version) -> list[Version]:
        """The version and all those beneath it, each after those that it reads."""
        return list(self.needed_by([version]).values())

    def needed_by(self, versions: Iterable[Version]) -> dict[str, Version]:
        """`with_upstreams` of each, by identity."""
        found: dict[str, Version] = {}

        def visit(version: Version) -> None:
            for record in version.inputs:
                if record.upstream and record.upstream not in found:
                    visit(self.pinned(record.upstream))
            found[version.identity] = version

        for version in versions:
            visit(version)
        return found
