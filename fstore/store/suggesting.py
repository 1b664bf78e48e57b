"""The call that writes features."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fstore.api.errors import Error
from fstore.store.base import Base, after_edits

if TYPE_CHECKING:
    from fstore.suggest.labels import LearningTask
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
        task: LearningTask | None = None,
        max_seconds: float | None = None,
        seed: int = 0,
        write: bool = False,
    ) -> Suggestion:
        """Search the other tables for features that predict a table or view of labels. Nothing is stored.

        The result's `sql` makes some window views and the training view `name`. `write` puts it in a new file of sql/.
        """
        from fstore.suggest.search import SearchOptions, suggest

        options, path = (
            SearchOptions(name, max_features, task, max_seconds, seed),
            self._session.root / f"sql/{name}.sql",
        )
        if write:
            if path.exists():
                raise Error(f"sql/{name}.sql exists already. Give another name, or remove the file.")
            self._refuse_taken([name])
        found = suggest(self._session, labels, label, entity, as_of, options)
        if write:
            self._refuse_taken(found.views)
            path.parent.mkdir(exist_ok=True)
            with path.open("x", encoding="utf-8", newline="\n") as file:
                file.write(found.sql)
        return found

    def _refuse_taken(self, views: list[str]) -> None:
        project = self._session.project
        for view in views:
            if view.lower() in project.views or view.lower() in project.sources:
                raise Error(f"{view} is already a view or a source. Give another name.")
