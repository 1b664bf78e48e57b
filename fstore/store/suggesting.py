"""The call that writes features."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fstore.store.base import Base, after_edits

if TYPE_CHECKING:
    from fstore.suggest.labels import Task
    from fstore.suggest.search import Suggestion


class Suggesting(Base):
    @after_edits
    def suggest(
        self,
        labels: str,
        *,
        label: str,
        entity: str,
        as_of: str,
        name: str = "suggested",
        max_features: int = 60,
        task: Task | None = None,
        max_seconds: float | None = None,
        seed: int = 0,
    ) -> Suggestion:
        """Search the other tables for features that predict a table or view of labels. Nothing is written or stored.

        The result's `sql` makes some window views and the training view `name`.
        """
        from fstore.suggest.search import SearchOptions, suggest

        options = SearchOptions(name, max_features, task, max_seconds, seed)
        return suggest(self._session, labels, label, entity, as_of, options)
