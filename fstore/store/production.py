"""The calls that look after a project in production."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from fstore.api.errors import Error
from fstore.state.catalog import Version, datasets
from fstore.store.base import Base, after_edits, locked
from fstore.views.session import Session

if TYPE_CHECKING:
    from fstore.lifecycle.forgetting import Forgotten
    from fstore.lifecycle.garbage import Collected
    from fstore.lifecycle.preview import PlannedRun
    from fstore.lifecycle.validation import Validation
    from fstore.state.backup import Copied
    from fstore.state.catalog.datasets import Dataset
    from fstore.state.catalog.promotions import Promotion


class Production(Base):
    @after_edits
    def plan(self, *views: str, refit: bool = False, full: bool = False) -> list[PlannedRun]:
        """What `materialize` would fit, compute or skip, and why. Nothing is stored."""
        from fstore.lifecycle.preview import plan

        return plan(self._session, views, refit, full)

    @after_edits
    def validate(self) -> list[Validation]:
        """Check the SQL, tags, parameters and settings, with no need of data."""
        from fstore.ingest.topic import KafkaSettings
        from fstore.lifecycle.validation import validate
        from fstore.monitoring.settings import settings_of
        from fstore.online.opening import OnlineSettings
        from fstore.serving.limits import ServeSettings

        project = self._session.project
        sections: list[Callable[[], object]] = [
            lambda: project.section("online", OnlineSettings),
            lambda: settings_of(project),
            lambda: ServeSettings.of(project),
            *(partial(KafkaSettings.of, source) for source in project.sources.values() if source.kafka),
        ]
        if not self._session.state.is_shared:
            return validate(self._session, sections)
        try:
            self._session.catalog.revision()
        except Error as error:  # a pull request's job may have no way to the team's catalogue
            alone = replace(project, settings={**project.settings, "store": {}})
            with closing(Session(alone, self._session.plugins)) as session:
                return validate(session, [partial(_raise, error), *sections])
        return validate(self._session, sections)

    def serve(
        self, host: str = "127.0.0.1", port: int = 8000, *, workers: int = 1, listening: Callable[[str], None] = print
    ) -> None:
        """Serve the stored versions over HTTP, until interrupted. `listening` is told the URL first."""
        from fstore.serving.listening import serve

        serve(self._session, host, port, listening, workers)

    @after_edits
    def promote(self, ref: str, alias: str) -> Promotion:
        """Point an alias, such as `prod`, at a version. What it needs online is brought up to date first."""
        from fstore.lifecycle.promotion import promote

        return promote(self._session, ref, alias, self._online)

    @after_edits
    def rollback(self, view: str, alias: str) -> Promotion:
        """Undo an alias's last promotion, with the same care as `promote`."""
        from fstore.lifecycle.promotion import rollback

        return rollback(self._session, view, alias, self._online)

    @after_edits
    def retire(self, view: str, alias: str) -> Promotion:
        """Remove an alias."""
        from fstore.lifecycle.promotion import retire

        return retire(self._session, view, alias)

    @after_edits
    def save_dataset(self, name: str, ref: str) -> Dataset:
        """Save a version's rows, on the sources as they are now, as a training set that never changes."""
        from fstore.lifecycle.datasets import save

        return save(self._session, name, ref)

    @after_edits
    def datasets(self) -> list[Dataset]:
        """The saved training sets, oldest first."""
        return datasets.stored(self._session.catalog)

    @after_edits
    def drop_dataset(self, name: str) -> Dataset:
        from fstore.lifecycle.datasets import drop

        return drop(self._session, name)

    @after_edits
    def gc(self, keep: int = 0) -> Collected:
        """Remove old materialisations, but for `keep` of each view, and the online rows of unused versions."""
        from fstore.lifecycle.garbage import collect_garbage

        return collect_garbage(self._session, self._online, keep)

    @after_edits
    def forget(self, column: str, value: object, *, dry_run: bool = False) -> Forgotten:
        """Remove the rows with this value from all that is stored, and keep them out. `dry_run` only counts them."""
        from fstore.lifecycle.forgetting import forget

        return forget(self._session, column, value, self._online, dry_run)

    @after_edits
    def lift(self, column: str, value: object) -> bool:
        """Let the rows with a forgotten value count again. Returns whether it had been forgotten."""
        from fstore.lifecycle.forgetting import lift

        return lift(self._session, column, value)

    @locked
    def backup(self, destination: str | os.PathLike[str]) -> Copied:
        """Write one consistent copy of all that cannot be made again, to a new folder or URL."""
        from fstore.state.backup import backup

        return backup(self._session.state, str(destination))

    @after_edits
    def restore(self, source: str | os.PathLike[str]) -> Copied:
        """Fill this store, which must be empty, from a backup of an embedded or a team store."""
        from fstore.state.backup import restore

        return restore(self._session.state, str(source))

    @after_edits
    def drop(self, ref: str, *, dry_run: bool = False) -> Version:
        """Delete a version that nothing relies on. `dry_run` only checks that it could be."""
        from fstore.lifecycle.dropping import drop

        return drop(self._session, ref, self._online, dry_run)


def _raise(error: Error) -> None:
    raise error
