"""The calls that keep features fresh, and check what was served."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import duckdb

from fstore.store.base import Base, after_edits, in_turn

if TYPE_CHECKING:
    from fstore.ingest.following import Pushed


class Fresh(Base):
    @in_turn
    def push(self, source: str, rows: Any) -> Pushed:
        """Add a list of dicts, a frame or a file to a source with `push = true`, and update the online store.

        The rows are stored, all or none, before it returns. With no rows, it only lets the online store catch up.
        """
        self._notice_permission(source)
        return self._pusher.push(source, rows)

    @in_turn
    def delete(self, source: str, keys: Any) -> Pushed:
        """Remove the rows of these keys from a source with `push = true`, offline and online."""
        self._notice_permission(source)
        return self._pusher.delete(source, keys)

    def _notice_permission(self, source: str) -> None:
        known = self._session.project.sources.get(source.lower())
        if known is None or not known.push:  # fstore.toml may have been edited to allow it
            self._notice_edits()

    @after_edits
    def skew(self, ref: str) -> duckdb.DuckDBPyRelation:
        """For each feature, how many of the recorded served rows come out otherwise offline, and why."""
        from fstore.monitoring.skew import skew_table

        return self._session.database.connection.from_arrow(skew_table(ref, self._session))
