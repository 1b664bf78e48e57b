"""The calls that say where a feature comes from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import duckdb

from fstore.state.catalog import Version
from fstore.store.base import Base, after_edits
from fstore.views.fitting import Fitter, default_views, for_query, stored
from fstore.views.frames import new_rows

if TYPE_CHECKING:
    from fstore.lineage.findings import Finding


class Inspecting(Base):
    @after_edits
    def lineage(self, ref: str) -> duckdb.DuckDBPyRelation:
        """Each feature's source columns, with their roles and the operators on the way."""
        from fstore.lineage.tables import lineage_table

        session = self._session
        with session.database.resources.holding():
            return session.database.connection.from_arrow(lineage_table(self._as_queried(ref), session))

    @after_edits
    def explain(self, ref: str, rows: Any, *, feature: str) -> duckdb.DuckDBPyRelation:
        """For each of a few new rows, the steps from the source's value to a feature's."""
        from fstore.lineage.tables import explain_table

        session = self._session
        with session.database.resources.holding():
            steps = explain_table(stored(ref, session), session, new_rows(rows, session.database), feature)
        return session.database.connection.from_arrow(steps)

    @after_edits
    def audit(self, *refs: str, scan: bool = True) -> dict[str, list[Finding]]:
        """The leaks in each view, by default all. Without `scan`, only those that show in the definitions."""
        from fstore.lineage.audit import audit

        with self._session.database.resources.holding():
            versions = [self._as_queried(ref) for ref in refs or default_views(self._session)]
            return {version.ref: audit(version, self._session, scan) for version in versions}

    @after_edits
    def search(self, words: str) -> list[dict[str, str | None]]:
        """The views and features that have all the words in their names, descriptions or owner."""
        from fstore.lineage.search import search

        return search(self._session, words)

    def _as_queried(self, ref: str) -> Version:
        return for_query(ref, Fitter(self._session, follow=False))
